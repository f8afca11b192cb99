import jax
import numpy as np
import pytest
from numpyro import handlers
from numpyro.distributions import biject_to
from numpyro.infer import MCMC, NUTS
from numpyro.infer.util import log_density

import jaxwishart as jw
from experiments.validation_problems import MODELS, make_problem
from jaxwishart import mcmc


@pytest.mark.slow
def test_numpyros_own_driver_samples_the_posterior(normal_wishart):
    run = MCMC(
        NUTS(mcmc.model(normal_wishart.prior, normal_wishart.x)),
        num_warmup=300,
        num_samples=4000,
        progress_bar=False,
    )
    run.run(jax.random.key(0))
    report = mcmc.compare(normal_wishart.posterior(), run.get_samples(group_by_chain=True))
    assert report.passed, report


@pytest.mark.parametrize("kind", MODELS)
def test_the_log_joint_is_posterior_times_evidence(x64, rng, kind):
    prior, x, inputs = make_problem(rng, kind, 3, 40)
    model = mcmc.model(prior, x, inputs=inputs)

    @jax.jit
    def both_sides(key):
        posterior = jw.update(prior, x, inputs=inputs)
        sites = posterior.sample(key)
        exact = posterior.log_prob(sites) + jw.log_marginal_likelihood(prior, x, inputs=inputs)
        if "precision" in sites:
            factor = jax.numpy.linalg.cholesky(sites.pop("precision")[::-1, ::-1])
            sites["precision_factor"] = factor
            exact += 3 * np.log(2) + jax.numpy.log(factor.diagonal()) @ np.array([3.0, 2, 1])
        return log_density(model, (), {}, sites)[0], exact

    np.testing.assert_allclose(*both_sides(jax.random.key(0)), rtol=1e-10)


def test_the_coordinates_invert_and_know_their_jacobians(x64, rng):
    prior, x, inputs = make_problem(rng, "MatrixNormalWishart", 3, 40)
    model = handlers.seed(mcmc.model(prior, x, inputs=inputs), 0)
    sites = jax.jit(lambda: {n: s["fn"].support for n, s in _latent(model).items()})()
    for name, shape in ("precision_factor", (6,)), ("coef", (2, 3)):

        @jax.jit
        def probe(z, transform=biject_to(sites[name])):  # noqa: B008
            value = transform(z)
            jacobian = jax.jacfwd(transform)(z).reshape(-1, 6)
            return transform.inv(value), transform.log_abs_det_jacobian(z, value), jacobian

        z = rng.normal(size=shape)
        back, log_det, jacobian = jax.device_get(probe(z))
        np.testing.assert_allclose(back, z, rtol=1e-8)
        assert log_det == pytest.approx(np.linalg.slogdet(jacobian[jacobian.any(1)])[1], rel=1e-9)


def _latent(model):
    trace = handlers.trace(model).get_trace()
    return {n: s for n, s in trace.items() if s["type"] == "sample" and not s["is_observed"]}
