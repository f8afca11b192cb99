"""The Wishart distribution over precision matrices, and the inverse Wishart over covariances."""

from typing import ClassVar, Self, final

import jax.numpy as jnp
from jax import Array

from jaxwishart._base.arrays import ArrayLike, as_array
from jaxwishart._base.broadcast import batched
from jaxwishart._base.calls import compiled
from jaxwishart._base.shapes import one_of
from jaxwishart._distributions.matrices import from_factor, inverse_from_factor
from jaxwishart._distributions.wishart_family import WishartFamily
from jaxwishart._numerics.normals import times_draw
from jaxwishart._numerics.products import matmul
from jaxwishart._numerics.refine import gram_factor
from jaxwishart._numerics.triangular import cholesky_or_identity, diagonal, invert, solve


@final
class Wishart(WishartFamily):
    """The Wishart distribution, with mean `df * scale`.

    `p(X)` is proportional to `det(X)^((df - D - 1)/2) exp(-tr(inv(scale) X) / 2)`.

    Args:
        df: Degrees of freedom: any real number above D - 1.
        scale: W, positive definite (..., D, D), as in `scipy.stats.wishart`.
        inverse_scale: inv(W), instead of `scale`. An update adds the data's scatter to it.
        inverse_scale_tril: The lower Cholesky factor of inv(W), instead of either.

    Examples:
        >>> import jaxwishart as jw
        >>> print(jw.Wishart(df=4, scale=[[1.0, 0.5], [0.5, 2.0]]).mean().round(3))
        [[4. 2.]
         [2. 8.]]
    """

    inverse_scale_tril: Array
    _ranks: ClassVar = {"df": 0, "inverse_scale_tril": 2}

    def __init__(
        self,
        *,
        df: ArrayLike,
        scale: ArrayLike | None = None,
        inverse_scale: ArrayLike | None = None,
        inverse_scale_tril: ArrayLike | None = None,
    ) -> None:
        name, matrix = one_of(
            scale=scale, inverse_scale=inverse_scale, inverse_scale_tril=inverse_scale_tril
        )
        self._become(self._build(name, as_array("df", df), matrix))

    @classmethod
    def from_covariance(cls, covariance: ArrayLike, *, df: ArrayLike) -> Self:
        """The Wishart whose mean is `inv(covariance)`. A larger `df` holds it more firmly."""
        unscaled = cls._build("covariance", as_array("df", df), as_array("covariance", covariance))
        return unscaled._times_df()

    @property
    def scale(self) -> Array:
        """W."""
        return inverse_from_factor(self.inverse_scale_tril)

    @property
    def inverse_scale(self) -> Array:
        """inv(W)."""
        return from_factor(self.inverse_scale_tril)

    def inverse(self) -> "InverseWishart":
        """The distribution of the inverse of a draw."""
        return InverseWishart._of(self.df, self.inverse_scale_tril)

    @compiled
    @batched(0)
    def mean(self) -> Array:
        """`df W`."""
        return self.df * self.scale

    @compiled
    @batched(0)
    def mode(self) -> Array:
        """`(df - D - 1) W`; NaN for df < D + 1, where the density is unbounded."""
        return (
            jnp.where(self.df >= self.dim + 1, 1, jnp.nan) * (self.df - self.dim - 1) * self.scale
        )

    @compiled
    @batched(0)
    def variance(self) -> Array:
        """The variance of each entry: `df (W_ij^2 + W_ii W_jj)`."""
        w = self.scale
        return self.df * w * w + jnp.outer(self.df * diagonal(w), diagonal(w))

    @compiled
    @batched(0)
    def mean_log_det(self) -> Array:
        """`E[log det X] = digamma_D(df / 2) + log det(2 W)`."""
        return self._mean_log_det_precision()

    @batched(0)
    def _times_df(self) -> Self:
        return self._of(self.df, jnp.sqrt(self.df) * self._tril)

    @staticmethod
    def _inverts(name: str) -> bool:
        return name == "scale"

    @property
    def _tril(self) -> Array:
        return self.inverse_scale_tril

    def _factor_value(self, value: Array) -> tuple[Array, Array]:
        tril, failed = cholesky_or_identity(value[::-1, ::-1])
        return tril[::-1, ::-1], failed

    def _root(self, factor: Array) -> Array:
        return matmul(self._tril.T, factor)

    def _tril_from_noise(self, noise: Array) -> Array:
        return times_draw(gram_factor(invert(self._tril)), noise)


@final
class InverseWishart(WishartFamily):
    """The distribution of `inv(X)` for `X ~ Wishart(df, inv(scale))`.

    `p(S)` is proportional to `det(S)^(-(df + D + 1)/2) exp(-tr(scale inv(S)) / 2)`.

    Args:
        df: Degrees of freedom: any real number above D - 1.
        scale: Psi, positive definite (..., D, D), as in `scipy.stats.invwishart`.
        scale_tril: Its lower Cholesky factor, instead of `scale`.
    """

    scale_tril: Array
    _ranks: ClassVar = {"df": 0, "scale_tril": 2}

    def __init__(
        self, *, df: ArrayLike, scale: ArrayLike | None = None, scale_tril: ArrayLike | None = None
    ) -> None:
        name, matrix = one_of(scale=scale, scale_tril=scale_tril)
        self._become(self._build(name, as_array("df", df), matrix))

    @property
    def scale(self) -> Array:
        """Psi."""
        return from_factor(self.scale_tril)

    def inverse(self) -> Wishart:
        """The distribution of the inverse of a draw."""
        return Wishart._of(self.df, self.scale_tril)

    @compiled
    @batched(0)
    def mean(self) -> Array:
        """`Psi / (df - D - 1)`; NaN for df <= D + 1."""
        return self._where_df_exceeds(self.dim + 1, self.scale / (self.df - self.dim - 1))

    @compiled
    @batched(0)
    def mode(self) -> Array:
        """`Psi / (df + D + 1)`."""
        return self.scale / (self.df + self.dim + 1)

    @compiled
    @batched(0)
    def variance(self) -> Array:
        """The variance of each entry; NaN for df <= D + 3.

        With mean m and k = df - D, it is `((k + 1) m_ij^2 + (k - 1) m_ii m_jj) / (k (k - 3))`.
        """
        m, k = self.mean(), self.df - self.dim
        spread = (1 + 1 / k) * m * m + (1 - 1 / k) * jnp.outer(diagonal(m), diagonal(m))
        return self._where_df_exceeds(self.dim + 3, spread / (k - 3))

    @compiled
    @batched(0)
    def mean_log_det(self) -> Array:
        """`E[log det S] = log det(Psi / 2) - digamma_D(df / 2)`."""
        return -self._mean_log_det_precision()

    @property
    def _tril(self) -> Array:
        return self.scale_tril

    def _factor_value(self, value: Array) -> tuple[Array, Array]:
        return cholesky_or_identity(value)

    def _root(self, factor: Array) -> Array:
        return solve(factor, self._tril)

    def _tril_from_noise(self, noise: Array) -> Array:
        # Reversed, the Bartlett factor is upper triangular, and its inverse transpose lower.
        return matmul(self._tril, invert(noise.T[::-1, ::-1]))
