"""Each row's `Surprise` under all the other rows, in O(N D^2)."""

import functools
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxwishart._numerics.batching import any_in_batch, in_even_parts
from jaxwishart._numerics.factor import Factor, Rows
from jaxwishart._numerics.products import matmul
from jaxwishart._numerics.surprise import Surprise, among_rows
from jaxwishart._numerics.triangular import invert, log_det, solve

_DOMINANT = 0.9


def held_out(
    full: Factor, h: Array, q: Array, split: Callable[[Array], tuple[Factor, Rows]]
) -> Surprise:
    """Take each row out of `full`, under which it has leverage `h` and squared residual `q`.

    That needs 1 - h - q, which is lost for a row that dominates some direction. As h + q sums to
    at most P + D there are few such rows: `split(indices)` gives them, and a factor without them.
    """

    def by_subtraction(h: Array, q: Array) -> tuple[Array, Array]:
        h, q = jnp.where(h > _DOMINANT, 0, h), jnp.where(h + q > _DOMINANT, 0, q)
        return jnp.broadcast_to(-jnp.log1p(-h), q.shape), -jnp.log1p(-q / (1 - h))

    ordinary = functools.partial(in_even_parts, by_subtraction, (0, 0))

    def repair(h: Array, q: Array) -> tuple[Array, Array]:
        dominant = h + q > _DOMINANT
        count = min(len(q), math.ceil(sum(full.coef.shape) / _DOMINANT))
        indices = lax.top_k(lax.stop_gradient(h + q), count)[1][::-1]

        def replace(old: Array, new: Array) -> Array:
            return old.at[indices].set(jnp.where(dominant[indices], new, old[indices]))

        return jax.tree.map(replace, ordinary(h, q), _without_subtraction(*split(indices)))

    h, q = lax.optimization_barrier((h, q))  # or XLA computes them again for the maximum
    needed = any_in_batch((h + q).max(initial=0) > _DOMINANT)
    logs = lax.cond(needed, repair, ordinary, h, q) if len(q) else ordinary(h, q)
    return Surprise(log_det(full.tril) - logs[1] / 2, *logs)


def _without_subtraction(base: Factor, rows: Rows) -> tuple[Array, Array]:
    """1 - h and 1 - h - q are diagonal entries of inverses, hence sums of squares."""
    by_inputs, by_residuals, residuals = among_rows(base, rows)
    columns = invert(by_inputs.factor.tril)
    unexplained = jnp.square(columns).sum(0)  # 1 - h
    directions = columns * lax.rsqrt(unexplained)[None]
    whitened = solve(by_residuals.factor.tril, directions)
    # Under a strong prior the ratio is near 1, and its complement is the accurate one.
    pull = matmul(residuals.T, directions)
    slight = jnp.square(pull).sum(0) < 0.5
    complement = (pull * matmul(solve(by_residuals.factor.tril, residuals).T, whitened)).sum(0)
    log_ratio = jnp.where(
        slight, jnp.log1p(-jnp.where(slight, complement, 0)), jnp.log(jnp.square(whitened).sum(0))
    )
    return -jnp.log(unexplained), -log_ratio
