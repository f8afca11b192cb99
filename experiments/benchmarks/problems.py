"""Random models and data for the benchmarks, in JAX's default floating type."""

import jax
import jax.numpy as jnp
import numpy as np

import jaxwishart as jw

MODELS = ("KnownMean", "NormalWishart", "MatrixNormalWishart", "KnownPrecision")
NUM_INPUTS = 3


def draw_size(rng, low, high):
    return int(np.exp(rng.uniform(np.log(low), np.log(high + 1))))


def covariance(rng, dim):
    root = rng.normal(size=(dim, 2 * dim + 2)) * rng.uniform(0.5, 2, (dim, 1))
    return root @ root.T / root.shape[1]


def problem(name, rng, dim, *rows):
    """A prior, correlated rows, and inputs if the model takes them."""
    spread, mean = covariance(rng, dim), rng.normal(size=dim)
    x = jnp.asarray(rng.normal(size=(*rows, dim)) @ np.linalg.cholesky(spread).T + mean)
    precision = jw.Wishart.from_covariance(np.diag(np.diag(spread)), df=dim + 6.5)
    if name == "KnownMean":
        return jw.KnownMean(mean=mean, precision=precision), x, None
    if name == "NormalWishart":
        return jw.NormalWishart(mean=mean, mean_count=1.0, precision=precision), x, None
    if name == "KnownPrecision":
        known = np.linalg.inv(spread)
        return jw.KnownPrecision(mean=mean, mean_precision=np.eye(dim), precision=known), x, None
    coef, count = np.zeros((NUM_INPUTS, dim)), np.eye(NUM_INPUTS)
    prior = jw.MatrixNormalWishart(coef=coef, coef_precision=count, precision=precision)
    return prior, x, jnp.asarray(rng.normal(size=(*rows, NUM_INPUTS)))


def stacked(tree, count):
    return jax.tree.map(lambda leaf: jnp.repeat(leaf[None], count, 0), tree)


def with_inputs(function, **options):
    return lambda prior, x, u: function(prior, x, inputs=u, **options)
