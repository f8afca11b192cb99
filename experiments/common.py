"""What the experiments share: data, a small optimiser, tables, figures and the command line."""

import argparse
import sys
from pathlib import Path

import jax
import numpy as np
import pandas as pd
from jax.flatten_util import ravel_pytree
from matplotlib import pyplot as plt
from scipy.optimize import minimize
from skfolio.datasets import load_sp500_dataset

STYLE = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 11,
    "figure.constrained_layout.use": True,
    "font.size": 9,
    "legend.frameon": False,
}


def stock_returns():
    """Daily log returns of 20 stocks from 1990 to 2022, in percent."""
    return 100 * np.log(load_sp500_dataset()).diff().dropna()


def maximize(objective, start, *data):
    """The parameters, shaped like `start`, at which `objective(parameters, *data)` peaks."""
    flat, unravel = ravel_pytree(start)
    loss = jax.jit(jax.value_and_grad(lambda flat, *data: -objective(unravel(flat), *data)))

    def for_scipy(point):
        value, gradient = loss(point.astype(flat.dtype), *data)
        return float(value), np.asarray(gradient, float)

    result = minimize(for_scipy, flat, jac=True, method="L-BFGS-B", options={"ftol": 1e-6})
    if not np.isfinite(result.fun):
        raise FloatingPointError(f"the objective is {-result.fun} at {unravel(result.x)}")
    return unravel(result.x.astype(flat.dtype))


def compare(scores, baseline):
    """Each method's mean score and its gain over `baseline`, with paired standard errors.

    The errors treat the entries as independent: average dependent ones in blocks first.
    """
    scores = pd.DataFrame({name: np.asarray(values, float) for name, values in scores.items()})
    gains = scores.sub(scores[baseline], axis=0)
    columns = {"score": scores.mean(skipna=False), "se": scores.sem()}
    return pd.DataFrame(columns | {"gain": gains.mean(skipna=False), "gain se": gains.sem()})


def in_blocks(scores, size=20):
    """The means of whole blocks of consecutive scores."""
    return np.asarray(scores)[: len(scores) // size * size].reshape(-1, size).mean(1)


def show(title, table, digits=3):
    print(f"\n{title}\n{table.round(digits).to_string()}")


def output(name):
    """The path for a figure, which is announced."""
    Path("figures").mkdir(exist_ok=True)
    print(f"\nWriting figures/{name}")
    return Path("figures", name)


def save(figure, name):
    figure.savefig(output(name), dpi=110)
    plt.close(figure)


def run(main):
    """Call an experiment's `main(quick)` from the command line."""
    parser = argparse.ArgumentParser(description=sys.modules[main.__module__].__doc__)
    parser.add_argument("--quick", action="store_true", help="a smaller run of the same code")
    with plt.rc_context(STYLE):
        return main(parser.parse_args().quick)
