"""Adapts predictions to a new participant with an offset, estimated from the errors on their first takeovers."""

import numpy as np
from scipy.special import softmax

from takeover.models.data.dataset import Task
from takeover.models.evaluation.metrics import MIN_PROBABILITY, OutOfFoldPredictions

PRIOR_EXAMPLE_COUNT = 3.0
PRIOR_LOGIT_VARIANCE = 0.5


def personalize_predictions(
    task: Task, predictions: OutOfFoldPredictions, trial_indices: np.ndarray, adaptation_count: int, reserved_count: int
) -> OutOfFoldPredictions:
    """Return the predictions with each participant's offset applied.

    For the errors e of n labels, a value's offset is Σ e / (n + PRIOR_EXAMPLE_COUNT). A logit's offset is one Newton
    step, Σ e / (Σ p (1 - p) + 1 / PRIOR_LOGIT_VARIANCE).

    Args:
        trial_indices: The position of each row's takeover among its participant's, from 0.
        adaptation_count: The number of first takeovers whose errors are used.
        reserved_count: The number of first takeovers whose predictions become NaN, so that every `adaptation_count`
            is scored on the same rows.
    """
    values = predictions.values.copy()
    errors = task.encode_labels(predictions.labels) - predictions.values
    for participant in np.unique(predictions.participants):
        rows = predictions.participants == participant
        adaptation_rows = rows & (trial_indices < adaptation_count)
        error_sum = np.nansum(errors[adaptation_rows], axis=0)
        finite_mask = np.isfinite(errors[adaptation_rows])
        if task.classes:
            variances = np.nan_to_num(values[adaptation_rows] * (1 - values[adaptation_rows]))
            curvature = (finite_mask * variances).sum(axis=0) + 1 / PRIOR_LOGIT_VARIANCE
            values[rows] = softmax(np.log(np.maximum(values[rows], MIN_PROBABILITY)) + error_sum / curvature, axis=1)
        else:
            offset = error_sum / (finite_mask.sum(axis=0) + PRIOR_EXAMPLE_COUNT)
            values[rows] = np.clip(values[rows] + offset, 0, task.at_most)
    values[trial_indices < reserved_count] = np.nan
    return predictions._replace(values=values, half_widths=None)
