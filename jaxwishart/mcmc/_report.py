"""What a comparison of draws with an exact posterior found."""

import dataclasses
from typing import Any, Literal, NamedTuple

import numpy as np

from jaxwishart.mcmc._statistics import Test, family_p_value

# The p-values are approximate, so the level leaves room under the promised 1 false alarm in 100.
LEVEL = 0.002
MAX_R_HAT = 1.05
MIN_ESS = 100
MAX_DIVERGENT = 0.001
MAX_LINES = 24
_BLUNT = 0.1  # about what a df off by one does to the log density at 40 rows


class Row(NamedTuple):
    """One entry of an unknown. An exact moment that does not exist is NaN, and so is `z` then."""

    name: str
    exact_mean: float
    mean: float
    exact_sd: float
    sd: float
    z: float
    r_hat: float
    ess: float


class DensityCheck(NamedTuple):
    """Log joint minus claimed log posterior, which must be the evidence at every draw."""

    mean: float
    sd: float
    sd_tolerance: float
    evidence: float
    evidence_tolerance: float


@dataclasses.dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Report:
    """The result of `compare` or `cross_check`. Print it for a table; it is true if it `passed`.

    Attributes:
        draws: The unknowns by name, as NumPy arrays (chains, draws, ...).
        rows: Moments and diagnostics of each entry.
        tests: The tests of the whole distribution, each with `name`, `z` and `p_value`.
        density: The exact test of `cross_check`; None from `compare`.
        divergences: The number of divergent transitions, if known.
        faults: What else is wrong, such as draws outside the support.
    """

    draws: dict[str, np.ndarray]
    rows: list[Row]
    tests: list[Test]
    density: DensityCheck | None = None
    divergences: int | None = None
    faults: tuple[str, ...] = ()

    @property
    def passed(self) -> bool:
        """Whether the chains converged, and agree with the posterior."""
        return self.status == "passed"

    @property
    def converged(self) -> bool:
        """Whether the chains mixed. The posterior under test has no part in this."""
        return not self._mixing_problems()

    @property
    def status(self) -> Literal["passed", "failed", "not converged"]:
        """The verdict. Chains that did not converge say nothing about the posterior."""
        if not self.converged:
            return "not converged"
        return "failed" if self.reasons else "passed"

    @property
    def reasons(self) -> list[str]:
        """Why the report did not pass."""
        return self._mixing_problems() or self._disagreements()

    @property
    def p_value(self) -> float:
        """The least p-value of the `tests`, corrected for their number."""
        return family_p_value(self.tests)

    def to_dict(self) -> dict[str, Any]:
        """Everything but the draws, in plain Python types."""
        plain = "passed", "converged", "status", "reasons", "p_value", "divergences"
        return {name: getattr(self, name) for name in plain} | {
            "rows": [row._asdict() for row in self.rows],
            "tests": [test._asdict() for test in self.tests],
            "density": self.density and self.density._asdict(),
        }

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        chains, count = self._size
        sampled = f"{chains} x {count} draws"
        if self.divergences is not None:
            sampled += f", {self.divergences} divergences"
        lines = [*self._table(), "", f"sampler       {sampled}"]
        lines.append(f"distribution  {describe_tests(self.tests)}")
        if density := self.density:
            lines += [
                f"density       log joint - log posterior = {density.mean:.8g}, "
                f"sd {density.sd:.1e} (rounding allows {density.sd_tolerance:.1e})",
                f"evidence      closed form = {density.evidence:.8g}",
            ]
            if density.sd_tolerance > _BLUNT:
                lines.append("note          rounding blunts these tests here: use float64")
        verdict = {
            "passed": "PASSED: the draws agree with the posterior",
            "failed": "FAILED: the draws and the posterior disagree",
            "not converged": "NOT CONVERGED: no verdict on the posterior. Run longer chains",
        }[self.status]
        return "\n".join([*lines, verdict, *(f"  - {reason}" for reason in self.reasons)])

    @property
    def _size(self) -> tuple[int, ...]:
        return next(iter(self.draws.values())).shape[:2]

    def _mixing_problems(self) -> list[str]:
        problems = []
        stuck = max(self.rows, key=lambda row: row.r_hat)
        slow = min(self.rows, key=lambda row: row.ess)
        if stuck.r_hat > MAX_R_HAT:
            problems.append(f"R-hat of {stuck.name} is {stuck.r_hat:.3f}, above {MAX_R_HAT}")
        if slow.ess < MIN_ESS:
            problems.append(f"{slow.name} has {slow.ess:.0f} effective draws, under {MIN_ESS}")
        if (self.divergences or 0) > MAX_DIVERGENT * np.prod(self._size):
            problems.append(f"{self.divergences} transitions diverged")
        return problems

    def _disagreements(self) -> list[str]:
        found = list(self.faults)
        if density := self.density:
            if not density.sd <= density.sd_tolerance:
                found.append("log joint - log posterior is not constant")
            elif not abs(density.mean - density.evidence) <= density.evidence_tolerance:
                found.append("log joint - log posterior is constant, but is not the evidence")
        return found + rejections(self.tests)

    def _table(self) -> list[str]:
        by_size = np.argsort([-np.nan_to_num(abs(row.z)) for row in self.rows], kind="stable")
        rows = [self.rows[i] for i in sorted(by_size[:MAX_LINES])]
        width = max(len(row.name) for row in rows)
        titles = "exact mean", "sampled", "exact sd", "sampled"
        lines = [f"{'':{width}}{''.join(f'{t:>13}' for t in titles)}{'z':>8}{'R-hat':>7}{'ESS':>7}"]
        for name, *moments, z, r_hat, ess in rows:
            cells = "".join(_cell(moment, 13, ".5g") for moment in moments)
            lines.append(f"{name:{width}}{cells} {_cell(z, 7, '.2f')}{r_hat:7.3f}{ess:7.0f}")
        if len(rows) < len(self.rows):
            lines.append(f"... and {len(self.rows) - len(rows)} entries with a smaller |z|")
        return lines


def describe_tests(tests: list[Test]) -> str:
    """One line on a family of tests."""
    return f"{len(tests)} tests, corrected p = {family_p_value(tests):.2g} (fails below {LEVEL})"


def rejections(tests: list[Test]) -> list[str]:
    """The worst few of the tests that fail."""
    failed = [test for test in tests if not test.p_value * len(tests) >= LEVEL]
    worst = sorted(failed, key=lambda test: test.p_value)[:3]
    return [f"{test.name}: z = {test.z:.1f}" for test in worst]


def _cell(value: float, width: int, style: str) -> str:
    return f"{'-' if np.isnan(value) else format(value, style):>{width}}"
