"""What the plots share: axes, column names and checks."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from matplotlib.cbook import normalize_kwargs
from matplotlib.lines import Line2D

from jaxwishart import Model
from jaxwishart._base.arrays import ArrayLike, as_array
from jaxwishart._base.shapes import check_type

Coordinates = int | str | Sequence[int | str]
Labels = Iterable[Any]


def axes(ax: Axes | None) -> Axes:
    """`ax`, or the axes of a new figure."""
    return plt.subplots(layout="constrained")[1] if ax is None else ax


def with_defaults(style: dict[str, Any], **defaults: Any) -> dict[str, Any]:
    """`style` on top of `defaults`, with short names such as `lw` spelled out."""
    return defaults | normalize_kwargs(style, Line2D)


def on_host(name: str, value: ArrayLike) -> np.ndarray:
    """A float64 NumPy array: drawing is too little work to be worth compiling."""
    return np.asarray(as_array(name, value), np.float64)


def column_names(labels: Labels | None, dim: int, x: ArrayLike = None) -> list[str]:
    """`labels`, else the columns of a frame `x`, else x0, x1 and so on."""
    if labels is None:
        labels = getattr(x, "columns", [f"x{i}" for i in range(dim)])
    names = [labels] if isinstance(labels, str) else [str(label) for label in labels]
    if len(names) != dim:
        raise ValueError(f"labels must name all {dim} columns, got {len(names)}: {names}")
    return names


def position(coordinate: int | str, names: list[str]) -> int:
    """The number, counted from 0, of a coordinate given by name or number."""
    if isinstance(coordinate, str) and coordinate in names:
        return names.index(coordinate)
    if isinstance(coordinate, int | np.integer) and -len(names) <= coordinate < len(names):
        return int(coordinate) % len(names)
    raise ValueError(
        f"no coordinate {coordinate!r}: give a number from 0 to {len(names) - 1} or one of {names}"
    )


def as_list(coordinates: Coordinates) -> list[int | str]:
    """One coordinate or several, as a list."""
    several = isinstance(coordinates, Iterable) and not isinstance(coordinates, str)
    return list(coordinates) if several else [coordinates]  # type: ignore[arg-type, list-item]


def positions(coordinates: Coordinates, names: list[str]) -> list[int]:
    """The numbers of distinct coordinates."""
    chosen = [position(coordinate, names) for coordinate in as_list(coordinates)]
    if len(set(chosen)) < len(chosen):
        raise ValueError(f"coordinates must be distinct, got {coordinates!r}")
    return chosen


def choose_entry(
    name: str, shape: tuple[int, ...], index: Coordinates | None, labels: Labels | None
) -> tuple[list[int], str]:
    """The position and the title of one entry of an unknown, by default the first."""
    names = [column_names(labels, shape[-1]) for _ in shape]
    if name == "coef":
        names[0] = [f"input {i}" for i in range(shape[0])]
    given = [0] * len(shape) if index is None else as_list(index)
    if len(given) != len(shape):
        raise ValueError(f"index must have length {len(shape)} for {name!r}, got {index!r}")
    entry = [position(*pair) for pair in zip(given, names, strict=True)]
    place = ", ".join(axis[i] for axis, i in zip(names, entry, strict=True))
    return entry, f"{name}[{place}]" if place else name


def check_probability(name: str, value: ArrayLike) -> None:
    """Require the mass of a region that can be drawn."""
    if not np.size(value) or not np.all(np.greater(value, 0) & np.less(value, 1)):
        raise ValueError(f"{name} must be above 0 and below 1, got {value}")


def check_one_model(name: str, model: Model) -> None:
    """Require a prior or a posterior without batch axes."""
    check_type(name, model, Model, "a prior or a posterior")
    if model.batch_shape:
        raise ValueError(f"{name} must be one model, got a batch of shape {model.batch_shape}")


def check_count(name: str, value: int) -> None:
    """Require a whole number from 1 up."""
    if not isinstance(value, int | np.integer) or value < 1:
        raise ValueError(f"{name} must be a whole number from 1 up, got {value!r}")
