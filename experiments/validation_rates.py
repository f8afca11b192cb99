"""How often `compare` and `cross_check` reject right and wrong answers."""

import collections
import itertools

import jax
import numpy as np

from experiments.common import run
from experiments.validation_problems import MODELS, make_problem, reference_draws, wrong_posteriors
from jaxwishart import mcmc


def compare_trials(rng, repeats):
    """4 x 1000 draws from posteriors of 40 rows, independent or with lag-1 correlation 0.7."""
    for kind, dim, correlation in itertools.product(MODELS, (1, 3), (0.0, 0.7)):
        posterior = make_problem(rng, kind, dim, 40).posterior()
        chains = f"compare, correlation {correlation}"
        for _ in range(4 * repeats):
            draws = reference_draws(rng, posterior, correlation)
            yield (chains, "exact draws"), mcmc.compare(posterior, draws)
        for factor in itertools.islice(itertools.cycle([0.95, 1.05]), repeats):
            draws = reference_draws(rng, posterior, correlation, spread=0.8)
            yield (chains, "spread 20% too small"), mcmc.compare(posterior, draws)
            if "precision" in draws:
                draws = reference_draws(rng, posterior, correlation)
                draws["precision"] *= factor
                yield (chains, "scale off by 5%"), mcmc.compare(posterior, draws)


def cross_check_trials(rng, repeats, dims):
    """A new weak prior and data set each time, with columns scaled from 1e-3 to 1e3."""
    for kind, dim in itertools.product(MODELS, dims):
        for repeat in range(repeats):
            problem = make_problem(rng, kind, dim, (40, 2)[repeat % 2])
            claims = {"true posterior": None}
            if repeat == 0 and kind != "KnownPrecision":
                claims |= wrong_posteriors(problem)
            for name, claim in claims.items():
                key = jax.random.key(rng.integers(2**31))
                options = {"inputs": problem.inputs, "posterior": claim, "progress": False}
                yield ("cross_check", name), mcmc.cross_check(key, *problem[:2], **options)
        jax.clear_caches()


def main(quick=False):
    rng = np.random.default_rng(0)
    trials = itertools.chain(
        compare_trials(rng, 1 if quick else 25),
        cross_check_trials(rng, *((1, [1]) if quick else (16, [1, 3, 6, 10]))),
    )
    counts = collections.defaultdict(collections.Counter)
    for case, report in trials:
        counts[case][report.status] += 1
    statuses = "passed", "failed", "not converged"
    print(f"{'':48}" + "".join(f"{status:>15}" for status in statuses))
    for (test, case), count in counts.items():
        print(f"{test:26}{case:22}" + "".join(f"{count[status]:15}" for status in statuses))
    return counts


if __name__ == "__main__":
    run(main)
