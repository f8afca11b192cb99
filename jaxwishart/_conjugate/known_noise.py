"""An unknown mean under a known precision: the one model without a Wishart.

x ~ N(mu, inv(T T^T)),   mu ~ N(m, inv(K K^T)).
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxwishart._conjugate.data import Data, heaviest_row
from jaxwishart._numerics.deviance import deviance_between
from jaxwishart._numerics.distance import squared_distance
from jaxwishart._numerics.factor import Factor, Rows
from jaxwishart._numerics.growth import add_rows, blend, shrinkage
from jaxwishart._numerics.growth_score import score_growth
from jaxwishart._numerics.products import dot, matmul, total
from jaxwishart._numerics.refine import gram_factor
from jaxwishart._numerics.special import LOG_2PI
from jaxwishart._numerics.triangular import identity_like, invert, log_det, solve, solve_transposed


class Location(NamedTuple):
    """One prior or posterior, without batch axes."""

    mean: Array  # m
    mean_tril: Array  # K
    tril: Array  # T

    @property
    def factor(self) -> Factor:
        return Factor.without_inputs(self.mean_tril)


def update(prior: Location, data: Data) -> Location:
    """The posterior. It reads only the count and the mean of the data."""
    return given(prior, data.total_weight, functools.partial(_sum_about, data))


def evidence(prior: Location, data: Data) -> Array:
    """N (log det T - D/2 log(2 pi)) - log(det K' / det K) - misfit / 2.

    The misfit is the least sum of squares when `T^T x` is regressed on the inputs `T^T`, with the
    mean as the coefficients. So both terms come from adding that regression's rows to a factor.
    """
    dim, n = len(prior.mean), data.total_weight
    # The centre stays in two parts: XLA may round their sum differently in each place that uses it.
    origin = heaviest_row(data)
    step = lax.stop_gradient(_sum_about(data, origin) / jnp.where(n > 0, n, 1))
    z = dot(data.x - data.ones * origin[None] - data.ones * step[None], prior.tril).T
    weighted = Rows(data.ones, data.x, data.weights).weigh(z)
    sums, squares = dot(weighted, data.ones), (weighted * z).sum(keepdims=True)
    gram = jnp.block([[n * identity_like(prior.tril), sums], [sums.T, squares]])
    rows = Rows(jnp.pad(prior.tril.T, ((0, 1), (0, 0))), identity_like(gram)[:, dim:], gram)
    base = Factor((prior.mean - origin - step)[:, None], prior.mean_tril, jnp.ones_like(squares))
    return n * (log_det(prior.tril) - dim / 2 * LOG_2PI) - score_growth(_penalty, base, rows)


def _penalty(pivots: Array, input_logs: Array, logs: Array) -> Array:
    return (total(input_logs) + (pivots[0] - 1) * (pivots[0] + 1)) / 2


def downdate(posterior: Location, data: Data) -> tuple[Location, Array]:
    """The posterior without the rows, and how much that has magnified earlier rounding."""
    weights = Rows(data.ones, data.x, data.weights).negated().weights
    result = update(posterior, data._replace(weights=weights, total_weight=-data.total_weight))
    old, new = (
        matmul(jnp.abs(s.mean), jnp.abs(result.mean_tril)).max() for s in (posterior, result)
    )
    return result, shrinkage(posterior.factor, result.factor) * (1 + 8 * old) / (1 + new)


def forget(posterior: Location, prior: Location, kept: Array) -> Location:
    """The mean's precision, and that times the mean, move toward the prior's."""
    tril = add_rows(*blend(prior.factor, posterior.factor, kept, 1 - kept)).factor.tril
    pull = (1 - kept) * _times(prior.mean_tril, prior.mean - posterior.mean)
    return Location(posterior.mean + _over(tril, pull), tril, posterior.tril)


def predictive_tril(model: Location) -> Array:
    """The predictive is a Gaussian whose covariance is the noise's plus the mean's."""
    return gram_factor(jnp.vstack([invert(model.tril), invert(model.mean_tril)]))


def expected_log_likelihood(model: Location, x: Array) -> Array:
    """The density at the mean, less half the trace of the precision times the mean's covariance."""
    covariance_tril, one = gram_factor(invert(model.tril)), jnp.ones((), x.dtype)
    q, overshoot = jax.vmap(lambda x: squared_distance(covariance_tril, x, model.mean, one))(x)
    spread = jnp.square(solve(model.mean_tril, model.tril)).sum()
    return log_det(model.tril) - (len(model.mean) * LOG_2PI + spread + q * overshoot) / 2


def log_prob(model: Location, mean: Array) -> Array:
    """The Gaussian density of the mean."""
    z = matmul(mean - model.mean, model.mean_tril)
    return log_det(model.mean_tril) - (len(z) * LOG_2PI + (z * z).sum()) / 2


def kl_divergence(p: Location, q: Location) -> Array:
    """Between the two Gaussians of the mean."""
    one = jnp.ones((), p.mean.dtype)
    gap = jnp.square(matmul(p.mean - q.mean, q.mean_tril)).sum()
    return (deviance_between(p.mean_tril, q.mean_tril, one, one) + gap) / 2


def given(prior: Location, count: Array, sum_about: Callable[[Array], Array]) -> Location:
    """K' K'^T = K K^T + N T T^T, and the mode, where `sum_about(at)` sums the rows less `at`.

    One Newton step is exact on paper. The second removes the rounding of a long first step.
    """
    grown = add_rows(prior.factor, Factor.without_inputs(prior.tril).as_rows(count))
    mean = prior.mean
    for _ in range(2):
        mean += _over(grown.factor.tril, _pull(prior, mean, sum_about(mean)))
    return Location(mean, grown.factor.tril, prior.tril)


def _sum_about(data: Data, at: Array) -> Array:
    rows = Rows(data.ones, data.x - data.ones * at[None], data.weights)
    return matmul(rows.weigh(rows.values.T), data.ones[:, 0])


def _pull(prior: Location, at: Array, sum_: Array) -> Array:
    """The gradient of the log posterior."""
    return _times(prior.tril, sum_) - _times(prior.mean_tril, at - prior.mean)


def _times(tril: Array, vector: Array) -> Array:
    return matmul(tril, matmul(vector, tril))


def _over(tril: Array, vector: Array) -> Array:
    return solve_transposed(tril, solve(tril, vector))
