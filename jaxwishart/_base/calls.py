"""Decorators that turn a formula for one model into a jitted, checked, broadcasting call."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

import jax
import jax.numpy as jnp
import numpy as np

from jaxwishart._base import arrays
from jaxwishart._base.value import Value, batch_shapes, is_traced

Function = TypeVar("Function", bound=Callable[..., Any])

# Arguments are told apart by name. All others become floating arrays.
_STATIC = {"cls", "name", "shape"}
_INTEGER = {"key", "indices"}


def compiled(function: Function) -> Function:
    """Jit `function`, with its positional arguments cast to one floating type."""
    return _jit(_casting(function), function)


def checked(function: Function) -> Function:
    """Like `compiled`, and raise what `function`'s checks say about bad concrete input.

    Compiled code cannot raise, so there the checks leave NaN. When a call on concrete values
    returns NaN, the function runs again without `jit`, and the same checks raise. Good
    input pays only for a look at one flag.
    """
    plain = _casting(function)

    def flagged(*args: Any) -> tuple[Any, jax.Array]:
        result = plain(*args)
        return result, jnp.isnan(sum(jnp.sum(leaf) for leaf in jax.tree.leaves(result)))

    fast = _jit(flagged, function)

    @functools.wraps(function)
    def call(*args: Any) -> Any:
        result, failed = fast(*args)
        if not isinstance(failed, jax.core.Tracer) and np.asarray(failed) and not is_traced(args):
            plain(*args)
        return result

    return cast(Function, call)


def batched(*ranks: int, chunk_bytes: int | None = None) -> Callable[[Function], Function]:
    """Broadcast a function over the leading axes of its arguments, as NumPy would.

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
            padded = [(1,) * (len(batch) - len(s)) + s for group in shapes for s in group]
            cores = [
                leaf.shape[len(s) :]
                for leaf, s in zip(leaves, (s for group in shapes for s in group), strict=True)
            ]

            def mapped(*leaves: jax.Array) -> Any:
                return function(*jax.tree.unflatten(structure, leaves))

            for axis in reversed(range(len(batch))):
                along = [shape[axis] == batch[axis] for shape in padded]
                if chunk_bytes and batch[axis] and axis == np.argmax(batch):
                    matrix = 8 * max(int(np.prod(core)) for core in cores)
                    size = chunk_bytes * batch[axis] // (matrix * max(1, int(np.prod(batch))))
                    mapped = _in_chunks(mapped, along, max(1, size))
                else:
                    mapped = jax.vmap(mapped, tuple(0 if on else None for on in along))
            kept = [tuple(n for n, b in zip(s, batch, strict=True) if n == b) for s in padded]
            return mapped(*(x.reshape(k + c) for x, k, c in zip(leaves, kept, cores, strict=True)))

        return cast(Function, jax.jit(call))

    return decorate


def common_batch(**shapes: list[tuple[int, ...]]) -> tuple[int, ...]:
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


def _in_chunks(function: Callable[..., Any], along: list[bool], size: int) -> Callable[..., Any]:
    def call(*leaves: jax.Array) -> Any:
        def one(sliced: list[jax.Array | None]) -> Any:
            return function(*(x if s is None else s for x, s in zip(leaves, sliced, strict=True)))

        sliced = [leaf if on else None for leaf, on in zip(leaves, along, strict=True)]
        return jax.lax.map(jax.checkpoint(one), sliced, batch_size=size)

    return call


def _casting(function: Callable[..., Any]) -> Callable[..., Any]:
    numeric = [n not in _STATIC | _INTEGER for n in inspect.signature(function).parameters]

    def call(*args: Any) -> Any:
        pairs = list(zip(args, numeric, strict=True))
        dtype = arrays.float_type([arg for arg, is_numeric in pairs if is_numeric])
        return function(*(_ready(arg, dtype) if is_numeric else arg for arg, is_numeric in pairs))

    return call


def _ready(arg: Any, dtype: np.dtype) -> Any:
    """Cast, and read only the lower triangle of a stored factor, so its gradient is triangular."""
    if not isinstance(arg, Value):
        return arrays.cast(arg, dtype)
    fields = {name: _ready(vars(arg)[name], dtype) for name in arg._ranks}
    return arg._of(*(jnp.tril(f) if name.endswith("tril") else f for name, f in fields.items()))


def _jit(function: Callable[..., Any], like: Function) -> Function:
    names = list(inspect.signature(like).parameters)
    static = [i for i, name in enumerate(names) if name in _STATIC]
    return cast(Function, jax.jit(functools.wraps(like)(function), static_argnums=static))
