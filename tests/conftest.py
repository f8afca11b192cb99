"""Tests run as users do, with x64 off, unless they ask for the `x64` or `dtype` fixture."""

import jax
import numpy as np
import pytest


@pytest.fixture
def x64():
    with jax.enable_x64(True):
        yield


@pytest.fixture(params=["float32", "float64"])
def dtype(request):
    with jax.enable_x64(request.param == "float64"):
        yield np.dtype(request.param)


@pytest.fixture
def strict():
    with jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"):
        yield


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(autouse=True, scope="module")
def _compilation(request):
    """Compiling takes most of the time, so only files marked `optimized` pay for fast code."""
    jax.config.update(
        "jax_disable_most_optimizations", not request.node.get_closest_marker("optimized")
    )
    yield
    # Each compiled program holds memory maps, of which a process may have only so many.
    jax.clear_caches()
