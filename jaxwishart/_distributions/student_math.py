"""The Student-t's formulas, for one distribution and one point.

The scale matrix is `stretch^2 L L^T`. Everything is written in t = 1 / df, so that df = inf is the
Gaussian and derivatives in a large df stay accurate.
"""

import jax
import jax.numpy as jnp
from jax import Array

from jaxwishart._base.broadcast import batched
from jaxwishart._base.checks import all_finite, poison
from jaxwishart._numerics import streams
from jaxwishart._numerics.batching import in_even_parts
from jaxwishart._numerics.distance import squared_distance, squared_distances
from jaxwishart._numerics.gamma import log_unit_gamma
from jaxwishart._numerics.products import matmul
from jaxwishart._numerics.refine import gram_factor
from jaxwishart._numerics.special import LOG_2PI, log_gamma_ratio, scaled_log1p
from jaxwishart._numerics.tails import distance_quantile, distance_tail
from jaxwishart._numerics.triangular import log_det, solve, solve_transposed

_CHUNK_BYTES = 2**20  # a mask per row means a factor per row


def log_density(df: Array, dim: Array | int, log_scale: Array, decay: Array) -> Array:
    """The log density at squared distance q:

        lgamma((df + D)/2) - lgamma(df/2) - D/2 log(df pi) - log_scale - (df + D)/2 log(1 + q/df).

    `log_scale` is half the scale's log determinant, and `decay` is df log(1 + q / df).
    """
    normalizer = log_gamma_ratio(df / 2, dim / 2) - dim / 2 * LOG_2PI - log_scale
    return normalizer - (1 + dim * (1 / df)) / 2 * decay


def log_prob(df: Array, loc: Array, tril: Array, stretch: Array, x: Array) -> Array:
    """The log density, over batch axes."""
    distance = squared_distances(tril, x, loc, stretch)
    return in_even_parts(_at_distances, (0, 2, 0, 0, 0), df, tril, stretch, *distance)


@batched(0, 2, 0, 0, 0)
def _at_distances(df: Array, tril: Array, stretch: Array, q: Array, overshoot: Array) -> Array:
    return _at_distance(df, tril, stretch, q, overshoot, len(tril))


@batched(0, 1, 2, 0, 1, 1, chunk_bytes=_CHUNK_BYTES)
def observed_log_prob(
    df: Array, loc: Array, tril: Array, stretch: Array, x: Array, observed: Array
) -> Array:
    """The marginal density of the observed entries."""
    residual = jnp.where(observed != 0, x - loc, 0)
    factor, count = _observed_factor(tril, observed)
    distance = squared_distance(factor, residual, jnp.zeros_like(loc), stretch)
    return _at_distance(df, factor, stretch, *distance, count)


@batched(0, 1, 2, 0)
def entropy(df: Array, loc: Array, tril: Array, stretch: Array) -> Array:
    """The density's `decay` has mean df (digamma((df + D)/2) - digamma(df/2))."""
    dim, finite = len(tril), jnp.where(jnp.isinf(df), 1, df)
    slope = jax.grad(log_gamma_ratio)(finite / 2, dim / 2)
    decay = dim + jnp.where(jnp.isinf(df), 0, finite * slope)
    value = -log_density(df, dim, log_det(tril) + dim * jnp.log(stretch), decay)
    return poison(value, ~all_finite(loc))


@batched(0, 1, 2, 0, 1)
def tail_probability(df: Array, loc: Array, tril: Array, stretch: Array, x: Array) -> Array:
    q, overshoot = squared_distance(tril, x, loc, stretch)
    return distance_tail(q, df, len(x), jnp.log(overshoot))


@batched(0, 1, 2, 0, 0)
def radius(df: Array, loc: Array, tril: Array, stretch: Array, probability: Array) -> Array:
    return poison(distance_quantile(probability, df, len(loc)), ~all_finite((loc, tril)))


@batched(0, 1, 2, 0, 0)
def interval(
    df: Array, loc: Array, tril: Array, stretch: Array, probability: Array
) -> tuple[Array, Array]:
    half = distance_quantile(probability, df, 1) * stretch * jnp.sqrt(jnp.square(tril).sum(1))
    return loc - half, loc + half


def noise(key: Array, df: Array, dim: int) -> tuple[Array, Array]:
    """Standard normals (..., D), and sqrt(df / chi2(df)) for each entry of `df`."""
    normal_key, chi_key = streams.split(key)
    normals = streams.normals(normal_key, (*df.shape, dim), df.dtype)
    return normals, jnp.exp(-log_unit_gamma(chi_key, df / 2) / 2)


@batched(1, 2, 0, 1, 0)
def transform(loc: Array, tril: Array, stretch: Array, normals: Array, mixing: Array) -> Array:
    return loc + stretch * mixing * matmul(tril, normals)


@batched(0, 1, 2, 0, 1)
def condition(
    df: Array, loc: Array, tril: Array, stretch: Array, values: Array
) -> tuple[Array, Array]:
    """The location and stretch of the last coordinates, given `values` for the first."""
    k = len(values)
    z = solve(tril[:k, :k], values - loc[:k])
    return loc[k:] + matmul(tril[k:, :k], z), _stretch_given(df, stretch, z, k)


@batched(0, 1, 2, 0, 1, 1, 1, 0, chunk_bytes=_CHUNK_BYTES)
def impute(
    df: Array,
    loc: Array,
    tril: Array,
    stretch: Array,
    x: Array,
    observed: Array,
    normals: Array,
    mixing: Array,
) -> Array:
    """Draw all coordinates, then correct the draw by regression on its observed ones (Matheron)."""
    seen = observed != 0
    factor, count = _observed_factor(tril, observed)
    z = solve(factor, jnp.where(seen, x - loc, 0))
    normals *= mixing * _stretch_given(df, stretch, z, count)
    gap = z - solve(factor, jnp.where(seen, matmul(tril, normals), 0))
    draw = loc + matmul(tril, normals + matmul(solve_transposed(factor, gap), tril))
    return poison(jnp.where(seen, x, draw), ~all_finite(z))


@batched(2)
def factor_of_product(matrix: Array) -> Array:
    """The lower factor of `matrix @ matrix.T`."""
    return gram_factor(matrix.T)


@batched(2, 2)
def product(a: Array, b: Array) -> Array:
    return matmul(a, b)


@batched(2, 1, 1)
def affine(matrix: Array, loc: Array, shift: Array) -> Array:
    return matmul(matrix, loc) + shift


@batched(0, 0, 0)
def stretch_for_df(stretch: Array, old: Array, new: Array) -> Array:
    """Keep the covariance, which is the scale over 1 - 2 / df."""
    return stretch * jnp.sqrt((1 - 2 / new) / (1 - 2 / old))


def _at_distance(
    df: Array, tril: Array, stretch: Array, q: Array, overshoot: Array, dim: Array | int
) -> Array:
    gaussian = jnp.isinf(df)
    far = jnp.where(gaussian, q * (overshoot - 1), jnp.where(gaussian, 1, df) * jnp.log(overshoot))
    log_scale = log_det(tril) + dim * jnp.log(stretch)
    return log_density(df, dim, log_scale, scaled_log1p(q, 1 / df) + far)


def _observed_factor(tril: Array, observed: Array) -> tuple[Array, Array]:
    """The factor of L L^T with the identity in each missing row and column, and the count seen."""
    seen = (observed != 0).astype(tril.dtype)
    return gram_factor(jnp.vstack([tril.T * seen[None], jnp.diag(1 - seen)])), seen.sum()


def _stretch_given(df: Array, stretch: Array, z: Array, count: Array | int) -> Array:
    """Seeing k coordinates at squared distance q scales the rest by (df + q) / (df + k)."""
    t = 1 / df
    return jnp.sqrt((stretch * stretch + t * jnp.square(z).sum()) / (1 + t * count))
