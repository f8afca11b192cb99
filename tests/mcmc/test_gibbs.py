import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro.diagnostics import effective_sample_size
from numpyro.infer import MCMC, NUTS, HMCGibbs
from scipy import stats

import jaxwishart as jw
from jaxwishart import mcmc

KEY = jax.random.key(0)
SCALE = np.array([[2.0, 0.3], [0.3, 0.1]])
INPUTS = np.array([[1.0, 0.5], [1.0, -1.0], [1.0, 0.2]])


def priors():
    wishart, mean = jw.Wishart(df=6, scale=SCALE), np.array([1.0, -2.0])
    return {
        "KnownMean": jw.KnownMean(mean=mean, precision=wishart),
        "NormalWishart": jw.NormalWishart(mean=mean, mean_count=2, precision=wishart),
        "MatrixNormalWishart": jw.MatrixNormalWishart(
            coef=SCALE[::-1], coef_precision=[[3, 1], [1, 2]], precision=wishart
        ),
        "KnownPrecision": jw.KnownPrecision(mean=mean, mean_precision=2 * SCALE, precision=SCALE),
    }


@pytest.mark.parametrize(
    "kind", ["KnownMean", "NormalWishart", "MatrixNormalWishart", "KnownPrecision"]
)
def test_geweke(kind):
    """Alternately simulating rows and taking a Gibbs step leaves the prior invariant."""
    prior = priors()[kind]
    inputs = INPUTS if prior.num_inputs else None
    observed = np.array([[1, 1], [0, 1], [1, 0]], bool)
    step = mcmc.gibbs_fn(prior, lambda sites: sites["x"], inputs=inputs, observed=observed)

    def advance(unknowns, keys):
        known = {name: getattr(prior, name, None) for name in ("mean", "precision")} | unknowns
        loc = known["mean"] if inputs is None else inputs @ known["coef"]
        law = dist.MultivariateNormal(loc, precision_matrix=known["precision"]).expand((3,))
        unknowns = step(keys[0], unknowns, {"x": jnp.where(observed, law.sample(keys[1]), jnp.nan)})
        return unknowns, unknowns

    shapes = jax.eval_shape(prior.sample, KEY)
    start = {n: jnp.eye(2) if s.ndim == 2 else jnp.zeros(2) for n, s in shapes.items()}
    draws = jax.lax.scan(advance, start, jax.random.split(KEY, (20100, 2)))[1]
    report = mcmc.compare(prior, {name: value[None, 100:] for name, value in draws.items()})
    assert report.passed, report


def run_gibbs(model, step, sites):
    kernel = HMCGibbs(NUTS(model), gibbs_fn=step, gibbs_sites=sites)
    run = MCMC(kernel, num_warmup=300, num_samples=6000, progress_bar=False)
    run.run(KEY)
    return jax.device_get(run.get_samples(group_by_chain=True))


def assert_mean(draws, expected):
    error = draws.std((0, 1)) / np.sqrt(effective_sample_size(draws))
    assert (np.abs(draws.mean((0, 1)) - expected) < 4 * error).all()
    assert (error < 0.05 * draws.std((0, 1))).all()


@pytest.mark.slow
def test_a_mean_with_its_own_prior_matches_quadrature(rng):
    x = np.array([1.0, -2.0]) + rng.multivariate_normal([0, 0], np.linalg.inv(6 * SCALE), 8)
    wishart, centre = jw.Wishart(df=6, scale=SCALE), np.array([0.5, -1.0])

    def model():
        mu = numpyro.sample("mu", dist.Normal(centre, 0.5).to_event(1))
        noise = numpyro.sample("noise", mcmc.as_numpyro(wishart))
        numpyro.sample("x", dist.MultivariateNormal(mu, precision_matrix=noise), obs=x)

    step = mcmc.gibbs_fn(
        lambda sites: jw.KnownMean(mean=sites["mu"], precision=wishart),
        jw.summarize(x),
        sites={"precision": "noise"},
    )
    draws = run_gibbs(model, step, ["noise"])

    grid = np.stack(np.meshgrid(np.linspace(-2, 3, 200), np.linspace(-5, 2, 200)), -1).reshape(
        -1, 2
    )
    residuals = x - grid[:, None]
    scatter = np.linalg.inv(SCALE) + residuals.mT @ residuals
    mass = stats.norm(centre, 0.5).pdf(grid).prod(1) * np.linalg.det(scatter) ** (-14 / 2)
    mass /= mass.sum()
    assert_mean(draws["mu"], mass @ grid)
    assert_mean(draws["noise"], np.tensordot(mass, 14 * np.linalg.inv(scatter), 1))


@pytest.mark.slow
def test_missing_entries_match_importance_sampling(rng):
    prior = priors()["NormalWishart"]
    x = np.array([1.0, -2.0]) + rng.multivariate_normal([0, 0], np.linalg.inv(6 * SCALE), 8)
    x[[0, 1], 0] = x[[2, 3], 1] = np.nan
    observed = ~np.isnan(x)

    def model():
        precision = numpyro.sample("precision", mcmc.as_numpyro(prior.precision))
        mean = numpyro.sample(
            "mean", dist.MultivariateNormal(prior.mean, precision_matrix=2 * precision)
        )
        rows = jw.StudentT(df=jnp.inf, loc=mean, precision=precision)
        numpyro.factor("x", rows.log_prob(x, observed=observed).sum())

    draws = run_gibbs(model, mcmc.gibbs_fn(prior, x, observed=observed), ["mean", "precision"])

    precision = stats.wishart(6, SCALE).rvs(400_000, rng)
    covariance = np.linalg.inv(precision)
    noise = np.linalg.cholesky(covariance / 2) @ rng.normal(size=(len(precision), 2, 1))
    mean = np.array(prior.mean) + noise[..., 0]
    sd = np.sqrt(np.diagonal(covariance, 0, 1, 2))
    whole = x[4:] - mean[:, None]
    logs = 2 * np.linalg.slogdet(precision)[1] - (whole @ precision * whole).sum((1, 2)) / 2
    logs += sum(
        stats.norm.logpdf(x[i, j], mean[:, j], sd[:, j]) for i, j in enumerate([1, 1, 0, 0])
    )
    mass = np.exp(logs) / np.exp(logs).sum()
    assert_mean(draws["mean"], mass @ mean)
    assert_mean(draws["precision"], np.tensordot(mass, precision, 1))


def test_bad_arguments_are_named():
    prior, x = priors()["KnownMean"], np.ones((3, 2))
    with pytest.raises(ValueError, match=r"gibbs_sites must be \['precision'\]"):
        mcmc.gibbs_fn(prior, x)(KEY, {"noise": SCALE}, {})
    with pytest.raises(ValueError, match=r"sites names \['mean'\]"):
        mcmc.gibbs_fn(prior, x, sites={"mean": "mu"})(KEY, {"precision": SCALE}, {})
    with pytest.raises(TypeError, match="plain rows"):
        mcmc.gibbs_fn(prior, x, weights=np.ones(3), observed=x > 0)
    with pytest.raises(TypeError, match="prior must be"):
        mcmc.gibbs_fn(prior.precision, x)
