"""Sufficient statistics of rows, free of any prior."""

from typing import ClassVar, Self, final

import jax.numpy as jnp
from jax import Array

from jaxwishart._base.arrays import ArrayLike, as_array
from jaxwishart._base.broadcast import batched
from jaxwishart._base.calls import checked, compiled
from jaxwishart._base.checks import all_finite, check_finite, check_tril, poison
from jaxwishart._base.shapes import check_shape
from jaxwishart._base.value import Value
from jaxwishart._numerics.moments import Moments, combine, moments_of
from jaxwishart._numerics.products import matmul


@final
class Summary(Value):
    """All that any model needs to know of some rows. `summarize` makes one; `merge` joins them.

    It stands for `x`, `inputs` and `weights` in `update`, `log_marginal_likelihood`, `downdate`
    and `from_data`. Read it through `count`, `mean` and `scatter`. The constructor's arguments are
    what it stores, for rebuilding one that was saved as arrays.

    Args:
        input_origin: A point near the mean of the inputs (..., P); P = 0 without inputs.
        origin: A point near the mean of the rows (..., D).
        basis_tril: A lower triangular (..., P + D, P + D) matrix that roughly decorrelates them.
        gram: The weighted sum of `outer(z, z)`, z = `[1, inv(basis_tril) (row - origins)]`.
        gram_error: What rounding has left out of `gram`.
    """

    input_origin: Array
    origin: Array
    basis_tril: Array
    gram: Array
    gram_error: Array
    _ranks: ClassVar = {"input_origin": 1, "origin": 1, "basis_tril": 2, "gram": 2, "gram_error": 2}

    def __init__(
        self,
        *,
        input_origin: ArrayLike,
        origin: ArrayLike,
        basis_tril: ArrayLike,
        gram: ArrayLike,
        gram_error: ArrayLike,
    ) -> None:
        fields = input_origin, origin, basis_tril, gram, gram_error
        self._become(self._of(*map(as_array, self._ranks, fields))._validated())

    @property
    def dim(self) -> int:
        """D, the number of columns of `x`."""
        return self.origin.shape[-1]

    @property
    def num_inputs(self) -> int:
        """P, the number of columns of `inputs`; 0 if there were none."""
        return self.input_origin.shape[-1]

    @property
    def count(self) -> Array:
        """The number of rows, or their total weight."""
        return self.gram[..., 0, 0]

    @property
    def mean(self) -> Array:
        """The weighted mean of `x`; NaN without rows."""
        return self._centred()[0][..., self.num_inputs :]

    @property
    def scatter(self) -> Array:
        """The weighted sum of `outer(x - mean, x - mean)`."""
        return self._centred()[1][..., self.num_inputs :, self.num_inputs :]

    @classmethod
    def _of_rows(cls, x: Array, inputs: Array | None, weights: Array | None) -> Self:
        columns = (x,) if inputs is None else (inputs, x)
        return cls._of_moments(moments_of(columns, weights), x.shape[-1])

    @classmethod
    def _of_moments(cls, moments: Moments, dim: int) -> Self:
        summary = cls._of(moments.origin[:-dim], moments.origin[-dim:], *moments[1:])
        return poison(summary, ~all_finite(summary))

    @property
    def _moments(self) -> Moments:
        origin = jnp.concatenate([self.input_origin, self.origin])
        return Moments(origin, self.basis_tril, self.gram, self.gram_error)

    @batched(0, 0)
    def _merge(self, other: Self) -> Self:
        return self._of_moments(combine(self._moments, other._moments), self.dim)

    @compiled
    @batched(0)
    def _centred(self) -> tuple[Array, Array]:
        """The mean and the scatter of `[inputs, x]`."""
        origin, basis, gram, _ = self._moments
        count, total = gram[0, 0], gram[0, 1:]
        offset = total / jnp.where(count == 0, 1, count)
        scatter = matmul(matmul(basis, gram[1:, 1:] - jnp.outer(offset, total)), basis.T)
        mean = jnp.where(count == 0, jnp.nan, origin + matmul(basis, offset))
        return mean, scatter / 2 + scatter.T / 2

    @checked
    def _validated(self) -> Self:
        width = self.num_inputs + self.dim
        check_shape("basis_tril", self.basis_tril, width, width)
        check_shape("gram", self.gram, width + 1, width + 1)
        check_shape("gram_error", self.gram_error, width + 1, width + 1)
        check_tril("basis_tril", self.basis_tril)
        return self._of(*(check_finite(n, vars(self)[n], rank) for n, rank in self._ranks.items()))
