"""The law of the rows given the unknowns, and draws of whole data sets."""

import functools

import jax
import jax.numpy as jnp
from jax import Array

from jaxwishart import KnownMean, KnownPrecision, Model, StudentT, Wishart
from jaxwishart._base.broadcast import batched
from jaxwishart._models.wishart_model import WishartModel
from jaxwishart._numerics.products import dot, outer_square
from jaxwishart._numerics.triangular import solve_transposed
from jaxwishart.mcmc._form import form_of


def row_distribution(prior: Model, unknowns: dict[str, Array], inputs: Array | None) -> StudentT:
    """The Gaussian of a row. Its last batch axis is that of the rows: N with inputs, else 1."""
    if inputs is not None:
        loc = dot(inputs, unknowns["coef"])
    else:
        loc = (prior.mean if isinstance(prior, KnownMean) else unknowns["mean"])[..., None, :]
    precision = prior.precision if isinstance(prior, KnownPrecision) else unknowns["precision"]
    return StudentT(df=jnp.inf, loc=loc, precision=precision[..., None, :, :])


@functools.partial(jax.jit, static_argnames="shape")
def simulate(
    key: Array, prior: Model, inputs: Array | None, shape: tuple[int, ...]
) -> tuple[Array, dict[str, Array]]:
    """Data sets `shape + (D,)`, and the unknowns that the rows (the last axis) of each share.

    It works on factors: a drawn precision under a weak prior is often singular once squared.
    """
    *batch, _ = shape
    root_key, coef_key, row_key = jax.random.split(key, 3)
    if isinstance(prior, KnownPrecision):
        root = prior.precision_tril
    else:
        assert isinstance(prior, WishartModel)
        df, tril = prior.precision.df, prior.precision.inverse_scale_tril
        root = Wishart(df=jnp.broadcast_to(df, batch), inverse_scale_tril=tril).sample_tril(
            root_key
        )
    p = prior.num_inputs or int(not isinstance(prior, KnownMean))
    coef_normals = jax.random.normal(coef_key, (*batch, p, prior.dim), prior.dtype)
    row_normals = jax.random.normal(row_key, (*shape, prior.dim), prior.dtype)
    return _rows(prior, inputs, root, coef_normals, row_normals)


@batched(0, 2, 2, 2, 2)
def _rows(
    prior: Model, inputs: Array | None, root: Array, coef_normals: Array, row_normals: Array
) -> tuple[Array, dict[str, Array]]:
    form = form_of(prior)
    noise = solve_transposed(root, row_normals.T).T
    unknowns = {} if form.df is None else {"precision": outer_square(root)}
    if form.name is None:
        return form.known[None] + noise, unknowns
    spread = solve_transposed(form.tril if form.df is None else root, coef_normals.T).T
    coef = form.coef + solve_transposed(jnp.asarray(form.row_tril), spread)
    unknowns[form.name] = coef.reshape(form.shapes[form.name])
    return (coef if inputs is None else dot(inputs, coef)) + noise, unknowns
