"""Forecasts of the joint distribution of 20 stocks' returns, against Ledoit-Wolf and EWMA."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from matplotlib import pyplot as plt
from sklearn.covariance import ledoit_wolf

import jaxwishart as jw
from experiments import common
from jaxwishart import tuning

HOLD = 20  # days between refits
WARM_UP = 250  # days that are never scored
RIVAL, EWMA = "Ledoit-Wolf, fitted tails", "EWMA, fitted tails"
# Every hyperparameter is a real number, mapped into its range where it is used.
START = dict(tails=2.0, level=0.0, strength=3.0, pooling=-1.0, discount=4.0, trust=3.0)


def constant_correlation(params, covariance):
    """A prior with the average correlation of `covariance` (..., D, D) between all pairs."""
    dim = covariance.shape[-1]
    own = jnp.sqrt(covariance.diagonal(axis1=-2, axis2=-1))[..., None]
    rho = ((covariance / own / own.mT).sum((-2, -1), keepdims=True) - dim) / (dim * (dim - 1))
    spread = own * (own.mean(-2, keepdims=True) / own) ** jax.nn.sigmoid(params["pooling"])
    target = jnp.exp(params["level"]) * spread * spread.mT * (rho + (1 - rho) * jnp.eye(dim))
    strength = jnp.exp(params["strength"])  # in days
    precision = jw.Wishart(df=dim + 1 + strength, inverse_scale=strength * target)
    return jw.KnownMean(mean=jnp.zeros(dim), precision=precision)


def with_tails(params, forecast):
    return forecast.with_df(2 + jnp.exp(params["tails"]))


def weak_posterior(past):
    return jw.update(jw.KnownMean.from_data(past, mean=0), past)


def posterior_by_evidence(past):
    return jw.update(tuning.tune(jw.KnownMean.from_data(past, mean=0), past).prior, past)


def tuned_prior(params, past, rough, future):
    posterior = jw.update(constant_correlation(params, rough), past)
    return with_tails(params, jw.predictive(posterior)).log_prob(future)


def gaussian(covariance):
    return jw.StudentT(df=np.inf, loc=jnp.zeros(covariance.shape[-1]), scale=covariance)


def plug_in(params, covariance, future):
    """A rival gets the same freedom as the prior: tails, and a level for its covariance."""
    return with_tails(params, gaussian(jnp.exp(params["level"]) * covariance)).log_prob(future)


def moving_average(first, x, kept):
    """The exponentially weighted covariance before each day."""

    def step(covariance, row):
        return kept * covariance + (1 - kept) * jnp.outer(row, row), covariance

    return jax.lax.scan(step, first, x)[1]


def ewma(params, first, x):
    return plug_in(params, moving_average(first, x, jax.nn.sigmoid(params["discount"])), x)


def discounted(params, first, x, robust=False):
    """Each day the posterior fades toward a prior that follows the recent variances."""

    def step(posterior, day):
        recent, row = day
        prior = constant_correlation(params, recent)
        faded = jw.forget(posterior, prior, jax.nn.sigmoid(params["discount"]))
        distance = (faded.precision.mean() * jnp.outer(row, row)).sum()
        trust = jnp.exp(params["trust"])
        weight = (trust + len(row)) / (trust + distance) if robust else 1.0  # a Student-t's weight
        return jw.update(faded, row[None], weights=jnp.full(1, weight)), faded

    recent = moving_average(first, x, 0.94)  # the RiskMetrics convention
    posteriors = jax.lax.scan(step, constant_correlation(params, first), (recent, x))[1]
    return with_tails(params, jw.predictive(posteriors)).log_prob(x)


def fitted(method, train, test, skip=0):
    """The scores on `test`, with hyperparameters that maximise those on `train`."""
    params = common.maximize(lambda p, *data: method(p, *data)[skip:].mean(), START, *train)
    return jax.jit(method)(params, *test)


def refit_every_month(x, split, window):
    def windows(days):
        """The rows before each refit (K, window, D), and those after it (HOLD, K, D)."""
        return x[days[:, None] + np.arange(-window, 0)], x[days + np.arange(HOLD)[:, None]]

    def shrunk(past, future):
        return np.stack([ledoit_wolf(rows, assume_centered=True)[0] for rows in past]), future

    def rough(past, future):
        return past, weak_posterior(past).covariance.mean(), future

    train = windows(np.arange(WARM_UP, split - HOLD + 1, HOLD))
    past, future = test = windows(np.arange(split, len(x) - HOLD + 1, HOLD))
    scores = {
        "Ledoit-Wolf, Gaussian": gaussian(shrunk(*test)[0]).log_prob(future),
        RIVAL: fitted(plug_in, shrunk(*train), shrunk(*test)),
        "exact, weak prior": jw.predictive(weak_posterior(past)).log_prob(future),
        "exact, prior by evidence": jw.predictive(jax.vmap(posterior_by_evidence)(past)).log_prob(
            future
        ),
        "tuned prior, fitted tails": fitted(tuned_prior, rough(*train), rough(*test)),
    }
    return {name: np.asarray(values).mean(0) for name, values in scores.items()}


def filter_every_day(x, split):
    first = np.diag(np.square(x[:WARM_UP]).mean(0))
    methods = {
        EWMA: ewma,
        "discounted posterior, fitted tails": discounted,
        "the same, outliers weighted down": functools.partial(discounted, robust=True),
    }
    return {
        name: common.in_blocks(fitted(method, (first, x[:split]), (first, x), WARM_UP)[split:])
        for name, method in methods.items()
    }


def main(quick=False):
    returns = common.stock_returns()
    returns = returns["2002":"2006"].iloc[:, ::5] if quick else returns
    x, split = returns.to_numpy(np.float32), len(returns[:"2004"])
    windows = [20] if quick else [20, 60, 250]
    cases = {f"{n}-day window": (refit_every_month(x, split, n), RIVAL) for n in windows}
    cases["daily filter"] = filter_every_day(x, split), EWMA
    table = pd.concat({name: common.compare(*case) for name, case in cases.items()})
    common.show("Log density from 2005 on, in nats a day", table)

    figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.6))
    dates = returns.index[split + HOLD - 1 :: HOLD]
    for name, (scores, rival) in cases.items():
        right.plot(dates, HOLD * np.cumsum([*scores.values()][-1] - scores[rival]), label=name)
    right.axhline(0, color="0.6", lw=0.8)
    right.set(title="Tuned model's running gain on its rival", ylabel="nats")
    right.legend()
    monthly = table.drop("daily filter")
    for name, rows in monthly.groupby(level=1, sort=False):
        left.errorbar(range(len(windows)), rows.gain, 2 * rows["gain se"], fmt="o-", label=name)
    left.set_xticks(range(len(windows)), windows)
    left.set(title=f"Gain on {RIVAL}", xlabel="window, days", ylabel="nats a day")
    left.legend()
    common.save(figure, "risk.png")
    return table


if __name__ == "__main__":
    common.run(main)
