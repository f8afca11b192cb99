"""One harness for all models: identities that must hold between independent routes."""

import pickle

import jax
import numpy as np
import pytest
from scipy import stats

import jaxwishart as jw
from tests.support import MODELS, assert_close, case, take

pytestmark = pytest.mark.usefixtures("x64", "strict")


@pytest.fixture(params=MODELS)
def name(request):
    return request.param


# Few rows and many, small matrices and large, take different kernels.
@pytest.fixture(params=[(3, 20), (11, 300)], ids=["small", "large"])
def example(request, name, rng):
    return case(name, rng, *request.param)


@pytest.fixture
def small(name, rng):
    return case(name, rng)


def scipy_log_joint(example, unknowns):
    """SciPy's log prior and log likelihood at one value of the unknowns."""
    prior, normal = example.prior, stats.multivariate_normal
    covariance = np.linalg.inv(unknowns.get("precision", prior.precision))
    mean = unknowns.get("mean", getattr(prior, "mean", None))
    if isinstance(prior, jw.KnownPrecision):
        log_prior = normal(prior.mean, np.linalg.inv(prior.mean_precision)).logpdf(mean)
    else:
        wishart = stats.wishart(float(prior.precision.df), prior.precision.scale)
        log_prior = wishart.logpdf(unknowns["precision"])
    if isinstance(prior, jw.NormalWishart):
        log_prior += normal(prior.mean, covariance / float(prior.mean_count)).logpdf(mean)
    if isinstance(prior, jw.MatrixNormalWishart):
        rows = np.linalg.inv(prior.coef_precision)
        log_prior += stats.matrix_normal(prior.coef, rows, covariance).logpdf(unknowns["coef"])
        mean = example.inputs["inputs"] @ unknowns["coef"]
    return log_prior, normal(cov=covariance).logpdf(example.x - np.asarray(mean)).sum()


def test_prior_times_likelihood_is_posterior_times_evidence(example, name, rng):
    posterior, evidence = example(jw.update), example(jw.log_marginal_likelihood)
    dim = posterior.dim
    for _ in range(3):
        root = rng.normal(size=(dim, 2 * dim))
        values = {"precision": root @ root.T / dim, "mean": root[:, 0], "coef": root[:, :2].T}
        unknowns = {key: values[key] for key in posterior._unknowns}
        log_prior, log_likelihood = scipy_log_joint(example, unknowns)
        assert_close(example.prior.log_prob(unknowns), log_prior)
        assert_close(posterior.log_prob(unknowns) + evidence, log_prior + log_likelihood)


def test_known_mean_evidence_is_a_matrix_t_density(rng):
    prior, x, _ = case("KnownMean", rng)
    df, spread = float(prior.precision.df) - 2, prior.precision.inverse_scale
    expected = stats.matrix_t(0 * x, np.eye(len(x)), spread, df=df).logpdf(x - np.array(prior.mean))
    assert_close(jw.log_marginal_likelihood(prior, x), expected)


def test_evidence_is_the_sum_of_one_step_predictives(small):
    model, total = small.prior, 0.0
    for row in range(len(small.x)):
        total += small.score(model, row)
        model = small(jw.update, row, model)
    assert_close(small(jw.log_marginal_likelihood), total)
    assert_close(small(jw.update), model)


def test_integer_weights_repeat_rows(example, rng):
    count = len(example.x)
    weights = rng.multinomial(count, np.ones(count) / count)
    for function in (jw.update, jw.log_marginal_likelihood):
        repeated = example(function, np.repeat(np.arange(count), weights))
        assert_close(example(function, weights=weights), repeated)


def test_weight_zero_removes_a_row_whatever_it_holds(example):
    weights = np.ones(len(example.x), int)
    weights[[0, 1, 5]] = 0
    expected = example(jw.update, weights=weights)
    for array in (example.x, *example.inputs.values()):
        array[[0, 1, 5], 0] = np.nan, np.inf, 1.7e308
    assert_close(example(jw.update, weights=weights), expected, 1e-14)


def test_the_evidence_bound_is_tight_at_the_posterior(small):
    posterior = small(jw.update)
    expected = posterior.expected_log_likelihood(small.x, **small.inputs).sum()
    bound = expected - jw.kl_divergence(posterior, small.prior)
    assert_close(bound, small(jw.log_marginal_likelihood))


def test_draws_follow_the_density(small):
    """The mean log ratio of two densities under draws from the first is their divergence."""
    posterior = small(jw.update)
    draws = posterior.sample(jax.random.key(0), 20_000)
    ratio = np.asarray(posterior.log_prob(draws) - small.prior.log_prob(draws))
    gap = ratio.mean() - jw.kl_divergence(posterior, small.prior)
    assert abs(gap) < 4 * stats.sem(ratio)


def test_no_rows_leave_the_prior(small):
    assert_close(small(jw.update, slice(0)), small.prior, 1e-15)
    assert_close(jw.update(small.prior, small.summary(slice(0))), small.prior, 1e-15)
    assert small(jw.log_marginal_likelihood, slice(0)) == 0
    assert small(jw.leave_one_out, slice(0)).shape == (0,)


def test_broadcasting_is_vmap_is_a_loop(name, rng):
    many = case(name, rng, batch=(2,))
    weights = rng.uniform(size=(3, 1, len(many.x)))

    def run(prior, weights):
        posterior = many(jw.update, prior=prior, weights=weights)
        scores = jw.predictive(posterior, **take(many.inputs, 0)).log_prob(many.x[0])
        return posterior, many(jw.log_marginal_likelihood, prior=prior, weights=weights), scores

    broadcast = run(many.prior, weights)
    assert broadcast[0].batch_shape == (3, 2)
    assert_close(
        jax.vmap(jax.vmap(run, (0, None)), (None, 0))(many.prior, weights[:, 0]), broadcast
    )
    for i, j in np.ndindex(3, 2):
        assert_close(take(broadcast, (i, j)), run(take(many.prior, j), weights[i, 0]))


@pytest.mark.parametrize("dim", [3, 23])
def test_one_prior_serves_many_long_data_sets(rng, dim):
    prior, x, _ = case("NormalWishart", rng, dim, 3 * 9001)
    x = x.reshape(3, -1, dim)
    posteriors = jw.update(prior, x)
    for k in range(3):
        centred = x[k] - x[k].mean(0)
        gap, count = x[k].mean(0) - np.asarray(prior.mean), 1 / (1 / 9001 + 1 / prior.mean_count)
        added = centred.T @ centred + count * np.outer(gap, gap)
        assert_close(posteriors.precision.inverse_scale[k], prior.precision.inverse_scale + added)


def test_an_empty_batch_gives_empty_results(rng):
    prior, x, _ = case("NormalWishart", rng)
    assert jw.update(prior, x[None][:0]).mean.shape == (0, 3)
    assert jw.predictive(prior).log_prob(x[:0]).shape == (0,)


def test_regression_predictions_share_one_matrix(rng):
    prior = case("MatrixNormalWishart", rng, batch=(2,)).prior
    inputs = rng.normal(size=(1000, 2))
    predictions = jw.predictive(prior, inputs=inputs)
    assert predictions.batch_shape == (2, 1000)
    assert max(leaf.size for leaf in jax.tree.leaves(predictions)) == 2 * 1000 * 3
    assert_close(predictions.scale[1, 7], jw.predictive(take(prior, 1), inputs=inputs[7]).scale)


def test_values_survive_pickle_and_print(small):
    posterior = small(jw.update)
    for value in (posterior, small.summary(), jw.predictive(posterior, **take(small.inputs, 0))):
        copy = pickle.loads(pickle.dumps(value))
        assert repr(copy) == repr(value)
        assert_close(copy, value, 0)
        assert repr(jax.tree.map(np.shape, value)).startswith(type(value).__name__)
        with pytest.raises(AttributeError, match="immutable"):
            value.mean = 0
