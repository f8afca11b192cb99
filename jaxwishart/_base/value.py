"""The immutable pytree that every distribution, model and summary is."""

import textwrap
from typing import Any, ClassVar, Self

import jax
import numpy as np


class Value:
    """An immutable pytree whose leaves may carry leading batch axes.

    Unflattening skips the constructor, so JAX can put anything in the leaves: cotangents, shapes
    or axis numbers.
    """

    # Each stored field with its number of non-batch axes; 0 for a field that is itself a Value.
    _ranks: ClassVar[dict[str, int]] = {}

    def __init_subclass__(cls) -> None:
        names = tuple(cls._ranks)
        keys = [jax.tree_util.GetAttrKey(name) for name in names]

        def flatten(value: Value) -> tuple[list[Any], None]:
            return [value.__dict__[name] for name in names], None

        jax.tree_util.register_pytree_with_keys(
            cls,
            lambda value: (list(zip(keys, flatten(value)[0], strict=True)), None),
            lambda _, fields: cls._of(*fields),
            flatten,
        )
        jax.export.register_pytree_node_serialization(
            cls,
            serialized_name=f"{cls.__module__}.{cls.__qualname__}",
            serialize_auxdata=lambda _: b"",
            deserialize_auxdata=lambda _: None,
        )

    @classmethod
    def _of(cls, *fields: Any) -> Self:
        """Wrap fields that are already valid, in the order of `_ranks`."""
        value = object.__new__(cls)
        vars(value).update(zip(cls._ranks, fields, strict=True))
        return value

    def _become(self, built: Self) -> None:
        """End a constructor by taking the fields of a value that compiled code has built."""
        vars(self).update(vars(built))

    @property
    def batch_shape(self) -> tuple[int, ...]:
        """The leading axes that the parameters broadcast to."""
        return np.broadcast_shapes(*batch_shapes(self, 0))

    @property
    def dtype(self) -> np.dtype:
        """The floating type of the parameters."""
        return jax.tree.leaves(self)[0].dtype

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"{type(self).__name__} is immutable: construct a new one")

    def __delattr__(self, name: str) -> None:
        self.__setattr__(name, None)

    def _shown(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._ranks}

    def __repr__(self) -> str:
        fields = [_show(name, field) for name, field in self._shown().items()]
        line = ", ".join(fields)
        if "\n" in line or len(line) > 80:
            line = "\n" + textwrap.indent(",\n".join(fields), "  ") + ",\n"
        return f"{type(self).__name__}({line})"


def leaf_ranks(tree: Any, rank: int) -> list[int]:
    """The number of non-batch axes of each leaf. A bare array has `rank` of them."""
    if isinstance(tree, Value):
        return [r for name, own in tree._ranks.items() for r in leaf_ranks(vars(tree)[name], own)]
    return [rank] * len(jax.tree.leaves(tree))


def batch_shapes(tree: Any, rank: int) -> list[tuple[int, ...]]:
    """The batch axes of each leaf."""
    pairs = zip(jax.tree.leaves(tree), leaf_ranks(tree, rank), strict=True)
    return [np.shape(leaf)[: np.ndim(leaf) - own] for leaf, own in pairs]


def is_traced(*trees: Any) -> bool:
    """Whether any leaf is under a JAX transformation."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(trees))


def _show(name: str, field: Any) -> str:
    if not isinstance(field, jax.Array | np.ndarray) or is_traced(field):
        return f"{name}={field!r}"
    text = np.array2string(
        np.asarray(field), precision=5, threshold=64, separator=", ", prefix=f"{name}="
    )
    return f"{name}={text}"
