"""Random numbers in bulk, from the caller's key."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxwishart._numerics.batching import EVEN


def split(key: Array) -> Array:
    """Two Philox keys. On CPU, JAX's default generator is a loop that is several times slower."""
    return jax.random.wrap_key_data(jax.random.bits(key, (2, 2), jnp.uint32), impl="philox4x32")


def normals(key: Array, shape: tuple[int, ...], dtype: np.dtype) -> Array:
    """Standard normals. Drawn in a loop, they are not recomputed, unvectorised, by what follows."""
    size = math.prod(shape)
    half = -(-size // (2 * EVEN)) * EVEN
    halves = lax.map(lambda key: jax.random.normal(key, (half,), dtype), jax.random.split(key))
    return halves.ravel()[:size].reshape(shape)
