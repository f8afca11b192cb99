"""Out-of-sample scores for every row, without refitting."""

from jax import Array

from jaxwishart._base.arrays import ArrayLike, as_array
from jaxwishart._base.broadcast import batched
from jaxwishart._base.calls import checked
from jaxwishart._base.checks import all_finite, check_fraction, explain_value, require
from jaxwishart._inference.arguments import (
    M,
    as_each_row,
    check_alike,
    check_model,
    in_type_of,
    out_of_range,
)
from jaxwishart._models.model import Model
from jaxwishart._models.observations import conform_rows


def leave_one_out(prior: Model, x: ArrayLike, *, inputs: ArrayLike | None = None) -> Array:
    """The predictive log density (..., N) of each row given all the others, in O(N D^2)."""
    check_model("prior", prior)
    return _leave_one_out(prior, *as_each_row("leave_one_out", x, inputs))


def sequential_update(
    prior: M,
    x: ArrayLike,
    *,
    inputs: ArrayLike | None = None,
    discount: ArrayLike = 1.0,
    resume: M | None = None,
) -> tuple[M, Array]:
    """Score each row given the rows before it, then learn from it.

    Args:
        prior: Any of the four models. It never decays.
        x: Rows (..., N, D), in time order.
        inputs: The regressors (..., N, P) of a `MatrixNormalWishart`.
        discount: From 0 to 1. When row t is scored, row s has weight `discount**(t - 1 - s)`.
        resume: The posterior from a call on the preceding rows, with the same prior.

    Returns:
        The posterior after the last row, and the log densities (..., N). Without a discount they
        sum to the evidence.
    """
    check_model("prior", prior)
    if resume is not None:
        check_alike(prior=prior, resume=resume)
    discount = as_array("discount", discount)
    if isinstance(discount, float) and discount == 1:
        discount = None  # allows a faster method
    rows = as_each_row("sequential_update", x, inputs)
    posterior, log_probs = _sequential_update(prior, resume, *rows, discount)
    return in_type_of(prior, posterior), log_probs


@checked
def _leave_one_out(prior: Model, x: Array, inputs: Array | None) -> Array:
    explain_value("prior", prior)
    x, inputs, _ = conform_rows(prior._columns, x, inputs, None)
    return require(*_held_out(prior, x, inputs), out_of_range(prior))


@batched(0, 2, 2)
def _held_out(prior: Model, x: Array, inputs: Array | None) -> tuple[Array, Array]:
    log_probs = prior._leave_one_out(x, inputs)
    return log_probs, all_finite(log_probs.sum())


@checked
def _sequential_update(
    prior: M, resume: M | None, x: Array, inputs: Array | None, discount: Array | None
) -> tuple[M, Array]:
    explain_value("prior", prior)
    if resume is not None:
        explain_value("resume", resume)
    x, inputs, _ = conform_rows(prior._columns, x, inputs, None)
    discount = None if discount is None else check_fraction("discount", discount)
    return require(*_one_step_ahead(prior, resume, x, inputs, discount), out_of_range(prior))


@batched(0, 0, 2, 2, 0)
def _one_step_ahead(
    prior: M, resume: M | None, x: Array, inputs: Array | None, discount: Array | None
) -> tuple[tuple[M, Array], Array]:
    result = prior._sequential_update(resume, x, inputs, discount)
    return result, all_finite((result, prior))
