"""Maximise the evidence, or another score, over a prior's parameters."""

import functools
import operator
from collections.abc import Callable, Iterable
from typing import Any, Generic, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax
from jax.flatten_util import ravel_pytree

from jaxwishart._base.arrays import ArrayLike, cast, float_type
from jaxwishart._base.checks import explain_value, poison, require
from jaxwishart._base.shapes import check_type
from jaxwishart._base.value import is_traced
from jaxwishart._conjugate.summary import Summary
from jaxwishart._inference.arguments import M, check_model, in_type_of
from jaxwishart._inference.bayes import log_marginal_likelihood
from jaxwishart._models.known_precision import KnownPrecision
from jaxwishart._models.model import Model
from jaxwishart._models.observations import (
    as_observations,
    conform_rows,
    conform_shapes,
    summary_of,
)
from jaxwishart._numerics.batching import varying_like
from jaxwishart.tuning._coordinates import Bounds, Coordinates, about_mean, limits
from jaxwishart.tuning._implicit import minimum
from jaxwishart.tuning._objective import Objective
from jaxwishart.tuning._parameters import DEFAULT_FREE, LOCATIONS, STRENGTHS, free_shapes
from jaxwishart.tuning._search import Box, descend, lbfgs


class Tuned(NamedTuple, Generic[M]):
    """What `tune` found.

    Attributes:
        prior: The tuned prior, of the starting prior's type.
        value: The objective there: by default the log evidence, summed over groups.
        converged: Whether `prior` is a local maximum within the bounds.
        steps: How many priors were tried after the first.
        at_bound: Whether the objective would rise further beyond some bound.
        bounds_hit: For each bounded name in `free`, -1 at its lower bound, 1 at its upper, else 0.
            "diagonal" and "full" have one entry per column.
    """

    prior: M
    value: Array
    converged: Array
    steps: Array
    at_bound: Array
    bounds_hit: dict[str, Array]


def tune(
    prior: M,
    x: ArrayLike | Summary | None = None,
    *,
    inputs: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    free: str | Iterable[str] = DEFAULT_FREE,
    objective: Callable[[M], Array] | None = None,
    optimizer: optax.GradientTransformation | None = None,
    max_steps: int = 2000,
    bounds: Bounds | None = None,
) -> Tuned[M]:
    """The prior that maximises the evidence, within bounds that keep it from collapsing.

    The rows are read once. The result is differentiable in the data, in the starting prior and in
    whatever `objective` closes over, provided that the search converged.

    Args:
        prior: Where to start, and the units of the bounds: `from_data` gives a good one.
        x: Rows (..., N, D) or their `Summary`. Leading axes are groups that share the prior; for
            separate tunings use `jax.vmap`. It may be left out if there is an `objective`.
        inputs: The regressors (..., N, P) of a `MatrixNormalWishart`.
        weights: Row weights (..., N). Pad ragged groups with weight 0.
        free: What may change. "df" moves with E[precision] held. "scale" is one factor on the
            scale matrix, "diagonal" one per column, and "full" all of it; for a `KnownPrecision`
            these act on `mean_precision`. "mean" and "coef" move freely, and "mean_count",
            "coef_precision" and "mean_precision" by one factor.
        objective: A differentiable function of the prior to maximise instead of the evidence.
        optimizer: Any optax optimiser, instead of L-BFGS.
        max_steps: The most priors to try.
        bounds: `(low, high)` by name, for df itself or for a factor on the starting prior. By
            default `df - D - 1` is within (0.1, 1e4), factors on the matrix within (1e-3, 1e3)
            and other factors within (1e-6, 1e6).

    Raises:
        ValueError: If the data cannot support `free`, as one group cannot support "full".

    Examples:
        >>> import jaxwishart as jw
        >>> prior = jw.KnownMean(mean=[0.0], precision=jw.Wishart(df=5, scale=[[1.0]]))
        >>> result = tune(prior, [[2.0], [-2.0]], free="scale")
        >>> print(f"{result.prior.precision.mean()[0, 0]:.3f}", result.converged, result.at_bound)
        0.250 True False
    """
    check_model("prior", prior)
    explain_value("prior", prior)
    if prior.batch_shape:
        raise ValueError(
            f"prior has batch shape {prior.batch_shape}, but the groups of x share one prior. "
            "Build it from all rows, as in from_data(x.reshape(-1, D)), or map tune with jax.vmap"
        )
    names = list(free_shapes(prior, free))
    if optimizer is not None:
        check_type("optimizer", optimizer, optax.GradientTransformation, "an optax optimiser")
    if not is_traced(max_steps) and operator.index(max_steps) < 0:
        raise ValueError(f"max_steps must be 0 or more, got {max_steps}")
    if x is None and (objective is None or inputs is not None or weights is not None):
        raise TypeError("tune needs x, unless an objective brings all of its own data")

    summary = None if x is None else _summarized(prior, x, inputs, weights)
    dtype = float_type((prior, summary))
    start = prior if prior.dtype == dtype else cast(prior, dtype)
    score = None if objective is None else Objective.traced(objective, start)
    if objective is None and summary is not None:
        summary = _supporting(summary, prior, names)

    ranges = limits(prior, names, bounds)
    result = _tune(start, summary, score, ranges, max_steps, tuple(names), optimizer)
    if not is_traced(result) and np.isnan(result.value):
        value = log_marginal_likelihood(start, summary) if objective is None else objective(start)
        raise ValueError(
            "the objective and its gradient must be finite at the starting prior, moved inside "
            f"the bounds. Its value at the prior as given is {np.sum(value):.8g}"
        )
    return result._replace(prior=in_type_of(prior, result.prior))


def _summarized(prior: Model, x: Any, inputs: Any, weights: Any) -> Summary:
    x, inputs, weights = as_observations(x, inputs, weights)
    if isinstance(x, Summary):
        conform_rows(prior._columns, x, None, None)
        return x
    x = np.asarray(x) if isinstance(x, float) else x
    inputs, weights = (
        np.asarray(a, prior.dtype) if type(a) is float else a for a in (inputs, weights)
    )
    return summary_of(*conform_shapes(prior._columns, x, inputs, weights))


def _supporting(summary: Summary, prior: Model, names: list[str]) -> Summary:
    """Refuse to fit a prior that could only become a copy of the data."""
    # Every name of a `KnownPrecision` is about its mean.
    locating = [n for n in names if n in LOCATIONS + STRENGTHS or isinstance(prior, KnownPrecision)]
    if "full" in names:
        rows = 2 * (summary.dim + summary.num_inputs)
        message = (
            'free="full" would run to the sample covariance, and predict new rows badly. Free '
            f'"diagonal" or "scale", or give x at least two groups (G, N, D) and over {rows} rows'
        )
    elif len(locating) == 2:
        rows = 0
        message = (
            f"with both of {locating} free, the prior would shrink to a point at the data's own "
            "estimate. Free only one of them, or give x at least two groups (G, N, D)"
        )
    else:
        return summary
    if summary.count.size < 2:
        raise ValueError(message)
    return require(summary, ((summary.count > 0).sum() > 1) & (summary.count.sum() > rows), message)


@functools.partial(jax.jit, static_argnames=("names", "optimizer"))
def _tune(
    start: M,
    summary: Summary | None,
    objective: Objective | None,
    ranges: Bounds,
    max_steps: Array,
    names: tuple[str, ...],
    optimizer: optax.GradientTransformation | None,
) -> Tuned[M]:
    start, summary = varying_like((start, cast(summary, start.dtype)), start, summary, objective)
    coordinates = Coordinates.suited_to(start, summary, list(names))
    corners = lax.stop_gradient(coordinates.box(start, list(names), ranges))
    (lower, unravel), (first, _), (upper, _) = map(ravel_pytree, corners)

    def loss(x: Array, problem: tuple) -> Array:
        coordinates, start, summary, objective = problem
        prior = coordinates.prior_at(start, unravel(x))
        if objective is not None:
            return -objective(prior)
        # Without rows the gradient is only rounding, which the search would follow.
        return -log_marginal_likelihood(prior, summary).sum() * summary.count.any().astype(x.dtype)

    centred = objective is None and "mean" in names
    given = (
        about_mean(start, summary) if centred else (start, summary if objective is None else None)
    )
    problem = coordinates, *given, objective
    first = varying_like(first, problem)
    fixed = functools.partial(loss, problem=lax.stop_gradient(problem))
    if optimizer is None:
        terms = 0 if summary is None else lax.stop_gradient(summary.count.sum()) * start.dim
        found = lbfgs(fixed, first, Box(lower, upper), max_steps, jnp.asarray(terms, start.dtype))
    else:
        found = descend(optimizer, fixed, first, Box(lower, upper), max_steps)

    x, least = minimum(loss, found, problem)
    prior, value = poison((coordinates.prior_at(start, unravel(x)), -least), ~found.point.finite)
    sides = unravel(jnp.where(found.point.held, -jnp.sign(found.point.gradient), 0))
    hit = {name: sides[name].astype(jnp.int32) for name in ranges}
    if "full" in hit:
        hit["full"] = hit["full"][np.flatnonzero(np.equal(*np.tril_indices(start.dim)))]
    return Tuned(prior, value, found.converged, found.steps, found.point.held.any(), hit)
