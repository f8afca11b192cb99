"""Checks that the public functions share."""

from typing import TypeVar

import jax
from jax import Array

from jaxwishart._base.arrays import ArrayLike, as_array, as_optional_array
from jaxwishart._base.shapes import check_type
from jaxwishart._base.value import Value, leaf_ranks
from jaxwishart._conjugate.summary import Summary
from jaxwishart._models.model import Model

M = TypeVar("M", bound=Model)


def check_model(name: str, model: object) -> None:
    """Require one of the four model types."""
    description = "a KnownMean, NormalWishart, MatrixNormalWishart or KnownPrecision"
    check_type(name, model, Model, description)


def check_alike(**values: Value) -> None:
    """Require two values of one type and size."""
    (first, a), (second, b) = values.items()
    check_type(second, b, type(a), f"a {type(a).__name__} like {first}")
    sizes = [
        [leaf.shape[leaf.ndim - r :] for leaf, r in zip(jax.tree.leaves(v), ranks, strict=True)]
        for v, ranks in ((a, leaf_ranks(a, 0)), (b, leaf_ranks(b, 0)))
    ]
    if sizes[0] != sizes[1]:
        raise ValueError(
            f"{first} and {second} must have the same dimensions, but their parameters have "
            f"shapes {sizes[0]} and {sizes[1]}"
        )


def as_each_row(function: str, x: ArrayLike, inputs: ArrayLike | None) -> tuple[Array, Array]:
    """Convert the data of a function that scores single rows."""
    if isinstance(x, Summary):
        raise TypeError(f"{function} scores each row, so it needs the rows and not their Summary")
    return as_array("x", x), as_optional_array("inputs", inputs)


def in_type_of(prior: Model, posterior: M) -> M:
    """A posterior keeps its prior's floating type, whatever the data's, to serve as a carry."""
    return posterior if posterior.dtype == prior.dtype else posterior._in_type(prior.dtype)


def out_of_range(prior: Model) -> str:
    """The message for valid input whose posterior overflows or is singular to working precision."""
    return (
        f"the posterior cannot be held in {prior.dtype}: the prior is too many orders of magnitude "
        "from the data's scale. Take its units from the data with from_data, or set jax_enable_x64"
    )
