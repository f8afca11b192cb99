"""Coordinates in which the posterior is close to a standard normal, whatever the data's units.

They come from a least-squares fit to the data and the prior. They decide how fast a sampler mixes,
never what it converges to: NumPyro applies their Jacobians, as it does for any support.
"""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import solve_triangular
from numpyro.distributions import constraints, transforms

from jaxwishart._numerics.products import dot
from jaxwishart.mcmc._form import Form


def gram_tril(rows: Array) -> Array:
    """The lower Cholesky factor of `rows.T @ rows`."""
    upper = jnp.linalg.qr(rows, mode="r")
    return upper.T * jnp.sign(jnp.diagonal(upper))[None]


def inverse(tril: Array) -> Array:
    """The inverse of a lower triangular matrix."""
    return solve_triangular(tril, jnp.eye(len(tril), dtype=tril.dtype), lower=True)


def least_squares(prior: Form, inputs: Array, x: Array, count: Any) -> Form:
    """Roughly where the posterior lies. Only the Gram matrix of `[inputs, x]` matters."""
    if prior.df is None:
        pull = dot(inputs.T, x - dot(inputs, prior.coef))[0]
        tril = gram_tril(jnp.vstack([prior.tril.T, jnp.sqrt(count) * prior.known.T]))
        root = inverse(tril)
        step = dot(root.T, dot(root, dot(prior.known, dot(prior.known.T, pull))))
        return dataclasses.replace(prior, tril=tril, coef=prior.coef + step[None])
    p = len(prior.coef)
    residuals = x - (dot(inputs, prior.coef) if p else prior.known[None])
    pseudo_rows = jax.scipy.linalg.block_diag(prior.row_tril.T, prior.tril.T) if p else prior.tril.T
    joint = gram_tril(jnp.vstack([jnp.hstack([inputs, residuals]), pseudo_rows]))
    coef = prior.coef + dot(joint[p:, :p], inverse(joint[:p, :p])).T if p else prior.coef
    return Form(prior.df + count, joint[p:, p:], coef, joint[:p, :p], prior.known, prior.name)


class _Coordinates(transforms.Transform):
    """A bijection onto a support, defined by some arrays."""

    domain = constraints.real_vector

    def __init__(self, *arrays: Array) -> None:
        self.arrays = arrays

    def tree_flatten(self) -> tuple[Any, Any]:
        return (self.arrays,), (("arrays",), {})


class FactorCoordinates(_Coordinates):
    """`guess @ A`, with A lower triangular and its diagonal `softplus(z + shift)`.

    A Wishart's tail is Gaussian in A. Under `exp` it would be a wall that makes NUTS diverge.
    """

    codomain = constraints.lower_cholesky
    _fill = transforms.SoftplusLowerCholeskyTransform()

    def __call__(self, z: Array) -> Array:
        guess, shift = self.arrays
        return dot(guess, self._fill(z + shift))

    def _inverse(self, factor: Array) -> Array:
        guess, shift = self.arrays
        return self._fill.inv(dot(inverse(guess), factor)) - shift

    def log_abs_det_jacobian(self, z: Array, factor: Array, intermediates: Any = None) -> Array:
        guess, shift = self.arrays
        dim = len(guess)
        stretch = jnp.arange(1, dim + 1, dtype=guess.dtype) * jnp.log(jnp.diagonal(guess))
        return jax.nn.log_sigmoid((z + shift)[..., -dim:]).sum(-1) + stretch.sum()

    def forward_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return self._fill.forward_shape(shape)

    def inverse_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return self._fill.inverse_shape(shape)


class CoefCoordinates(_Coordinates):
    """`centre + rows @ Z @ columns.T` for lower triangular `rows` and `columns`."""

    domain = codomain = constraints.real_matrix

    def __call__(self, z: Array) -> Array:
        centre, rows, columns = self.arrays
        return centre + dot(dot(rows, z), columns.T)

    def _inverse(self, coef: Array) -> Array:
        centre, rows, columns = self.arrays
        return dot(dot(inverse(rows), coef - centre), inverse(columns).T)

    def log_abs_det_jacobian(self, z: Array, coef: Array, intermediates: Any = None) -> Array:
        _, rows, columns = self.arrays
        logs = [jnp.log(jnp.diagonal(tril)).sum() for tril in (rows, columns)]
        return jnp.broadcast_to(len(columns) * logs[0] + len(rows) * logs[1], z.shape[:-2])


class Charted(constraints.Constraint):
    """A transform's codomain, as a support that samplers explore through that transform."""

    def __init__(self, transform: transforms.Transform) -> None:
        self.transform = transform

    @property
    def event_dim(self) -> int:
        return self.transform.codomain.event_dim

    def __call__(self, value: Array) -> Any:
        return self.transform.codomain(value)

    def feasible_like(self, prototype: Array) -> Array:
        return self.transform.codomain.feasible_like(prototype)

    def tree_flatten(self) -> tuple[Any, Any]:
        return (self.transform,), (("transform",), {})


transforms.biject_to.register(Charted, lambda support: support.transform)
