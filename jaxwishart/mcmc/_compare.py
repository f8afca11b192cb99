"""Judge any sampler's draws against an exact posterior."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxwishart import KnownPrecision, Model
from jaxwishart._base.arrays import ArrayLike, as_array
from jaxwishart._base.shapes import check_type
from jaxwishart.mcmc._arguments import check_single
from jaxwishart.mcmc._coordinates import inverse
from jaxwishart.mcmc._form import entries, entry_labels, form_of, on_host
from jaxwishart.mcmc._report import Report, Row
from jaxwishart.mcmc._statistics import effective_size, mixing, normality_tests
from jaxwishart.mcmc._whiten import Roots, factor_draws, whiten

MIN_DRAWS = 4  # for split R-hat


def compare(
    posterior: Model, draws: Mapping[str, ArrayLike], *, divergences: int | None = None
) -> Report:
    """Test whether `draws` follow `posterior`, allowing for autocorrelation.

    Whitened by the posterior, the draws must be independent chi-squares and normals. Each is tested
    for location, spread, skew, tails and dependence, at a level corrected for the number of tests.

    Args:
        posterior: One of the four models, without batch axes.
        draws: Arrays (chains, draws, ...) under the unknowns' names. Other names are ignored.
        divergences: How many of the sampler's transitions diverged, if it counts them.

    Examples:
        >>> import jax
        >>> import jaxwishart as jw
        >>> from jaxwishart import mcmc
        >>> exact = jw.KnownMean(mean=[0.0], precision=jw.Wishart(df=40, scale=[[0.1]]))
        >>> draws = exact.sample(jax.random.key(0), (4, 1000))
        >>> mcmc.compare(exact, draws).status
        'passed'
        >>> mcmc.compare(exact, {"precision": 1.05 * draws["precision"]}).status
        'failed'
    """
    check_single("posterior", posterior)
    arrays = select_draws(form_of(on_host(posterior)).shapes, draws)
    for name, value in arrays.items():
        _check_values(name, np.asarray(value, np.float64))
    rounding = max(epsilon(value.dtype) for value in arrays.values())
    roots = None
    if "precision" in arrays:
        precision = on_host(arrays["precision"])
        roots = factor_draws(precision / 2 + precision.mT / 2, epsilon(arrays["precision"].dtype))
    report = judge(posterior, jax.device_get(arrays), roots, rounding)
    return Report(**report, divergences=None if divergences is None else int(divergences))


def judge(
    posterior: Model, draws: dict[str, np.ndarray], roots: Roots | None, rounding: float
) -> dict[str, Any]:
    """The fields of a report. `rounding` is the draws' relative precision."""
    exact, values = on_host(posterior), on_host(draws)
    form = form_of(exact)
    coef = form.as_coef(values[form.name]) if form.name else None
    scores = whiten(form, coef, roots, max(rounding, epsilon(posterior.dtype)))
    with jax.enable_x64(True):
        moments = jax.device_get(_exact_moments(exact))
    rows = [row for name in form.shapes for row in _rows(name, values[name], *moments[name])]
    faults = []
    if roots is not None and roots.indefinite.any():
        faults.append(f"{roots.indefinite.sum()} precisions are not positive definite")
    return {"draws": draws, "rows": rows, "tests": normality_tests(scores), "faults": tuple(faults)}


def select_draws(
    shapes: dict[str, tuple[int, ...]], draws: Mapping[str, ArrayLike], *, flat: bool = False
) -> dict[str, Any]:
    """The unknowns' draws as (chains, draws, ...). With `flat`, one chain needs no axis."""
    check_type("draws", draws, Mapping, f"a dict with the keys {list(shapes)}")
    if missing := [name for name in shapes if name not in draws]:
        raise ValueError(f"draws lacks {missing}: it needs {list(shapes)}, and has {list(draws)}")
    arrays = {}
    for name, shape in shapes.items():
        value = as_array(f"draws[{name!r}]", draws[name])
        found = np.shape(value)
        one_chain = bool(found) and found[1:] == shape
        if not (len(found) > 1 and found[2:] == shape) and not (flat and one_chain):
            hint = ". For one chain add an axis with [None]; in NumPyro use group_by_chain=True"
            raise ValueError(
                f"draws[{name!r}] must have shape (chains, draws, {', '.join(map(str, shape))}), "
                f"got {found}{hint * one_chain}"
            )
        arrays[name] = value[None] if one_chain else value
    sizes = {name: value.shape[:2] for name, value in arrays.items()}
    if len(set(sizes.values())) > 1:
        raise ValueError(f"the unknowns must have the same (chains, draws), got {sizes}")
    return arrays


def epsilon(dtype: np.dtype) -> float:
    """The relative spacing of a type's numbers. Integers are exact."""
    return float(jnp.finfo(dtype if jnp.issubdtype(dtype, jnp.floating) else np.float64).eps)


def _check_values(name: str, value: np.ndarray) -> None:
    if not len(value) or value.shape[1] < MIN_DRAWS:
        raise ValueError(
            f"draws[{name!r}] needs a chain of at least {MIN_DRAWS} draws, but its "
            f"(chains, draws) are {value.shape[:2]}"
        )
    if not np.isfinite(value).all():
        chain, draw = np.argwhere(~np.isfinite(value))[0, :2]
        raise ValueError(f"draws[{name!r}] holds NaN or inf, first in chain {chain}, draw {draw}")
    if name == "precision":
        spread = np.sqrt(np.abs(np.diagonal(value, 0, -2, -1)))
        if (np.abs(value - value.mT) > 0.01 * spread[..., None] * spread[..., None, :]).any():
            raise ValueError("draws['precision'] is not symmetric. For factors L, pass L @ L.mT")


@jax.jit
def _exact_moments(posterior: Any) -> dict[str, tuple[Array, Array]]:
    """The mean and the variance of each entry of each unknown."""
    form = form_of(posterior)
    if isinstance(posterior, KnownPrecision):
        return {"mean": (posterior.mean, _inverse_diagonal(form.tril))}
    moments = {"precision": (posterior.precision.mean(), posterior.precision.variance())}
    if form.name:
        shape, noise = form.shapes[form.name], jnp.diagonal(posterior.covariance.mean())
        mean = jnp.where(form.df > form.dim, form.coef, jnp.nan)
        variance = jnp.outer(_inverse_diagonal(form.row_tril), noise)
        moments[form.name] = mean.reshape(shape), variance.reshape(shape)
    return moments


def _inverse_diagonal(tril: Array) -> Array:
    return jnp.square(inverse(tril)).sum(0)


def _rows(name: str, draws: np.ndarray, mean: np.ndarray, variance: np.ndarray) -> list[Row]:
    labels, rank = entry_labels(name, mean.shape), mean.ndim
    draws, mean, variance = (entries(name, value, rank) for value in (draws, mean, variance))
    sampled, sd = draws.mean((0, 1)), np.sqrt(variance)
    z = (sampled - mean) / sd * np.sqrt(effective_size(draws))
    columns = mean, sampled, sd, draws.std((0, 1), ddof=1), z, *mixing(draws)
    return [Row(*row) for row in zip(labels, *(c.tolist() for c in columns), strict=True)]
