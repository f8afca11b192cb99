"""Squared Mahalanobis distances of many points, with no N x D temporary and no overflow."""

import functools
import itertools
import math
import operator

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxwishart._base.broadcast import batched
from jaxwishart._numerics.batching import (
    batch_size,
    device_count,
    in_blocks,
    in_even_parts,
    sees_batch,
)
from jaxwishart._numerics.products import dot
from jaxwishart._numerics.triangular import invert
from jaxwishart._numerics.triangular_kernels import invert_batch, solve_batch

# Up to this dimension, one elementwise loop beats a matrix product. The longer loops repay their
# compilation only on many points.
_FUSED, _FUSED_IF_FEW, _MANY_POINTS = 40, 16, 4096
_BLOCK_BYTES = 2**21

# Powers of two: whitened coordinates shrink by the first before squaring; q stops at the second.
_EXPONENTS = {"float32": (44, 100), "float64": (400, 900)}


@jax.custom_jvp
def squared_distance(tril: Array, x: Array, loc: Array, stretch: Array) -> tuple[Array, Array]:
    """`|inv(stretch * tril) (x - loc)|^2` for one point, as a product `q * overshoot`.

    `overshoot` is 1 unless `q` would be near overflow, and derivatives treat it as a constant.
    """
    shrink, cap = _EXPONENTS[x.dtype.name]
    shrunk = _sum_of_squares(tril, x, loc, 2.0**-shrink / stretch)
    overshoot = lax.stop_gradient(jnp.maximum(shrunk * 2.0 ** (2 * shrink - cap), 1))
    return jnp.where(overshoot > 1, 2.0**cap, shrunk * 2.0 ** (2 * shrink)), overshoot


@squared_distance.defjvp
def _squared_distance_jvp(primals: tuple[Array, ...], tangents: tuple[Array, ...]) -> tuple:
    (tril, x, loc, stretch), (d_tril, d_x, d_loc, d_stretch) = primals, tangents
    q, overshoot = squared_distance(*primals)
    shrink = lax.rsqrt(overshoot) / stretch
    whiten = invert(tril).T
    z = dot(x - loc, whiten) * shrink
    # Each tangent is whitened by itself: one that all points share then costs one product in all.
    by_points = dot(z, dot(d_x, whiten)) - dot(z, dot(d_loc, whiten))
    moved = shrink * by_points - (z * dot(z, dot(jnp.tril(d_tril).T, whiten))).sum()
    return (q, overshoot), (2 * (moved - q * d_stretch / stretch), jnp.zeros_like(q))


def squared_distances(tril: Array, x: Array, loc: Array, stretch: Array) -> tuple[Array, Array]:
    """`squared_distance` over batch axes."""
    if x.shape[-1] > _FUSED:  # its loop over blocks would copy a slice of `x`
        return _broadcast_distance(tril, x, loc, stretch)
    return in_even_parts(_broadcast_distance, (2, 1, 1, 0), tril, x, loc, stretch)


@batched(2, 1, 1, 0)
def _broadcast_distance(tril: Array, x: Array, loc: Array, stretch: Array) -> tuple[Array, Array]:
    return squared_distance(tril, x, loc, stretch)


@sees_batch
def _sum_of_squares(tril: Array, x: Array, loc: Array, gain: Array) -> Array:
    dim = x.shape[-1]
    batch = jnp.broadcast_shapes(tril.shape[:-2], x.shape[:-1], loc.shape[:-1], gain.shape)
    if math.prod(batch) <= 2 * batch_size(tril, 2) or not math.prod(batch):
        z = solve_batch(tril, (x - loc)[..., None])[..., 0]
        return jnp.square(z * gain[..., None]).sum(-1)
    inverse = invert_batch(tril)
    if dim <= (_FUSED if math.prod(batch) >= _MANY_POINTS else _FUSED_IF_FEW):
        return _fused(inverse, x, loc, gain)
    if device_count(x) > 1:
        return _by_product(inverse, x, loc, gain)
    return lax.platform_dependent(inverse, x, loc, gain, cpu=_by_blocks, default=_by_product)


def _fused(inverse: Array, x: Array, loc: Array, gain: Array) -> Array:
    add = functools.partial(functools.reduce, operator.add)
    centred = [x[..., j] - loc[..., j] for j in range(x.shape[-1])]
    z = (add(inverse[..., i, j] * centred[j] for j in range(i + 1)) for i in range(len(centred)))
    return add(jnp.square(entry * gain) for entry in z)


def _by_product(inverse: Array, x: Array, loc: Array, gain: Array, panels: int = 1) -> Array:
    """Panels of rows of the inverse skip the zeros above its diagonal."""
    edges = np.linspace(0, x.shape[-1], panels + 1).astype(int)
    q = jnp.zeros((), x.dtype)
    for start, stop in itertools.pairwise(edges):
        centred = x[..., :stop] - loc[..., :stop]
        z = dot(centred[..., None, :], inverse[..., start:stop, :stop].mT)[..., 0, :]
        q += jnp.square(z * gain[..., None]).sum(-1)
    return q


def _by_blocks(inverse: Array, x: Array, loc: Array, gain: Array) -> Array:
    batch = jnp.broadcast_shapes(inverse.shape[:-2], x.shape[:-1], loc.shape[:-1], gain.shape)
    dim = x.shape[-1]
    points = max(_BLOCK_BYTES // (dim * x.dtype.itemsize), 2048)
    product = functools.partial(_by_product, panels=min(4, 1 + dim // 128))
    return in_blocks(product, batch, points, inverse, x, loc, gain)
