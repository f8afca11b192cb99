import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpyro.infer import MCMC, NUTS

import jaxwishart as jw
from experiments.validation_problems import make_problem
from jaxwishart import mcmc

KEY = jax.random.key(0)


@pytest.fixture
def prior():
    return jw.KnownMean(mean=[1.0, -2.0], precision=jw.Wishart(df=4, scale=[[2, 0.3], [0.3, 0.1]]))


def exact(key, prior, x, inputs=None):
    return jw.update(prior, x, inputs=inputs).sample(key, 31)


def nuts(key, potential=None, model=None, start=None):
    kernel = NUTS(model, potential_fn=potential)
    run = MCMC(kernel, num_warmup=100, num_samples=155, progress_bar=False)
    run.run(key, init_params=start)
    return run.get_samples()


@pytest.mark.parametrize("kind", ["NormalWishart", "MatrixNormalWishart", "KnownPrecision"])
def test_exact_draws_pass_and_compile_once(rng, kind):
    prior, _, inputs = make_problem(rng, kind, 2, 5, strong=True)
    traces = []

    def sampler(key, prior, x, inputs):
        traces.append(x.shape)
        return exact(key, prior, x, inputs)

    result = mcmc.calibrate(KEY, prior, sampler, num_rows=5, inputs=inputs)
    assert result.passed, result
    assert traces == [(5, 2)]


@pytest.mark.slow
def test_nuts_passes(prior):
    result = mcmc.calibrate(
        KEY, prior, lambda k, p, x: nuts(k, model=mcmc.model(p, x)), num_rows=5, num_replicates=200
    )
    assert result.passed, result
    assert result.ranks["precision"].shape == (200, 2, 2)
    assert (result.ranks["precision"].min(), result.ranks["precision"].max()) == (0, 31)
    assert json.loads(json.dumps(result.to_dict()))["passed"] is True
    assert "log_likelihood" in str(result) and "PASSED" in str(result)


def test_a_missing_jacobian_fails(prior):
    def factor(z):
        return jnp.array([[jnp.exp(z[0]), 0], [z[2], jnp.exp(z[1])]])

    def sampler(key, prior, x):
        scatter = prior.precision.inverse_scale + (x - prior.mean).T @ (x - prior.mean)

        def potential(z):
            power = prior.precision.df + len(x) - 3
            return jnp.vdot(scatter, factor(z) @ factor(z).T) / 2 - power * z[:2].sum()

        factors = jax.vmap(factor)(nuts(key, potential, start=jnp.zeros(3)))
        return {"precision": factors @ factors.mT}

    result = mcmc.calibrate(KEY, prior, sampler, num_rows=5, num_replicates=200)
    assert not result.passed
    assert "location" in result.reasons[0]


def test_ignoring_the_data_fails(prior):
    result = mcmc.calibrate(KEY, prior, lambda key, prior, x: prior.sample(key, 31), num_rows=5)
    assert "log_likelihood" in result.reasons[0]


def test_untraceable_samplers_and_their_faults(prior, capsys):
    def sampler(key, prior, x):
        return {"precision": np.full((1, 31, 2, 2), np.nan * float(x[0, 0]), np.float32)}

    options = {"num_rows": 5, "num_replicates": 20, "jit": False}
    result = mcmc.calibrate(KEY, prior, sampler, progress=True, **options)
    assert result.reasons == ["20 replicates have draws that hold NaN or inf"]
    assert "calibrate" in capsys.readouterr().err
    with pytest.raises(ValueError, match=r"lacks \['precision'\]"):
        mcmc.calibrate(KEY, prior, lambda *_: {}, **options)
    with pytest.raises(TypeError, match="takes no inputs"):
        mcmc.calibrate(KEY, prior, exact, inputs=np.ones((5, 1)), **options)
