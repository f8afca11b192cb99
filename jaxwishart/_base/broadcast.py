"""Run a formula for one model over leading batch axes."""

import functools
import inspect
import math
from collections.abc import Callable
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import NamedSharding, PartitionSpec, auto_axes

from jaxwishart._base.calls import Function
from jaxwishart._base.value import batch_shapes

Shape = tuple[int, ...]


def batched(*ranks: int, chunk_bytes: int | None = None) -> Callable[[Function], Function]:
    """Jit a function, and broadcast it over the leading axes of its arguments as NumPy would.

    `ranks` has each argument's number of non-batch axes; a `Value` knows its own, so give 0. What
    depends only on unbatched arguments is computed once. With `chunk_bytes`, the longest axis is
    walked in chunks, for a function that holds a matrix per element.
    """

    def decorate(function: Function) -> Function:
        names = list(inspect.signature(function).parameters)

        @functools.wraps(function)
        def call(*args: Any) -> Any:
            shapes = [batch_shapes(arg, rank) for arg, rank in zip(args, ranks, strict=True)]
            batch = common_batch(**dict(zip(names, shapes, strict=True)))
            leaves, structure = jax.tree.flatten(args)
            own = [shape for group in shapes for shape in group]

            def on_leaves(*leaves: Array) -> Any:
                return function(*jax.tree.unflatten(structure, leaves))

            def run(*leaves: Array) -> Any:
                return map_leaves(on_leaves, leaves, own, chunk_bytes)

            return _in_automatic_mesh(run, leaves, own, len(batch))(*leaves)

        return cast(Function, jax.jit(call))

    return decorate


def common_batch(**shapes: list[Shape]) -> Shape:
    """Broadcast the batch shapes of named arguments, or say which ones clash."""
    try:
        return np.broadcast_shapes(*(shape for group in shapes.values() for shape in group))
    except ValueError:
        found = ", ".join(
            f"{name.replace('self', 'the parameters')} {max(group, key=len)}"
            for name, group in shapes.items()
            if any(group)
        )
        raise ValueError(
            f"batch shapes do not broadcast: {found}. To pair every element of one with every "
            "element of another, insert an axis, as in x[:, None]"
        ) from None


def map_leaves(
    function: Callable[..., Any],
    leaves: tuple[Array, ...],
    own: list[Shape],
    chunk_bytes: int | None = None,
) -> Any:
    """One `vmap` per batch axis, over just the leaves that have it. Axes of length 1 need none."""
    batch = np.broadcast_shapes(*own)
    padded = [(1,) * (len(batch) - len(shape)) + shape for shape in own]
    cores = [leaf.shape[len(shape) :] for leaf, shape in zip(leaves, own, strict=True)]
    for axis in reversed(range(len(batch))):
        along = [shape[axis] == batch[axis] for shape in padded]
        total_bytes = 8 * max(map(math.prod, cores)) * math.prod(batch)
        if (
            chunk_bytes
            and total_bytes > chunk_bytes
            and axis == np.argmax(batch)
            and batch[axis] > 1
        ):
            function = _in_chunks(function, along, max(1, batch[axis] * chunk_bytes // total_bytes))
        elif batch[axis] != 1:
            function = jax.vmap(function, tuple(0 if on else None for on in along))
    kept = [tuple(n for n, b in zip(shape, batch, strict=True) if n == b != 1) for shape in padded]
    result = function(*(x.reshape(k + c) for x, k, c in zip(leaves, kept, cores, strict=True)))
    single = [axis for axis, size in enumerate(batch) if size == 1]
    return jax.tree.map(lambda leaf: jax.lax.expand_dims(leaf, single), result)


def _in_automatic_mesh(
    function: Callable[..., Any], leaves: list[Array], own: list[Shape], rank: int
) -> Callable[..., Any]:
    """Let the compiler partition an explicit mesh too. Batch axes keep their sharding."""
    shardings = [jax.typeof(leaf).sharding for leaf in leaves]
    meshes = [sharding.mesh for sharding in shardings if sharding.mesh.explicit_axes]
    if not meshes:
        return function
    spec: list[Any] = [None] * rank
    for sharding, shape in zip(shardings, own, strict=True):
        for axis, name in enumerate(sharding.spec[: len(shape)], rank - len(shape)):
            spec[axis] = spec[axis] or (None if name in spec else name)
    result = NamedSharding(meshes[0], PartitionSpec(*spec))
    return auto_axes(jax.jit(function), axes=meshes[0].explicit_axes, out_sharding=result)


def _in_chunks(function: Callable[..., Any], along: list[bool], size: int) -> Callable[..., Any]:
    def call(*leaves: Array) -> Any:
        def one(sliced: list[Array | None]) -> Any:
            return function(*(x if s is None else s for x, s in zip(leaves, sliced, strict=True)))

        def padded(leaf: Array) -> Array:
            return jnp.pad(leaf, [(0, -count % length)] + [(0, 0)] * (leaf.ndim - 1), "edge")

        # Equal chunks compile once, where a remainder would compile again. Even ones vectorise.
        count = len(leaves[along.index(True)])
        length = 2 * math.ceil(count / math.ceil(count / size) / 2)
        sliced = [padded(leaf) if on else None for leaf, on in zip(leaves, along, strict=True)]
        result = jax.lax.map(jax.checkpoint(one), sliced, batch_size=length)
        return jax.tree.map(lambda leaf: leaf[:count], result)

    return call
