"""The moments of one block of rows: by a sum per entry if they are narrow, else by a product."""

import functools
import itertools
from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxwishart._base.broadcast import batched
from jaxwishart._numerics.products import dot, lower_products, sums_together, symmetric_from_lower

_LANES = 31  # and a 32nd for the ones
_WIDE = 256  # from this many columns, it pays to skip a third of a symmetric product


def is_narrow(width: int, dtype: np.dtype) -> bool:
    """Whether rows are too short to keep a matrix kernel busy."""
    return width <= (9 if dtype == jnp.float32 else 12)


def fold_count(width: int) -> int:
    """How many rows are laid end to end, to fill the matrix kernel's lanes."""
    return max(_LANES // width, 1)


def by_entries(parts: Sequence[Array], weights: Array | None, origin: Array, scale: Array) -> Array:
    """One loop over rows (..., pieces, N, *), which keeps each entry's sum in a register."""
    columns = [column for part in parts for column in jnp.unstack(part, axis=-1)]
    z = [(c - origin[..., j, None]) * scale[..., j, None] for j, c in enumerate(columns)]
    if weights is None:
        weighted, counts = z, [jnp.ones_like(z[0])]
    else:
        z = [jnp.where(weights == 0, 0, entry) for entry in z]
        weighted = [weights * entry for entry in z]
        # Equal weights would round the same way each time. Their leading bits add up exactly.
        leading = lax.reduce_precision(weights, jnp.finfo(weights.dtype).nexp, 12)
        counts = [leading, jnp.where(weights < 0, jnp.nan, weights - leading)]
    one = jnp.ones_like(z[0])
    sums = sums_together(counts + lower_products([one, *weighted], [one, *z])[1:])
    lower = jnp.stack([sum(sums[: len(counts)]), *sums[len(counts) :]]).sum(-1)
    return jnp.moveaxis(symmetric_from_lower(lower), (0, 1), (-2, -1))


def by_product(
    parts: Sequence[Array], weights: Array | None, origin: Array, whiten: Array
) -> Array:
    """A matrix product for each piece of rows (..., pieces, N, *)."""
    kernel = _rotated if whiten.ndim > origin.ndim else _scaled
    return kernel(parts, weights, origin, whiten).sum(-3)


def _one_product(
    parts: Sequence[Array], weights: Array | None, origin: Array, whiten: Array
) -> Array:
    """A column of ones yields the sums within the product."""
    z = jnp.concatenate(parts, 1)
    rows, width = z.shape
    fold = fold_count(width) if rows % fold_count(width) == 0 else 1
    if whiten.ndim == 2:
        z = dot(z - origin[None], whiten.T).reshape(-1, fold * width)
    else:
        z = (z.reshape(-1, fold * width) - jnp.tile(origin, (1, fold))) * jnp.tile(
            whiten, (1, fold)
        )
    padded = jnp.pad(z, ((0, 0), (0, 1)), constant_values=1)
    if weights is None:
        count, sums = jnp.full(1, rows, z.dtype), _symmetric_product(padded)[:-1]
    else:
        each = jnp.repeat(weights[:, None], width, 1).reshape(z.shape)
        padded = jnp.where(jnp.pad(each, ((0, 0), (0, 1)), constant_values=1) == 0, 0, padded)
        sums = dot((jnp.where(each == 0, 0, z) * each).T, padded)
        count = jnp.where(weights < 0, jnp.nan, weights).sum(keepdims=True)
    own = [slice(k * width, (k + 1) * width) for k in range(fold)]
    lower = functools.reduce(jnp.add, (jnp.hstack([sums[k, -1:], sums[k, k]]) for k in own))
    return jnp.vstack([jnp.concatenate([count, lower[:, 0]]), lower])


def _symmetric_product(z: Array) -> Array:
    """`z.T @ z`."""
    width = z.shape[1]
    if width < _WIDE:
        return dot(z.T, z)
    edges = [width * k // 48 * 16 for k in range(3)] + [width]
    panels = [z[:, start:stop] for start, stop in itertools.pairwise(edges)]
    tiles = [[dot(a.T, b) for b in panels[: i + 1]] for i, a in enumerate(panels)]
    return jnp.block([row + [t[i].T for t in tiles[i + 1 :]] for i, row in enumerate(tiles)])


_scaled = batched(2, 1, 1, 1)(_one_product)
_rotated = batched(2, 1, 1, 2)(_one_product)
