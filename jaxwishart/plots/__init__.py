"""Pictures of posteriors and predictives. Each function takes `ax=None` and returns the axes.

Coordinates are chosen by number, or by name where `labels` or a data frame gives the names.
"""

try:
    import matplotlib  # noqa: F401
except ImportError as error:
    raise ImportError(
        "jaxwishart.plots needs matplotlib: pip install 'jaxwishart[plot]'"
    ) from error

from jaxwishart.plots._correlations import correlations
from jaxwishart.plots._ellipses import posterior_ellipses, predictive_regions
from jaxwishart.plots._marginals import marginal
from jaxwishart.plots._ranks import calibration_ranks
from jaxwishart.plots._surface import tuning_surface

__all__ = [
    "calibration_ranks",
    "correlations",
    "marginal",
    "posterior_ellipses",
    "predictive_regions",
    "tuning_surface",
]
