"""Simulation-based calibration: test a sampler on data simulated from the prior."""

import dataclasses
import inspect
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import special

from jaxwishart import Model
from jaxwishart._base.arrays import ArrayLike
from jaxwishart.mcmc._arguments import check_count, checked_rows, progress_bar
from jaxwishart.mcmc._compare import select_draws
from jaxwishart.mcmc._form import entries, entry_labels
from jaxwishart.mcmc._report import MAX_LINES, describe_tests, rejections
from jaxwishart.mcmc._simulate import row_distribution, simulate
from jaxwishart.mcmc._statistics import ASPECTS, Test, family_p_value, legendre


@dataclasses.dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Calibration:
    """The result of `calibrate`. Print it for a table; it is true if it `passed`.

    Attributes:
        ranks: For each unknown, for `"log_likelihood"` and for the precision's `"log_det"`, how
            many draws fell below the truth: integers (replicates, ...) from 0 to `num_draws`.
        num_draws: The number of draws that each truth was ranked among.
        tests: Tests that the ranks are uniform, each with `name`, `z` and `p_value`.
        num_invalid: The replicates in which a draw held NaN or inf.
    """

    ranks: dict[str, np.ndarray]
    num_draws: int
    tests: list[Test]
    num_invalid: int

    @property
    def passed(self) -> bool:
        """Whether the ranks are uniform, as far as this many replicates can tell."""
        return not self.reasons

    @property
    def reasons(self) -> list[str]:
        """Why the sampler did not pass."""
        invalid = [f"{self.num_invalid} replicates have draws that hold NaN or inf"]
        return invalid if self.num_invalid else rejections(self.tests)

    @property
    def p_value(self) -> float:
        """The least p-value of the `tests`, corrected for their number."""
        return family_p_value(self.tests)

    def to_dict(self) -> dict[str, Any]:
        """Everything, in plain Python types."""
        plain = "passed", "reasons", "p_value", "num_draws", "num_invalid"
        return {name: getattr(self, name) for name in plain} | {
            "ranks": {name: ranks.tolist() for name, ranks in self.ranks.items()},
            "tests": [test._asdict() for test in self.tests],
        }

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        labels = _flatten(self.ranks)[0]
        z = np.reshape([test.z for test in self.tests], (len(ASPECTS), -1)).T
        shown = sorted(np.argsort(-np.abs(z).max(1))[:MAX_LINES])
        width = max(map(len, labels))
        lines = [f"{'z of the ranks':{width}}" + "".join(f"{aspect:>10}" for aspect in ASPECTS)]
        lines += [f"{labels[i]:{width}}" + "".join(f"{v:10.2f}" for v in z[i]) for i in shown]
        if len(shown) < len(labels):
            lines.append(f"... and {len(labels) - len(shown)} quantities with a smaller |z|")
        count = len(self.ranks["log_likelihood"])
        lines += ["", f"{count} replicates of {self.num_draws} draws, {describe_tests(self.tests)}"]
        lines.append("PASSED: the ranks are uniform" if self.passed else "FAILED")
        return "\n".join(lines + [f"  - {reason}" for reason in self.reasons])


def calibrate(
    key: Array,
    prior: Model,
    sampler: Callable[..., Mapping[str, ArrayLike]],
    *,
    num_rows: int,
    inputs: ArrayLike | None = None,
    num_replicates: int = 400,
    num_draws: int = 31,
    jit: bool = True,
    progress: bool | None = None,
) -> Calibration:
    """Test a sampler without the closed form: the truth must rank uniformly among its draws.

    Each replicate draws the unknowns from `prior`, simulates `x` from them, and runs `sampler`.
    The log likelihood is ranked too, which exposes a sampler that ignores the data.

    Args:
        key: A JAX random key.
        prior: One of the four models, without batch axes.
        sampler: `sampler(key, prior, x)` returns a dict of the unknowns, each (chains, draws, ...)
            or (draws, ...). If it has a parameter `inputs`, it is given those too.
        num_rows: N. With few rows, a wrong prior or Jacobian shows most.
        inputs: The regressors (N, P) of a `MatrixNormalWishart`, the same in every replicate.
        num_replicates: The number of simulated data sets.
        num_draws: The sampler's draws are thinned to at most this many. Those must be close to
            independent, so let a Markov chain return several times as many.
        jit: Compile the sampler, once for all replicates. Turn it off if JAX cannot trace it.
        progress: Whether to show a progress bar; by default, only on a terminal.
    """
    check_count("num_rows", num_rows, 1)
    check_count("num_replicates", num_replicates, 20)
    check_count("num_draws", num_draws, 1)
    stand_in = np.zeros((num_rows, getattr(prior, "dim", 0)), np.float32)
    _, inputs, _ = checked_rows(prior, stand_in, inputs, None)
    extra = {"inputs": inputs} if "inputs" in inspect.signature(sampler).parameters else {}

    def thinned(key: Array, prior: Model, x: Array) -> dict[str, Array]:
        draws = select_draws(prior._unknowns, sampler(key, prior, x, **extra), flat=True)
        return {name: _thin(value, num_draws) for name, value in draws.items()}

    run = jax.jit(thinned) if jit else thinned
    results = []
    keys = list(jax.random.split(key, (num_replicates, 2)))
    for data_key, sampler_key in progress_bar(keys, "calibrate", "replicate", progress):
        x, truth = simulate(data_key, prior, inputs, (num_rows,))
        if not np.isfinite(x).all():
            raise ValueError(
                f"data simulated from the prior overflow {prior.dtype}. "
                "Raise its df, or set jax_enable_x64"
            )
        draws = run(sampler_key, prior, x)
        results.append(jax.device_get(_rank(prior, inputs, x, truth, draws)))
    ranks, valid = jax.tree.map(lambda *leaves: np.stack(leaves), *results)
    count = len(next(iter(draws.values())))
    tests = _uniformity_tests(ranks, count)
    return Calibration(ranks=ranks, num_draws=count, tests=tests, num_invalid=int((~valid).sum()))


def _thin(value: Array, limit: int) -> Array:
    flat = value.reshape(value.shape[0] * value.shape[1], *value.shape[2:])
    if not len(flat):
        raise ValueError("the sampler returned no draws")
    count = min(limit, len(flat))
    return flat[(np.arange(1, count + 1) * len(flat)) // count - 1]


@jax.jit
def _rank(
    prior: Model, inputs: Array | None, x: Array, truth: dict[str, Array], draws: dict[str, Array]
) -> tuple[dict[str, Array], Array]:
    """The truth's ranks, and whether the draws were finite."""
    both = {name: jnp.concatenate([truth[name][None], draws[name]]) for name in truth}
    rows = row_distribution(prior, both, inputs)
    derived = {"log_likelihood": rows.log_prob(x).sum(-1)}
    if "precision" in both:
        diagonal = jnp.diagonal(rows.scale_tril[:, 0], axis1=-2, axis2=-1)
        derived["log_det"] = -jnp.log(diagonal).sum(-1)
    # A draw that is singular to rounding has neither, and lies below all that do.
    both |= {name: jnp.where(jnp.isnan(v), -jnp.inf, v) for name, v in derived.items()}
    valid = jnp.array([jnp.isfinite(value).all() for value in draws.values()]).all()
    return {name: (value[1:] < value[:1]).sum(0) for name, value in both.items()}, valid


def _flatten(ranks: dict[str, np.ndarray]) -> tuple[list[str], np.ndarray]:
    labels = [label for name, r in ranks.items() for label in entry_labels(name, r.shape[1:])]
    return labels, np.hstack([entries(name, r, r.ndim - 1) for name, r in ranks.items()])


def _uniformity_tests(ranks: dict[str, np.ndarray], num_draws: int) -> list[Test]:
    labels, values = _flatten(ranks)
    # Spread over its bin, a uniform rank is exactly uniform on (0, 1).
    uniform = (values + np.random.default_rng(0).uniform(size=values.shape)) / (num_draws + 1)
    tests: list[Test] = []
    for aspect, series in zip(ASPECTS, legendre(uniform), strict=True):
        z = series.mean(0) * np.sqrt(len(series) / np.maximum(series.var(0), 1))
        names = [f"{aspect} of the ranks of {label}" for label in labels]
        tests += map(Test, names, z.tolist(), (2 * special.ndtr(-np.abs(z))).tolist())
    return tests
