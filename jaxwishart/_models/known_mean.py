"""A Gaussian with a known mean and an unknown precision."""

from typing import ClassVar, Self, final

import jax.numpy as jnp
from jax import Array

from jaxwishart._base.arrays import ArrayLike, as_array
from jaxwishart._base.broadcast import batched
from jaxwishart._base.calls import checked
from jaxwishart._base.checks import check_finite, check_wishart_df
from jaxwishart._base.shapes import check_shape
from jaxwishart._conjugate import weak_prior
from jaxwishart._conjugate.regression import Regression
from jaxwishart._conjugate.summary import Summary
from jaxwishart._distributions.wishart import Wishart
from jaxwishart._models.observations import check_not_empty, summary_for_prior
from jaxwishart._models.wishart_model import WishartModel, as_wishart, default_df
from jaxwishart._numerics.factor import Factor


@final
class KnownMean(WishartModel):
    """Rows `x ~ N(mean, inv(Lambda))` with `Lambda ~ precision`. The unknown is `"precision"`.

    Args:
        mean: The known mean (..., D).
        precision: The distribution of Lambda.

    Examples:
        >>> import jaxwishart as jw
        >>> x = [[0.012, 0.010], [-0.020, -0.015], [0.004, 0.009]]
        >>> posterior = jw.update(jw.KnownMean.from_data(x, mean=0), x)
        >>> print(posterior.precision.df)
        7.0
    """

    mean: Array
    _ranks: ClassVar = {"mean": 1, "precision": 0}

    def __init__(self, *, mean: ArrayLike, precision: Wishart) -> None:
        self._become(self._of(as_array("mean", mean), as_wishart(precision))._validated())

    @classmethod
    def from_data(
        cls,
        x: ArrayLike | Summary,
        *,
        mean: ArrayLike,
        weights: ArrayLike | None = None,
        df: ArrayLike | None = None,
    ) -> Self:
        """A weak prior in the units of `x`: uncorrelated columns with their own mean squares.

        Args:
            x: Rows (..., N, D), or their summary. They set only the scale.
            mean: The known mean (..., D), or one number for every column.
            weights: Row weights (..., N).
            df: D + 2 by default, which gives the prior the weight of one row.
        """
        mean = as_array("mean", mean)
        summary = summary_for_prior(x, None, weights, flat_is_row=jnp.shape(mean)[-1:] > (1,))
        return cls._from_summary(summary, mean, default_df(df, summary.dim))

    @classmethod
    @checked
    def _from_summary(cls, summary: Summary, mean: Array, df: Array) -> Self:
        mean = mean if mean.ndim else jnp.full(summary.dim, mean)
        check_shape("mean", mean, summary.dim)
        summary = check_not_empty(summary, (cls.__name__, summary.dim, 0))
        return _weak(summary, check_finite("mean", mean, 1), check_wishart_df(df, summary.dim))

    @checked
    def _validated(self) -> Self:
        check_shape("mean", self.mean, self.dim)
        precision = self._validated_precision(mean=self.mean.shape[:-1])
        return self._of(check_finite("mean", self.mean, 1), precision)

    @property
    def _unknowns(self) -> dict[str, tuple[int, ...]]:
        return {"precision": (self.dim, self.dim)}

    def _core(self) -> Regression:
        factor = Factor.without_inputs(self.precision.inverse_scale_tril)
        return Regression(self.precision.df, factor, self.mean)

    def _from_core(self, core: Regression, added: Array | None = None) -> Self:
        return self._of(core.offset, core.precision)

    def _name_coef(self, coef: Array) -> dict[str, Array]:
        return {}

    def _read_coef(self, value: dict[str, Array]) -> Array:
        return jnp.zeros((0, self.dim), self.dtype)


@batched(0, 1, 0)
def _weak(summary: Summary, mean: Array, df: Array) -> KnownMean:
    tril = weak_prior.noise_factor(weak_prior.about_mean(summary, mean), df)
    return KnownMean._of(mean, Wishart._of(df, tril))._spoiled_together()
