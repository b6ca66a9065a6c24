import numpy as np
import pytest

from takeover.common.errors import TakeoverError
from takeover.models.data.splits import Split
from takeover.models.evaluation.cross_validation import build_array_dataset
from takeover.models.evaluation.results import CrossValidationResult, build_score_table
from takeover.models.training.fold import FoldResult


def score_predictions(learner, labels, predictions):
    """Train on the first two of four rows, and test on the others."""
    dataset, _ = build_array_dataset(np.eye(4), labels, range(4), None)
    fold_result = FoldResult({"label": dataset.labels["label"][2:]}, {"label": np.c_[predictions]})
    result = CrossValidationResult([Split(np.arange(2), np.arange(2, 4))], [fold_result])
    return build_score_table(dataset, {learner: [result]})


def test_model_is_not_scored_on_only_the_rows_that_it_predicted():
    with pytest.raises(TakeoverError, match="must predicted NaN for label in 1 of a fold's 2 rows"):
        score_predictions("must", [0.5, 1.5, 2.5, 3.5], [2.0, np.nan])


def test_baseline_may_lack_a_prediction():
    assert score_predictions("constant_velocity", [0.5, 1.5, 2.5, 3.5], [2.0, np.nan])["value"].tolist() == [0.5]


def test_fold_without_training_labels_has_no_score():
    assert score_predictions("must", [np.nan, np.nan, 2.5, 3.5], [np.nan, np.nan]).empty
