"""The ways to give a positive definite matrix, and to get it back from its stored factor."""

from jax import Array

from jaxwishart._base.broadcast import batched
from jaxwishart._base.checks import check_factorization, check_tril
from jaxwishart._base.shapes import square_size
from jaxwishart._numerics.products import outer_square
from jaxwishart._numerics.triangular import cholesky, invert, upper_cholesky


def factor_argument(name: str, matrix: Array, *, inverted: bool = False) -> Array:
    """Check a constructor's argument, and return its lower factor, or that of its inverse."""
    square_size(name, matrix)
    if name.endswith("_tril"):
        return check_tril(name, matrix)
    factor = _factor_inverse if inverted else _factor
    return check_factorization(name, matrix, factor(matrix / 2 + matrix.mT / 2))


@batched(2)
def from_factor(tril: Array) -> Array:
    """`tril @ tril.T`."""
    return outer_square(tril)


@batched(2)
def inverse_from_factor(tril: Array) -> Array:
    """`inv(tril @ tril.T)`."""
    return outer_square(invert(tril).T)


@batched(2)
def _factor(matrix: Array) -> Array:
    return cholesky(matrix)


@batched(2)
def _factor_inverse(matrix: Array) -> Array:
    return invert(upper_cholesky(matrix).T)
