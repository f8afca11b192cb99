"""Gamma draws in log space, with two derivatives in the shape parameter."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxwishart._numerics.batching import EVEN
from jaxwishart._numerics.special import log1p_remainder, log_gamma_ratio

_GROUP = 16  # rejected draws are rare, so this many share each further proposal


def log_unit_gamma(key: Array, a: Array) -> Array:
    """`log(g / a)` for g ~ Gamma(a), one per entry of `a`. It is 0 at a = inf.

    g is Gamma(a + 1) U^(1/a), whose logarithm stays finite however small `a` is.
    """
    raised, log_uniform = _marsaglia_tsang(key, lax.stop_gradient(a) + 1)
    return _follow_shape(a + 1, raised) + jnp.log1p(1 / a) + log_uniform / a


def _propose(key: Array, a: Array) -> tuple[Array, Array]:
    """A candidate for log(g / a), and the log of a uniform that is below 1 if it is accepted."""
    normal_key, uniform_key = jax.random.split(key)
    z = jax.random.normal(normal_key, a.shape, a.dtype)
    w = z * lax.rsqrt(9 * a - 3)
    log_accept = z * z * (1 / 6 + log1p_remainder(w) / 3 - w / 9)
    log_uniform = jnp.log(1 - jax.random.uniform(uniform_key, a.shape, a.dtype)) - log_accept
    return 3 * jnp.log1p(w) + jnp.log1p(-1 / (3 * a)), jnp.where(w <= -1, 1, log_uniform)


def _marsaglia_tsang(key: Array, a: Array) -> tuple[Array, Array]:
    """Exact rejection sampling for a >= 1. What is left of the accepting uniform is a fresh one."""
    padding = -a.size % (_GROUP * (EVEN if a.size > 2**14 else 1))
    groups = jnp.pad(a.ravel(), (0, padding), constant_values=np.inf).reshape(-1, _GROUP)
    slots = jnp.arange(_GROUP, dtype=jnp.int32)[None]
    State = tuple[Array, Array, Array]

    def retry(state: State) -> State:
        key, draws, log_uniform = state
        key, subkey = jax.random.split(key)
        first = jnp.where(log_uniform > 0, slots, _GROUP).min(1, keepdims=True)
        new = _propose(subkey, jnp.take_along_axis(groups, first, 1, mode="clip"))
        chosen = slots == first
        return key, jnp.where(chosen, new[0], draws), jnp.where(chosen, new[1], log_uniform)

    key, subkey = jax.random.split(key)
    _, *result = lax.while_loop(lambda s: (s[2] > 0).any(), retry, (key, *_propose(subkey, groups)))
    draws, log_uniform = (x.ravel()[: a.size].reshape(a.shape) for x in result)
    return draws, log_uniform


@jax.custom_jvp
def _follow_shape(a: Array, y: Array) -> Array:
    """The draw y = log(g / a), moving with `a` so that its quantile stays fixed."""
    return y


@_follow_shape.defjvp
def _follow_shape_jvp(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple:
    finite = jnp.isfinite(primals[0])
    a = jnp.where(finite, primals[0], 1)
    # Spelled out for the second derivative: inside a `scan`, JAX would drop this rule.
    fixed_a, y = lax.stop_gradient((a, primals[1]))
    y += _quantile_slope(fixed_a, y) * (a - fixed_a)
    return y, jnp.where(finite, _quantile_slope(a, y), 0) * tangents[0]


def _quantile_slope(a: Array, y: Array) -> Array:
    """dy/da = -(dF/da) / f, as an integral of the score over the nearer tail.

    The log density of y is -a (exp(y) - 1 - y) + const, and its score is the mean of that bracket
    less the bracket. JAX's own rule has no second derivative, and slows as `a` grows.
    """
    nodes, weights = (
        jnp.asarray(x, a.dtype).reshape((1,) * a.ndim + (-1,))
        for x in np.polynomial.legendre.leggauss(32)
    )
    reach = 7 * lax.rsqrt(a) + 24.5 / a  # seven standard deviations, by Chernoff's bound
    half = lax.stop_gradient(jnp.where(y > 0, jnp.log1p(reach), -reach))[..., None] / 2
    zero = jnp.zeros_like(a)
    mean = -jax.jvp(lambda h: log_gamma_ratio(a, h), (zero,), (zero + 1,))[1]

    def bracket(y: Array) -> Array:
        e = jnp.expm1(y)
        near = y > -0.3
        return jnp.where(near, -e * e * log1p_remainder(jnp.where(near, e, 0)), e - y)

    values = bracket(y[..., None] + half * (nodes + 1))
    density = jnp.exp(-a[..., None] * (values - bracket(y)[..., None]))
    return (half * weights * (mean[..., None] - values) * density).sum(-1)
