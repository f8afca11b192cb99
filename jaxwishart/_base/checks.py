"""Checks on values. Each raises on concrete input, and leaves NaN where traced input is bad."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxwishart._base.value import Value, is_traced

Tree = TypeVar("Tree")
Index = tuple[int, ...]


def poison(tree: Tree, bad: Array) -> Tree:
    """Make the batch elements marked `bad` NaN, and their gradients too.

    `where(bad, nan, value)` would have gradient 0, which hides the error.
    """

    def spoil(leaf: Array) -> Array:
        mask = jnp.expand_dims(bad, range(jnp.ndim(bad), leaf.ndim))
        return leaf * jnp.where(mask, jnp.nan, 1).astype(leaf.dtype)

    return jax.tree.map(spoil, tree)


def all_finite(tree: Any) -> Array:
    """Whether one unbatched value is free of NaN and inf."""
    return jnp.all(jnp.array([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(tree)]))


def require(value: Tree, ok: Array, message: str | Callable[[Index], str]) -> Tree:
    """Return `value` where `ok`, an array over its batch axes, holds."""
    if not is_traced(ok) and not ok.all():
        index = tuple(int(i) for i in np.argwhere(~np.asarray(ok))[0])
        text = message if isinstance(message, str) else message(index)
        raise ValueError(text + (f" (at batch index {list(index)})" if index else ""))
    return poison(value, ~ok)


def check_number(name: str, value: Array, ok: Array, expected: str) -> Array:
    """Require `ok` of each number, and quote the first that fails."""
    return require(value, ok, lambda i: f"{name} must be {expected}, got {value[i]:.8g}")


def check_positive(name: str, value: Array) -> Array:
    """Require finite numbers above 0."""
    return check_number(name, value, (value > 0) & (value < jnp.inf), "positive and finite")


def check_fraction(name: str, value: Array) -> Array:
    """Require numbers from 0 to 1."""
    return check_number(name, value, (value >= 0) & (value <= 1), "between 0 and 1")


def check_wishart_df(df: Array, dim: int) -> Array:
    """Require degrees of freedom that make a Wishart density proper."""
    expected = f"finite and greater than D - 1 = {dim - 1} for a {dim} x {dim} matrix"
    return check_number("df", df, (df > dim - 1) & (df < jnp.inf), expected)


def check_finite(name: str, value: Array, rank: int) -> Array:
    """Require that each vector (`rank` 1) or matrix (`rank` 2) is finite."""
    ok = jnp.isfinite(value).all(tuple(range(-rank, 0)))
    return require(value, ok, f"{name} holds NaN or inf, and must be finite in {value.dtype}")


def is_symmetric(matrix: Array) -> Array:
    """Symmetric up to the rounding of a computed inverse, whatever the columns' units."""
    spread = jnp.sqrt(jnp.abs(jnp.diagonal(matrix, axis1=-2, axis2=-1)))
    tolerance = 2e-3 if matrix.dtype == jnp.float32 else 1e-5
    allowed = tolerance * spread[..., :, None] * spread[..., None, :]
    return ~(jnp.abs(matrix - matrix.mT) > allowed).any((-2, -1))


def check_factorization(name: str, matrix: Array, tril: Array) -> Array:
    """Return `tril`, a Cholesky factor computed from `matrix`, if `matrix` had one."""
    if not is_traced(matrix):
        check_finite(name, matrix, 2)
    message = f"{name} is not symmetric. If it is a Cholesky factor L, pass L @ L.T"
    tril = require(tril, is_symmetric(matrix), message)
    message = (
        f"{name} is not positive definite in {matrix.dtype}. A sample covariance is singular "
        "when a column is constant or repeated, or N <= D: from_data gives a proper prior then"
    )
    return require(tril, _has_positive_diagonal(tril), message)


def check_tril(name: str, tril: Array) -> Array:
    """Require a lower Cholesky factor."""
    tril = check_finite(name, tril, 2)
    message = f"{name} is not lower triangular. Transpose an upper factor"
    tril = require(tril, (jnp.triu(tril, 1) == 0).all((-2, -1)), message)
    message = f"{name} must have a positive diagonal, as the factor of a positive definite matrix"
    return require(jnp.tril(tril), _has_positive_diagonal(tril), message)


def check_indices(indices: Array, dim: int, *values: Array) -> tuple[Array, ...]:
    """Return distinct coordinate numbers, counted from 0, and `values`."""
    wrapped = indices % dim
    distinct = (wrapped[:, None] == wrapped[None]).sum() == len(indices)
    ok = distinct & ((indices >= -dim) & (indices < dim)).all()
    expected = f"indices must be distinct coordinates from 0 to {dim - 1}"
    return wrapped, *require(values, ok, lambda _: f"{expected}, got {indices.tolist()}")


def explain_rows(
    name: str,
    rows: Any,
    weights: Any = None,
    *,
    observed: Any = 1,
    remedy: str = "Drop them (dropna() on a frame), or give them weight 0",
    first_row: int = 0,
) -> None:
    """Name concrete rows that hold NaN or inf. Traced ones spoil the result by themselves."""
    if rows is None or is_traced(rows, weights, observed):
        return
    bad = np.atleast_1d((~np.isfinite(rows) & (np.asarray(observed) != 0)).any(-1))
    if weights is not None:
        bad = bad & (np.asarray(weights) != 0)
    if bad.any():
        where = _list_rows(bad, first_row)
        raise ValueError(f"{name} holds NaN or inf (as {rows.dtype}) in {where}. {remedy}")


def explain_weights(weights: Any, first_row: int = 0) -> None:
    """Name the rows whose concrete weights are negative or not finite."""
    if weights is None or is_traced(weights):
        return
    weights = np.asarray(weights)
    bad = ~((weights >= 0) & (weights < np.inf))
    if bad.any():
        raise ValueError(
            f"weights must be finite and not negative, got {weights[bad][0]:.8g} in "
            f"{_list_rows(bad, first_row)}. To remove rows from a posterior, use downdate"
        )


def explain_value(name: str, value: Value) -> None:
    """Refuse a concrete value that bad input spoiled while it was traced."""
    if not is_traced(value) and any(np.isnan(leaf).any() for leaf in jax.tree.leaves(value)):
        raise ValueError(
            f"{name} holds NaN: it was computed from bad input under jit, vmap or scan, where "
            "nothing can raise. Repeat that call on concrete values to see the cause"
        )


def _has_positive_diagonal(tril: Array) -> Array:
    positive = (jnp.diagonal(tril, axis1=-2, axis2=-1) > 0).all(-1)
    return positive & jnp.isfinite(tril).all((-2, -1))


def _list_rows(bad: np.ndarray, first_row: int) -> str:
    *batch, _ = np.argwhere(bad)[0].tolist()
    rows = np.flatnonzero(bad[tuple(batch)]) + first_row
    text = f"row{'s' * (len(rows) > 1)} {', '.join(map(str, rows[:5]))}"
    text += f" and {len(rows) - 5} more" if len(rows) > 5 else ""
    return text + (f" of batch index {batch}" if batch else "")
