"""The four models written with NumPyro's densities, and none of this library's formulas."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax import Array
from numpyro.distributions.transforms import LowerCholeskyAffine

from jaxwishart import Model
from jaxwishart._base.arrays import ArrayLike, cast, float_type
from jaxwishart._numerics.products import dot
from jaxwishart.mcmc._arguments import checked_rows
from jaxwishart.mcmc._coordinates import (
    Charted,
    CoefCoordinates,
    FactorCoordinates,
    gram_tril,
    inverse,
    least_squares,
)
from jaxwishart.mcmc._form import Form, form_of

# The Cholesky factor of `precision[::-1, ::-1]`. In that order its inverse gives the covariance's
# lower factor, which NumPyro's normals take, so that no matrix is ever squared and factored again.
FACTOR = "precision_factor"


def model(prior: Model, x: ArrayLike, *, inputs: ArrayLike | None = None) -> Callable[[], None]:
    """A NumPyro model of the same posterior as `update`, built from NumPyro's own densities.

    Args:
        prior: One of the four models, without batch axes.
        x: Rows (N, D).
        inputs: The regressors (N, P) of a `MatrixNormalWishart`.

    Returns:
        A function without arguments, for `NUTS` or any other NumPyro tool. Its sites are the
        unknowns and the observed `"x"`. `"precision"` is deterministic: what is sampled is
        `"precision_factor"`, the Cholesky factor of `precision[::-1, ::-1]`.

    Examples:
        >>> import jax, numpyro
        >>> import jaxwishart as jw
        >>> from jaxwishart import mcmc
        >>> x = [[0.3, 1.0], [-0.2, 4.0], [0.1, 2.0]]
        >>> seeded = numpyro.handlers.seed(mcmc.model(jw.NormalWishart.from_data(x), x), 0)
        >>> list(numpyro.handlers.trace(seeded).get_trace())
        ['precision_factor', 'precision', 'mean', 'rows', 'x']
    """
    x, inputs, _ = checked_rows(prior, x, inputs, None)
    prior, x, inputs = cast((prior, x, inputs), float_type((prior, x, inputs)))
    terms, guess, inputs = _prepare(prior, x, inputs)

    def conjugate_model() -> None:
        with jax.default_matmul_precision("highest"):
            rows = sample_unknowns(terms, guess, inputs)
            if len(x):
                with numpyro.plate("rows", len(x)):
                    numpyro.sample("x", rows, obs=x)

    return conjugate_model


class Terms(NamedTuple):
    """A form, with its matrices as NumPyro's distributions take them."""

    form: Form
    scale_tril: Array  # of the reversed Wishart; with a known precision, of the mean's covariance
    other_tril: Array  # of the covariance between B's rows; or of the known covariance

    @classmethod
    def of(cls, form: Form) -> "Terms":
        if form.df is None:
            return cls(form, gram_tril(inverse(form.tril)), gram_tril(inverse(form.known)))
        rows = gram_tril(inverse(form.row_tril)) if form.name else form.row_tril
        return cls(form, inverse(form.tril).T[::-1, ::-1], rows)


def sample_unknowns(prior: Terms, guess: Terms, inputs: Array) -> dist.Distribution:
    """Declare the unknowns, in coordinates around `guess`. Returns the law of the rows."""
    form = prior.form
    if form.df is None:
        noise, spread, guessed_spread = prior.other_tril, prior.scale_tril, guess.scale_tril
    else:
        noise = _sample_covariance_tril(prior, guess)
    if form.name is None:
        return dist.MultivariateNormal(form.known, scale_tril=noise, validate_args=False)
    if form.name == "coef":
        law = dist.MatrixNormal(form.coef, prior.other_tril, noise, validate_args=False)
        law.support = Charted(CoefCoordinates(guess.form.coef, guess.other_tril, noise))
    else:
        if form.df is not None:
            spread, guessed_spread = noise * prior.other_tril, noise * guess.other_tril
        law = dist.MultivariateNormal(form.coef[0], scale_tril=spread, validate_args=False)
        law.support = Charted(LowerCholeskyAffine(guess.form.coef[0], guessed_spread))
    loc = dot(inputs, form.as_coef(numpyro.sample(form.name, law)))
    return dist.MultivariateNormal(loc, scale_tril=noise, validate_args=False)


def _sample_covariance_tril(prior: Terms, guess: Terms) -> Array:
    dim = prior.form.dim
    typical = jnp.sqrt(guess.form.df - jnp.arange(dim, dtype=guess.scale_tril.dtype))
    shift = jnp.pad(typical, (dim * (dim - 1) // 2, 0))
    law = dist.WishartCholesky(prior.form.df, scale_tril=prior.scale_tril, validate_args=False)
    law.support = Charted(FactorCoordinates(guess.scale_tril, shift))
    factor = numpyro.sample(FACTOR, law)
    numpyro.deterministic("precision", dot(factor, factor.T)[::-1, ::-1])
    return inverse(factor).T[::-1, ::-1]


@jax.jit
def _prepare(prior: Model, x: Array, inputs: Array | None) -> tuple[Terms, Terms, Array]:
    form = form_of(prior)
    inputs = jnp.ones((len(x), len(form.coef)), x.dtype) if inputs is None else inputs
    guess = least_squares(form, inputs, x, jnp.asarray(len(x), x.dtype))
    return Terms.of(form), Terms.of(guess), inputs
