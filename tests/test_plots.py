"""Each test reads back what was drawn, and compares it with SciPy or with counted draws."""

import importlib
import sys

import jax
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot as plt
from matplotlib.path import Path
from scipy import stats

import jaxwishart as jw
from jaxwishart import mcmc, plots

KEY = jax.random.key(0)
NAMES = ["a", "b", "c"]
MEAN = np.array([1.0, -20.0, 300.0])
SPREAD = np.array([0.1, 2.0, 30.0])
SCALE = np.array([[1, 0.6, -0.3], [0.6, 1, 0.2], [-0.3, 0.2, 1]]) * np.outer(SPREAD, SPREAD)
COEF = np.array([MEAN, -2 * MEAN])
COEF_PRECISION = np.array([[2.0, 1.0], [1.0, 5.0]])
DF = 9.0


@pytest.fixture(autouse=True)
def _no_windows():
    plt.switch_backend("agg")
    yield
    plt.close("all")


def wishart(df=DF):
    return jw.Wishart(df=df, inverse_scale=SCALE)


def normal_wishart():
    return jw.NormalWishart(mean=MEAN, mean_count=4, precision=wishart())


def known_precision():
    precision = np.linalg.inv(SCALE)
    return jw.KnownPrecision(mean=MEAN, mean_precision=4 * precision, precision=precision)


def regression():
    return jw.MatrixNormalWishart(coef=COEF, coef_precision=COEF_PRECISION, precision=wishart())


def curves(line):
    points = line.get_xydata()
    return [part[:-1] for part in np.split(points, 1 + np.flatnonzero(np.isnan(points[:, 0])))[:-1]]


@pytest.mark.parametrize("df", [1, 5, np.inf])
def test_regions_hold_their_probability(df, rng):
    x = stats.multivariate_t(MEAN, SCALE, df).rvs(20_000, rng)
    frame = pd.DataFrame(x, columns=NAMES)
    t = jw.StudentT(df=df, loc=MEAN, scale=SCALE)
    ax = plots.predictive_regions(t, frame, coordinates=["c", 0], probabilities=[0.9, 0.3])
    inside = [Path(curve).contains_points(x[:, [2, 0]]).mean() for curve in curves(ax.lines[0])]
    np.testing.assert_allclose(inside, [0.3, 0.9], atol=0.013)  # 4 standard errors
    np.testing.assert_allclose(ax.collections[0].get_offsets(), x[:, [2, 0]])
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("c", "a")


def test_one_coordinate_gives_the_density_and_its_interval():
    t = jw.StudentT(df=5, loc=MEAN, scale=SCALE)
    ax = plots.predictive_regions(t, [MEAN, MEAN * np.nan], coordinates=1, probabilities=0.8)
    exact = stats.t(5, MEAN[1], SPREAD[1])
    (curve,) = curves(ax.lines[0])
    np.testing.assert_allclose(curve[:, 1], exact.pdf(curve[:, 0]), rtol=1e-5)
    shaded = ax.patches[-1].get_xy()[:, 0]
    np.testing.assert_allclose([shaded.min(), shaded.max()], exact.interval(0.8), rtol=1e-5)


def test_layers_share_axes_names_and_legend():
    ax = plt.subplots()[1]
    assert plots.predictive_regions(normal_wishart(), labels=NAMES, ax=ax, label="one") is ax
    batch = jw.StudentT(df=5, loc=COEF, scale=SCALE)
    plots.predictive_regions(batch, probabilities=0.5, fill=False, ax=ax, label="two")
    centres = [curve[:-1].mean(0) for curve in curves(ax.lines[1])]
    np.testing.assert_allclose(centres, COEF[:, :2], rtol=1e-5)
    assert ax.get_legend_handles_labels()[1] == ["one", "two"]
    assert ax.get_xlabel() == "a"


@pytest.mark.parametrize(
    ("model", "mean", "covariance", "mean_count"),
    [
        (normal_wishart, MEAN, SCALE / (DF - 4), 4),
        (known_precision, MEAN, SCALE, 4),
        (regression, 0 * MEAN, SCALE / (DF - 4), np.inf),
    ],
)
def test_sampled_ellipses_follow_the_posterior(model, mean, covariance, mean_count):
    ax = plots.posterior_ellipses(KEY, model(), coordinates=[1, 2], num_draws=4000)
    points = np.array(ax.collections[0].get_segments())[:, :-1]
    centres = points.mean(1)
    offsets = (points - centres[:, None]).reshape(-1, 2) / SPREAD[1:]
    expected = covariance[1:, 1:] / np.outer(SPREAD[1:], SPREAD[1:])
    # Points evenly around an ellipse of radius r have r^2 / 2 times its matrix for a covariance.
    drawn = np.cov(offsets.T) * 2 / stats.chi2(2).ppf(0.95)
    np.testing.assert_allclose(drawn, expected, atol=0.06 * expected.max())
    about = (centres - mean[1:]) / SPREAD[1:]
    moments = about.T @ about / len(about)
    np.testing.assert_allclose(moments, expected / mean_count, atol=0.03 * expected.max())


def test_one_column_needs_no_choice_of_coordinates():
    model = jw.KnownMean(mean=[2.0], precision=jw.Wishart(df=5, scale=[[1.0]]))
    ax = plots.posterior_ellipses(KEY, model, [1.0, 2.0, 4.0], num_draws=3, labels="height")
    areas = [np.trapezoid(c[:, 1], c[:, 0]) for c in ax.collections[0].get_segments()]
    np.testing.assert_allclose(areas, [1, 1, 1], atol=0.01)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("height", "density")


@pytest.mark.parametrize("partial", [False, True])
def test_correlations_match_scipy(partial, rng):
    matrices = stats.wishart(DF, np.linalg.inv(SCALE)).rvs(40_000, rng)
    matrices = matrices if partial else np.linalg.inv(matrices)
    values = (-1) ** partial * matrices[:, 0, 2] / np.sqrt(matrices[:, 0, 0] * matrices[:, 2, 2])
    options = {"coordinates": ["c", "a"], "labels": NAMES, "probability": 0.8}
    ax = plots.correlations(KEY, normal_wishart(), partial=partial, **options)
    median, _, (bars,) = ax.containers[0]
    low, high = bars.get_segments()[0][:, 0]
    below = [(values < end).mean() for end in (low, median.get_xdata()[0], high)]
    np.testing.assert_allclose(below, [0.1, 0.5, 0.9], atol=0.033)  # 4 standard errors
    assert [label.get_text() for label in ax.get_yticklabels()] == ["c, a"]


def assert_density_fits(ax):
    """The areas under the histogram and under the curve agree at every edge."""
    heights, edges, _ = ax.patches[0].get_data()
    x, density = ax.lines[0].get_data()
    step = x[1] - x[0]
    exact = np.interp(edges[1:], x + step / 2, np.cumsum(density) * step)
    np.testing.assert_allclose(np.cumsum(heights * np.diff(edges)), exact, atol=0.01)
    assert exact[-1] > 0.99


@pytest.mark.parametrize("df", [3, DF, 1e5])
@pytest.mark.parametrize("index", [(1, 1), (0, 1), (2, 0)])
def test_precision_marginals_match_scipy(df, index, rng):
    draws = stats.wishart(df, np.linalg.inv(SCALE)).rvs((4, 10_000), rng)
    model = jw.KnownMean(mean=MEAN, precision=wishart(df))
    assert_density_fits(plots.marginal(model, {"precision": draws}, index=index))


@pytest.mark.parametrize(
    ("model", "name", "index", "title"),
    [
        (normal_wishart, "mean", "c", "mean[c]"),
        (known_precision, "mean", 1, "mean[b]"),
        (regression, "coef", (1, "c"), "coef[input 1, c]"),
    ],
)
def test_location_marginals_match_scipy(model, name, index, title, rng):
    covariances = (
        SCALE if model is known_precision else stats.invwishart(DF, SCALE).rvs(40_000, rng)
    )
    noise = rng.normal(size=(40_000, 2, 3)) @ np.linalg.cholesky(covariances).mT
    coef = COEF + np.linalg.cholesky(np.linalg.inv(COEF_PRECISION)) @ noise
    draws = {"mean": MEAN + noise[:, 0] / 2, "coef": coef}
    ax = plots.marginal(model(), draws, name, index, labels=NAMES)
    assert_density_fits(ax)
    assert ax.get_xlabel() == title


def test_draws_from_the_wrong_place_stay_in_view(rng):
    ax = plots.marginal(known_precision(), {"mean": MEAN + 5 + rng.normal(0, 0.05, (500, 3))})
    low, high = ax.get_xlim()
    assert low < MEAN[0] < MEAN[0] + 5 < high


def calibration(ranks):
    return mcmc.Calibration(ranks=ranks, num_draws=20, tests=[], num_invalid=0)


def test_ranks_leave_the_band_only_when_not_uniform():
    uniform = np.arange(21 * 30) % 21
    ranks = calibration({"mean": np.stack([uniform, uniform // 2], 1)})
    for index, inside in [(0, True), (1, False)]:
        band, bars = plots.calibration_ranks(ranks, "mean", index, bins=8).patches
        high, _, low = band.get_data()
        heights = bars.get_data().values
        assert ((low <= heights) & (heights <= high)).all() == inside
        assert np.allclose(heights, 1) == inside  # although 8 bars split 21 ranks unevenly


def test_surface_marks_the_peak_and_draws_its_contours():
    def objective(a, b):
        return -(jax.numpy.log(a / 10) ** 2) - (b - 1) ** 2 + 0 * jax.numpy.sqrt(b + 2)

    grids = np.geomspace(0.1, 1000, 81), np.linspace(-3, 4, 71)
    ax = plots.tuning_surface(objective, *grids, labels=["a", "b"], drops=[1, 4])
    np.testing.assert_allclose(ax.lines[0].get_xydata(), [[10, 1]])
    assert (ax.get_xscale(), ax.get_yscale()) == ("log", "linear")
    a, b = ax.collections[0].get_paths()[0].vertices.T
    assert np.hypot(np.log(a / 10), b - 1).max() == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: plots.predictive_regions(m.precision), "a StudentT or a model"),
        (lambda m: plots.predictive_regions(m, np.ones((5, 2))), "must have 3 columns"),
        (lambda m: plots.predictive_regions(m, coordinates=[0, 3]), "no coordinate 3"),
        (lambda m: plots.predictive_regions(m, coordinates=[2, -1]), "distinct"),
        (lambda m: plots.predictive_regions(m, coordinates=[0, 1, 2]), "one or two"),
        (lambda m: plots.predictive_regions(m, labels=["a", "b"]), "all 3 columns"),
        (lambda m: plots.predictive_regions(m, probabilities=95), "below 1"),
        (lambda m: plots.posterior_ellipses(KEY, m, num_draws=0), "num_draws"),
        (lambda m: plots.marginal(jax.tree.map(lambda x: np.stack([x, x]), m), {}), "one model"),
        (lambda m: plots.correlations(KEY, known_precision()), "unknown precision"),
        (lambda m: plots.correlations(KEY, m, coordinates=0), "two coordinates"),
        (lambda m: plots.marginal(m, {"mean": MEAN}), "one of the unknowns"),
        (lambda m: plots.marginal(m, {"mean": MEAN}, "mean", (0, 1)), "length 1"),
        (lambda m: plots.marginal(m, {"mean": MEAN[:2]}, "mean"), "must have shape"),
        (lambda m: plots.marginal(m, {"mean": MEAN * np.nan}, "mean"), "NaN"),
        (lambda m: plots.calibration_ranks(np.arange(3)), "mcmc.calibrate"),
        (lambda m: plots.calibration_ranks(calibration({}), "mean"), "name must be one of"),
        (lambda m: plots.tuning_surface(lambda a, b: a, [2, 1], [1, 2]), "increasing"),
        (lambda m: plots.tuning_surface(lambda a, b: a * np.nan, [1, 2], [1, 2]), "whole grid"),
    ],
)
def test_bad_input_is_explained_before_a_figure_opens(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(normal_wishart())
    assert not plt.get_fignums()


def test_missing_matplotlib_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    monkeypatch.delitem(sys.modules, "jaxwishart.plots")
    with pytest.raises(ImportError, match=r"jaxwishart\[plot\]"):
        importlib.import_module("jaxwishart.plots")
