"""Multivariate linear regression with an unknown noise precision."""

from typing import ClassVar, Self, final

import jax.numpy as jnp
from jax import Array

from jaxwishart._base.arrays import ArrayLike, as_array
from jaxwishart._base.broadcast import batched
from jaxwishart._base.calls import checked
from jaxwishart._base.checks import check_finite, check_positive, check_wishart_df
from jaxwishart._base.shapes import check_shape, one_of
from jaxwishart._conjugate import weak_prior
from jaxwishart._conjugate.regression import Regression
from jaxwishart._conjugate.summary import Summary
from jaxwishart._distributions.matrices import factor_argument, from_factor
from jaxwishart._distributions.wishart import Wishart
from jaxwishart._models.observations import check_not_empty, summary_for_prior
from jaxwishart._models.wishart_model import WishartModel, as_wishart, default_df
from jaxwishart._numerics.factor import Factor


@final
class MatrixNormalWishart(WishartModel):
    """Rows `x ~ N(inputs @ B, inv(Lambda))`. The unknowns are `"coef"` (B) and `"precision"`.

    Given Lambda, B is matrix normal with mean `coef`, row covariance `inv(coef_precision)` and
    column covariance `inv(Lambda)`. For an intercept, give `inputs` a column of ones.

    Args:
        coef: The expected value of B (..., P, D).
        coef_precision: Positive definite (..., P, P). An update adds `inputs.T @ inputs` to it.
        coef_precision_tril: Its lower Cholesky factor, instead of `coef_precision`.
        precision: The distribution of Lambda.
    """

    coef: Array
    coef_precision_tril: Array
    _ranks: ClassVar = {"coef": 2, "coef_precision_tril": 2, "precision": 0}

    def __init__(
        self,
        *,
        coef: ArrayLike,
        coef_precision: ArrayLike | None = None,
        coef_precision_tril: ArrayLike | None = None,
        precision: Wishart,
    ) -> None:
        name, matrix = one_of(
            coef_precision=coef_precision, coef_precision_tril=coef_precision_tril
        )
        self._become(self._build(name, as_array("coef", coef), matrix, as_wishart(precision)))

    @classmethod
    def from_data(
        cls,
        x: ArrayLike | Summary,
        *,
        inputs: ArrayLike | None = None,
        weights: ArrayLike | None = None,
        df: ArrayLike | None = None,
        coef_count: ArrayLike = 0.01,
    ) -> Self:
        """A weak prior in the units of `x` and `inputs`, centred on the least-squares fit.

        Args:
            x: Rows (..., N, D), or a summary made with inputs. A flat array is one column.
            inputs: The regressors (..., N, P).
            weights: Row weights (..., N).
            df: D + 2 by default, which gives the prior covariance the weight of one row.
            coef_count: The weight of the prior coefficients, in typical rows.
        """
        summary = summary_for_prior(x, inputs, weights, flat_is_row=False)
        count = as_array("coef_count", coef_count)
        return cls._from_summary(summary, count, default_df(df, summary.dim))

    @property
    def num_inputs(self) -> int:
        """P, the number of columns of `inputs`."""
        return self.coef.shape[-2]

    @property
    def coef_precision(self) -> Array:
        """The precision of each column of B, in units of the noise precision."""
        return from_factor(self.coef_precision_tril)

    @classmethod
    @checked
    def _from_summary(cls, summary: Summary, coef_count: Array, df: Array) -> Self:
        if not summary.num_inputs:
            raise TypeError("MatrixNormalWishart.from_data needs inputs, of shape (..., N, P)")
        summary = check_not_empty(summary, (cls.__name__, summary.dim, summary.num_inputs))
        coef_count = check_positive("coef_count", coef_count)
        return _weak(summary, coef_count, check_wishart_df(df, summary.dim))

    @classmethod
    @checked
    def _build(cls, name: str, coef: Array, matrix: Array, precision: Wishart) -> Self:
        tril = factor_argument(name, matrix)
        check_shape("coef", coef, tril.shape[-1], precision.dim)
        model = cls._of(check_finite("coef", coef, 2), tril, precision)
        model._validated_precision(**{"coef": coef.shape[:-2], name: tril.shape[:-2]})
        return model

    @property
    def _unknowns(self) -> dict[str, tuple[int, ...]]:
        return {"coef": (self.num_inputs, self.dim), "precision": (self.dim, self.dim)}

    def _core(self) -> Regression:
        factor = Factor(self.coef, self.coef_precision_tril, self.precision.inverse_scale_tril)
        return Regression(self.precision.df, factor, jnp.zeros_like(self.coef[0]))

    def _from_core(self, core: Regression, added: Array | None = None) -> Self:
        return self._of(core.factor.coef, core.factor.input_tril, core.precision)

    def _name_coef(self, coef: Array) -> dict[str, Array]:
        return {"coef": coef}

    def _read_coef(self, value: dict[str, Array]) -> Array:
        return value["coef"]


@batched(0, 0, 0)
def _weak(summary: Summary, coef_count: Array, df: Array) -> MatrixNormalWishart:
    coef, input_tril, tril = weak_prior.about_fit(summary, df, coef_count)
    return MatrixNormalWishart._of(coef, input_tril, Wishart._of(df, tril))._spoiled_together()
