"""A weak prior in the data's own units."""

import jax.numpy as jnp
from jax import Array, lax

from jaxwishart._conjugate.data import condense
from jaxwishart._conjugate.regression import Regression
from jaxwishart._conjugate.summary import Summary
from jaxwishart._numerics.factor import Factor
from jaxwishart._numerics.growth import add_rows
from jaxwishart._numerics.refine import gram_factor
from jaxwishart._numerics.triangular import diagonal

_RIDGE = 1e-3  # the root of a weight in rows: just enough to make the least-squares fit unique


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
    # The first constant input is an intercept: it is held only through the fit at the mean input.
    constant = (variance[:p] == 0) & (mean[:p] != 0)
    intercept = constant & (jnp.cumsum(constant) == 1)
    typical = gram_factor(
        jnp.vstack([mean[None, :p], jnp.diag(jnp.where(intercept, 0, spread[:p]))])
    )
    ridge = Factor(jnp.zeros_like(scatter[:p, p:]), _RIDGE * typical, _RIDGE * jnp.diag(spread[p:]))
    rows = Regression(df, ridge, jnp.zeros_like(mean[p:])).rows(condense(summary))

    def refit(last: Factor, _: None) -> tuple[Factor, None]:
        return add_rows(ridge._replace(coef=last.coef), rows).factor, None

    # The second ridge is centred on the first fit, so that it pulls against nothing.
    fit, _ = lax.scan(refit, ridge, length=2)

    enough = n > p + 1
    residual = jnp.sqrt(jnp.square(fit.tril).sum(1) / jnp.where(enough, n - p, 1))
    noise = jnp.where(enough & (variance[p:] > 0), residual, spread[p:])
    seen = Factor.without_inputs(fit.input_tril).as_rows(1 / n)
    inputs = add_rows(Factor.without_inputs(typical), seen).factor.tril
    return Factor(fit.coef, jnp.sqrt(coef_count) * inputs, noise_factor(noise, df))


def _spread(variance: Array, level: Array) -> Array:
    """A constant column has only its level for a unit, and a column of zeros not even that."""
    constant = variance <= 0
    fallback = jnp.where(level == 0, 1, jnp.abs(level))
    return jnp.where(constant, fallback, jnp.sqrt(jnp.where(constant, 1, variance)))
