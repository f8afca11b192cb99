"""A number computed from the growth of a factor's pivots, and its gradient, at any batch size.

A derivative rule cannot see a `vmap` around it. So the whole gradient is computed beside the value,
by a kernel that can.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxwishart._base.broadcast import map_leaves
from jaxwishart._numerics.batching import device_count, in_blocks, sees_batch, varying_like
from jaxwishart._numerics.bulk import grow_in_bulk
from jaxwishart._numerics.factor import Factor, Rows
from jaxwishart._numerics.growth import add_rows
from jaxwishart._numerics.products import matmul
from jaxwishart._numerics.tangents import moving_leaves, with_leaves

_WIDEST = 12
# Batches that repay the compilation of a second kernel. A gradient is taken again and again.
_MANY_VALUES, _MANY_GRADIENTS = 4096, 24
_BLOCK_ENTRIES = 2**16  # in one block's matrices, so that they stay in the cache

Formula = Callable[..., Array]
Operands = tuple[Factor, Rows, tuple[Array, ...]]
Scored = tuple[Array, dict[int, Array]]  # a value, and its gradient in the leaves that move


def score_growth(formula: Formula, base: Factor, rows: Rows, *numbers: Array) -> Array:
    """`formula(pivots, input_logs, logs, *numbers)`, for those fields of `add_rows(base, rows)`.

    A `base` with a `coef` and an empty `input_tril` stands for a `coef` that is known.
    """
    score = _score if sum(base.coef.shape) <= _WIDEST and len(rows.values) else _score_one
    operands = base, rows, numbers
    return score(formula, varying_like(operands, operands))


def _score_one(formula: Formula, operands: Operands) -> Array:
    base, rows, numbers = operands
    if not len(base.input_tril):
        rows = Rows(rows.inputs[:, :0], rows.values - matmul(rows.inputs, base.coef), rows.weights)
        base = Factor.without_inputs(base.tril)
    return formula(*add_rows(base, rows)[1:], *numbers)


def _score_many(formula: Formula, operands: Operands) -> tuple[Array, tuple[Array, Array]]:
    """The sum over a leading batch axis, with its terms and whether they are accurate."""
    base, rows, numbers = operands
    pivots, logs, accurate = grow_in_bulk(base, rows)
    p = base.input_tril.shape[-1]
    values = jax.vmap(formula, -1)(pivots[p:], logs[:p], logs[p:], *numbers)
    return values.sum(), (values, accurate)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _score(formula: Formula, operands: Operands) -> Array:
    return _with_gradient(formula, (), operands)[0]


@functools.partial(_score.defjvp, symbolic_zeros=True)
def _score_jvp(formula: Formula, primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    moving = moving_leaves(tangents)
    value, gradient = _with_gradient(formula, tuple(moving), *primals)
    terms = ((gradient[i] * tangent).sum() for i, tangent in moving.items())
    return value, sum(terms, jnp.zeros_like(value))


@functools.partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def _with_gradient(formula: Formula, moving: tuple[int, ...], operands: Operands) -> Scored:
    ranks = [leaf.ndim for leaf in jax.tree.leaves(operands)]
    return sees_batch(functools.partial(_over_batch, formula, moving, ranks))(operands)


@_with_gradient.defjvp
def _with_gradient_jvp(formula: Formula, moving: tuple, primals: tuple, tangents: tuple) -> tuple:
    _, tangent = jax.jvp(functools.partial(_one_with_gradient, formula, moving), primals, tangents)
    # Under `vmap`, JAX needs a rule's value to have the same batch axes as the function's.
    return _with_gradient(formula, moving, *primals), tangent


@functools.partial(jax.jit, static_argnums=(0, 1))
def _one_with_gradient(formula: Formula, moving: tuple[int, ...], operands: Operands) -> Scored:
    return _value_and_grad(functools.partial(_score_one, formula), moving, operands)


def _over_batch(formula: Formula, moving: tuple, ranks: list[int], operands: Operands) -> Scored:
    leaves, structure = jax.tree.flatten(operands)
    cores = [leaf.shape[leaf.ndim - rank :] for leaf, rank in zip(leaves, ranks, strict=True)]
    lead = leaves[0].ndim - ranks[0]

    def one(*leaves: Array) -> Scored:
        return _one_with_gradient(formula, moving, jax.tree.unflatten(structure, leaves))

    def one_by_one(*leaves: Array) -> Scored:
        return map_leaves(one, leaves, [leaf.shape[:lead] for leaf in leaves])

    def in_bulk(*leaves: Array) -> Scored:
        batch = jnp.broadcast_shapes(*(leaf.shape[:lead] for leaf in leaves))
        flat = [
            jnp.broadcast_to(leaf, batch + core).reshape(math.prod(batch), *core)
            for leaf, core in zip(leaves, cores, strict=True)
        ]
        (_, (values, accurate)), gradient = _value_and_grad(
            functools.partial(_score_many, formula),
            moving,
            jax.tree.unflatten(structure, flat),
            has_aux=True,
        )
        scored = jax.tree.map(lambda x: x.reshape(batch + x.shape[1:]), (values, gradient))
        accurate &= jnp.isfinite(values).all()
        return lax.cond(accurate, lambda: scored, lambda: one_by_one(*leaves))

    batch = jnp.broadcast_shapes(*(leaf.shape[:lead] for leaf in leaves))
    many = _MANY_GRADIENTS if moving else _MANY_VALUES
    if math.prod(batch) < many or device_count(*leaves) > 1:
        return one_by_one(*leaves)
    models = _BLOCK_ENTRIES // sum(operands[0].coef.shape[-2:]) ** 2
    blocked = functools.partial(in_blocks, in_bulk, batch, models)
    return lax.platform_dependent(*leaves, cpu=blocked, default=one_by_one)


def _value_and_grad(
    function: Callable, moving: tuple, operands: Operands, has_aux: bool = False
) -> Any:
    def of_moved(moved: dict[int, Array]) -> Any:
        return function(with_leaves(operands, moved))

    leaves = jax.tree.leaves(operands)
    return jax.value_and_grad(of_moved, has_aux=has_aux)({i: leaves[i] for i in moving})
