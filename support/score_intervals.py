"""Measures the false positive rate of cross-validated scores, on labels that are independent of the features."""

import numpy as np
import pandas as pd

from takeover.models.baselines.classical import EstimatorFactory
from takeover.models.data.dataset import Task
from takeover.models.evaluation.metrics import OutOfFoldPredictions, compute_scores

TASK = Task(classes=("fast", "medium", "slow"))
CLASS_PROBABILITIES = (0.25, 0.5, 0.25)
CHANCE_LEVELS = {"balanced_accuracy": 1 / 3, "auc": 0.5}
PARTICIPANTS = np.repeat(np.arange(29), 13)
FOLDS = PARTICIPANTS % 5
FEATURE_COUNT = 20
ALPHA = 0.05


def measure_false_positive_rates(create_estimator: EstimatorFactory, study_count: int) -> pd.Series:
    """Return, by metric, the fraction of intervals that exclude chance and of paired tests that are significant.

    The paired test compares the estimator with a second one of the same kind, on other random features.
    """
    rows = []
    for rng in map(np.random.default_rng, range(study_count)):
        labels = rng.choice(len(TASK.classes), len(PARTICIPANTS), p=CLASS_PROBABILITIES)
        features = rng.normal(size=(2, len(PARTICIPANTS), FEATURE_COUNT))
        candidate = _predict_out_of_fold(create_estimator, features[0], labels)
        reference = _predict_out_of_fold(create_estimator, features[1], labels)
        scores = {score["metric"]: score for score in compute_scores(TASK, [candidate], [reference])}
        row = {}
        for metric, chance in CHANCE_LEVELS.items():
            row[metric] = not scores[metric]["ci_low"] <= chance <= scores[metric]["ci_high"]
            row[f"{metric}, paired test"] = scores[metric]["p"] < ALPHA
        rows.append(row)
    return pd.DataFrame(rows).mean()


def _predict_out_of_fold(
    create_estimator: EstimatorFactory, features: np.ndarray, labels: np.ndarray
) -> OutOfFoldPredictions:
    probabilities = np.zeros((len(labels), len(TASK.classes)))
    for fold in set(FOLDS):
        is_test = np.equal(FOLDS, fold)
        estimator = create_estimator(TASK, 0).fit(features[~is_test], labels[~is_test])
        probabilities[is_test] = estimator.predict_proba(features[is_test])
    return OutOfFoldPredictions(PARTICIPANTS, labels[:, None], probabilities, folds=FOLDS)
