import numpy as np

from takeover.models.data.dataset import Task
from takeover.models.evaluation.metrics import OutOfFoldPredictions
from takeover.models.evaluation.personalization import personalize_predictions


def test_offset_uses_only_the_earlier_takeovers_of_the_same_participant():
    labels = np.array([[3.0, 5, 99, 99, 1, 1, 99, 99]]).T
    predictions = OutOfFoldPredictions(np.repeat(["a", "b"], 4), labels, np.ones((8, 1)))
    trial_indices = np.tile(range(4), 2)
    adapted = personalize_predictions(Task(), predictions, trial_indices, adaptation_count=2, reserved_count=3)
    expected = [[np.nan, np.nan, np.nan, 1 + 6 / 5], [np.nan, np.nan, np.nan, 1]]
    np.testing.assert_allclose(adapted.values.reshape(2, 4), expected)
