"""Fits the forecast and its baselines to the examples of some participants."""

from typing import Any

import lightgbm
import numpy as np
import pandas as pd

from takeover.labeling.measures.surrogate_safety import ACT_CAP_S
from takeover.models.forecast.dataset import ForecastDataset
from takeover.models.forecast.features import HORIZONS_S
from takeover.models.forecast.model import (
    Forecast,
    ForecastModel,
    apply_imminent_contact,
    create_recovery_matrix,
    extrapolate_act_s,
    fit_interval_table,
)
from takeover.recording.predictions import FORECAST_STEP_S

CALIBRATION_FRACTION = 0.2  # of the participants
INTERVAL_BIN_SIZE = 150
# Neighbouring pairs of a row and a horizon are nearly identical, so a large study trains on a sample of them.
TRAINING_PAIR_COUNT_RANGE = (10_000, 40_000)
TRAINING_PAIR_FRACTION = 0.4
COMMON_PARAMETERS = {"verbosity": -1, "num_threads": 1, "deterministic": True, "force_col_wise": True, "max_bin": 63}
ACT_PARAMETERS = {
    "objective": "l2",
    "num_iterations": 60,
    "learning_rate": 0.15,
    "num_leaves": 48,
    "feature_fraction": 0.4,
}
RECOVERY_PARAMETERS = {
    "objective": "binary",
    "num_iterations": 40,
    "learning_rate": 0.1,
    "num_leaves": 6,
    "min_data_in_leaf": 100,
    "lambda_l2": 50,
    "feature_fraction": 0.5,
    "extra_trees": True,
}


def fit_forecast_model(dataset: ForecastDataset, seed: int) -> ForecastModel:
    """The trees for ACT do not see CALIBRATION_FRACTION of the participants, whose errors give the intervals."""
    rng = np.random.default_rng(seed)
    model = ForecastModel(feature_names=list(dataset.features), scenarios=sorted(set(dataset.index["scenario"])))
    has_recovery = np.isfinite(dataset.unstable)
    if len(np.unique(dataset.unstable[has_recovery])) > 1:
        matrix = create_recovery_matrix(dataset.features)[has_recovery]
        trees = _fit_trees(RECOVERY_PARAMETERS, lightgbm.Dataset(matrix, dataset.unstable[has_recovery]), seed)
        model = model.model_copy(update={"recovery_trees": trees})

    has_act = np.isfinite(dataset.act_s)
    names = rng.permutation(np.unique(dataset.participants[has_act.any(axis=1)]))
    if len(names) < 2:
        return model
    is_calibration = np.isin(dataset.participants, names[: max(round(CALIBRATION_FRACTION * len(names)), 1)])
    pairs = np.argwhere(has_act & ~is_calibration[:, None])
    pair_count = int(np.clip(TRAINING_PAIR_FRACTION * len(pairs), *TRAINING_PAIR_COUNT_RANGE))
    rows, steps = rng.permutation(pairs)[:pair_count].T
    matrix = model.create_act_matrix(dataset.features, dataset.index["scenario"], rows, steps)
    errors_s = (dataset.act_s - extrapolate_act_s(dataset.features))[rows, steps]
    examples = lightgbm.Dataset(matrix, errors_s, categorical_feature=[0])
    model = model.model_copy(update={"act_trees": _fit_trees(ACT_PARAMETERS, examples, seed)})

    calibration = dataset.select_rows(np.flatnonzero(is_calibration))
    predicted_s = model.model_copy().predict(calibration.features, calibration.index["scenario"]).act_s
    intervals = [
        fit_interval_table(predicted_s[:, step], calibration.act_s[:, step], INTERVAL_BIN_SIZE)
        for step in range(len(HORIZONS_S))
    ]
    return model.model_copy(update={"intervals": tuple(intervals)})


def predict_baselines(training: ForecastDataset, test: ForecastDataset) -> dict[str, Forecast]:
    """Return each baseline's forecast of `test`, by name. What a baseline does not predict is NaN."""
    missing_s = np.full(test.act_s.shape, np.nan)
    missing_probabilities = np.full(len(test.unstable), np.nan)

    def create_forecast(act_s: np.ndarray, p_unstable: np.ndarray = missing_probabilities) -> Forecast:
        return Forecast(np.clip(act_s, 0, ACT_CAP_S), missing_s, missing_s, p_unstable)

    means = _predict_scenario_means(training, test)
    return {
        "constant_velocity": create_forecast(apply_imminent_contact(extrapolate_act_s(test.features), test.features)),
        "last_value": create_forecast(test.features["act_s"][:, None] + 0 * HORIZONS_S),
        "scenario_mean": create_forecast(means[:, :-1], means[:, -1]),
        "base_rate": create_forecast(missing_s, np.full(len(test.unstable), pd.Series(training.unstable).mean())),
    }


def _predict_scenario_means(training: ForecastDataset, test: ForecastDataset) -> np.ndarray:
    """Return the mean ACT at each horizon by scenario and time since the TOR, and a last column for the recovery.

    The recovery's is by scenario. Where `training` lacks a combination, a coarser mean applies.
    """
    means = pd.DataFrame(np.nan, range(len(test.unstable)), range(len(HORIZONS_S) + 1))
    labels = pd.DataFrame(np.column_stack([training.act_s, training.unstable]))
    training_keys, test_keys = (
        pd.DataFrame(
            {
                "scenario": dataset.index["scenario"].to_numpy(),
                "step": np.round(dataset.features["since_tor_s"] / FORECAST_STEP_S),
            }
        )
        for dataset in (training, test)
    )
    for keys, columns in ((["scenario", "step"], labels.columns[:-1]), (["scenario"], labels.columns)):
        table = labels[columns].groupby([training_keys[key] for key in keys]).mean()
        means = means.fillna(test_keys.join(table, on=keys)[columns])
    return np.asarray(means.fillna(labels.mean()).to_numpy(float))


def _fit_trees(parameters: dict[str, Any], examples: lightgbm.Dataset, seed: int) -> str:
    return lightgbm.train(COMMON_PARAMETERS | parameters | {"seed": seed}, examples).model_to_string()
