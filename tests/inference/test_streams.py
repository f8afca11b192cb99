"""Summaries, windows and row scores, each against `update` on the equivalent rows."""

import jax
import numpy as np
import pytest

import jaxwishart as jw
from tests.support import MODELS, assert_close, case, take

pytestmark = pytest.mark.usefixtures("strict")


@pytest.fixture(params=MODELS)
def example(request, rng, x64):
    return case(request.param, rng, rows=150)


def posterior_at(example, weights, **options):
    return example(jw.update, weights=np.asarray(weights, float), **options)


def test_merged_parts_stand_for_the_rows(example):
    empty, one, few, rest = (
        example.summary(weights=(np.arange(150) >= a) & (np.arange(150) < b))
        for a, b in ((0, 0), (0, 1), (1, 3), (3, 150))
    )
    for merged in (
        jw.merge(empty, one, few, rest),
        jw.merge(jw.merge(rest, empty), jw.merge(few, one)),
    ):
        assert merged.count == 150
        assert_close((merged.mean, merged.scatter), (example.x.mean(0), 149 * np.cov(example.x.T)))
        assert_close(jw.update(example.prior, merged), posterior_at(example, np.ones(150)))
    assert_close(jw.Summary(**vars(merged)), merged, 0)


def test_downdate_and_forget_reweigh_the_rows(example):
    posterior = posterior_at(example, np.ones(150))
    assert_close(
        example(jw.downdate, slice(9), posterior), posterior_at(example, np.arange(150) >= 9)
    )
    for factor in (0.0, 0.3, 0.9, 1.0):
        expected = posterior_at(example, np.full(150, factor))
        assert_close(jw.forget(posterior, example.prior, factor), expected)


def test_leave_one_out(example):
    example.x[7] *= 1e5  # dominates the scatter
    scores = example(jw.leave_one_out)
    for row in (0, 7, 149):
        assert_close(scores[row], example.score(posterior_at(example, np.arange(150) != row), row))


@pytest.mark.parametrize("df", [6.0, 1e7])
def test_leave_one_out_in_float32_when_every_row_dominates(rng, df):
    x = rng.normal(size=(3, 5)).astype(np.float32)

    def prior(dtype):
        precision = jw.Wishart(df=df, inverse_scale=np.eye(5, dtype=dtype) * (df - 5.9999))
        return jw.NormalWishart(mean=np.zeros(5, dtype), mean_count=1e-4, precision=precision)

    scores = jw.leave_one_out(prior(np.float32), x)
    with jax.enable_x64(True):
        others = jw.update(prior(np.float64), x, weights=1 - np.eye(3))
        assert_close(scores, jw.predictive(others).log_prob(x), 1e-4)


def check_sequence(example, discount):
    posterior, scores = example(jw.sequential_update, discount=discount)
    count = len(example.x)

    def before(t):
        ages = t - 1 - np.arange(count)
        return posterior_at(example, np.where(ages >= 0, discount ** np.maximum(ages, 0), 0))

    assert_close(posterior, before(count))
    for t in (0, 1, 2, 63, 64, 128, count - 1):
        assert_close(scores[t], example.score(before(t), t))


@pytest.mark.parametrize("discount", [1.0, 0.97, 0.3, 0.0])
def test_sequential_update(example, discount):
    example.x[70] *= 1e3  # makes its block ill conditioned
    check_sequence(example, discount)


@pytest.mark.parametrize("discount", [1.0, 0.97])
def test_sequential_update_of_wide_rows(x64, rng, discount):
    check_sequence(case("MatrixNormalWishart", rng, dim=70, rows=150), discount)


@pytest.mark.parametrize("name", ["NormalWishart", "KnownPrecision"])
@pytest.mark.slow
def test_resumed_streams_with_a_batch_of_discounts(x64, rng, name):
    example, discount = case(name, rng, rows=40), np.array([1.0, 0.9])
    middle = jw.update(
        example.prior, example.x[:20], weights=discount[:, None] ** np.arange(20)[::-1]
    )
    posterior, scores = example(
        jw.sequential_update, slice(20, None), discount=discount, resume=middle
    )
    for k in range(2):
        weights = discount[k] ** np.arange(40)[::-1]
        assert_close(take(posterior, k), posterior_at(example, weights))
        assert_close(scores[k, -1], example.score(posterior_at(example, [*weights[1:], 0]), 39))


@pytest.mark.parametrize("name", MODELS)
def test_an_outlier_leaves_the_window_rightly_or_with_an_error(rng, name):
    example = case(name, rng, rows=40)
    expected, outcomes = example(jw.update, weights=np.arange(40) > 0), set()
    for size in np.geomspace(1, 1e9, 28):
        example.x[0] = size * rng.normal(size=3)
        try:
            posterior = example(jw.update, weights=np.arange(40) >= 0)
            result = example(jw.downdate, 0, posterior)
        except ValueError as error:
            assert "rounding has destroyed" in str(error) or "cannot be held" in str(error)
            outcomes.add("error")
        else:
            assert_close(result, expected, 2e-3)
            outcomes.add("right")
    assert outcomes == {"right", "error"}


def test_chunks_of_any_length_compile_once(x64, rng, tmp_path, caplog):
    rows = np.memmap(tmp_path / "rows", float, "w+", shape=(800_000, 3))
    rows[:] = rng.normal(size=rows.shape) + 1e6
    jw.summarize_chunks([rows])
    with jax.log_compiles():
        summary = jw.summarize_chunks(
            np.split(rows, np.sort([0, *rng.integers(len(rows), size=50)]))
        )
    assert "Compiling" not in caplog.text
    assert summary.count == len(rows)
    assert_close(summary.scatter, np.cov(rows.T, bias=True) * len(rows))


def test_chunks_as_dicts(x64, rng, capsys):
    example, weights = case("MatrixNormalWishart", rng, rows=150), rng.uniform(size=150)
    parts = slice(100), slice(100, 150)
    chunks = ({"x": example.x[s], "weights": weights[s], **take(example.inputs, s)} for s in parts)
    summary = jw.summarize_chunks(chunks, progress=True)
    assert_close(jw.update(example.prior, summary), posterior_at(example, weights))
    assert "2chunk" in capsys.readouterr().err


def test_a_bad_chunk_is_named(rng):
    chunks = [rng.normal(size=(n, 3)) for n in (10, 900_000, 30)]
    chunks[1][800_004, 1] = np.nan
    with pytest.raises(ValueError, match=r"chunk 1: x holds NaN.* row 800004\b"):
        jw.summarize_chunks(chunks)
    with pytest.raises(ValueError, match=r"chunk 1: x must have 3 columns"):
        jw.summarize_chunks([chunks[0], np.ones((4, 2))])
    with pytest.raises(ValueError, match="empty"):
        jw.summarize_chunks([])


def test_a_few_offset_rows_among_padding_in_float32(rng):
    """Their scatter is singular, and the rounding of their mean outweighs what is left of it."""
    weights = np.arange(500) % 63 == 0
    for _ in range(30):
        x = (rng.normal(size=(500, 11)) + 1000 * rng.normal(size=11)).astype(np.float32)
        assert_close(jw.summarize(x, weights=weights).scatter, 7 * np.cov(x[weights].T), 1e-5)
