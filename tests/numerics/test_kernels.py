"""Both sides of each size at which a kernel changes, against SciPy."""

import jax
import numpy as np
import pytest
from scipy import linalg, stats

import jaxwishart as jw
from jaxwishart._numerics.discount import earlier_sums
from jaxwishart._numerics.triangular import cholesky, solve
from tests.support import assert_close, spd

pytestmark = pytest.mark.usefixtures("x64", "strict")


@pytest.mark.parametrize(
    ("dim", "count"),
    [(9, 1000), (10, 15), (10, 16), (24, 301), (41, 16), (32, 1), (77, 2)],
)
def test_factors_and_solves(rng, dim, count):
    matrices, b = spd(rng, dim, (count,)), rng.normal(size=(count, dim, dim + 1))
    trils = np.linalg.cholesky(matrices)
    assert_close(jax.jit(jax.vmap(cholesky))(matrices), trils)
    assert_close(jax.jit(jax.vmap(solve))(trils, b), linalg.solve_triangular(trils, b, lower=True))


@pytest.mark.parametrize("columns", [8, 71])
def test_large_solves(rng, columns):
    tril, b = np.linalg.cholesky(spd(rng, 130)), rng.normal(size=(130, columns))
    assert_close(jax.jit(solve)(tril, b), linalg.solve_triangular(tril, b, lower=True))


@pytest.mark.parametrize(("dim", "count"), [(17, 4095), (17, 4096), (40, 7681), (41, 9001)])
def test_distances(rng, dim, count):
    loc, scale, x = rng.normal(size=dim), spd(rng, dim), rng.normal(size=(count, dim))
    expected = stats.multivariate_t(loc, scale, 4.5).logpdf(x)
    assert_close(jw.StudentT(df=4.5, loc=loc, scale=scale).log_prob(x), expected)


@pytest.mark.parametrize("discount", [0.0, 0.9999, 1.0])
def test_running_sums_over_three_levels(rng, discount):
    terms, expected = rng.normal(size=(128**2 + 5, 2)), [np.zeros(2)]
    for term in terms[:-1]:
        expected.append(discount * expected[-1] + term)
    assert_close(jax.jit(earlier_sums)(terms, np.float64(discount)), np.array(expected))


def test_masked_rows_in_chunks_with_padding(rng):
    scale, x = spd(rng, 12), rng.normal(size=(1001, 12))
    seen = rng.uniform(size=x.shape) < 0.8
    scores = jw.StudentT(df=5.0, loc=np.zeros(12), scale=scale).log_prob(x, observed=seen)
    assert scores.shape == (1001,)
    for row in (0, 500, 1000):
        marginal = stats.multivariate_t(shape=scale[np.ix_(seen[row], seen[row])], df=5)
        assert_close(scores[row], marginal.logpdf(x[row, seen[row]]))
