"""The Cholesky factor of a regression's Gram matrix, and rows seen in its coordinates."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxwishart._numerics.products import SMALL, matmul, narrow_matmul
from jaxwishart._numerics.triangular import invert, solve, solve_transposed


class Rows(NamedTuple):
    """M rows `[inputs, inputs @ coef + values]` whose Gram matrix is `rows.T @ weights @ rows`."""

    inputs: Array  # (M, P)
    values: Array  # (M, D)
    weights: Array | None = None  # a full matrix, its diagonal, one number, or None for 1
    coef: Array | None = None  # (P, D), or None for 0

    def negated(self) -> "Rows":
        """The rows that cancel these."""
        one = jnp.ones((), self.values.dtype)
        return self._replace(weights=-(one if self.weights is None else self.weights))

    def weigh(self, columns: Array) -> Array:
        """`columns @ weights`, for an array (*, M)."""
        if self.weights is None:
            return columns
        if self.weights.ndim == 2:
            return matmul(columns, self.weights)
        return columns * jnp.atleast_2d(self.weights)


class Factor(NamedTuple):
    """The lower factor `[[K, 0], [coef.T @ K, L]]` of a Gram matrix of `[inputs, x]`.

    Keeping `coef` apart lets residuals be taken first, so a large offset costs no accuracy.
    """

    coef: Array  # (P, D)
    input_tril: Array  # K, (P, P)
    tril: Array  # L, (D, D)

    @classmethod
    def without_inputs(cls, tril: Array) -> "Factor":
        """A plain Cholesky factor: P = 0."""
        return cls(tril[:0], tril[:0, :0], tril)

    def whiten(self, rows: Rows) -> Array:
        """The inverse of this factor times each row, as the columns of a (P + D, M) array."""
        (p, dim), residuals = self.coef.shape, rows.values
        if p:
            shift = -self.coef if rows.coef is None else rows.coef - self.coef
            residuals += matmul(rows.inputs, shift)
        if p + dim > SMALL:
            return jnp.vstack(
                [solve(self.input_tril, rows.inputs.T), solve(self.tril, residuals.T)]
            )
        # Products with small inverses fuse into one loop, where stacking rows does not.
        z = matmul(residuals, jnp.pad(invert(self.tril).T, ((0, 0), (p, 0))))
        if p:
            z += matmul(rows.inputs, jnp.pad(invert(self.input_tril).T, ((0, 0), (0, dim))))
        return z.T

    def gram(self, rows: Rows) -> Array:
        """The Gram matrix of the whitened rows."""
        z = self.whiten(rows)
        return narrow_matmul(rows.weigh(z), z.T)

    def as_rows(self, weight: Array | None = None) -> Rows:
        """P + D rows that have this factor's Gram matrix, times `weight`."""
        inputs, dim = self.coef.shape
        return Rows(
            jnp.pad(self.input_tril.T, ((0, dim), (0, 0))),
            jnp.pad(self.tril.T, ((inputs, 0), (0, 0))),
            weight,
            self.coef,
        )

    def relative(self, other: "Factor") -> Array:
        """The inverse of this factor times `other`: a lower triangular matrix."""
        return self.whiten(other.as_rows())

    def times(self, tril: Array) -> "Factor":
        """This factor times a lower triangular (P + D, P + D) matrix."""
        p = len(self.coef)
        input_tril = matmul(self.input_tril, tril[:p, :p])
        return Factor(
            self.moved_coef(tril, input_tril), input_tril, matmul(self.tril, tril[p:, p:])
        )

    def moved_coef(self, tril: Array, input_tril: Array) -> Array:
        """The `coef` of `self.times(tril)`, given its `input_tril`."""
        p = len(self.coef)
        return self.coef + solve_transposed(input_tril, matmul(self.tril, tril[p:, :p]).T)
