"""Powers of a discount, and running sums under it."""

import math

import jax.numpy as jnp
from jax import Array

from jaxwishart._numerics.products import dot
from jaxwishart._numerics.special import polynomial

_RUN = 128  # rows whose running sums come from one product


def decay(discount: Array, steps: Array) -> tuple[Array, Array]:
    """`discount**steps` and its complement, both accurate, with derivatives at 0 and 1 too."""
    zero = discount == 0
    exponent = steps * jnp.log(jnp.where(zero, 1, discount))
    at_zero = sum(jnp.where(steps == k, discount**k, 0) for k in range(3))
    kept = jnp.where(zero, at_zero, jnp.exp(exponent))
    return kept, jnp.where(zero, 1 - at_zero, -jnp.expm1(exponent))


def geometric_sum(discount: Array, steps: Array) -> Array:
    """`sum(discount**k for k in range(steps))`, smooth through `discount` = 1."""
    near = discount > 0.5
    rate = jnp.log(jnp.where(near, discount, 1))
    by_rate = steps * _expm1_over(steps * rate) / _expm1_over(rate)
    return jnp.where(near, by_rate, decay(discount, steps)[1] / jnp.where(near, 1, 1 - discount))


def earlier_sums(terms: Array, discount: Array, stride: int = 1) -> Array:
    """Row t holds `sum(discount**(stride * (t - 1 - s)) * terms[s] for s in range(t))`."""
    count, width = terms.shape
    size = min(count, _RUN)
    time = jnp.arange(size, dtype=terms.dtype)

    def kept(steps: Array) -> Array:
        return decay(discount, stride * steps)[0]

    ages = time[:, None] - 1 - time[None]
    weights = jnp.where(ages >= 0, kept(jnp.maximum(ages, 0)), 0)
    if count == size:
        return dot(weights, terms)
    runs = jnp.pad(terms, ((0, -count % size), (0, 0))).reshape(-1, size, width)
    carried = earlier_sums(dot(kept(time[None, None, ::-1]), runs)[:, 0], discount, stride * size)
    sums = dot(weights[None], runs) + kept(time)[None, :, None] * carried[:, None]
    return sums.reshape(-1, width)[:count]


def _expm1_over(x: Array) -> Array:
    """`expm1(x) / x`."""
    small = jnp.abs(x) < 0.5
    far = jnp.where(small, 1, x)
    series = polynomial([1 / math.factorial(k + 1) for k in range(15)], jnp.where(small, x, 0))
    return jnp.where(small, series, jnp.expm1(far) / far)
