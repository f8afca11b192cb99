"""Other libraries in their best form: jitted, factor prepared, validation off.

A library that is not installed is left out. On a GPU, so are those that run on the host.
"""

from functools import partial
from importlib.util import find_spec

import jax
import jax.numpy as jnp
import numpy as np
from numpyro import distributions as numpyro
from scipy import stats

from experiments.benchmarks import textbook

OPTIONAL = ("tensorflow_probability", "torch", "dynamax", "conjugate")


def on_cpu():
    return jax.default_backend() == "cpu"


def log_prob(t, x):
    def by_numpyro(t, x):
        return numpyro.MultivariateStudentT(*t, validate_args=False).log_prob(x)

    def by_tfp(t, x):
        from tensorflow_probability.substrates import jax as tfp

        operator = tfp.tf2jax.linalg.LinearOperatorLowerTriangular(t.tril)
        return tfp.distributions.MultivariateStudentTLinearOperator(t.df, t.loc, operator).log_prob(
            x
        )

    peers = {"NumPyro": partial(jax.jit(by_numpyro), textbook.plain(t), x)}
    if find_spec("tensorflow_probability"):
        peers["TFP"] = partial(jax.jit(by_tfp), textbook.plain(t), x)
    if on_cpu():
        frozen = stats.multivariate_t(np.asarray(t.loc), np.asarray(t.scale, float), float(t.df))
        peers["SciPy"] = partial(frozen.logpdf, np.asarray(x))
    return peers


def wishart_sample(w, key, count):
    def by_numpyro(df, tril, key):
        return numpyro.Wishart(df, scale_tril=tril, validate_args=False).sample(key, (count,))

    tril = jnp.linalg.cholesky(w.scale)
    peers = {"NumPyro": partial(jax.jit(by_numpyro), w.df, tril, key)}
    if on_cpu():
        frozen = stats.wishart(
            float(w.df), np.asarray(w.scale, float), seed=np.random.default_rng(0)
        )
        peers["SciPy"] = partial(frozen.rvs, count)
    if on_cpu() and find_spec("torch"):
        import torch

        df, tril = torch.tensor(np.array(w.df)), torch.tensor(np.array(tril))
        wishart = torch.distributions.Wishart(df, scale_tril=tril, validate_args=False)
        peers["PyTorch"] = partial(wishart.rsample, (count,), max_try_correction=0)
    return peers


def update(prior, x, u):
    m, host = textbook.plain(prior), np.asarray(x)
    peers = {"textbook": partial(jax.jit(textbook.update), m, x, u)}
    if m.df is None or u is not None:
        return peers
    arrays = jax.tree.map(np.asarray, m)
    if on_cpu() and m.count is None:
        peers["NumPy"] = partial(textbook.update, arrays, host)
    if on_cpu() and find_spec("conjugate"):
        peers["conjugate-models"] = partial(_by_conjugate_models, arrays, host)
    if m.count is not None and find_spec("dynamax"):
        peers["dynamax"] = partial(jax.jit(_by_dynamax), m, x)
    return peers


def _by_conjugate_models(m, x):
    from conjugate import distributions, models

    if m.count is None:
        prior = distributions.InverseWishart(nu=m.df, psi=m.spread)
        new = models.multivariate_normal_known_mean(X=x, mu=m.coef, prior=prior)
        return textbook.Model(new.nu, new.psi, m.coef, None)
    prior = distributions.NormalInverseWishart(mu=m.coef, kappa=m.count, nu=m.df, psi=m.spread)
    new = models.multivariate_normal(X=x, prior=prior)
    return textbook.Model(new.nu, new.psi, new.mu, new.kappa)


def _by_dynamax(m, x):
    from dynamax.utils.distributions import NormalInverseWishart, niw_posterior_update

    prior = NormalInverseWishart(m.coef, m.count, m.df, m.spread)
    new = niw_posterior_update(prior, (x.sum(0), x.T @ x, len(x)))
    return textbook.Model(new.df, new.scale, new.loc, new.mean_concentration)
