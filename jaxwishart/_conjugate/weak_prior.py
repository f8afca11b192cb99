"""A weak prior in the data's own units."""

import jax.numpy as jnp
from jax import Array

from jaxwishart._conjugate.data import condense
from jaxwishart._conjugate.regression import Regression, update
from jaxwishart._conjugate.summary import Summary
from jaxwishart._numerics.factor import Factor
from jaxwishart._numerics.growth import add_rows
from jaxwishart._numerics.triangular import diagonal

_RIDGE = 1e-6  # in rows: just enough to make the least-squares fit unique


def about_mean(summary: Summary, mean: Array) -> Array:
    """Each column's root mean square deviation from `mean`."""
    return _spread(
        diagonal(summary.scatter) / summary.count + jnp.square(summary.mean - mean), mean
    )


def about_own_mean(summary: Summary) -> Array:
    """Each column's standard deviation."""
    return _spread(diagonal(summary.scatter) / summary.count, summary.mean)


def noise_factor(spread: Array, df: Array) -> Array:
    """L for an expected covariance of `diag(spread^2)`, from df = D + 2 up; below, L stays put."""
    extra = df - len(spread) - 1
    return jnp.diag(spread * jnp.sqrt(jnp.where(extra >= 1, extra, 1)))


def about_fit(summary: Summary, df: Array, coef_count: Array) -> Factor:
    """Centred on least squares, with its residual variances and `coef_count` rows' confidence."""
    p, n = summary.num_inputs, summary.count
    mean, scatter = summary._centred()
    variance = diagonal(scatter) / n
    spread = _spread(variance, mean)
    # The first constant input carries the mean of x, so that the ridge does not fight an offset.
    constant = (variance[:p] == 0) & (mean[:p] != 0)
    intercept = constant & (jnp.cumsum(constant) == 1)
    guess = jnp.outer(jnp.where(intercept, 1 / jnp.where(intercept, mean[:p], 1), 0), mean[p:])
    ridge = jnp.diag(spread * _RIDGE**0.5)
    pilot = Regression(df, Factor(guess, ridge[:p, :p], ridge[p:, p:]), jnp.zeros_like(mean[p:]))
    fit = update(pilot, condense(summary))[0].factor

    enough = n > p + 1
    residual = jnp.sqrt(jnp.square(fit.tril).sum(1) / jnp.where(enough, n - p, 1))
    noise = jnp.where(enough & (variance[p:] > 0), residual, spread[p:])
    seen = Factor.without_inputs(fit.input_tril).as_rows(1 / n)
    inputs = add_rows(Factor.without_inputs(jnp.diag(spread[:p])), seen).factor.tril
    return Factor(fit.coef, jnp.sqrt(coef_count) * inputs, noise_factor(noise, df))


def _spread(variance: Array, level: Array) -> Array:
    """A constant column has only its level for a unit, and a column of zeros not even that."""
    constant = variance <= 0
    fallback = jnp.where(level == 0, 1, jnp.abs(level))
    return jnp.where(constant, fallback, jnp.sqrt(jnp.where(constant, 1, variance)))
