"""One pass over the rows: the weighted Gram matrix of [1, whitened row]."""

import functools
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_derivatives import SymbolicZero

from jaxwishart._numerics.batching import EVEN, device_count, sees_batch
from jaxwishart._numerics.gram_kernels import by_entries, by_product, fold_count, is_narrow
from jaxwishart._numerics.products import dot, two_sum

_BLOCK_BYTES = 2**21
_LONGEST_SUM = 2**14  # terms in one uncompensated sum
_RUN = 256  # terms that a plain loop adds up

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
    origin, whiten = origin[..., None, :], jnp.expand_dims(whiten, origin.ndim - 1)
    shapes = [origin.shape[:-1], *(c.shape[:-2] for c in columns)]
    batch = jnp.broadcast_shapes(*shapes, *([] if weights is None else [weights.shape[:-1]]))
    rows, width = columns[0].shape[-2], origin.shape[-1]
    if not rows * math.prod(batch):
        return jnp.zeros((*batch[:-1], width + 1, width + 1), origin.dtype)

    narrow = is_narrow(width, origin.dtype) and whiten.ndim == origin.ndim

    def block(start: Array | int, size: int, pieces: int = 1) -> Array:
        def cut(array: Array, axis: int) -> Array:
            part = lax.dynamic_slice_in_dim(array, start, size, axis)
            return part.reshape(*part.shape[:axis], pieces, size // pieces, *part.shape[axis + 1 :])

        axis = len(batch)
        parts, w = jax.tree.map(lambda array: cut(array, axis), (columns, weights))
        frame = jnp.expand_dims(origin, axis), jnp.expand_dims(whiten, axis)
        return (by_entries if narrow else by_product)(parts, w, *frame)

    def in_sequence(size: int) -> Array:
        pieces = 2 if width < 64 else 1  # XLA does not share one narrow product between threads

        def add(i: Array, sums: tuple[Array, Array]) -> tuple[Array, Array]:
            total, error = two_sum(sums[0], block(i * size, size, pieces))
            return total, sums[1] + error

        zero = jnp.zeros_like(block(0, size))
        total, error = lax.fori_loop(0, rows // size, add, (zero, zero))
        return total + error

    def at_once(size: int) -> Array:
        return block(0, rows // size * size, pieces=rows // size)

    def with_remainder(method: Callable[[int], Array], size: int) -> Array:
        rest = rows % size
        return method(size) + block(rows - rest, rest) if rest else method(size)

    def evenly(method: Callable[[int], Array], longest: int) -> Array:
        if rows <= min(longest, 1024):
            return block(0, rows)
        size = rows // -(-rows // longest)
        step = fold * (EVEN if size > 20 * EVEN * fold else 2)
        return with_remainder(method, size - size % step)

    if narrow:
        return with_remainder(at_once, min(rows, _RUN)).sum(-3)

    # A CPU wants blocks that fit its cache. Short sums side by side keep an accelerator busy.
    fold = fold_count(width)
    fits = _BLOCK_BYTES // (width * origin.dtype.itemsize * math.prod(batch))
    return lax.platform_dependent(
        cpu=lambda: evenly(in_sequence, min(max(fits, 8 * width, 128), _LONGEST_SUM * fold)),
        default=lambda: evenly(at_once, max(1024 * fold, 16 * width)),
    ).sum(-3)
