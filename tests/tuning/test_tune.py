"""Optima, against SciPy and against the truth. Tests share shapes, and so compiled code."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scipy import stats

import jaxwishart as jw
from jaxwishart.tuning import tune
from tests.tuning import reference
from tests.tuning.reference import COVARIANCE, DIM, ROOT, evidence, maximize, simulate

pytestmark = pytest.mark.optimized

GROUPS, ROWS = 2000, 20
FREE = (None, None)


def known_mean(covariance=3 * COVARIANCE, df=5):
    precision = jw.Wishart.from_covariance(covariance, df=df)
    return jw.KnownMean(mean=np.zeros(DIM), precision=precision)


def whitened(precision):
    return ROOT.T @ np.asarray(precision, np.float64) @ ROOT


@pytest.mark.parametrize("df", [4.5, 12, 60])
def test_recovers_the_hyperparameters_at_scipys_optimum(rng, dtype, df):
    x = simulate(rng, GROUPS, ROWS, df).astype(dtype)
    result = tune(known_mean(), x)
    assert result.converged and not result.at_bound
    assert result.prior.dtype == result.value.dtype == dtype
    assert result.prior.precision.df == pytest.approx(df, rel=0.15)
    np.testing.assert_allclose(whitened(result.prior.precision.mean()), np.eye(DIM), atol=0.04)
    reached = reference.evidence_of(result.prior, x)
    assert reached == pytest.approx(reference.best_df_and_scale(x, 3 * COVARIANCE), abs=1e-4)
    assert result.value == pytest.approx(reached, rel=1e-6)


@pytest.mark.parametrize("start", [(2.5, 1.0), (1e6, 500.0), (30.0, 0.002)])
def test_the_optimum_does_not_depend_on_the_start(rng, start):
    x = simulate(rng, GROUPS, ROWS, 12)
    df, factor = start
    far, near = tune(known_mean(factor * COVARIANCE, df), x), tune(known_mean(), x)
    again = tune(near.prior, x)
    assert far.converged and again.converged
    for other in far, again:
        assert other.prior.precision.df == pytest.approx(float(near.prior.precision.df), rel=1e-3)
        np.testing.assert_allclose(other.prior.precision.scale, near.prior.precision.scale, 1e-3)


def test_follows_a_change_of_units(rng):
    x, units = simulate(rng, GROUPS, ROWS, 12), np.array([1e-9, 1e8, 1e-3])
    plain = tune(known_mean(), x)
    scaled = tune(known_mean(3 * COVARIANCE * np.outer(units, units)), x * units)
    assert scaled.converged
    assert scaled.prior.precision.df == pytest.approx(float(plain.prior.precision.df), rel=1e-3)
    np.testing.assert_allclose(
        scaled.prior.precision.inverse_scale_tril / units[:, None],
        plain.prior.precision.inverse_scale_tril,
        rtol=1e-3,
    )


def test_rows_padding_and_summaries_agree(rng):
    x = simulate(rng, GROUPS, ROWS, 12)
    weights = np.ones((GROUPS, ROWS))
    weights[:, 15:] = 0
    padded = tune(known_mean(), np.where(weights[..., None], x, np.nan), weights=weights)
    summarized = tune(known_mean(), jw.summarize(x[:, :15]))
    assert padded.prior.precision.df == pytest.approx(
        float(summarized.prior.precision.df), rel=1e-3
    )

    empty = tune(known_mean(), x, weights=0 * weights)
    assert empty.steps == 0
    np.testing.assert_allclose(empty.prior.precision.scale, known_mean().precision.scale, 1e-5)


def test_bounds_can_be_set_and_are_reported(rng):
    x = simulate(rng, GROUPS, ROWS, 12)
    result = tune(known_mean(), x, bounds={"df": (3, 6), "scale": (10, 100)})
    assert result.converged and result.at_bound
    assert result.bounds_hit["scale"] == -1
    np.testing.assert_allclose(
        whitened(result.prior.precision.mean()), np.eye(3) * 10 / 3, atol=1e-4
    )
    capped = tune(known_mean(), x, bounds={"df": (3, 6)})
    assert capped.bounds_hit == {"df": 1, "scale": 0}
    assert capped.prior.precision.df == pytest.approx(6, rel=1e-6)


@pytest.mark.parametrize("max_steps", [0, 2])
def test_too_few_steps_are_reported(rng, max_steps):
    x = simulate(rng, GROUPS, ROWS, 12)
    result = tune(known_mean(), x, max_steps=max_steps)
    assert not result.converged and result.steps == max_steps
    assert result.value == pytest.approx(reference.evidence_of(result.prior, x), rel=1e-6)


def test_a_million_rows_in_float32(rng):
    x = simulate(rng, 1, 10**6, 12)[0].astype(np.float32)
    result = tune(known_mean(), x)
    assert result.converged
    best = reference.best_df_and_scale(x, 3 * COVARIANCE)
    assert reference.evidence_of(result.prior, x) == pytest.approx(best, abs=1e-4)


def test_vmap_tunes_each_data_set_and_spoils_only_the_bad_one(rng):
    x = (rng.normal(size=(60, 50, DIM)) @ ROOT.T).astype(np.float32)
    x[0, 0, 0] = np.nan
    results = jax.jit(jax.vmap(tune, (None, 0)))(known_mean(), x)
    assert np.isnan(results.value[0]) and np.isnan(results.prior.precision.df[0])
    assert not results.converged[0] and results.converged[1:].all()
    for i in range(1, len(x)):
        prior = jax.tree.map(lambda leaf, i=i: np.asarray(leaf)[i], results.prior)
        best = reference.best_df_and_scale(x[i], 3 * COVARIANCE)
        assert reference.evidence_of(prior, x[i]) == pytest.approx(best, abs=1e-4)

    # The prior's shape is right, so df often runs to its upper bound. That is an answer.
    infinite = np.asarray(results.bounds_hit["df"] == 1)
    assert 0.4 < infinite.mean() < 0.9
    np.testing.assert_array_equal(results.at_bound, infinite)
    np.testing.assert_allclose(results.prior.precision.df[infinite], DIM + 1 + 1e4, rtol=1e-5)


@pytest.mark.slow
def test_every_parameter_of_a_normal_wishart_at_a_large_offset(rng):
    offset = 1e4 * np.sqrt(np.diag(COVARIANCE))
    x = (simulate(rng, 300, ROWS, 12, count=2) + offset).astype(np.float32)
    prior = jw.NormalWishart.from_data(x.reshape(-1, DIM))
    result = tune(prior, x, free=("df", "full", "mean", "mean_count"))
    assert result.converged and not result.at_bound
    assert result.prior.mean_count == pytest.approx(2, rel=0.2)
    np.testing.assert_allclose(whitened(result.prior.precision.mean()), np.eye(DIM), atol=0.1)

    def objective(z):
        df, tril = DIM + 1 + np.exp(z[0]), np.zeros((DIM, DIM))
        tril[np.tril_indices(DIM)] = z[5:]
        tril = ROOT @ (np.eye(DIM) + tril / 10)
        ones, count = np.ones((ROWS, 1)), np.exp([[z[1]]])
        return evidence(x - offset - ROOT @ z[2:5], df, df * tril @ tril.T, ones, count)

    best, z = maximize(objective, [(-3, 3)] * 11)
    assert result.value == pytest.approx(best, rel=1e-6)
    assert result.prior.precision.df == pytest.approx(DIM + 1 + np.exp(z[0]), rel=1e-3)
    assert result.prior.mean_count == pytest.approx(np.exp(z[1]), rel=1e-3)
    np.testing.assert_allclose(result.prior.mean, offset + ROOT @ z[2:5], rtol=2e-7)


def test_a_full_matrix_stops_only_the_duplicated_column(rng):
    x = simulate(rng, 300, ROWS, 12, count=2).astype(np.float32)
    x[..., 1] = x[..., 0]
    prior = jw.NormalWishart.from_data(x.reshape(-1, DIM))
    result = tune(prior, x, free=("df", "full", "mean", "mean_count"))
    assert result.converged and result.steps < 500
    np.testing.assert_array_equal(result.bounds_hit["full"], [0, 1, 0])


@pytest.mark.slow
def test_every_parameter_of_a_regression(rng):
    inputs = rng.normal(size=(200, ROWS, 2)) * [1, 100] + [1, 0]
    shape, coef = np.array([[1, 30], [30, 1e4]]), rng.normal(size=(2, DIM)) @ ROOT.T / [[1], [100]]
    x = simulate(rng, 200, ROWS, 12, 3, inputs @ np.linalg.inv(np.linalg.cholesky(shape)).T)
    x += inputs @ coef
    start = np.diag(np.diag(COVARIANCE))
    prior = jw.MatrixNormalWishart(
        coef=0 * coef, coef_precision=shape / 10, precision=jw.Wishart.from_covariance(start, df=5)
    )
    result = tune(prior, x, inputs=inputs, free=("df", "diagonal", "coef", "coef_precision"))
    assert result.converged and not result.at_bound

    def objective(z):
        df, shift = DIM + 1 + np.exp(z[0]), z[5:].reshape(2, DIM) @ ROOT.T / [[1], [100]]
        inverse_scale = df * start / np.exp(z[1:4])
        return evidence(x - inputs @ shift, df, inverse_scale, inputs, shape * np.exp(z[4]))

    best, z = maximize(objective, reference.default_bounds(DIM, 4) + [FREE] * 6)
    assert result.value == pytest.approx(best, rel=1e-6)
    np.testing.assert_allclose(result.prior.coef_precision, shape * np.exp(z[4]), rtol=1e-3)
    found = np.linalg.solve(ROOT, np.asarray(result.prior.coef).T).T * [[1], [100]]
    np.testing.assert_allclose(found.ravel(), z[5:], atol=1e-3)


@pytest.mark.slow
def test_a_known_precision_has_a_closed_form_optimum(rng):
    """Group means are normal, with the covariance of the unknown mean plus COVARIANCE / N."""
    spread = np.array([[1, 0, 0], [0.5, 2, 0], [-1, 0.3, 0.7]])
    means = (rng.normal(size=(200, 1, DIM)) @ spread.T + 5) @ ROOT.T
    x = means + rng.normal(size=(200, ROWS, DIM)) @ ROOT.T
    precision = np.linalg.inv(COVARIANCE)
    prior = jw.KnownPrecision(mean=np.zeros(DIM), mean_precision=precision, precision=precision)
    z = np.linalg.solve(ROOT, x.mean(1).T)

    result = tune(prior, x, free=("mean", "full"))
    assert result.converged and not result.at_bound
    np.testing.assert_allclose(np.linalg.solve(ROOT, result.prior.mean), z.mean(1), atol=1e-3)
    covariance = np.linalg.inv(whitened(result.prior.mean_precision))
    np.testing.assert_allclose(covariance, np.cov(z, bias=True) - np.eye(DIM) / ROWS, atol=1e-3)

    factor = 1 / (np.mean(z**2) - 1 / ROWS)
    np.testing.assert_allclose(tune(prior, x).prior.mean_precision, factor * precision, rtol=1e-3)


@pytest.mark.parametrize("scale", [1e-6, 1.0, 1e6])
@pytest.mark.slow
def test_a_held_out_objective_in_any_units(rng, scale):
    x = simulate(rng, 30, ROWS, 12)
    train, test, weight = jw.summarize(x[:, :5]), x[:, 5:], jnp.asarray([scale])

    def held_out(prior):
        return (
            weight[0] * jw.predictive(jw.update(prior, train)).log_prob(test.swapaxes(0, 1)).sum()
        )

    def by_scipy(z):
        df = DIM + 1 + np.exp(z[0])
        shapes = (df * 3 * COVARIANCE / np.exp(z[1]) + x[:, :5].mT @ x[:, :5]) / (df + 6 - DIM)
        students = (stats.multivariate_t(shape=shape, df=df + 6 - DIM) for shape in shapes)
        return sum(t.logpdf(rows).sum() for t, rows in zip(students, test, strict=True))

    result = tune(known_mean(), objective=held_out)
    best, z = maximize(by_scipy, reference.default_bounds(DIM))
    assert result.converged
    assert result.value / scale == pytest.approx(best, rel=1e-6)
    assert result.prior.precision.df == pytest.approx(DIM + 1 + np.exp(z[0]), rel=2e-3)


def test_new_data_and_new_closures_do_not_recompile(rng, caplog):
    def calls(max_steps):
        tune(known_mean(df=max_steps), simulate(rng, GROUPS, ROWS, 12), max_steps=max_steps)
        x = simulate(rng, 1, ROWS, 12)[0]
        return tune(known_mean(), objective=lambda prior: jw.leave_one_out(prior, x).sum()), x

    calls(50)
    with jax.log_compiles():
        result, x = calls(60)
    assert "Compiling" not in caplog.text
    rest = (np.delete(x, i, 0) for i in range(ROWS))
    whole = reference.evidence_of(result.prior, x)
    scores = [whole - reference.evidence_of(result.prior, rows) for rows in rest]
    assert result.converged and result.value == pytest.approx(sum(scores), rel=1e-5)


def bowl(prior):
    """A cheap objective that peaks at df = 20, with the factor's corner at 10."""
    df, corner = prior.precision.df, prior.precision.inverse_scale_tril[0, 0]
    return -(jnp.log(df / 20) ** 2) - 5 * jnp.log(corner / 10) ** 2


@pytest.mark.parametrize("optimizer", [optax.adam(0.05), optax.sgd(0.1), optax.lbfgs()])
@pytest.mark.parametrize("highest", [100, 10])
def test_any_optax_optimiser(optimizer, highest):
    result = tune(known_mean(), objective=bowl, optimizer=optimizer, bounds={"df": (3, highest)})
    assert result.converged and result.at_bound == (highest < 20)
    assert result.prior.precision.df == pytest.approx(min(highest, 20), rel=1e-2)
    assert result.prior.precision.inverse_scale_tril[0, 0] == pytest.approx(10, rel=1e-3)


@pytest.mark.parametrize("rate", [1e-9, 1e3])
def test_an_optimiser_that_crawls_or_diverges_has_not_converged(rate):
    assert not tune(known_mean(), objective=bowl, optimizer=optax.sgd(rate)).converged


def test_a_wall_of_nan_is_not_an_optimum():
    result = tune(known_mean(), objective=lambda p: bowl(p) + 0 * jnp.sqrt(8 - p.precision.df))
    assert not result.converged
    assert result.prior.precision.df <= 8 and result.value > bowl(known_mean())
