"""Turn draws into scores that are independent standard normals if a posterior is their law.

With `precision = U U^T` for an upper triangular U, and the posterior's `inv(W) = L L^T`, the matrix
`L^T U` is a Bartlett factor: normals above a diagonal of chi variables. No moment is needed.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg, special

from jaxwishart.mcmc._form import Form, entry_labels


class Roots(NamedTuple):
    """Upper factors U of drawn precisions, and how well the draws determine them."""

    upper: np.ndarray  # (..., D, D)
    floor: np.ndarray  # (..., D): a squared pivot below this is lost in rounding
    indefinite: np.ndarray  # (...): not positive definite, by more than rounding

    @classmethod
    def exactly(cls, upper: np.ndarray) -> "Roots":
        return cls(upper, np.zeros(upper.shape[:-1]), np.zeros(upper.shape[:-2], bool))


class Scores(NamedTuple):
    """A named group of scores (chains, draws, M)."""

    name: str
    labels: list[str]
    values: np.ndarray
    slack: float  # how far rounding the posterior's parameters can shift them


class Sensitivity(NamedTuple):
    """How far a relative change of the parameters moves the scores, per unit of change."""

    precision: float
    coef: float


def sensitivity(form: Form) -> Sensitivity:
    """A first-order bound, which a change of units leaves alone."""
    rows, columns = np.abs(form.row_tril).T, np.abs(form.tril)
    own = condition(form.tril)
    if form.df is None:
        return Sensitivity(0.0, own + float(np.linalg.norm(np.abs(form.coef) @ columns)))
    shift = np.linalg.norm(rows @ np.abs(form.coef) @ np.abs(_inverse(form.tril)).T)
    coef = np.sqrt(form.df) * shift + np.sqrt(form.dim) * condition(form.row_tril)
    return Sensitivity(float(np.sqrt(2 * form.df) * own), float(coef))


def condition(tril: np.ndarray) -> float:
    """Skeel's condition number, in the Frobenius norm."""
    return float(np.linalg.norm(np.abs(_inverse(tril)) @ np.abs(tril)))


def factor_draws(precision: np.ndarray, eps: float) -> Roots:
    """A Cholesky factorisation from the last row up, that outlives draws singular to rounding.

    LAPACK would give up on those, and a Wishart with `df` near D - 1 has many.
    """
    dim = precision.shape[-1]
    rest, upper = precision.copy(), np.zeros_like(precision)
    spread = np.sqrt(np.abs(np.diagonal(precision, 0, -2, -1)))
    steps = np.broadcast_to(np.eye(dim), precision.shape).copy()  # the eliminations so far
    floor, indefinite = np.zeros_like(spread), np.zeros(precision.shape[:-2], bool)
    lost = indefinite.copy()
    for j in reversed(range(dim)):
        floor[..., j] = 4 * eps * np.square((np.abs(steps[..., j, :]) * spread).sum(-1))
        pivot = rest[..., j, j]
        indefinite |= ~lost & (pivot < -floor[..., j])
        lost |= pivot <= floor[..., j]
        upper[..., j, j] = np.sqrt(np.maximum(pivot, 0))
        ratio = rest[..., :j, j] / np.where(lost, np.inf, pivot)[..., None]
        upper[..., :j, j] = ratio * upper[..., j, j, None]
        rest[..., :j, :j] -= ratio[..., None] * rest[..., None, j, :j]
        steps[..., :j, :] -= ratio[..., None] * steps[..., None, j, :]
    return Roots(upper, floor, indefinite)


def whiten(form: Form, coef: np.ndarray | None, roots: Roots | None, eps: float) -> list[Scores]:
    """The scores of draws of B (chains, draws, P, D) and of the precision, where unknown."""
    # A bound that large would excuse anything, and the posterior under test sets it.
    slack = Sensitivity(*(min(2 * eps * bound, 1.0) for bound in sensitivity(form)))
    rng, groups = np.random.default_rng(0), []
    root = form.tril
    lost: np.ndarray = np.zeros(form.dim, bool)

    def refill(scores: np.ndarray, lost: np.ndarray) -> np.ndarray:
        """Where rounding has erased a column, fresh noise tests nothing and raises no alarm."""
        return np.where(lost[..., None, :], rng.standard_normal(scores.shape), scores)

    if roots is not None:
        diagonal, lost = _diagonal_scores(form, roots, rng)
        root = roots.upper
        labels = [f"Bartlett[{i},{i}]" for i in range(form.dim)]
        groups.append(Scores("Bartlett diagonal", labels, diagonal, slack.precision))
        if form.dim > 1:
            i, j = np.triu_indices(form.dim, 1)
            labels = [f"Bartlett[{a},{b}]" for a, b in zip(i, j, strict=True)]
            above = refill(form.tril.T @ root, lost)[..., i, j]
            groups.append(Scores("Bartlett off-diagonal", labels, above, slack.precision))
    if coef is not None:
        lost = np.max(lost, -1, keepdims=True)  # B is then so large that every column cancels
        white = refill(form.row_tril.T @ (coef - form.coef) @ root, lost).reshape(
            *coef.shape[:2], -1
        )
        name = f"whitened {form.name}"
        labels = entry_labels(name, form.shapes[str(form.name)])
        groups.append(Scores(name, labels, white, slack.coef))
    return groups


def _diagonal_scores(
    form: Form, roots: Roots, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Normal scores of the chi-squares, and the columns that rounding has erased."""
    counts = form.df - np.arange(form.dim)[::-1]
    units, pivots = np.diagonal(form.tril) ** 2, np.diagonal(roots.upper, 0, -2, -1) ** 2
    unresolved = special.chdtr(counts, units * roots.floor)
    censored = pivots <= roots.floor
    if (censored * unresolved).mean((0, 1)).max() > 0.6:
        raise ValueError(
            "this posterior's precisions are singular in the draws' floating type, which leaves "
            "nothing to test. Sample in float64"
        )
    lost = np.logical_or.accumulate(censored[..., ::-1], -1)[..., ::-1]
    after = np.concatenate([lost[..., 1:], np.zeros_like(lost[..., :1])], -1)
    # Of a censored pivot only its range is known, and a random place in it keeps the law exact.
    anywhere = rng.uniform(size=pivots.shape) * np.where(after, 1, unresolved)
    levels = np.where(lost, anywhere, special.chdtr(counts, units * pivots))
    return special.ndtri(np.clip(levels, 1e-16, 1 - 1e-16)), lost


def _inverse(tril: np.ndarray) -> np.ndarray:
    return linalg.solve_triangular(tril, np.eye(len(tril)), lower=True)
