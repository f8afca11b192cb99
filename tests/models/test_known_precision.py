"""The known-precision model's own kernels, in float32, against a Kalman filter in mpmath."""

import jax
import mpmath as mp
import numpy as np
import pytest
from scipy import stats

import jaxwishart as jw
from tests.support import assert_close, case, spd

pytestmark = [pytest.mark.optimized, pytest.mark.usefixtures("strict")]

DIM, ROWS = 5, 140


def kalman(prior, x):
    """Each row's one-step log density, and the last mean, from the stored float32 parameters."""
    with mp.workdps(60):
        roots = (mp.matrix(t.tolist()) for t in (prior.precision_tril, prior.mean_precision_tril))
        noise, spread = ((root * root.T) ** -1 for root in roots)
        mean, scores = mp.matrix(prior.mean.tolist()), []
        for row in x:
            total, gap = noise + spread, mp.matrix(row.tolist()) - mean
            inverse = total**-1
            scores.append(-((gap.T * inverse * gap)[0] + mp.log(mp.det(2 * mp.pi * total))) / 2)
            mean, spread = mean + spread * inverse * gap, spread - spread * inverse * spread
        return np.array(scores, float), np.array(list(mean), float)


@pytest.mark.parametrize(
    ("strength", "offset", "miss"),
    [
        (1, 0, 1),
        (1e-10, 0, 1e4),
        (1e8, 0, 1),
        (1, 1e5, 1),
        (1, 0, 1e3),
        (np.geomspace(1e-8, 1e8, DIM), 0, 0),  # too uneven for one set of axes
    ],
)
def test_scores_evidence_and_mean(rng, strength, offset, miss):
    noise, root = spd(rng, DIM), np.sqrt(strength * np.ones(DIM))
    x = (offset + rng.multivariate_normal(np.zeros(DIM), noise, ROWS)).astype(np.float32)
    prior = jw.KnownPrecision(
        mean=offset + miss * rng.normal(size=DIM),
        mean_precision=spd(rng, DIM) * np.outer(root, root),
        precision=np.linalg.inv(noise),
    )
    scores, mean = kalman(prior, x)
    np.testing.assert_allclose(jw.sequential_update(prior, x)[1], scores, rtol=2e-5, atol=2e-5)
    np.testing.assert_allclose(jw.log_marginal_likelihood(prior, x), scores.sum(), rtol=2e-6)
    np.testing.assert_allclose(jw.leave_one_out(prior, x)[-1], scores[-1], rtol=2e-5, atol=2e-5)
    few = jw.log_marginal_likelihood(prior, x[:3])
    np.testing.assert_allclose(few, scores[:3].sum(), rtol=2e-6, atol=2e-5)
    assert_close(jw.update(prior, x).mean, mean, 2e-6)


def test_a_later_shift_in_level_leaves_earlier_scores_alone(rng):
    prior, x, _ = case("KnownPrecision", rng, DIM, ROWS)
    shifted = x + 1e6 * (np.arange(ROWS) >= 20)[:, None]
    assert_close(*(jw.sequential_update(prior, rows)[1][:20] for rows in (shifted, x)), 1e-6)


def test_the_mean_of_many_rows_that_start_with_an_outlier(rng):
    x = (rng.normal(size=(200_001, 6)) + 3).astype(np.float32)
    x[0] = 1e5
    prior = jw.KnownPrecision(mean=np.zeros(6), mean_precision=np.eye(6), precision=np.eye(6))
    assert_close(jw.update(prior, x).mean, x.sum(0, float) / (len(x) + 1), 1e-6)
    x[77, 2] = np.inf
    with pytest.raises(ValueError, match="row 77"):
        jw.update(prior, x)


def test_evidence_of_a_million_rows_at_any_distance_from_the_prior(rng):
    x = rng.normal(size=(10**6, 2)).astype(np.float32)
    count, mean = len(x), x.mean(0, float)
    for miss in np.float32([0, 2, 3, 5, 6.5, 30]):
        prior = jw.KnownPrecision(mean=[miss, -miss], mean_precision=np.eye(2), precision=np.eye(2))
        between = stats.norm([miss, -miss], np.sqrt(1 + 1 / count)).logpdf(mean)
        within = stats.norm(mean).logpdf(x).sum(0) - stats.norm(0, count**-0.5).logpdf(0)
        evidence = jw.log_marginal_likelihood(prior, x)
        np.testing.assert_allclose(evidence, (between + within).sum(), rtol=1e-6)


def test_derivatives_without_the_scatter_match_those_with_it(rng, x64):
    prior, x, _ = case("KnownPrecision", rng, DIM, ROWS)

    def loss(prior, x, weights):
        return jw.kl_divergence(jw.update(prior, x, weights=weights), prior)

    gradient = jax.jit(jax.value_and_grad(loss, (0, 1)))
    assert_close(gradient(prior, x, None), gradient(prior, x, np.ones(ROWS)))
