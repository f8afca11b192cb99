"""The principal axes of a factor: one basis in which adding any multiple of I is cheap."""

import functools

import jax.numpy as jnp
from jax import Array

from jaxwishart._base.checks import all_finite
from jaxwishart._numerics.batching import any_in_batch, sees_batch
from jaxwishart._numerics.refine import allowed_loss
from jaxwishart._numerics.triangular_kernels import one_at_a_time


def principal_axes(root: Array) -> tuple[Array, Array, Array]:
    """The eigenvectors and eigenvalues of `root @ root.T`, and whether the small ones are poor.

    There is no derivative: at repeated eigenvalues the vectors have none.
    """
    finite = all_finite(root)
    both = sees_batch(functools.partial(one_at_a_time, _decompose))(jnp.where(finite, root, 0))
    vectors, values = both[:-1], jnp.square(both[-1])
    spread = allowed_loss(root.dtype) ** 2 * values[-1]
    return vectors, values, any_in_batch(~((values[0] < spread) & (spread < jnp.inf)))


def _decompose(root: Array) -> Array:
    vectors, singular, _ = jnp.linalg.svd(root)
    return jnp.concatenate([vectors, singular[..., None, :]], -2)
