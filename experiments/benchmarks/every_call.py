"""Every public function and method beside the textbook, in every way that it is called."""

import itertools
from functools import lru_cache, partial

import jax
import jax.numpy as jnp
import numpy as np
from scipy import stats

import jaxwishart as jw
from experiments.benchmarks import textbook as tb
from experiments.benchmarks.problems import MODELS, draw_size, problem, stacked, with_inputs
from experiments.benchmarks.timing import Contest, same_law, same_values

MODES = ("plain", "numpy", "jit", "vmap", "grad")
KEY = jax.random.key(0)
SMALL_CALL = 5000  # numbers in and out, below which a call costs little but its dispatch


def _from_data(prior, x, u):
    """The baseline reads the same moments, and stops there."""
    known = {jw.KnownMean: "mean", jw.KnownPrecision: "precision"}.get(type(prior))
    options = {known: getattr(prior, known)} if known else {} if u is None else {"inputs": u}
    return type(prior).from_data(x, **options)


def model_calls(prior, x, u, draws):
    """Each entry is (ours, the baseline, their arguments, and how their answers must agree)."""
    data, posterior = (prior, x, u), jw.update(prior, x, inputs=u)
    some = (posterior, *jax.tree.map(lambda a: a[: len(a) // 4], (x, u)))
    value = jax.tree.map(lambda a: a[0], posterior.sample(KEY, 1))
    expected = with_inputs(jw.Model.expected_log_likelihood)
    return {
        "update": (with_inputs(jw.update), tb.update, data),
        "log_marginal_likelihood": (with_inputs(jw.log_marginal_likelihood), tb.evidence, data),
        "predictive": (
            lambda m, x, u: jw.predictive(m, inputs=u).log_prob(x),
            tb.log_predictive,
            data,
        ),
        "leave_one_out": (with_inputs(jw.leave_one_out), tb.leave_one_out, data),
        "sequential_update": (with_inputs(jw.sequential_update), tb.sequential, data),
        "downdate": (with_inputs(jw.downdate), partial(tb.update, sign=-1), some),
        "forget": (jw.forget, tb.forget, (posterior, prior, jnp.asarray(0.9))),
        "kl_divergence": (jw.kl_divergence, tb.kl_divergence, (posterior, prior)),
        "expected_log_likelihood": (expected, tb.expected_log_likelihood, data),
        "log_prob": (jw.Model.log_prob, tb.model_log_prob, (posterior, value)),
        "sample": (
            lambda m: m.sample(KEY, draws),
            lambda m: tb.model_sample(m, KEY, draws),
            (posterior,),
            same_law,
        ),
        "from_data": (
            lambda x, m, u: _from_data(m, x, u),
            lambda x, m, u: tb.summarize(x),
            (x, prior, u),
            None,
        ),
    }


def summary_calls(prior, x, u, draws):
    return {
        "summarize": (jw.summarize, tb.summarize, (x,)),
        "merge": (jw.merge, tb.merge, (jw.summarize(x), jw.summarize(x + 1))),
    }


def _wishart_variance(w):
    scale = jnp.linalg.inv(w.spread)
    return w.df * (scale**2 + jnp.outer(jnp.diag(scale), jnp.diag(scale)))


def _inverse_variance(w):
    k, diagonal = w.df - len(w.spread), jnp.diag(w.spread)
    spread = (k + 1) * w.spread**2 + (k - 1) * jnp.outer(diagonal, diagonal)
    return spread / (k * (k - 1) ** 2 * (k - 3))


def wishart_calls(prior, x, u, draws):
    w, family, inv = prior.precision, jw.Wishart, jnp.linalg.inv
    build = lambda scale, df: family(df=df, scale=scale)  # noqa: E731
    return {
        "constructor": (build, lambda scale, df: (df, inv(scale)), (w.scale, w.df)),
        "log_prob": (
            family.log_prob,
            jax.vmap(tb.wishart_log_prob, (None, 0)),
            (w, w.sample(KEY, draws)),
        ),
        "mean": (family.mean, lambda w: w.df * inv(w.spread), (w,)),
        "mode": (family.mode, lambda w: (w.df - len(w.spread) - 1) * inv(w.spread), (w,)),
        "variance": (family.variance, _wishart_variance, (w,)),
        "mean_log_det": (family.mean_log_det, tb.mean_log_det, (w,)),
        "entropy": (family.entropy, lambda w: tb.cross_entropy(w, w), (w,)),
        "sample": (
            lambda w: w.sample(KEY, draws),
            lambda w: tb.wishart_sample(w, KEY, draws),
            (w,),
            same_law,
        ),
        "sample_tril": (
            lambda w: w.sample_tril(KEY, draws),
            lambda w: tb.wishart_sample_tril(w, KEY, draws),
            (w,),
            same_law,
        ),
    }


def inverse_wishart_calls(prior, x, u, draws):
    w, family, dim = prior.covariance, jw.InverseWishart, prior.dim
    sample = lambda w: jnp.linalg.inv(tb.wishart_sample(w, KEY, draws))  # noqa: E731
    return {
        "log_prob": (family.log_prob, tb.inverse_wishart_log_prob, (w, w.mean())),
        "mean": (family.mean, lambda w: w.spread / (w.df - dim - 1), (w,)),
        "mode": (family.mode, lambda w: w.spread / (w.df + dim + 1), (w,)),
        "variance": (family.variance, _inverse_variance, (w,)),
        "mean_log_det": (family.mean_log_det, lambda w: -tb.mean_log_det(w), (w,)),
        "entropy": (
            family.entropy,
            lambda w: tb.cross_entropy(w, w) - (dim + 1) * tb.mean_log_det(w),
            (w,),
        ),
        "sample": (lambda w: w.sample(KEY, draws), sample, (w,), same_law),
        "sample_tril": (
            lambda w: w.sample_tril(KEY, draws),
            lambda w: tb.cholesky(sample(w)),
            (w,),
            same_law,
        ),
    }


def student_calls(prior, x, u, draws):
    t, family, dim = jw.predictive(prior), jw.StudentT, prior.dim
    rows, keys = x[:draws], jax.random.split(KEY, len(x[:draws]))
    seen = np.random.default_rng(0).uniform(size=rows.shape) < 0.7
    build = lambda scale, df, loc: family(df=df, loc=loc, scale=scale)  # noqa: E731

    def impute(t, x):
        return jax.lax.map(lambda row: tb.student_impute(t, *row), (keys, x, seen))

    def observed(t, x):
        return jax.vmap(tb.student_observed, (None, 0, 0))(t, x, seen)

    return {
        "constructor": (
            build,
            lambda scale, df, loc: (df, loc, tb.cholesky(scale)),
            (t.scale, t.df, t.loc),
        ),
        "log_prob": (family.log_prob, tb.student_log_prob, (t, x)),
        "log_prob observed": (lambda t, x: t.log_prob(x, observed=seen), observed, (t, rows)),
        "impute": (lambda t, x: t.impute(KEY, x, observed=seen), impute, (t, rows), same_law),
        "sample": (
            lambda t: t.sample(KEY, len(x)),
            lambda t: tb.student_sample(t, KEY, len(x)),
            (t,),
            same_law,
        ),
        "mean": (family.mean, lambda t: t.loc, (t,)),
        "covariance": (family.covariance, lambda t: t.tril @ t.tril.T / (1 - 2 / t.df), (t,)),
        "entropy": (family.entropy, tb.student_entropy, (t,)),
        "marginal": (
            lambda t: t.marginal([1, 0]),
            lambda t: tb.student_affine(t, np.eye(dim)[[1, 0]]),
            (t,),
        ),
        "condition": (lambda t, v: t.condition([-1], v), tb.student_condition, (t, x[0, :1])),
        "affine": (family.affine, tb.student_affine, (t, x[:2])),
        "with_df": (
            lambda t: t.with_df(4),
            lambda t: (4.0, t.loc, t.tril / jnp.sqrt(2 - 4 / t.df)),
            (t,),
        ),
        "tail_probability": (
            lambda x, t: t.tail_probability(x),
            lambda x, t: tb.student_tail(t, x),
            (x, t),
        ),
    }


def quantiles(work, rng):
    """JAX has no quantile function for the F or t law, so the baseline is SciPy on the host."""
    t = jw.predictive(problem("KnownMean", rng, draw_size(rng, 2, 32), 1)[0])
    df, loc, spread = float(t.df), np.asarray(t.loc), np.sqrt(np.diag(t.scale))
    theirs = {
        "radius": lambda: np.sqrt(t.dim * stats.f.ppf(0.9, t.dim, df)),
        "interval": lambda: stats.t.interval(0.9, df, loc, spread),
    }
    ours = partial(getattr(jw.StudentT, work), t, 0.9)
    return Contest(f"StudentT {work}, plain", f"D={t.dim}", ours, {"SciPy": partial(theirs[work])})


GROUPS = {name: (name, model_calls) for name in MODELS} | {
    "Summary": ("KnownMean", summary_calls),
    "Wishart": ("KnownMean", wishart_calls),
    "InverseWishart": ("KnownMean", inverse_wishart_calls),
    "StudentT": ("KnownMean", student_calls),
}


def _summed(function, *args):
    return sum(map(jnp.sum, jax.tree.leaves(function(*args))))


@lru_cache(1)
def _calls(group, large, seed):
    """One problem serves a whole group, so that it is set up and compiled once."""
    name, calls = GROUPS[group]
    rng = np.random.default_rng([seed, list(GROUPS).index(group), large])
    dim = draw_size(rng, 10, 40) if large else draw_size(rng, 2, 6)
    rows = draw_size(rng, 10_000, 30_000) if large else draw_size(rng, 30, 100)
    return f"{rows}x{dim}", calls(*problem(name, rng, dim, rows), 500 if large else 50)


def contest(group, work, large, mode, seed, batch, rng):
    size, calls = _calls(group, large, seed)
    ours, theirs, args, *agree = calls[work]
    agree, sides = agree[0] if agree else same_values, []
    numbers = sum(leaf.size for leaf in jax.tree.leaves((args, jax.eval_shape(ours, *args))))
    if mode == "vmap":
        batch = min(batch, max(3, 10**6 // numbers))
        size, numbers = f"{batch}x{size}", batch * numbers
    for function, given in ((ours, args), (theirs, tb.plain(args))):
        if mode == "vmap":
            function, given = jax.vmap(function), stacked(given, batch)
        elif mode == "grad":
            function = jax.value_and_grad(partial(_summed, function))
        elif mode == "numpy":
            given = tuple(np.asarray(a) if isinstance(a, jax.Array) else a for a in given)
        eager = not sides and mode in ("plain", "numpy")
        sides.append(partial(function if eager else jax.jit(function), *given))
    # The two sides differentiate in different parameters, and the tests check ours.
    agree = None if mode == "grad" or (mode == "vmap" and agree is same_law) else agree
    target = 1 / 5 if numbers < SMALL_CALL else 1
    return Contest(f"{group} {work}, {mode}", size, sides[0], {"textbook": sides[1]}, target, agree)


def contests(seed, batch):
    for group, (name, calls) in GROUPS.items():
        works = calls(*problem(name, np.random.default_rng(0), 2, 8), 2)
        for large, work, mode in itertools.product((False, True), works, MODES):
            title = f"{group} {work}, {mode}, {'large' if large else 'small'}"
            yield title, partial(contest, group, work, large, mode, seed, batch)
    for work in ("radius", "interval"):
        yield f"StudentT {work}, plain", partial(quantiles, work)
