import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro.infer import MCMC, NUTS, Predictive, TraceMeanField_ELBO
from numpyro.infer.util import log_density
from scipy import stats

import jaxwishart as jw
from experiments.validation_problems import make_problem
from jaxwishart import mcmc

KEY = jax.random.key(0)
SCALE = np.array([[2.0, 0.3], [0.3, 0.1]])
LOC = np.array([1.0, -2.0])


def sample_nuts(model, *args):
    run = MCMC(NUTS(model), num_warmup=300, num_samples=4000, progress_bar=False)
    run.run(KEY, *args)
    return run.get_samples(group_by_chain=True)


def three():
    return {
        "w": (jw.Wishart(df=9, scale=SCALE), stats.wishart(9, SCALE)),
        "s": (jw.InverseWishart(df=9, scale=SCALE), stats.invwishart(9, SCALE)),
        "t": (jw.StudentT(df=9, loc=LOC, scale=SCALE), stats.multivariate_t(LOC, SCALE, 9)),
    }


def test_plates_predictive_and_densities():
    def model():
        with numpyro.plate("groups", 3):
            for name, (ours, _) in three().items():
                numpyro.sample(name, mcmc.as_numpyro(ours))

    draws = Predictive(model, num_samples=2)(KEY)
    for name, (ours, oracle) in three().items():
        adapted, value = mcmc.as_numpyro(ours), np.array(draws[name][0, 1])
        assert draws[name].shape == (2, 3, *adapted.event_shape)
        assert not np.allclose(draws[name][0, 0], value)
        assert adapted.support(value) and adapted.has_rsample
        assert adapted.log_prob(value) == pytest.approx(oracle.logpdf(value), rel=1e-4, abs=1e-4)
        np.testing.assert_allclose(adapted.mean, LOC if name == "t" else oracle.mean(), rtol=1e-5)
        variance = np.diag(SCALE) * 9 / 7 if name == "t" else oracle.var()
        np.testing.assert_allclose(adapted.variance, variance, rtol=1e-5)


def test_latent_sites_under_nuts():
    laws = {name: ours for name, (ours, _) in three().items()}
    draws = sample_nuts(lambda: [numpyro.sample(n, mcmc.as_numpyro(d)) for n, d in laws.items()])
    for wishart, values in (
        (laws["w"], draws["w"]),
        (laws["s"].inverse(), np.linalg.inv(draws["s"])),
    ):
        report = mcmc.compare(jw.KnownMean(mean=LOC, precision=wishart), {"precision": values})
        assert report.passed, report
    standard = (draws["t"][0, ::10, 0] - LOC[0]) / SCALE[0, 0] ** 0.5
    assert stats.kstest(standard, stats.t(9).cdf).pvalue > 1e-3


def test_a_guide_has_an_exact_kl_and_reparameterised_draws():
    """The ELBO of a Wishart guide has a closed form, and so has its gradient."""
    prior, pull = jw.Wishart(df=4, scale=SCALE), 0.1

    def model():
        numpyro.factor("pull", pull * numpyro.sample("w", mcmc.as_numpyro(prior))[0, 0])

    def loss(df):
        def guide():
            numpyro.sample("w", mcmc.as_numpyro(jw.Wishart(df=df, scale=SCALE)))

        return TraceMeanField_ELBO(4000).loss(KEY, {}, model, guide)

    def exact(df):
        return (
            float(jw.kl_divergence(jw.Wishart(df=df, scale=SCALE), prior)) - pull * df * SCALE[0, 0]
        )

    value, slope = jax.jit(jax.value_and_grad(loss))(7.0)
    assert value == pytest.approx(exact(7.0), abs=0.05)
    assert slope == pytest.approx((exact(7.1) - exact(6.9)) / 0.2, abs=0.005)
    p, q = (mcmc.as_numpyro(jw.Wishart(df=df, scale=SCALE)) for df in (7, 4))
    assert dist.kl_divergence(p, q.expand((2,)))[1] == jw.kl_divergence(p.distribution, prior)


def test_the_batch_shape_survives_vmap():
    def build(df):
        wishart = jw.Wishart(df=df, scale=SCALE)
        return mcmc.as_numpyro(wishart), mcmc.Collapsed(
            jw.KnownMean(mean=LOC, precision=wishart), 5
        )

    wishart, collapsed = jax.eval_shape(jax.vmap(build), np.array([3.0, 4, 5]))
    assert wishart.shape() == (3, 2, 2) and collapsed.shape() == (3, 5, 2)


def test_ragged_groups_in_a_plate_score_as_scipys_matrix_t(rng):
    prior = jw.KnownMean(mean=LOC, precision=jw.Wishart(df=4, scale=SCALE))
    sizes = np.array([5, 2, 4])
    weights = np.arange(5) < sizes[:, None]
    x = np.where(weights[..., None], rng.normal(size=(3, 5, 2)), np.nan)

    def score(x):
        def model():
            with numpyro.plate("groups", 3):
                numpyro.sample("x", mcmc.Collapsed(prior, 5, weights=weights), obs=x)

        return log_density(model, (), {}, {})[0]

    expected = sum(
        stats.matrix_t(np.zeros((n, 2)), np.eye(n), np.linalg.inv(SCALE), df=3).logpdf(g[:n] - LOC)
        for g, n in zip(x, sizes, strict=True)
    )
    assert score(x) == pytest.approx(expected, rel=1e-5)
    assert jax.jit(score)(x) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("kind", ["MatrixNormalWishart", "KnownPrecision"])
def test_collapsed_rows_share_their_unknowns(rng, kind):
    """Each row, given those before it, must follow the predictive."""
    prior, _, inputs = problem = make_problem(rng, kind, 3, 40)
    if not isinstance(prior, jw.KnownPrecision):
        prior = problem.posterior()
    inputs = None if inputs is None else inputs[:4]
    first, last = (None, None) if inputs is None else (inputs[:3], inputs[3])
    collapsed = mcmc.Collapsed(prior, 4, inputs=inputs)

    @jax.jit
    def levels(key):
        x = collapsed.sample(key, (4000,))
        law = jw.predictive(jw.update(prior, x[:, :3], inputs=first), inputs=last)
        standard = jnp.linalg.solve(law.scale_tril, (x[:, 3] - law.loc)[..., None])[:, 2, 0]
        return standard, law.df.max()

    standard, df = levels(KEY)
    assert stats.kstest(standard, stats.t(df).cdf).pvalue > 1e-3


def test_collapsed_rows_share_their_precision():
    prior = jw.KnownMean(mean=[0.0], precision=jw.Wishart(df=2, scale=[[0.5]]))
    x = np.array(mcmc.Collapsed(prior, 4).sample(KEY, (4000,)))
    assert stats.kstest(np.mean(x**2, (1, 2)), stats.f(4, 2).cdf).pvalue > 1e-3


def test_a_gradient_holds_nothing_of_size_n(rng):
    _, x, inputs = make_problem(rng, "MatrixNormalWishart", 2, 137)

    def score(df):
        wishart = jw.Wishart(df=df, scale=SCALE)
        prior = jw.MatrixNormalWishart(coef=np.eye(2), coef_precision=SCALE, precision=wishart)
        return mcmc.Collapsed(prior, 137, inputs=inputs, weights=np.ones(137)).log_prob(x)

    assert "[137" not in str(jax.make_jaxpr(jax.grad(score))(4.0))


def test_collapsed_nuts_matches_quadrature(rng):
    x = rng.normal(size=(3, 5, 1)) * np.array([0.5, 1, 3])[:, None, None]
    traced = []

    def model(x):
        traced.append(isinstance(x, jax.core.Tracer))
        df = numpyro.sample("df", dist.LogNormal(1.0))
        prior = jw.KnownMean(mean=[0.0], precision=jw.Wishart(df=df, scale=[[0.3]]))
        with numpyro.plate("groups", 3):
            numpyro.sample("x", mcmc.Collapsed(prior, 5), obs=x)

    draws = np.log(sample_nuts(model, jnp.asarray(x))["df"][0, ::10])
    grid = np.linspace(-3, 4, 400)
    logs = stats.norm(1).logpdf(grid) + [
        stats.multivariate_t(np.zeros(5), np.eye(5) / (0.3 * df), df).logpdf(x[..., 0]).sum()
        for df in np.exp(grid)
    ]
    mass = np.exp(logs - logs.max())
    cdf = (mass.cumsum() - mass / 2) / mass.sum()
    assert stats.kstest(draws, lambda v: np.interp(v, grid, cdf)).pvalue > 1e-3
    assert not any(traced)  # or a step would read every row


def test_bad_arguments_are_named(known_mean):
    prior, x, _ = known_mean
    for call, message in [
        (lambda: mcmc.as_numpyro(prior), "Use its .precision"),
        (lambda: mcmc.Collapsed(prior.precision, 5), "prior must be"),
        (lambda: mcmc.Collapsed(prior, -1), "num_rows"),
        (lambda: mcmc.Collapsed(prior, 5, weights=np.ones(4)), "weights must have shape"),
        (lambda: mcmc.Collapsed(prior, 5, inputs=np.ones((5, 1))), "takes no inputs"),
        (lambda: mcmc.Collapsed(prior, 5).log_prob(x), r"\(\.\.\., 5, 3\)"),
        (lambda: mcmc.Collapsed(prior, 40).log_prob(x * np.nan), "NaN or inf"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            call()
