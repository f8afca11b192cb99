"""Factor Gram matrices with the accuracy of a QR decomposition, at the speed of a product.

Forming a Gram matrix squares the condition number. So the rows are whitened first, by a `frame`
that approximates the answer. If the Gram matrix in that frame is still ill conditioned, its factor
gives a better frame and the pass is repeated. Ordinary data needs one pass.

The result does not depend on the frame, so derivatives hold it constant. They then pass through
the Gram matrix alone, which is linear in the weights and smooth at any rank.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxwishart._base.checks import poison
from jaxwishart._numerics.batching import varying_like
from jaxwishart._numerics.factor import Factor, Rows
from jaxwishart._numerics.products import SMALL, matmul, outer_square, total
from jaxwishart._numerics.tangents import moving_leaves, with_leaves
from jaxwishart._numerics.triangular import cholesky, diagonal, invert, solve

_MAX_PASSES = 8
_HOPELESS = 200  # a strain that is still above this leaves too few digits to report
_PROBES = 8


class Pass(NamedTuple):
    """The `result` in one frame. A `strain` above 1 asks for a better one, chosen from `gram`."""

    frame: Factor
    gram: Array
    strain: Array
    result: Any


def strains(gram: Array, tril: Array) -> Array:
    """How much rounding in `gram` is magnified in each pivot of its factor, over what we allow.

    That is `sum_k inv(tril)[i, k]**2 * gram[k, k]`. For a large matrix, fixed random probes
    estimate it in O(D^2).
    """
    size = len(gram)
    spread = jnp.sqrt(jnp.abs(diagonal(gram)))
    if size <= SMALL:
        magnification = total(jnp.square(invert(tril) * spread[None]))
    else:
        probes = np.random.default_rng(0).normal(size=(size, _PROBES)) / np.sqrt(_PROBES)
        estimate = total(jnp.square(solve(tril, spread[:, None] * probes.astype(gram.dtype))))
        magnification = jnp.maximum(estimate, jnp.square(spread / diagonal(tril)))
    return jnp.where(jnp.isnan(magnification), jnp.inf, magnification) / allowed_loss(gram.dtype)


def allowed_loss(dtype: np.dtype) -> float:
    """The factor by which one pass may magnify rounding errors."""
    return 50.0 if dtype == jnp.float32 else 1000.0


def shifted_cholesky(gram: Array) -> Array:
    """A factor that exists at any rank. It only chooses frames: the shift reaches no result."""
    shift = 256 * float(jnp.finfo(gram.dtype).eps) * len(gram) ** 0.5
    pivots = diagonal(gram)
    return cholesky(gram + jnp.diag(jnp.where(pivots == 0, 1, shift * pivots)))


@functools.partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def settle(first: Callable[..., Pass], again: Callable[..., Pass], *operands: Any) -> Pass:
    """Run `first(*operands)`, then `again(frame, *operands)` until the frame is good enough."""

    def unsettled(state: tuple[Pass, Array]) -> Array:
        last, count = state
        return (last.strain > 1) & jnp.isfinite(diagonal(last.gram)).all() & (count < _MAX_PASSES)

    def improve(state: tuple[Pass, Array]) -> tuple[Pass, Array]:
        last, count = state
        frame = lax.stop_gradient(last.frame.times(shifted_cholesky(last.gram)))
        return varying_like(again(frame, *operands), last.strain), count + 1

    last = first(*operands)
    last, _ = lax.while_loop(unsettled, improve, (varying_like(last, last.strain), jnp.int32(1)))
    return last._replace(result=poison(last.result, last.strain > _HOPELESS))


@functools.partial(settle.defjvp, symbolic_zeros=True)
def _settle_jvp(first: Callable, again: Callable, operands: tuple, tangents: tuple) -> tuple:
    settled = settle(first, again, *lax.stop_gradient(operands))
    leaves, moving = jax.tree.leaves(operands), moving_leaves(tangents)

    def last_pass(moved: dict[int, Array]) -> Pass:
        result = again(settled.frame, *with_leaves(operands, moved)).result
        # Higher derivatives must follow this pass too: inside a `scan`, JAX drops custom rules.
        result = jax.tree.map(lambda a, b: a + (b - lax.stop_gradient(b)), settled.result, result)
        return settled._replace(result=result)

    return jax.jvp(last_pass, ({i: leaves[i] for i in moving},), (moving,))


def gram_factor(rows: Array) -> Array:
    """The lower Cholesky factor of `rows.T @ rows`, for rows of full column rank."""
    last = settle(_scaled_pass, _plain_pass, rows)
    return matmul(last.frame.tril, last.result)


def _scaled_pass(rows: Array) -> Pass:
    unit = lax.stop_gradient(jnp.abs(rows).max(0))
    return _factored(Factor.without_inputs(jnp.diag(unit)), outer_square(rows.T / unit[:, None]))


def _plain_pass(frame: Factor, rows: Array) -> Pass:
    return _factored(frame, frame.gram(Rows(rows[:, :0], rows)))


def _factored(frame: Factor, gram: Array) -> Pass:
    tril = cholesky(gram)
    return Pass(frame, gram, strains(gram, tril).max(), tril)
