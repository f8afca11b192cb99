"""This library's distributions and evidence, as NumPyro distributions."""

import contextlib
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro.distributions import Distribution, constraints, kl

import jaxwishart as jw
from jaxwishart._base.arrays import ArrayLike, as_optional_array
from jaxwishart._base.broadcast import common_batch
from jaxwishart._base.value import is_traced
from jaxwishart._inference.arguments import check_model
from jaxwishart._models.observations import as_observations, conform_shapes
from jaxwishart.mcmc._arguments import check_count
from jaxwishart.mcmc._simulate import simulate


def as_numpyro(distribution: jw.Wishart | jw.InverseWishart | jw.StudentT) -> Distribution:
    """A NumPyro distribution that scores and samples with this library's code.

    It serves as a latent or observed site, in plates, and in a guide: draws are reparameterised,
    and `numpyro.distributions.kl_divergence` knows two Wisharts and two inverse Wisharts.

    Examples:
        >>> import jaxwishart as jw
        >>> from jaxwishart import mcmc
        >>> mcmc.as_numpyro(jw.Wishart(df=[3, 4, 5], scale=[[1.0, 0.5], [0.5, 2.0]])).shape()
        (3, 2, 2)
    """
    if type(distribution) not in _ADAPTERS:
        hint = ". Use its .precision, or Collapsed" * isinstance(distribution, jw.Model)
        raise TypeError(
            "distribution must be a Wishart, an InverseWishart or a StudentT, "
            f"got {type(distribution).__name__}{hint}"
        )
    return _ADAPTERS[type(distribution)](distribution)


class _Adapter(Distribution):
    pytree_data_fields = ("distribution",)

    def __init__(self, distribution: Any) -> None:
        self.distribution = distribution
        super().__init__(self.batch_shape, (distribution.dim,) * self.support.event_dim)

    @property
    def batch_shape(self) -> tuple[int, ...]:
        # Read from the leaves: a stored one would be stale after vmap.
        return self.distribution.batch_shape

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        return self.distribution.sample(key, sample_shape)

    def log_prob(self, value: ArrayLike) -> Array:
        return self.distribution.log_prob(value)

    def entropy(self) -> Array:
        return self.distribution.entropy()

    @property
    def mean(self) -> Array:
        return self.distribution.mean()


class _Matrix(_Adapter):
    support = constraints.positive_definite

    @property
    def variance(self) -> Array:
        return self.distribution.variance()

    @property
    def mode(self) -> Array:
        return self.distribution.mode()


class Wishart(_Matrix):
    """`as_numpyro` of a `jaxwishart.Wishart`, which is its attribute `distribution`."""


class InverseWishart(_Matrix):
    """`as_numpyro` of a `jaxwishart.InverseWishart`, which is its attribute `distribution`."""


class StudentT(_Adapter):
    """`as_numpyro` of a `jaxwishart.StudentT`, which is its attribute `distribution`."""

    support = constraints.real_vector

    @property
    def variance(self) -> Array:
        return jnp.diagonal(self.distribution.covariance(), axis1=-2, axis2=-1)

    @property
    def mode(self) -> Array:
        return jnp.broadcast_to(self.distribution.loc, self.shape())


_ADAPTERS = {jw.Wishart: Wishart, jw.InverseWishart: InverseWishart, jw.StudentT: StudentT}


@kl.kl_divergence.register(Wishart, Wishart)
@kl.kl_divergence.register(InverseWishart, InverseWishart)
def _kl_divergence(p: _Matrix, q: _Matrix) -> Array:
    return jw.kl_divergence(p.distribution, q.distribution)


class Collapsed(Distribution):
    """The distribution of a whole data set (N, D), with the unknowns integrated out.

    Its log density is `log_marginal_likelihood`. Data that are not traced are summarised before
    anything is compiled, so a gradient costs nothing in N. Leading axes are groups, for a plate.

    Args:
        prior: Any of the four models. Its parameters may be other sites' values.
        num_rows: N.
        inputs: The regressors (..., N, P) of a `MatrixNormalWishart`.
        weights: The power (..., N) of each row's likelihood; 0 for the padding of ragged groups.
            `sample` ignores them, and draws every row.

    Examples:
        >>> import jaxwishart as jw
        >>> from jaxwishart import mcmc
        >>> prior = jw.KnownMean(mean=[0.0], precision=jw.Wishart(df=[3, 4], scale=[[1.0]]))
        >>> mcmc.Collapsed(prior, 50).shape()
        (2, 50, 1)
    """

    support = constraints.real_matrix
    pytree_data_fields = ("prior", "inputs", "weights")

    def __init__(
        self,
        prior: jw.Model,
        num_rows: int,
        *,
        inputs: ArrayLike | None = None,
        weights: ArrayLike | None = None,
    ) -> None:
        check_model("prior", prior)
        check_count("num_rows", num_rows, 0)
        inputs, weights = as_optional_array("inputs", inputs), as_optional_array("weights", weights)
        weights = np.float32(weights) if isinstance(weights, float) else weights
        stand_in = np.broadcast_to(0.0, (num_rows, prior.dim))
        with _now_if_concrete(inputs, weights):
            _, self.inputs, self.weights = conform_shapes(prior._columns, stand_in, inputs, weights)
        self.prior = prior
        super().__init__(self.batch_shape, stand_in.shape)

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return common_batch(
            prior=[self.prior.batch_shape],
            inputs=[getattr(self.inputs, "shape", ())[:-2]],
            weights=[getattr(self.weights, "shape", ())[:-1]],
        )

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        """Draw data sets. The rows of each share one draw of the unknowns."""
        return simulate(key, self.prior, self.inputs, self.shape(tuple(sample_shape))[:-1])[0]

    def log_prob(self, value: ArrayLike) -> Array:
        """The evidence of data sets (..., N, D)."""
        x, inputs, weights = as_observations(value, self.inputs, self.weights)
        if isinstance(x, jw.Summary):
            raise TypeError("for a Summary, use numpyro.factor with log_marginal_likelihood")
        if np.shape(x)[-2:] != self.event_shape:
            rows, dim = self.event_shape
            raise ValueError(f"value must have shape (..., {rows}, {dim}), got {np.shape(x)}")
        if is_traced(x, inputs, weights):
            return jw.log_marginal_likelihood(self.prior, x, inputs=inputs, weights=weights)
        with _now_if_concrete():
            summary = jw.summarize(x, inputs=inputs, weights=weights)
        return jw.log_marginal_likelihood(self.prior, summary)


def _now_if_concrete(*arrays: Any) -> contextlib.AbstractContextManager[Any]:
    """Under `jit`, even work on constants is staged, and would be repeated at every step."""
    return contextlib.nullcontext() if is_traced(*arrays) else jax.core.eval_context()
