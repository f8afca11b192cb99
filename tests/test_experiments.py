"""Run each experiment's quick mode, and check what it claims."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from matplotlib import pyplot as plt
from PIL import Image
from scipy import stats

from experiments import changepoints, classifier, common, demo, mixture, risk, textbook, var

pytestmark = pytest.mark.optimized


@pytest.fixture(autouse=True)
def _figures_in_a_scratch_folder(tmp_path, monkeypatch):
    plt.switch_backend("agg")
    monkeypatch.chdir(tmp_path)
    yield
    for path in Path("figures").glob("*"):
        with Image.open(path) as image:
            assert np.std(image.convert("L")) > 0


def figures():
    return sorted(path.name for path in Path("figures").iterdir())


def test_demo_prints_two_reports_that_pass(capsys):
    first, second, table = demo.main(quick=True)
    assert first.passed and second.passed
    assert capsys.readouterr().out.count("PASSED") == 2
    assert table.score["posterior predictive"] > table.score["independent Gaussians"]
    assert figures() == ["demo.png", "demo_stocks.png"]


@pytest.mark.parametrize("verdicts", [(True, False), (False, True)])
def test_demo_exits_with_an_error_if_a_report_fails(verdicts, monkeypatch):
    first, second = (SimpleNamespace(passed=passed) for passed in verdicts)
    monkeypatch.setattr(demo, "textbook", lambda key: first)
    monkeypatch.setattr(demo, "stocks", lambda key, names: (second, None))
    with pytest.raises(SystemExit, match="did not pass"):
        demo.main()


@pytest.mark.slow
def test_textbook_predictives_beat_plug_ins_and_approach_the_truth():
    table = textbook.main(quick=True)
    few, many = table.xs(5, level="N"), table.xs(50, level="N")
    assert (few.gain > 2 * few["gain se"]).all()
    best = -stats.multivariate_normal(cov=textbook.COVARIANCE).entropy()
    np.testing.assert_allclose(many.score, best, atol=0.1)
    assert figures() == ["textbook.gif"]


@pytest.mark.slow
def test_risk_tuned_models_beat_gaussian_and_weak_ones():
    table = risk.main(quick=True)
    assert np.isfinite(table).all(axis=None)
    monthly = table.score["20-day window"]
    assert monthly.idxmax() == "tuned prior, fitted tails"
    assert monthly["exact, prior by evidence"] > monthly["exact, weak prior"]
    assert table.score["daily filter"].iloc[-1] > monthly["Ledoit-Wolf, Gaussian"]
    assert figures() == ["risk.png"]


@pytest.mark.slow
def test_var_beats_least_squares():
    table = var.main(quick=True)
    assert table.gain["Minnesota, tuned"] > 2 * table["gain se"]["Minnesota, tuned"]
    assert figures() == ["var.png"]


def test_mixture_matches_scikit_learn_and_raises_its_bound():
    table, bounds = mixture.main(quick=True)
    errors = table.loc["jaxwishart, float32"]
    assert errors["means"] < 0.01  # of 255
    assert errors["covariances (relative)"] < 1e-3
    assert errors["responsibilities"] < 1e-3
    assert (np.diff(bounds) > 0).all()
    assert figures() == ["mixture.png"]


@pytest.mark.slow
def test_changepoints_are_found():
    table, delays = changepoints.main(quick=True)
    assert len(delays) == 3 and np.median(delays) < 30
    assert table.score["simulated"].idxmax() == "change points"
    assert figures() == ["changepoints.png"]


@pytest.mark.slow
def test_classifier_learns_through_the_head():
    table, losses = classifier.main(quick=True)
    assert stats.mannwhitneyu(losses[-100:], losses[:100], alternative="less").pvalue < 0.01
    head = table.loc[10, "Bayesian head"]
    assert head["accuracy"] > 0.5 and head["log-loss"] < np.log(classifier.WAYS)
    assert figures() == ["classifier.png"]


def test_comparisons_are_paired():
    table = common.compare({"a": [1, 5, 9], "b": [2, 6, 10]}, "a")
    np.testing.assert_allclose(table.loc["b"], [6, stats.sem([2, 6, 10]), 1, 0])
