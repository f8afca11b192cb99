"""Effective draws a second of a hierarchical model: precisions integrated out, or sampled.

30 groups of 50 rows in 4 columns share a Wishart prior with unknown df and column scales. Times
include warm-up and exclude compilation. The exit status is 1 if the posteriors differ.
"""

import argparse
import sys
import time

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.diagnostics import effective_sample_size
from numpyro.infer import MCMC, NUTS
from scipy import stats

import jaxwishart as jw
from jaxwishart import mcmc

GROUPS, ROWS, DIM = 30, 50, 4
TARGET = 15


def simulate():
    rng, df = np.random.default_rng(0), 12
    scale = np.array([0.5, 1.0, 2.0, 3.0])
    covariances = stats.invwishart(df, df * np.diag(scale**2)).rvs(GROUPS, rng)
    return rng.normal(size=(GROUPS, ROWS, DIM)) @ np.linalg.cholesky(covariances).mT


def hyperparameters():
    """df, and the diagonal factor of the Wishart's inverse scale."""
    df = DIM - 1 + numpyro.sample("excess_df", dist.LogNormal(2.0, 1.0))
    scale = numpyro.sample("scale", dist.LogNormal(jnp.zeros(DIM), 1.0).to_event(1))
    return df, jnp.sqrt(df) * scale


def collapsed(x):
    df, root = hyperparameters()
    wishart = jw.Wishart(df=df, inverse_scale_tril=jnp.diag(root))
    prior = jw.KnownMean(mean=jnp.zeros(DIM), precision=wishart)
    with numpyro.plate("groups", GROUPS):
        numpyro.sample("x", mcmc.Collapsed(prior, ROWS), obs=x)


def precision_factors():
    df, root = hyperparameters()
    with numpyro.plate("groups", GROUPS):
        factor = numpyro.sample("factor", dist.WishartCholesky(df, scale_tril=jnp.diag(1 / root)))
    numpyro.factor("log_det", ROWS * jnp.log(jnp.diagonal(factor, axis1=1, axis2=2)).sum())
    return factor


def sampled_from_rows(x):
    white = jnp.matmul(x, precision_factors(), precision="highest")
    numpyro.factor("x", dist.Normal().log_prob(white).sum())


def sampled_from_scatter(x):
    """The peer's best form, in which it too never reads a row."""
    white = jnp.matmul(np.linalg.qr(x, mode="r"), precision_factors(), precision="highest")
    numpyro.factor("x", -jnp.square(white).sum() / 2)


def measure(model, x, num_chains, num_samples):
    """The logs of the hyperparameters (chains, draws, 1 + D), and the seconds that they took."""

    def chain(key):
        run = MCMC(NUTS(model), num_warmup=500, num_samples=num_samples, progress_bar=False)
        run.run(key, x)
        draws = run.get_samples()
        return jnp.log(jnp.column_stack([draws["excess_df"], draws["scale"]]))

    keys = list(jax.random.split(jax.random.key(0), num_chains))
    with numpyro.validation_enabled(False):
        compiled = jax.jit(chain).lower(keys[0]).compile()
    start = time.perf_counter()
    draws = np.stack([np.asarray(compiled(key), float) for key in keys])
    return draws, time.perf_counter() - start


def disagreement(first, second):
    """The largest z between two runs, over the hyperparameters' means and variances."""
    centre = np.concatenate([first, second]).mean((0, 1))
    series = [np.concatenate([d, (d - centre) ** 2], -1) for d in (first, second)]
    errors = [s.var((0, 1)) / effective_sample_size(s) for s in series]
    return np.max(np.abs(series[0].mean((0, 1)) - series[1].mean((0, 1))) / np.sqrt(sum(errors)))


def main(quick=False):
    x, sizes = simulate(), (1, 500) if quick else (4, 2000)
    print(f"{'model':22}{'seconds':>9}{'least ESS':>11}{'ESS/s':>9}{'ratio':>8}{'largest z':>11}")
    ours, ratios, agree = None, [], True
    for model in collapsed, sampled_from_rows, sampled_from_scatter:
        draws, seconds = measure(model, x, *sizes)
        ess = effective_sample_size(draws).min()
        line = f"{model.__name__:22}{seconds:9.2f}{ess:11.0f}{ess / seconds:9.0f}"
        if ours is None:
            ours = draws, ess / seconds
        else:
            ratios.append(ours[1] * seconds / ess)
            z = disagreement(ours[0], draws)
            agree &= bool(z < 4)
            line += f"{ratios[-1]:7.1f}x{z:11.2f}"
        print(line, flush=True)
    print(f"\n{min(ratios):.1f}x the faster peer (target {TARGET}x)")
    print("The posteriors agree" if agree else "The posteriors DIFFER")
    return agree


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="one short chain of each model")
    parser.add_argument("--x64", action="store_true", help="run in float64")
    arguments = parser.parse_args()
    with jax.enable_x64(arguments.x64):
        sys.exit(not main(arguments.quick))
