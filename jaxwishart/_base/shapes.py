"""Checks on shapes and on which arguments were given. They raise while tracing too."""

from typing import Any

from jax import Array

from jaxwishart._base.arrays import as_array


def one_of(**options: Any) -> tuple[str, Any]:
    """The name and array of the only option that was given."""
    given = [name for name, value in options.items() if value is not None]
    if len(given) != 1:
        found = " and ".join(given) or "none"
        raise TypeError(f"give exactly one of {', '.join(options)}; got {found}")
    return given[0], as_array(given[0], options[given[0]])


def check_type(name: str, value: object, expected: type, description: str) -> None:
    """Require an instance of `expected`."""
    if not isinstance(value, expected):
        raise TypeError(f"{name} must be {description}, got {type(value).__name__}")


def check_shape(name: str, value: Array, *trailing: int) -> None:
    """Require these last axes exactly: a length of 1 does not broadcast."""
    if value.shape[max(0, value.ndim - len(trailing)) :] != trailing:
        expected = ", ".join(map(str, trailing))
        raise ValueError(f"{name} must have shape (..., {expected}), got {value.shape}")


def square_size(name: str, matrix: Array) -> int:
    """The D of a (..., D, D) array."""
    if matrix.ndim < 2 or matrix.shape[-1] != matrix.shape[-2] or not matrix.shape[-1]:
        hint = ". For a diagonal matrix use jnp.diag" if matrix.ndim < 2 else ""
        raise ValueError(f"{name} must be square, (..., D, D), got shape {matrix.shape}{hint}")
    return matrix.shape[-1]


def as_points(name: str, x: Array, dim: int) -> Array:
    """Give `x` the shape (..., D). For D = 1, a flat array is one point per entry."""
    if dim == 1 and x.ndim < 2 and x.shape != (1,):
        return x[..., None]
    if x.ndim and x.shape[-1] == dim:
        return x
    hint = ""
    if x.ndim == 1:
        hint = f". If it holds whole rows, use {name}.reshape(-1, {dim})"
    elif x.ndim > 1 and x.shape[-2] == dim:
        hint = f". It looks transposed: rows are observations, so pass {name}.T"
    raise ValueError(f"{name} must have {dim} columns, got shape {x.shape}{hint}")


def as_rows(name: str, x: Array, dim: int) -> Array:
    """Give `x` the shape (..., N, D). A single point is one row."""
    x = as_points(name, x, dim) if x.shape != (0,) else x.reshape(0, dim)
    return x[None] if x.ndim == 1 else x
