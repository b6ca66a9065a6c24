"""Scores out-of-fold predictions, with intervals that resample participants and paired tests between learners."""

from collections.abc import Callable, Iterator, Sequence
from itertools import product
from typing import NamedTuple, NotRequired, TypedDict

import numpy as np
from scipy import stats

from takeover.models.data.dataset import Task
from takeover.models.evaluation.bootstrap import bootstrap_participant_interval

CALIBRATION_BIN_COUNT = 10
MIN_PROBABILITY = 1e-3  # Keeps the log loss of a confident error finite.
UNBOUNDED_METRICS = ("rmse", "log_loss")  # All others lie in [0, 1].
# Two participants in different folds each train the model that tests the other. Resampling treats those two effects as
# independent, and so can miss up to half of the variance.
INTERVAL_WIDENING = 2**0.5

# Maps the number of times that each participant is drawn, shape (resamples, participants), to shape (resamples,).
Metric = Callable[[np.ndarray], np.ndarray]


class OutOfFoldPredictions(NamedTuple):
    """One learner's predictions for one task, with one row per example."""

    participants: np.ndarray  # (rows,)
    labels: np.ndarray  # (rows, task.size)
    values: np.ndarray  # (rows, task.output_size): class probabilities or values.
    half_widths: np.ndarray | None = None  # (rows, task.size), of the prediction intervals.
    folds: np.ndarray | None = None  # (rows,)

    @property
    def scorable_mask(self) -> np.ndarray:
        """True for each row that has both a label and a prediction."""
        return np.isfinite(self.labels).any(axis=1) & np.isfinite(self.values).any(axis=1)

    def select_participants(self, participants: Sequence[str]) -> OutOfFoldPredictions:
        """Return the rows of the given participants."""
        return self.select_rows(np.isin(self.participants, list(participants)))

    def select_rows(self, mask: np.ndarray) -> OutOfFoldPredictions:
        return OutOfFoldPredictions._make(None if column is None else column[mask] for column in self)


class Score(TypedDict):
    """A row of metrics.csv or of a sweep's table."""

    metric: str
    value: float
    ci_low: float
    ci_high: float
    n: int
    sd_seeds: NotRequired[float]
    difference: NotRequired[float]
    p: NotRequired[float]


def compute_scores(
    task: Task, runs: Sequence[OutOfFoldPredictions], reference_runs: Sequence[OutOfFoldPredictions] = ()
) -> Iterator[Score]:
    """Yield each metric's mean over `runs`, which differ in their seed, with its 95% interval.

    With `reference_runs`, a score also has its difference from theirs and a p-value, paired by participant.
    """
    runs = _select_scorable_rows(runs)
    reference_runs = _select_scorable_rows(reference_runs)
    if not runs:
        return
    participants = np.unique(np.concatenate([run.participants for run in (*runs, *reference_runs)]))
    run_metrics = [create_metrics(task, run, participants) for run in runs]
    reference_means = _average_metrics([create_metrics(task, run, participants) for run in reference_runs])
    for name, mean in _average_metrics(run_metrics).items():
        value, *bounds = bootstrap_participant_interval(mean, participants)
        widened_bounds = value + INTERVAL_WIDENING * (np.array(bounds) - value)
        low, high = np.clip(widened_bounds, 0, None if name in UNBOUNDED_METRICS else 1).tolist()
        score = Score(metric=name, value=value, ci_low=low, ci_high=high, n=len(runs[0].labels))
        if len(runs) > 1:
            unit_weights = np.ones((1, len(participants)))
            score["sd_seeds"] = float(np.std([metrics[name](unit_weights) for metrics in run_metrics], ddof=1))
        if name in reference_means:
            score["difference"], score["p"] = _run_paired_test(mean, reference_means[name], len(participants))
        yield score


def create_metrics(task: Task, predictions: OutOfFoldPredictions, participants: np.ndarray) -> dict[str, Metric]:
    """Return the task's metrics by name. `participants` is sorted, and gives the order of a Metric's weights."""
    groups = _ParticipantGroups(np.searchsorted(participants, predictions.participants), len(participants))
    if task.classes:
        return _create_classification_metrics(predictions, groups)
    return _create_regression_metrics(predictions, groups)


class _ParticipantGroups(NamedTuple):
    row_indices: np.ndarray  # Each row's participant index.
    participant_count: int

    def sum_rows(self, values: np.ndarray) -> np.ndarray:
        """(rows, ...) -> (participants, ...)."""
        sums = np.zeros((self.participant_count, *values.shape[1:]))
        np.add.at(sums, self.row_indices, values)
        return sums

    def create_ratio_metric(self, numerators: np.ndarray, denominators: np.ndarray) -> Metric:
        """Return Σ numerators / Σ denominators over the rows. With a column per class, average over the classes."""
        numerator_sums = self.sum_rows(numerators).reshape(self.participant_count, -1)
        denominator_sums = self.sum_rows(denominators).reshape(self.participant_count, -1)
        return _create_mean_ratio(
            lambda weights: (weights @ numerator_sums, weights @ denominator_sums), self.participant_count
        )


def _create_regression_metrics(predictions: OutOfFoldPredictions, groups: _ParticipantGroups) -> dict[str, Metric]:
    errors = np.abs(predictions.labels - predictions.values)
    mean_squared_error = groups.create_ratio_metric(np.nansum(errors**2, axis=1), np.isfinite(errors).sum(axis=1))
    metrics: dict[str, Metric] = {"rmse": lambda weights: np.sqrt(mean_squared_error(weights))}
    if predictions.half_widths is not None:
        has_interval = np.isfinite(errors + predictions.half_widths)
        if has_interval.any():
            is_covered = errors <= predictions.half_widths
            metrics["coverage"] = groups.create_ratio_metric(is_covered.sum(axis=1), has_interval.sum(axis=1))
    return metrics


def _create_classification_metrics(predictions: OutOfFoldPredictions, groups: _ParticipantGroups) -> dict[str, Metric]:
    probabilities = predictions.values
    classes = np.arange(probabilities.shape[1])
    is_label = predictions.labels == classes  # (rows, classes), as are the next two.
    is_predicted = probabilities.argmax(axis=1)[:, None] == classes
    is_true_positive = is_label & is_predicted
    is_correct = is_true_positive.any(axis=1)
    ones = np.ones(len(probabilities))
    folds = ones if predictions.folds is None else predictions.folds

    # A fold's class frequencies in training and in test are anticorrelated, so a predictor that is constant within each
    # fold would score below chance when the folds are pooled. It gets chance instead.
    is_constant = all(np.ptp(probabilities[folds == fold], axis=0).max() == 0 for fold in np.unique(folds))
    recalled = is_label / is_label.any(axis=0).sum() if is_constant else is_true_positive
    f1_numerators = 2 * is_true_positive  # F1 = 2 TP / (labels + predictions)
    f1_denominators = is_label.astype(int) + is_predicted
    metrics = {
        "accuracy": groups.create_ratio_metric(is_correct, ones),
        "balanced_accuracy": groups.create_ratio_metric(recalled, is_label),
        "macro_f1": groups.create_ratio_metric(f1_numerators, f1_denominators),
        "auc": _create_auc_metric(is_label, probabilities, folds, groups),
        "log_loss": groups.create_ratio_metric(-np.log(np.maximum(probabilities[is_label], MIN_PROBABILITY)), ones),
        "calibration_error": _create_calibration_metric(probabilities.max(axis=1), is_correct, groups),
    }
    if len(classes) == 2:  # Class 1 is the positive class.
        metrics["f1"] = groups.create_ratio_metric(f1_numerators[:, 1], f1_denominators[:, 1])
        metrics["sensitivity"] = groups.create_ratio_metric(is_true_positive[:, 1], is_label[:, 1])
        metrics["specificity"] = groups.create_ratio_metric(is_true_positive[:, 0], is_label[:, 0])
        metrics["precision"] = groups.create_ratio_metric(is_true_positive[:, 1], is_predicted[:, 1])
    return metrics


def _create_calibration_metric(confidences: np.ndarray, is_correct: np.ndarray, groups: _ParticipantGroups) -> Metric:
    """Return the expected calibration error: Σ over bins of |Σ (confidence - correct)|, divided by the row count."""
    bins = np.minimum(confidences * CALIBRATION_BIN_COUNT, CALIBRATION_BIN_COUNT - 1).astype(int)
    bin_masks = bins[:, None] == np.arange(CALIBRATION_BIN_COUNT)
    gaps = groups.sum_rows(bin_masks * (confidences - is_correct)[:, None])  # (participants, bins)
    row_counts = groups.sum_rows(np.ones(len(confidences)))
    return lambda weights: _divide_or_nan(np.abs(weights @ gaps).sum(1), weights @ row_counts)


def _create_auc_metric(
    is_label: np.ndarray, probabilities: np.ndarray, folds: np.ndarray, groups: _ParticipantGroups
) -> Metric:
    """Return the mean one-against-rest AUC, wᵀ concordant w / wᵀ pairs w for the participants' weights w.

    `pair_counts[c, p, q]` counts the pairs of a positive row of participant p and a negative row of q, for class c.
    Only rows of the same fold are paired, because each fold has a different model.
    """
    row_indices, participant_count = groups
    class_count = is_label.shape[1]
    pair_counts = np.zeros((class_count, participant_count, participant_count))
    concordant_counts = np.zeros_like(pair_counts)
    for fold, class_index in product(np.unique(folds), range(class_count)):
        is_positive = (folds == fold) & is_label[:, class_index]
        is_negative = (folds == fold) & ~is_label[:, class_index]
        pair_counts[class_index] += np.outer(
            np.bincount(row_indices[is_positive], minlength=participant_count),
            np.bincount(row_indices[is_negative], minlength=participant_count),
        )
        positives = probabilities[is_positive, class_index]
        for participant in np.unique(row_indices[is_negative]):
            negatives = np.sort(probabilities[is_negative & (row_indices == participant), class_index])
            # The number of negatives below each positive, where a tie counts half.
            ranks = (negatives.searchsorted(positives, "left") + negatives.searchsorted(positives, "right")) / 2
            concordant_counts[class_index, :, participant] += np.bincount(
                row_indices[is_positive], ranks, participant_count
            )

    def count_pairs(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        concordant = ((weights @ concordant_counts) * weights).sum(-1).T  # (resamples, classes)
        pairs = ((weights @ pair_counts) * weights).sum(-1).T
        return concordant, pairs

    return _create_mean_ratio(count_pairs, participant_count)


def _run_paired_test(candidate: Metric, reference: Metric, participant_count: int) -> tuple[float, float]:
    """Return the difference d and the two-sided p-value of t = d / SE, with n - 1 degrees of freedom.

    SE = INTERVAL_WIDENING √((n - 1) var(dᵢ)) is the widened jackknife error, where dᵢ leaves out participant i.
    """
    weights = np.vstack([np.ones(participant_count), 1 - np.eye(participant_count)])
    difference, *jackknife_differences = candidate(weights) - reference(weights)
    standard_error = INTERVAL_WIDENING * np.sqrt((participant_count - 1) * np.var(jackknife_differences))
    if participant_count < 3 or not standard_error > 0:
        return float(difference), np.nan
    return float(difference), float(2 * stats.t.sf(abs(difference) / standard_error, participant_count - 1))


def _select_scorable_rows(runs: Sequence[OutOfFoldPredictions]) -> list[OutOfFoldPredictions]:
    return [run.select_rows(run.scorable_mask) for run in runs if run.scorable_mask.any()]


def _average_metrics(run_metrics: list[dict[str, Metric]]) -> dict[str, Metric]:
    """Return the mean over the runs of each metric that all of them have."""

    def average(name: str) -> Metric:
        return lambda weights: np.mean([metrics[name](weights) for metrics in run_metrics], axis=0)

    if not run_metrics:
        return {}
    return {name: average(name) for name in run_metrics[0] if all(name in metrics for metrics in run_metrics)}


def _create_mean_ratio(
    compute_terms: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]], participant_count: int
) -> Metric:
    """Return the mean ratio over the classes that have one in the whole sample. It is NaN for a resample with none.

    A class that a resample lacks keeps its ratio in the whole sample. Omitting it would change the level of chance.

    Args:
        compute_terms: Maps weights to numerators and denominators, both of shape (resamples, classes).
    """
    sample_ratios = _divide_or_nan(*compute_terms(np.ones((1, participant_count))))

    def compute_mean(weights: np.ndarray) -> np.ndarray:
        ratios = _divide_or_nan(*compute_terms(weights))
        sums = np.nansum(np.where(np.isnan(ratios), sample_ratios, ratios), axis=1)
        return _divide_or_nan(sums, np.isfinite(sample_ratios).sum() * np.isfinite(ratios).any(axis=1))

    return compute_mean


def _divide_or_nan(numerators: np.ndarray, denominators: np.ndarray) -> np.ndarray:
    return np.asarray(numerators / np.where(denominators > 0, denominators, np.nan))
