"""NumPyro: put the conjugate block in a larger model, or test a sampler against it."""

from jaxwishart.mcmc._calibrate import Calibration, calibrate
from jaxwishart.mcmc._compare import compare
from jaxwishart.mcmc._cross_check import cross_check
from jaxwishart.mcmc._distributions import Collapsed, as_numpyro
from jaxwishart.mcmc._gibbs import gibbs_fn
from jaxwishart.mcmc._model import model
from jaxwishart.mcmc._report import Report

__all__ = [
    "Calibration",
    "Collapsed",
    "Report",
    "as_numpyro",
    "calibrate",
    "compare",
    "cross_check",
    "gibbs_fn",
    "model",
]
