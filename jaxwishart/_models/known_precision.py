"""A Gaussian with an unknown mean and a known precision."""

from typing import ClassVar, Self, final

import jax.numpy as jnp
from jax import Array

from jaxwishart._base.arrays import ArrayLike, as_array
from jaxwishart._base.broadcast import batched, common_batch
from jaxwishart._base.calls import checked
from jaxwishart._base.checks import all_finite, check_finite, check_positive, poison
from jaxwishart._base.shapes import check_shape, one_of
from jaxwishart._conjugate import known_noise, known_noise_scores
from jaxwishart._conjugate.data import Data
from jaxwishart._conjugate.known_noise import Location
from jaxwishart._conjugate.summary import Summary
from jaxwishart._distributions.matrices import factor_argument, from_factor, inverse_from_factor
from jaxwishart._distributions.student_t import StudentT
from jaxwishart._models.model import Model
from jaxwishart._models.observations import check_not_empty, summary_for_prior
from jaxwishart._numerics import streams
from jaxwishart._numerics.triangular import solve_transposed


@final
class KnownPrecision(Model):
    """Rows `x ~ N(mu, inv(precision))` with `mu ~ N(mean, inv(mean_precision))`.

    The unknown is `"mean"`. The predictive is a Gaussian: a `StudentT` with `df=inf`.

    Args:
        mean: The expected value of mu (..., D).
        mean_precision: The precision of mu, positive definite (..., D, D).
        mean_precision_tril: Its lower Cholesky factor, instead of `mean_precision`.
        precision: The known precision of a row, positive definite (..., D, D).
        precision_tril: Its lower Cholesky factor, instead of `precision`.
    """

    mean: Array
    mean_precision_tril: Array
    precision_tril: Array
    _ranks: ClassVar = {"mean": 1, "mean_precision_tril": 2, "precision_tril": 2}
    _learns_from_scatter: ClassVar = False

    def __init__(
        self,
        *,
        mean: ArrayLike,
        mean_precision: ArrayLike | None = None,
        mean_precision_tril: ArrayLike | None = None,
        precision: ArrayLike | None = None,
        precision_tril: ArrayLike | None = None,
    ) -> None:
        first = one_of(mean_precision=mean_precision, mean_precision_tril=mean_precision_tril)
        second = one_of(precision=precision, precision_tril=precision_tril)
        self._become(self._build(as_array("mean", mean), dict([first]), dict([second])))

    @classmethod
    def from_data(
        cls,
        x: ArrayLike | Summary,
        *,
        precision: ArrayLike,
        weights: ArrayLike | None = None,
        mean_count: ArrayLike = 0.01,
    ) -> Self:
        """A weak prior centred on the mean of `x`.

        Args:
            x: Rows (..., N, D), or their summary.
            precision: The known precision of a row (..., D, D).
            weights: Row weights (..., N).
            mean_count: The weight of the prior mean, in rows.
        """
        precision = as_array("precision", precision)
        summary = summary_for_prior(x, None, weights, flat_is_row=jnp.shape(precision)[-1:] > (1,))
        return cls._from_summary(summary, precision, as_array("mean_count", mean_count))

    @property
    def dim(self) -> int:
        """D, the number of columns of `x`."""
        return self.mean.shape[-1]

    @property
    def mean_precision(self) -> Array:
        """The precision of mu."""
        return from_factor(self.mean_precision_tril)

    @property
    def precision(self) -> Array:
        """The known precision of a row."""
        return from_factor(self.precision_tril)

    @property
    def covariance(self) -> Array:
        """The known covariance of a row."""
        return inverse_from_factor(self.precision_tril)

    @classmethod
    @checked
    def _build(cls, mean: Array, first: dict[str, Array], second: dict[str, Array]) -> Self:
        trils = {name: factor_argument(name, matrix) for name, matrix in (first | second).items()}
        *_, noise = trils.values()
        check_shape("mean", mean, noise.shape[-1])
        check_shape(*next(iter(trils.items())), *noise.shape[-2:])
        common_batch(mean=[mean.shape[:-1]], **{n: [t.shape[:-2]] for n, t in trils.items()})
        return cls._of(check_finite("mean", mean, 1), *trils.values())

    @classmethod
    @checked
    def _from_summary(cls, summary: Summary, precision: Array, mean_count: Array) -> Self:
        tril = factor_argument("precision", precision)
        summary = check_not_empty(summary, (cls.__name__, tril.shape[-1], 0))
        return _weak(summary, tril, check_positive("mean_count", mean_count))

    @property
    def _unknowns(self) -> dict[str, tuple[int, ...]]:
        return {"mean": (self.dim,)}

    def _core(self) -> Location:
        return Location(self.mean, self.mean_precision_tril, self.precision_tril)

    def _sample(self, key: Array, shape: tuple[int, ...]) -> dict[str, Array]:
        normals = streams.normals(streams.split(key)[0], (*shape, self.dim), self.dtype)
        return {"mean": self._transform(normals)}

    @batched(0, 1)
    def _transform(self, normals: Array) -> Array:
        mean = self.mean + solve_transposed(self.mean_precision_tril, normals)
        return poison(mean, ~all_finite(self))

    @batched(0, 1)
    def _log_prob(self, value: dict[str, Array]) -> Array:
        return poison(known_noise.log_prob(self._core(), value["mean"]), ~all_finite(self))

    @batched(0, 0)
    def _predictive(self, inputs: Array | None) -> StudentT:
        one, tril = jnp.ones((), self.dtype), known_noise.predictive_tril(self._core())
        return poison(StudentT._of(one * jnp.inf, self.mean, tril, one), ~all_finite(self))

    def _update(self, data: Data) -> Self:
        return self._of(*known_noise.update(self._core(), data))

    def _evidence(self, data: Data) -> Array:
        return known_noise.evidence(self._core(), data)

    def _downdate(self, data: Data) -> tuple[Self, Array]:
        core, magnified = known_noise.downdate(self._core(), data)
        return self._of(*core), magnified

    def _forget(self, prior: Self, kept: Array) -> Self:
        return self._of(*known_noise.forget(self._core(), prior._core(), kept))

    def _expected_log_likelihood(self, x: Array, inputs: Array | None) -> Array:
        return known_noise.expected_log_likelihood(self._core(), x)

    def _leave_one_out(self, x: Array, inputs: Array | None) -> Array:
        return known_noise_scores.leave_one_out(self._core(), x)

    def _sequential_update(
        self, resume: Self | None, x: Array, inputs: Array | None, discount: Array | None
    ) -> tuple[Self, Array]:
        start = None if resume is None else resume._core()
        core, log_probs = known_noise_scores.sequential_update(self._core(), start, x, discount)
        return self._of(*core), log_probs

    def _kl_divergence(self, other: Self) -> Array:
        return known_noise.kl_divergence(self._core(), other._core())


@batched(0, 2, 0)
def _weak(summary: Summary, tril: Array, mean_count: Array) -> KnownPrecision:
    return KnownPrecision._of(summary.mean, jnp.sqrt(mean_count) * tril, tril)._spoiled_together()
