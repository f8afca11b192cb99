"""Learn two covariances in closed form, and let NUTS confirm both."""

import sys

import jax
import numpy as np
from matplotlib import pyplot as plt
from scipy.stats import multivariate_normal

import jaxwishart as jw
from experiments import common
from experiments.textbook import COVARIANCE, MEAN, PRIORS, TRUTH
from jaxwishart import mcmc, plots

STOCKS = ["AAPL", "MSFT", "JPM", "XOM"]


def textbook(key):
    """50 rows from a known Gaussian. The prior is so weak that its predictive is a Cauchy."""
    x = np.random.default_rng(0).multivariate_normal(MEAN, COVARIANCE, 50)
    prior = PRIORS["unknown precision"]
    posterior = jw.update(prior, x)
    print("Textbook case: 50 rows, known mean\n\nTrue covariance", COVARIANCE, sep="\n")
    print("Posterior mean", np.round(posterior.covariance.mean()), "", sep="\n", flush=True)
    report = mcmc.cross_check(key, prior, x)
    print(report)

    figure, panels = plt.subplot_mosaic("AB;AC;AD", figsize=(9, 4.8), width_ratios=[1.2, 1])
    figure.set_layout_engine("constrained", wspace=0.06)
    ax = panels.pop("A")
    plots.predictive_regions(posterior, x, ax=ax, label="posterior predictive, 50% and 95%")
    outline = {"fill": False, "ax": ax}
    plots.predictive_regions(TRUTH, **outline, color="k", ls="--", lw=1, label="truth")
    plots.predictive_regions(
        prior, probabilities=0.5, **outline, color="C1", label="prior predictive, 50%"
    )
    ax.collections[0].set_label("data")
    ax.set(title="The closed form, after 50 rows", aspect="equal", adjustable="datalim")
    figure.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=4)
    draw_marginals(panels.values(), posterior, report, [(0, 0), (0, 1), (1, 1)])
    common.save(figure, "demo.png")
    return report


def stocks(key, names):
    """Learn from the daily returns of 2021, and score those of 2022."""
    returns = common.stock_returns()[names]
    x, held_out = returns.loc["2021"], returns.loc["2022"]
    prior = jw.KnownMean.from_data(x, mean=0)
    posterior = jw.update(prior, x)
    print(f"\nDaily returns of {', '.join(names)} in 2021, in percent\n", flush=True)
    report = mcmc.cross_check(key, prior, x)
    print(report)

    def gaussian(covariance):
        return multivariate_normal(cov=covariance).logpdf(held_out)

    sample = (x.T @ x).to_numpy() / len(x)
    scores = {
        "independent Gaussians": gaussian(np.diag(np.diag(sample))),
        "sample covariance": gaussian(sample),
        "posterior predictive": jw.predictive(posterior).log_prob(held_out),
    }
    table = common.compare(scores, "sample covariance")
    common.show("Held-out log density in 2022, in nats a day", table)

    figure, panels = plt.subplot_mosaic("ABC;ABD", figsize=(11, 3.8))
    plots.predictive_regions(posterior, held_out, ax=panels["A"])
    panels["A"].set(title="Regions from 2021, returns of 2022")
    for partial, label in [(False, "plain"), (True, "given the other stocks")]:
        plots.correlations(
            key, posterior, partial=partial, labels=names, ax=panels["B"], label=label
        )
    panels["B"].set(title="Correlations", xlabel="median and 95% interval")
    panels["B"].legend()
    draw_marginals([panels["C"], panels["D"]], posterior, report, [(0, 0), (0, 1)], names)
    common.save(figure, "demo_stocks.png")
    return report, table


def draw_marginals(axes, posterior, report, entries, labels=None):
    for ax, entry in zip(axes := list(axes), entries, strict=True):
        plots.marginal(posterior, report.draws, "precision", entry, labels=labels, ax=ax)
        ax.set(yticks=[], ylabel="")
        ax.spines.left.set_visible(False)
        ax.locator_params(axis="x", nbins=5)
    axes[0].set(title="NUTS draws under the exact marginals")
    axes[0].legend(["NUTS", "exact"])


def main(quick=False):
    first_key, second_key = jax.random.split(jax.random.key(0))
    first = textbook(first_key)
    second, table = stocks(second_key, STOCKS[:2] if quick else STOCKS)
    if not (first.passed and second.passed):
        sys.exit("A cross-check did not pass: see its report above.")
    return first, second, table


if __name__ == "__main__":
    common.run(main)
