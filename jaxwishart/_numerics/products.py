"""Matrix products, always at full precision: a GPU's default keeps only 10 bits of float32."""

import functools
import math
import operator

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxwishart._numerics.batching import batch_size, sees_batch

# Up to this size, elementwise code that XLA fuses beats a library call per matrix.
SMALL = 9
MANY = 16  # matrices in a batch that repay a kernel which runs across them


def dot(a: Array, b: Array) -> Array:
    """`a @ b` through the platform's matrix kernel."""
    return jnp.matmul(a, b, precision="highest")


def matmul(a: Array, b: Array) -> Array:
    """`a @ b` for two matrices, or a matrix and a vector."""
    if b.ndim == 1:
        return matmul(a, b[:, None])[:, 0]
    if a.ndim == 1:
        return matmul(a[None], b)[0]
    if 0 < len(b) <= SMALL and min(len(a), b.shape[1]) <= SMALL:
        return _short_product(a, b)
    return dot(a, b)


def narrow_matmul(a: Array, b: Array) -> Array:
    """`matmul`, faster in a batch when a small result has long sums. Not for use on tangents."""
    narrow = SMALL < len(b) <= 64 and max(len(a), b.shape[1]) <= SMALL
    return _narrow_product(a, b) if narrow else matmul(a, b)


def total(x: Array) -> Array:
    """The sum over the last axis. XLA's own is slow over a short one."""
    return _short_sum(x) if 0 < x.shape[-1] <= SMALL else x.sum(-1)


@jax.custom_jvp
def sums_together(terms: list[Array]) -> list[Array]:
    """Sum each array over its last axis, in one loop that shares the work of computing them."""
    terms = list(jnp.broadcast_arrays(*terms))
    zeros = [np.zeros((), terms[0].dtype)] * len(terms)
    return lax.reduce(terms, zeros, lambda a, b: list(map(lax.add, a, b)), [terms[0].ndim - 1])


@sums_together.defjvp
def _sums_together_jvp(primals: tuple, tangents: tuple) -> tuple[list[Array], list[Array]]:
    return sums_together(*primals), [t.sum(-1) for t in jnp.broadcast_arrays(*tangents[0])]


def lower_products(left: list[Array], right: list[Array]) -> list[Array]:
    """The lower triangle of `outer(left, right)`, row by row."""
    return [a * b for i, a in enumerate(left) for b in right[: i + 1]]


def symmetric_from_lower(entries: Array) -> Array:
    """Symmetric matrices (D, D, ...) from their lower triangles, row by row along axis 0."""
    size = math.isqrt(2 * len(entries))
    place = np.zeros((size, size), np.int32)
    place[np.tril_indices(size)] = np.arange(len(entries))
    return entries[np.maximum(place, place.T)]


def outer_square(a: Array) -> Array:
    """`a @ a.T`, exactly symmetric."""
    product = matmul(a, a.T)
    return jnp.where(jnp.tri(len(a), dtype=bool), product, product.T)


def two_sum(a: Array, b: Array) -> tuple[Array, Array]:
    """`a + b` and the error of rounding it (Knuth)."""
    total = a + b
    b_part = total - a
    return total, (a - (total - b_part)) + (b - b_part)


@jax.custom_jvp
def _short_sum(x: Array) -> Array:
    return functools.reduce(operator.add, jnp.unstack(x, axis=-1))


_short_sum.defjvps(lambda dx, _, x: dx.sum(-1))


def _unrolled(a: Array, b: Array) -> Array:
    terms = (a[..., :, k, None] * b[..., None, k, :] for k in range(b.shape[-2]))
    return functools.reduce(operator.add, terms)


_short_product = jax.custom_jvp(_unrolled)


@jax.custom_jvp
def _narrow_product(a: Array, b: Array) -> Array:
    return _unrolled_in_a_batch(a, b)


@sees_batch
def _unrolled_in_a_batch(a: Array, b: Array) -> Array:
    return _unrolled(a, b) if max(batch_size(a, 2), batch_size(b, 2)) >= MANY else dot(a, b)


def tangent_matmul(tangent: Array, b: Array) -> Array:
    """`tangent @ b`, column by column: reverse mode transposes that into unrolled code."""
    if not 0 < b.shape[1] <= SMALL:
        return dot(tangent, b)
    return jnp.stack([(tangent * b[None, :, j]).sum(1) for j in range(b.shape[1])], 1)


for _product in (_short_product, _narrow_product):
    _product.defjvps(
        lambda da, _, a, b: tangent_matmul(da, b),
        lambda db, _, a, b: tangent_matmul(db.T, a.T).T,
    )
