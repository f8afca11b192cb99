"""Exact Bayesian inference of a Gaussian's precision matrix, in JAX.

The submodules `mcmc` (NumPyro), `tuning` (optax) and `plots` (matplotlib) are imported on request.
"""

from jaxwishart._conjugate.summary import Summary
from jaxwishart._distributions.student_t import StudentT
from jaxwishart._distributions.wishart import InverseWishart, Wishart
from jaxwishart._inference.bayes import log_marginal_likelihood, predictive, update
from jaxwishart._inference.chunks import summarize_chunks
from jaxwishart._inference.divergence import kl_divergence
from jaxwishart._inference.scoring import leave_one_out, sequential_update
from jaxwishart._inference.summaries import merge, summarize
from jaxwishart._inference.windows import downdate, forget
from jaxwishart._models.known_mean import KnownMean
from jaxwishart._models.known_precision import KnownPrecision
from jaxwishart._models.matrix_normal_wishart import MatrixNormalWishart
from jaxwishart._models.model import Model
from jaxwishart._models.normal_wishart import NormalWishart

__all__ = [
    "InverseWishart",
    "KnownMean",
    "KnownPrecision",
    "MatrixNormalWishart",
    "Model",
    "NormalWishart",
    "StudentT",
    "Summary",
    "Wishart",
    "downdate",
    "forget",
    "kl_divergence",
    "leave_one_out",
    "log_marginal_likelihood",
    "merge",
    "predictive",
    "sequential_update",
    "summarize",
    "summarize_chunks",
    "update",
]
