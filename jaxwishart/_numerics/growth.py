"""Add rows to a Cholesky factor, and measure how much each pivot grows."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxwishart._numerics.factor import Factor, Rows
from jaxwishart._numerics.products import matmul, tangent_matmul, total
from jaxwishart._numerics.refine import Pass, allowed_loss, settle, strains
from jaxwishart._numerics.triangular import cholesky, diagonal, identity_like, invert, lower_half


class Growth(NamedTuple):
    """A factor after adding rows, and the log of the ratio by which each pivot grew.

    The logs sum to the change in the Gram matrix's log determinant, and keep their relative
    accuracy when the change is tiny.
    """

    factor: Factor
    pivots: Array  # the diagonal of `factor.tril`, with a cheaper derivative
    input_logs: Array  # (P,)
    logs: Array  # (D,)


@jax.custom_jvp
def add_rows(base: Factor, *rows: Rows) -> Growth:
    """Factor the Gram matrix of `base` plus those of `rows`."""
    return _growth(base, settle(_pass_in_base, _pass_in_frame, base, rows))


@add_rows.defjvp
def _add_rows_jvp(primals: tuple, tangents: tuple) -> tuple[Growth, Growth]:
    """Whitened by the new factor, the Gram matrix is I, and moves by `half + half.T`.

    The logs need only its diagonal, so the evidence's gradient costs little more than its value.
    """
    (base, *rows), (d_base, *d_rows) = primals, tangents
    last = settle(_pass_in_base, _pass_in_frame, base, tuple(rows))
    grown, frame, (before, after, excess) = _growth(base, last), last.frame, last.result
    inverse, p = invert(after), len(base.coef)

    def whitened(part: Rows) -> Array:
        return matmul(inverse, frame.whiten(part))

    v = matmul(inverse, before)
    d_v = jax.jvp(lambda base: whitened(base.as_rows()), (base,), (d_base,))[1]
    half, by_rows = tangent_matmul(d_v, v.T), jnp.zeros_like(excess)
    for part, d_part in zip(rows, d_rows, strict=True):
        y, d_y = jax.jvp(whitened, (part,), (d_part,))
        pairs = [(d_y, part.weigh(y))] + (
            [] if part.weights is None else [(d_part.weigh(y) / 2, y)]
        )
        for moved, fixed in pairs:
            half, by_rows = half + tangent_matmul(moved, fixed.T), by_rows + (moved * fixed).sum(1)

    d_factor = jax.jvp(grown.factor.times, (identity_like(half),), (lower_half(half + half.T),))[1]
    d_pivots = grown.pivots * (by_rows + (d_v * v).sum(1))[p:]
    # The old pivots' share of the logs is folded into the diagonal, where it would cancel.
    net = _with_diagonal(v, -excess / diagonal(before) / diagonal(after))
    d_logs = 2 * (by_rows + (d_v * net).sum(1))
    return grown, Growth(d_factor, d_pivots, d_logs[:p], d_logs[p:])


def _with_diagonal(matrix: Array, entries: Array) -> Array:
    return jnp.where(identity_like(matrix) == 1, entries[None], matrix)


def add_to_identity(rows: Array) -> Growth:
    """Factor `I + rows.T @ rows`."""
    base = Factor.without_inputs(jnp.eye(rows.shape[1], dtype=rows.dtype))
    if not len(rows):
        return Growth(base, diagonal(base.tril), base.tril[0, :0], jnp.zeros_like(base.tril[0]))
    return _growth(base, settle(_pass_as_given, _pass_in_frame, base, (Rows(rows[:, :0], rows),)))


def blend(start: Factor, end: Factor, kept: Array, lost: Array) -> tuple[Factor, Rows, Rows]:
    """The arguments of `add_rows` for `lost * start + kept * end`, where kept + lost = 1.

    It steps from the nearer of the two, so that a weight of 0 or 1 is exact.
    """
    near_end = kept > 0.5
    base = jax.tree.map(lambda a, b: jnp.where(near_end, b, a), start, end)
    other = jax.tree.map(lambda a, b: jnp.where(near_end, a, b), start, end)
    step = jnp.where(near_end, lost, kept)
    return base, other.as_rows(step), base.as_rows(-step)


def shrinkage(before: Factor, after: Factor) -> Array:
    """The factor by which removing rows has magnified the rounding errors that `before` held."""
    return jnp.square(after.relative(before)).sum(1).max()


def _growth(base: Factor, last: Pass) -> Growth:
    frame, (before, after, excess) = last.frame, last.result
    old, new = diagonal(before), diagonal(after)
    slight = jnp.abs(excess) < old * old / 2
    ratio = jnp.where(slight, excess, 0) / jnp.square(jnp.where(slight, old, 1))
    logs = jnp.where(slight, jnp.log1p(ratio), 2 * jnp.log(new / old))

    # Adding a small step to the base rounds without bias, which `frame @ after` would not.
    step = _with_diagonal(after - before, excess / (old + new))
    p = len(base.coef)
    input_tril = base.input_tril + matmul(frame.input_tril, step[:p, :p])
    tril = base.tril + matmul(frame.tril, step[p:, p:])
    factor = Factor(frame.moved_coef(after, input_tril), input_tril, tril)
    return Growth(factor, diagonal(tril), logs[:p], logs[p:])


def _pass_in_base(base: Factor, rows: tuple[Rows, ...]) -> Pass:
    identity = jnp.eye(sum(base.coef.shape), dtype=base.tril.dtype)
    return _grow(base, identity, identity, functools.reduce(jnp.add, map(base.gram, rows)))


def _pass_as_given(identity: Factor, rows: tuple[Rows]) -> Pass:
    return _grow(identity, identity.tril, identity.tril, matmul(rows[0].values.T, rows[0].values))


def _pass_in_frame(frame: Factor, base: Factor, rows: tuple[Rows, ...]) -> Pass:
    before = frame.relative(base)
    added = functools.reduce(jnp.add, map(frame.gram, rows))
    return _grow(frame, before, matmul(before, before.T), added)


def _grow(frame: Factor, before: Array, base_gram: Array, added: Array) -> Pass:
    gram = base_gram + added
    after = cholesky(gram)
    excess = diagonal(added) + total(jnp.tril(before * before - after * after, -1))
    # A frame far from the new `coef` leaves the excess as a difference of large numbers. That of a
    # single column may lose the least: it is used as a sum of squares, with no logarithm.
    p, dim = frame.coef.shape
    allowed = allowed_loss(gram.dtype) / (25 if dim == 1 else 1)
    off_centre = (total(jnp.square(after[p:, :p])) > allowed * jnp.abs(excess[p:])).any()
    strain = jnp.maximum(strains(gram, after).max(), jnp.where(off_centre, 2, 0).astype(gram.dtype))
    return Pass(frame, gram, strain, (before, after, excess))
