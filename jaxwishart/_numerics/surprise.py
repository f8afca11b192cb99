"""What scoring a row against a Gram matrix needs, and how to get it for a few rows at once."""

from typing import NamedTuple

from jax import Array

from jaxwishart._numerics.factor import Factor, Rows
from jaxwishart._numerics.growth import Growth, add_to_identity
from jaxwishart._numerics.triangular import solve


class Surprise(NamedTuple):
    """For each row, with leverage h and squared whitened residual q under a factor (coef, K, L)."""

    log_det: Array  # log det L
    input_log: Array  # log(1 + h)
    log: Array  # log(1 + q / (1 + h))


def among_rows(base: Factor, rows: Rows) -> tuple[Growth, Growth, Array]:
    """Factor the M x M matrices `I + U U^T` and `I + E E^T`, and return E too.

    U holds the whitened inputs, and E the whitened residuals, each given the rows before it. By the
    determinant lemma, pivot t is the factor by which row t grows the Gram matrix's determinant.
    """
    z, p = base.whiten(rows), len(base.coef)
    by_inputs = add_to_identity(z[:p])
    residuals = solve(by_inputs.factor.tril, z[p:].T) if p else z.T
    return by_inputs, add_to_identity(residuals.T), residuals
