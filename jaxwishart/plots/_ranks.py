"""The ranks of simulation-based calibration."""

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from scipy import stats

from jaxwishart.plots._arguments import (
    Coordinates,
    Labels,
    axes,
    check_count,
    check_probability,
    choose_entry,
    with_defaults,
)

if TYPE_CHECKING:
    from jaxwishart.mcmc import Calibration


def calibration_ranks(
    calibration: "Calibration",
    name: str = "log_likelihood",
    index: Coordinates | None = None,
    *,
    labels: Labels | None = None,
    bins: int = 16,
    probability: float = 0.95,
    ax: Axes | None = None,
    **style: Any,
) -> Axes:
    """Draw a histogram of the truth's ranks, over the band in which a right sampler stays.

    A slope is a bias. A U shape is a posterior too narrow, and a hump one too wide.

    Args:
        calibration: The result of `mcmc.calibrate`.
        name: A key of its `ranks`: an unknown, `"log_likelihood"` or `"log_det"`.
        index: The entry of an unknown, as in `marginal`; by default the first.
        labels: The names of all D columns.
        bins: The most bars.
        probability: The least chance that all the bars of uniform ranks end inside the band.
        ax: Where to draw; by default in a new figure.
        **style: For the histogram, as in `Axes.stairs`.
    """
    if not hasattr(calibration, "ranks"):
        raise TypeError(
            f"calibration must be the result of mcmc.calibrate, got {type(calibration).__name__}"
        )
    if name not in calibration.ranks:
        raise ValueError(f"name must be one of {list(calibration.ranks)}, got {name!r}")
    check_count("bins", bins)
    check_probability("probability", probability)
    ranks, possible = np.asarray(calibration.ranks[name]), calibration.num_draws + 1
    entry, title = choose_entry(name, ranks.shape[1:], index, labels)

    # Each bar holds whole ranks. Dividing by how many keeps unequal bars level.
    edges = np.linspace(0, possible, min(bins, possible) + 1).round() - 0.5
    shares = np.diff(edges) / possible
    expected = len(ranks) * shares
    counts, _ = np.histogram(np.moveaxis(ranks, 0, -1)[*entry], edges)
    low, high = stats.binom.interval(1 - (1 - probability) / len(shares), len(ranks), shares)

    ax = axes(ax)
    ax.stairs(high / expected, edges, baseline=low / expected, fill=True, color="0.88", zorder=0)
    ax.axhline(1, color="0.5", linewidth=0.8)
    ax.stairs(counts / expected, edges, **with_defaults(style, baseline=None, linewidth=2))
    ax.set(xlabel=f"rank of {title}", ylabel="frequency, relative to uniform")
    ax.update_datalim([(0, 0)])
    ax.autoscale_view()
    return ax
