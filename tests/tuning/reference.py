"""Simulated groups, and the evidence and its maximum in plain NumPy and SciPy."""

import numpy as np
from scipy import optimize, special, stats

COVARIANCE = np.array([[4.0, 0.03, -30.0], [0.03, 0.001, 0.1], [-30.0, 0.1, 900.0]])
ROOT = np.linalg.cholesky(COVARIANCE)
DIM = len(COVARIANCE)


def simulate(rng, groups, rows, df, count=np.inf, inputs=None):
    """Groups with E[precision] = inv(COVARIANCE), and coefficients worth `count` rows about 0."""
    covariances = stats.invwishart(df, df * COVARIANCE).rvs(groups, random_state=rng)
    roots = np.linalg.cholesky(covariances.reshape(groups, DIM, DIM))
    inputs = np.ones((groups, rows, 1)) if inputs is None else inputs
    coef = rng.normal(size=(groups, inputs.shape[-1], DIM)) / np.sqrt(count)
    return (inputs @ coef + rng.normal(size=(groups, rows, DIM))) @ roots.mT


def evidence(x, df, inverse_scale, inputs=None, coef_precision=None):
    """The textbook log evidence of groups about a prior mean of 0, summed."""
    x = np.asarray(x, np.float64)
    rows, dim = x.shape[-2:]
    scatter, learnt = x.mT @ x, 0
    if inputs is not None:
        precision, cross = coef_precision + inputs.mT @ inputs, inputs.mT @ x
        scatter = scatter - cross.mT @ np.linalg.solve(precision, cross)
        learnt = dim / 2 * (log_det(precision) - log_det(coef_precision))
    gammas = special.multigammaln((df + rows) / 2, dim) - special.multigammaln(df / 2, dim)
    fit = df * log_det(inverse_scale) - (df + rows) * log_det(inverse_scale + scatter)
    return np.sum(gammas + fit / 2 - learnt - rows * dim / 2 * np.log(np.pi))


def log_det(matrix):
    return np.linalg.slogdet(matrix)[1]


def default_bounds(dim, factors=1):
    """For log(df - D - 1), then the logs of factors on the scale."""
    return [np.log([0.1, 1e4])] + [np.log([1e-3, 1e3])] * factors


def maximize(function, bounds):
    """The maximum and its place. The tolerances are far tighter than SciPy's defaults."""
    options = {"ftol": 1e-15, "gtol": 1e-7, "finite_diff_rel_step": 1e-4, "maxfun": 10**5}
    found = optimize.minimize(
        lambda z: -function(z),
        np.full(len(bounds), 0.1),
        method="L-BFGS-B",
        jac="3-point",
        bounds=bounds,
        options=options,
    )
    return -found.fun, found.x


def best_df_and_scale(x, covariance):
    """The default family's maximum, for a known mean of 0 and a start of E[precision]."""
    dim = len(covariance)

    def objective(z):
        df = dim + 1 + np.exp(z[0])
        return evidence(x, df, df * covariance / np.exp(z[1]))

    return maximize(objective, default_bounds(dim))[0]


def evidence_of(prior, x):
    """The textbook evidence of a `KnownMean`, in float64."""
    tril = np.asarray(prior.precision.inverse_scale_tril, np.float64)
    return evidence(x - np.asarray(prior.mean), float(prior.precision.df), tril @ tril.T)
