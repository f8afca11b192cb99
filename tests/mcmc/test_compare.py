import json
import warnings

import jax
import numpy as np
import pytest
from scipy import stats

import jaxwishart as jw
from experiments.validation_problems import make_problem, reference_draws, wrong_posteriors
from jaxwishart import mcmc


@pytest.mark.parametrize("correlation", [0.0, 0.8, -0.5])
def test_exact_chains_pass(problem, rng, correlation):
    posterior = problem.posterior()
    report = mcmc.compare(posterior, reference_draws(rng, posterior, correlation))
    assert report.passed, report
    for row in report.rows:
        assert abs(row.z) < 4.5
        assert row.sd == pytest.approx(row.exact_sd, rel=0.15)


def test_scipy_draws_pass_and_set_the_table(known_mean, rng):
    posterior = known_mean.posterior()
    law = stats.wishart(float(posterior.precision.df), np.array(posterior.precision.scale, float))
    report = mcmc.compare(posterior, {"precision": law.rvs((4, 1000), rng), "other": None})
    assert report.passed, report
    upper = np.triu_indices(3)
    np.testing.assert_allclose([r.exact_mean for r in report.rows], law.mean()[upper], rtol=1e-4)
    np.testing.assert_allclose([r.exact_sd**2 for r in report.rows], law.var()[upper], rtol=1e-4)


def test_a_spread_20_percent_too_small_fails(problem, rng):
    posterior = problem.posterior()
    draws = reference_draws(rng, posterior, 0.5, spread=0.8)
    assert mcmc.compare(posterior, draws).status == "failed"


@pytest.mark.parametrize("factor", [0.95, 1.05])
def test_a_5_percent_error_in_scale_fails(known_mean, rng, factor):
    posterior = known_mean.posterior()
    draws = {"precision": factor * reference_draws(rng, posterior, 0.5)["precision"]}
    assert mcmc.compare(posterior, draws).status == "failed"


def test_wrong_posteriors_fail(known_mean, rng):
    draws = reference_draws(rng, known_mean.posterior())
    for name, claim in wrong_posteriors(known_mean).items():
        assert mcmc.compare(claim, draws).status == "failed", name


def test_false_alarms_are_rare(known_mean, rng):
    posterior = known_mean.posterior()
    reports = [mcmc.compare(posterior, reference_draws(rng, posterior, 0.6)) for _ in range(40)]
    assert all(reports)
    assert sum(report.p_value < 0.1 for report in reports) <= 9


@pytest.mark.parametrize("fault", ["uniform", "correlated", "outlier"])
def test_faults_that_keep_each_mean_and_variance(rng, fault):
    posterior = jw.KnownPrecision(mean=np.zeros(3), mean_precision=np.eye(3), precision=np.eye(3))
    z = rng.normal(size=(4, 1000, 3))
    if fault == "uniform":
        z = rng.uniform(-(3**0.5), 3**0.5, z.shape)
    elif fault == "correlated":
        z[..., 2] = 0.2 * z[..., 0] + 0.96**0.5 * z[..., 2]
    else:
        z[0, 5, 1] = 9
    assert mcmc.compare(posterior, {"mean": z}).status == "failed"


def test_a_mean_drawn_apart_from_its_precision_fails(rng):
    posterior = make_problem(rng, "NormalWishart", 3, 10).posterior()
    draws = reference_draws(rng, posterior)
    assert mcmc.compare(posterior, draws | {"mean": draws["mean"][::-1]}).status == "failed"


def test_float32_draws_without_moments(rng):
    prior = make_problem(rng, "NormalWishart", 3, 0).prior
    draws = prior.sample(jax.random.key(0), (4, 1000))
    assert (np.linalg.slogdet(np.array(draws["precision"], float))[0] <= 0).any()
    report = mcmc.compare(prior, draws)
    assert report.passed, report
    assert np.isnan(report.rows[0].exact_mean)
    assert not mcmc.compare(prior, draws | {"precision": 1.3 * draws["precision"]})


def test_chains_that_disagree_have_not_converged(known_mean, rng):
    posterior = known_mean.posterior()
    draws = reference_draws(rng, posterior)
    assert mcmc.compare(posterior, draws, divergences=50).status == "not converged"
    stuck = {"precision": draws["precision"][:, :1].repeat(1000, 1)}
    assert mcmc.compare(posterior, stuck).status == "not converged"
    draws["precision"][0] *= 2
    report = mcmc.compare(posterior, draws)
    assert not report.passed and not report.converged
    assert "NOT CONVERGED" in str(report) and "FAILED" not in str(report)


def test_an_indefinite_draw_fails(known_mean, rng):
    posterior = known_mean.posterior()
    draws = reference_draws(rng, posterior)
    draws["precision"][1, 7, 0, 0] *= -1
    assert "1 precisions are not positive definite" in mcmc.compare(posterior, draws).reasons


def test_the_report_prints_converts_and_loads_into_arviz(normal_wishart, rng):
    posterior = normal_wishart.posterior()
    report = mcmc.compare(posterior, reference_draws(rng, posterior))
    assert all(word in str(report) for word in ("precision[1,2]", "mean[0]", "R-hat", "PASSED"))
    plain = json.loads(json.dumps(report.to_dict()))
    assert plain["passed"] is True and len(plain["rows"]) == 9
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)
        import arviz
    ess = arviz.ess(arviz.convert_to_dataset(report.draws))["mean"]
    np.testing.assert_allclose([row.ess for row in report.rows[:3]], ess, rtol=0.15)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: {"precision": d["precision"]}, r"lacks \['mean'\]"),
        (lambda d: {k: v[0] for k, v in d.items()}, "group_by_chain"),
        (lambda d: d | {"mean": d["mean"][..., :2]}, r"\(chains, draws, 3\)"),
        (lambda d: d | {"mean": d["mean"][:2]}, "the same"),
        (lambda d: {k: v[:, :2] for k, v in d.items()}, "at least 4"),
        (lambda d: d | {"mean": d["mean"] * np.nan}, "NaN"),
        (lambda d: d | {"precision": np.linalg.cholesky(d["precision"])}, "not symmetric"),
        (lambda d: d["precision"], "must be a dict"),
    ],
)
def test_bad_draws_are_named(normal_wishart, rng, change, message):
    posterior = normal_wishart.posterior()
    with pytest.raises((ValueError, TypeError), match=message):
        mcmc.compare(posterior, change(reference_draws(rng, posterior)))
