"""Scores for single rows under a known precision. The data enter through a count and a sum."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxwishart._base.broadcast import batched
from jaxwishart._conjugate.data import typical_row
from jaxwishart._conjugate.known_noise import Location, forget, given, predictive_tril
from jaxwishart._distributions import student_math
from jaxwishart._numerics.axes import principal_axes
from jaxwishart._numerics.discount import decay, earlier_sums, geometric_sum
from jaxwishart._numerics.products import dot, total
from jaxwishart._numerics.special import LOG_2PI
from jaxwishart._numerics.triangular import log_det, solve

_FEW = 8  # rows that do not repay a decomposition


def leave_one_out(prior: Location, x: Array) -> Array:
    """Every held-out posterior has the same precision, so one factor serves them all."""
    origin = typical_row(x)
    centred, others = x - origin[None], jnp.asarray(max(len(x) - 1, 0), x.dtype)
    prior, whole = _about(prior, origin), centred.sum(0)
    return jax.vmap(lambda row: _score(prior, others, whole - row, row))(centred)


def sequential_update(
    prior: Location, start: Location | None, x: Array, discount: Array | None
) -> tuple[Location, Array]:
    """Counts and sums are cumulative, so no row has to wait for the one before."""
    origin = typical_row(x[:5])  # a later shift in level must not cost the early scores digits
    rate = jnp.ones((), x.dtype) if discount is None else discount
    time = jnp.arange(len(x) + 1, dtype=x.dtype)
    centred, counts = x - origin[None], geometric_sum(rate, time)
    sums = earlier_sums(jnp.pad(centred, ((0, 1), (0, 0))), rate)

    def before(time: Array) -> Location:
        if start is None or discount is None:
            return _about(prior if start is None else start, origin)
        return _about(forget(start, prior, decay(discount, time)[0]), origin)

    seen = counts[:-1], sums[:-1], centred
    if len(x) > _FEW and (start is None or discount is None):
        scores = _from_one_prior(before(time[0]), *seen)
    else:
        scores = _by_factors(before, time[:-1], *seen)
    return _about(_given_sum(before(time[-1]), counts[-1], sums[-1]), -origin), scores


@jax.custom_jvp
def _from_one_prior(prior: Location, counts: Array, sums: Array, rows: Array) -> Array:
    """O(D^2) a row, in the coordinates where the noise is I and the prior's precision diagonal."""
    axes, strengths, poor = principal_axes(solve(prior.tril, prior.mean_tril))
    basis = dot(prior.tril, axes)

    def by_axes(count: Array, sum_: Array, row: Array) -> Array:
        precision = strengths + count
        mean = (strengths * dot(prior.mean, basis) + dot(sum_, basis)) / precision
        misfit = jnp.square(dot(row, basis) - mean) / (1 + 1 / precision)
        return log_det(prior.tril) - total(LOG_2PI + jnp.log1p(1 / precision) + misfit) / 2

    seen = counts, sums, rows
    return lax.cond(poor, functools.partial(_unchanging, prior), jax.vmap(by_axes), *seen)


@_from_one_prior.defjvp
def _from_one_prior_jvp(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    return jax.jvp(_unchanging, primals, tangents)


def _unchanging(prior: Location, counts: Array, sums: Array, rows: Array) -> Array:
    return _by_factors(lambda _: prior, jnp.zeros_like(counts), counts, sums, rows)


def _by_factors(
    prior_at: Callable[[Array], Location], time: Array, counts: Array, sums: Array, rows: Array
) -> Array:
    """O(D^3) a row, at any conditioning, and for a prior that changes with time."""

    @batched(0, 0, 1, 1, 2, chunk_bytes=2**20)
    def each(time: Array, count: Array, sum_: Array, row: Array, _size_of_a_state: Array) -> Array:
        return _score(prior_at(time), count, sum_, row)

    return each(time, counts, sums, rows, jnp.eye(rows.shape[1], dtype=rows.dtype))


def _about(model: Location, origin: Array) -> Location:
    return model._replace(mean=model.mean - origin)


def _given_sum(prior: Location, count: Array, sum_: Array) -> Location:
    return given(prior, count, lambda at: sum_ - count * at)


def _score(prior: Location, count: Array, sum_: Array, row: Array) -> Array:
    model = _given_sum(prior, count, sum_)
    df, one = jnp.full((), jnp.inf, row.dtype), jnp.ones((), row.dtype)
    return student_math.log_prob(df, model.mean, predictive_tril(model), one, row)
