import jax
import numpy as np
import pytest
from scipy import stats

import jaxwishart as jw
from experiments.validation_problems import make_problem, with_wishart, wrong_posteriors
from jaxwishart import mcmc

KEY = jax.random.key(0)


def test_the_true_posterior_passes(problem):
    report = mcmc.cross_check(KEY, problem.prior, problem.x, inputs=problem.inputs)
    assert report.passed, report
    assert report.divergences == 0
    assert all(v.shape[:2] == (4, 1000) and v.dtype == np.float64 for v in report.draws.values())
    assert not jax.config.jax_enable_x64


def test_in_float64_the_constant_is_scipys_evidence(x64, rng):
    prior, x, _ = make_problem(rng, "KnownMean", 3, 40)
    report = mcmc.cross_check(KEY, prior, x)
    matrix = np.asarray(prior.precision.inverse_scale)
    units = np.sqrt(matrix.diagonal())  # SciPy takes such unequal scales for a singular matrix
    df, spread = float(prior.precision.df) - 2, matrix / np.outer(units, units)
    law = stats.matrix_t(np.zeros(x.shape), np.eye(40), spread, df=df)
    evidence = law.logpdf((x - np.asarray(prior.mean)) / units) - 40 * np.log(units).sum()
    assert report.passed and report.density.sd < 1e-10
    assert report.density.mean == pytest.approx(evidence, rel=1e-9)
    assert jax.config.jax_enable_x64


def test_wrong_posteriors_fail(known_mean):
    for name, claim in wrong_posteriors(known_mean).items():
        report = mcmc.cross_check(KEY, known_mean.prior, known_mean.x, posterior=claim)
        assert report.status == "failed", name
        assert "not constant" in report.reasons[0]


def test_the_exact_test_sees_what_draws_cannot(normal_wishart):
    prior, x, _ = normal_wishart
    true = normal_wishart.posterior()
    df, tril = true.precision.df, true.precision.inverse_scale_tril
    claim = with_wishart(true, jw.Wishart(df=df + 0.05, inverse_scale_tril=tril))
    report = mcmc.cross_check(KEY, prior, x, posterior=claim)
    assert report.reasons == ["log joint - log posterior is not constant"]


def test_a_claim_rebuilt_from_rounded_matrices_passes(known_mean):
    true = known_mean.posterior()
    claim = with_wishart(true, jw.Wishart(df=true.precision.df, scale=true.precision.scale))
    assert mcmc.cross_check(KEY, known_mean.prior, known_mean.x, posterior=claim)


def test_a_changed_known_mean_fails(known_mean):
    true = known_mean.posterior()
    claim = jw.KnownMean(mean=1.1 * true.mean, precision=true.precision)
    report = mcmc.cross_check(KEY, known_mean.prior, known_mean.x, posterior=claim)
    assert report.reasons == ["the posterior's known mean is not the prior's"]


@pytest.mark.parametrize("factor", [1.0, 1.01])
def test_a_known_precision_must_be_kept(rng, factor):
    problem = make_problem(rng, "KnownPrecision", 3, 40)
    true = problem.posterior()
    claim = jw.KnownPrecision(
        mean=true.mean, mean_precision=true.mean_precision, precision=factor * true.precision
    )
    assert mcmc.cross_check(KEY, *problem[:2], posterior=claim).passed == (factor == 1)


@pytest.mark.parametrize("rows", [0, 1])
def test_weak_priors_with_hardly_any_data(rng, rows):
    prior, x, _ = make_problem(rng, "NormalWishart", 3, 40)
    weights = np.arange(40) < rows
    report = mcmc.cross_check(KEY, prior, np.where(weights[:, None], x, np.nan), weights=weights)
    assert report.passed, report


def test_float32_data_far_from_zero(rng):
    x = 1e5 + rng.normal(size=(40, 3))
    wishart = jw.Wishart(df=3, scale=np.eye(3) + 0.5)
    prior = jw.NormalWishart(mean=np.full(3, 1e5), mean_count=0.1, precision=wishart)
    report = mcmc.cross_check(KEY, prior, x)
    assert report.passed, report


def test_a_short_run_is_not_a_wrong_posterior(known_mean, capsys):
    sizes = {"num_warmup": 0, "num_samples": 10}
    report = mcmc.cross_check(KEY, known_mean.prior, known_mean.x, progress=True, **sizes)
    assert report.status == "not converged" and not report.passed
    assert "NUTS" in capsys.readouterr().err


def test_bad_arguments_are_named(known_mean, normal_wishart):
    prior, x, _ = known_mean
    batch = jax.tree.map(lambda leaf: np.stack([leaf, leaf]), prior)
    for arguments, options, message in [
        ((batch, x), {}, "single model"),
        ((prior, np.stack([x, x])), {}, "one data set"),
        ((prior, x * np.nan), {}, "NaN or inf"),
        ((prior, x.T), {}, "transposed"),
        ((prior, x), {"inputs": x}, "takes no inputs"),
        ((prior, x), {"posterior": normal_wishart.prior}, "a KnownMean like prior"),
        ((prior, x), {"num_samples": 1}, "num_samples must be at least"),
        ((prior, x), {"num_chains": 2.5}, "num_chains must be an integer"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            mcmc.cross_check(KEY, *arguments, **options)
