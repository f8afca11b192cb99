"""Let a kernel see the batch that `vmap` hides, so that it can choose a method by its size."""

import functools
import math
import os
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_batching import custom_vmap

Tree = TypeVar("Tree")

# On CPU, XLA does not vectorise a loop whose length does not divide by the number of threads.
EVEN = 48
_PART = 20 * EVEN


def sees_batch(kernel: Callable[..., Any]) -> Callable[..., Any]:
    """Under `vmap`, call `kernel` with the mapped axes in front, of length 1 where shared.

    The result has no reverse-mode rule, so use it beneath a `custom_jvp`.
    """
    wrapped = custom_vmap(kernel)

    @wrapped.def_vmap
    def _(size: int, mapped: list[Any], *args: Any) -> tuple[Any, Any]:
        args = jax.tree.map(lambda x, on: x if on else x[None], args, tuple(mapped))
        result = jax.tree.map(lambda x: jnp.broadcast_to(x, (size, *x.shape[1:])), wrapped(*args))
        return result, jax.tree.map(lambda _: True, result)

    return wrapped


@custom_vmap
def any_in_batch(flag: Array) -> Array:
    """One flag for a whole `vmap`, so that a `cond` on it still runs only one branch."""
    return flag.any()


@any_in_batch.def_vmap
def _any_over_axis(size: int, mapped: list[bool], flag: Array) -> tuple[Array, bool]:
    return any_in_batch(flag), False


def varying_like(tree: Tree, *others: Any) -> Tree:
    """Under `shard_map`, mark `tree` as differing between devices wherever `others` do.

    A loop's carry must do so from the start, and a gradient is otherwise summed over the devices.
    """

    def axes(leaf: Array) -> frozenset:
        return jax.typeof(leaf).manual_axis_type.varying

    wanted = frozenset().union(*map(axes, jax.tree.leaves(others)))
    return jax.tree.map(lambda x: lax.pcast(x, tuple(wanted - axes(x)), to="varying"), tree)


def batch_size(array: Array, rank: int) -> int:
    """The number of vectors (`rank` 1) or matrices (`rank` 2) in `array`."""
    return math.prod(array.shape[: array.ndim - rank])


def device_count(*arrays: Array | None) -> int:
    """The size of the mesh that the arrays are spread over; 1 inside `shard_map`."""
    meshes = [jax.typeof(x).sharding.mesh for x in arrays if x is not None]
    sizes = [[n for name, n in m.shape.items() if name not in m.manual_axes] for m in meshes]
    return max(math.prod(size) for size in sizes)


def in_even_parts(function: Callable[..., Tree], ranks: tuple[int, ...], *args: Array) -> Tree:
    """Call a broadcasting function on most of its longest axis, and then on the odd remainder.

    Both parts are vectorised (see `EVEN`), though on one thread.
    """
    shapes = [arg.shape[: arg.ndim - rank] for arg, rank in zip(args, ranks, strict=True)]
    batch = jnp.broadcast_shapes(*shapes)
    length, threads = max(batch, default=0), math.gcd(os.cpu_count() or 1, _PART)
    if length < 8 * _PART or length % threads == 0 or device_count(*args) > 1:
        return function(*args)
    axis, cut = batch.index(length) - len(batch), length // _PART * _PART

    def part(start: int, stop: int) -> Tree:
        return function(
            *(
                lax.slice_in_dim(arg, start, stop, axis=len(shape) + axis)
                if len(shape) >= -axis and shape[axis] > 1
                else arg
                for arg, shape in zip(args, shapes, strict=True)
            )
        )

    return jax.tree.map(lambda *p: jnp.concatenate(p, axis), part(0, cut), part(cut, length))


def in_blocks(
    function: Callable[..., Tree], batch: tuple[int, ...], elements: int, *args: Array
) -> Tree:
    """Walk the longest batch axis in blocks of about so many `elements`. The last one overlaps."""
    if math.prod(batch) <= elements:
        return function(*args)
    axis = batch.index(max(batch))
    blocks = min(batch[axis], -(-math.prod(batch) // elements))
    size = min(-(-batch[axis] // (EVEN * blocks)) * EVEN, batch[axis])
    function = jax.jit(function)

    def cut(start: Array | int) -> list[Array]:
        return [
            lax.dynamic_slice_in_dim(arg, start, size, axis) if arg.shape[axis] > 1 else arg
            for arg in args
        ]

    def fill(i: Array, result: Tree) -> Tree:
        put = functools.partial(lax.dynamic_update_slice_in_dim, start_index=i * size, axis=axis)
        return jax.tree.map(put, result, function(*cut(i * size)))

    shapes = function.eval_shape(*cut(0))
    result = jax.tree.map(lambda s: jnp.zeros(batch + s.shape[len(batch) :], s.dtype), shapes)
    return lax.fori_loop(0, -(-batch[axis] // size), fill, varying_like(result, *args))
