"""Factorisations and solves over leading axes, each by the method that suits its size.

They have no derivative rules: `triangular` adds those.
"""

import functools
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxwishart._numerics.batching import batch_size, device_count, in_blocks, varying_like
from jaxwishart._numerics.products import MANY, SMALL, dot

_OPENBLAS = jax.__version_info__ < (0, 12)  # which LAPACK runs on CPU
MEDIUM = 24 if _OPENBLAS else 40  # up to this size, a loop across many matrices beats LAPACK
_BLOCK_BYTES = 2**19
# From this many entries OpenBLAS solves on threads of its own, which go on spinning beside XLA's
# and halve their speed.
_THREADED = 1024
_PANEL, _LARGEST_IN_PANELS = 24, 768

_lapack_cholesky = functools.partial(lax.linalg.cholesky, symmetrize_input=False)
_lapack_solve = functools.partial(lax.linalg.triangular_solve, left_side=True, lower=True)


def cholesky_batch(matrix: Array) -> Array:
    """The lower factors."""
    dim, count = matrix.shape[-1], batch_size(matrix, 2)
    if dim <= SMALL and count > 1:
        return _across_batch(_eliminate, _eliminate, matrix)
    if dim <= MEDIUM and count >= MANY:
        return _across_batch(_eliminate, _lapack_cholesky, matrix)
    return one_at_a_time(_lapack_cholesky, matrix)


def solve_batch(tril: Array, b: Array) -> Array:
    """`inv(tril) @ b`, for arguments with equally many leading axes."""
    dim, columns = b.shape[-2:]
    count = math.prod(jnp.broadcast_shapes(tril.shape[:-2], b.shape[:-2]))
    if dim <= SMALL and count > 1:
        return _unrolled(tril, b)
    if count * columns > 2 * dim * batch_size(tril, 2):
        return dot(invert_batch(tril), b)  # a product runs several times faster than a solve
    if dim <= MEDIUM and count >= MANY:
        return _across_batch(_substitute, _lapack_solve, tril, b)
    by_lapack = functools.partial(one_at_a_time, _lapack_solve)
    if _OPENBLAS and dim * columns >= _THREADED and _PANEL < dim <= _LARGEST_IN_PANELS:
        return lax.platform_dependent(tril, b, cpu=_unthreaded, default=by_lapack)
    return by_lapack(tril, b)


def invert_batch(tril: Array) -> Array:
    """The inverses."""
    identity = jnp.eye(tril.shape[-1], dtype=tril.dtype)
    return solve_batch(tril, jnp.broadcast_to(identity, tril.shape))


def _flat(matrices: tuple[Array, ...]) -> tuple[tuple[int, ...], list[Array]]:
    """The common batch shape, and the matrices with just one batch axis."""
    batch = jnp.broadcast_shapes(*(m.shape[:-2] for m in matrices))
    full = (jnp.broadcast_to(m, batch + m.shape[-2:]) for m in matrices)
    return batch, [m.reshape(math.prod(batch), *m.shape[-2:]) for m in full]


def one_at_a_time(routine: Callable[..., Array], *matrices: Array) -> Array:
    """On CPU a LAPACK routine gets one matrix per call.

    In jaxlib 0.10, two large batched calls that run side by side each wait for the other's threads.
    """
    batch, flat = _flat(matrices)
    if math.prod(batch) <= 1:
        return routine(*(m.reshape(batch + m.shape[1:]) for m in flat))
    result = lax.platform_dependent(
        *flat, cpu=lambda *flat: lax.map(lambda one: routine(*one), flat), default=routine
    )
    return result.reshape(batch + result.shape[1:])


def _across_batch(kernel: Callable[..., Array], elsewhere: Callable, *matrices: Array) -> Array:
    """On CPU, run `kernel` on blocks of matrices that stay in the cache."""
    batch, flat = _flat(matrices)
    if device_count(*flat) == 1:
        count = _BLOCK_BYTES // (math.prod(flat[-1].shape[1:]) * flat[-1].dtype.itemsize)
        kernel = functools.partial(in_blocks, kernel, (len(flat[0]),), count)
    result = lax.platform_dependent(*flat, cpu=kernel, default=elsewhere)
    return result.reshape(batch + result.shape[1:])


# Transposed, the batch is the last axis and fills the vector lanes. Both loops take a column out
# one step late: carried over, XLA cannot recompute it for each entry that it changes.


def _eliminate(matrices: Array) -> Array:
    index = jnp.arange(matrices.shape[-1])[:, None]

    def step(state: tuple[Array, Array], j: Array) -> tuple[tuple[Array, Array], Array]:
        rest, column = state
        rest -= column[:, None] * column[None]
        column = jnp.where(index >= j, rest[j], 0) / jnp.sqrt(rest[j, j][None])
        return (rest, column), column

    return lax.scan(step, (matrices.T, jnp.zeros_like(matrices.T[0])), index[:, 0])[1].T


def _substitute(tril: Array, b: Array) -> Array:
    columns, rest = tril.T, varying_like(jnp.moveaxis(b, 0, -1), tril)

    def step(state: tuple[Array, Array], j: Array) -> tuple[tuple[Array, Array], Array]:
        rest, solved = state
        rest -= columns[jnp.maximum(j - 1, 0)][:, None] * solved[None]
        solved = rest[j] / columns[j, j][None]
        return (rest, solved), solved

    _, solution = lax.scan(step, (rest, jnp.zeros_like(rest[0])), jnp.arange(len(rest)))
    return jnp.moveaxis(solution, -1, 0)


def _unrolled(tril: Array, b: Array) -> Array:
    rows: list[Array] = []
    for i in range(tril.shape[-1]):
        row = b[..., i, :]
        for j, earlier in enumerate(rows):
            row -= tril[..., i, j, None] * earlier
        rows.append(row / tril[..., i, i, None])
    return jnp.stack(rows, -2)


def _unthreaded(tril: Array, b: Array) -> Array:
    """A few calls on so few columns that OpenBLAS starts no threads, or else panels."""
    *batch, dim, columns = b.shape
    size = (_THREADED - 1) // dim
    calls = -(-columns // size)
    if calls > 10:
        return _in_panels(tril, b)
    padded = jnp.pad(b, [(0, 0)] * (b.ndim - 1) + [(0, calls * size - columns)])
    groups = jnp.moveaxis(padded.reshape(*batch, dim, calls, size), -2, 0)
    solved = lax.map(functools.partial(one_at_a_time, _lapack_solve, tril), groups)
    return jnp.concatenate(list(solved), -1)[..., :columns]


def _in_panels(tril: Array, b: Array) -> Array:
    """Forward substitution by products, a panel of rows at a time. The last panel overlaps."""
    dim = tril.shape[-1]
    batch = jnp.broadcast_shapes(tril.shape[:-2], b.shape[:-2])

    def step(i: Array, solved: Array) -> Array:
        start = jnp.minimum(i * _PANEL, dim - _PANEL)
        cut = functools.partial(lax.dynamic_slice_in_dim, start_index=start, slice_size=_PANEL)
        strip = cut(tril, axis=-2)
        earlier = jnp.where(jnp.broadcast_to(jnp.arange(dim) < start, strip.shape), strip, 0)
        rows = dot(invert_batch(cut(strip, axis=-1)), cut(b, axis=-2) - dot(earlier, solved))
        return lax.dynamic_update_slice_in_dim(solved, rows, start, -2)

    zeros = varying_like(jnp.zeros(batch + b.shape[-2:], b.dtype), tril, b)
    return lax.fori_loop(0, -(-dim // _PANEL), step, zeros)
