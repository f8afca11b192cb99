"""Time `tune`: many tunings under `vmap` against a SciPy loop, and a large N against `summarize`.

Run `python -m experiments.benchmarks.tuning`, with `--x64` for float64.
"""

import argparse
import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from scipy import optimize, special

import jaxwishart as jw
from jaxwishart.tuning import tune

BOUNDS = np.log([[0.1, 1e4], [1e-3, 1e3]])  # of df - D - 1, and of the factor: those of `tune`


def timed(call: Callable[[], Any], repeats: int = 5) -> tuple[float, Any]:
    """The least time in seconds, after a first call, and the result."""
    result, times = jax.block_until_ready(call()), []
    time.sleep(0.2)  # the other library's idle threads stop spinning
    for _ in range(repeats):
        start = time.perf_counter()
        jax.block_until_ready(call())
        times.append(time.perf_counter() - start)
    return min(times), result


def negative_evidence(z: np.ndarray, spectrum: np.ndarray, rows: int) -> tuple[float, np.ndarray]:
    """SciPy's best form: O(D) in the whitened scatter's eigenvalues, with an exact gradient.

    `z` holds the logs of df - D - 1 and of the factor. Constants are left out.
    """
    dim = len(spectrum)
    excess, factor = np.exp(z)
    df = dim + 1 + excess
    halves = (df - np.arange(dim)) / 2
    ratio = spectrum * (factor / df)
    growth = np.log1p(ratio).sum()
    gammas = (special.gammaln(halves + rows / 2) - special.gammaln(halves)).sum()
    value = gammas + rows * dim / 2 * np.log(factor / df) - (df + rows) / 2 * growth
    by_factor = rows * dim / 2 - (df + rows) / 2 * (ratio / (1 + ratio)).sum()
    digammas = (special.digamma(halves + rows / 2) - special.digamma(halves)).sum()
    by_df = (digammas - growth) / 2 - by_factor / df
    return -value, -np.array([by_df * excess, by_factor])


def spectrum_of(x: np.ndarray, whiten: np.ndarray) -> np.ndarray:
    """The eigenvalues of the scatter, relative to the starting covariance."""
    return np.linalg.eigvalsh(whiten @ (x.T @ x) @ whiten.T)


def scipy_loop(data: np.ndarray, whiten: np.ndarray) -> np.ndarray:
    """The least `negative_evidence` of each data set, by L-BFGS-B with its default tolerances."""
    found = [
        optimize.minimize(
            negative_evidence,
            np.zeros(2),
            args=(spectrum_of(x, whiten), len(x)),
            jac=True,
            method="L-BFGS-B",
            bounds=BOUNDS,
        )
        for x in data
    ]
    return np.array([result.fun for result in found])


def problem(rng: np.random.Generator, sets: int, rows: int, dim: int) -> tuple[Any, ...]:
    """A prior, its whitening matrix, and data sets that stray from its scales."""
    root = np.tril(rng.normal(size=(dim, dim)), -1) / dim + np.diag(np.geomspace(0.5, 2, dim))
    precision = jw.Wishart.from_covariance(root @ root.T, df=dim + 2)
    spread = np.exp(0.3 * rng.normal(size=(sets, 1, dim)))
    data = jax.numpy.asarray(spread * rng.normal(size=(sets, rows, dim)) @ root.T)
    return jw.KnownMean(mean=np.zeros(dim), precision=precision), np.linalg.inv(root), data


def many_tunings(rng: np.random.Generator, sets: int, rows: int, dim: int) -> None:
    """Print both times, and how far the optima are apart when both are scored in float64."""
    prior, whiten, data = problem(rng, sets, rows, dim)
    host = np.asarray(data, np.float64)
    mapped = jax.jit(jax.vmap(tune, (None, 0)))
    ours, results = timed(lambda: mapped(prior, data))
    theirs, least = timed(lambda: scipy_loop(host, whiten), repeats=1)

    df = np.float64(results.prior.precision.df)
    corner = np.float64(results.prior.precision.inverse_scale_tril[:, 0, 0]) * whiten[0, 0]
    points = np.log([df - dim - 1, df / corner**2]).T
    reached = [
        negative_evidence(z, spectrum_of(x, whiten), rows)[0]
        for z, x in zip(points, host, strict=True)
    ]
    shortfall = reached - least
    print(
        f"{sets} tunings, N = {rows}, D = {dim}: {ours * 1e3:.1f} ms, SciPy {theirs * 1e3:.0f} ms, "
        f"{theirs / ours:.1f}x. {results.converged.sum()} converged, in at most "
        f"{results.steps.max()} steps. Log evidence at most {shortfall.max():.1e} below SciPy's, "
        f"and at most {-shortfall.min():.1e} above"
    )
    if not shortfall.max() < 1e-4:
        raise SystemExit("the optima disagree")


def one_pass(rng: np.random.Generator, rows: int, dim: int) -> None:
    """Print the times of reading the rows, of tuning on them, and of tuning on their summary."""
    prior, _, (x,) = problem(rng, 1, rows, dim)
    reading, summary = timed(lambda: jw.summarize(x))
    whole, result = timed(lambda: tune(prior, x))
    search, _ = timed(lambda: tune(prior, summary))
    print(
        f"N = {rows}, D = {dim}: summarize {reading * 1e3:.1f} ms, tune {whole * 1e3:.1f} ms "
        f"({whole / reading:.2f} times), tune on the Summary {search * 1e3:.1f} ms "
        f"({result.steps} steps, converged: {result.converged})"
    )


def main() -> None:
    """Run both comparisons for each D."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--x64", action="store_true")
    parser.add_argument("--dims", type=int, nargs="+", default=[3, 5, 8])
    options = parser.parse_args()
    jax.config.update("jax_enable_x64", options.x64)
    rng = np.random.default_rng(0)
    for dim in options.dims:
        many_tunings(rng, 1000, 60, dim)
        one_pass(rng, 10**6, dim)


if __name__ == "__main__":
    main()
