"""NUTS against the closed form."""

import jax
import numpy as np
from jax import Array

from jaxwishart import Model, log_marginal_likelihood, update
from jaxwishart._base.arrays import ArrayLike, cast, float_type
from jaxwishart._inference.arguments import check_alike
from jaxwishart.mcmc._arguments import check_count, check_single, checked_rows, progress_bar
from jaxwishart.mcmc._compare import MIN_DRAWS, epsilon, judge
from jaxwishart.mcmc._form import Form, form_of, on_host
from jaxwishart.mcmc._model import FACTOR
from jaxwishart.mcmc._nuts import rotate, run_chain
from jaxwishart.mcmc._report import DensityCheck, Report
from jaxwishart.mcmc._whiten import Roots, condition, sensitivity

_EPS64 = float(np.finfo(np.float64).eps)


def cross_check(
    key: Array,
    prior: Model,
    x: ArrayLike,
    *,
    inputs: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    posterior: Model | None = None,
    num_chains: int = 4,
    num_warmup: int = 300,
    num_samples: int = 1000,
    progress: bool | None = None,
) -> Report:
    """Sample the posterior with NUTS, and test a closed form against the draws.

    NUTS runs in float64 on NumPyro's own densities. Besides the tests of `compare`, NumPyro's log
    joint minus the claimed log posterior must equal the evidence at every draw, up to the rounding
    of the claim's floating type. That catches errors too small for any number of draws to show.

    Args:
        key: A JAX random key.
        prior: One of the four models, without batch axes.
        x: Rows (N, D).
        inputs: The regressors (N, P) of a `MatrixNormalWishart`.
        weights: The power (N,) of each row's likelihood.
        posterior: The claim under test; `update(prior, x)` by default.
        num_chains: The number of chains.
        num_warmup: Adaptation steps of each chain.
        num_samples: Draws kept from each chain.
        progress: Whether to show a progress bar; by default, only on a terminal.
    """
    check_count("num_chains", num_chains, 1)
    check_count("num_warmup", num_warmup, 0)
    check_count("num_samples", num_samples, MIN_DRAWS)
    data = checked_rows(prior, x, inputs, weights)
    x, inputs, weights = data = cast(data, float_type((prior, data)))  # as `update` sees them
    if posterior is None:
        posterior = update(prior, x, inputs=inputs, weights=weights)
    check_single("posterior", posterior)
    check_alike(prior=prior, posterior=posterior)
    evidence = log_marginal_likelihood(prior, x, inputs=inputs, weights=weights)

    form, claim = form_of(on_host(prior)), form_of(on_host(posterior))
    rotated = rotate(form, *on_host(data))
    with jax.enable_x64(True), jax.default_matmul_precision("highest"):
        sizes = {"num_warmup": num_warmup, "num_samples": num_samples}
        keys = progress_bar(list(jax.random.split(key, num_chains)), "NUTS", "chain", progress)
        runs = [jax.device_get(run_chain(k, form, rotated, claim, **sizes)) for k in keys]
    chains = jax.tree.map(lambda *leaves: np.stack(leaves), *(chain for chain, _ in runs))

    roots = None if form.df is None else Roots.exactly(chains.sites[FACTOR][..., ::-1, ::-1])
    fields = judge(posterior, {name: chains.sites[name] for name in form.shapes}, roots, _EPS64)
    eps = max(epsilon(posterior.dtype), epsilon(prior.dtype))
    if form.known is not None and not _equal_to_rounding(claim.known, form.known, eps):
        known = "precision" if form.df is None else "mean"
        fields["faults"] += (f"the posterior's known {known} is not the prior's",)
    density = _density_check(chains.log_ratio, evidence, runs[0][1], rotated.count, eps)
    return Report(**fields, density=density, divergences=int(chains.diverging.sum()))


def _equal_to_rounding(claimed: np.ndarray, known: np.ndarray, eps: float) -> bool:
    """Compare two known means, or the matrices of two known precisions' factors."""
    size = np.abs(known)
    if known.ndim == 2:
        spread = np.linalg.norm(known, axis=1)
        claimed, known, size = claimed @ claimed.T, known @ known.T, np.outer(spread, spread)
    return bool((np.abs(claimed - known) <= 64 * eps * size).all())


def _density_check(
    log_ratio: np.ndarray, evidence: Array, fit: Form, count: float, eps: float
) -> DensityCheck:
    """The tolerances come from the fit to the data, so that a claim cannot set its own."""
    bound = sensitivity(fit)
    amplified = 32 * bound.precision + 8 * bound.coef
    size = 1 + (count if fit.df is None else fit.df)
    if fit.df is None:
        amplified += 32 * condition(fit.known)
    # A claim built from a rounded matrix, and not from its factor, feels the condition twice.
    squared = min(2 * eps * np.sqrt(size) * condition(fit.tril) ** 2, 0.01)
    # NumPyro's densities are sums of terms this large, in float64.
    terms = size * (fit.dim * (1 + np.log(size)) + np.abs(np.log(np.diagonal(fit.tril))).sum())
    noise = 1e-9 + _EPS64 * (16 * (terms + abs(float(evidence))) + np.sqrt(size) * amplified)
    tolerance = eps * amplified + squared + noise
    own = epsilon(evidence.dtype) * (32 * abs(float(evidence)) + np.sqrt(size) * amplified)
    values = log_ratio.mean(), log_ratio.std(), tolerance, evidence, tolerance + tolerance**2 + own
    return DensityCheck(*map(float, values))
