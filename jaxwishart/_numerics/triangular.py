"""Cholesky factors and triangular solves, for one matrix at a time (batch them with `vmap`)."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxwishart._numerics.batching import sees_batch
from jaxwishart._numerics.products import matmul, total
from jaxwishart._numerics.triangular_kernels import cholesky_batch, solve_batch

_cholesky, _solve = sees_batch(cholesky_batch), sees_batch(solve_batch)


def diagonal(matrix: Array) -> Array:
    """The diagonal of (D, D, ...). A strided slice transposes to a pad, a gather to a scatter."""
    return matrix.reshape(len(matrix) ** 2, *matrix.shape[2:])[:: len(matrix) + 1]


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
    return tril, _factor_tangent(tril, *tangents)


@jax.custom_jvp
def cholesky_or_identity(matrix: Array) -> tuple[Array, Array]:
    """The lower factor and 0. If there is none: the identity, which has no derivative, and 1."""
    tril = cholesky(matrix)
    failed = ~(diagonal(tril) > 0).all()
    return jnp.where(failed, identity_like(tril), tril), failed.astype(tril.dtype)


@cholesky_or_identity.defjvp
def _cholesky_or_identity_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple:
    tril, failed = cholesky_or_identity(*primals)
    tangent = _factor_tangent(tril, (1 - failed) * tangents[0])
    return (tril, failed), (tangent, jnp.zeros_like(failed))


def _factor_tangent(tril: Array, tangent: Array) -> Array:
    inverse = invert(tril)
    return matmul(tril, lower_half(matmul(matmul(inverse, tangent), inverse.T)))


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
