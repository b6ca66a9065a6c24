"""Baselines that do not use the signals. Each returns predictions for the split's test rows, by task."""

import numpy as np

from takeover.models.data.dataset import Arrays, Dataset
from takeover.models.data.splits import Split
from takeover.models.data.takeover_dataset import ACT_HORIZON_S


def predict_majority_or_mean(dataset: Dataset, split: Split) -> Arrays:
    """Predict the training labels' class frequencies or mean."""
    return _predict_group_means(dataset, split, groups=np.zeros(len(dataset.index)))


def predict_scenario_mean(dataset: Dataset, split: Split) -> Arrays:
    """Predict the training mean in the row's scenario and phase, or else in its phase, or else overall."""
    phases = dataset.inputs["phase"]
    scenario_phases = dataset.inputs["scenario"] * (phases.max() + 1) + phases
    phase_means = _predict_group_means(dataset, split, phases, fallback=predict_majority_or_mean(dataset, split))
    return _predict_group_means(dataset, split, scenario_phases, fallback=phase_means)


def predict_constant_velocity(dataset: Dataset, split: Split) -> Arrays:
    """Predict that ACT falls by one second per second from its value at the TOR."""
    if "act" not in dataset.tasks:
        return {}
    act_at_tor_s = dataset.index["act_s"].to_numpy()[split.test_indices, None]
    return {"act": np.clip(act_at_tor_s - ACT_HORIZON_S, 0, dataset.tasks["act"].at_most)}


def _predict_group_means(dataset: Dataset, split: Split, groups: np.ndarray, fallback: Arrays | None = None) -> Arrays:
    """Predict the training mean in each test row's group. Where there is none, predict `fallback` or NaN."""
    train_groups = groups[split.train_indices]
    test_groups = groups[split.test_indices]
    predictions = {}
    for name, task in dataset.tasks.items():
        targets = task.encode_labels(dataset.labels[name])[split.train_indices]
        means = {group: _compute_mean(targets[train_groups == group]) for group in set(test_groups)}
        values = np.array([means[group] for group in test_groups])
        predictions[name] = np.where(np.isnan(values), fallback[name], values) if fallback else values
    return predictions


def _compute_mean(values: np.ndarray) -> np.ndarray:
    """Return `np.nanmean(values, axis=0)`, without its warning for an empty column."""
    counts = np.isfinite(values).sum(axis=0)
    return np.where(counts > 0, np.nansum(values, axis=0) / np.maximum(counts, 1), np.nan)
