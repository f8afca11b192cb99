"""float32 follows float64 on drawn problems, within a bound that follows their conditioning.

For a long run: `JAXWISHART_EXAMPLES=5000 pytest tests/numerics/test_properties.py --timeout 0`.
"""

import os

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxwishart as jw
from experiments.accuracy.problems import Problem, covariance, draw

pytestmark = pytest.mark.optimized

EXAMPLES = int(os.environ.get("JAXWISHART_EXAMPLES", 60))
LONG = EXAMPLES > 1000
# Each shape compiles, so there are few. Weights of 0 vary the number of rows within them.
SHAPES = [("KnownMean", 2, 12), ("NormalWishart", 5, 300), ("MatrixNormalWishart", 3, 40)]
if LONG:
    SHAPES += [("KnownMean", 17, 2000), ("NormalWishart", 1, 9), ("MatrixNormalWishart", 9, 500)]


def decades(low, high):
    return st.floats(low, high).map(lambda exponent: 10.0**exponent)


@pytest.mark.parametrize(("model", "dim", "rows"), SHAPES)
@settings(max_examples=EXAMPLES, derandomize=True, deadline=None, database=None)
@given(
    seed=st.integers(0, 2**32),
    used=st.floats(0, 1),
    condition=decades(0, 9),
    unit_range=st.floats(0, 12),
    offset=decades(-1, 5),
    prior_size=decades(-6, 4),
    extra_df=decades(-2, 7),
    count=decades(-4, 4),
    weight_range=st.floats(0, 4),
    repeat_column=st.booleans(),
)
def test_float32_follows_float64(
    model, dim, rows, seed, used, condition, unit_range, offset, prior_size, extra_df, count,
    weight_range, repeat_column,
):  # fmt: skip
    rng = np.random.default_rng(seed)
    units = 10 ** rng.uniform(-unit_range, unit_range, dim)
    centre, x = offset * rng.normal(size=dim), draw(rng, rows, dim, condition)
    if repeat_column:
        x[:, -1] = x[:, 0]
    weights = 10 ** rng.uniform(-weight_range, weight_range / 2, rows)
    weights = (weights * (rng.permutation(rows) < used * rows)).astype(np.float32)
    scale = prior_size * covariance(rng, dim) * np.outer(units, units)
    problem = Problem(
        model, np.dtype("float32"), (x + centre) * units, dim - 1 + extra_df, scale,
        (centre + rng.normal(size=dim)) * units, count,
    )  # fmt: skip

    def solve(prior):
        data = {"weights": weights, **problem.inputs()}
        tril = jw.update(prior, problem.x, **data).precision.inverse_scale_tril
        return np.asarray(tril, float), float(jw.log_marginal_likelihood(prior, problem.x, **data))

    prior = problem.prior
    tril, evidence = solve(prior)
    with jax.enable_x64(True):
        exact, exact_evidence = solve(jax.tree.map(lambda leaf: np.asarray(leaf, float), prior))

    # A backward stable method loses the root of the scatter's condition number.
    inverse = np.linalg.inv(exact / units[:, None]) / units
    bound = 100 * np.finfo(np.float32).eps * (np.abs(inverse) @ np.abs(exact)).sum(1).max()
    if model == "MatrixNormalWishart":  # its fitted values are rounded at the size of the offset
        bound += (
            np.finfo(np.float32).eps
            * (np.abs(inverse) @ np.abs(centre * units)).max()
            * (np.sqrt(weights.sum()))
        )
    assert np.abs(inverse @ tril - np.eye(dim)).max() < bound
    assert abs(evidence - exact_evidence) < bound * (
        abs(exact_evidence) + dim * (1 + weights.sum())
    )
