"""Each row's `Surprise` under all the other rows, in O(N D^2)."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxwishart._numerics.batching import any_in_batch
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
    dominant = h + q > _DOMINANT
    safe_h, safe_q = jnp.where(dominant, 0, h), jnp.where(dominant, 0, q)
    logs = -jnp.log1p(-safe_h), -jnp.log1p(-safe_q / (1 - safe_h))

    def repair(logs: tuple[Array, Array]) -> tuple[Array, Array]:
        count = min(len(h), math.ceil(sum(full.coef.shape) / _DOMINANT))
        indices = lax.top_k(lax.stop_gradient(h + q), count)[1][::-1]

        def replace(old: Array, new: Array) -> Array:
            return old.at[indices].set(jnp.where(dominant[indices], new, old[indices]))

        return jax.tree.map(replace, logs, _without_subtraction(*split(indices)))

    if len(h):
        logs = lax.cond(any_in_batch(dominant), repair, lambda logs: logs, logs)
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
