import numpy as np
import pytest

import jaxwishart as jw
from tests.support import WISHART_MODELS, assert_close, case

pytestmark = pytest.mark.usefixtures("strict")


def fit(name, x, inputs):
    options = {"mean": 0} if name == "KnownMean" else inputs
    return jw.update(getattr(jw, name).from_data(x, **options), x, **inputs)


@pytest.mark.parametrize("name", WISHART_MODELS)
@pytest.mark.parametrize("rows", [2, 200])
def test_predictions_follow_a_change_of_units(x64, rng, name, rows):
    _, x, inputs = case(name, rng, 4, rows)
    x[:, 1] = 0.1  # constant
    units = np.array([1e-6, 7.0, 1e5, 1.0])
    other_inputs = {key: u * [1e3, 1e-2] for key, u in inputs.items()}
    plain = jw.predictive(fit(name, x, inputs), **inputs).log_prob(x)
    scaled = jw.predictive(fit(name, x * units, other_inputs), **other_inputs).log_prob(x * units)
    assert_close(scaled + np.log(units).sum(), plain, 1e-8)


@pytest.mark.parametrize("name", WISHART_MODELS)
def test_the_prior_is_weak_on_small_returns_in_float32(rng, name):
    x = rng.normal(size=(200, 4)) * 0.01
    x[:, 3] = 0
    noise, inputs = x.copy(), {}
    if name != "KnownMean":
        x += 100
    if name == "MatrixNormalWishart":
        inputs = {"inputs": np.column_stack([2020 + rng.normal(size=200), np.ones(200)])}
        x[:, 0] += inputs["inputs"][:, 0] - 2020
    variances = np.diag(fit(name, x, inputs).covariance.mean())
    np.testing.assert_allclose(variances[:3], noise.var(0)[:3], rtol=0.05)
    assert variances[3] > 0


def test_a_known_precision_prior_is_centred_on_the_data(rng):
    x = rng.normal(size=(200, 4)) + 50
    prior = jw.KnownPrecision.from_data(x, precision=np.eye(4))
    assert_close(jw.update(prior, x).mean, x.mean(0), 1e-6)
