"""First and second derivatives against differences, at the points where they usually fail."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxwishart as jw
from tests.support import MODELS, arguments, assert_close, build, case, spd

pytestmark = pytest.mark.usefixtures("x64", "strict")


def check_along_a_line(function, point, rng, one_sided=()):
    """Reverse mode, and forward mode over it, in a random direction through every argument."""

    def direction(name, value):
        step = rng.normal(size=np.shape(value)) * 0.1
        if "scale" in name or "precision" in name:
            return step + step.mT
        return np.abs(step) if name in one_sided else step

    steps = {name: direction(name, value) for name, value in point.items()}

    def line(t):
        return function({name: point[name] + t * steps[name] for name in point})

    @jax.jit
    def derivatives(t):
        return jax.jvp(jax.value_and_grad(line), (t,), (1.0,))

    h = 1e-5
    samples = np.array([derivatives(k * h)[0] for k in range(3)])
    differences = np.array([-3, 4, -1]) @ samples / (2 * h)  # one-sided: a weight cannot go below 0
    (_, slope), (_, curvature) = derivatives(0.0)
    assert_close((slope, curvature), tuple(differences), 1e-6)


def with_model(name, function):
    def call(given):
        data = {
            key: given.pop(key) for key in ("x", "inputs", "weights", "discount") if key in given
        }
        return function(build(name, given), **data)

    return call


def point_for(name, rng, rows, dim=3):
    example = case(name, rng, dim, rows)
    return arguments(name, rng, dim) | {"x": example.x} | example.inputs


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.slow
def test_fewer_rows_than_columns_with_a_weight_of_zero(name, rng):
    def loss(prior, x, weights, **inputs):
        posterior = jw.update(prior, x, weights=weights, **inputs)
        evidence = jw.log_marginal_likelihood(prior, x, weights=weights, **inputs)
        return evidence + jw.predictive(posterior, **inputs).log_prob(x).sum()

    point = point_for(name, rng, 2) | {"weights": np.array([0.0, 1.0])}
    check_along_a_line(with_model(name, loss), point, rng, ["weights"])


def test_singular_and_empty_summaries(rng):
    def loss(prior, x, weights):
        parts = jw.summarize(x.reshape(2, 100, 3), weights=weights.reshape(2, 100))
        halves = (jax.tree.map(lambda leaf, k=k: leaf[k], parts) for k in range(2))
        return jw.log_marginal_likelihood(prior, jw.merge(*halves))

    point = point_for("NormalWishart", rng, 200) | {"weights": np.repeat([0.0, 1.0], 100)}
    point["x"][:, 2] = point["x"][:, 0]
    check_along_a_line(with_model("NormalWishart", loss), point, rng, ["weights"])


@pytest.mark.parametrize("rows", [20, 200])
def test_a_padded_row_of_nan_has_gradient_zero(rng, rows):
    prior, x, _ = case("NormalWishart", rng, rows=rows)
    weights = (np.arange(rows) > 0).astype(float)
    gradient = jax.grad(lambda p, x, w: jw.log_marginal_likelihood(p, x, weights=w), (0, 1, 2))
    by_prior, by_x, by_weights = gradient(prior, x, weights)
    x[0] = np.nan
    assert_close(gradient(prior, x, weights), (by_prior, by_x, by_weights.at[0].set(0)))


@pytest.mark.parametrize("name", ["KnownMean", "KnownPrecision"])
@pytest.mark.slow
def test_sequential_scores_in_a_discount_of_one(name, rng):
    def loss(prior, x, discount):
        return jw.sequential_update(prior, x, discount=2 - discount)[1].sum()

    point = point_for(name, rng, 140, dim=2) | {"discount": 1.0}
    check_along_a_line(with_model(name, loss), point, rng, ["discount"])


@pytest.mark.slow
def test_leave_one_out_with_a_dominant_row(rng):
    point = point_for("NormalWishart", rng, 8, dim=2)
    point["x"][3] *= 100
    loss = with_model("NormalWishart", lambda prior, x: jw.leave_one_out(prior, x).sum())
    check_along_a_line(loss, point, rng)


@pytest.mark.slow
def test_a_sliding_window_in_a_scan(rng):
    def loss(prior, x):
        def step(posterior, rows):
            posterior = jw.downdate(jw.update(posterior, rows), rows[0])
            return jw.forget(posterior, prior, 0.8), jw.predictive(posterior).log_prob(rows[0])

        return jax.lax.scan(step, prior, x.reshape(3, 2, 2))[1].sum()

    check_along_a_line(with_model("KnownMean", loss), point_for("KnownMean", rng, 6, 2), rng)


@pytest.mark.parametrize("name", ["MatrixNormalWishart", "KnownPrecision"])
def test_divergence_from_itself_at_an_identity_prior(name, rng):
    point = arguments(name, rng, 3)
    point |= {k: np.eye(len(v)) for k, v in point.items() if "scale" in k or "precision" in k}
    fixed = build(name, point)
    assert jw.kl_divergence(fixed, fixed) == 0
    check_along_a_line(lambda given: jw.kl_divergence(build(name, given), fixed), point, rng)


@pytest.mark.parametrize("dim", [3, 12])
@pytest.mark.slow
def test_student_t_at_its_centre(rng, dim):
    def loss(given):
        x, distribution = given.pop("x"), jw.StudentT(**given)
        return distribution.log_prob(x) + distribution.entropy()

    loc = rng.normal(size=dim)
    check_along_a_line(loss, {"df": 2.5, "loc": loc, "scale": spd(rng, dim), "x": loc}, rng)


@pytest.mark.slow
def test_student_t_tails_and_conditionals(rng):
    def loss(given):
        x, p, t = given.pop("x"), given.pop("p"), jw.StudentT(**given)
        return t.tail_probability(x) + t.radius(p) + t.condition([1], x[1:2]).loc.sum()

    point = {"df": 4.5, "loc": np.zeros(3), "scale": spd(rng, 3), "x": np.ones(3), "p": 0.8}
    check_along_a_line(loss, point, rng)


@pytest.mark.parametrize("family", [jw.Wishart, jw.InverseWishart])
def test_wishart_densities(rng, family):
    def loss(given):
        value, distribution = given.pop("precision"), family(**given)
        return distribution.log_prob(value) + distribution.entropy()

    check_along_a_line(loss, {"df": 2.2, "scale": np.eye(3), "precision": spd(rng, 3)}, rng)


def test_the_hessian_is_the_same_in_every_mode(rng):
    prior, x, _ = case("KnownMean", rng, dim=2, rows=3)

    def evidence(x):
        return jw.log_marginal_likelihood(prior, x)

    assert_close(jax.jit(jax.jacrev(jax.jacrev(evidence)))(x), jax.jit(jax.hessian(evidence))(x))
    gradient = jax.grad(jw.log_marginal_likelihood)(prior, x)
    assert "KnownMean" in repr(gradient)
    assert not jnp.triu(gradient.precision.inverse_scale_tril, 1).any()


def test_gradients_through_a_batch_of_posteriors(rng):
    prior, x, _ = case("KnownMean", rng, rows=16 * 12)
    gradient = jax.grad(lambda x: jw.update(prior, x).precision.inverse_scale.sum())(
        x.reshape(16, 12, 3)
    )
    expected = 2 * (x - np.asarray(prior.mean)).sum(1, keepdims=True) * np.ones(3)
    assert_close(gradient.reshape(x.shape), expected)
