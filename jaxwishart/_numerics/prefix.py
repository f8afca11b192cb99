"""Each row's `Surprise` under the rows before it, a block of rows at a time."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxwishart._base.checks import all_finite
from jaxwishart._numerics.batching import any_in_batch, varying_like
from jaxwishart._numerics.discount import decay, earlier_sums
from jaxwishart._numerics.factor import Factor, Rows
from jaxwishart._numerics.growth import add_rows, blend
from jaxwishart._numerics.products import SMALL, dot, total
from jaxwishart._numerics.refine import allowed_loss
from jaxwishart._numerics.surprise import Surprise, among_rows
from jaxwishart._numerics.triangular import cholesky, diagonal, log_det
from jaxwishart._numerics.triangular_kernels import MEDIUM

_SCORE_LOSS = 4  # a score feeds no later step, so it may lose a little more than an update


def running(
    prior: Factor, start: Factor, rows: Rows, discount: Array | None
) -> tuple[Factor, Surprise]:
    """Add the rows to `start` in turn. Before each is added, all but `prior` is discounted."""
    count, width = len(rows.values), sum(prior.coef.shape)
    if not count:
        return start, Surprise(*[rows.values[:, 0]] * 3)
    by_lemma = discount is None and width >= SMALL
    size = min(count, 64 if SMALL <= width < 96 else 128)
    # A gradient stores one factor per group of blocks, which keeps its memory at O(N D).
    group = min(-(-width // size), -(-count // size))
    padding = -count % (size * group)

    # Residuals about an early estimate keep later, tiny, steps of a large `coef` from being lost.
    centre = prior.coef
    if len(centre):
        first = Rows(rows.inputs[:size], rows.values[:size])
        centre = add_rows(*lax.stop_gradient((start, first))).factor.coef
        rows = Rows(rows.inputs, rows.values - dot(rows.inputs, centre))
        prior, start = (f._replace(coef=f.coef - centre) for f in (prior, start))

    def step(factor: Factor, block: tuple[Rows, Array]) -> tuple[Factor, Surprise]:
        rows, live = block
        surprise = _by_lemma(factor, rows) if by_lemma else _by_sums(prior, factor, rows, discount)
        return _advance(prior, factor, rows, discount, live), surprise

    def as_blocks(x: Array) -> Array:
        shape = ((count + padding) // (size * group), group, size, x.shape[1])
        return jnp.pad(x, ((0, padding), (0, 0))).reshape(shape)

    live = jnp.clip(count - jnp.arange(0, count + padding, size), 0, size).astype(centre.dtype)
    blocks = jax.tree.map(as_blocks, rows), live.reshape(-1, group)
    steps = jax.checkpoint(lambda factor, blocks: lax.scan(step, factor, blocks), prevent_cse=False)
    end, surprise = lax.scan(steps, varying_like(start, rows.values), blocks)
    return end._replace(coef=end.coef + centre), jax.tree.map(lambda x: x.ravel()[:count], surprise)


def _advance(
    prior: Factor, factor: Factor, rows: Rows, discount: Array | None, live: Any
) -> Factor:
    """The factor after the first `live` rows. The others are zero."""
    if discount is None:
        return add_rows(factor, rows).factor
    ages = jnp.maximum(live - 1 - jnp.arange(len(rows.values), dtype=discount.dtype), 0)
    rows = rows._replace(weights=decay(discount, ages)[0])
    return add_rows(*blend(prior, factor, *decay(discount, live)), rows).factor


def _by_lemma(factor: Factor, rows: Rows) -> Surprise:
    """O(D^2) a row. It needs steps of rank one, which discounting toward a prior does not give."""
    by_inputs, by_residuals, _ = among_rows(factor, rows)
    earlier = jnp.cumsum(by_residuals.logs) - by_residuals.logs
    return Surprise(log_det(factor.tril) + earlier / 2, by_inputs.logs, by_residuals.logs)


@jax.custom_jvp
def _by_sums(*block: Any) -> Surprise:
    """A factor per row: all in the block's frame if that is well conditioned, else in turn."""
    surprise, poor = _in_one_frame(*block)
    return lax.cond(poor, lambda: _in_turn(*block), lambda: surprise)


@_by_sums.defjvp
def _by_sums_jvp(block: tuple, tangents: tuple) -> tuple[Surprise, Surprise]:
    poor = _in_one_frame(*lax.stop_gradient(block))[1]

    def chosen(*block: Any) -> Surprise:  # a failed attempt must not put its NaN in the gradient
        return lax.cond(poor, lambda: _in_turn(*block), lambda: _in_one_frame(*block)[0])

    return jax.jvp(chosen, block, tangents)


def _in_one_frame(
    prior: Factor, factor: Factor, rows: Rows, discount: Array | None
) -> tuple[Surprise, Array]:
    z = factor.whiten(rows).T
    start = jnp.eye(z.shape[1], dtype=z.dtype)
    rate = jnp.ones((), z.dtype) if discount is None else discount
    lasting = jnp.zeros_like(start) if discount is None else factor.gram(prior.as_rows())

    def score(gram: Array, z: Array) -> tuple[Surprise, Array]:
        # Bordered by z, the matrix has the whitened z in its factor's last row: no solve is needed.
        border = jnp.pad(z, (0, 1), constant_values=jnp.finfo(z.dtype).max ** 0.5)
        tril = cholesky(jnp.vstack([jnp.hstack([gram, z[:, None]]), border]))
        pivots = diagonal(tril)[:-1]
        growth = total(jnp.log(pivots[len(factor.coef) :]))
        return _surprise(factor, tril[-1, :-1], growth), diagonal(gram) / jnp.square(pivots)

    def step(gram: Array, z: Array) -> tuple[Array, tuple[Surprise, Array]]:
        return gram + ((1 - rate) * (lasting - gram) + jnp.outer(z, z)), score(gram, z)

    if len(start) < MEDIUM:
        surprise, loss = jax.vmap(score)(_all_grams(start, lasting, z, rate), z)
    else:  # one large matrix at a time stays in the cache
        _, (surprise, loss) = lax.scan(step, varying_like(start, z, lasting, rate), z)
    accurate = (loss < _SCORE_LOSS * allowed_loss(z.dtype)).all() & all_finite(surprise)
    return surprise, any_in_batch(~accurate & all_finite(z))


def _all_grams(start: Array, lasting: Array, z: Array, rate: Array) -> Array:
    """The Gram matrix before each row."""
    kept, lost = decay(rate, jnp.arange(len(z), dtype=z.dtype)[:, None, None])
    added = earlier_sums((z[:, :, None] * z[:, None]).reshape(len(z), -1), rate)
    return kept * start[None] + lost * lasting[None] + added.reshape(len(z), *start.shape)


def _in_turn(prior: Factor, factor: Factor, rows: Rows, discount: Array | None) -> Surprise:
    def step(factor: Factor, row: Rows) -> tuple[Factor, Surprise]:
        surprise = _surprise(factor, factor.whiten(row)[:, 0], 0)
        return _advance(prior, factor, row, discount, 1), surprise

    return lax.scan(step, factor, jax.tree.map(lambda x: x[:, None], rows))[1]


def _surprise(factor: Factor, whitened: Array, growth: Array | float) -> Surprise:
    p = len(factor.coef)
    h, q = total(jnp.square(whitened[:p])), total(jnp.square(whitened[p:]))
    return Surprise(log_det(factor.tril) + growth, jnp.log1p(h), jnp.log1p(q / (1 + h)))
