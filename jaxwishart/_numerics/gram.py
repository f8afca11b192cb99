"""One pass over the rows: the weighted Gram matrix of [1, whitened row]."""

import functools
import math

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_derivatives import SymbolicZero

from jaxwishart._numerics.batching import device_count, sees_batch
from jaxwishart._numerics.products import dot, two_sum

_BLOCK_BYTES = 2**21
_NARROW = 12  # up to this many columns, the product is faster with the rows as the last axis

Columns = tuple[Array, ...]  # arrays (N, *) that stand side by side, without being copied together


def drop_padding(columns: Columns, weights: Array | None) -> tuple[Columns, Array | None]:
    """Zero the rows of weight 0 that hold NaN or huge fill values.

    Other rows of weight 0 stay, since the derivative in their weight depends on them.
    """
    if weights is None:
        return columns, None
    limit = math.sqrt(jnp.finfo(weights.dtype).max)
    usable = functools.reduce(jnp.logical_and, ((jnp.abs(c) < limit).all(-1) for c in columns))
    keep = usable | (weights != 0)
    return tuple(jnp.where(keep[..., None], c, 0) for c in columns), jnp.where(keep, weights, 0)


def split_by_device(columns: Columns, weights: Array | None) -> tuple[Columns, Array | None]:
    """Reshape the rows to (devices, rows on each), so that slicing never crosses devices."""
    rows = len(columns[0])
    parts = math.gcd(rows, device_count(*columns, weights)) if rows else 1
    return jax.tree.map(lambda x: x.reshape(parts, rows // parts, *x.shape[1:]), (columns, weights))


@jax.custom_jvp
def moment_matrix(columns: Columns, weights: Array | None, origin: Array, whiten: Array) -> Array:
    """`sum(w * outer(z, z))` for z = [1, whiten @ (row - origin)].

    A vector `whiten` stands for a diagonal matrix. Derivatives hold it and `origin` constant.
    """
    return _moments(*split_by_device(columns, weights), origin, whiten)


@functools.partial(moment_matrix.defjvp, symbolic_zeros=True)
def _moment_matrix_jvp(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    (columns, weights, origin, whiten), (d_columns, d_weights, _, _) = primals, tangents
    result = moment_matrix(*primals)

    def whitened(centred: Array, first: float) -> Array:
        z = dot(centred, whiten.T) if whiten.ndim == 2 else centred * whiten[None]
        return jnp.pad(z, ((0, 0), (1, 0)), constant_values=first)

    kept, kept_weights = drop_padding(columns, weights)
    z = whitened(jnp.concatenate(kept, 1) - origin[None], 1)
    halves = []
    if not all(isinstance(d, SymbolicZero) for d in d_columns):
        moved = [jnp.zeros(d.shape, z.dtype) if type(d) is SymbolicZero else d for d in d_columns]
        d_z = whitened(jnp.concatenate(moved, 1), 0)
        halves.append(d_z if kept_weights is None else d_z * kept_weights[:, None])
    if weights is not None and not isinstance(d_weights, SymbolicZero):
        d_kept = jax.jvp(lambda w: drop_padding(columns, w)[1], (weights,), (d_weights,))[1]
        halves.append(z * d_kept[:, None] / 2)
    half = dot(sum(halves[1:], halves[0]).T, z) if halves else jnp.zeros_like(result)
    return result, half + half.T


@sees_batch
def _moments(columns: Columns, weights: Array | None, origin: Array, whiten: Array) -> Array:
    """Rows are (..., devices, N, *) here, and `whiten` has one axis more than `origin` or none."""
    rotates = whiten.ndim > origin.ndim
    origin = origin[..., None, None, :]
    whiten = whiten[..., None, :, :] if rotates else whiten[..., None, None, :]
    shapes = [x.shape[:-2] for x in (*columns, origin, whiten)]
    batch = jnp.broadcast_shapes(*shapes, *([] if weights is None else [weights.shape[:-1]]))
    rows, width = columns[0].shape[-2], origin.shape[-1] + 1

    def block(start: Array | int, size: int, done: Array | int, pieces: int = 1) -> Array:
        """The moments of `size` rows from `start`, leaving out those before `done`."""
        parts = [lax.dynamic_slice_in_dim(c, start, size, -2 % c.ndim) for c in columns]
        lead = jnp.broadcast_shapes(*(part.shape[:-1] for part in parts))
        z = jnp.concatenate([jnp.broadcast_to(p, lead + p.shape[-1:]) for p in parts], -1) - origin
        z = dot(z, whiten.mT) if rotates else z * whiten
        z = jnp.pad(z, [(0, 0)] * (z.ndim - 1) + [(1, 0)], constant_values=1)
        live = jnp.expand_dims(start + jnp.arange(size) >= done, range(z.ndim - 2))
        if weights is None:
            z = weighted = jnp.where(live[..., None], z, 0)
        else:
            w = lax.dynamic_slice_in_dim(weights, start, size, weights.ndim - 1)
            z = jnp.where((live & (w != 0))[..., None], z, 0)
            weighted = z * jnp.where(w < 0, jnp.nan, w)[..., None]
        z, weighted = (x.reshape(*batch, pieces, size // pieces, width) for x in (z, weighted))
        return _cross_product(z, None if weights is None else weighted).sum(-3)

    def in_sequence() -> Array:
        """Blocks that fit the cache, with a compensated sum. The last one overlaps."""
        fits = _BLOCK_BYTES // (width * origin.dtype.itemsize * math.prod(batch))
        blocks = -(-rows // min(max(fits, 4 * width, 64), 8192))
        size = -(-rows // blocks)
        if blocks == 1:
            return block(0, rows, 0)

        def add(i: Array, sums: tuple[Array, Array]) -> tuple[Array, Array]:
            start = jnp.minimum(i * size, rows - size)
            total, error = two_sum(sums[0], block(start, size, i * size))
            return total, sums[1] + error

        zero = jnp.zeros_like(block(0, size, 0))
        total, error = lax.fori_loop(0, blocks, add, (zero, zero))
        return total + error

    def at_once() -> Array:
        """Short sums side by side keep an accelerator busy, and round less than one long sum."""
        size = min(rows, max(1024, 16 * width))
        whole = rows // size * size
        total = block(0, whole, 0, rows // size)
        return total + block(whole, rows - whole, 0) if rows > whole else total

    if not rows * math.prod(batch):
        return jnp.zeros((*batch[:-1], width, width), origin.dtype)
    return lax.platform_dependent(cpu=in_sequence, default=at_once).sum(-3)


def _cross_product(z: Array, weighted: Array | None) -> Array:
    """`weighted.T @ z`, or `z.T @ z` without weights."""
    if z.shape[-1] <= _NARROW:
        # The barrier keeps XLA from folding the transposes back into the product.
        a, b = lax.optimization_barrier((z.mT, None if weighted is None else weighted.mT))
        return dot(a if b is None else b, a.mT)
    return dot((z if weighted is None else weighted).mT, z)
