"""Scores for single rows: held out, one step ahead, or expected under the posterior."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxwishart._conjugate.data import as_given, condense
from jaxwishart._conjugate.regression import Regression, predictive_df, update
from jaxwishart._distributions.student_math import log_density
from jaxwishart._numerics.batching import in_even_parts
from jaxwishart._numerics.deletion import held_out
from jaxwishart._numerics.discount import decay, geometric_sum
from jaxwishart._numerics.distance import squared_distances
from jaxwishart._numerics.factor import Factor, Rows
from jaxwishart._numerics.prefix import running
from jaxwishart._numerics.special import LOG_2PI
from jaxwishart._numerics.surprise import Surprise


def expected_log_likelihood(model: Regression, x: Array, inputs: Array | None) -> Array:
    """(E[log det Lambda] - D log(2 pi) - df q - D h) / 2, for each row."""
    h, q = _distances(model, x, inputs)
    dim = len(model.offset)
    return (model.precision.mean_log_det() - dim * LOG_2PI - model.df * q - dim * h) / 2


def leave_one_out(prior: Regression, x: Array, inputs: Array | None) -> Array:
    """Each row's predictive log density under the posterior of the others."""
    posterior = update(prior, condense(x, inputs))

    def split(indices: Array) -> tuple[Factor, Rows]:
        others = jnp.ones_like(x[:, 0]).at[indices].set(0)
        rest = update(prior, condense(x, inputs, others))
        chosen = as_given(x[indices], None if inputs is None else inputs[indices])
        return rest.factor, prior.rows(chosen)

    surprise = held_out(posterior.factor, *_distances(posterior, x, inputs), split)
    df, dim = prior.df + (len(x) - 1), len(prior.offset)
    return in_even_parts(lambda *s: _log_predictive(df, dim, Surprise(*s)), (0, 0, 0), *surprise)


def sequential_update(
    prior: Regression, start: Regression, x: Array, inputs: Array | None, discount: Array | None
) -> tuple[Regression, Array]:
    """The last posterior, and each row's predictive log density given the rows before it."""
    factor, surprise = running(
        prior.factor, start.factor, prior.rows(as_given(x, inputs)), discount
    )
    time = jnp.arange(len(x) + 1, dtype=x.dtype)
    df = start.df + time
    if discount is not None:
        kept, lost = decay(discount, time)
        df = kept * start.df + lost * prior.df + geometric_sum(discount, time)
    scores = _log_predictive(df[:-1], len(prior.offset), surprise)
    return Regression(df[-1], factor, prior.offset), scores


def _distances(model: Regression, x: Array, inputs: Array | None) -> tuple[Array, Array]:
    """Each row's leverage h (shared, without inputs), and its squared residual q under L L^T."""
    loc, h = model.locate(None) if inputs is None else jax.vmap(model.locate)(inputs)
    q, overshoot = squared_distances(model.factor.tril, x, loc, jnp.ones_like(model.df))
    return h, in_even_parts(jnp.multiply, (0, 0), q, overshoot)


def _log_predictive(df: Array, dim: int, surprise: Surprise) -> Array:
    df = predictive_df(df, dim)
    log_scale = surprise.log_det + dim / 2 * (surprise.input_log - jnp.log(df))
    return log_density(df, dim, log_scale, df * surprise.log)
