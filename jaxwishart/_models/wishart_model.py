"""The three models with a Wishart precision, all run by the regression core."""

import abc
from typing import Self

import jax.numpy as jnp
from jax import Array

from jaxwishart._base.arrays import ArrayLike, as_array
from jaxwishart._base.broadcast import batched, common_batch
from jaxwishart._base.checks import all_finite, explain_value, poison
from jaxwishart._base.shapes import check_type
from jaxwishart._conjugate import regression, scores, unknowns
from jaxwishart._conjugate.data import Data
from jaxwishart._conjugate.regression import Regression
from jaxwishart._distributions.matrices import from_factor
from jaxwishart._distributions.student_t import StudentT
from jaxwishart._distributions.wishart import InverseWishart, Wishart
from jaxwishart._models.model import Model
from jaxwishart._numerics import streams


class WishartModel(Model):
    """A model whose noise precision has a Wishart distribution."""

    precision: Wishart

    @property
    def dim(self) -> int:
        """D, the number of columns of `x`."""
        return self.precision.dim

    @property
    def covariance(self) -> InverseWishart:
        """The distribution of the noise covariance, `inv(precision)`."""
        return self.precision.inverse()

    @abc.abstractmethod
    def _core(self) -> Regression:
        """This model as a regression."""

    @abc.abstractmethod
    def _from_core(self, core: Regression, added: Array | None = None) -> Self:
        """The way back. `added` is the weight of the rows that `core` has gained, if known."""

    @abc.abstractmethod
    def _name_coef(self, coef: Array) -> dict[str, Array]:
        """The core's coefficients (..., P, D) as this model's unknowns."""

    @abc.abstractmethod
    def _read_coef(self, value: dict[str, Array]) -> Array:
        """The way back."""

    def _validated_precision(self, **others: tuple[int, ...]) -> Wishart:
        """The precision, once the batch shapes of the other parameters are seen to fit."""
        explain_value("precision", self.precision)
        common_batch(precision=[self.precision.batch_shape], **{n: [s] for n, s in others.items()})
        return self.precision

    def _sample(self, key: Array, shape: tuple[int, ...]) -> dict[str, Array]:
        precision_key, coef_key = streams.split(key)
        df = jnp.broadcast_to(self.precision.df, self.batch_shape)
        precision = Wishart._of(df, self.precision.inverse_scale_tril)
        tril = precision.sample_tril(precision_key, shape[: len(shape) - df.ndim])
        rows = self.num_inputs or len(self._unknowns) - 1
        normals = streams.normals(coef_key, (*shape, rows, self.dim), self.dtype)
        coef, tril = self._draw_coef(tril, normals)
        return self._name_coef(coef) | {"precision": from_factor(tril)}

    @batched(0, 2, 2)
    def _draw_coef(self, tril: Array, normals: Array) -> tuple[Array, Array]:
        return poison((unknowns.draw_coef(self._core(), tril, normals), tril), ~all_finite(self))

    def _log_prob(self, value: dict[str, Array]) -> Array:
        return self._joint_log_prob(self._read_coef(value), value["precision"])

    @batched(0, 2, 2)
    def _joint_log_prob(self, coef: Array, precision: Array) -> Array:
        return poison(unknowns.log_prob(self._core(), coef, precision), ~all_finite(self))

    def _predictive(self, inputs: Array | None) -> StudentT:
        df, tril = self._shared_by_predictions()
        if inputs is None or inputs.ndim == 1:
            loc, stretch = self._predict(inputs)
            return StudentT._of(df, loc, tril, stretch)
        loc, stretch = self._predict_rows(inputs)
        if df.ndim:  # make room for the axis of the input rows
            df, tril = df[..., None], tril[..., None, :, :]
        return StudentT._of(df, loc, tril, stretch)

    @batched(0)
    def _shared_by_predictions(self) -> tuple[Array, Array]:
        df = regression.predictive_df(self.precision.df, self.dim)
        return poison((df, self.precision.inverse_scale_tril / jnp.sqrt(df)), ~all_finite(self))

    @batched(0, 1)
    def _predict(self, inputs: Array | None) -> tuple[Array, Array]:
        loc, leverage = self._core().locate(inputs)
        return poison((loc, jnp.sqrt(1 + leverage)), ~jnp.isfinite(leverage))

    @batched(0, 2)
    def _predict_rows(self, inputs: Array) -> tuple[Array, Array]:
        return self._predict(inputs)

    def _update(self, data: Data) -> Self:
        return self._from_core(regression.update(self._core(), data), data.total_weight)

    def _evidence(self, data: Data) -> Array:
        return regression.evidence(self._core(), data)

    def _downdate(self, data: Data) -> tuple[Self, Array]:
        core, magnified = regression.downdate(self._core(), data)
        return self._from_core(core, -data.total_weight), magnified

    def _forget(self, prior: Self, kept: Array) -> Self:
        return self._from_core(regression.forget(self._core(), prior._core(), kept))

    def _expected_log_likelihood(self, x: Array, inputs: Array | None) -> Array:
        return scores.expected_log_likelihood(self._core(), x, inputs)

    def _leave_one_out(self, x: Array, inputs: Array | None) -> Array:
        return scores.leave_one_out(self._core(), x, inputs)

    def _sequential_update(
        self, resume: Self | None, x: Array, inputs: Array | None, discount: Array | None
    ) -> tuple[Self, Array]:
        start = self if resume is None else resume
        core, log_probs = scores.sequential_update(self._core(), start._core(), x, inputs, discount)
        added = jnp.asarray(len(x), x.dtype) if discount is None else None
        return start._from_core(core, added), log_probs

    def _kl_divergence(self, other: Self) -> Array:
        return unknowns.kl_divergence(self._core(), other._core())


def as_wishart(precision: object) -> Wishart:
    """Require a Wishart, and point to the remedy for the usual mistakes."""
    hint = (
        "its .inverse()" if isinstance(precision, InverseWishart) else "KnownPrecision for a matrix"
    )
    check_type("precision", precision, Wishart, f"a Wishart (use {hint})")
    assert isinstance(precision, Wishart)
    return precision


def default_df(df: ArrayLike | None, dim: int) -> ArrayLike:
    """D + 2 is the least whole number for which the covariance has a mean."""
    return as_array("df", dim + 2 if df is None else df)
