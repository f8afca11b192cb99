"""The tail of a Student-t's squared Mahalanobis distance, and its inverse.

JAX's incomplete beta function has no derivative in df and loses digits as df grows. Here its second
argument is always D / 2, which allows sums of positive terms.
"""

import math
from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.special import erfc

from jaxwishart._base.checks import poison
from jaxwishart._numerics.special import log_gamma_ratio, scaled_log1p

_STEPS = 12  # how far df / 2 is raised before the asymptotic series takes over


def _sinh_series(terms: int) -> list[float]:
    """Taylor coefficients of (sinh(s/2) / (s/2))**(-1/2) in s**2, by the power-series rule."""
    base = [0.25**k / math.factorial(2 * k + 1) for k in range(terms)]
    series = [1.0]
    for n in range(1, terms):
        series.append(sum((k / 2 - n) * base[k] * series[n - k] for k in range(1, n + 1)) / n)
    return series


def distance_tail(q: Array, df: Array, dim: int, log_overshoot: Array | float = 0.0) -> Array:
    """P(squared distance > q exp(log_overshoot)): I_x(df/2, D/2) at x = df / (df + q).

    I_x(a, b + 1) = I_x(a, b) + x^a (1 - x)^b / (b B(a, b)) climbs from b = 0 or 1/2.
    """
    t = 1 / df
    # D = 2 is the one case whose slope at the centre is neither 0 nor infinite.
    centre = (q == 0) & (dim != 2)
    q = jnp.where(centre, 1, q)
    decay = scaled_log1p(q, t) + log_overshoot / jnp.maximum(t, 1e-20)  # -2 a log(x)
    half_q = q / (1 + t * q) / 2  # a (1 - x)
    total = _univariate_tail(decay, half_q, df) if dim % 2 else jnp.exp(-decay / 2)
    powers = [b / 2 for b in range(2 - dim % 2, dim, 2)]
    if powers:
        b = jnp.array(powers, q.dtype)
        log_factorial = jnp.array([math.lgamma(p + 1) for p in powers], q.dtype)
        log_terms = b * jnp.log(half_q) - decay / 2 + (log_gamma_ratio(df / 2, b) - log_factorial)
        total += jnp.exp(log_terms).sum()
    return jnp.where(centre | (total > 1), 1, total)


def distance_quantile(probability: Array, df: Array, dim: int) -> Array:
    """The Mahalanobis distance that holds `probability`, differentiable at the root."""
    inside = (probability > 0) & (probability < 1)
    p = jnp.where(inside, probability, 0.5)
    limit = math.log(jnp.finfo(df.dtype).max)

    def excess(log_radius: Array) -> Array:
        log_q = jnp.minimum(2 * log_radius, 0.75 * limit)
        return distance_tail(jnp.exp(log_q), df, dim, 2 * log_radius - log_q) - (1 - p)

    def bisect(excess: Callable[[Array], Array], start: Array) -> Array:
        def halve(_: int, state: tuple[Array, Array]) -> tuple[Array, Array]:
            middle, step = state
            return middle + jnp.sign(excess(middle)) * step, step / 2

        steps = jnp.finfo(df.dtype).nmant + 12
        return lax.fori_loop(0, steps, halve, (start, jnp.full_like(start, limit)))[0]

    root = lax.custom_root(excess, jnp.zeros_like(p), bisect, lambda f, y: y / f(jnp.ones_like(y)))
    edge = lax.stop_gradient(probability / (1 - probability))  # 0, inf or NaN
    return poison(jnp.where(inside, jnp.exp(root), edge), jnp.isnan(probability + df))


def _univariate_tail(decay: Array, half_q: Array, df: Array) -> Array:
    """I_x(a, 1/2): raise `a` term by term, then expand in incomplete gamma functions."""
    t, a = 1 / df, df / 2
    y = decay * t  # -log(x)
    x = jnp.exp(-y)
    term = 2 * t * jnp.sqrt(half_q) * jnp.exp(log_gamma_ratio(a, 0.5) - decay / 2)
    total = jnp.zeros_like(term)
    for k in range(_STEPS):
        total += term
        term *= x * (1 + (2 * k + 1) * t) / (1 + (2 * k + 2) * t)

    stretch = 1 + 2 * t * (_STEPS - 0.25)  # T / a, for the series' large parameter T
    z = jnp.minimum(decay * stretch / 2, 1e3)
    step = 2 * t / stretch  # 1 / T
    gamma = math.sqrt(math.pi) * erfc(jnp.sqrt(z))  # Gamma(1/2 + n, z) / T^n
    edge = jnp.sqrt(z) * jnp.exp(-z)
    series = jnp.zeros_like(z)
    for k, coefficient in enumerate(_sinh_series(7)):
        series += coefficient * gamma
        for n in (2 * k, 2 * k + 1):
            gamma, edge = ((n + 0.5) * gamma + edge) * step, edge * z * step
    front = jnp.exp(log_gamma_ratio(a + _STEPS, 0.5)) * jnp.sqrt(1 + step / 4)
    return (total + front * series) / math.sqrt(math.pi)
