"""The names that `free` takes, and what a change in each does to a prior."""

from collections.abc import Iterable

import jax.numpy as jnp
from jax import Array

from jaxwishart._distributions.wishart import Wishart
from jaxwishart._inference.arguments import M
from jaxwishart._models.known_mean import KnownMean
from jaxwishart._models.known_precision import KnownPrecision
from jaxwishart._models.matrix_normal_wishart import MatrixNormalWishart
from jaxwishart._models.model import Model
from jaxwishart._models.normal_wishart import NormalWishart
from jaxwishart._models.wishart_model import WishartModel
from jaxwishart._numerics.products import matmul
from jaxwishart._numerics.triangular import diagonal, identity_like, solve_transposed

DEFAULT_FREE = ("df", "scale")
LOCATIONS = ("mean", "coef")
STRENGTHS = ("mean_count", "coef_precision", "mean_precision")  # how firmly a location is held

# Each inner tuple lists ways to change one parameter, the most general first.
_MATRIX = ("full", "diagonal", "scale")
_CHOICES: dict[type, list[tuple[str, ...]]] = {
    KnownMean: [("df",), _MATRIX, ("mean",)],
    NormalWishart: [("df",), _MATRIX, ("mean",), ("mean_count",)],
    MatrixNormalWishart: [("df",), _MATRIX, ("coef",), ("coef_precision",)],
    KnownPrecision: [("full", "diagonal", "mean_precision", "scale"), ("mean",)],
}


def free_shapes(prior: Model, free: str | Iterable[str]) -> dict[str, tuple[int, ...]]:
    """The shape of the change in each free parameter. Names that another covers are dropped."""
    asked = (free,) if isinstance(free, str) else tuple(free)
    if isinstance(prior, KnownPrecision) and asked == DEFAULT_FREE:
        asked = ("scale",)
    choices = _CHOICES[type(prior)]
    known = [name for ways in choices for name in ways]
    if not asked or not set(asked) <= set(known):
        raise ValueError(
            f"free must name one or more of {known} for a {type(prior).__name__}, got {asked}"
        )
    d = prior.dim
    shapes = {"diagonal": (d,), "full": (d, d), "mean": (d,), "coef": (prior.num_inputs, d)}
    names = [next((name for name in ways if name in asked), None) for ways in choices]
    return {name: shapes.get(name, ()) for name in names if name}


def changed(prior: M, changes: dict[str, Array]) -> M:
    """One prior, without batch axes, after changes that have no units.

    "df" is the new df, reached with E[precision] held. A location moves by that many of its
    starting standard deviations. The others are logs of factors on a precision, except that
    "full" also has a shear below its diagonal.
    """
    fields = dict(vars(prior))
    for name, change in changes.items():
        if name in LOCATIONS:
            fields[name] += _in_units(prior, change)
        elif name == "mean_count":
            fields[name] *= jnp.exp(change)
        elif name in STRENGTHS:
            fields[f"{name}_tril"] *= jnp.exp(change / 2)
    if isinstance(prior, WishartModel):
        df = changes.get("df", prior.precision.df)
        tril = prior.precision.inverse_scale_tril * jnp.sqrt(df / prior.precision.df)
        fields["precision"] = Wishart._of(df, _reshaped(tril, changes, -1 / 2))
    else:
        fields["mean_precision_tril"] = _reshaped(fields["mean_precision_tril"], changes, 1 / 2)
    return prior._of(*(fields[name] for name in prior._ranks))


def _reshaped(tril: Array, changes: dict[str, Array], power: float) -> Array:
    """The new Cholesky factor of a precision (`power` 1/2) or of its inverse (-1/2)."""
    if "full" in changes:
        # Shear first: how a column depends on earlier ones then stays put as its pivot shrinks.
        shear = jnp.tril(changes["full"], -1) + identity_like(tril)
        return matmul(tril, shear) * jnp.exp(power * diagonal(changes["full"]))[None]
    if "diagonal" in changes:
        return jnp.exp(power * changes["diagonal"])[:, None] * tril
    return jnp.exp(power * changes["scale"]) * tril if "scale" in changes else tril


def _in_units(prior: Model, z: Array) -> Array:
    """Standard scores as a shift of the mean or the coefficients."""
    if isinstance(prior, KnownPrecision):
        return solve_transposed(prior.mean_precision_tril, z)
    assert isinstance(prior, WishartModel)
    shift = matmul(z, prior.precision.inverse_scale_tril.T) / jnp.sqrt(prior.precision.df)
    if isinstance(prior, MatrixNormalWishart):
        return solve_transposed(prior.coef_precision_tril, shift)
    return shift / jnp.sqrt(prior.mean_count) if isinstance(prior, NormalWishart) else shift
