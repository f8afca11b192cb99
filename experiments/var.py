"""A Bayesian VAR(4) of the US economy, with a Minnesota prior tuned by the evidence."""

import jax.numpy as jnp
import numpy as np
from matplotlib import pyplot as plt
from scipy import stats
from statsmodels.datasets import macrodata
from statsmodels.tsa.api import VAR

import jaxwishart as jw
from experiments import common
from jaxwishart import plots

LAGS = 4
RIVAL = "least squares, Student-t"


def minnesota(spread, tightness, decay):
    """Each series is a random walk. Lag l's coefficients stray by `tightness / l**decay`."""
    dim = len(spread)
    lags = jnp.arange(1, LAGS + 1)[:, None] ** decay * spread / tightness
    root = jnp.append(lags, 1e-3)  # the intercept is nearly free
    return jw.MatrixNormalWishart(
        coef=jnp.eye(len(root), dim),
        coef_precision_tril=jnp.diag(root),
        precision=jw.Wishart(df=dim + 2, inverse_scale_tril=jnp.diag(spread)),
    )


def least_squares(past, new):
    """The log density of `new`: as a plain Gaussian, and allowing for the error of the fit."""
    fit = VAR(past).fit(LAGS)
    mean = fit.forecast(past[-LAGS:], 1)[0]
    inputs = np.append(1, past[: -LAGS - 1 : -1])
    leverage = np.square(inputs @ np.linalg.pinv(fit.endog_lagged)).sum()
    df = fit.df_resid - len(new) + 1
    student = stats.multivariate_t(mean, (1 + leverage) * fit.sigma_u * fit.df_resid / df, df)
    return stats.multivariate_normal(mean, fit.sigma_u).logpdf(new), student.logpdf(new)


def main(quick=False):
    data = macrodata.load_pandas().data
    series = 100 * np.log(data[["realgdp", "realcons", "realinv", "realdpi", "cpi"]])
    y = series.join(data[["unemp", "tbilrate"]]).to_numpy()
    y = y - y[0]  # so that the intercept does not depend on the units
    x = y[LAGS:]
    inputs = np.hstack(
        [*(y[LAGS - lag : -lag] for lag in range(1, LAGS + 1)), np.ones((len(x), 1))]
    )
    split = (data.year[LAGS:] < 1985).sum()
    spread = np.diff(x[:split], axis=0).std(0)
    early = jw.summarize(x[:split], inputs=inputs[:split])

    def evidence(tightness, decay):
        return jw.log_marginal_likelihood(minnesota(spread, tightness, decay), early)

    best = np.exp(common.maximize(lambda p: evidence(*jnp.exp(p)), np.log([0.2, 1.0])))
    print(f"Tuned on 1960 to 1984: tightness {best[0]:.3f}, decay {best[1]:.3f}")
    _, scores = jw.sequential_update(minnesota(spread, *best), x, inputs=inputs)
    _, usual = jw.sequential_update(minnesota(spread, 0.2, 1.0), x, inputs=inputs)
    plain, student = np.transpose([least_squares(y[:t], y[t]) for t in range(split + LAGS, len(y))])
    methods = {
        "least squares, Gaussian": plain,
        RIVAL: student,
        "Minnesota, tightness 0.2, decay 1": usual[split:],
        "Minnesota, tuned": scores[split:],
    }
    table = common.compare(methods, RIVAL)
    common.show("Log density of the next quarter, 1985 to 2009", table)

    figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.6))
    size = 5 if quick else 41
    grids = np.geomspace(0.03, 3, size), np.linspace(0, 3, size)
    plots.tuning_surface(evidence, *grids, labels=["tightness", "decay"], optimum=best, ax=left)
    left.set(title="Evidence, 1960 to 1984")
    years = (data.year + (data.quarter - 1) / 4)[split + LAGS :]
    for name, values in methods.items():
        right.plot(years, np.cumsum(np.asarray(values) - student), label=name)
    right.set(title="Running gain on least squares", ylabel="nats")
    right.legend()
    common.save(figure, "var.png")
    return table


if __name__ == "__main__":
    common.run(main)
