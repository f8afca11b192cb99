"""Concrete bad input raises with its cause; traced bad input spoils its own batch element."""

import datetime

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import jaxwishart as jw
from tests.support import assert_close, case, spd

EYE, ZERO = np.eye(3), np.zeros(3)
X = np.random.default_rng(1).normal(size=(20, 3))
INDEFINITE, ASYMMETRIC = EYE - 2, np.triu(EYE + 0.3)


def wishart():
    return jw.Wishart(df=4, scale=EYE)


def prior():
    return jw.KnownMean(mean=ZERO, precision=wishart())


def regression():
    return jw.MatrixNormalWishart(coef=EYE[:2], coef_precision=np.eye(2), precision=wishart())


def student(df=4):
    return jw.StudentT(df=df, loc=ZERO, scale=EYE)


def holding(value, *rows, x=X):
    x = x.copy()
    x[list(rows), ...] = value
    return x


ERRORS = {
    "df must be .* greater than D - 1 = 2 .*, got 2": lambda: jw.Wishart(df=2, scale=EYE),
    r"got 1 \(at batch index \[1\]\)": lambda: jw.InverseWishart(df=[5, 1], scale=EYE),
    "scale is not positive definite": lambda: jw.Wishart(df=4, scale=INDEFINITE),
    "scale is not symmetric": lambda: jw.Wishart(df=4, scale=ASYMMETRIC),
    "scale holds NaN": lambda: jw.Wishart(df=4, scale=EYE * np.nan),
    "not lower triangular": lambda: jw.Wishart(df=4, inverse_scale_tril=ASYMMETRIC),
    "positive diagonal": lambda: jw.StudentT(df=4, loc=ZERO, scale_tril=-EYE),
    "scale must be square": lambda: jw.Wishart(df=4, scale=ZERO),
    "exactly one of .* got none": lambda: jw.Wishart(df=4),
    "got scale and inverse_scale": lambda: jw.Wishart(df=4, scale=EYE, inverse_scale=EYE),
    "df must be positive": lambda: student(0),
    r"mean must have shape \(..., 3\)": lambda: jw.KnownMean(mean=[0.0], precision=wishart()),
    "precision must be a Wishart": lambda: jw.KnownMean(mean=ZERO, precision=EYE),
    "mean_count must be positive": lambda: jw.NormalWishart(
        mean=ZERO, mean_count=0, precision=wishart()
    ),
    "mean_precision is not positive": lambda: jw.KnownPrecision(
        mean=ZERO, mean_precision=-EYE, precision=EYE
    ),
    "prior must be a KnownMean": lambda: jw.update(wishart(), X),
    r"x holds NaN or inf .* rows 3, 7\. Drop": lambda: jw.update(prior(), holding(np.nan, 3, 7)),
    r"row 2\.": lambda: jw.log_marginal_likelihood(prior(), holding(np.inf, 2)),
    r"row 4\.": lambda: jw.summarize(holding(np.nan, 4)),
    r"value holds NaN .* row 5\.": lambda: student().log_prob(holding(np.nan, 5)),
    "weights must be .* got -1 in row 6": lambda: jw.update(
        prior(), X, weights=holding(-1, 6, x=np.ones(20))
    ),
    "pass weights.T": lambda: jw.update(prior(), X, weights=np.ones((20, 2))),
    "x must have 3 columns": lambda: jw.update(prior(), X[:, :1]),
    r"x.reshape\(-1, 3\)": lambda: jw.update(prior(), X.ravel()),
    "transposed": lambda: jw.update(prior(), X.T),
    "value must have 3 columns": lambda: student().log_prob([1.0]),
    "complex": lambda: jw.update(prior(), X + 1j),
    "text": lambda: jw.update(prior(), [["1", "2", "3"]]),
    "ragged": lambda: jw.update(prior(), [X, X[:2]]),
    "do not broadcast": lambda: jw.update(prior(), [X, X], weights=np.ones((3, 20))),
    "KnownMean takes no inputs": lambda: jw.update(prior(), X, inputs=X),
    "MatrixNormalWishart needs inputs": lambda: jw.predictive(regression()),
    "but inputs has 5": lambda: jw.update(regression(), X, inputs=X[:5, :2]),
    "already holds": lambda: jw.update(prior(), jw.summarize(X), weights=np.ones(20)),
    "needs the rows": lambda: jw.leave_one_out(prior(), jw.summarize(X)),
    "same dimensions": lambda: jw.merge(jw.summarize(X), jw.summarize(X[:, :2])),
    "must be a Wishart like p": lambda: jw.kl_divergence(wishart(), wishart().inverse()),
    "removes more than": lambda: jw.downdate(prior(), X),
    "factor must be between 0 and 1": lambda: jw.forget(prior(), prior(), 1.5),
    "discount must be between": lambda: jw.sequential_update(prior(), X[:0], discount=-0.1),
    "at least one row": lambda: jw.NormalWishart.from_data(X[:0]),
    "must have the keys": lambda: prior().log_prob({"covariance": EYE}),
    "distinct coordinates": lambda: student().marginal([0, 3]),
    "independent rows": lambda: student().affine([[1, 2, 3], [2, 4, 6]]),
    "above 2": lambda: student().with_df(2),
    "probability must be between": lambda: student().radius(95),
    "cannot be held in float32": lambda: jw.update(prior(), X * 1e30),
    "prior holds NaN": lambda: jw.update(jax.jit(jw.update)(prior(), holding(np.nan, 0)), X),
}


@pytest.mark.parametrize("message", ERRORS)
def test_the_error_names_the_cause(message):
    with pytest.raises((ValueError, TypeError), match=message):
        ERRORS[message]()


LONG = np.tile(X, (10, 1))
TRACED = {
    "df": (lambda v: jw.Wishart(df=v, scale=EYE).log_prob(EYE), 4.0, 2.0),
    "indefinite": (lambda v: jw.Wishart(df=4, scale=v).mean().sum(), EYE, INDEFINITE),
    "asymmetric": (lambda v: jw.StudentT(df=4, loc=ZERO, scale=v).log_prob(X[0]), EYE, ASYMMETRIC),
    "row": (lambda v: jw.log_marginal_likelihood(prior(), v), X, holding(np.inf, 3)),
    "weight": (lambda v: jw.update(prior(), X, weights=v).precision.df, 1.0, -0.01),
    "weight of many": (lambda v: jw.log_marginal_likelihood(prior(), LONG, weights=v), 1.0, -1e-4),
    "downdate": (lambda v: jw.downdate(prior(), v).precision.mean().sum(), X[0] / 9, X[0] * 9),
}


@pytest.mark.parametrize("name", TRACED)
def test_traced_bad_input_spoils_its_own_element(name):
    function, good, bad = TRACED[name]
    values, gradients = jax.jit(jax.vmap(jax.value_and_grad(function)))(jnp.array([good, bad]))
    assert np.isfinite(values[0]) and np.isfinite(gradients[0]).all()
    assert np.isnan(values[1]) and np.isnan(gradients[1]).all()


def test_matrices_outside_the_support(rng):
    rounded = jnp.linalg.inv(spd(rng, 10, (200,)))
    assert np.isfinite(jw.Wishart(df=12, scale=np.eye(10)).log_prob(rounded)).all()
    for distribution in (wishart(), wishart().inverse()):
        assert (distribution.log_prob([INDEFINITE, ASYMMETRIC, 0 * EYE]) == -np.inf).all()
    assert prior().log_prob({"precision": INDEFINITE}) == -np.inf


COUNTS = (X * 1e5).astype(np.int64)
DATED = {"day": [datetime.datetime(2020, 1, 1)], "a": [1.0], "b": [2.0]}
FORMS = {
    "list": COUNTS.tolist(),
    "int32": jnp.asarray(COUNTS, jnp.int32),
    "int64": COUNTS,
    "big endian": COUNTS.astype(">f8"),
    "objects": COUNTS.astype(object),
    "pandas": pd.DataFrame(COUNTS, index=pd.date_range("2020", periods=20)),
    "nullable": pd.DataFrame(COUNTS).astype({0: "Int64", 1: "Float64"}),
}


@pytest.mark.parametrize("form", FORMS)
def test_data_as_users_hold_it(form):
    assert_close(jw.update(prior(), FORMS[form]), jw.update(prior(), COUNTS.astype(float)), 1e-6)


def test_frames_that_need_a_remedy():
    prices = pd.DataFrame(np.exp(X)).astype("Float64")
    gap = np.ma.masked_array(X, holding(1, 0, x=0 * X))
    for missing in (prices.pct_change(), gap):
        with pytest.raises(ValueError, match=r"row 0\. Drop them \(dropna"):
            jw.update(prior(), missing)
    with pytest.raises(TypeError, match="not real numbers: 'day'"):
        jw.update(prior(), pd.DataFrame(DATED))


def test_polars_frames():
    pl = pytest.importorskip("polars")
    assert_close(jw.update(prior(), pl.DataFrame(COUNTS)), jw.update(prior(), COUNTS), 0)
    with pytest.raises(ValueError, match=r"row 0\. Drop"):
        jw.update(prior(), pl.DataFrame(X).shift())
    with pytest.raises(TypeError, match="not real numbers: 'day'"):
        jw.update(prior(), pl.DataFrame(DATED))


def test_large_integers_do_not_wrap():
    assert_close(jw.summarize(np.array([[2**40], [3 * 2**40]])).mean, np.array([2.0**41]), 1e-6)


def test_a_flat_array_is_a_column_when_there_is_one(rng):
    model, x, _ = case("NormalWishart", rng, dim=1)
    assert_close(jw.update(model, pd.Series(x[:, 0])), jw.update(model, x), 0)
    assert jw.predictive(model).log_prob(x[:, 0]).shape == (20,)


def test_results_have_the_type_of_their_inputs(x64):
    precision = jw.Wishart(df=4, scale=EYE.astype(np.float32))
    narrow = jw.KnownMean(mean=[0, 0, 0], precision=precision)
    assert {leaf.dtype.name for leaf in jax.tree.leaves(jw.update(narrow, X))} == {"float32"}
    assert jw.log_marginal_likelihood(narrow, X.astype(np.float32)).dtype == np.float32
    assert jw.Wishart(df=4, scale=np.eye(3, dtype=int)).dtype == np.float64
