"""Errors of the distributions. Each function yields those of one library at several points."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import digamma, multigammaln

import jaxwishart as jw
from experiments.accuracy import reference as ref
from experiments.accuracy.problems import covariance, error, textbook_student

DIMS = (1, 3, 8)


def student(library, df, scale, x):
    zero = jnp.zeros_like(x)
    if library == "jaxwishart":
        return jw.StudentT(df=df, loc=zero, scale=scale).log_prob(x)
    if library == "textbook":
        return textbook_student(df, scale, x)
    tril = jnp.linalg.cholesky(scale)
    if library == "NumPyro":
        from numpyro.distributions import MultivariateStudentT

        return MultivariateStudentT(df, zero, tril, validate_args=False).log_prob(x)
    from tensorflow_probability.substrates import jax as tfp

    operator = tfp.tf2jax.linalg.LinearOperatorLowerTriangular(tril)
    return tfp.distributions.MultivariateStudentTLinearOperator(df, zero, operator).log_prob(x)


class TextbookWishart:
    def __init__(self, df, inverse_scale):
        self.df, self.dim, self.inverse_scale = df, len(inverse_scale), inverse_scale
        self.log_det = self.dim * jnp.log(2.0) - jnp.linalg.slogdet(inverse_scale)[1]
        self.normalizer = df / 2 * self.log_det + multigammaln(df / 2, self.dim)

    def log_prob(self, value, log_det=None):
        log_det = jnp.linalg.slogdet(value)[1] if log_det is None else log_det
        trace = (self.inverse_scale * value).sum()
        return ((self.df - self.dim - 1) * log_det - trace) / 2 - self.normalizer

    def entropy(self, other=None):
        log_det = self.log_det + digamma((self.df - jnp.arange(self.dim)) / 2).sum()
        return -(other or self).log_prob(self.df * jnp.linalg.inv(self.inverse_scale), log_det)


def wishart(library, df, tril):
    """From the factor of the inverse scale. Peers get their own factor, rounded only once."""
    if library == "jaxwishart":
        return jw.Wishart(df=df, inverse_scale_tril=tril)
    inverse_scale = tril.astype(float) @ tril.T.astype(float)
    if library == "textbook":
        return TextbookWishart(df, inverse_scale.astype(tril.dtype))
    scale_tril = np.linalg.cholesky(np.linalg.inv(inverse_scale)).astype(tril.dtype)
    if library == "NumPyro":
        from numpyro.distributions import Wishart

        return Wishart(df, scale_tril=scale_tril, validate_args=False)
    from tensorflow_probability.substrates import jax as tfp

    return tfp.distributions.WishartTriL(df, scale_tril)


def _student_points(rng, dtype, dfs, distances=(0.0, 1.0, 3.0, 30.0)):
    for dim in DIMS:
        scale = covariance(rng, dim).astype(dtype)
        for df in np.array(dfs, dtype):
            for distance in distances:
                x = distance * np.linalg.cholesky(scale) @ rng.normal(size=dim)
                yield df, scale, x.astype(dtype)


def _student_errors(library, points, floor):
    for df, scale, x in points:
        exact = ref.student_log_prob(ref.number(df), ref.matrix(scale), ref.matrix(x))
        yield error(student(library, df, scale, x), exact, floor)


def student_density(library, rng, dtype):
    dfs = [0.5, 1, 2.5, 5.9, 19, 100, 1e4, 1e6, 1e8, 1e12, np.inf]
    return _student_errors(library, _student_points(rng, dtype, dfs), floor=1)


def student_far_point(library, rng, dtype):
    return _student_errors(library, _student_points(rng, dtype, [0.5, 4, 1e8], [1e20]), floor=0)


def student_gradient(library, rng, dtype):
    gradient = jax.jit(jax.grad(student, 1), static_argnums=0)
    for df, scale, x in _student_points(rng, dtype, [0.5, 3, 19, 100, 1e4, 1e6, 1e8], [0.1, 4.0]):
        arguments = ref.matrix(scale), ref.matrix(x)
        exact = ref.mp.diff(lambda v, a=arguments: ref.student_log_prob(v, *a), ref.number(df))
        yield error(gradient(library, df, scale, x), exact, floor=0)


def _factor(rng, dtype, dim, df):
    """Of an inverse scale that makes the mean precision about 1, and that matrix exactly."""
    tril = np.linalg.cholesky(covariance(rng, dim) * df).astype(dtype)
    return tril, ref.matrix(tril) * ref.matrix(tril).T


def wishart_density(library, rng, dtype):
    df = dtype.type(1e6)
    for dim in DIMS:
        tril, exact = _factor(rng, dtype, dim, df)
        for _ in range(4):
            noise = rng.normal(size=(dim, dim)) / np.sqrt(2 * df)
            root = np.linalg.inv(tril.astype(float))
            value = df * root.T @ (np.eye(dim) + noise + noise.T) @ root
            value = ((value + value.T) / 2).astype(dtype)
            truth = ref.wishart_log_prob(ref.number(df), exact, ref.matrix(value))
            yield error(wishart(library, df, tril).log_prob(value), truth)


def wishart_entropy(library, rng, dtype):
    for dim in DIMS:
        least = dim if library == "TFP" else dim - 0.5  # TFP refuses a valid df below D
        for df in np.array([least, dim + 3, 1e3, 1e6, 1e8], dtype):
            tril, exact = _factor(rng, dtype, dim, df)
            truth = ref.wishart_cross_entropy(*(ref.number(df), exact) * 2)
            yield error(wishart(library, df, tril).entropy(), truth)


def wishart_divergence(library, rng, dtype):
    """Between neighbours, a few nats apart: a larger divergence is itself rounded more."""
    for dim in DIMS:
        for df in np.array([dim + 3, 1e3, 1e6, 1e8], dtype):
            tril, exact = _factor(rng, dtype, dim, df)
            step = np.eye(dim) + np.tril(rng.normal(size=(dim, dim))) / np.sqrt(4 * df)
            other, other_df = (tril @ step).astype(dtype), df + dtype.type(np.sqrt(df) / 4)
            own = ref.number(df), exact
            others = ref.number(other_df), ref.matrix(other) * ref.matrix(other).T
            truth = ref.wishart_cross_entropy(*own, *others) - ref.wishart_cross_entropy(*own, *own)
            p, q = wishart(library, df, tril), wishart(library, other_df, other)
            ours = library == "jaxwishart"
            yield error(jw.kl_divergence(p, q) if ours else p.entropy(q) - p.entropy(), truth)
