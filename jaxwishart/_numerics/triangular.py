"""Cholesky factors and triangular solves, for one matrix at a time (batch them with `vmap`)."""

import functools
import math

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxwishart._numerics.batching import batch_size, one_at_a_time, sees_batch
from jaxwishart._numerics.products import SMALL, dot, matmul, total


def diagonal(matrix: Array) -> Array:
    """The diagonal, as a strided slice: its transpose is a pad, where a gather's is a scatter."""
    return matrix.reshape(-1)[:: len(matrix) + 1]


def identity_like(matrix: Array) -> Array:
    """An identity matrix with the size and type of `matrix`."""
    return jnp.eye(len(matrix), dtype=matrix.dtype)


def log_det(tril: Array) -> Array:
    """The log determinant of the factor itself: half that of `tril @ tril.T`."""
    return total(jnp.log(diagonal(tril)))


def resolves(tril: Array) -> Array:
    """Whether each pivot stands clear of its row's rounding, over leading axes."""
    noise = 8 * jnp.finfo(tril.dtype).eps * jnp.abs(tril).sum(-1)
    return (jnp.diagonal(tril, axis1=-2, axis2=-1) > noise).all(-1)


@jax.custom_jvp
def cholesky(matrix: Array) -> Array:
    """The lower factor of a symmetric matrix. It holds NaN if there is none."""
    return _cholesky(matrix) if len(matrix) else matrix


@cholesky.defjvp
def _cholesky_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    tril = cholesky(*primals)
    inverse = invert(tril)
    return tril, matmul(tril, lower_half(matmul(matmul(inverse, *tangents), inverse.T)))


def lower_half(symmetric: Array) -> Array:
    """The lower triangular H with `H + H.T == symmetric`: how the identity's factor moves."""
    return jnp.tril(symmetric) * (1 - identity_like(symmetric) / 2)


def upper_cholesky(matrix: Array) -> Array:
    """The upper triangular U with `U @ U.T == matrix`."""
    return cholesky(matrix[::-1, ::-1])[::-1, ::-1]


def solve(tril: Array, b: Array) -> Array:
    """`inv(tril) @ b`, for a vector or a matrix."""
    if not b.size:
        return b
    return _solve_matrix(tril, b) if b.ndim == 2 else _solve_matrix(tril, b[:, None])[:, 0]


def solve_transposed(tril: Array, b: Array) -> Array:
    """`inv(tril.T) @ b`. Reversing rows and columns makes the upper factor a lower one."""
    return solve(tril.T[::-1, ::-1], b[::-1])[::-1]


def invert(tril: Array) -> Array:
    """The inverse, which is lower triangular too."""
    return solve(tril, identity_like(tril))


@jax.custom_jvp
def _solve_matrix(tril: Array, b: Array) -> Array:
    return _solve(tril, b)


@_solve_matrix.defjvp
def _solve_jvp(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    (tril, b), (d_tril, d_b) = primals, tangents
    result = _solve_matrix(tril, b)
    return result, matmul(invert(tril), d_b - matmul(jnp.tril(d_tril), result))


def _is_elementwise(*matrices: Array) -> bool:
    """For a single matrix, a library call is as fast and compiles sooner."""
    return matrices[0].shape[-1] <= SMALL and any(batch_size(m, 2) > 1 for m in matrices)


@sees_batch
def _cholesky(matrix: Array) -> Array:
    if not _is_elementwise(matrix):
        return one_at_a_time(functools.partial(lax.linalg.cholesky, symmetrize_input=False), matrix)
    dim = matrix.shape[-1]
    row = jnp.arange(dim)[:, None]

    def eliminate(rest: Array, j: Array) -> tuple[Array, Array]:
        column = jnp.where(row >= j, rest[j], 0) / jnp.sqrt(rest[j, j][None])
        return rest - column[:, None] * column[None], column

    # Transposed, the batch is the last axis and fills the vector lanes.
    _, columns = lax.scan(eliminate, matrix.reshape(-1, dim, dim).T, jnp.arange(dim))
    return columns.T.reshape(matrix.shape)


def solve_batch(tril: Array, b: Array) -> Array:
    """`inv(tril) @ b` over leading axes of equal number, with no derivative rule."""
    dim, columns = b.shape[-2:]
    if _is_elementwise(tril, b):
        rows: list[Array] = []
        for i in range(dim):
            row = b[..., i, :]
            for j, earlier in enumerate(rows):
                row -= tril[..., i, j, None] * earlier
            rows.append(row / tril[..., i, i, None])
        return jnp.stack(rows, -2)
    batch = jnp.broadcast_shapes(tril.shape[:-2], b.shape[:-2])
    if math.prod(batch) * columns > 2 * dim * batch_size(tril, 2):
        return dot(invert_batch(tril), b)  # a product runs several times faster than a solve
    routine = functools.partial(lax.linalg.triangular_solve, left_side=True, lower=True)
    return one_at_a_time(routine, tril, b)


def invert_batch(tril: Array) -> Array:
    """The inverses over leading axes, with no derivative rule."""
    identity = jnp.eye(tril.shape[-1], dtype=tril.dtype)
    return solve_batch(tril, jnp.broadcast_to(identity, tril.shape))


_solve = sees_batch(solve_batch)
