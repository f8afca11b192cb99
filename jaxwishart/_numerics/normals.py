"""Triangular matrices of normal draws, laid out to suit the product that follows."""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxwishart._numerics import streams
from jaxwishart._numerics.products import SMALL, matmul


def normals_below(key: Array, diagonals: Array) -> Array:
    """Lower triangular matrices with these diagonals (..., D), and standard normals below them."""
    *batch, dim = diagonals.shape
    fill = _entry_by_entry if dim <= SMALL else _row_by_row
    return fill(key, diagonals.reshape(math.prod(batch), dim)).reshape(*batch, dim, dim)


def times_draw(matrix: Array, draw: Array) -> Array:
    """`matrix @ draw`, for one of these draws, in the order that needs no transposed copy."""
    return matmul(matrix, draw) if len(draw) <= SMALL else matmul(draw.T, matrix.T).T


def _entry_by_entry(key: Array, diagonals: Array) -> Array:
    """With the draws as the last axis, each entry is written as one contiguous run."""
    count, dim = diagonals.shape
    below = np.tril_indices(dim, -1)
    normals = streams.normals(key, (len(below[0]), count), diagonals.dtype)
    factors = jnp.eye(dim, dtype=diagonals.dtype)[..., None] * diagonals.T[None]
    factors = factors.at[below].set(normals, indices_are_sorted=True, unique_indices=True)
    return jnp.moveaxis(factors, -1, 0)


def _row_by_row(key: Array, diagonals: Array) -> Array:
    """Half the transpose's rows are drawn. Turned around, their unused part gives the others."""
    count, dim = diagonals.shape
    half = streams.normals(key, (count, (dim + 1) // 2, dim), diagonals.dtype)
    rows = jnp.concatenate([half, half[:, : dim // 2][:, ::-1, ::-1]], 1)
    return jnp.where(jnp.eye(dim, dtype=bool)[None], diagonals[..., None], jnp.triu(rows)).mT
