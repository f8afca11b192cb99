"""Data whose evidence is unbounded, and arguments that make no sense."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from sklearn.datasets import load_digits

import jaxwishart as jw
from jaxwishart.tuning import tune
from tests.tuning import reference


def factors(result, start):
    """The factor on each column's E[precision]."""
    tuned, first = (np.diag(prior.precision.mean()) for prior in (result.prior, start))
    return tuned / first


def test_constant_columns_stop_a_free_diagonal_at_its_bound():
    digits = load_digits()
    x = digits.data[digits.target == 0]
    constant = x.std(0) == 0
    prior = jw.NormalWishart.from_data(x)
    result = tune(prior, x, free=("df", "diagonal"))
    assert result.converged and result.at_bound
    np.testing.assert_array_equal(result.bounds_hit["diagonal"][constant], 1)
    np.testing.assert_allclose(factors(result, prior)[constant], 1e3, rtol=1e-4)
    assert np.isfinite(result.value)


def test_a_duplicated_column_stops_the_scale_at_its_bound(rng):
    x = rng.normal(size=(500, 21)).astype(np.float32)
    x[:, 3] = x[:, 2]
    prior = jw.KnownMean.from_data(x, mean=0)
    result = tune(prior, x, bounds={"df": (21, 23)})
    assert result.converged and result.bounds_hit["scale"] == 1
    np.testing.assert_allclose(factors(result, prior), 1e3, rtol=1e-4)

    result = tune(prior, x)
    assert result.converged and factors(result, prior).max() < 1e3 * (1 + 1e-4)
    best = reference.best_df_and_scale(x, np.linalg.inv(np.float64(prior.precision.mean())))
    assert reference.evidence_of(result.prior, x) == pytest.approx(best, abs=1e-2)


def test_fewer_rows_than_columns_stay_proper(rng):
    x, new = rng.normal(size=(10, 21)), rng.normal(size=(1000, 21))
    prior = jw.KnownMean.from_data(x, mean=0)
    result = tune(prior, x)
    assert result.converged
    tuned, first = (jw.predictive(jw.update(p, x)).log_prob(new) for p in (result.prior, prior))
    assert tuned.mean() > first.mean()


@pytest.fixture
def prior():
    return jw.NormalWishart(mean=[0, 0], mean_count=1, precision=jw.Wishart(df=4, scale=np.eye(2)))


X = np.random.default_rng(1).normal(size=(2, 10, 2))
ONE_GROUP = np.outer([1, 0], np.ones(10))
GAPS = np.where(np.arange(10)[:, None] == 4, np.nan, X)


@pytest.mark.parametrize(
    ("x", "options", "error", "message"),
    [
        (X[0], {"free": "full"}, ValueError, "sample covariance"),
        (X[:1], {"free": ("df", "full")}, ValueError, "sample covariance"),
        (X, {"free": "full", "weights": ONE_GROUP}, ValueError, "at least two groups"),
        (X, {"free": "full", "weights": 0.1}, ValueError, "over 4 rows"),
        (X[0], {"free": ("mean", "mean_count")}, ValueError, "shrink to a point"),
        (X, {"free": "coef"}, ValueError, "for a NormalWishart"),
        (X, {"free": ()}, ValueError, "one or more of"),
        (X, {"bounds": {"diagonal": (1, 2)}}, ValueError, "which are free"),
        (X, {"bounds": {"df": (1, 5)}}, ValueError, "1 < low"),
        (X, {"bounds": {"scale": (2, 1)}}, ValueError, "low < high"),
        (X, {"max_steps": -1}, ValueError, "max_steps"),
        (X, {"optimizer": "adam"}, TypeError, "optax"),
        (X, {"inputs": X}, TypeError, "takes no inputs"),
        (X[..., :1], {}, ValueError, "2 columns"),
        (GAPS, {}, ValueError, "row 4"),
        (None, {}, TypeError, "needs x"),
        (X, {"objective": 3}, TypeError, "function of the prior"),
        (X, {"objective": lambda p: p.mean}, ValueError, "one real number"),
        (X, {"objective": lambda p: jnp.log(-p.precision.df)}, ValueError, "finite at the start"),
    ],
)
def test_refusals_give_the_reason(prior, x, options, error, message):
    with pytest.raises(error, match=message):
        tune(prior, x, **options)


def test_one_group_cannot_support_both_a_mean_and_its_precision():
    prior = jw.KnownPrecision(mean=[0, 0], mean_precision=np.eye(2), precision=np.eye(2))
    with pytest.raises(ValueError, match="shrink to a point"):
        tune(prior, X[0], free=("mean", "scale"))


def test_a_batch_of_priors_is_refused(prior):
    with pytest.raises(ValueError, match="vmap"):
        tune(jax.tree.map(lambda leaf: leaf[None], prior), X)


def test_one_group_cannot_support_a_full_matrix_under_jit_either(prior):
    with pytest.raises(ValueError, match="sample covariance"):
        jax.jit(lambda x: tune(prior, x, free="full"))(X[0])
