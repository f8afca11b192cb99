"""The three textbook cases: an unknown mean, an unknown precision, and both."""

import jax
import numpy as np
import pandas as pd
from matplotlib import pyplot as plt
from matplotlib.animation import FuncAnimation
from scipy.stats import multivariate_normal

import jaxwishart as jw
from experiments import common
from jaxwishart import plots

MEAN = np.array([25.0, 50.0])
COVARIANCE = np.array([[600.0, -100.0], [-100.0, 400.0]])
TRUTH = jw.StudentT(df=np.inf, loc=MEAN, scale=COVARIANCE)
WISHART = jw.Wishart(df=2, scale=0.0005 * np.eye(2))
PRIORS = {
    "unknown mean": jw.KnownPrecision(
        mean=np.zeros(2), mean_precision=np.eye(2) / 1000, precision=np.linalg.inv(COVARIANCE)
    ),
    "unknown precision": jw.KnownMean(mean=MEAN, precision=WISHART),
    "both unknown": jw.NormalWishart(mean=np.zeros(2), mean_count=1, precision=WISHART),
}


def learn(prior, x, count):
    """The posterior after the first `count` rows. Weights keep the shapes, so it compiles once."""
    return jw.update(prior, x, weights=np.arange(x.shape[-2]) < count)


def maximum_likelihood(case, x, new):
    """The log density of `new` under a Gaussian with the unknowns estimated from `x`."""
    mean = MEAN if case == "unknown precision" else x.mean(0)
    covariance = COVARIANCE if case == "unknown mean" else (x - mean).T @ (x - mean) / len(x)
    return multivariate_normal(mean, covariance).logpdf(new)


def animate(x, counts):
    figure, axes = plt.subplots(1, 3, figsize=(9, 3.5), sharex=True, sharey=True)

    def draw(count):
        for ax, (case, prior) in zip(axes, PRIORS.items(), strict=True):
            posterior = learn(prior, x, count)
            ax.clear()
            plots.posterior_ellipses(
                jax.random.key(0), posterior, x[:count], num_draws=20, ax=ax, color="C1",
                alpha=0.4, label="posterior draws",
            )  # fmt: skip
            outline = {"probabilities": 0.95, "fill": False, "ax": ax}
            plots.predictive_regions(posterior, **outline, lw=2, label="predictive, 95%")
            plots.predictive_regions(TRUTH, **outline, color="k", ls="--", lw=1, label="truth")
            ax.set(xlim=(-110, 150), ylim=(-95, 165), title=f"{case}, N = {count}")
        figure.legends.clear()
        figure.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=3)

    animation = FuncAnimation(figure, draw, counts, init_func=lambda: None)
    animation.save(common.output("textbook.gif"), writer="pillow", fps=1.5, dpi=80)
    plt.close(figure)


def main(quick=False):
    rng = np.random.default_rng(0)
    x = rng.multivariate_normal(MEAN, COVARIANCE, (200 if quick else 2000, 50))
    new = rng.multivariate_normal(MEAN, COVARIANCE, (100, len(x)))

    rows = {}
    for case, prior in PRIORS.items():
        for count in (5, 50):
            exact = jw.predictive(learn(prior, x, count)).log_prob(new).mean(0)
            pairs = zip(x[:, :count], new.swapaxes(0, 1), strict=True)
            rival = [maximum_likelihood(case, *pair).mean() for pair in pairs]
            table = common.compare({"exact": exact, "rival": rival}, "rival")
            rows[case, count] = {"plug-in": table.score["rival"], **table.loc["exact"]}
    table = pd.DataFrame(rows).T.rename_axis(["case", "N"])
    common.show("Log density of a new row: the exact predictive against maximum likelihood", table)
    animate(x[0], [0, 50] if quick else [0, 1, 2, 3, 5, 8, 12, 20, 30, 50])
    return table


if __name__ == "__main__":
    common.run(main)
