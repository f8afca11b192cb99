"""Errors of the updates. `model` names one of the Wishart models, or is "textbook"."""

import jax
import jax.numpy as jnp
import numpy as np

import jaxwishart as jw
from experiments.accuracy import reference as ref
from experiments.accuracy.problems import (
    Problem,
    covariance,
    draw,
    error,
    matrix_error,
    textbook_student,
)

DIM = 4


class Solver:
    """A problem, with the answers of this library or of the textbook's known-mean formula."""

    def __init__(self, model, dtype, x, df, inverse_scale, **prior):
        self.ours = model != "textbook"
        self.problem = Problem(
            model if self.ours else "KnownMean", dtype, x, df, inverse_scale, **prior
        )

    def evidence_error(self, floor=None):
        value = self.problem.evidence() if self.ours else self.problem.textbook()[2]
        return error(value, self.problem.exact().evidence, floor)

    def tril(self):
        p = self.problem
        return p.posterior().precision.inverse_scale_tril if self.ours else p.textbook()[1]

    def scale_error(self, tril):
        return matrix_error(tril, self.problem.exact().inverse_scale)

    def predictive_error(self, floor=None):
        """At the last row, given the others."""
        p, before = self.problem, slice(-1)
        if self.ours:
            value = jw.predictive(p.posterior(before), **p.inputs(-1)).log_prob(p.x[-1])
        else:
            df, tril, _ = p.textbook(before)
            df -= len(tril) - 1
            value = textbook_student(df, tril @ tril.T / df, p.x[-1] - p.coef[0])
        return error(value, p.exact(before).log_predictive(p.u[-1], p.x[-1]), floor)

    def row_by_row(self, step, start):
        p = self.problem
        rows = p.x[:, None], jax.tree.map(lambda u: u[:, None], p.inputs())
        return jax.lax.scan(lambda carry, row: (step(carry, *row), None), start, rows)[0]

    def running_sum(self):
        """The textbook's stream: add each row's outer product."""
        total = self.row_by_row(lambda total, x, _: total + x.T @ x, self.problem.inverse_scale)
        return jnp.linalg.cholesky(total)


def _ordinary(model, rng, dtype, rows, dim=DIM):
    return Solver(model, dtype, 3 * draw(rng, rows, dim) + 1, dim + 2, covariance(rng, dim))


def evidence_many_rows(model, rng, dtype):
    yield _ordinary(model, rng, dtype, 10**6).evidence_error(floor=0)


def evidence_strong_prior(model, rng, dtype):
    for df, offset in ((1e4, 0), (1e6, 0), (1e8, 0), (1e8, 3)):
        x = draw(rng, 60, DIM) + offset
        yield Solver(model, dtype, x, df, df * covariance(rng, DIM)).evidence_error()


def offset_data(model, rng, dtype):
    for rows in (60, 5000):
        x = draw(rng, rows, DIM) + 1e6
        solver = Solver(model, dtype, x, DIM + 2, covariance(rng, DIM), mean=1e6)
        if solver.ours:
            yield solver.scale_error(solver.tril())
            continue
        x, mean = jnp.asarray(solver.problem.x), solver.problem.coef[0]
        cross = jnp.outer(x.sum(0), mean)
        raw = x.T @ x - cross - cross.T + rows * jnp.outer(mean, mean)
        yield solver.scale_error(jnp.linalg.cholesky(solver.problem.inverse_scale + raw))


def _log_det_errors(model, rng, dtype, condition):
    for rows in (60, 60, 400, 400):
        x, prior = draw(rng, rows, DIM, condition), covariance(rng, DIM) / condition
        solver = Solver(model, dtype, x, DIM + 2, prior)
        log_det = 2 * np.log(np.diag(solver.tril()).astype(float)).sum()
        yield error(log_det, ref.log_det(solver.problem.exact().inverse_scale))


def condition_1e8(model, rng, dtype):
    return _log_det_errors(model, rng, dtype, 1e8)


def condition_1e12(model, rng, dtype):
    return _log_det_errors(model, rng, dtype, 1e12)


def singular_scatter(model, rng, dtype):
    few, repeated = draw(rng, 3, DIM), draw(rng, 401, DIM)
    repeated[:, 2] = repeated[:, 0]
    for x in (few, repeated[:61], repeated):
        yield Solver(model, dtype, x, DIM + 2, 1e-6 * covariance(rng, DIM)).predictive_error()


def scaled_columns(model, rng, dtype):
    units = np.array([1e15, 1e-15, 1.0, 1e7])
    for rows in (61, 401):
        x, prior = draw(rng, rows, DIM) * units, covariance(rng, DIM) * np.outer(units, units)
        solver = Solver(model, dtype, x, DIM + 2, prior)
        yield from (solver.predictive_error(floor=1), solver.scale_error(solver.tril()))


def merged_rows(model, rng, dtype, rows=2 * 10**7):
    solver = _ordinary(model, rng, dtype, rows, dim=2)
    p = solver.problem
    if not solver.ours:
        yield solver.scale_error(solver.running_sum())
        return
    empty = jw.summarize(p.x[:0], **p.inputs(slice(0)))
    summary = solver.row_by_row(lambda s, x, inputs: jw.merge(s, jw.summarize(x, **inputs)), empty)
    yield abs(float(summary.count) / rows - 1)
    yield solver.scale_error(jw.update(p.prior, summary).precision.inverse_scale_tril)


def sequential_rows(model, rng, dtype):
    solver = _ordinary(model, rng, dtype, 10**6)
    p = solver.problem
    if solver.ours:
        posterior, _ = jw.sequential_update(p.prior, p.x, **p.inputs())
    yield solver.scale_error(
        posterior.precision.inverse_scale_tril if solver.ours else solver.running_sum()
    )


def single_updates(model, rng, dtype):
    solver = _ordinary(model, rng, dtype, 10**5)
    if solver.ours:
        step = lambda prior, x, inputs: jw.update(prior, x, **inputs)  # noqa: E731
        posterior = solver.row_by_row(step, solver.problem.prior)
    yield solver.scale_error(
        posterior.precision.inverse_scale_tril if solver.ours else solver.running_sum()
    )
