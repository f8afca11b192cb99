"""The multivariate Student-t distribution: every model's predictive."""

from typing import Any, ClassVar, Self, final

import jax
import jax.numpy as jnp
from jax import Array

from jaxwishart._base.arrays import ArrayLike, as_array, as_indices, as_shape
from jaxwishart._base.broadcast import batched, common_batch
from jaxwishart._base.calls import checked, compiled
from jaxwishart._base.checks import (
    all_finite,
    check_finite,
    check_fraction,
    check_indices,
    check_number,
    explain_rows,
    explain_value,
    poison,
    require,
)
from jaxwishart._base.shapes import as_points, check_shape, one_of
from jaxwishart._base.value import Value, batch_shapes
from jaxwishart._distributions import student_math as formulas
from jaxwishart._distributions.matrices import factor_argument, from_factor, inverse_from_factor
from jaxwishart._numerics.triangular import resolves


@final
class StudentT(Value):
    """The multivariate Student-t distribution.

    `p(x)` is proportional to `(1 + q / df)^(-(df + D)/2)`, where q is the squared Mahalanobis
    distance `(x - loc)^T inv(scale) (x - loc)`.

    Args:
        df: Degrees of freedom, above 0. `inf` gives the Gaussian.
        loc: The centre (..., D).
        scale: Positive definite (..., D, D): `shape` in `scipy.stats.multivariate_t`. The
            covariance is `scale * df / (df - 2)`.
        precision: `inv(scale)`, instead of `scale`.
        scale_tril: The lower Cholesky factor of `scale`, instead of either.

    Examples:
        >>> import jaxwishart as jw
        >>> returns = jw.StudentT(df=5, loc=[0.0, 0.0], scale=[[4.0, 1.0], [1.0, 2.0]])
        >>> low, high = returns.affine([[0.5, 0.5]]).interval(0.95)  # an equal portfolio
        >>> print(f"{low[0]:.2f} to {high[0]:.2f}")
        -3.64 to 3.64
    """

    df: Array
    loc: Array
    # scale_tril = _stretch * _tril, so that a regression's predictions can share one matrix.
    _tril: Array
    _stretch: Array
    _ranks: ClassVar = {"df": 0, "loc": 1, "_tril": 2, "_stretch": 0}

    def __init__(
        self,
        *,
        df: ArrayLike,
        loc: ArrayLike,
        scale: ArrayLike | None = None,
        precision: ArrayLike | None = None,
        scale_tril: ArrayLike | None = None,
    ) -> None:
        name, matrix = one_of(scale=scale, precision=precision, scale_tril=scale_tril)
        self._become(self._build(name, as_array("df", df), as_array("loc", loc), matrix))

    @property
    def dim(self) -> int:
        """D, the number of coordinates."""
        return self.loc.shape[-1]

    @property
    def scale_tril(self) -> Array:
        """The lower Cholesky factor of `scale`."""
        return _stretched(self._tril, self._stretch)

    @property
    def scale(self) -> Array:
        """The scale matrix."""
        return from_factor(self.scale_tril)

    @property
    def precision(self) -> Array:
        """The inverse of the scale matrix."""
        return inverse_from_factor(self.scale_tril)

    def log_prob(self, value: ArrayLike, *, observed: ArrayLike | None = None) -> Array:
        """The log density of points (..., D).

        With a boolean mask `observed` (..., D), which may differ by row and be traced, it is the
        density of the entries marked true. The others may hold anything.
        """
        if observed is None:
            return self._log_prob(as_array("value", value))
        return self._observed_log_prob(as_array("value", value), as_array("observed", observed))

    def sample(self, key: Array, shape: int | tuple[int, ...] = ()) -> Array:
        """Draw points `shape + batch_shape + (D,)`, differentiable in every parameter."""
        return self._sample(key, as_shape(shape))

    def impute(self, key: Array, x: ArrayLike, *, observed: ArrayLike) -> Array:
        """`x`, with the entries that are not `observed` drawn given the rest of their row."""
        return self._impute(key, as_array("x", x), as_array("observed", observed))

    @compiled
    @batched(0)
    def mean(self) -> Array:
        """`loc`; NaN for df <= 1."""
        return poison(self.loc, ~(self.df > 1) | ~all_finite(self._tril))

    @compiled
    @batched(0)
    def covariance(self) -> Array:
        """`scale * df / (df - 2)`; NaN for df <= 2."""
        return poison(self.scale / (1 - 2 / self.df), ~(self.df > 2) | ~all_finite(self.loc))

    @compiled
    def entropy(self) -> Array:
        """The differential entropy."""
        return formulas.entropy(*self._parts)

    def marginal(self, indices: ArrayLike) -> Self:
        """The distribution of these coordinates, in the order given."""
        return self._marginal(as_indices(indices))

    def condition(self, indices: ArrayLike, values: ArrayLike) -> Self:
        """The distribution of the other coordinates, given that `x[indices] == values`."""
        return self._condition(as_indices(indices), as_array("values", values))

    def affine(self, matrix: ArrayLike, shift: ArrayLike = 0) -> Self:
        """The distribution of `matrix @ x + shift`, with independent rows (..., M, D) or (D,)."""
        return self._affine(as_array("matrix", matrix), as_array("shift", shift))

    def with_df(self, df: ArrayLike) -> Self:
        """The same mean and covariance with other tails. Both `df` must be above 2."""
        return self._with_df(as_array("df", df))

    def tail_probability(self, x: ArrayLike) -> Array:
        """The chance of a Mahalanobis distance larger than that of `x`: small for an anomaly."""
        return self._tail_probability(as_array("x", x))

    def radius(self, probability: ArrayLike) -> Array:
        """The Mahalanobis distance under `scale`, not squared, that encloses `probability`."""
        return self._radius(as_array("probability", probability))

    def interval(self, probability: ArrayLike) -> tuple[Array, Array]:
        """The ends `(low, high)` of each coordinate's central interval."""
        return self._interval(as_array("probability", probability))

    @classmethod
    @checked
    def _build(cls, name: str, df: Array, loc: Array, matrix: Array) -> Self:
        tril = factor_argument(name, matrix, inverted=name == "precision")
        check_shape("loc", loc, tril.shape[-1])
        common_batch(**{"df": [df.shape], "loc": [loc.shape[:-1]], name: [tril.shape[:-2]]})
        df = check_number("df", df, df > 0, "positive")
        return cls._of(df, check_finite("loc", loc, 1), tril, jnp.ones(tril.shape[:-2], df.dtype))

    @property
    def _parts(self) -> tuple[Array, Array, Array, Array]:
        explain_value("the distribution", self)
        return self.df, self.loc, self._tril, self._stretch

    def _points(self, name: str, x: Array, observed: Array | None = None) -> tuple[Array, ...]:
        x = as_points(name, x, self.dim)
        common_batch(**{"self": batch_shapes(self, 0), name: [x.shape[:-1]]})
        if observed is None:
            explain_rows(name, x, remedy="Drop them, or use log_prob(x, observed=~isnan(x))")
            return (x,)
        observed = as_points("observed", observed, self.dim)
        explain_rows(name, x, observed=observed, remedy="Mark those entries false in observed")
        return x, observed

    @checked
    def _log_prob(self, value: Array) -> Array:
        return formulas.log_prob(*self._parts, *self._points("value", value))

    @checked
    def _observed_log_prob(self, value: Array, observed: Array) -> Array:
        return formulas.observed_log_prob(*self._parts, *self._points("value", value, observed))

    @checked
    def _sample(self, key: Array, shape: tuple[int, ...]) -> Array:
        noise = formulas.noise(key, jnp.broadcast_to(self.df, shape + self.batch_shape), self.dim)
        return formulas.transform(*self._parts[1:], *noise)

    @checked
    def _impute(self, key: Array, x: Array, observed: Array) -> Array:
        x, observed = self._points("x", x, observed)
        batch = common_batch(self=[self.batch_shape], x=[x.shape[:-1]], mask=[observed.shape[:-1]])
        seen = jnp.broadcast_to((observed != 0).sum(-1).astype(x.dtype), batch)
        noise = formulas.noise(key, jnp.broadcast_to(self.df, batch) + seen, self.dim)
        return formulas.impute(*self._parts, x, observed, *noise)

    @checked
    def _marginal(self, indices: Array) -> Self:
        df, loc, tril, stretch = self._parts
        if not len(indices):
            raise ValueError("indices is empty: a marginal needs at least one coordinate")
        indices, loc, tril = check_indices(indices, self.dim, loc, tril)
        tril = formulas.factor_of_product(tril[..., indices, :])
        return self._of(df, loc[..., indices], tril, stretch)

    @checked
    def _condition(self, indices: Array, values: Array) -> Self:
        df, loc, tril, stretch = self._parts
        k = len(indices)
        if k >= self.dim:
            raise ValueError(f"indices must leave a coordinate free: got {k} of {self.dim}")
        values = as_points("values", values, k)
        explain_rows("values", values, remedy="Condition on the observed coordinates only")
        indices, loc, tril = check_indices(indices, self.dim, loc, tril)
        rest = jnp.argsort(jnp.zeros(self.dim, bool).at[indices].set(True))[: self.dim - k]
        order = jnp.concatenate([indices, rest.astype(indices.dtype)])
        tril = formulas.factor_of_product(tril[..., order, :])
        loc, stretch = formulas.condition(df, loc[..., order], tril, stretch, values)
        return self._of(df + k, loc, tril[..., k:, k:], stretch)

    @checked
    def _affine(self, matrix: Array, shift: Array) -> Self:
        df, loc, tril, stretch = self._parts
        check_shape("matrix", matrix, self.dim)
        matrix = check_finite("matrix", jnp.atleast_2d(matrix), 2)
        size = matrix.shape[-2]
        if not 0 < size <= self.dim:
            raise ValueError(f"matrix must have 1 to {self.dim} independent rows, got {size}")
        shift = as_points("shift", shift, size) if shift.ndim else jnp.full(size, shift)
        loc = formulas.affine(matrix, loc, check_finite("shift", shift, 1))
        tril = formulas.factor_of_product(formulas.product(matrix, tril))
        message = "matrix must have independent rows: the result would have no density"
        return self._of(df, loc, require(tril, resolves(tril), message), stretch)

    @checked
    def _with_df(self, df: Array) -> Self:
        old, loc, tril, stretch = self._parts
        common_batch(self=[self.batch_shape], df=[df.shape])
        expected = "above 2, so that there is a covariance to keep"
        old = check_number("the present df", old, old > 2, expected)
        df = check_number("df", df, df > 2, expected)
        return self._of(df, loc, tril, formulas.stretch_for_df(stretch, old, df))

    @checked
    def _tail_probability(self, x: Array) -> Array:
        return formulas.tail_probability(*self._parts, *self._points("x", x))

    @checked
    def _radius(self, probability: Array) -> Array:
        return formulas.radius(*self._parts, check_fraction("probability", probability))

    @checked
    def _interval(self, probability: Array) -> tuple[Array, Array]:
        return formulas.interval(*self._parts, check_fraction("probability", probability))

    def _shown(self) -> dict[str, Any]:
        shown = {"df": self.df, "loc": self.loc}
        arrays = isinstance(self._stretch, jax.Array) and isinstance(self._tril, jax.Array)
        if arrays and self._tril.ndim > 1 and self._stretch.shape == self._tril.shape[:-2]:
            return shown | {"scale_tril": self.scale_tril}
        return shown | {"shared_tril": self._tril, "stretch": self._stretch}


@batched(2, 0)
def _stretched(tril: Array, stretch: Array) -> Array:
    return stretch * tril
