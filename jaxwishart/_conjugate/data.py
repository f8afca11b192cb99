"""One form for raw rows and for summaries: a few rows that have the same sums as the data."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxwishart._base.checks import poison
from jaxwishart._conjugate.summary import Summary
from jaxwishart._numerics.factor import Rows
from jaxwishart._numerics.gram import drop_padding
from jaxwishart._numerics.moments import mean_is_cheaper, worth_condensing


class Data(NamedTuple):
    """M rows of `[1, inputs, x]`. Those of a summary have 0 or 1 in `ones`, and a weight matrix."""

    ones: Array  # (M, 1)
    inputs: Array | None  # (M, P)
    x: Array  # (M, D)
    weights: Array | None
    total_weight: Array


def condense(
    x: Array | Summary,
    inputs: Array | None = None,
    weights: Array | None = None,
    *,
    scatter: bool = True,
) -> Data:
    """Reduce many rows to P + D + 1; leave a few as they are. Their `scatter` may be left out."""
    if isinstance(x, Summary):
        return _from_summary(x)
    if not worth_condensing((x,) if inputs is None else (inputs, x), weights):
        return as_given(x, inputs, weights)
    if scatter or not mean_is_cheaper(x, weights):
        return _from_summary(Summary._of_rows(x, inputs, weights))
    return _as_copies_of_mean(x)


def as_given(x: Array, inputs: Array | None = None, weights: Array | None = None) -> Data:
    """The rows themselves."""
    if weights is None:
        return Data(jnp.ones_like(x[:, :1]), inputs, x, None, jnp.asarray(len(x), x.dtype))
    weights = poison(weights, weights < 0)
    (*given, x), kept = drop_padding((x,) if inputs is None else (inputs, x), weights)
    assert kept is not None
    return Data(jnp.ones_like(x[:, :1]), given[0] if given else None, x, kept, kept.sum())


def typical_row(x: Array) -> Array:
    """An origin for sums that one outlier does not move: the median of a few rows."""
    few = lax.stop_gradient(x[:: max(len(x) // 5, 1)][:5])
    return jnp.sort(few, 0)[len(few) // 2] if len(x) else jnp.zeros(x.shape[1], x.dtype)


def heaviest_row(data: Data) -> Array:
    """An origin for weighted sums."""
    ones = data.ones.T
    weights = Rows(data.ones, data.x, data.weights).weigh(ones) * ones
    return lax.stop_gradient(data.x[weights.argmax()]) if len(data.x) else data.x.sum(0)


def _as_copies_of_mean(x: Array) -> Data:
    """The mean stays in two parts, a typical row and a small step, so that it is not rounded."""
    origin = typical_row(x)
    rows, count = jnp.stack([origin, (x - origin[None]).mean(0)]), jnp.asarray(len(x), x.dtype)
    return Data(jnp.eye(2, 1, dtype=x.dtype), None, rows, jnp.full((2, 2), count), count)


def _from_summary(summary: Summary) -> Data:
    origin, basis, gram, _ = summary._moments
    rows, p = jnp.vstack([origin[None], basis.T]), summary.num_inputs
    ones = jnp.eye(len(rows), 1, dtype=rows.dtype)
    return Data(ones, rows[:, :p] if p else None, rows[:, p:], gram, summary.count)
