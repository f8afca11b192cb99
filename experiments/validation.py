"""The validation grid: every model against NumPyro's NUTS, and against BlackJAX's as an outsider.

Columns are scaled from 1e-3 to 1e3, and the closed forms are computed in float32. In so many cases
one may fail by chance, so a failure is repeated once with a new key, and marked. The exit status is
1 if any case then does not pass.
"""

import itertools
import sys

import blackjax
import jax
import numpy as np
from numpyro.infer.util import initialize_model

from experiments.common import run
from experiments.validation_problems import MODELS, make_problem
from jaxwishart import mcmc


def numpyro_nuts(key, problem):
    return mcmc.cross_check(key, problem.prior, problem.x, inputs=problem.inputs)


def blackjax_nuts(key, problem):
    """BlackJAX needs only a log density, and `compare` only its draws."""
    posterior = problem.posterior()
    with jax.enable_x64(True):
        model = mcmc.model(problem.prior, problem.x, inputs=problem.inputs)
        start, potential, to_sites, _ = initialize_model(key, model)

        def log_density(position):
            return -potential(position)

        @jax.jit
        def chain(key):
            warmup_key, key = jax.random.split(key)
            warmup = blackjax.window_adaptation(blackjax.nuts, log_density)
            (state, parameters), _ = warmup.run(warmup_key, start.z, num_steps=300)
            kernel = blackjax.nuts(log_density, **parameters)

            def step(state, key):
                state, info = kernel.step(key, state)
                return state, (to_sites(state.position), info.is_divergent)

            return jax.lax.scan(step, state, jax.random.split(key, 1000))[1]

        chains = [jax.device_get(chain(k)) for k in jax.random.split(key, 4)]
    draws, divergent = jax.tree.map(lambda *leaves: np.stack(leaves), *chains)
    return mcmc.compare(posterior, draws, divergences=divergent.sum())


def cases(quick):
    """(sampler, model, D, N, whether the prior is strong), ordered to reuse compiled code."""
    dims, sizes = ((2,), (40,)) if quick else ((1, 2, 5, 10, 20), (0, 1, 40, 10_000))
    yield from itertools.product([numpyro_nuts], MODELS, dims, sizes, (False, True))
    yield from itertools.product([blackjax_nuts], MODELS[1:2] if quick else MODELS, [3], [40], [0])


def main(quick=False):
    """Print a line for each case, and return the number that did not pass."""
    print(f"{'sampler':15}{'model':21}{'D':>3}{'N':>7}  {'prior':7}{'R-hat':>6}{'ESS':>7}", end="")
    print(f"{'diverged':>10}{'p':>8}{'density sd':>12}  status")
    statuses, compiled_for = [], None
    for seed, (sampler, kind, dim, rows, strong) in enumerate(cases(quick)):
        if (kind, dim) != compiled_for:
            jax.clear_caches()  # a process may hold only so many compiled programs
            compiled_for = kind, dim
        problem = make_problem(np.random.default_rng(seed), kind, dim, rows, strong=strong)
        report, notes = sampler(jax.random.key(seed), problem), []
        if report.status == "failed":
            notes = [f"repeated after {report.reasons[0]}"]
            report = sampler(jax.random.fold_in(jax.random.key(seed), 1), problem)
        statuses.append(report.passed)
        r_hat, ess = max(r.r_hat for r in report.rows), min(r.ess for r in report.rows)
        density = f"{report.density.sd:.0e}" if report.density else "-"
        print(
            f"{sampler.__name__:15}{kind:21}{dim:3}{rows:7}  {'strong' if strong else 'weak':7}"
            f"{r_hat:6.3f}{ess:7.0f}{report.divergences:10}{report.p_value:8.3f}{density:>12}  "
            + "; ".join([report.status, *report.reasons, *notes]),
            flush=True,
        )
    print(f"\n{sum(statuses)} of {len(statuses)} passed")
    return statuses.count(False)


if __name__ == "__main__":
    sys.exit(run(main) > 0)
