"""Logarithms and gamma functions, with their large terms cancelled on paper.

Each is a smooth expression, so automatic derivatives are as accurate as the values.
"""

import functools
import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxwishart._numerics.batching import sees_batch

LOG_2PI = math.log(2 * math.pi)

# B_2k / (2k (2k - 1)), the coefficients of Stirling's series.
_STIRLING = (
    1 / 12,
    -1 / 360,
    1 / 1260,
    -1 / 1680,
    1 / 1188,
    -691 / 360360,
    1 / 156,
    -3617 / 122400,
)


def polynomial(coefficients: Sequence[float], x: Array) -> Array:
    """`sum(c[k] * x**k)` by Horner's rule."""
    total = jnp.full_like(x, coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total


def log1p_remainder(u: Array) -> Array:
    """`(log1p(u) - u) / u**2`, which is -1/2 at 0."""
    small = _is_small(u)
    far = jnp.where(small, 1, u)
    return jnp.where(small, _log1p_series(jnp.where(small, u, 0)), (jnp.log1p(far) / far - 1) / far)


@jax.custom_jvp
def scaled_log1p(x: Array, t: Array) -> Array:
    """`log1p(t * x) / t`, which is `x` at t = 0."""
    u = t * x
    return jnp.where(u < 1e-20, x, jnp.log1p(u) / t)


def _scaled_log1p_by_t(x: Array, t: Array) -> Array:
    small = _is_small(t * x)
    near, far_t = jnp.where(small, x, 0), jnp.where(small, 1, t)
    u, far = t * near, far_t * x
    series = -(near**2) * (_log1p_series(u) + 1 / (1 + u))
    return jnp.where(small, series, (1 - 1 / (1 + far) - jnp.log1p(far)) / far_t / far_t)


scaled_log1p.defjvps(
    lambda dx, _, x, t: dx / (1 + t * x), lambda dt, _, x, t: dt * _scaled_log1p_by_t(x, t)
)


def log_gamma_ratio(a: Array, h: Array | float) -> Array:
    """`lgamma(a + h) - lgamma(a) - h log(a)`, which tends to 0 as `a` grows to inf."""
    return _beyond_stirling(a, h) - _stirling_error(a)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def multigamma_remainder(dim: int, a: Array, less: Array | None = None) -> Array:
    """r(a), or r(a) - r(less) term by term. It stays bounded as `a` grows, and is defined by

    log Gamma_D(a) = D a (log a - 1) - D (D + 1) / 4 log a - r(a).
    """
    return sees_batch(functools.partial(_remainder, dim))(a, less)


@multigamma_remainder.defjvp
def _multigamma_remainder_jvp(dim: int, primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    (a, less), (d_a, d_less) = primals, tangents
    tangent = multigamma_remainder_slope(dim, a) * d_a
    if less is not None:
        tangent -= multigamma_remainder_slope(dim, less) * d_less
    return multigamma_remainder(dim, a, less), tangent


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def multigamma_remainder_slope(dim: int, a: Array) -> Array:
    """The derivative r'(a)."""
    return sees_batch(functools.partial(_remainder_slope, dim))(a)


@multigamma_remainder_slope.defjvp
def _multigamma_remainder_slope_jvp(dim: int, primals: tuple, tangents: tuple) -> tuple:
    return jax.jvp(functools.partial(_remainder_slope, dim), primals, tangents)


def _remainder(dim: int, a: Array, less: Array | None = None) -> Array:
    """The D terms lie along the first axis, so that a batch fills the vector lanes."""
    h = -jnp.arange(dim, dtype=a.dtype).reshape((dim,) + (1,) * a.ndim) / 2
    rest = h * math.log(math.pi) - LOG_2PI / 2 if less is None else _beyond_stirling(less[None], h)
    # The barrier keeps the terms in one loop, which XLA's kernel for sums would break up.
    return lax.optimization_barrier(rest - _beyond_stirling(a[None], h)).sum(0)


def _remainder_slope(dim: int, a: Array) -> Array:
    return jax.jvp(functools.partial(_remainder, dim), (a,), (jnp.ones_like(a),))[1]


def _is_small(u: Array) -> Array:
    return (u > -1 / 3) & (u < 1 / 2)


def _log1p_series(u: Array) -> Array:
    """`log1p_remainder` for small u, from log1p(u) = 2 atanh(s) with s = u / (2 + u)."""
    terms = 5 if u.dtype == jnp.float32 else 12
    r = 1 / (2 + u)
    s = u * r
    return r * (2 * s * r * polynomial([1 / (2 * k + 3) for k in range(terms)], s * s) - 1)


def _beyond_stirling(a: Array, h: Array | float) -> Array:
    """`lgamma(a + h) - h log(a)`, less Stirling's formula at `a`."""
    u = h / a
    small = _is_small(u)
    near, far = jnp.where(small, u, 0), jnp.where(small, 1 + jnp.abs(h), a)
    curve = near * _log1p_series(near)
    series = h * curve + (h - 0.5) * near * (1 + curve)
    direct = (far + h - 0.5) * jnp.log((far + h) / far) - h
    return jnp.where(small, series, direct) + _stirling_error(a + h)


def _stirling_error(x: Array) -> Array:
    """`lgamma(x) - (x - 1/2) log(x) + x - log(2 pi) / 2`."""
    steps, terms = (3, 5) if x.dtype == jnp.float32 else (10, 8)
    low = x < steps
    r = 1 / jnp.where(low, x + steps, x)
    # The series needs a large argument: Gamma(x + 1) = x Gamma(x) steps up to one.
    y = jnp.where(low, x, 1)
    top = 1 / (y + steps)
    rising = math.prod((y + k) * top for k in range(steps))
    lift = -(y - 0.5) * jnp.log(y * top) - steps - jnp.log(rising)
    return r * polynomial(_STIRLING[:terms], r * r) + jnp.where(low, lift, 0)
