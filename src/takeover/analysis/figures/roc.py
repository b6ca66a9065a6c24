"""ROC curves and calibration bins that equal the scores of `takeover.models.evaluation.metrics`."""

from typing import NamedTuple

import numpy as np

from takeover.models.evaluation.metrics import CALIBRATION_BIN_COUNT, OutOfFoldPredictions


class RocCurve(NamedTuple):
    false_positive_rates: np.ndarray
    true_positive_rates: np.ndarray

    @property
    def area(self) -> float:
        return float(np.trapezoid(self.true_positive_rates, self.false_positive_rates))


class CalibrationBins(NamedTuple):
    """An element per bin of confidence that has examples. Confidence is the predicted class's probability."""

    confidences: np.ndarray
    accuracies: np.ndarray
    counts: np.ndarray

    @property
    def error(self) -> float:
        return float(np.average(np.abs(self.confidences - self.accuracies), weights=self.counts))


def compute_roc_curve(predictions: OutOfFoldPredictions, class_index: int) -> RocCurve | None:
    """Return the mean of the folds' curves of one class against the rest, or None if no fold has both.

    Each fold has a different model, so its probabilities are not ranked against another's. A fold's weight is its
    number of (positive, negative) pairs, which makes the area the class's term in the score `auc`.
    """
    from sklearn.metrics import roc_curve  # slow to import, and not needed for a study without models

    folds = np.ones(len(predictions.labels)) if predictions.folds is None else predictions.folds
    curves = []
    pair_counts = []
    for fold in np.unique(folds):
        rows = predictions.select_rows(folds == fold)
        is_positive = rows.labels[:, 0] == class_index
        if pair_count := is_positive.sum() * (~is_positive).sum():
            curves.append(RocCurve(*roc_curve(is_positive, rows.values[:, class_index])[:2]))
            pair_counts.append(pair_count)
    if not curves:
        return None
    grid = np.unique(np.concatenate([curve.false_positive_rates for curve in curves]))
    true_positive_rates = np.average([_interpolate_limits(curve, grid) for curve in curves], 0, pair_counts)
    return RocCurve(grid.repeat(2), true_positive_rates)


def compute_calibration_bins(predictions: OutOfFoldPredictions) -> CalibrationBins:
    """Return the bins of the score `calibration_error`."""
    confidences = predictions.values.max(axis=1)
    is_correct = predictions.values.argmax(axis=1) == predictions.labels[:, 0]
    bins = np.minimum(confidences * CALIBRATION_BIN_COUNT, CALIBRATION_BIN_COUNT - 1).astype(int)
    _, indices, counts = np.unique(bins, return_inverse=True, return_counts=True)
    return CalibrationBins(
        np.bincount(indices, confidences) / counts, np.bincount(indices, is_correct) / counts, counts
    )


def _interpolate_limits(curve: RocCurve, grid: np.ndarray) -> np.ndarray:
    """Return the left and the right limit of `curve` at each false positive rate of `grid`, interleaved."""
    x, y = curve
    return np.c_[np.interp(-grid, -x[::-1], y[::-1]), np.interp(grid, x, y)].ravel()
