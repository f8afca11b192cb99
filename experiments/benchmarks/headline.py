"""The heavy jobs, each beside its fastest peer and with the ratio that we aim for."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

import jaxwishart as jw
from experiments.benchmarks import peers, textbook
from experiments.benchmarks.problems import MODELS, draw_size, problem, stacked, with_inputs
from experiments.benchmarks.textbook import plain
from experiments.benchmarks.timing import Contest, same_law, same_values

BANDS = ((2, 4), (5, 12), (13, 32), (128, 512))


def _rows(rng, band):
    dim = draw_size(rng, *band)
    rows = draw_size(rng, 200_000, 1_000_000) if dim <= 32 else draw_size(rng, 20_000, 60_000)
    return dim, rows if peers.on_cpu() else 16 * rows


def log_prob(limits, band, rng):
    prior, x, _ = problem("KnownMean", rng, *_rows(rng, band))
    t = jw.predictive(jw.update(prior, x[:2000]))
    target = 5 if t.dim <= 32 and peers.on_cpu() else 2
    sides = partial(jw.StudentT.log_prob, t, x), peers.log_prob(t, x)
    return Contest("log_prob", _shape(x), *sides, target, floor=limits.floor(x))


def one_pass(limits, work, name, band, rng):
    prior, x, u = problem(name, rng, *_rows(rng, band))
    if work == "update":
        sides = partial(with_inputs(jw.update), prior, x, u), peers.update(prior, x, u)
    elif work == "evidence":
        theirs = partial(jax.jit(textbook.evidence), plain(prior), x, u)
        sides = partial(with_inputs(jw.log_marginal_likelihood), prior, x, u), {"textbook": theirs}
    else:
        host = {"NumPy": partial(textbook.summarize, np.asarray(x))} if peers.on_cpu() else {}
        sides = (
            partial(jw.summarize, x),
            {"textbook": partial(jax.jit(textbook.summarize), x)} | host,
        )
    target = 2 if prior.dim <= 32 and peers.on_cpu() else 1
    floor = limits.floor(x, product=(work, name) != ("update", "KnownPrecision"))
    return Contest(f"{work} {name}", _shape(x), *sides, target, floor=floor)


def many_models(name, band, rng):
    dim, count = draw_size(rng, *band), draw_size(rng, 20_000, 100_000)
    prior, x, u = problem(name, rng, dim, count, draw_size(rng, 10, 30))
    priors = stacked(prior, count)
    ours = jax.jit(jax.vmap(jax.value_and_grad(with_inputs(jw.log_marginal_likelihood))))
    theirs = jax.jit(jax.vmap(jax.value_and_grad(textbook.evidence)))
    sides = partial(ours, priors, x, u), {"textbook": partial(theirs, plain(priors), x, u)}
    work, target = f"evidence and gradient, many {name}", 10 if dim <= 4 else 3
    return Contest(work, _shape(x), *sides, target, lambda a, b: same_values(a[0], b[0]))


def sample(band, rng):
    dim = draw_size(rng, *band)
    count = draw_size(rng, 10**6, 3 * 10**6) // dim**2 * (1 if peers.on_cpu() else 16) + 20
    w, key = problem("KnownMean", rng, dim, 1)[0].precision, jax.random.key(0)
    sides = (
        partial(lambda w, key: w.sample(key, count), w, key),
        peers.wishart_sample(w, key, count),
    )
    return Contest(
        "Wishart.sample", f"{count}x{dim}x{dim}", *sides, 3 if peers.on_cpu() else 2, same_law
    )


def sequential(name, dim, target, discount, rng):
    prior, x, u = problem(name, rng, dim, draw_size(rng, 100_000, 200_000) // (dim // 4))
    ours = with_inputs(jw.sequential_update, discount=discount or 1.0)
    theirs = partial(jax.jit(textbook.sequential), plain(prior), x, u, discount)
    work = f"sequential_update {name}" + (", discounted" if discount else "")

    def agree(a, b):  # the textbook's later scores are off by 0.1 in float32
        same_values((a[0], a[1][:2000]), (b[0], b[1][:2000]))

    return Contest(work, _shape(x), partial(ours, prior, x, u), {"textbook": theirs}, target, agree)


def leave_one_out(band, rng):
    prior, x, _ = problem("NormalWishart", rng, *_rows(rng, band))
    own = {"own update + log_prob": partial(lambda: jw.predictive(jw.update(prior, x)).log_prob(x))}
    return Contest(
        "leave_one_out", _shape(x), partial(jw.leave_one_out, prior, x), own, 1 / 1.5, None
    )


def small_call(name, rng):
    prior, x, u = problem(name, rng, 3, 50)
    ours = partial(with_inputs(jw.log_marginal_likelihood), prior, x, u)
    theirs = partial(jax.jit(textbook.evidence), plain(prior), x, u)
    return Contest(f"one small call, {name}", _shape(x), ours, {"textbook": theirs}, 1 / 5)


def contests(limits):
    for band in BANDS:
        yield "log_prob", partial(log_prob, limits, band)
        for name in MODELS:
            yield f"update {name}", partial(one_pass, limits, "update", name, band)
        yield "evidence", partial(one_pass, limits, "evidence", "KnownMean", band)
        yield "summarize", partial(one_pass, limits, "summarize", "NormalWishart", band)
        yield "leave_one_out", partial(leave_one_out, band)
    for name in MODELS:
        yield f"small call {name}", partial(small_call, name)
        for band in ((2, 4), (8, 8)):
            yield f"many {name}", partial(many_models, name, band)
    for band in ((4, 8), (9, 48), (128, 256)):
        yield "sample", partial(sample, band)
    for dim, target in ((4, 3), (32, 5), (128, 20)):
        for name, discount in (("KnownMean", None), ("NormalWishart", None), ("KnownMean", 0.998)):
            yield f"sequential {name}", partial(sequential, name, dim, target, discount)
    yield "sequential KnownPrecision", partial(sequential, "KnownPrecision", 4, 3, None)


def _shape(x):
    return "x".join(map(str, jnp.shape(x)))
