"""Decorators that turn a formula into a jitted call with checks on its input."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

import jax
import jax.numpy as jnp
import numpy as np

from jaxwishart._base import arrays
from jaxwishart._base.value import Value, is_traced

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
        # Without the barrier, XLA pulls the last steps into the sum and repeats those before them.
        leaves = jax.lax.optimization_barrier(jax.lax.stop_gradient(jax.tree.leaves(result)))
        return result, jnp.isnan(sum(jnp.sum(leaf) for leaf in leaves))

    fast = _jit(flagged, function)

    @functools.wraps(function)
    def call(*args: Any) -> Any:
        result, failed = fast(*args)
        if not isinstance(failed, jax.core.Tracer) and np.asarray(failed) and not is_traced(args):
            plain(*args)
        return result

    return cast(Function, call)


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
