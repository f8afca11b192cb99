import jax
import numpy as np
import pytest
from scipy import special, stats

import jaxwishart as jw
from tests.support import assert_close, spd

pytestmark = pytest.mark.usefixtures("strict")
FAMILIES = [(jw.Wishart, stats.wishart), (jw.InverseWishart, stats.invwishart)]
KEY = jax.random.key(0)


@pytest.mark.parametrize(("ours", "theirs"), FAMILIES)
@pytest.mark.parametrize("dim", [1, 3, 12])
def test_agrees_with_scipy(x64, rng, ours, theirs, dim):
    scale, values = spd(rng, dim), spd(rng, dim, (4,))
    for df in (dim - 0.7, dim + 4.5):
        distribution, oracle = ours(df=df, scale=scale), theirs(df, scale)
        assert_close(distribution.log_prob(values), np.ravel([oracle.logpdf(v) for v in values]))
    assert_close(distribution.scale, scale)
    expected = np.reshape([oracle.mean(), oracle.mode()], (2, dim, dim))
    assert_close([distribution.mean(), distribution.mode()], list(expected))


@pytest.mark.parametrize("ours", [jw.Wishart, jw.InverseWishart])
@pytest.mark.parametrize("dim", [3, 11])
def test_draws_have_the_stated_moments(x64, rng, ours, dim):
    distribution = ours(df=dim + 14.5, scale=spd(rng, dim))
    draws = np.asarray(distribution.sample(KEY, 20_000))
    for samples, expected in (
        (draws, distribution.mean()),
        (np.square(draws - np.asarray(distribution.mean())), distribution.variance()),
        (np.linalg.slogdet(draws)[1], distribution.mean_log_det()),
        (-np.asarray(distribution.log_prob(draws)), distribution.entropy()),
    ):
        assert (np.abs(samples.mean(0) - expected) < 5 * stats.sem(samples)).all()
    assert_close(distribution.sample_tril(KEY, 20_000), np.linalg.cholesky(draws))


def test_bartlett_diagonals_are_chi_square_down_to_the_least_df(dtype):
    dfs = np.array([1.3, 2.0, 5.5, 1e6])
    trils = np.asarray(jw.Wishart(df=dfs, scale=np.eye(2)).sample_tril(KEY, 50_000), float)
    for k, df in enumerate(dfs):
        for i in range(2):
            assert stats.kstest(trils[:, k, i, i] ** 2, stats.chi2(df - i).cdf).pvalue > 1e-4


@pytest.mark.parametrize("dim", [10, 11])
def test_large_factors_hold_independent_normals(dim):
    trils = np.asarray(jw.Wishart(df=dim + 1, scale=np.eye(dim)).sample_tril(KEY, 4001), float)
    normals = trils[:, *np.tril_indices(dim, -1)]
    assert len(np.unique(normals[0])) == normals.shape[1]
    assert np.abs(np.cov(normals.T) - np.eye(normals.shape[1])).max() < 5 * np.sqrt(2 / 4001)
    assert stats.kstest(normals.ravel(), "norm").pvalue > 1e-4
    assert not np.triu(trils, 1).any()


def test_draws_are_differentiable_twice_in_df(dtype):
    """log det of a 1 x 1 draw has mean digamma(df / 2) + log 2."""

    def log_draws(df):
        return jax.numpy.log(jw.Wishart(df=df, scale=[[1.0]]).sample(KEY, 40_000)[:, 0, 0])

    @jax.jit
    def derivatives(df):
        return jax.jvp(lambda df: jax.jvp(log_draws, (df,), (1.0,))[1], (df,), (1.0,))

    for df in (0.7, 4.0, 300.0, 1e6):
        for order, samples in enumerate(derivatives(df), 1):
            samples, exact = np.asarray(samples, float), special.polygamma(order, df / 2) / 2**order
            assert abs(samples.mean() - exact) < 5 * stats.sem(samples) < 0.05 * abs(exact)


def test_constructors_agree(x64, rng):
    scale = spd(rng, 3)
    inverse, wishart = np.linalg.inv(scale), jw.Wishart(df=5, scale=scale)
    assert_close(jw.Wishart(df=5, inverse_scale=inverse), wishart)
    assert_close(jw.Wishart(df=5, inverse_scale_tril=np.linalg.cholesky(inverse)), wishart)
    assert_close(jw.Wishart.from_covariance(inverse, df=5).mean(), scale)
    assert_close(wishart.inverse(), jw.InverseWishart(df=5, scale=inverse))
    assert_close(wishart.entropy(), stats.wishart(5, scale).entropy())


def test_moments_that_do_not_exist_are_nan(rng):
    wishart = jw.Wishart(df=[3.5, 4.5, 6.5], scale=spd(rng, 3))
    moments = wishart.mode(), wishart.inverse().mean(), wishart.inverse().variance()
    assert np.isnan(np.array(moments)[..., 0, 0]).tolist() == [[1, 0, 0], [1, 0, 0], [1, 1, 0]]
