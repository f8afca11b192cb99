"""An objective over two hyperparameters."""

from collections.abc import Callable

import jax
import numpy as np
from jax import Array
from matplotlib import colormaps
from matplotlib.axes import Axes

from jaxwishart._base.arrays import ArrayLike
from jaxwishart.plots._arguments import Labels, axes, column_names, on_host


def tuning_surface(
    objective: Callable[[Array, Array], Array],
    first: ArrayLike,
    second: ArrayLike,
    *,
    labels: Labels = ("first", "second"),
    optimum: ArrayLike | None = None,
    drops: ArrayLike = (0.3, 1, 3, 10, 30, 100),
    ax: Axes | None = None,
) -> Axes:
    """Draw how far an objective, such as the evidence, lies below its best value on a grid.

    Args:
        objective: A JAX function from two numbers to the number to maximise. Where it is NaN or
            infinite, as for an invalid prior, the picture is blank.
        first: Increasing values for the horizontal axis. A geometric grid gets a log scale.
        second: The same for the vertical axis.
        labels: The names of the two axes.
        optimum: The point to mark, such as a tuner's answer; by default the grid's best.
        drops: The contours, as distances below the best value.
        ax: Where to draw; by default in a new figure.
    """
    first, second = _grid("first", first), _grid("second", second)
    names = column_names(labels, 2)
    row = jax.jit(jax.vmap(objective, (0, None)))
    values = np.ma.masked_invalid([np.asarray(row(first, value)) for value in second])
    if values.ndim != 2:
        raise ValueError(f"objective must return one number, got shape {values.shape[2:]}")
    if not values.count():
        raise ValueError("objective is NaN or inf on the whole grid: call it once to see why")
    if optimum is None:
        j, i = np.unravel_index(values.argmax(), values.shape)
        optimum = first[i], second[j]

    ax = axes(ax)
    levels = np.union1d(0, drops)
    colors = colormaps["Blues_r"](np.linspace(0.1, 1, len(levels)))
    filled = ax.contourf(first, second, values.max() - values, levels, colors=colors, extend="max")
    ax.figure.colorbar(filled, ax=ax, label="below the best", format="%g")
    ax.plot(
        *on_host("optimum", optimum), "*", color="white", markeredgecolor="black", markersize=13
    )
    ax.set(xlabel=names[0], ylabel=names[1], xscale=_scale(first), yscale=_scale(second))
    return ax


def _grid(name: str, values: ArrayLike) -> np.ndarray:
    grid = on_host(name, values)
    if grid.ndim != 1 or len(grid) < 2 or not (np.diff(grid) > 0).all():
        raise ValueError(f"{name} must be two or more increasing numbers, got {grid}")
    return grid


def _scale(grid: np.ndarray) -> str:
    """Whichever scale spaces the grid more evenly."""
    if grid[0] <= 0:
        return "linear"
    linear, log = (steps.max() / steps.min() for steps in np.diff([grid, np.log(grid)]))
    return "log" if log < linear else "linear"
