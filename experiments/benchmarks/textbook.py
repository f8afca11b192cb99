"""The baseline: the obvious `jax.numpy` formulas, unchecked, on plain matrices."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.linalg import cho_solve, solve_triangular
from jax.scipy.special import betainc, digamma, gammaln, multigammaln

import jaxwishart as jw


class Student(NamedTuple):
    df: Any
    loc: Any
    tril: Any


class Matrix(NamedTuple):
    """A Wishart by its inverse scale, or an inverse Wishart by its scale."""

    df: Any
    spread: Any


class Model(NamedTuple):
    """A known mean has no `count`. A known precision has no `df`, and is the `spread`."""

    df: Any
    spread: Any
    coef: Any
    count: Any


class Sums(NamedTuple):
    count: Any
    mean: Any
    scatter: Any


def plain(value):
    """One of this library's values in the baseline's form."""
    match value:
        case jw.StudentT():
            return Student(value.df, value.loc, value.scale_tril)
        case jw.Wishart():
            return Matrix(value.df, value.inverse_scale)
        case jw.InverseWishart():
            return Matrix(value.df, value.scale)
        case jw.KnownMean():
            return Model(*plain(value.precision), value.mean, None)
        case jw.NormalWishart():
            return Model(*plain(value.precision), value.mean, value.mean_count)
        case jw.MatrixNormalWishart():
            return Model(*plain(value.precision), value.coef, value.coef_precision)
        case jw.KnownPrecision():
            return Model(None, value.precision, value.mean, value.mean_precision)
        case jw.Summary():
            return Sums(value.count, value.mean, value.scatter)
        case tuple():
            return tuple(map(plain, value))
    return value


def cholesky(matrix, after=None):
    """`after` orders two factorisations: side by side, large batches deadlock in jaxlib 0.10."""
    return jnp.linalg.cholesky(matrix if after is None else matrix + 0 * after)


def log_det(matrix, after=None):
    return 2 * jnp.log(jnp.diag(cholesky(jnp.atleast_2d(matrix), after))).sum()


def distances(tril, residuals):
    return jnp.square(solve_triangular(tril, residuals.T, lower=True)).sum(0)


def student_density(df, dim, log_scale, q):
    finite = jnp.where(jnp.isinf(df), 1, df)
    front = gammaln((finite + dim) / 2) - gammaln(finite / 2) - dim / 2 * jnp.log(finite * jnp.pi)
    t = front - (finite + dim) / 2 * jnp.log1p(q / finite)
    return jnp.where(jnp.isinf(df), -(dim * jnp.log(2 * jnp.pi) + q) / 2, t) - log_scale


def student_log_prob(t, x):
    log_scale = jnp.log(jnp.diag(t.tril)).sum()
    return student_density(t.df, len(t.tril), log_scale, distances(t.tril, x - t.loc))


def student_tail(t, x):
    return betainc(t.df / 2, len(t.loc) / 2, t.df / (t.df + distances(t.tril, x - t.loc)))


def student_sample(t, key, count):
    normal_key, chi_key = jax.random.split(key)
    z = jax.random.normal(normal_key, (count, len(t.loc))) @ t.tril.T
    return t.loc + z * jnp.sqrt(t.df / jax.random.chisquare(chi_key, t.df, (count, 1)))


def student_entropy(t):
    dim, a = len(t.loc), t.df / 2
    return (a + dim / 2) * (digamma(a + dim / 2) - digamma(a)) - student_log_prob(t, t.loc)


def student_affine(t, matrix):
    root = matrix @ t.tril
    return Student(t.df, matrix @ t.loc, cholesky(root @ root.T))


def student_condition(t, value):
    """On the last coordinate."""
    scale, gap = t.tril @ t.tril.T, value[0] - t.loc[-1]
    gain = scale[:-1, -1] / scale[-1, -1]
    rest = scale[:-1, :-1] - jnp.outer(gain, scale[-1, :-1])
    stretch = (t.df + gap**2 / scale[-1, -1]) / (t.df + 1)
    return Student(t.df + 1, t.loc[:-1] + gain * gap, cholesky(stretch * rest))


def _observed(t, x, seen):
    scale = t.tril @ t.tril.T
    tril = cholesky(jnp.where(jnp.outer(seen, seen), scale, jnp.eye(len(x))))
    return scale, tril, solve_triangular(tril, jnp.where(seen, x - t.loc, 0), lower=True)


def student_observed(t, x, seen):
    _, tril, z = _observed(t, x, seen)
    return student_density(t.df, seen.sum(), jnp.log(jnp.diag(tril)).sum(), z @ z)


def student_impute(t, key, x, seen):
    scale, tril, z = _observed(t, x, seen)
    df = t.df + seen.sum()
    noise = student_sample(Student(df, 0 * x, t.tril * jnp.sqrt((t.df + z @ z) / df)), key, 1)[0]
    pull = cho_solve((tril, True), jnp.where(seen, x - t.loc - noise, 0))
    return jnp.where(seen, x, t.loc + noise + scale @ pull)


def _normalizer(w, after=None):
    dim = len(w.spread)
    return w.df / 2 * (dim * jnp.log(2.0) - log_det(w.spread, after)) + multigammaln(w.df / 2, dim)


def wishart_log_prob(w, value):
    kernel = (w.df - len(value) - 1) * log_det(value) - (w.spread * value).sum()
    return kernel / 2 - _normalizer(w)


def inverse_wishart_log_prob(w, value):
    return wishart_log_prob(w, jnp.linalg.inv(value)) - (len(value) + 1) * log_det(value)


def mean_log_det(w):
    dim = len(w.spread)
    return digamma((w.df - jnp.arange(dim)) / 2).sum() + dim * jnp.log(2.0) - log_det(w.spread)


def cross_entropy(p, q):
    trace = p.df * jnp.trace(jnp.linalg.solve(p.spread, q.spread))
    return _normalizer(q) - ((q.df - len(p.spread) - 1) * mean_log_det(p) - trace) / 2


def wishart_sample_tril(w, key, count):
    (normal_key, chi_key), dim = jax.random.split(key), len(w.spread)
    chi = jnp.sqrt(jax.random.chisquare(chi_key, w.df - jnp.arange(dim), (count, dim)))
    noise = jnp.tril(jax.random.normal(normal_key, (count, dim, dim)), -1)
    return cholesky(jnp.linalg.inv(w.spread)) @ (noise + chi[:, None] * jnp.eye(dim))


def wishart_sample(w, key, count):
    tril = wishart_sample_tril(w, key, count)
    return tril @ tril.mT


def summarize(x):
    centred = x - x.mean(0)
    return Sums(len(x), x.mean(0), centred.T @ centred)


def merge(a, b):
    count, gap = a.count + b.count, b.mean - a.mean
    between = a.count * b.count / count * jnp.outer(gap, gap)
    return Sums(count, a.mean + b.count / count * gap, a.scatter + b.scatter + between)


def update(m, x, u=None, sign=1):
    n = sign * len(x)
    if m.df is None:
        count = m.count + n * m.spread
        step = jnp.linalg.solve(count, m.spread @ (sign * (x - m.coef).sum(0)))
        return Model(None, m.spread, m.coef + step, count)
    if m.count is None:
        centred = x - m.coef
        return Model(m.df + n, m.spread + sign * (centred.T @ centred), m.coef, None)
    if u is None:
        _, mean, scatter = summarize(x)
        gap, count = mean - m.coef, m.count + n
        spread = m.spread + sign * scatter + m.count * n / count * jnp.outer(gap, gap)
        return Model(m.df + n, spread, m.coef + n / count * gap, count)
    residuals, count = x - u @ m.coef, m.count + sign * (u.T @ u)
    cross = sign * (u.T @ residuals)
    step = jnp.linalg.solve(count, cross)
    spread = m.spread + sign * (residuals.T @ residuals) - cross.T @ step
    return Model(m.df + n, spread, m.coef + step, count)


def evidence(m, x, u=None):
    new, (n, dim) = update(m, x, u), x.shape
    constant = n * dim / 2 * jnp.log(2 * jnp.pi)
    if m.df is None:
        step, first = new.coef - m.coef, log_det(m.spread, new.coef[0])
        misfit = (((x - new.coef) @ m.spread) * (x - new.coef)).sum() + step @ m.count @ step
        second = log_det(m.count, first)
        return (n * first + second - log_det(new.count, second) - misfit) / 2 - constant
    first = _normalizer(new)
    value = first - _normalizer(m, first) - constant
    if m.count is None:
        return value
    if u is None:
        return value + dim / 2 * jnp.log(m.count / new.count)
    second = log_det(m.count, value)
    return value + dim / 2 * (second - log_det(new.count, second))


def forget(new, old, factor):
    """A convex combination of natural parameters."""

    def mix(f):
        return factor * f(new) + (1 - factor) * f(old)

    if new.count is None:
        return new._replace(df=mix(lambda m: m.df), spread=mix(lambda m: m.spread))
    count = mix(lambda m: m.count)
    if new.df is None:
        return Model(
            None, new.spread, jnp.linalg.solve(count, mix(lambda m: m.count @ m.coef)), count
        )
    rows = lambda m: (jnp.atleast_2d(m.count), jnp.atleast_2d(m.coef))  # noqa: E731
    coef = jnp.linalg.solve(jnp.atleast_2d(count), mix(lambda m: jnp.matmul(*rows(m))))
    spread = mix(lambda m: m.spread + (m.coef - coef).T @ rows(m)[0] @ (m.coef - coef))
    return Model(mix(lambda m: m.df), spread, coef.reshape(new.coef.shape), count)


def _locate(m, u):
    if u is not None:
        return u @ m.coef, distances(cholesky(m.count), u)
    return m.coef, 0.0 if m.count is None else 1 / m.count


def log_predictive(m, x, u=None):
    if m.df is None:
        tril = cholesky(jnp.linalg.inv(m.spread) + jnp.linalg.inv(m.count))
        return student_log_prob(Student(jnp.inf, m.coef, tril), x)
    (loc, h), dim, tril = _locate(m, u), len(m.spread), cholesky(m.spread)
    df = m.df - dim + 1
    log_scale = jnp.log(jnp.diag(tril)).sum() + dim / 2 * jnp.log((1 + h) / df)
    return student_density(df, dim, log_scale, distances(tril, x - loc) * df / (1 + h))


def expected_log_likelihood(m, x, u=None):
    dim = x.shape[1]
    if m.df is None:
        q = (((x - m.coef) @ m.spread) * (x - m.coef)).sum(1)
        inner = log_det(m.spread) - q - jnp.trace(jnp.linalg.solve(m.count, m.spread))
    else:
        loc, h = _locate(m, u)
        inner = mean_log_det(m) - m.df * distances(cholesky(m.spread), x - loc) - dim * h
    return (inner - dim * jnp.log(2 * jnp.pi)) / 2


def sequential(prior, x, u=None, discount=None):
    """A scan with a Cholesky factorisation per row."""

    def step(m, row):
        score = log_predictive(m, *row)[0]
        return update(m if discount is None else forget(m, prior, discount), *row), score

    return jax.lax.scan(step, prior, jax.tree.map(lambda a: a[:, None], (x, u)))


def leave_one_out(prior, x, u=None):
    """A downdate and a factorisation per row."""
    full, rows = update(prior, x, u), jax.tree.map(lambda a: a[:, None], (x, u))
    return jax.lax.map(lambda row: log_predictive(update(full, *row, sign=-1), *row)[0], rows)


def model_log_prob(m, value):
    if m.df is None:
        t = Student(jnp.inf, m.coef, cholesky(jnp.linalg.inv(m.count)))
        return student_log_prob(t, value["mean"])
    total, precision = wishart_log_prob(m, value["precision"]), value["precision"]
    if m.count is None:
        return total
    gap, count = (
        jnp.atleast_2d(value.get("coef", value.get("mean")) - m.coef),
        jnp.atleast_2d(m.count),
    )
    dets = gap.shape[1] * log_det(count) + len(gap) * log_det(precision)
    return (
        total
        + (dets - gap.size * jnp.log(2 * jnp.pi) - (count @ gap * (gap @ precision)).sum()) / 2
    )


def model_sample(m, key, count):
    key, coef_key = jax.random.split(key)
    z = jax.random.normal(coef_key, (count, *jnp.atleast_2d(m.coef).shape))
    if m.df is None:
        return {"mean": m.coef + z[:, 0] @ jnp.linalg.inv(cholesky(m.count))}
    tril = wishart_sample_tril(m, key, count)
    draws = {"precision": tril @ tril.mT}
    if m.count is not None:
        z = solve_triangular(tril, z.mT, trans=1, lower=True).mT
        z = jnp.linalg.inv(cholesky(jnp.atleast_2d(m.count))).T @ z
        draws["coef" if m.coef.ndim > 1 else "mean"] = m.coef + z.reshape(count, *m.coef.shape)
    return draws


def kl_divergence(p, q):
    total = 0 if p.df is None else cross_entropy(p, q) - cross_entropy(p, p)
    if getattr(p, "count", None) is None:
        return total
    a, b, gap = jnp.atleast_2d(p.count), jnp.atleast_2d(q.count), jnp.atleast_2d(p.coef - q.coef)
    spread = jnp.trace(jnp.linalg.solve(a, b)) - len(a) + log_det(a) - log_det(b)
    if p.df is None:
        return (spread + gap[0] @ b @ gap[0]) / 2
    return (
        total
        + (len(p.spread) * spread + p.df * jnp.trace(jnp.linalg.solve(p.spread, gap.T @ b @ gap)))
        / 2
    )
