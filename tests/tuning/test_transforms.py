"""Implicit derivatives, and what is compiled."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxwishart as jw
from jaxwishart.tuning import tune

COVARIANCE = np.array([[2.0, 0.3], [0.3, 0.1]])


def known_mean(factor=1.0):
    return jw.KnownMean(
        mean=[0, 0], precision=jw.Wishart.from_covariance(factor * COVARIANCE, df=5)
    )


def groups(rng):
    spread = np.exp(0.4 * rng.normal(size=(8, 1, 2)))
    return spread * rng.normal(size=(8, 12, 2)) @ np.linalg.cholesky(COVARIANCE).T


@pytest.mark.usefixtures("x64")
@pytest.mark.slow
def test_derivatives_in_the_data_and_the_start_match_finite_differences(rng):
    x, direction = groups(rng), rng.normal(size=(8, 12, 2))

    def outputs(z):
        result = tune(known_mean(z[1]), x + z[0] * direction)
        precision = result.prior.precision
        return jnp.stack([precision.df, precision.inverse_scale_tril[1, 1], result.value]), result

    jacobian = jax.jit(jax.jacrev(outputs, has_aux=True))
    for factor, side in (1.0, 0), (2000.0, 1):  # from the second start, the scale meets its bound
        z = np.array([0, factor])
        found, result = jacobian(z)
        assert result.converged and result.bounds_hit == {"df": 0, "scale": side}
        for i, step in enumerate(np.diag([1e-4, 1e-4 * factor])):
            difference = (outputs(z + step)[0] - outputs(z - step)[0]) / (2 * step[i])
            np.testing.assert_allclose(found[:, i], difference, rtol=1e-5, atol=1e-7)


def tuned_df(a, **options):
    """The peak is at df = a^3, with the factor's corner at df."""

    def objective(prior):
        df, corner = prior.precision.df, prior.precision.inverse_scale_tril[0, 0]
        return jnp.sin(a) - jnp.log(df / a**3) ** 2 - jnp.log(corner / df) ** 2

    result = tune(known_mean(), objective=objective, **options)
    return jnp.stack([result.prior.precision.df, result.value])


def test_second_derivatives_through_a_closure_in_float32():
    a = np.float32([2, 2.5])
    second = jax.jit(jax.vmap(jax.hessian(tuned_df)))(a)
    np.testing.assert_allclose(second, np.stack([6 * a, -np.sin(a)], 1), rtol=1e-3)


def test_derivatives_at_a_bound_and_without_convergence():
    slope = jax.jit(jax.jacfwd(lambda a, n: tuned_df(a, max_steps=n, bounds={"df": (3, 10)})))
    np.testing.assert_allclose(slope(2.0, 100), [12, np.cos(2)], rtol=1e-3)
    np.testing.assert_allclose(slope(3.0, 100), [0, np.cos(3) + 2 * np.log(10 / 27)], rtol=1e-3)
    assert np.isnan(slope(2.0, 1)).all()


def test_what_an_objective_closes_over_is_never_stale():
    target = np.float32([10])

    def objective(prior):
        return -(jnp.log(prior.precision.df / target[0]) ** 2)

    for target[0] in 10, 30:
        tuned = tune(known_mean(), objective=objective, free="df").prior
        assert tuned.precision.df == pytest.approx(target[0], rel=1e-4)


@pytest.mark.usefixtures("strict")
def test_exports_for_gpu_at_full_precision_with_no_rows_in_the_search():
    def loss(prior, x):
        return tune(prior, x, free=("df", "full", "mean")).prior.precision.df

    prior = jw.KnownMean(mean=np.zeros(12), precision=jw.Wishart(df=14, scale=np.eye(12)))
    x = jax.ShapeDtypeStruct((3, 997, 12), jnp.float32)
    text = jax.export.export(jax.jit(jax.grad(loss, 1)), platforms=["cuda"])(prior, x).mlir_module()
    products = [line for line in text.splitlines() if "dot_general " in line]
    assert products and all("HIGHEST" in line for line in products)
    searches = re.findall(r"func\.func private @_tune.*", text)
    assert searches and not any("997x" in signature for signature in searches)
