"""A network trained through a Bayesian head, then shown a few examples of digits it never saw."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
from matplotlib import pyplot as plt
from scipy.special import log_softmax
from sklearn.datasets import load_digits
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import jaxwishart as jw
from experiments import common

WAYS, QUERIES, TRAINING_SHOTS, CHANNELS = 5, 10, 10, 16


def bayesian_head(params, support, queries):
    """Class log densities (..., WAYS) of queries (..., D), from examples (WAYS, shots, D)."""
    dim = support.shape[-1]
    strength, level, mean_count = jnp.exp(params["head"])
    precision = jw.Wishart.from_covariance(level * jnp.eye(dim), df=dim + strength)
    prior = jw.NormalWishart(mean=support.mean((0, 1)), mean_count=mean_count, precision=precision)
    return jw.predictive(jw.update(prior, support)).log_prob(queries[..., None, :])


def nearest_mean_head(params, support, queries):
    distances = jnp.square(queries[..., None, :] - support.mean(1)).sum(-1)
    return -distances / (2 * jnp.exp(params["head"][1]))


def embed(params, images):
    """Features (..., D) of images (..., 8, 8): one convolution, pooling and a linear map."""
    padded = jnp.pad(images, [(0, 0)] * (images.ndim - 2) + [(1, 1)] * 2)
    patches = jnp.stack([padded[..., i : i + 8, j : j + 8] for i in range(3) for j in range(3)], -1)
    hidden = jax.nn.relu(
        jnp.matmul(patches, params["filters"], precision="highest") + params["bias"]
    )
    pooled = hidden.reshape(*images.shape[:-2], 4, 2, 4, 2, CHANNELS).mean((-4, -2))
    return jnp.matmul(pooled.reshape(*images.shape[:-2], -1), params["output"], precision="highest")


def log_probabilities(head, params, episode):
    """Class log probabilities (WAYS, QUERIES, WAYS) for the last images of each class."""
    features = embed(params, episode)
    return jax.nn.log_softmax(head(params, features[:, :-QUERIES], features[:, -QUERIES:]))


def train(head, episodes, dim):
    rng = np.random.default_rng(0)
    params = {
        "filters": rng.normal(0, 0.5, (9, CHANNELS)),
        "bias": np.zeros(CHANNELS),
        "output": rng.normal(0, 0.1, (16 * CHANNELS, dim)),
        "head": np.log([10, 0.1, 1]),
    }
    optimizer = optax.adam(optax.cosine_decay_schedule(0.01, len(episodes)))

    def loss(params, episode):
        return -log_probabilities(head, params, episode).diagonal(axis1=0, axis2=2).mean()

    def step(carry, episode):
        params, state = carry
        value, gradient = jax.value_and_grad(loss)(params, episode)
        updates, state = optimizer.update(gradient, state)
        return (optax.apply_updates(params, updates), state), value

    (params, _), losses = jax.lax.scan(step, (params, optimizer.init(params)), episodes)
    return params, np.asarray(losses)


def shrinkage_lda(episode):
    x = np.asarray(episode, float).reshape(WAYS, episode.shape[1], -1)
    labels = np.repeat(range(WAYS), x.shape[1] - QUERIES)
    lda = LinearDiscriminantAnalysis(solver="lsqr", shrinkage="auto")
    lda.fit(np.concatenate(x[:, :-QUERIES]), labels)
    scores = lda.decision_function(np.concatenate(x[:, -QUERIES:]))
    return log_softmax(scores, -1).reshape(WAYS, QUERIES, WAYS)


def draw_episodes(rng, classes, count, shots):
    """Images (count, WAYS, shots + QUERIES, 8, 8) from random classes."""
    chosen = [rng.choice(len(classes), WAYS, replace=False) for _ in range(count)]
    size = shots + QUERIES
    return np.array([[rng.choice(classes[c], size, replace=False) for c in cs] for cs in chosen])


def main(quick=False):
    digits = load_digits()
    images = [digits.images[digits.target == d].astype(np.float32) / 16 for d in range(10)]
    # Each turn and mirror image of the digits 0 to 4 counts as a class: 40 to train on.
    turned = [np.rot90(x, turns, (1, 2)) for x in images[:5] for turns in range(4)]
    seen, unseen = turned + [x[:, ::-1] for x in turned], images[5:]
    rng = np.random.default_rng(0)
    steps, dim, tests, shot_counts = (800, 4, 10, [10]) if quick else (2000, 16, 200, [3, 10, 30])

    episodes = draw_episodes(rng, seen, steps, TRAINING_SHOTS)
    heads = {"nearest-mean head": nearest_mean_head, "Bayesian head": bayesian_head}
    trained = {name: train(head, episodes, dim) for name, head in heads.items()}
    params = trained["Bayesian head"][0]
    methods = {
        "shrinkage LDA on pixels": shrinkage_lda,
        "shrinkage LDA on learned features": lambda e: shrinkage_lda(jax.jit(embed)(params, e)),
    } | {
        name: jax.jit(functools.partial(log_probabilities, head, trained[name][0]))
        for name, head in heads.items()
    }

    rows = {}
    for shots in shot_counts:
        episodes = draw_episodes(rng, unseen, tests, shots)
        for name, method in methods.items():
            log_p = np.array([method(episode) for episode in episodes])
            accuracy = pd.Series((log_p.argmax(-1) == np.arange(WAYS)[:, None]).mean((1, 2)))
            loss = pd.Series(-log_p.diagonal(axis1=1, axis2=3).mean((1, 2)))
            rows[shots, name] = accuracy.mean(), accuracy.sem(), loss.mean(), loss.sem()
    table = pd.DataFrame(rows, ["accuracy", "accuracy se", "log-loss", "log-loss se"]).T
    common.show("The digits 5 to 9, by examples per class", table)

    figure, axes = plt.subplots(1, 2, figsize=(9, 3.4))
    for ax, measure in zip(axes, ["accuracy", "log-loss"], strict=True):
        for name, rows in table.groupby(level=1, sort=False):
            ax.errorbar(shot_counts, rows[measure], 2 * rows[f"{measure} se"], fmt="o-", label=name)
        ax.set(title=f"Unseen digits: {measure}", xlabel="examples per class", xticks=shot_counts)
    axes[1].set_yscale("log")
    axes[0].legend()
    common.save(figure, "classifier.png")
    return table, trained["Bayesian head"][1]


if __name__ == "__main__":
    common.run(main)
