"""Weighted moments of rows up to second order, kept in a frame where they are well conditioned."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxwishart._numerics.batching import device_count
from jaxwishart._numerics.factor import Factor
from jaxwishart._numerics.gram import Columns, moment_matrix, split_by_device
from jaxwishart._numerics.products import matmul, two_sum
from jaxwishart._numerics.refine import Pass, settle, shifted_cholesky, strains
from jaxwishart._numerics.triangular import diagonal, invert

_SAMPLE = 256  # rows that the first frame is guessed from


class Moments(NamedTuple):
    """`gram + gram_error` is `sum(w * outer(z, z))` for z = [1, inv(basis) @ (row - origin)].

    It may be singular or zero. Unlike a factor of the scatter, it has derivatives there.
    """

    origin: Array
    basis: Array
    gram: Array
    gram_error: Array


def worth_condensing(columns: Columns, weights: Array | None) -> bool:
    """Whether the moments are cheaper to work with than the rows."""
    width = sum(c.shape[1] for c in columns)
    return len(columns[0]) > max(128, 4 * width) or device_count(*columns, weights) > 1


def mean_is_cheaper(x: Array, weights: Array | None) -> bool:
    """Whether a plain mean beats the moments. XLA sums narrow rows slowly, and copies weighted."""
    return weights is None and x.shape[1] > 4 and device_count(x) == 1


def moments_of(columns: Columns, weights: Array | None) -> Moments:
    """Read the rows once, or again if their columns are nearly dependent."""
    if len(columns[0]) <= 1:
        return _unpack(_first_pass(columns, weights))
    return _unpack(settle(_first_pass, _further_pass, columns, weights))


def combine(a: Moments, b: Moments) -> Moments:
    """Add in the heavier part's frame, where its sums carry on with compensation."""
    swap = b.gram[0, 0] > a.gram[0, 0]
    heavy = jax.tree.map(lambda x, y: jnp.where(swap, y, x), a, b)
    light = jax.tree.map(lambda x, y: jnp.where(swap, x, y), a, b)
    return _unpack(settle(_add_in_place, _add_in_frame, heavy, light))


def _frame(origin: Array, basis: Array) -> Factor:
    return Factor(origin[None], jnp.ones((1, 1), origin.dtype), basis)


def _unpack(last: Pass) -> Moments:
    return Moments(last.frame.coef[0], last.frame.tril, *last.result)


def _judge(origin: Array, basis: Array, gram: Array, error: Array | None = None) -> Pass:
    """Judge the frame by the columns that still hold more than rounding errors.

    What is left of a dependent column is noise. Whitening that would spread it to the others.
    """
    shares = jnp.square(basis / jnp.abs(basis).max(1, keepdims=True))
    sums = diagonal(gram)[1:]
    spent = diagonal(shares) * sums < jnp.finfo(gram.dtype).eps / 4 * matmul(shares, sums)
    spent = jnp.pad(spent, (1, 0))
    guide = jnp.where(spent[:, None] | spent[None], 0, gram)
    # Never hopeless: what no frame removes is the rounding of a large origin, and of the data too.
    strain = jnp.minimum(strains(guide, shifted_cholesky(guide)).max(), 2)
    error = jnp.zeros_like(gram) if error is None else error
    return Pass(_frame(origin, basis), guide, strain, (gram, error))


def _first_pass(columns: Columns, weights: Array | None) -> Pass:
    origin, unit = _guess_frame(*lax.stop_gradient((columns, weights)))
    return _judge(origin, jnp.diag(unit), moment_matrix(columns, weights, origin, 1 / unit))


def _further_pass(frame: Factor, columns: Columns, weights: Array | None) -> Pass:
    origin = frame.coef[0]
    return _judge(origin, frame.tril, moment_matrix(columns, weights, origin, invert(frame.tril)))


def _guess_frame(columns: Columns, weights: Array | None) -> tuple[Array, Array]:
    """A mean of the first rows, exact for a constant column, and a unit that avoids overflow."""
    columns, weights = split_by_device(columns, weights)
    rows = jnp.concatenate([c[:, :_SAMPLE] for c in columns], -1)
    w = jnp.ones_like(rows[..., :1]) if weights is None else weights[:, :_SAMPLE, None]
    total = w.sum()
    anchor = jnp.where(w > 0, rows, -jnp.inf).max((0, 1), initial=-jnp.inf)
    offsets = jnp.where(w > 0, rows - anchor[None, None], 0)
    origin = jnp.where(total > 0, anchor + (offsets * (w / total)).sum((0, 1)), 0)
    # Half of the magnitude is taken out: that serves as well when the first rows are untypical.
    magnitude = jnp.abs(origin) + jnp.abs(offsets).max((0, 1), initial=0)
    return origin, jnp.where(magnitude > 0, jnp.sqrt(magnitude), 1)


def _add_in_place(heavy: Moments, light: Moments) -> Pass:
    return _add(heavy, _reframe(light, heavy.origin, heavy.basis))


def _add_in_frame(frame: Factor, a: Moments, b: Moments) -> Pass:
    return _add(*(_reframe(part, frame.coef[0], frame.tril) for part in (a, b)))


def _reframe(part: Moments, origin: Array, basis: Array) -> Moments:
    change = _frame(origin, basis).relative(_frame(part.origin, part.basis))
    gram, error = (matmul(matmul(change, g), change.T) for g in (part.gram, part.gram_error))
    return Moments(origin, basis, gram, error)


def _add(a: Moments, b: Moments) -> Pass:
    total, error = two_sum(a.gram, b.gram)
    return _judge(a.origin, a.basis, *two_sum(total, error + (a.gram_error + b.gram_error)))
