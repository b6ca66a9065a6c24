import numpy as np
import pytest
from scipy import stats
from sklearn import metrics as reference

from support.score_intervals import measure_false_positive_rates
from takeover.models.baselines.classical import create_logistic_regression
from takeover.models.data.dataset import Task
from takeover.models.evaluation.metrics import OutOfFoldPredictions, compute_scores, create_metrics

BINARY_TASK = Task(classes=("a", "b"))
PARTICIPANTS = np.arange(4)
LABELS = np.array([[1.0], [1.0], [0.0], [np.nan]])


def compute_values(task, predictions):
    return {score["metric"]: score["value"] for score in compute_scores(task, [predictions])}


def make_predictions(is_correct):
    """Return binary predictions from an array of shape (participants, rows per participant)."""
    participants = np.repeat(np.arange(len(is_correct)), is_correct.shape[1])
    probabilities = np.column_stack([is_correct.ravel(), ~is_correct.ravel()]).astype(float)
    return OutOfFoldPredictions(participants, np.zeros((is_correct.size, 1)), probabilities)


@pytest.mark.parametrize("class_count", [2, 3])
def test_weighted_metrics_equal_scikit_learn(class_count):
    rng = np.random.default_rng(0)
    labels = rng.choice(class_count, 300)
    participants = np.arange(300) % 10
    weights = rng.integers(0, 4, 10)
    probabilities = rng.integers(1, 6, (300, class_count)) + np.eye(class_count)[labels]
    probabilities /= probabilities.sum(axis=1, keepdims=True)
    predicted_classes = probabilities.argmax(axis=1)
    options = {"sample_weight": weights[participants]}
    expected = {
        "accuracy": reference.accuracy_score(labels, predicted_classes, **options),
        "balanced_accuracy": reference.balanced_accuracy_score(labels, predicted_classes, **options),
        "macro_f1": reference.f1_score(labels, predicted_classes, average="macro", **options),
        "log_loss": reference.log_loss(labels, probabilities, **options),
        "auc": reference.roc_auc_score(np.eye(class_count)[labels], probabilities, **options),
    }
    if class_count == 2:
        expected |= {
            "f1": reference.f1_score(labels, predicted_classes, **options),
            "sensitivity": reference.recall_score(labels, predicted_classes, **options),
            "specificity": reference.recall_score(labels, predicted_classes, pos_label=0, **options),
            "precision": reference.precision_score(labels, predicted_classes, **options),
        }
    predictions = OutOfFoldPredictions(participants, labels[:, None], probabilities)
    metrics = create_metrics(Task(classes=tuple("abc"[:class_count])), predictions, np.arange(10))
    assert {name: metrics[name](weights[None])[0] for name in expected} == pytest.approx(expected)


def test_resample_without_a_class_keeps_the_level_of_chance():
    """Class 0 is always predicted, and only participant 0 has class 2."""
    labels = np.array([0, 1, 2, 0, 1, 0, 1])
    probabilities = np.array([0.5, 0.3, 0.2]) + np.linspace(0, 0.1, 7)[:, None] * [1, -1, 0]
    predictions = OutOfFoldPredictions(np.array([0, 0, 0, 1, 1, 2, 2]), labels[:, None], probabilities)
    scores = {score["metric"]: score for score in compute_scores(Task(classes=("a", "b", "c")), [predictions])}
    assert [scores["balanced_accuracy"][key] for key in ("ci_low", "value", "ci_high")] == pytest.approx([1 / 3] * 3)


def test_regression_metrics_of_a_worked_example():
    predictions = OutOfFoldPredictions(PARTICIPANTS, LABELS, np.array([[4.0], [1.0], [0.0], [9.0]]), np.ones((4, 1)))
    assert compute_values(Task(), predictions) == pytest.approx({"rmse": 3**0.5, "coverage": 2 / 3})


def test_calibration_error_of_a_worked_example():
    probabilities = np.array([[0.05, 0.95], [0.35, 0.65], [0.35, 0.65], [1, 0]])
    values = compute_values(BINARY_TASK, OutOfFoldPredictions(PARTICIPANTS, LABELS, probabilities))
    assert values["calibration_error"] == pytest.approx((0.05 + 2 * 0.15) / 3)


def test_paired_test_equals_a_paired_t_test_with_twice_the_variance():
    is_correct = np.random.default_rng(1).random((2, 12, 30)) < [[[0.7]], [[0.62]]]
    accuracy = next(compute_scores(BINARY_TASK, [make_predictions(is_correct[0])], [make_predictions(is_correct[1])]))
    t = stats.ttest_rel(*is_correct.mean(axis=2)).statistic
    assert accuracy["p"] == pytest.approx(2 * stats.t.sf(abs(t) / 2**0.5, 11))


def test_interval_is_as_wide_as_a_t_interval_from_half_of_the_participants():
    is_correct = np.random.default_rng(0).random((200, 10)) < 0.7
    accuracy = next(compute_scores(BINARY_TASK, [make_predictions(is_correct)]))
    low, high = stats.t.interval(0.95, 99, scale=is_correct.mean(axis=1).std() / 100**0.5)
    assert accuracy["ci_high"] - accuracy["ci_low"] == pytest.approx(high - low, rel=0.1)


def test_intervals_rarely_exclude_chance_for_random_labels():
    """Without the widening, they exclude it in 12% of studies."""
    assert measure_false_positive_rates(create_logistic_regression, study_count=60).mean() < 0.06


def test_accuracy_interval_is_clipped_to_0_and_1():
    accuracy = next(compute_scores(BINARY_TASK, [make_predictions(np.array([[True], [True], [False], [False]]))]))
    assert (accuracy["ci_low"], accuracy["ci_high"]) == (0, 1)


def test_rmse_interval_is_clipped_only_at_0():
    predictions = OutOfFoldPredictions(PARTICIPANTS, np.zeros((4, 1)), np.array([[0.0], [0], [0], [8]]))
    [rmse] = compute_scores(Task(), [predictions])
    assert rmse["ci_low"] == 0
    assert rmse["ci_high"] > 8


def test_constant_prediction_scores_at_chance_despite_unequal_folds():
    labels = np.array([[0.0], [0], [0], [1], [0], [1], [1], [1]])
    folds = np.repeat([1, 2], 4)
    training_frequencies = np.where(folds[:, None] == 1, [0.25, 0.75], [0.75, 0.25])
    values = compute_values(BINARY_TASK, OutOfFoldPredictions(np.arange(8), labels, training_frequencies, folds=folds))
    assert (values["accuracy"], values["balanced_accuracy"], values["auc"]) == (0.25, 0.5, 0.5)
