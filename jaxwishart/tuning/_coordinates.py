"""The coordinates that `tune` searches in: a box without units, with the evidence evenly curved.

Most are the changes of `_parameters.changed`. The exceptions are df and the strengths. In the log
of such a weight p the evidence flattens as p grows, and a search would stall on its way to the
bound. `t = log(1 + c / p)`, with c the weight of one group's data, has about the same Fisher
information everywhere, and reaches p = inf at t = 0 with a finite slope.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxwishart._conjugate.summary import Summary
from jaxwishart._inference.arguments import M
from jaxwishart._models.known_precision import KnownPrecision
from jaxwishart._models.matrix_normal_wishart import MatrixNormalWishart
from jaxwishart._models.model import Model
from jaxwishart._models.normal_wishart import NormalWishart
from jaxwishart._models.wishart_model import WishartModel
from jaxwishart._numerics.products import matmul
from jaxwishart._numerics.triangular import invert, solve
from jaxwishart.tuning._parameters import LOCATIONS, STRENGTHS, changed, free_shapes

_USUAL_ROWS = 50

Bounds = Mapping[str, tuple[float, float]]


def limits(prior: Model, names: list[str], bounds: Bounds | None) -> dict[str, tuple[float, float]]:
    """The range of df itself, and of each factor on the starting prior."""
    ranges = {
        n: (1e-6, 1e6) if n in STRENGTHS else (1e-3, 1e3) for n in names if n not in LOCATIONS
    }
    if "df" in ranges:
        ranges["df"] = prior.dim + 1.1, prior.dim + 1 + 1e4
    for name, given in (bounds or {}).items():
        if name not in ranges:
            raise ValueError(f"bounds may name {list(ranges)}, which are free, got {name!r}")
        least = prior.dim - 1 if name == "df" else 0
        if np.shape(given) != (2,) or not least < given[0] < given[1] < math.inf:
            raise ValueError(
                f"bounds[{name!r}] must be (low, high) with {least} < low < high < inf, got {given}"
            )
        ranges[name] = float(given[0]), float(given[1])
    return ranges


class Coordinates(NamedTuple):
    """A map from dicts of arrays to priors. The optimum does not depend on the two weights."""

    rows: Array  # in a typical group
    data_weight: Array  # what those rows say of the location, over what the starting prior says

    @classmethod
    def suited_to(cls, prior: Model, summary: Summary | None, names: list[str]) -> "Coordinates":
        """Coordinates for these data. Without data, those for a small group."""
        rows = weight = jnp.asarray(_USUAL_ROWS, prior.dtype)
        if summary is not None:
            groups = jnp.maximum((summary.count > 0).sum(), 1).astype(prior.dtype)
            rows = summary.count.sum() / groups
            if set(names) & {*LOCATIONS, *STRENGTHS}:
                weight = jnp.clip(_location_weight(prior, summary) / groups, 1e-6, 1e12)
        return lax.stop_gradient(cls(rows + prior.dim, weight))

    def prior_at(self, start: M, point: dict[str, Array]) -> M:
        """The prior at a point."""
        changes = dict(point)
        for name, t in point.items():
            if name == "df":
                changes[name] = start.dim - 1 + self.rows / jnp.expm1(-t)
            elif name in STRENGTHS:
                changes[name] = jnp.log(self.data_weight / jnp.expm1(-t))
            elif name in LOCATIONS:
                changes[name] = t * self._location_unit(held=not set(point) & set(STRENGTHS))
            elif name == "full":
                changes[name] = jnp.zeros((start.dim,) * 2, t.dtype)
                changes[name] = changes[name].at[np.tril_indices(start.dim)].set(t)
        return changed(start, changes)

    def box(self, start: Model, names: list[str], ranges: Bounds) -> list[dict[str, Array]]:
        """The lower corner, the starting prior's point, and the upper corner."""
        lower, point, upper = {}, {}, {}
        for name, shape in free_shapes(start, names).items():
            zeros = jnp.zeros(shape, start.dtype)
            if name in LOCATIONS:
                lower[name], point[name], upper[name] = zeros - jnp.inf, zeros, zeros + jnp.inf
                continue
            now = start.precision.df if name == "df" and isinstance(start, WishartModel) else 1
            three = jnp.array([ranges[name][0], now, ranges[name][1]], start.dtype)
            low, middle, high = self._coordinate(name, three, start.dim)
            if name == "full":  # its shear needs no bounds: it leaves the determinant alone
                pivot = np.equal(*np.tril_indices(start.dim))
                low, high = jnp.where(pivot, low, -jnp.inf), jnp.where(pivot, high, jnp.inf)
                zeros = jnp.zeros_like(low)
            lower[name], upper[name] = zeros + low, zeros + high
            point[name] = jnp.clip(zeros + middle, low, high)
        return [lower, point, upper]

    def _coordinate(self, name: str, value: Array, dim: int) -> Array:
        """The coordinate of a df or a factor. It is -t, so that it rises with the value."""
        if name == "df":
            return -jnp.log1p(self.rows / (value - (dim - 1)))
        return -jnp.log1p(self.data_weight / value) if name in STRENGTHS else jnp.log(value)

    def _location_unit(self, held: bool) -> Array:
        """The spread of one group's own estimate, in starting prior standard deviations.

        A strength that is free may end anywhere between the prior's and the data's.
        """
        noise = 1 / self.data_weight
        return jnp.sqrt(noise + (1 if held else jnp.sqrt(jnp.minimum(noise, 1))))


def about_mean(prior: Any, summary: Any) -> tuple[Model, Summary]:
    """The same evidence with the prior's mean at 0, where small steps are not lost in rounding."""
    moved = vars(prior) | {"mean": jnp.zeros_like(prior.mean)}
    rows = vars(summary) | {"origin": summary.origin - prior.mean[(None,) * summary.count.ndim]}
    return prior._of(*moved.values()), Summary._of(*rows.values())


def _location_weight(prior: Model, summary: Summary) -> Array:
    """The mean eigenvalue of all the data's precision for the location, relative to the prior's."""
    count = summary.count
    if isinstance(prior, NormalWishart):
        return count.sum() / prior.mean_count
    if isinstance(prior, KnownPrecision):
        relative = solve(prior.mean_precision_tril, prior.precision_tril)
        return count.sum() * jnp.square(relative).sum() / prior.dim
    if isinstance(prior, MatrixNormalWishart):
        p = prior.num_inputs
        mean, scatter = summary._centred()
        mean = jnp.where(count[..., None] > 0, mean[..., :p], 0) * jnp.sqrt(count)[..., None]
        whiten = invert(prior.coef_precision_tril)
        spread = matmul(whiten, scatter[..., :p, :p].reshape(-1, p, p).sum(0)) * whiten
        return (spread.sum() + jnp.square(matmul(mean.reshape(-1, p), whiten.T)).sum()) / p
    return count.sum()
