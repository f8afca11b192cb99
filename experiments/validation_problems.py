"""Random inference problems for each model, with correlated columns in very different units."""

from typing import NamedTuple

import numpy as np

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
