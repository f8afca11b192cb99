"""Bayes' rule: the posterior, the predictive and the evidence."""

import jax.numpy as jnp
from jax import Array

from jaxwishart._base.arrays import ArrayLike, as_optional_array
from jaxwishart._base.broadcast import batched
from jaxwishart._base.calls import checked
from jaxwishart._base.checks import all_finite, explain_rows, explain_value, poison, require
from jaxwishart._base.shapes import as_points
from jaxwishart._conjugate.data import condense
from jaxwishart._conjugate.summary import Summary
from jaxwishart._distributions.student_t import StudentT
from jaxwishart._inference.arguments import M, check_model, in_type_of, out_of_range
from jaxwishart._models.model import Model
from jaxwishart._models.observations import as_observations, check_inputs_given, conform_rows


def update(
    prior: M,
    x: ArrayLike | Summary,
    *,
    inputs: ArrayLike | None = None,
    weights: ArrayLike | None = None,
) -> M:
    """The posterior, which has the prior's type and can be updated again.

    For a known mean, `df' = df + N` and `inv(W') = inv(W) + sum((x - mean) (x - mean)^T)`.

    Args:
        prior: Any of the four models.
        x: Rows (..., N, D), one row (D,), or a `Summary`.
        inputs: The regressors (..., N, P) of a `MatrixNormalWishart`.
        weights: The power (..., N) of each row's likelihood. Weight 0 removes a row whatever it
            holds, and weights (K, N) give K posteriors.

    Examples:
        >>> import jaxwishart as jw
        >>> prior = jw.KnownMean(mean=[0.0], precision=jw.Wishart(df=1, scale=[[0.25]]))
        >>> print(jw.update(prior, [[1.0], [-2.0]]).precision.inverse_scale.round(3))
        [[9.]]
    """
    check_model("prior", prior)
    return in_type_of(prior, _update(prior, *as_observations(x, inputs, weights)))


def log_marginal_likelihood(
    prior: Model,
    x: ArrayLike | Summary,
    *,
    inputs: ArrayLike | None = None,
    weights: ArrayLike | None = None,
) -> Array:
    """The evidence: the log density of all the rows, with the unknowns integrated out.

    The arguments are those of `update`. The result has the batch shape.
    """
    check_model("prior", prior)
    return _evidence(prior, *as_observations(x, inputs, weights))


def predictive(model: Model, *, inputs: ArrayLike | None = None) -> StudentT:
    """The distribution of a new row, with the unknowns integrated out.

    For the Wishart models it has `df - D + 1` degrees of freedom and the scale matrix
    `(1 + h) inv(W) / (df - D + 1)`. The leverage h is 0 for a known mean, `1 / mean_count` for an
    unknown one, and `u^T inv(coef_precision) u` for an input u.

    Args:
        model: A prior or a posterior.
        inputs: For a `MatrixNormalWishart`, one input (P,), or M of them (..., M, P). These give a
            batch of M distributions that share one matrix in memory.
    """
    check_model("model", model)
    return _predictive(model, as_optional_array("inputs", inputs))


@checked
def _update(prior: M, x: Array | Summary, inputs: Array | None, weights: Array | None) -> M:
    explain_value("prior", prior)
    posterior, ok = _posterior(prior, *conform_rows(prior._columns, x, inputs, weights))
    return require(posterior, ok, out_of_range(prior))


@batched(0, 2, 2, 1)
def _posterior(
    prior: M, x: Array | Summary, inputs: Array | None, weights: Array | None
) -> tuple[M, Array]:
    posterior = prior._update(condense(x, inputs, weights, scatter=prior._learns_from_scatter))
    return posterior, all_finite(posterior)


@checked
def _evidence(prior: M, x: Array | Summary, inputs: Array | None, weights: Array | None) -> Array:
    explain_value("prior", prior)
    evidence = _each_evidence(prior, *conform_rows(prior._columns, x, inputs, weights))
    return require(evidence, jnp.isfinite(evidence), out_of_range(prior))


@batched(0, 2, 2, 1)
def _each_evidence(
    prior: Model, x: Array | Summary, inputs: Array | None, weights: Array | None
) -> Array:
    data = condense(x, inputs, weights)
    evidence = prior._evidence(data)
    # It takes a row to carry a spoiled mean into the result.
    return evidence if len(data.x) else poison(evidence, ~all_finite(prior))


@checked
def _predictive(model: Model, inputs: Array | None) -> StudentT:
    explain_value("model", model)
    check_inputs_given(model._columns, inputs is not None)
    if inputs is not None:
        inputs = as_points("inputs", inputs, model.num_inputs)
        explain_rows("inputs", inputs, remedy="Drop them, or fill them in")
    return model._predictive(inputs)
