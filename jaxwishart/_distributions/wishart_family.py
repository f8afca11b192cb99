"""What the Wishart and its inverse share: one density, written around the mean precision.

Both store `df` and the lower factor L of inv(W). With a = df / 2 and M = L^T Lambda L / df, whose
mean is the identity, the density of X (the precision Lambda, or its inverse) is

    log p(X) = -a (tr M - log det M - D) - (D + 1) / 2 log det X + c(a),
    c(a) = D a (log a - 1) - log Gamma_D(a) = D (D + 1) / 4 log a + r(a).

Unlike the usual form, no term grows in proportion to df, so nothing large cancels.
"""

import abc
from typing import Self

import jax.numpy as jnp
from jax import Array

from jaxwishart._base.arrays import ArrayLike, as_array, as_shape
from jaxwishart._base.broadcast import batched, common_batch
from jaxwishart._base.calls import checked, compiled
from jaxwishart._base.checks import (
    check_finite,
    check_wishart_df,
    explain_value,
    is_symmetric,
    poison,
)
from jaxwishart._base.shapes import check_shape
from jaxwishart._base.value import Value
from jaxwishart._distributions.matrices import factor_argument, from_factor
from jaxwishart._numerics import streams
from jaxwishart._numerics.deviance import deviance, deviance_between, log_ratio_and_excess
from jaxwishart._numerics.gamma import log_unit_gamma
from jaxwishart._numerics.normals import normals_below
from jaxwishart._numerics.special import multigamma_remainder, multigamma_remainder_slope
from jaxwishart._numerics.triangular import log_det


class WishartFamily(Value, abc.ABC):
    """A distribution over positive definite D x D matrices."""

    df: Array

    @property
    @abc.abstractmethod
    def _tril(self) -> Array:
        """L, the lower factor of inv(W)."""

    @abc.abstractmethod
    def _factor_value(self, value: Array) -> tuple[Array, Array]:
        """`cholesky_or_identity(value)`, with the factor in the form that `_root` takes."""

    @abc.abstractmethod
    def _root(self, factor: Array) -> Array:
        """A triangular root of df M."""

    @abc.abstractmethod
    def _tril_from_noise(self, noise: Array) -> Array:
        """The lower factor of a draw, from a Bartlett factor."""

    @abc.abstractmethod
    def mean_log_det(self) -> Array:
        """The expected log determinant."""

    @property
    def dim(self) -> int:
        """D, the size of the matrices."""
        return self._tril.shape[-1]

    def log_prob(self, value: ArrayLike) -> Array:
        """The log density of matrices (..., D, D); `-inf` unless symmetric positive definite."""
        return self._checked_log_prob(as_array("value", value))

    def sample(self, key: Array, shape: int | tuple[int, ...] = ()) -> Array:
        """Draw matrices `shape + batch_shape + (D, D)`, differentiable in every parameter.

        With `df` within about 1 of D - 1, draws are often singular in floating point.
        """
        return self._sample(key, as_shape(shape))

    def sample_tril(self, key: Array, shape: int | tuple[int, ...] = ()) -> Array:
        """The lower Cholesky factors of the draws that `sample` gives for the same key."""
        return self._sample_tril(key, as_shape(shape))

    @compiled
    @batched(0)
    def entropy(self) -> Array:
        """The differential entropy: `a c'(a) - c(a) + (D + 1) / 2 E[log det X]`."""
        a, dim = self.df / 2, self.dim
        bounded = a * multigamma_remainder_slope(dim, a) - multigamma_remainder(dim, a)
        return (dim + 1) / 2 * (self.mean_log_det() + dim / 2 * (1 - jnp.log(a))) + bounded

    @classmethod
    @checked
    def _build(cls, name: str, df: Array, matrix: Array) -> Self:
        tril = factor_argument(name, matrix, inverted=cls._inverts(name))
        common_batch(**{"df": [df.shape], name: [tril.shape[:-2]]})
        return cls._of(check_wishart_df(df, tril.shape[-1]), tril)

    @staticmethod
    def _inverts(name: str) -> bool:
        """Whether this constructor argument is W rather than its inverse."""
        return False

    @checked
    def _checked_log_prob(self, value: Array) -> Array:
        check_shape("value", value, self.dim, self.dim)
        explain_value("the distribution", self)
        return self._log_prob(check_finite("value", value, 2))

    @batched(0, 2)
    def _log_prob(self, value: Array) -> Array:
        factor, outside = self._supported_factor(value)
        return self._log_density(factor) + outside

    def _supported_factor(self, value: Array) -> tuple[Array, Array]:
        """The factor of `value` and 0; or, outside the support, a harmless factor and -inf."""
        symmetric = jnp.where(is_symmetric(value), value / 2 + value.T / 2, 0)
        factor, failed = self._factor_value(symmetric)
        outside = jnp.where(failed, -jnp.inf, 0).astype(value.dtype)
        return poison((factor, outside), jnp.isnan(value).any())

    def _log_density(self, factor: Array) -> Array:
        a, dim = self.df / 2, self.dim
        distance = deviance(self._root(factor) / jnp.sqrt(self.df))
        spread = (dim + 1) * (log_det(factor) - dim / 4 * jnp.log(a))
        return multigamma_remainder(dim, a) - spread - a * distance

    def _mean_log_det_precision(self) -> Array:
        """E[log det Lambda] = log det(df W) - c'(a)."""
        a, dim = self.df / 2, self.dim
        slope = dim * (dim + 1) / 4 / a + multigamma_remainder_slope(dim, a)
        return -2 * log_det(self._tril / jnp.sqrt(self.df)) - slope

    def _kl_divergence(self, other: Self) -> Array:
        """b (tr M - log det M - D) + c(a) - c(b) - (a - b) c'(a), with M at this one's mean."""
        a, b, dim = self.df / 2, other.df / 2, self.dim
        log_ratio, excess = log_ratio_and_excess(b, a)
        return (
            b * deviance_between(self._tril, other._tril, a, b)
            + dim * (dim + 1) / 4 * (excess - log_ratio)
            + multigamma_remainder(dim, a, b)
            - (a - b) * multigamma_remainder_slope(dim, a)
        )

    def _where_df_exceeds(self, bound: int, moment: Array) -> Array:
        """`moment`, or NaN where it does not exist."""
        return poison(moment, ~(self.df > bound))

    @checked
    def _sample(self, key: Array, shape: tuple[int, ...]) -> Array:
        return from_factor(self._sample_tril(key, shape))

    @checked
    def _sample_tril(self, key: Array, shape: tuple[int, ...]) -> Array:
        explain_value("the distribution", self)
        noise = _bartlett(key, jnp.broadcast_to(self.df, shape + self.batch_shape), self.dim)
        return self._transform(noise)

    @batched(0, 2)
    def _transform(self, noise: Array) -> Array:
        return self._tril_from_noise(noise)


def _bartlett(key: Array, df: Array, dim: int) -> Array:
    """Lower A with A A^T ~ Wishart(df, I): normals below a diagonal of chi(df - i) variables."""
    chi_key, normal_key = streams.split(key)
    lead = range(df.ndim)
    counts = df[..., None] - jnp.expand_dims(jnp.arange(dim, dtype=df.dtype), lead)
    chi = jnp.sqrt(counts) * jnp.exp(log_unit_gamma(chi_key, counts / 2) / 2)
    return normals_below(normal_key, chi)
