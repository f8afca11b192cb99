"""A variational Gaussian mixture of a photograph's colours, beside scikit-learn's."""

import functools
import time
import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax.scipy.special import digamma, gammaln
from matplotlib import pyplot as plt
from sklearn.datasets import load_sample_image
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import BayesianGaussianMixture

import jaxwishart as jw
from experiments import common
from jaxwishart import plots

COMPONENTS = 8
CONCENTRATION = 1.0  # of the Dirichlet prior on the mixing weights


@functools.partial(jax.jit, static_argnames="steps")
def fit(prior, x, shares, steps):
    """Coordinate ascent from `shares` (K, N), each component's responsibility for each row."""

    def step(shares, _):
        components = jw.update(prior, x, weights=shares)
        alpha = CONCENTRATION + shares.sum(1)
        log_weights = digamma(alpha) - digamma(alpha.sum())
        scores = components.expected_log_likelihood(x) + log_weights[:, None]
        total = jax.nn.logsumexp(scores, axis=0)
        divergence = jw.kl_divergence(components, prior).sum() + dirichlet_kl(alpha, log_weights)
        return jnp.exp(scores - total), (components, total.sum() - divergence)

    shares, (history, bounds) = jax.lax.scan(step, shares, length=steps + 1)
    return jax.tree.map(lambda leaf: leaf[-1], history), shares, bounds


def dirichlet_kl(alpha, log_weights):
    prior = jnp.full_like(alpha, CONCENTRATION)
    normalizers = gammaln(alpha.sum()) - gammaln(prior.sum()) + sum(gammaln(prior) - gammaln(alpha))
    return normalizers + ((alpha - prior) * log_weights).sum()


def fit_scikit_learn(prior, x, steps):
    mixture = BayesianGaussianMixture(
        n_components=COMPONENTS,
        weight_concentration_prior_type="dirichlet_distribution",
        weight_concentration_prior=CONCENTRATION,
        mean_prior=np.asarray(prior.mean),
        mean_precision_prior=float(prior.mean_count),
        degrees_of_freedom_prior=float(prior.precision.df),
        covariance_prior=np.asarray(prior.precision.inverse_scale),
        init_params="random_from_data",
        random_state=0,
        max_iter=steps,
        reg_covar=0,
        tol=0,
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # tol is 0
        return mixture.fit(x)


def timed(function):
    start = time.perf_counter()
    return jax.block_until_ready(function()), time.perf_counter() - start


def main(quick=False):
    pixels = load_sample_image("china.jpg").reshape(-1, 3)
    x = pixels[:: 101 if quick else 3].astype(np.float32)
    steps = 10 if quick else 50
    prior = jw.NormalWishart.from_data(x, mean_count=1)
    # The start that scikit-learn makes: each component owns one row.
    seeds = np.random.RandomState(0).choice(len(x), COMPONENTS, replace=False)
    start = (np.arange(len(x)) == seeds[:, None]).astype(np.float32)

    _, first = timed(lambda: fit(prior, x, start, steps))
    (components, shares, bounds), ours = timed(lambda: fit(prior, x, start, steps))
    rival, single = timed(lambda: fit_scikit_learn(prior, x, steps))
    exact, double = timed(lambda: fit_scikit_learn(prior, x.astype(float), steps))

    def row(means, covariances, shares, seconds):
        errors = np.linalg.norm(covariances - exact.covariances_, axis=(1, 2))
        return {
            "means": np.abs(means - exact.means_).max(),
            "covariances (relative)": max(errors / np.linalg.norm(exact.covariances_, axis=(1, 2))),
            "responsibilities": np.abs(shares - exact.predict_proba(x.astype(float))).max(),
            "seconds": seconds,
        }

    covariances = np.linalg.inv(components.precision.mean())
    rows = {
        "jaxwishart, float32": row(
            np.asarray(components.mean), covariances, np.asarray(shares).T, ours
        ),
        "scikit-learn, float32": row(
            rival.means_, rival.covariances_, rival.predict_proba(x), single
        ),
        "scikit-learn, float64": {"seconds": double},
    }
    table = pd.DataFrame(rows).T
    title = f"{len(x)} pixels, {steps} steps: largest differences from scikit-learn in float64"
    common.show(title, table, digits=6)
    print(f"Speed-up {min(single, double) / ours:.1f}x. First call, with compiling: {first:.1f} s.")

    figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.8))
    shown = x[:: len(x) // 2500]
    left.scatter(shown[:, 0], shown[:, 2], c=shown / 255, s=6, linewidths=0)
    plots.predictive_regions(
        components, labels=["red", "green", "blue"], coordinates=["red", "blue"],
        probabilities=0.9, fill=False, ax=left, color="C3", lw=1.2,
    )  # fmt: skip
    left.set(title="Pixels, and each component's 90% region", facecolor="0.8")
    right.plot(np.asarray(bounds)[1:] / len(x))
    right.set(title="Evidence lower bound", xlabel="step", ylabel="nats a pixel")
    common.save(figure, "mixture.png")
    return table, bounds


if __name__ == "__main__":
    common.run(main)
