"""Compares a model of release 0.2 with the study. Its settings.json has no column digests and no `models` settings."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from takeover.labeling.labels import Labels
from takeover.labeling.settings import AWAKE_KSS_LIMIT, MIN_DROWSY_KSS, classify_rating
from takeover.models.data.state_dataset import NDRT_SETTLING_S
from takeover.models.registry import DROWSINESS_DATASET, MODELS, TAKEOVER_DATASET
from takeover.models.settings import ModelSettings
from takeover.study.directory import Study

TOT_TOLERANCE_S = 1e-4  # Labels are stored as float32.
TRIAL_KEY = ["participant", "trial"]


def find_model_with_digest(study: Study, digest: str) -> Path | None:
    """Return the settings.json that contains `digest`. Unlike a sweep, a model has predictions to verify it by."""
    for path in study.models_directory.glob("*/settings.json"):
        if f'"{digest}"'.encode() in path.read_bytes():
            return path
    return None


def matches_predictions(metadata: dict[str, Any], labels: Labels, model_directory: Path) -> bool:
    """Whether predictions.parquet has the study's trials, and those of its labels that no release has redefined."""
    stored = pd.read_parquet(model_directory / "predictions.parquet", filters=[("model", "==", metadata["model"])])
    stored = stored.set_index(TRIAL_KEY)
    events = labels.usable_events.set_index(TRIAL_KEY)
    expected_trials = events.index[_get_example_mask(metadata, events, stored.index)]
    if not set(expected_trials) <= set(stored.index) <= set(events.index):
        return False
    return all(
        _matches_label(events.loc[row.Index], row.task, row.moment, row.label[0], metadata["tasks"][row.task])
        for row in stored.itertuples()
    )


def infer_settings(metadata: dict[str, Any], current: ModelSettings) -> ModelSettings:
    """Return `current`, changed where `metadata` contradicts it."""
    presets = MODELS[metadata["model"]].create_presets()
    hyperparameters = metadata["preset"]
    match_counts = {
        name: sum(hyperparameters.get(key) == value for key, value in preset.model_dump(mode="json").items())
        for name, preset in presets.items()
    }
    preset_name = max(match_counts, key=match_counts.__getitem__)
    inferred = {"preset": preset_name, "resting_baseline": metadata.get("resting_baseline", False)}
    if len(metadata["folds"]) != min(current.folds, len(metadata["participants"])):
        inferred["folds"] = len(metadata["folds"])
    if hyperparameters["window_s"] != (current.window_s or presets[preset_name].window_s):
        inferred["window_s"] = hyperparameters["window_s"]
    return current.model_copy(update=inferred)


def _get_example_mask(metadata: dict[str, Any], events: pd.DataFrame, stored_trials: pd.Index) -> pd.Series:
    """Return which of `events` the model's dataset would have an example of."""
    dataset = MODELS[metadata["model"]].dataset
    if dataset is TAKEOVER_DATASET:
        return events["kind"] == "takeover"
    is_long_enough = events["ndrt_s"].fillna(np.inf) >= NDRT_SETTLING_S + metadata["preset"]["window_s"]
    if dataset is DROWSINESS_DATASET:
        return is_long_enough & ((events["kss"] >= MIN_DROWSY_KSS) | (events["kss"] < AWAKE_KSS_LIMIT))
    return is_long_enough & events["ndrt"].isin(events["ndrt"][events.index.isin(stored_trials)])


def _matches_label(event: pd.Series, task_name: str, phase: str, label: float, task: dict[str, Any]) -> bool:
    if task_name == "tot_s":
        return bool(np.isclose(event["tot_s"], label, atol=TOT_TOLERANCE_S))
    if task_name == "ndrt":
        return bool(event["ndrt"] == task["classes"][int(label)])
    if task_name == "drowsy":
        return bool((event["kss"] >= MIN_DROWSY_KSS) == label)
    if f"{task_name}_{phase}" in event:
        return bool(classify_rating(event[f"{task_name}_{phase}"]) == label)
    return True
