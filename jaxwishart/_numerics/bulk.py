"""Pivot growth for many small models at once, with the batch as the last axis.

That layout fills the vector lanes. There is one pass and no whitening, so it also reports whether
that was accurate enough.
"""

import functools
import operator

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxwishart._numerics.factor import Factor, Rows
from jaxwishart._numerics.products import lower_products, sums_together, symmetric_from_lower
from jaxwishart._numerics.refine import allowed_loss
from jaxwishart._numerics.triangular import diagonal


def grow_in_bulk(base: Factor, rows: Rows) -> tuple[Array, Array, Array]:
    """The new pivots and their logs of growth, (P + D, B), and one flag for their accuracy.

    The arguments have one leading batch axis. If `base` has a `coef` but P = 0, that is known.
    """
    p, dim = base.input_tril.shape[-1], base.tril.shape[-1]
    old = jnp.pad(_batch_last(base.tril), ((p, 0), (p, 0), (0, 0)))
    old += jnp.pad(_batch_last(base.input_tril), ((0, dim), (0, dim), (0, 0)))
    added = _gram(rows, base.coef)[-p - dim :, -p - dim :]
    pivots, logs, inverse = _grow(old, added)

    # As in `refine.strains`. Slight growth must be accurate beside itself, and not just beside 1.
    loss = _inner(jnp.square(inverse).swapaxes(0, 1), diagonal(added)[:, None])[:, 0]
    allowed = allowed_loss(old.dtype)
    precise = (loss <= allowed).all() & (loss[p:] <= allowed * logs[p:].sum(0)[None]).all()
    limits = jnp.finfo(old.dtype)
    return pivots, logs, precise & (diagonal(old) > np.sqrt(limits.tiny / limits.eps)).all()


@jax.custom_vjp
def _gram(rows: Rows, coef: Array) -> Array:
    """The Gram matrices of [inputs, residuals]."""
    return symmetric_from_lower(jnp.stack(sums_together(jax.vmap(_products)(rows, coef))))


def _gram_forward(rows: Rows, coef: Array) -> tuple[Array, tuple]:
    gram, pull_back = jax.vjp(lambda rows: _gram.fun(rows, coef), rows)
    return gram, (pull_back, gram[:, : coef.shape[1]])


def _gram_backward(saved: tuple, by_gram: Array) -> tuple[Rows, Array]:
    """The gradient in `coef` comes from the sums, without reading the rows again."""
    pull_back, with_inputs = saved
    by_coef = -2 * _inner(with_inputs, by_gram[:, with_inputs.shape[1] :])
    return pull_back(by_gram)[0], jnp.moveaxis(by_coef, -1, 0)


_gram.defvjp(_gram_forward, _gram_backward)


def _products(rows: Rows, coef: Array) -> list[Array]:
    """For one model, the terms of the lower triangle of the Gram matrix of [inputs, residuals]."""
    inputs = list(jnp.unstack(rows.inputs, axis=1))
    columns = inputs + [
        functools.reduce(operator.sub, (u * coef[k, j] for k, u in enumerate(inputs)), values)
        for j, values in enumerate(jnp.unstack(rows.values, axis=1))
    ]
    return lower_products([rows.weigh(column[None])[0] for column in columns], columns)


def _batch_last(matrices: Array) -> Array:
    return jnp.moveaxis(matrices, 0, -1)


def _inner(a: Array, b: Array) -> Array:
    """`a.T @ b`."""

    def add(total: Array, rows: tuple[Array, Array]) -> tuple[Array, None]:
        return total + rows[0][:, None] * rows[1][None], None

    return lax.scan(add, jnp.zeros_like(a[0][:, None] * b[0][None]), (a, b))[0]


@jax.custom_vjp
def _grow(old: Array, added: Array) -> tuple[Array, Array, Array]:
    """The pivots, their logs of growth, and the new factor's inverse, which has no gradient."""
    return _grow_forward(old, added)[0]


def _grow_forward(old: Array, added: Array) -> tuple[tuple[Array, Array, Array], tuple]:
    """Cholesky's elimination, carried out on the difference from the old factor."""
    size = len(old)
    index = jnp.arange(size)[:, None]

    def eliminate(state: tuple[Array, ...], j: Array) -> tuple[tuple[Array, ...], tuple]:
        # Column j - 1 is taken out only now: carried over, XLA cannot recompute it for each entry.
        rest, unsolved, step, new, solved = state
        rest -= step[:, None] * new[None] + (new - step)[:, None] * step[None]
        unsolved -= new[:, None] * solved[None]
        column, before, excess = old[:, j], old[j, j][None], rest[j, j][None]
        pivot = jnp.sqrt(before * before + excess)
        rise = excess / (before + pivot)
        step = jnp.where(
            index > j, (rest[j] - column * rise) / pivot, jnp.where(index == j, rise, 0)
        )
        solved = unsolved[j] / pivot
        return (rest, unsolved, step, column + step, solved), (step, solved)

    zero = jnp.zeros_like(added)
    start = added, zero + jnp.eye(size, dtype=old.dtype)[..., None], *[zero[0]] * 3
    _, (steps, inverse) = lax.scan(eliminate, start, index[:, 0])
    before, rise = diagonal(old), diagonal(steps)
    return (before + rise, 2 * jnp.log1p(rise / before), inverse), (old, steps, inverse)


def _grow_backward(saved: tuple, cotangents: tuple) -> tuple[Array, Array]:
    """With Y the new factor's inverse, log pivot i moves by `(Y dGram Y.T)[i, i] / 2`."""
    (old, steps, inverse), (by_pivots, by_logs, _) = saved, cotangents
    before, rise = diagonal(old), diagonal(steps)
    pivots = before + rise
    weighted = inverse * (by_pivots * pivots + 2 * by_logs)[:, None]
    # Below the diagonal, Y old = -Y step. The smaller of the two loses less to rounding.
    smaller = jnp.where((rise > before)[None], old, -steps.swapaxes(0, 1))
    below = np.tri(len(old), k=-1, dtype=bool)[..., None]
    by_old = _inner(weighted, jnp.where(below, _inner(inverse.swapaxes(0, 1), smaller), 0))
    own = by_pivots * before / pivots - 2 * by_logs * (rise / pivots) * (1 / before + 1 / pivots)
    by_old += jnp.eye(len(old), dtype=old.dtype)[..., None] * own[None]
    return jnp.where(below.swapaxes(0, 1), 0, by_old), _inner(weighted, inverse) / 2


_grow.defvjp(_grow_forward, _grow_backward)
