"""The test rows' labels are 99, so any use of them would show."""

import numpy as np
import pandas as pd

from takeover.models.baselines.dummy import predict_constant_velocity, predict_majority_or_mean, predict_scenario_mean
from takeover.models.data.dataset import Dataset, Task
from takeover.models.data.splits import Split

DATASET = Dataset(
    index=pd.DataFrame({"act_s": [0, 0, 0, 0, 1.0, np.inf]}),
    inputs={"scenario": np.array([0, 0, 0, 1, 0, 2]), "phase": np.zeros(6, int)},
    labels={"act": np.array([[1.0], [3.0], [np.nan], [8.0], [99.0], [99.0]])},
    tasks={"act": Task(at_most=10)},
)
SPLIT = Split(train_indices=np.arange(4), test_indices=np.array([4, 5]))


def test_mean_uses_only_training_rows():
    assert predict_majority_or_mean(DATASET, SPLIT)["act"].tolist() == [[4], [4]]


def test_scenario_mean_falls_back_to_the_overall_mean_for_an_unseen_scenario():
    assert predict_scenario_mean(DATASET, SPLIT)["act"].tolist() == [[2], [4]]


def test_constant_velocity_counts_down_within_the_bounds():
    predictions = predict_constant_velocity(DATASET, SPLIT)["act"]
    assert predictions[:, :5].tolist() == [[0.75, 0.5, 0.25, 0, 0], [10, 10, 10, 10, 10]]
