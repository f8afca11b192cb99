"""NumPyro: put the conjugate block in a larger model, or test a sampler against it."""

from jaxwishart.mcmc._compare import compare
from jaxwishart.mcmc._cross_check import cross_check
from jaxwishart.mcmc._model import model
from jaxwishart.mcmc._report import Report

__all__ = ["Report", "compare", "cross_check", "model"]
