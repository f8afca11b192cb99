"""Correlations and partial correlations, with credible intervals."""

from typing import Any

import jax
import numpy as np
from jax import Array
from matplotlib.axes import Axes

from jaxwishart import InverseWishart, Model, Wishart
from jaxwishart.plots._arguments import (
    Coordinates,
    Labels,
    axes,
    check_count,
    check_probability,
    column_names,
    on_host,
    positions,
    with_defaults,
)

_ENTRIES = 2**22  # drawn at once, so that a few columns of a large D take little memory


def correlations(
    key: Array,
    model: Model | Wishart | InverseWishart,
    *,
    partial: bool = False,
    coordinates: Coordinates | None = None,
    probability: float = 0.95,
    num_draws: int = 4000,
    labels: Labels | None = None,
    ax: Axes | None = None,
    **style: Any,
) -> Axes:
    """Draw the median and central interval of the correlation of each pair of columns.

    Args:
        key: A JAX random key: the quantiles are those of exact draws.
        model: One model with an unknown precision, or the distribution of its precision or
            covariance.
        partial: Show each pair's correlation given all other columns, chosen or not.
        coordinates: The columns to pair; by default all.
        probability: The mass of each interval.
        num_draws: How many draws.
        labels: The names of all D columns.
        ax: Where to draw; by default in a new figure.
        **style: As in `Axes.errorbar`: `color`, `label` and so on.
    """
    precision = _precision_of(model)
    check_probability("probability", probability)
    check_count("num_draws", num_draws)
    names = column_names(labels, precision.dim)
    chosen = positions(range(precision.dim) if coordinates is None else coordinates, names)
    if len(chosen) < 2:
        raise ValueError(f"a correlation needs two coordinates, got {len(chosen)}")

    # Cosines between a factor's rows are correlations; for the precision, minus partial ones.
    matrices = precision if partial else precision.inverse()
    size = max(1, min(num_draws, _ENTRIES // precision.dim**2))
    keys = jax.random.split(key, -(-num_draws // size))
    factors = np.concatenate(
        [on_host("draws", matrices.sample_tril(k, size))[:, chosen] for k in keys]
    )[:num_draws]
    factors /= np.linalg.norm(factors, axis=-1, keepdims=True)
    first, second = np.triu_indices(len(chosen), 1)
    values = (-1 if partial else 1) * (factors @ factors.mT)[:, first, second]
    low, median, high = np.quantile(values, 0.5 + probability * np.array([-0.5, 0, 0.5]), axis=0)

    ax = axes(ax)
    rows = np.arange(len(median))
    # A second call on the same axes lands just below the first.
    offset = 0.2 * len(ax.containers)
    style = with_defaults(style, fmt="o", markersize=4)
    ax.errorbar(median, rows + offset, xerr=(median - low, high - median), **style)
    ax.axvline(0, color="0.6", linewidth=0.8, zorder=0)
    pairs = [f"{names[chosen[i]]}, {names[chosen[j]]}" for i, j in zip(first, second, strict=True)]
    ax.set_yticks(rows + offset / 2, pairs)
    kind = "partial correlation" if partial else "correlation"
    ax.set_xlabel(f"{kind}, with {100 * probability:g}% interval")
    ax.set_ylim(len(rows) - 0.5 + offset, -0.5)
    return ax


def _precision_of(model: object) -> Wishart:
    if isinstance(model, InverseWishart):
        model = model.inverse()
    precision = model.precision if isinstance(model, Model) else model  # type: ignore[attr-defined]
    if not isinstance(precision, Wishart):
        raise TypeError(
            "model must have an unknown precision, or be a Wishart or an InverseWishart; "
            f"got {type(model).__name__}"
        )
    if precision.batch_shape:
        raise ValueError(f"model must be one model, got a batch of shape {precision.batch_shape}")
    return precision
