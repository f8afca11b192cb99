"""Tests that scores are independent standard normals, and diagnostics of Markov chains.

The tests are Neyman's smooth tests: the means of Legendre polynomials of `cdf(score)`. These are
bounded, so their means are close to normal far into the tails, where a family of tests is decided.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpyro import diagnostics
from scipy import special, stats

from jaxwishart.mcmc._whiten import Scores

ASPECTS = "location", "spread", "skew", "tails"
_MAX_PAIRS = 600


class Test(NamedTuple):
    """One statistic, in standard errors from its exact value, and the chance of one as large."""

    name: str
    z: float
    p_value: float


def legendre(uniform: np.ndarray) -> list[np.ndarray]:
    """A polynomial for each of `ASPECTS`: uncorrelated, of mean 0 and variance 1 if uniform."""
    orders = range(1, len(ASPECTS) + 1)
    return [np.sqrt(2 * k + 1) * special.eval_legendre(k, 2 * uniform - 1) for k in orders]


def normality_tests(groups: list[Scores]) -> list[Test]:
    """Every test of the scores (chains, draws, M), allowing for autocorrelation."""
    tests = [test for family in _statistics(groups) for test in _mean_is_zero(*family)]
    return tests + [_extreme(group) for group in groups]


def family_p_value(tests: list[Test]) -> float:
    """Bonferroni's bound on the chance that any of the tests looks as bad as the worst."""
    return float(np.minimum(1, len(tests) * np.min([test.p_value for test in tests])))


def effective_size(series: np.ndarray) -> np.ndarray:
    """The effective number of draws (chains, draws, M); 1 for a series that never moves."""
    total = series.shape[0] * series.shape[1]
    with np.errstate(invalid="ignore", divide="ignore"):
        size = diagnostics.effective_sample_size(series)
    # An estimate for antithetic chains can be huge, or even negative.
    limit = total * np.log10(total)
    return np.nan_to_num(np.where(size < 0, limit, np.minimum(size, limit)), nan=1)


def mixing(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Split R-hat and effective size of the ranks, which exist even where moments do not."""
    ranks = stats.rankdata(values.reshape(-1, values.shape[-1]), axis=0)
    normal = special.ndtri((ranks - 0.5) / len(ranks)).reshape(values.shape)
    r_hat = np.nan_to_num(diagnostics.split_gelman_rubin(normal), nan=np.inf, posinf=np.inf)
    return r_hat, effective_size(normal)


def _statistics(groups: list[Scores]) -> Iterator[tuple[list[str], np.ndarray, np.ndarray | float]]:
    """Names, series of mean 0 and variance 1, and the slack that rounding allows their means."""
    locations, pooled = [], []
    for name, labels, values, slack in groups:
        polynomials = legendre(special.ndtr(values))
        locations.append(polynomials[0])
        for aspect, series in zip(ASPECTS, polynomials, strict=True):
            yield [f"{aspect} of {label}" for label in labels], series, slack
        # An error that all entries share, such as one of scale, stands out in their sum.
        root = np.sqrt(len(labels))
        pooled.append(np.stack([series.sum(-1) / root for series in polynomials], -1))
        if len(labels) > 1:
            yield [f"{aspect} of the {name}" for aspect in ASPECTS], pooled[-1], slack * root
    for group, sums in zip(groups[1:], pooled[1:], strict=True):
        name = f"dependence of the {group.name}'s spread on the {groups[0].name}"
        yield [name], pooled[0][..., :1] * sums[..., 1:2], groups[0].slack

    labels = [label for group in groups for label in group.labels]
    slacks = np.concatenate([np.full(len(group.labels), group.slack) for group in groups])
    location = np.concatenate(locations, -1)
    for lag in range(1, min(len(labels), 2 + _MAX_PAIRS // len(labels))):
        names = [f"correlation of {a} and {b}" for a, b in zip(labels, labels[lag:], strict=False)]
        products = location[..., lag:] * location[..., :-lag]
        yield names, products, np.minimum(slacks[lag:], slacks[:-lag])


def _mean_is_zero(names: list[str], series: np.ndarray, slack: np.ndarray | float) -> list[Test]:
    total = series.shape[0] * series.shape[1]
    size = np.minimum(effective_size(series), total)
    # Draws far from the posterior give a constant series, which says nothing of their mixing.
    size = np.where(np.ptp(series, (0, 1)) < 1e-6, total, size)
    mean = series.mean((0, 1))
    excess = np.sign(mean) * np.maximum(np.abs(mean) - slack, 0)
    z = excess * np.sqrt(size / np.maximum(series.var((0, 1)), 1))
    # The effective size is itself an estimate, from about a quarter as many independent stretches.
    p_values = 2 * special.stdtr(np.maximum(size / 4, 1), -np.abs(z))
    return [Test(*test) for test in zip(names, z.tolist(), p_values.tolist(), strict=True)]


def _extreme(group: Scores) -> Test:
    """Bounded statistics miss rare wild draws. This bound holds under any autocorrelation."""
    largest = float(np.abs(group.values).max())
    chance = 2 * group.values.size * special.ndtr(2 * group.slack - largest)
    return Test(f"largest score of the {group.name}", largest, float(np.minimum(chance, 1)))
