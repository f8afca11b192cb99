"""One chain of NumPyro's NUTS, compiled once for each model type, D and P."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from jax import Array
from numpyro.infer.hmc import hmc
from numpyro.infer.util import constrain_fn, log_density, potential_energy

from jaxwishart.mcmc._coordinates import least_squares
from jaxwishart.mcmc._form import Form
from jaxwishart.mcmc._model import FACTOR, Terms, sample_unknowns


class Rotated(NamedTuple):
    """P + D rows with the Gram matrix, and so the normal likelihood, of `count` rows."""

    inputs: Any
    x: Any
    count: Any


class Chain(NamedTuple):
    """Draws, with what is known of each."""

    sites: dict[str, Array]
    log_ratio: Array  # log joint - claimed log posterior
    diverging: Array


def rotate(
    prior: Form, x: np.ndarray, inputs: np.ndarray | None, weights: np.ndarray | None
) -> Rotated:
    """Rotate the rows by NumPy's QR, so that a step of NUTS costs nothing in N."""
    p = len(prior.coef)
    inputs = np.ones((len(x), p)) if inputs is None else inputs
    weights = np.ones(len(x)) if weights is None else weights
    kept = weights > 0
    rows = np.hstack([inputs, x if p else x - prior.known])[kept] * np.sqrt(weights[kept, None])
    padded = np.vstack([rows, np.zeros((rows.shape[1],) * 2)])  # for N < P + D
    upper = np.asarray(np.linalg.qr(padded, mode="r"))
    return Rotated(upper[:, :p], upper[:, p:], weights.sum())


@functools.partial(jax.jit, static_argnames=("num_warmup", "num_samples"))
def run_chain(
    key: Array, prior: Form, data: Rotated, claim: Form, *, num_warmup: int, num_samples: int
) -> tuple[Chain, Form]:
    """The chain, and the fit that set its coordinates. `claim` is scored, and steers nothing."""
    centre = jnp.zeros_like(data.x[:1]) if prior.name else prior.known[None]
    fit = least_squares(prior, data.inputs, data.x + centre, data.count)
    terms, guess, claimed = Terms.of(prior), Terms.of(fit), Terms.of(claim)
    # Shrunk to a typical row's size, each rotated row stands for this many.
    share = data.count / len(data.x)
    shrink = jnp.where(share > 0, share, 1) ** -0.5

    def joint() -> None:
        rows = sample_unknowns(terms, guess, shrink * data.inputs)
        numpyro.factor("x", share * rows.log_prob(shrink * data.x + centre).sum())

    def claimed_posterior() -> None:
        sample_unknowns(claimed, guess, data.inputs)

    start_key, chain_key = jax.random.split(key)
    init, step = hmc(functools.partial(potential_energy, joint, (), {}), algo="NUTS")
    state = init(
        _dispersed_start(start_key, prior), num_warmup, target_accept_prob=0.9, rng_key=chain_key
    )

    def advance(state: Any, _: None) -> tuple[Any, Chain]:
        state = step(state)
        sites = constrain_fn(joint, (), {}, state.z, return_deterministic=True)
        logs = [log_density(model, (), {}, sites)[0] for model in (joint, claimed_posterior)]
        return state, Chain(sites, logs[0] - logs[1], state.diverging)

    _, chain = jax.lax.scan(advance, state, length=num_warmup + num_samples)
    return jax.tree.map(lambda leaf: leaf[num_warmup:], chain), fit


def _dispersed_start(key: Array, prior: Form) -> dict[str, Array]:
    """Each coordinate up to 3 standard deviations out, so that R-hat has something to see."""
    shapes = prior.shapes
    if shapes.pop("precision", None):
        shapes[FACTOR] = (prior.dim * (prior.dim + 1) // 2,)
    pairs = zip(shapes.items(), jax.random.split(key, len(shapes)), strict=True)
    return {name: jax.random.uniform(k, shape, minval=-3, maxval=3) for (name, shape), k in pairs}
