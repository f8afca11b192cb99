"""A prior as a function of real numbers, for an optimiser or a sampler of one's own."""

import math
from collections.abc import Callable, Iterable, Mapping

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxwishart._base.arrays import ArrayLike, as_array
from jaxwishart._base.broadcast import batched
from jaxwishart._base.calls import checked
from jaxwishart._base.checks import check_finite, explain_value
from jaxwishart._base.shapes import check_shape, check_type
from jaxwishart._inference.arguments import M, check_model, in_type_of
from jaxwishart._models.model import Model
from jaxwishart._models.wishart_model import WishartModel
from jaxwishart.tuning._parameters import DEFAULT_FREE, LOCATIONS, changed, free_shapes

_EXACT = math.log(1e4)  # a log factor is taken as it is up to here,
_LIMIT = math.log(1e6)  # and never passes this
_LONGEST_SHEAR = 30.0
_FARTHEST_SHIFT = 1e8


def unconstrain(
    prior: M, *, free: str | Iterable[str] = DEFAULT_FREE
) -> tuple[dict[str, Array], Callable[[Mapping[str, ArrayLike]], M]]:
    """Real parameters without units, and the function that turns them into a valid prior.

    All are 0 at `prior`. A mean or the coefficients move by that many prior standard deviations.
    The rest are logs of factors: on `df - D + 1` (with E[precision] held), on the scale matrix, or
    on the parameter named. Past 1e4 either way a factor levels off, toward 1e6, so that no real
    number overflows. The bounds of `tune` do not apply.

    Args:
        prior: Any of the four models. The parameters have its batch axes.
        free: What may change, as in `tune`.

    Returns:
        `params`, a dict of arrays by name, and `rebuild(params)`. That broadcasts over leading
        axes, such as a sampler's draws, and is a pytree, so it can be an argument under `jit`.

    Examples:
        >>> import jaxwishart as jw
        >>> prior = jw.KnownMean(mean=[0.0], precision=jw.Wishart(df=4, scale=[[0.5]]))
        >>> params, rebuild = unconstrain(prior)
        >>> tripled = rebuild(params | {"scale": jnp.log(3)})
        >>> print(f"{tripled.precision.mean()[0, 0]:.3f}")
        6.000
    """
    check_model("prior", prior)
    explain_value("prior", prior)
    params = {
        name: jnp.zeros(prior.batch_shape + shape, prior.dtype)
        for name, shape in _param_shapes(prior, free).items()
    }
    return params, jax.tree_util.Partial(_rebuild, prior, dict.fromkeys(params))


def _param_shapes(prior: Model, free: str | Iterable[str]) -> dict[str, tuple[int, ...]]:
    """The triangle of "full" is packed: a sampler would wander in entries that do nothing."""
    shapes = free_shapes(prior, free)
    return shapes | ({"full": (math.comb(prior.dim + 1, 2),)} if "full" in shapes else {})


def _rebuild(prior: M, names: dict[str, None], params: Mapping[str, ArrayLike]) -> M:
    check_type("params", params, Mapping, f"a dict with the keys {list(names)}")
    if set(params) != set(names):
        raise ValueError(f"params must have the keys {list(names)}, got {list(params)}")
    return in_type_of(prior, _checked_rebuild(prior, {n: as_array(n, params[n]) for n in names}))


@checked
def _checked_rebuild(prior: M, params: dict[str, Array]) -> M:
    shapes, flat = _param_shapes(prior, params), {}
    for name, shape in shapes.items():
        check_shape(name, params[name], *shape)
        param = check_finite(name, params[name], len(shape))
        flat[name] = param.reshape(*param.shape[: param.ndim - len(shape)], math.prod(shape))
    return _from_flat(prior, flat)


@batched(0, 1)
def _from_flat(prior: M, params: dict[str, Array]) -> M:
    changes = {}
    for name, shape in free_shapes(prior, params).items():
        param = jnp.clip(params[name], -_FARTHEST_SHIFT, _FARTHEST_SHIFT)
        if name == "full":
            changes[name] = _unpacked(param, prior.dim)
        else:
            changes[name] = (param if name in LOCATIONS else _level_off(param)).reshape(shape)
    if "df" in changes and isinstance(prior, WishartModel):
        edge = prior.dim - 1
        excess = (prior.precision.df - edge) * jnp.exp(changes["df"])
        # A smaller excess would be lost in rounding, and leave df = D - 1.
        changes["df"] = edge + jnp.maximum(excess, edge * float(jnp.finfo(prior.dtype).eps))
    return changed(prior, changes)._spoiled_together()


def _level_off(x: Array) -> Array:
    exact = jnp.clip(x, -_EXACT, _EXACT)
    return exact + (_LIMIT - _EXACT) * jnp.tanh((x - exact) / (_LIMIT - _EXACT))


def _unpacked(packed: Array, dim: int) -> Array:
    matrix = jnp.zeros((dim, dim), packed.dtype).at[np.tril_indices(dim)].set(packed)
    shear = jnp.tril(matrix, -1)
    shear /= jnp.sqrt(1 + jnp.square(shear / _LONGEST_SHEAR).sum(1, keepdims=True))
    return shear + jnp.diag(_level_off(jnp.diag(matrix)))
