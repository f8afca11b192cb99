"""Derivatives of a minimum, from the condition that holds there and not from the search."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.sparse.linalg import cg

from jaxwishart._base.checks import poison
from jaxwishart.tuning._search import Found

Loss = Callable[[Array, Any], Array]


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def minimum(loss: Loss, found: Found, problem: Any) -> tuple[Array, Array]:
    """The place and value of a minimum of `loss(x, problem)`, differentiable in `problem`.

    The gradient g in the free coordinates stays 0, so `dx = -inv(Hessian) dg`; those on a bound
    stay there. A search that did not converge has no such condition, and gets NaN derivatives.
    """
    return found.point.x, found.point.value


@minimum.defjvp
def _minimum_jvp(loss: Loss, primals: tuple, tangents: tuple) -> tuple:
    found, problem = primals
    x, value = minimum(loss, found, problem)  # this rule again, for higher derivatives
    held = found.point.held

    def free_gradient(x: Array) -> Array:
        return jnp.where(held, 0, jax.grad(loss)(x, problem))

    def times_hessian(v: Array) -> Array:
        return jax.jvp(free_gradient, (x,), (jnp.where(held, 0, v),))[1]

    at_x = functools.partial(jax.value_and_grad(loss), x)
    _, (d_value, d_gradient) = jax.jvp(at_x, (problem,), (tangents[1],))
    pull = jnp.where(held, 0, -d_gradient)
    dx = lax.custom_linear_solve(times_hessian, pull, _solve, symmetric=True)
    return (x, value), poison((jnp.where(held, 0, dx), d_value), ~found.converged)


def _solve(times_hessian: Callable[[Array], Array], b: Array) -> Array:
    """Conjugate gradients never form the Hessian, which for "full" has D^4 / 4 entries.

    `cg` cannot be transposed by itself in JAX 0.10, hence the `custom_linear_solve` around this.
    """
    unit = jnp.abs(b).max() + jnp.finfo(b.dtype).tiny  # its squares must not underflow
    return unit * cg(times_hessian, b / unit, tol=10 * float(jnp.finfo(b.dtype).eps))[0]
