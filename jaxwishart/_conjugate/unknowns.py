"""The joint distribution of the coefficients and the precision."""

import jax.numpy as jnp
from jax import Array

from jaxwishart._conjugate.regression import Regression
from jaxwishart._numerics.deviance import deviance_between
from jaxwishart._numerics.products import matmul
from jaxwishart._numerics.special import LOG_2PI
from jaxwishart._numerics.triangular import log_det, solve, solve_transposed


def log_prob(model: Regression, coef: Array, precision: Array) -> Array:
    """The Wishart density of `precision`, times the matrix normal density of `coef` given it."""
    mean, input_tril, _ = model.factor
    p, dim = mean.shape
    root, outside = model.precision._supported_factor(precision)
    z = matmul(matmul(input_tril.T, coef - mean), root)
    normal = dim * log_det(input_tril) + p * log_det(root) - (p * dim * LOG_2PI + (z * z).sum()) / 2
    return model.precision._log_density(root) + normal + outside


def draw_coef(model: Regression, precision_tril: Array, normals: Array) -> Array:
    """`B + inv(K)^T Z inv(C)`, for a drawn precision `C C^T` and standard normals Z."""
    noise = solve_transposed(precision_tril, normals.T).T
    return model.factor.coef + solve_transposed(model.factor.input_tril, noise)


def kl_divergence(p: Regression, q: Regression) -> Array:
    """The Wisharts' divergence, plus the matrix normals' averaged over p's precision."""
    total = p.precision._kl_divergence(q.precision)
    if not len(p.factor.coef):
        return total
    one = jnp.ones_like(p.df)
    spread = deviance_between(p.factor.input_tril, q.factor.input_tril, one, one)
    gap = solve(p.factor.tril, matmul((p.factor.coef - q.factor.coef).T, q.factor.input_tril))
    return total + (len(p.offset) * spread + p.df * jnp.square(gap).sum()) / 2
