"""What every prior and posterior can do."""

import abc
from collections.abc import Mapping
from typing import ClassVar, Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxwishart._base.arrays import ArrayLike, as_array, as_optional_array, as_shape
from jaxwishart._base.broadcast import batched
from jaxwishart._base.calls import checked
from jaxwishart._base.checks import all_finite, check_finite, explain_value, poison
from jaxwishart._base.shapes import check_shape, check_type
from jaxwishart._base.value import Value
from jaxwishart._conjugate.data import Data
from jaxwishart._distributions.student_t import StudentT
from jaxwishart._models.observations import conform_rows


class Model(Value, abc.ABC):
    """A conjugate prior, or the posterior that it becomes.

    The abstract methods from `_update` on see one model, without batch axes.
    """

    _learns_from_scatter: ClassVar[bool] = True

    @property
    @abc.abstractmethod
    def dim(self) -> int:
        """D, the number of columns of `x`."""

    @property
    def num_inputs(self) -> int:
        """P, the number of columns of `inputs`; 0 for a model that takes none."""
        return 0

    def sample(self, key: Array, shape: int | tuple[int, ...] = ()) -> dict[str, Array]:
        """Draw the unknowns, by name. Each has leading axes `shape + batch_shape`."""
        return self._checked_sample(key, as_shape(shape))

    def log_prob(self, value: Mapping[str, ArrayLike]) -> Array:
        """The joint log density of a dict of the unknowns, such as `sample` returns."""
        names = list(self._unknowns)
        check_type("value", value, Mapping, f"a dict with the keys {names}")
        if set(value) != set(names):
            raise ValueError(f"value must have the keys {names}, got {list(value)}")
        return self._checked_log_prob({name: as_array(name, value[name]) for name in names})

    def expected_log_likelihood(self, x: ArrayLike, *, inputs: ArrayLike | None = None) -> Array:
        """`E[log p(row | unknowns)]` for each row (..., N): a variational E-step."""
        return self._checked_expectation(as_array("x", x), as_optional_array("inputs", inputs))

    @checked
    def _checked_sample(self, key: Array, shape: tuple[int, ...]) -> dict[str, Array]:
        explain_value("the model", self)
        return self._sample(key, shape + self.batch_shape)

    @checked
    def _checked_log_prob(self, value: dict[str, Array]) -> Array:
        explain_value("the model", self)
        for name, shape in self._unknowns.items():
            check_shape(name, value[name], *shape)
        return self._log_prob(
            {n: check_finite(n, value[n], len(s)) for n, s in self._unknowns.items()}
        )

    @checked
    def _checked_expectation(self, x: Array, inputs: Array | None) -> Array:
        explain_value("the model", self)
        x, inputs, _ = conform_rows(self._columns, x, inputs, None)
        return self._batched_expectation(x, inputs)

    @batched(0, 2, 2)
    def _batched_expectation(self, x: Array, inputs: Array | None) -> Array:
        return self._expected_log_likelihood(x, inputs)

    @property
    def _columns(self) -> tuple[str, int, int]:
        return type(self).__name__, self.dim, self.num_inputs

    def _spoiled_together(self) -> Self:
        """One model, all NaN unless it is all finite."""
        return poison(self, ~all_finite(self))

    def _in_type(self, dtype: jnp.dtype) -> Self:
        return jax.tree.map(lambda leaf: leaf.astype(dtype), self)

    @property
    @abc.abstractmethod
    def _unknowns(self) -> dict[str, tuple[int, ...]]:
        """The name and shape of each unknown."""

    @abc.abstractmethod
    def _sample(self, key: Array, shape: tuple[int, ...]) -> dict[str, Array]: ...

    @abc.abstractmethod
    def _log_prob(self, value: dict[str, Array]) -> Array: ...

    @abc.abstractmethod
    def _predictive(self, inputs: Array | None) -> StudentT: ...

    @abc.abstractmethod
    def _update(self, data: Data) -> Self: ...

    @abc.abstractmethod
    def _evidence(self, data: Data) -> Array: ...

    @abc.abstractmethod
    def _downdate(self, data: Data) -> tuple[Self, Array]: ...

    @abc.abstractmethod
    def _forget(self, prior: Self, kept: Array) -> Self: ...

    @abc.abstractmethod
    def _expected_log_likelihood(self, x: Array, inputs: Array | None) -> Array: ...

    @abc.abstractmethod
    def _leave_one_out(self, x: Array, inputs: Array | None) -> Array: ...

    @abc.abstractmethod
    def _sequential_update(
        self, resume: Self | None, x: Array, inputs: Array | None, discount: Array | None
    ) -> tuple[Self, Array]: ...

    @abc.abstractmethod
    def _kl_divergence(self, other: Self) -> Array: ...
