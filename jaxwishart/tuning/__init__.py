"""Choose a prior's parameters by gradient: empirical Bayes, or any differentiable score."""

from jaxwishart.tuning._tune import Tuned, tune
from jaxwishart.tuning._unconstrain import unconstrain

__all__ = ["Tuned", "tune", "unconstrain"]
