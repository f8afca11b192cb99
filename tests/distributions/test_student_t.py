import jax
import numpy as np
import pytest
from scipy import stats

import jaxwishart as jw
from tests.support import assert_close, spd

pytestmark = pytest.mark.usefixtures("strict")
KEY = jax.random.key(0)


def oracle(df, loc, scale):
    if np.isinf(df):
        return stats.multivariate_normal(loc, scale)
    return stats.multivariate_t(loc, scale, df=df)


@pytest.fixture(params=[4.5, np.inf])
def example(request, rng, x64):
    df, loc, scale = request.param, rng.normal(size=4), spd(rng, 4)
    return jw.StudentT(df=df, loc=loc, scale=scale), df, loc, scale, 2 * rng.normal(size=(9, 4))


@pytest.mark.parametrize(("dim", "rows"), [(1, 9), (7, 9001), (33, 1), (33, 17_001), (130, 4500)])
def test_log_prob_agrees_with_scipy(x64, rng, dim, rows):
    loc, scale, x = rng.normal(size=dim), spd(rng, dim), rng.normal(size=(rows, dim))
    expected = np.atleast_1d(oracle(2.5, loc, scale).logpdf(x))
    assert_close(jw.StudentT(df=2.5, loc=loc, scale=scale).log_prob(x), expected)


def test_a_batch_scores_every_point(x64, rng):
    loc, scale, x = rng.normal(size=(2, 24)), spd(rng, 24, (2,)), rng.normal(size=(9000, 24))
    expected = np.stack([oracle(3, m, s).logpdf(x) for m, s in zip(loc, scale, strict=True)], 1)
    batch = jw.StudentT(df=3, loc=loc, precision=np.linalg.inv(scale))
    assert_close(batch.log_prob(x[:, None]), expected)


def test_moments(example):
    t, df, loc, scale, _ = example
    assert_close((t.mean(), t.covariance()), (loc, scale / (1 - 2 / df)))
    assert_close(t.entropy(), oracle(df, loc, scale).entropy())
    assert_close(t.with_df(3).covariance(), t.covariance())
    assert np.isnan(jw.StudentT(df=1, loc=loc, scale=scale).mean()).all()


def test_marginals_conditionals_and_affine_maps(example, rng):
    t, df, loc, scale, x = example
    marginal = oracle(df, loc[[3, 0]], scale[np.ix_([3, 0], [3, 0])]).logpdf(x[:, [3, 0]])
    assert_close(t.marginal([-1, 0]).log_prob(x[:, [3, 0]]), marginal)
    conditional = t.condition([3, 0], x[:, [3, 0]]).log_prob(x[:, 1:3])
    assert_close(conditional, oracle(df, loc, scale).logpdf(x) - marginal)
    matrix = rng.normal(size=(2, 4))
    mapped = oracle(df, matrix @ loc + 1, matrix @ scale @ matrix.T)
    assert_close(t.affine(matrix, 1).log_prob(x[:, :2]), mapped.logpdf(x[:, :2]))


def test_rows_with_missing_entries(example, rng):
    t, df, loc, scale, x = example
    seen = rng.uniform(size=x.shape) < 0.6
    seen[0], seen[1] = False, True
    expected = [
        oracle(df, loc[m], scale[np.ix_(m, m)]).logpdf(row[m]) if m.any() else 0.0
        for row, m in zip(x, seen, strict=True)
    ]
    score = jax.jit(lambda x, mask: t.log_prob(x, observed=mask))
    rows, mask = np.tile(np.where(seen, x, np.nan), (1001, 1)), np.tile(seen, (1001, 1))
    assert_close(score(rows, mask), np.tile(expected, 1001))


def test_draws_and_imputed_draws_follow_the_law(example, rng):
    t, df, loc, scale, _ = example
    draws = np.asarray(t.sample(KEY, 20_000))
    seen = rng.uniform(size=draws.shape) < 0.5
    filled = np.asarray(t.impute(jax.random.key(1), np.where(seen, draws, np.nan), observed=seen))
    assert (filled == draws).tolist() == seen.tolist()
    for x in (draws, filled):
        z = np.linalg.solve(np.linalg.cholesky(scale), (x - loc).T)
        radial = stats.chi2(4) if np.isinf(df) else stats.f(4, df, scale=4)
        assert stats.kstest(np.square(z).sum(0), radial.cdf).pvalue > 1e-4
        assert stats.kstest(z.sum(0) / 2, stats.t(df).cdf).pvalue > 1e-4
    low, high = np.asarray(t.interval(0.9))
    assert np.abs(((draws > low) & (draws < high)).mean(0) - 0.9).max() < 0.01


@pytest.mark.parametrize("dim", [1, 2, 7])
def test_tails_and_radii(dtype, dim):
    df = np.array([0.5, 3, 30, 1e4, 1e8, np.inf])[:, None]
    t = jw.StudentT(df=df, loc=np.zeros(dim), scale=np.eye(dim))
    distance = np.array([0, 2**-6, 0.5, 2, 8])
    q = np.square(distance)
    exact = np.vstack([stats.f(dim, df[:-1]).sf(q / dim), stats.chi2(dim).sf(q)])
    tolerance = 2e-5 if dtype == np.float32 else 1e-8  # SciPy's own error at df = 1e8
    tails = t.tail_probability(distance[:, None] * np.eye(dim)[0])
    np.testing.assert_allclose(tails, exact, rtol=tolerance)
    p = np.array([0, 0.25, 0.5, 1 - 2**-16, 1])
    exact = np.vstack([dim * stats.f(dim, df[:-1]).ppf(p), stats.chi2(dim).ppf(p)])
    np.testing.assert_allclose(t.radius(p), np.sqrt(exact), rtol=tolerance)
