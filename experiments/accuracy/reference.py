"""The textbook formulas in 60-digit arithmetic, on inputs that have already been rounded."""

from typing import NamedTuple

import mpmath
import numpy as np

mp = mpmath.mp.clone()
mp.dps = 60


def number(value):
    """Exact, for a long double too."""
    high = float(value)
    return mp.mpf(high) + (mp.mpf(float(value - high)) if np.isfinite(high) else 0)


def matrix(array):
    return mp.matrix([[number(v) for v in row] for row in np.atleast_2d(np.asarray(array))])


def to_numpy(m):
    return np.array(m.tolist(), float)


def inverse(m):
    """Equilibrated, since mpmath calls a matrix singular when its columns differ much in scale."""
    unit = mp.diag([1 / mp.sqrt(m[i, i]) for i in range(m.rows)])
    return unit * (unit * m * unit) ** -1 * unit


def log_det(m):
    tril = mp.cholesky(m, tol=0)
    return 2 * sum(mp.log(tril[i, i]) for i in range(m.rows))


def trace(m):
    return sum(m[i, i] for i in range(m.rows))


def multigammaln(a, dim):
    terms = (mp.loggamma(a - mp.mpf(j) / 2) for j in range(dim))
    return dim * (dim - 1) * mp.log(mp.pi) / 4 + sum(terms)


def multidigamma(a, dim):
    return sum(mp.digamma(a - mp.mpf(j) / 2) for j in range(dim))


def student_log_prob(df, scale, residual):
    dim, q = scale.rows, (residual * inverse(scale) * residual.T)[0]
    if mp.isinf(df):
        return -(dim * mp.log(2 * mp.pi) + log_det(scale) + q) / 2
    gammas = mp.loggamma((df + dim) / 2) - mp.loggamma(df / 2)
    return gammas - (dim * mp.log(df * mp.pi) + log_det(scale) + (df + dim) * mp.log1p(q / df)) / 2


def _wishart_normalizer(df, inverse_scale):
    dim = inverse_scale.rows
    return df / 2 * (dim * mp.log(2) - log_det(inverse_scale)) + multigammaln(df / 2, dim)


def wishart_log_prob(df, inverse_scale, value):
    kernel = (df - value.rows - 1) * log_det(value) - trace(inverse_scale * value)
    return kernel / 2 - _wishart_normalizer(df, inverse_scale)


def wishart_cross_entropy(df, inverse_scale, other_df, other_inverse_scale):
    dim = inverse_scale.rows
    mean_log_det = multidigamma(df / 2, dim) + dim * mp.log(2) - log_det(inverse_scale)
    mean_trace = df * trace(other_inverse_scale * inverse(inverse_scale))
    kernel = (other_df - dim - 1) * mean_log_det - mean_trace
    return _wishart_normalizer(other_df, other_inverse_scale) - kernel / 2


class Posterior(NamedTuple):
    """A regression with P inputs; for a known mean, `coef` is that mean and has no precision."""

    df: object
    inverse_scale: object
    coef: object
    coef_precision: object
    evidence: object = None

    def log_predictive(self, u, x):
        u, df = matrix(u), self.df - self.inverse_scale.rows + 1
        h = 0 if self.coef_precision is None else (u * inverse(self.coef_precision) * u.T)[0]
        return student_log_prob(df, self.inverse_scale * (1 + h) / df, matrix(x) - u * self.coef)


def gram(rows, weights=None):
    """Exact for a few rows. For many, pairwise long double sums about the first row."""
    rows = np.asarray(rows)
    weights = np.ones(len(rows)) if weights is None else np.asarray(weights)
    if len(rows) <= 500:
        columns = [[number(v) for v in column] for column in rows.T]
        weighted = [[number(w) * v for w, v in zip(weights, c, strict=True)] for c in columns]
        return mp.matrix([[mp.fdot(a, b) for b in columns] for a in weighted])
    centred = np.vstack([np.ones(len(rows)), rows.T.astype(np.longdouble) - rows[0][:, None]])
    sums = matrix([[(a * b).sum() for b in centred] for a in centred * weights])
    shift = matrix(np.column_stack([rows[0], np.eye(rows.shape[1])]))
    return shift * sums * shift.T


def update(prior, u, x, weights=None):
    p, dim = np.shape(u)[1], np.shape(x)[1]
    n = len(x) if weights is None else number(np.asarray(weights, np.longdouble).sum())
    sums = gram(np.hstack([u, x]), weights)
    uu, ux, xx = sums[:p, :p], sums[:p, p:], sums[p:, p:]
    df, old, coef, count, _ = prior
    if count is None:
        new, learnt = old + xx - coef.T * ux - ux.T * coef + coef.T * uu * coef, 0
    else:
        new_coef = inverse(count + uu) * (count * coef + ux)
        new = old + xx + coef.T * count * coef - new_coef.T * (count + uu) * new_coef
        learnt = dim * (log_det(count + uu) - log_det(count)) / 2
        coef, count = new_coef, count + uu
    normalizers = _wishart_normalizer(df + n, new) - _wishart_normalizer(df, old)
    evidence = normalizers - n * dim * mp.log(2 * mp.pi) / 2 - learnt
    return Posterior(df + n, new, coef, count, evidence)
