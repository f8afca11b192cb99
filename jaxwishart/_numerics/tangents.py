"""For derivative rules with symbolic zeros: the leaves that move, numbered in flattened order."""

from typing import Any, TypeVar

import jax
from jax import Array

Tree = TypeVar("Tree")


def moving_leaves(tangents: Any) -> dict[int, Array]:
    """The tangents that are not known to be zero."""
    return {i: t for i, t in enumerate(jax.tree.leaves(tangents)) if isinstance(t, Array)}


def with_leaves(tree: Tree, moved: dict[int, Array]) -> Tree:
    """`tree` with these leaves replaced."""
    leaves, structure = jax.tree.flatten(tree)
    return jax.tree.unflatten(structure, [moved.get(i, leaf) for i, leaf in enumerate(leaves)])
