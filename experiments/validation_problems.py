"""Random inference problems for each model, with correlated columns in very different units."""

from typing import NamedTuple

import jax
import numpy as np
from scipy import signal, stats

import jaxwishart as jw

MODELS = "KnownMean", "NormalWishart", "MatrixNormalWishart", "KnownPrecision"


class Problem(NamedTuple):
    """A prior and its data."""

    prior: jw.Model
    x: np.ndarray
    inputs: np.ndarray | None

    def posterior(self) -> jw.Model:
        return jw.update(self.prior, self.x, inputs=self.inputs)


def make_problem(
    rng: np.random.Generator, kind: str, dim: int, rows: int, *, strong: bool = False
) -> Problem:
    """Columns are scaled from 1e-3 to 1e3. A weak prior has df = D - 0.5, and so no moments."""
    units = np.logspace(-3, 3, dim)

    def covariance() -> np.ndarray:
        root = rng.normal(size=(dim, dim + 3)) * units[:, None] / np.sqrt(dim + 3)
        return root @ root.T

    truth, guess = covariance(), covariance()
    count = 100.0 if strong else 0.01
    wishart = jw.Wishart.from_covariance(guess, df=dim + 1000.0 if strong else dim - 0.5)
    mean = 3 * units * rng.normal(size=dim)
    x = mean + rng.normal(size=(rows, dim)) @ np.linalg.cholesky(truth).T
    near = mean + units * rng.normal(size=dim) / 3
    if kind == "KnownMean":
        return Problem(jw.KnownMean(mean=mean, precision=wishart), x, None)
    if kind == "NormalWishart":
        return Problem(jw.NormalWishart(mean=near, mean_count=count, precision=wishart), x, None)
    if kind == "KnownPrecision":
        precisions = {"mean_precision": count * _inverse(guess), "precision": _inverse(truth)}
        return Problem(jw.KnownPrecision(mean=near, **precisions), x, None)
    inputs = np.column_stack([np.ones(rows), 20 + 10 * rng.normal(size=rows)])
    slope = units * rng.normal(size=dim) / 10
    prior = jw.MatrixNormalWishart(
        coef=np.stack([near, 0.9 * slope]),
        coef_precision=count * np.array([[1.0, 5.0], [5.0, 100.0]]),
        precision=wishart,
    )
    return Problem(prior, x + inputs[:, 1:] * slope, inputs)


def _inverse(covariance: np.ndarray) -> np.ndarray:
    units = np.outer(*[np.sqrt(np.diag(covariance))] * 2)
    return np.linalg.inv(covariance / units) / units


def reference_draws(
    rng: np.random.Generator, posterior: jw.Model, correlation: float = 0.0, spread: float = 1.0
) -> dict[str, np.ndarray]:
    """4 x 1000 draws made with NumPy and SciPy alone, from AR(1) chains of normal scores.

    They follow the posterior exactly, unless `spread` scales those scores.
    """

    def scores(*shape: int) -> np.ndarray:
        noise = rng.normal(size=(4, 1000, *shape))
        noise[:, 1:] *= np.sqrt(1 - correlation**2)
        return spread * signal.lfilter([1], [1, -correlation], noise, axis=1)

    dim = posterior.dim
    if isinstance(posterior, jw.KnownPrecision):
        root = np.linalg.inv(np.asarray(posterior.mean_precision_tril, float))
        return {"mean": np.asarray(posterior.mean) + scores(dim) @ root}
    counts = float(posterior.precision.df) - np.arange(dim)
    chi = np.sqrt(stats.chi2.ppf(stats.norm.cdf(scores(dim)), counts))
    bartlett = np.tril(scores(dim, dim), -1) + chi[..., None] * np.eye(dim)
    tril = np.asarray(posterior.precision.inverse_scale_tril, float)
    root = np.linalg.inv(tril).T @ bartlett
    draws = {"precision": root @ root.mT}
    if isinstance(posterior, jw.NormalWishart):
        noise = (scores(1, dim) @ np.linalg.inv(bartlett) @ tril.T)[..., 0, :]
        draws["mean"] = np.asarray(posterior.mean) + noise / np.sqrt(float(posterior.mean_count))
    if isinstance(posterior, jw.MatrixNormalWishart):
        noise = scores(posterior.num_inputs, dim) @ np.linalg.inv(bartlett) @ tril.T
        rows = np.linalg.inv(np.asarray(posterior.coef_precision_tril, float)).T
        draws["coef"] = np.asarray(posterior.coef) + rows @ noise
    return draws


def with_wishart(model: jw.Model, wishart: jw.Wishart) -> jw.Model:
    """The same model with another distribution of the precision."""
    return jax.tree.map(lambda n: wishart if _is_wishart(n) else n, model, is_leaf=_is_wishart)


def wrong_posteriors(problem: Problem) -> dict[str, jw.Model]:
    """The usual mistakes in the Wishart of a posterior."""
    posterior = problem.posterior()
    df, tril = posterior.precision.df, posterior.precision.inverse_scale_tril
    wisharts = {
        "inverse dropped": jw.Wishart(df=df, scale=posterior.precision.inverse_scale),
        "df off by one": jw.Wishart(df=df + 1, inverse_scale_tril=tril),
        "half the variance": jw.Wishart(df=2 * df, inverse_scale_tril=2**0.5 * tril),
    }
    return {name: with_wishart(posterior, wishart) for name, wishart in wisharts.items()}


def _is_wishart(node: object) -> bool:
    return isinstance(node, jw.Wishart)
