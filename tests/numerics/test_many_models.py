"""A large batch of small models takes its own kernel, which must agree with a small batch's."""

import jax
import numpy as np
import pytest

import jaxwishart as jw
from tests.support import arguments, assert_close, build, spd, take

MANY = 9001  # more than one block, and the last one overlaps
FEW = np.array([0, 1, 4500, MANY - 1])


def evidence(prior, data):
    return jw.log_marginal_likelihood(prior, **data)


value_and_grad = jax.jit(jax.vmap(jax.value_and_grad(evidence, (0, 1))))


def many(name, rng, dim=3, rows=7):
    data = {"x": rng.normal(size=(MANY, rows, dim)) @ np.linalg.cholesky(spd(rng, dim)).T}
    if name == "MatrixNormalWishart":
        data["inputs"] = rng.normal(size=(MANY, rows, 2))
    return arguments(name, rng, dim, (MANY,)), data


@pytest.mark.parametrize("name", ["MatrixNormalWishart", "KnownPrecision"])
def test_values_and_every_gradient_with_padded_rows(rng, x64, strict, name):
    given, data = many(name, rng)
    data["weights"] = rng.uniform(size=(MANY, 7)) * (np.arange(7) > 1)
    data["x"][:, 0] = np.nan
    both = build(name, given), data
    assert_close(take(value_and_grad(*both), FEW), value_and_grad(*take(both, FEW)))


@pytest.mark.parametrize("name", ["KnownMean", "NormalWishart"])
def test_float32_on_easy_and_hard_models(name, rng):
    given, data = many(name, rng)
    collinear = np.array([[1, 1, 0], [0, 3e-3, 0], [0, 0, 1]])

    def check(df, root, offset=0.0, tolerance=2e-5):
        """Only the last model has this prior and these columns."""
        prior = build(name, given)
        special = jw.Wishart(df=df, inverse_scale_tril=root.T * np.sqrt(df))
        precision = jax.tree.map(lambda a, b: a.at[-1].set(b), prior.precision, special)
        counts = {"mean_count": prior.mean_count} if name == "NormalWishart" else {}
        prior = type(prior)(mean=prior.mean.at[-1].set(0), precision=precision, **counts)
        x = data["x"].astype(np.float32)
        x[-1] = x[-1] @ root + offset
        value, (gradient, _) = take(value_and_grad(prior, {"x": x}), FEW)
        with jax.enable_x64(True):
            exact = value_and_grad(*jax.tree.map(np.float64, take((prior, {"x": x}), FEW)))
        for k in range(len(FEW)):
            assert_close(take((value, gradient), k), take((exact[0], exact[1][0]), k), tolerance)

    check(5.0, np.eye(3))
    check(1e8, np.eye(3))
    check(5.0, np.diag([1e-15, 1, 1e15]))
    # These lose the root of the condition number, 1e5, where one plain pass would lose all of it.
    check(5.0, collinear, tolerance=1e-3)
    check(1e8, collinear, tolerance=1e-3)
    check(5.0, np.eye(3), offset=300.0, tolerance=1e-3)

    data["x"][1, 2] = np.nan
    value, (gradient, _) = value_and_grad(build(name, given), data)
    assert np.flatnonzero(np.isnan(value)).tolist() == [1]
    assert np.flatnonzero(np.isnan(gradient.mean).any(1)).tolist() == [1]


@pytest.mark.slow
def test_a_grid_of_priors_against_one_summary(rng, x64):
    given, data = many("NormalWishart", rng, dim=2)
    summary = jw.summarize(data["x"][:50].reshape(-1, 2))
    prior = jax.tree.map(
        lambda a: a[1:].reshape(2, -1, *a.shape[1:]), build("NormalWishart", given)
    )
    expected = jw.log_marginal_likelihood(take(prior, np.s_[:, -2:]), summary)
    assert_close(jw.log_marginal_likelihood(prior, summary)[:, -2:], expected)


@pytest.mark.parametrize(("models", "in_scan"), [(FEW, False), (slice(None), True)])
@pytest.mark.slow
def test_second_derivatives(rng, x64, models, in_scan):
    """In a `scan`, JAX differentiates the kernel itself, and not the rule around it."""
    given, data = many("KnownMean", rng, dim=2, rows=3)
    prior, data = take((build("KnownMean", given), data), models)

    def loss(t):
        def step(t, _):
            moved = jax.tree.map(lambda leaf: leaf * (1 + t), (prior, data))
            return t, evidence(moved[0], {"x": moved[1]["x"] ** 2}).mean()

        return (jax.lax.scan(step, t, length=2) if in_scan else step(t, None))[1].sum()

    derivatives = jax.jit(lambda t: jax.jvp(jax.value_and_grad(loss), (t,), (1.0,)))
    differences = (np.array(derivatives(1e-5)[0]) - np.array(derivatives(-1e-5)[0])) / 2e-5
    assert_close(derivatives(0.0)[1], tuple(differences), 1e-7)
