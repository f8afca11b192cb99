"""The update, the evidence and the predictive of all three Wishart models.

    x = offset + inputs @ coef + noise,   noise ~ N(0, inv(Lambda)),
    Lambda ~ Wishart(df, inv(L L^T)),     coef | Lambda ~ MatrixNormal(B, inv(K K^T), inv(Lambda)).

A known mean is P = 0 with an offset, an unknown mean is P = 1 with a constant input, and regression
is general P. `Factor(B, K, L)` is the Cholesky factor of a Gram matrix of `[inputs, x]`, so Bayes'
rule adds the data's rows to it.
"""

import math
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxwishart._conjugate.data import Data
from jaxwishart._distributions.wishart import Wishart
from jaxwishart._numerics.factor import Factor, Rows
from jaxwishart._numerics.growth import add_rows, blend, shrinkage
from jaxwishart._numerics.growth_score import score_growth
from jaxwishart._numerics.products import matmul, total
from jaxwishart._numerics.special import multigamma_remainder
from jaxwishart._numerics.triangular import solve


class Regression(NamedTuple):
    """One prior or posterior, without batch axes."""

    df: Array
    factor: Factor
    offset: Array

    @property
    def precision(self) -> Wishart:
        return Wishart._of(self.df, self.factor.tril)

    def rows(self, data: Data) -> Rows:
        """The data as this model regresses it."""
        inputs = data.ones[:, : len(self.factor.coef)] if data.inputs is None else data.inputs
        return Rows(inputs, data.x - data.ones * self.offset[None], data.weights)

    def locate(self, inputs: Array | None) -> tuple[Array, Array]:
        """For one input u: the mean `offset + u B`, and the leverage `h = |inv(K) u|^2`."""
        coef, input_tril, _ = self.factor
        u = jnp.ones_like(coef[:, 0]) if inputs is None else inputs
        return self.offset + matmul(u, coef), jnp.square(solve(input_tril, u)).sum()


def update(prior: Regression, data: Data) -> Regression:
    """The posterior: df' = df + N, and `L' L'^T` gains the scatter of the residuals."""
    factor = add_rows(prior.factor, prior.rows(data)).factor
    return Regression(prior.df + data.total_weight, factor, prior.offset)


def evidence(prior: Regression, data: Data) -> Array:
    """The log evidence. With a = df / 2, A = L L^T, and primes for the posterior, it is

    -N D/2 log(pi) + log Gamma_D(a') - log Gamma_D(a)
    - a' log det A' + a log det A - D/2 log(det K' K'^T / det K K^T).
    """
    base = (
        prior.factor if len(prior.factor.coef) else prior.factor._replace(coef=prior.offset[None])
    )
    rows = Rows(data.ones if data.inputs is None else data.inputs, data.x, data.weights)
    return score_growth(_evidence, base, rows, prior.df, data.total_weight)


def _evidence(pivots: Array, input_logs: Array, logs: Array, df: Array, n: Array) -> Array:
    """Stirling's formula has been cancelled against the determinants (see `wishart_family`)."""
    dim, a, a_new = len(pivots), df / 2, (df + n) / 2
    log_df_ratio = jnp.log1p(n / df)
    log_spread = total(jnp.log(pivots / jnp.sqrt(a_new)))
    fit = -n * (log_spread + dim / 2 * (1 + math.log(math.pi)))
    conflict = a * (total(logs) - dim * log_df_ratio)
    narrowing = dim * (dim + 1) / 4 * log_df_ratio + multigamma_remainder(dim, a_new, a)
    return fit - conflict - narrowing - dim / 2 * total(input_logs)


def downdate(posterior: Regression, data: Data) -> tuple[Regression, Array]:
    """The posterior without the rows, and how much that has magnified earlier rounding."""
    factor = add_rows(posterior.factor, posterior.rows(data).negated()).factor
    df = posterior.df - data.total_weight
    magnified = jnp.where(
        df > len(posterior.offset) - 1, shrinkage(posterior.factor, factor), jnp.nan
    )
    return Regression(df, factor, posterior.offset), magnified


def forget(posterior: Regression, prior: Regression, kept: Array) -> Regression:
    """The natural parameters move from the posterior's toward the prior's."""
    factor = add_rows(*blend(prior.factor, posterior.factor, kept, 1 - kept)).factor
    return Regression((1 - kept) * prior.df + kept * posterior.df, factor, posterior.offset)


def predictive_df(df: Array, dim: int) -> Array:
    """The predictive is a Student-t with this df, and scale `(1 + h) L L^T / (df - D + 1)`."""
    return df - (dim - 1)
