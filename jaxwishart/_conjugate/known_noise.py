"""An unknown mean under a known precision: the one model without a Wishart.

x ~ N(mu, inv(T T^T)),   mu ~ N(m, inv(K K^T)).
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxwishart._base.broadcast import batched
from jaxwishart._conjugate.data import Data
from jaxwishart._distributions import student_math
from jaxwishart._numerics.deviance import deviance_between
from jaxwishart._numerics.distance import squared_distance
from jaxwishart._numerics.factor import Factor, Rows
from jaxwishart._numerics.growth import add_rows, blend, shrinkage
from jaxwishart._numerics.products import matmul
from jaxwishart._numerics.refine import gram_factor
from jaxwishart._numerics.special import LOG_2PI, decay, geometric_sum
from jaxwishart._numerics.triangular import invert, log_det, solve, solve_transposed


class Location(NamedTuple):
    """One prior or posterior, without batch axes."""

    mean: Array  # m
    mean_tril: Array  # K
    tril: Array  # T

    @property
    def factor(self) -> Factor:
        return Factor.without_inputs(self.mean_tril)


def update(prior: Location, data: Data) -> tuple[Location, Array]:
    """The posterior, and the log evidence: likelihood times prior over posterior, at its mean."""
    rows = Rows(data.ones, data.x, data.weights)

    def residuals(at: Array) -> Array:
        return (data.x - data.ones * at[None]).T

    def total(at: Array) -> Array:
        return matmul(rows.weigh(residuals(at)), data.ones[:, 0])

    posterior, log_growth = _given(prior, data.total_weight, total)
    at = posterior.mean
    z = matmul(prior.tril.T, residuals(at))
    misfit = (rows.weigh(z) * z).sum() + jnp.square(matmul(at - prior.mean, prior.mean_tril)).sum()
    # The stored mean is rounded: take off what the exact one would gain.
    misfit -= jnp.square(solve(posterior.mean_tril, _pull(prior, at, total(at)))).sum()
    normalizer = log_det(prior.tril) - len(at) / 2 * LOG_2PI
    return posterior, data.total_weight * normalizer - (log_growth + misfit) / 2


def downdate(posterior: Location, data: Data) -> tuple[Location, Array]:
    """The posterior without the rows, and how much that has magnified earlier rounding."""
    weights = Rows(data.ones, data.x, data.weights).negated().weights
    result, _ = update(posterior, data._replace(weights=weights, total_weight=-data.total_weight))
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


def leave_one_out(prior: Location, x: Array) -> Array:
    """Every held-out posterior has the same precision, so one factor serves them all."""
    origin = lax.stop_gradient(x.mean(0))
    centred, others = x - origin[None], jnp.asarray(max(len(x) - 1, 0), x.dtype)
    prior, total = prior._replace(mean=prior.mean - origin), centred.sum(0)
    return jax.vmap(lambda row: _score(_given_sum(prior, others, total - row), row))(centred)


def sequential_update(
    prior: Location, start: Location | None, x: Array, discount: Array | None
) -> tuple[Location, Array]:
    """The data enter through a count and a sum, so no row has to wait for the one before."""
    origin = lax.stop_gradient(x[0]) if len(x) else jnp.zeros_like(prior.mean)
    rate = jnp.ones((), x.dtype) if discount is None else discount
    time = jnp.arange(len(x) + 1, dtype=x.dtype)
    centred = x - origin[None]

    def join(a: tuple[Array, Array], b: tuple[Array, Array]) -> tuple[Array, Array]:
        return a[0] + b[0], a[1] * decay(rate, b[0])[0] + b[1]

    terms = jnp.pad(centred, ((1, 0), (0, 0)))
    _, totals = lax.associative_scan(join, (jnp.ones_like(terms[:, :1]), terms))

    def state(time: Array, total: Array) -> Location:
        before = prior if start is None else start
        if start is not None and discount is not None:
            before = forget(start, prior, decay(rate, time)[0])
        before = before._replace(mean=before.mean - origin)
        return _given_sum(before, geometric_sum(rate, time), total)

    @batched(0, 1, 1, 2, chunk_bytes=2**20)
    def scores(time: Array, total: Array, row: Array, _size_of_a_state: Array) -> Array:
        return _score(state(time, total), row)

    end = state(time[-1], totals[-1])
    return end._replace(mean=end.mean + origin), scores(time[:-1], totals[:-1], centred, prior.tril)


def log_prob(model: Location, mean: Array) -> Array:
    """The Gaussian density of the mean."""
    z = matmul(mean - model.mean, model.mean_tril)
    return log_det(model.mean_tril) - (len(z) * LOG_2PI + (z * z).sum()) / 2


def kl_divergence(p: Location, q: Location) -> Array:
    """Between the two Gaussians of the mean."""
    one = jnp.ones((), p.mean.dtype)
    gap = jnp.square(matmul(p.mean - q.mean, q.mean_tril)).sum()
    return (deviance_between(p.mean_tril, q.mean_tril, one, one) + gap) / 2


def _given(
    prior: Location, count: Array, total: Callable[[Array], Array]
) -> tuple[Location, Array]:
    """K' K'^T = K K^T + N T T^T, and the mode, where `total(at)` sums the rows less `at`.

    One Newton step is exact on paper. The second removes the rounding of a long first step.
    """
    grown = add_rows(prior.factor, Factor.without_inputs(prior.tril).as_rows(count))
    mean = prior.mean
    for _ in range(2):
        mean += _over(grown.factor.tril, _pull(prior, mean, total(mean)))
    return Location(mean, grown.factor.tril, prior.tril), grown.logs.sum()


def _given_sum(prior: Location, count: Array, total: Array) -> Location:
    return _given(prior, count, lambda at: total - count * at)[0]


def _pull(prior: Location, at: Array, total: Array) -> Array:
    """The gradient of the log posterior."""
    return _times(prior.tril, total) - _times(prior.mean_tril, at - prior.mean)


def _score(model: Location, row: Array) -> Array:
    df, one = jnp.full((), jnp.inf, row.dtype), jnp.ones((), row.dtype)
    return student_math.log_prob(df, model.mean, predictive_tril(model), one, row)


def _times(tril: Array, vector: Array) -> Array:
    return matmul(tril, matmul(vector, tril))


def _over(tril: Array, vector: Array) -> Array:
    return solve_transposed(tril, solve(tril, vector))
