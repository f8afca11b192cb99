"""Matrix products, always at full precision: a GPU's default keeps only 10 bits of float32."""

import functools
import operator

import jax
import jax.numpy as jnp
from jax import Array

# Up to this size, elementwise code that XLA fuses beats a library call per matrix.
SMALL = 9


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
def _short_product(a: Array, b: Array) -> Array:
    return functools.reduce(operator.add, (a[:, k, None] * b[None, k] for k in range(len(b))))


def _summed_product(a: Array, b: Array) -> Array:
    """The form whose transpose is one operation, where unrolled code gives one per term."""
    if max(*a.shape, *b.shape) > SMALL:
        return dot(a, b)
    return (a[:, :, None] * b[None]).sum(1)


_short_product.defjvps(
    lambda da, _, a, b: _summed_product(da, b), lambda db, _, a, b: _summed_product(a, db)
)
