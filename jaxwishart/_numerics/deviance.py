"""`tr(M) - log det(M) - D`, the distance of M = R R^T from the identity, without cancellation."""

import jax.numpy as jnp
from jax import Array

from jaxwishart._numerics.special import log1p_remainder
from jaxwishart._numerics.triangular import diagonal, identity_like, solve


def deviance(root: Array) -> Array:
    """For a triangular root R."""
    return _deviance(root - identity_like(root), diagonal(root))


def deviance_between(tril: Array, other: Array, weight: Array, other_weight: Array) -> Array:
    """For R = inv(tril / sqrt(weight)) @ (other / sqrt(other_weight)), however near I."""
    ratio = jnp.sqrt(weight / other_weight)
    step = (weight - other_weight) / other_weight / (ratio + 1)
    gap = jnp.where(jnp.abs(step) < 0.5, (other - tril) + step * other, ratio * other - tril)
    return _deviance(solve(tril, gap), ratio * diagonal(other) / diagonal(tril))


def log_ratio_and_excess(x: Array, y: Array) -> tuple[Array, Array]:
    """`log(x / y)` and `x / y - 1`, accurate when x is close to y."""
    excess = (x - y) / y
    near = jnp.abs(excess) < 0.5
    return jnp.where(near, jnp.log1p(jnp.where(near, excess, 0)), jnp.log(x / y)), excess


def _deviance(gap: Array, pivots: Array) -> Array:
    """From R - I and R's diagonal: a pivot far below 1 is lost in the former."""
    e = diagonal(gap)
    near = jnp.abs(e) < 0.3
    small = jnp.where(near, e, 0)
    logs = jnp.where(near, -small * small * log1p_remainder(small), e - jnp.log(pivots))
    return jnp.square(gap).sum() + 2 * logs.sum()
