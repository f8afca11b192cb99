"""One data set and prior, posed to this library, to mpmath and to the textbook formula."""

import jax.numpy as jnp
import numpy as np
from jax.scipy.special import gammaln, multigammaln

import jaxwishart as jw
from experiments.accuracy import reference as ref

WISHART_MODELS = ("KnownMean", "NormalWishart", "MatrixNormalWishart")


def covariance(rng, dim, condition=10.0):
    """Not diagonal, and with unequal scales."""
    rotation = np.linalg.qr(rng.normal(size=(dim, dim)))[0]
    matrix = rotation * np.geomspace(1, 1 / condition, dim) @ rotation.T
    return (matrix + matrix.T) / 2


def draw(rng, rows, dim, condition=10.0):
    """Gaussian rows whose covariance has this condition number."""
    rotation = np.linalg.qr(rng.normal(size=(dim, dim)))[0]
    return rng.normal(size=(rows, dim)) * np.geomspace(1, condition**-0.5, dim) @ rotation


class Problem:
    """Everything is rounded to `dtype` first, so that only the arithmetic differs."""

    def __init__(self, model, dtype, x, df, inverse_scale, mean=0.0, count=0.5):
        self.model, self.x = model, x.astype(dtype)
        rows, dim = x.shape
        self.u = np.ones((rows, 1), dtype)
        if model == "MatrixNormalWishart":
            self.u = np.column_stack([self.u, np.cos(np.arange(rows) * 1.3 + 0.4).astype(dtype)])
        self.df, self.inverse_scale = dtype.type(df), inverse_scale.astype(dtype)
        self.coef = np.zeros((self.u.shape[1], dim), dtype)
        self.coef[0] = mean
        self.count = np.eye(len(self.coef), dtype=dtype) * dtype.type(count)

    def inputs(self, rows=slice(None)):
        return {"inputs": self.u[rows]} if self.model == "MatrixNormalWishart" else {}

    @property
    def prior(self):
        precision = jw.Wishart(df=self.df, inverse_scale=self.inverse_scale)
        if self.model == "KnownMean":
            return jw.KnownMean(mean=self.coef[0], precision=precision)
        if self.model == "NormalWishart":
            count = self.count[0, 0]
            return jw.NormalWishart(mean=self.coef[0], mean_count=count, precision=precision)
        return jw.MatrixNormalWishart(
            coef=self.coef, coef_precision=self.count, precision=precision
        )

    def posterior(self, rows=slice(None)):
        return jw.update(self.prior, self.x[rows], **self.inputs(rows))

    def evidence(self):
        return jw.log_marginal_likelihood(self.prior, self.x, **self.inputs())

    def exact(self, rows=slice(None), weights=None):
        count = None if self.model == "KnownMean" else ref.matrix(self.count)
        parameters = ref.number(self.df), ref.matrix(self.inverse_scale), ref.matrix(self.coef)
        return ref.update(ref.Posterior(*parameters, count), self.u[rows], self.x[rows], weights)

    def textbook(self, rows=slice(None)):
        """For a known mean: df', the factor of inv(W'), and the evidence."""
        centred = jnp.asarray(self.x[rows] - self.coef)
        (n, dim), df = centred.shape, self.df
        old = jnp.linalg.cholesky(self.inverse_scale)
        new = jnp.linalg.cholesky(self.inverse_scale + centred.T @ centred)
        gammas = multigammaln((df + n) / 2, dim) - multigammaln(df / 2, dim)
        dets = df * jnp.log(jnp.diag(old)).sum() - (df + n) * jnp.log(jnp.diag(new)).sum()
        return df + n, new, gammas + dets - n * dim / 2 * jnp.log(jnp.pi)


def textbook_student(df, scale, x):
    tril, dim = jnp.linalg.cholesky(scale), len(scale)
    q = jnp.square(jnp.linalg.solve(tril, x)).sum()
    front = gammaln((df + dim) / 2) - gammaln(df / 2) - dim / 2 * jnp.log(df * jnp.pi)
    return front - jnp.log(jnp.diag(tril)).sum() - (df + dim) / 2 * jnp.log1p(q / df)


def matrix_error(tril, exact):
    """The largest error of `tril @ tril.T`, each entry in units of its two columns' scales."""
    tril, exact = np.asarray(tril, np.longdouble), ref.to_numpy(exact)
    spread = np.sqrt(np.diag(exact))
    return float(np.abs((tril @ tril.T - exact) / spread[:, None] / spread).max())


def error(value, exact, floor=None):
    """Absolute, or relative to `max(floor, |exact|)`."""
    gap = abs(ref.number(float(value)) - exact)
    return float(gap if floor is None else gap / max(floor, abs(exact)))
