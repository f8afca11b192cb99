"""Regions in one or two coordinates: of a predictive, and of Gaussians drawn from a posterior."""

import re
from typing import Any

import jax
import numpy as np
from jax import Array
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from scipy import stats

from jaxwishart import KnownPrecision, Model, NormalWishart, StudentT, predictive
from jaxwishart._base.arrays import ArrayLike, as_array
from jaxwishart._base.shapes import as_rows, check_type
from jaxwishart.plots._arguments import (
    Coordinates,
    Labels,
    axes,
    check_count,
    check_one_model,
    check_probability,
    column_names,
    on_host,
    positions,
)

_POINTS = 201


def predictive_regions(
    distribution: StudentT | Model,
    x: ArrayLike | None = None,
    *,
    coordinates: Coordinates | None = None,
    probabilities: ArrayLike = (0.5, 0.95),
    labels: Labels | None = None,
    fill: bool = True,
    ax: Axes | None = None,
    **style: Any,
) -> Axes:
    """Draw the smallest regions that hold a new row with the given probabilities, over the data.

    Two coordinates give ellipses. One gives the density, with its central intervals shaded.

    Args:
        distribution: A `StudentT`, or a model that stands for its predictive. Every member of a
            batch is drawn, as for the components of a mixture.
        x: Rows (N, D) to show. Rows with a missing coordinate are left out.
        coordinates: One or two columns; by default the first two. The others are integrated out.
        probabilities: The mass of each region.
        labels: The names of all D columns; by default those of `x`.
        fill: Whether to shade the regions.
        ax: Where to draw; by default in a new figure.
        **style: For the outlines, as in `Axes.plot`: `color`, `label`, `linestyle` and so on.
    """
    check_probability("probabilities", probabilities)
    t = predictive(distribution) if isinstance(distribution, Model) else distribution
    check_type("distribution", t, StudentT, "a StudentT or a model")
    chosen, names, rows = _view(t.dim, x, coordinates, labels)
    df = np.broadcast_to(on_host("df", t.df), t.batch_shape).ravel()
    loc = np.broadcast_to(on_host("loc", t.loc), (*t.batch_shape, t.dim)).reshape(-1, t.dim)
    root = np.broadcast_to(on_host("scale", t.scale_tril), (*t.batch_shape, t.dim, t.dim))
    loc, tril = loc[:, chosen], _marginal_tril(root.reshape(-1, t.dim, t.dim), chosen)
    radii = [_radius(p, df, len(chosen)) for p in np.sort(np.ravel(probabilities))]

    ax = _draw_rows(axes(ax), rows, names)
    if len(chosen) == 2:
        shaded = outlines = np.concatenate([_ellipses(loc, tril, radius) for radius in radii])
    else:
        outlines = _densities(df, loc, tril, 1.5 * radii[-1])
        shaded = np.concatenate([_closed(_densities(df, loc, tril, radius)) for radius in radii])
    # Gaps between the outlines make them one line, with one colour and one entry in a legend.
    joined = np.pad(outlines, ((0, 0), (0, 1), (0, 0)), constant_values=np.nan).reshape(-1, 2)
    (line,) = ax.plot(*joined.T, **style)
    for region in shaded if fill else ():
        ax.fill(*region.T, color=line.get_color(), alpha=0.12, linewidth=0)
    return ax


def posterior_ellipses(
    key: Array,
    model: Model,
    x: ArrayLike | None = None,
    *,
    coordinates: Coordinates | None = None,
    probability: float = 0.95,
    num_draws: int = 50,
    labels: Labels | None = None,
    ax: Axes | None = None,
    **style: Any,
) -> Axes:
    """Draw Gaussians from a prior or posterior, each as an ellipse: their spread is its doubt.

    One coordinate gives density curves. A regression's ellipses are those of its noise, about 0.

    Args:
        key: A JAX random key.
        model: One prior or posterior.
        x: Rows (N, D) to show; for a regression, residuals.
        coordinates: One or two columns; by default the first two.
        probability: The mass of each Gaussian inside its ellipse.
        num_draws: How many Gaussians.
        labels: The names of all D columns; by default those of `x`.
        ax: Where to draw; by default in a new figure.
        **style: For the `LineCollection`: `color`, `alpha`, `label` and so on.
    """
    check_one_model("model", model)
    check_probability("probability", probability)
    check_count("num_draws", num_draws)
    chosen, names, rows = _view(model.dim, x, coordinates, labels)
    loc, root = _draw_gaussians(key, model, num_draws)
    loc, tril = loc[:, chosen], _marginal_tril(root, chosen)
    df = np.full(num_draws, np.inf)
    radius = _radius(probability, df, len(chosen))
    if len(chosen) == 2:
        outlines = _ellipses(loc, tril, radius)
    else:
        outlines = _densities(df, loc, tril, 1.5 * radius)
    ax = _draw_rows(axes(ax), rows, names)
    lines = LineCollection(list(outlines), alpha=0.25, linewidth=0.8)
    lines.set(**style)
    ax.add_collection(lines)
    ax.autoscale_view()
    return ax


def _draw_gaussians(key: Array, model: Any, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Means (count, D), and roots R (count, D, D) of covariances R R^T."""
    shape = (count, model.dim)
    if isinstance(model, KnownPrecision):
        root = np.linalg.inv(on_host("precision", model.precision_tril)).T
        mean = on_host("mean", model.sample(key, count)["mean"])
        return mean, np.broadcast_to(root, (*shape, model.dim))
    # Factors, because a weak prior's draws are often singular once multiplied out.
    root_key, mean_key = jax.random.split(key)
    root = on_host("covariance", model.covariance.sample_tril(root_key, count))
    mean = np.broadcast_to(on_host("mean", getattr(model, "mean", 0)), shape)
    if isinstance(model, NormalWishart):
        noise = np.asarray(jax.random.normal(mean_key, (*shape, 1)))
        mean = mean + (root @ noise)[..., 0] / np.sqrt(float(model.mean_count))
    return mean, root


def _view(
    dim: int, x: ArrayLike | None, coordinates: Coordinates | None, labels: Labels | None
) -> tuple[list[int], list[str], np.ndarray]:
    """The numbers and names of the chosen coordinates, and the rows in them."""
    rows = np.asarray(as_rows("x", as_array("x", [] if x is None else x), dim), np.float64)
    names = column_names(labels, dim, x)
    chosen = positions(range(min(dim, 2)) if coordinates is None else coordinates, names)
    if len(chosen) not in (1, 2):
        raise ValueError(f"coordinates must be one or two columns, got {coordinates!r}")
    rows = rows.reshape(-1, dim)[:, chosen]
    return chosen, [names[i] for i in chosen], rows[np.isfinite(rows).all(1)]


def _draw_rows(ax: Axes, rows: np.ndarray, names: list[str]) -> Axes:
    """Show the rows and name the axes. A later layer without names keeps the earlier ones."""
    if not ax.get_xlabel() or not re.fullmatch(r"x\d+", names[0]):
        ax.set(xlabel=names[0], ylabel=names[1] if len(names) == 2 else "density")
    if len(rows) and len(names) == 2:
        size = np.clip(2000 / len(rows), 2, 12)
        ax.scatter(
            rows[:, 0], rows[:, 1], s=size, color="0.25", alpha=0.7, linewidths=0, zorder=1.5
        )
    elif len(rows):
        ax.hist(rows[:, 0], bins="sqrt", density=True, color="0.8")
    return ax


def _marginal_tril(root: np.ndarray, chosen: list[int]) -> np.ndarray:
    """A square root of the chosen block of `root @ root.T`."""
    return np.linalg.qr(root[:, chosen].mT).R.mT


def _radius(probability: float, df: np.ndarray, dim: int) -> np.ndarray:
    """The Mahalanobis distance that encloses `probability`."""
    finite = np.minimum(df, 1e9)  # SciPy's F distribution does not take inf
    return np.sqrt(dim * stats.f.ppf(probability, dim, finite))


def _ellipses(loc: np.ndarray, tril: np.ndarray, radius: np.ndarray) -> np.ndarray:
    """Closed curves (K, points, 2)."""
    angle = np.linspace(0, 2 * np.pi, _POINTS)
    circle = np.stack([np.cos(angle), np.sin(angle)], -1)
    return loc[:, None] + radius[:, None, None] * circle @ tril.mT


def _densities(df: np.ndarray, loc: np.ndarray, tril: np.ndarray, radius: np.ndarray) -> np.ndarray:
    """Density curves (K, points, 2), with their points closest where heavy tails leave a spike."""
    z = np.sinh(np.arcsinh(radius)[:, None] * np.linspace(-1, 1, _POINTS))
    scale = np.abs(tril[:, 0])
    return np.stack([loc + scale * z, stats.t.pdf(z, df[:, None]) / scale], -1)


def _closed(curves: np.ndarray) -> np.ndarray:
    """The areas under curves."""
    return np.concatenate([curves, curves[:, [-1, 0]] * [1, 0]], 1)
