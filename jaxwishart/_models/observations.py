"""Check `x`, `inputs` and `weights` against each other and against a model."""

from typing import Any, TypeVar

import jax.numpy as jnp
from jax import Array

from jaxwishart._base.arrays import ArrayLike, as_array, as_optional_array
from jaxwishart._base.broadcast import batched
from jaxwishart._base.calls import checked
from jaxwishart._base.checks import explain_rows, explain_value, explain_weights, require
from jaxwishart._base.shapes import as_rows
from jaxwishart._conjugate.summary import Summary

Columns = tuple[str, int, int]  # a model's name, its D and its P
Source = TypeVar("Source", Array, Array | Summary)


def as_observations(
    x: ArrayLike | Summary, inputs: ArrayLike | None, weights: ArrayLike | None
) -> tuple[Any, Any, Any]:
    """Convert the three data arguments. A summary passes through."""
    if not isinstance(x, Summary):
        x = as_array("x", x)
    elif inputs is not None or weights is not None:
        raise TypeError("a Summary already holds its inputs and weights: pass them to summarize")
    return x, as_optional_array("inputs", inputs), as_optional_array("weights", weights)


def conform_rows(
    columns: Columns, x: Source, inputs: Array | None, weights: Array | None
) -> tuple[Source, Array | None, Array | None]:
    """Give the arguments the shapes (..., N, D), (..., N, P) and (..., N), or say what is wrong."""
    name, dim, num_inputs = columns
    if isinstance(x, Summary):
        check_inputs_given(columns, x.num_inputs > 0)
        if (x.dim, x.num_inputs) != (dim, num_inputs):
            raise ValueError(
                f"the Summary has {x.dim} columns and {x.num_inputs} inputs, "
                f"but the {name} has {dim} and {num_inputs}"
            )
        explain_value("the Summary", x)
        return x, None, None
    rows, inputs, weights = conform_shapes(columns, x, inputs, weights)
    explain_weights(weights)
    explain_rows("x", rows, weights)
    explain_rows("inputs", inputs, weights)
    return rows, inputs, weights


def conform_shapes(columns: Columns, x: Any, inputs: Any, weights: Any) -> tuple[Any, Any, Any]:
    """The part of `conform_rows` that reads no values. NumPy arrays stay on the host."""
    _, dim, num_inputs = columns
    check_inputs_given(columns, inputs is not None)
    x = as_rows("x", x, dim)
    count = x.shape[-2]
    if inputs is not None:
        inputs = as_rows("inputs", inputs, num_inputs)
        if inputs.shape[-2] != count:
            raise ValueError(f"x has {count} rows, but inputs has {inputs.shape[-2]}")
    if weights is not None:
        weights = weights if weights.ndim else weights[None].repeat(count)
        if weights.shape[-1] != count:
            hint = ". Rows are its last axis: pass weights.T" if count in weights.shape else ""
            raise ValueError(f"weights must have shape (..., {count}), got {weights.shape}{hint}")
    return x, inputs, weights


def check_inputs_given(columns: Columns, given: bool) -> None:
    """Regression needs `inputs`, and no other model takes them."""
    name, _, num_inputs = columns
    if num_inputs and not given:
        raise TypeError(f"a {name} needs inputs, of shape (..., N, {num_inputs})")
    if given and not num_inputs:
        raise TypeError(f"a {name} takes no inputs: they are for MatrixNormalWishart")


def own_columns(x: Any, inputs: Any) -> Columns:
    """D and P without a model to tell. A flat array is one row, unless the other has rows."""
    if not x.ndim or not x.shape[-1]:
        raise ValueError(f"x must have shape (..., N, D) with D >= 1, got {x.shape}")
    if inputs is None:
        return "Summary", x.shape[-1], 0
    if not inputs.ndim or not inputs.shape[-1]:
        raise ValueError(f"inputs must have shape (..., N, P) with P >= 1, got {inputs.shape}")

    def width(array: Array, other: Array) -> int:
        is_column = array.ndim == 1 and other.ndim > 1 and other.shape[-2] == len(array)
        return 1 if is_column else array.shape[-1]

    return "Summary", width(x, inputs), width(inputs, x)


@checked
def summary_of(x: Array, inputs: Array | None, weights: Array | None) -> Summary:
    """The checked summary of arrays."""
    return check_no_overflow(_summarize(*conform_rows(own_columns(x, inputs), x, inputs, weights)))


def check_no_overflow(summary: Summary) -> Summary:
    """Require a summary of valid rows to have come out finite."""
    message = f"the squares of the data overflow {summary.dtype}: rescale it, or set jax_enable_x64"
    return require(summary, ~jnp.isnan(summary.count), message)


def summary_for_prior(
    x: ArrayLike | Summary, inputs: ArrayLike | None, weights: ArrayLike | None, flat_is_row: bool
) -> Summary:
    """The summary that `from_data` works on."""
    x, inputs, weights = as_observations(x, inputs, weights)
    if isinstance(x, Summary):
        return x
    if not flat_is_row:
        x, inputs = (a[:, None] if getattr(a, "ndim", 0) == 1 else a for a in (x, inputs))
    return summary_of(x, inputs, weights)


def check_not_empty(summary: Summary, columns: Columns) -> Summary:
    """Require rows to take units from."""
    conform_rows(columns, summary, None, None)
    return require(summary, summary.count > 0, "from_data needs at least one row of weight above 0")


@batched(2, 2, 1)
def _summarize(x: Array, inputs: Array | None, weights: Array | None) -> Summary:
    return Summary._of_rows(x, inputs, weights)
