"""The numbers in a model's figures equal its scores, and no legend covers data."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.legend import Legend
from sklearn.metrics import roc_auc_score

from takeover.analysis.figures.outcomes import plot_act_trajectories, plot_takeover_times
from takeover.analysis.figures.predictions import plot_performance, plot_robustness, plot_roc_and_calibration
from takeover.analysis.figures.roc import compute_calibration_bins, compute_roc_curve
from takeover.analysis.figures.style import use_journal_style
from takeover.models.data.dataset import Task
from takeover.models.evaluation.metrics import OutOfFoldPredictions, compute_scores

CLASSES = ("none", "0_back", "2_back")


def create_result(class_count):
    """Return three unequal folds whose models have different biases, with tied probabilities."""
    rng = np.random.default_rng(0)
    folds = np.repeat([1, 2, 3], [20, 40, 60])
    labels = rng.integers(class_count, size=len(folds))
    labels[folds == 1] %= 2
    logits = np.eye(class_count)[labels] + rng.normal(size=(len(folds), class_count)).round()
    logits[:, 0] += 3 * (folds - 2)
    probabilities = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
    participants = (np.arange(len(folds)) // 10).astype(str)
    predictions = OutOfFoldPredictions(participants, labels[:, None], probabilities.round(6), folds=folds)
    return Task(classes=CLASSES[:class_count]), predictions


def get_scores(task, predictions):
    return {score["metric"]: score["value"] for score in compute_scores(task, [predictions])}


def get_legend_texts(figure):
    """Return the legends' texts, and assert that each legend is within the figure and clear of every panel."""
    figure.draw_without_rendering()
    texts = []
    for legend in figure.findobj(Legend):
        box = legend.get_window_extent()
        assert all(figure.bbox.contains(*corner) for corner in box.corners())
        for axes in figure.axes:
            assert not any(box.overlaps(part.get_window_extent()) for part in (axes, axes.xaxis.label))
        texts += [text.get_text() for text in (legend.get_title(), *legend.get_texts()) if text.get_text()]
    return texts


@pytest.fixture(autouse=True)
def journal_style():
    with use_journal_style():
        yield


@pytest.mark.parametrize("class_count", [2, 3])
def test_areas_and_calibration_equal_the_scores(class_count):
    task, predictions = create_result(class_count)
    scores = get_scores(task, predictions)
    areas = [compute_roc_curve(predictions, index).area for index in range(class_count)]
    pooled_area = roc_auc_score(predictions.labels[:, 0] == 0, predictions.values[:, 0])
    assert abs(areas[0] - pooled_area) > 0.05
    assert np.mean(areas) == pytest.approx(scores["auc"])
    assert compute_calibration_bins(predictions).error == pytest.approx(scores["calibration_error"])


def test_class_without_examples_has_no_curve():
    _, predictions = create_result(3)
    assert compute_roc_curve(predictions.select_rows(predictions.folds == 1), 2) is None


def test_roc_figure_prints_the_scores():
    result = create_result(3)
    scores = get_scores(*result)
    figure = plot_roc_and_calibration({"ndrt": result}, is_synthetic=True)
    title, *entries = get_legend_texts(figure)
    assert title == f"AUC {scores['auc']:.2f}"
    assert [entry.split()[0] for entry in entries] == ["none", "0-back", "2-back"]
    assert figure.axes[1].get_title() == f"Calibration error {scores['calibration_error']:.2f}"


def test_performance_figure_has_its_legend_outside_the_panels():
    figure = plot_performance(dict.fromkeys(["tot", "ndrt"], create_result(3)), is_synthetic=False)
    assert len(get_legend_texts(figure)) == 1 + len(CLASSES)


def test_robustness_legend_has_the_learners_titles():
    scores = pd.DataFrame({"way": ["must", "majority_or_mean"], "distortion": "clean", "amount": 0, "value": 0.5})
    scores = scores.assign(task="drowsy", metric="balanced_accuracy", ci_low=0.4, ci_high=0.6)
    assert get_legend_texts(plot_robustness(scores, is_synthetic=False)) == ["MUST", "Majority or mean"]


def test_outcome_figures_explain_each_colour():
    trials = pd.DataFrame({"scenario": ["01_door", "02_deer"], "hazard_type": ["vehicle", "animal"], "trial": [1, 2]})
    trials = trials.assign(participant="P01", tot_s=1.0, tor_onset_s=0.0)
    frames = {("P01", 1): pd.DataFrame({"simulated_s": [0.0, 1.0], "act": [5.0, 4.0]})}
    hazards = ["Vehicle hazard", "Other hazard"]
    assert get_legend_texts(plot_act_trajectories(trials, frames, is_synthetic=False)) == [*hazards, "One trial"]
    figure = plot_takeover_times(trials, is_synthetic=False)
    assert get_legend_texts(figure) == [*hazards, "Median"]
    assert [label.get_text() for label in figure.axes[0].get_yticklabels()] == ["01 door", "02 deer"]


def test_act_panels_keep_a_scenarios_leads_in_one_row_in_numeric_order():
    trials = pd.DataFrame({"scenario": ["a"] * 3 + ["b"] * 3, "lead_s": [10, 4, 7] * 2, "trial": range(6)})
    trials = trials.assign(participant="P01", hazard_type="vehicle", tor_onset_s=0.0)
    panels = plot_act_trajectories(trials, {}, is_synthetic=False).axes
    assert [axes.get_title() for axes in panels[:3]] == [f"a\nlead {lead_s} s, n = 0" for lead_s in (4, 7, 10)]
    assert panels[0].get_gridspec().ncols == 3
