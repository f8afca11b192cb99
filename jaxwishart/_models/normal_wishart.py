"""A Gaussian with an unknown mean and an unknown precision."""

from typing import ClassVar, Self, final

import jax.numpy as jnp
from jax import Array

from jaxwishart._base.arrays import ArrayLike, as_array
from jaxwishart._base.broadcast import batched
from jaxwishart._base.calls import checked
from jaxwishart._base.checks import check_finite, check_positive, check_wishart_df
from jaxwishart._base.shapes import check_shape
from jaxwishart._conjugate import weak_prior
from jaxwishart._conjugate.regression import Regression
from jaxwishart._conjugate.summary import Summary
from jaxwishart._distributions.wishart import Wishart
from jaxwishart._models.observations import check_not_empty, summary_for_prior
from jaxwishart._models.wishart_model import WishartModel, as_wishart, default_df
from jaxwishart._numerics.factor import Factor


@final
class NormalWishart(WishartModel):
    """Rows `x ~ N(mu, inv(Lambda))` with `mu ~ N(mean, inv(mean_count * Lambda))`.

    The unknowns are `"mean"` and `"precision"`.

    Args:
        mean: The expected value of mu (..., D).
        mean_count: How many rows that expectation is worth; above 0.
        precision: The distribution of Lambda.
    """

    mean: Array
    mean_count: Array
    _ranks: ClassVar = {"mean": 1, "mean_count": 0, "precision": 0}

    def __init__(self, *, mean: ArrayLike, mean_count: ArrayLike, precision: Wishart) -> None:
        fields = as_array("mean", mean), as_array("mean_count", mean_count), as_wishart(precision)
        self._become(self._of(*fields)._validated())

    @classmethod
    def from_data(
        cls,
        x: ArrayLike | Summary,
        *,
        weights: ArrayLike | None = None,
        df: ArrayLike | None = None,
        mean_count: ArrayLike = 0.01,
    ) -> Self:
        """A weak prior in the units of `x`: uncorrelated columns with their means and variances.

        Args:
            x: Rows (..., N, D), or their summary. A flat array is one column.
            weights: Row weights (..., N).
            df: D + 2 by default, which gives the prior covariance the weight of one row.
            mean_count: The weight of the prior mean, in rows.
        """
        summary = summary_for_prior(x, None, weights, flat_is_row=False)
        count = as_array("mean_count", mean_count)
        return cls._from_summary(summary, count, default_df(df, summary.dim))

    @classmethod
    @checked
    def _from_summary(cls, summary: Summary, mean_count: Array, df: Array) -> Self:
        summary = check_not_empty(summary, (cls.__name__, summary.dim, 0))
        mean_count = check_positive("mean_count", mean_count)
        return _weak(summary, mean_count, check_wishart_df(df, summary.dim))

    @checked
    def _validated(self) -> Self:
        check_shape("mean", self.mean, self.dim)
        return self._of(
            check_finite("mean", self.mean, 1),
            check_positive("mean_count", self.mean_count),
            self._validated_precision(mean=self.mean.shape[:-1], mean_count=self.mean_count.shape),
        )

    @property
    def _unknowns(self) -> dict[str, tuple[int, ...]]:
        return {"mean": (self.dim,), "precision": (self.dim, self.dim)}

    def _core(self) -> Regression:
        input_tril = jnp.sqrt(self.mean_count)[None, None]
        factor = Factor(self.mean[None], input_tril, self.precision.inverse_scale_tril)
        return Regression(self.precision.df, factor, jnp.zeros_like(self.mean))

    def _from_core(self, core: Regression, added: Array | None = None) -> Self:
        # Adding keeps a whole count whole, where squaring its root would not.
        count = core.factor.input_tril[0, 0] ** 2 if added is None else self.mean_count + added
        return self._of(core.factor.coef[0], count, core.precision)

    def _name_coef(self, coef: Array) -> dict[str, Array]:
        return {"mean": coef[..., 0, :]}

    def _read_coef(self, value: dict[str, Array]) -> Array:
        return value["mean"][..., None, :]


@batched(0, 0, 0)
def _weak(summary: Summary, mean_count: Array, df: Array) -> NormalWishart:
    tril = weak_prior.noise_factor(weak_prior.about_own_mean(summary), df)
    return NormalWishart._of(summary.mean, mean_count, Wishart._of(df, tril))._spoiled_together()
