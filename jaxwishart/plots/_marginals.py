"""A sampler's draws of one number, against its exact marginal density."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy import stats

from jaxwishart import KnownPrecision, Model, NormalWishart
from jaxwishart._base.arrays import ArrayLike
from jaxwishart._base.shapes import check_shape, check_type
from jaxwishart.plots._arguments import (
    Coordinates,
    Labels,
    axes,
    check_count,
    check_one_model,
    choose_entry,
    on_host,
    with_defaults,
)

_TAIL = 0.002  # the mass left out of the picture on each side
_NODES = (np.arange(1000) + 0.5) / 1000

# A distribution function, and the ends of the range worth drawing.
Marginal = tuple[Callable[[np.ndarray], np.ndarray], ArrayLike]


def marginal(
    posterior: Model,
    draws: Mapping[str, ArrayLike],
    name: str | None = None,
    index: Coordinates | None = None,
    *,
    labels: Labels | None = None,
    bins: int = 40,
    ax: Axes | None = None,
    **style: Any,
) -> Axes:
    """Draw a histogram of one entry of an unknown, under that entry's exact density.

    Args:
        posterior: One model, which gives the exact density.
        draws: Arrays by the unknowns' names, with any leading axes, such as a report's `draws`.
        name: `"precision"`, `"mean"` or `"coef"`; by default the precision, if it is unknown.
        index: A column for `"mean"`, two for `"precision"`, or an input's number and a column for
            `"coef"`; by default the first entry.
        labels: The names of all D columns.
        bins: How many bars.
        ax: Where to draw; by default in a new figure.
        **style: For the exact density, as in `Axes.plot`.
    """
    check_one_model("posterior", posterior)
    check_type("draws", draws, Mapping, "a dict of arrays, such as report.draws")
    shapes = posterior._unknowns
    name = list(shapes)[-1] if name is None else name
    if name not in shapes or name not in draws:
        raise ValueError(
            f"{name!r} must be one of the unknowns {list(shapes)} and of the draws {list(draws)}"
        )
    check_count("bins", bins)
    entry, title = choose_entry(name, shapes[name], index, labels)
    values: Any = on_host(name, draws[name])
    check_shape(f"draws[{name!r}]", values, *shapes[name])
    values = values[..., *entry].ravel()
    if not values.size or not np.isfinite(values).all():
        raise ValueError(f"draws[{name!r}] must hold at least one draw, and no NaN or inf")

    exact = _precision_entry if name == "precision" else _location_entry
    cdf, ends = exact(posterior, *entry)
    # The range covers both, so that draws from the wrong place show.
    ends = [*ends, *np.quantile(values, [0.05, 0.95])]
    counts, edges = np.histogram(values, bins, (min(ends), max(ends)))
    grid = np.linspace(min(ends), max(ends), 201)

    ax = axes(ax)
    ax.stairs(counts / len(values) / np.diff(edges), edges, fill=True, color="0.8", label="draws")
    density = np.diff(cdf(grid)) / np.diff(grid)
    ax.plot((grid[1:] + grid[:-1]) / 2, density, **with_defaults(style, label="exact"))
    ax.set(xlabel=title, ylabel="density")
    return ax


def _precision_entry(model: Any, i: int, j: int) -> Marginal:
    """`a U + b V` for independent chi-squares, with `a, b = (W_ij +- sqrt(W_ii W_jj)) / 2`.

    The term with the smaller coefficient is averaged out over its quantiles. On the diagonal that
    coefficient is 0. The closed form's Bessel function would overflow at a large df.
    """
    root = np.linalg.inv(on_host("precision", model.precision.inverse_scale_tril))
    w = root[:, [i, j]].T @ root[:, [i, j]]
    spread = np.copysign(np.sqrt(w[0, 0] * w[1, 1]), w[0, 1])
    a, b = (w[0, 1] + spread) / 2, (w[0, 1] - spread) / 2
    chi2 = stats.chi2(float(model.precision.df))
    quantiles = chi2.ppf(_NODES)
    below = chi2.cdf if a > 0 else chi2.sf
    ends = np.quantile(a * quantiles[:, None] + b * quantiles[5::10], [_TAIL, 1 - _TAIL])
    return lambda value: below((value[:, None] - b * quantiles) / a).mean(1), ends


def _location_entry(model: Any, *entry: int) -> Marginal:
    """A Student-t for an entry of the mean or the coefficients; normal for a known precision."""
    if isinstance(model, KnownPrecision):
        scale = _inverse_root_diagonal(model.mean_precision_tril)[entry]
        law = stats.norm(on_host("mean", model.mean)[entry], scale)
    else:
        if isinstance(model, NormalWishart):
            loc, stretch = model.mean, float(model.mean_count) ** -0.5
        else:
            loc, stretch = model.coef, _inverse_root_diagonal(model.coef_precision_tril)[entry[0]]
        df = float(model.precision.df) - model.dim + 1
        row = on_host("precision", model.precision.inverse_scale_tril)[entry[-1]]
        law = stats.t(df, on_host("loc", loc)[entry], stretch * np.linalg.norm(row) / df**0.5)
    # With heavy tails, the usual range would squeeze the body into one bar.
    low, median, high = law.ppf([_TAIL, 0.5, 0.75])
    reach = min(median - low, 10 * (high - median))
    return law.cdf, (median - reach, median + reach)


def _inverse_root_diagonal(tril: ArrayLike) -> np.ndarray:
    """`sqrt(diag(inv(L L^T)))`."""
    return np.linalg.norm(np.linalg.inv(on_host("precision", tril)), axis=0)
