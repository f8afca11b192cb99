"""Taking data back out of a posterior: sliding windows and exponential forgetting."""

import jax.numpy as jnp
from jax import Array

from jaxwishart._base.arrays import ArrayLike, as_array
from jaxwishart._base.broadcast import batched
from jaxwishart._base.calls import checked
from jaxwishart._base.checks import all_finite, check_fraction, explain_value, require
from jaxwishart._conjugate.data import condense
from jaxwishart._conjugate.summary import Summary
from jaxwishart._inference.arguments import M, check_alike, check_model, in_type_of, out_of_range
from jaxwishart._models.observations import as_observations, conform_rows

# The largest relative error that one downdate may leave.
_TOLERANCE = {"float32": 1e-3, "float64": 1e-6}


def downdate(
    posterior: M,
    x: ArrayLike | Summary,
    *,
    inputs: ArrayLike | None = None,
    weights: ArrayLike | None = None,
) -> M:
    """The posterior without rows that an earlier `update` added, given as they were then.

    Raises:
        ValueError: If more is removed than was there, or if the rows so outweigh the rest that
            rounding leaves a relative error above about 1e-3 (float32) or 1e-6 (float64). Traced
            values give NaN instead.
    """
    check_model("posterior", posterior)
    limit = _TOLERANCE[posterior.dtype.name] / float(jnp.finfo(posterior.dtype).eps)
    result = _downdate(posterior, *as_observations(x, inputs, weights), limit)
    return in_type_of(posterior, result)


def forget(posterior: M, prior: M, factor: ArrayLike) -> M:
    """The posterior with the weights of all its data multiplied by `factor`, from 0 to 1.

    The prior that it came from keeps its full weight, so the result is valid for any factor.
    """
    check_model("posterior", posterior)
    check_alike(posterior=posterior, prior=prior)
    return in_type_of(posterior, _forget(posterior, prior, as_array("factor", factor)))


@checked
def _downdate(
    posterior: M, x: Array | Summary, inputs: Array | None, weights: Array | None, limit: float
) -> M:
    explain_value("posterior", posterior)
    result, magnified = _remove(posterior, *conform_rows(posterior._columns, x, inputs, weights))
    remedy = "Rebuild the posterior with update from the rows that stay"
    result = require(
        result,
        ~jnp.isnan(magnified),
        "downdate removes more than the posterior holds: x has rows that were never added, or an "
        f"outlier so large that rounding has destroyed the rest. {remedy}",
    )
    return require(
        result,
        magnified < limit,
        lambda i: (
            f"downdate removes rows of x that outweigh the rest {magnified[i]:.2g} times, so "
            f"rounding has destroyed what would remain. {remedy}"
        ),
    )


@batched(0, 2, 2, 1)
def _remove(
    posterior: M, x: Array | Summary, inputs: Array | None, weights: Array | None
) -> tuple[M, Array]:
    data = condense(x, inputs, weights, scatter=posterior._learns_from_scatter)
    result, magnified = posterior._downdate(data)
    return result, jnp.where(all_finite(result), magnified, jnp.nan)


@checked
def _forget(posterior: M, prior: M, factor: Array) -> M:
    explain_value("posterior", posterior)
    explain_value("prior", prior)
    return require(*_fade(posterior, prior, check_fraction("factor", factor)), out_of_range(prior))


@batched(0, 0, 0)
def _fade(posterior: M, prior: M, factor: Array) -> tuple[M, Array]:
    result = posterior._forget(prior, factor)
    return result, all_finite((result, prior))
