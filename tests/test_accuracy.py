"""Every row of the accuracy table, against mpmath. float32 runs with x64 off."""

import jax
import numpy as np
import pytest

import jaxwishart as jw
from experiments.accuracy import posteriors, reference
from experiments.accuracy.problems import Problem, covariance, draw, error
from experiments.accuracy.targets import TARGETS

pytestmark = pytest.mark.optimized

LONG = (posteriors.merged_rows, posteriors.sequential_rows)
CASES = [
    pytest.param(
        target,
        subject,
        id=f"{target.errors.__name__}-{subject}",
        marks=[pytest.mark.slow] * (target.errors in LONG),
    )
    for target in TARGETS
    for subject in target.ours
]


@pytest.mark.parametrize(("target", "subject"), CASES)
def test_target(target, subject, dtype):
    options = {}
    # A summary is the same for all models, so one case goes past 2**24 rows. A GPU would take long.
    in_full = (subject, dtype, jax.default_backend()) == ("KnownMean", "float32", "cpu")
    if target.errors is posteriors.merged_rows and not in_full:
        options = {"rows": 10**5}
    assert target.worst(subject, dtype, **options) <= getattr(target, dtype.name)


@pytest.mark.parametrize(("rows", "df"), [(10**6, 6.0), (60, 1e8)])
def test_the_evidences_gradient_in_float32(rng, rows, df):
    """Many rows, or a strong prior, make the gradient a small difference of large terms."""
    x, scale = draw(rng, rows, 4), df * covariance(rng, 4)
    problem = Problem("NormalWishart", np.dtype("float32"), x, df, scale)
    prior = problem.prior
    gradient = jax.grad(jw.log_marginal_likelihood)(prior, problem.x).precision.inverse_scale_tril
    exact, tril = problem.exact(), reference.matrix(prior.precision.inverse_scale_tril)
    inverses = (
        reference.inverse(m) for m in (reference.matrix(problem.inverse_scale), exact.inverse_scale)
    )
    expected = np.tril(reference.to_numpy((df * next(inverses) - exact.df * next(inverses)) * tril))
    np.testing.assert_allclose(gradient, expected, atol=1e-5 * np.abs(expected).max())


def test_constant_weights_do_not_bias_a_long_sum(rng):
    """Adding one number again and again rounds the same way each time."""
    problem = Problem("NormalWishart", np.dtype("float32"), draw(rng, 10**6, 2), 4, np.eye(2))
    weights = np.full(10**6, 0.3, np.float32)
    value = jw.log_marginal_likelihood(problem.prior, problem.x, weights=weights)
    assert error(value, problem.exact(weights=weights).evidence, floor=0) <= 1e-6
