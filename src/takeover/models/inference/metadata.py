"""A stored model's settings.json, which with its weights is all that inference needs."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from takeover.common.errors import TakeoverError
from takeover.labeling.episodes import get_planned_tor_onset_s
from takeover.models.data.dataset import Arrays, DatasetSchema, Task
from takeover.models.data.preprocessing import Preprocessor
from takeover.models.presets import Hyperparameters
from takeover.recording.markers import TrialStartMarker
from takeover.signals.causal_filter import RATE_HZ
from takeover.study.migrations import migrate_model_metadata
from takeover.study.settings import Settings

SETTINGS_FILE = "settings.json"
WEIGHTS_FILE = "weights.safetensors"
ONNX_FILE = "model.onnx"
SIGNAL_TIMEOUT_S = 1.0  # A signal with no sample in this last part of its window is stale.
CUE_TIMED_TASKS = ("tot", "tot_s", "act")  # They count from the first stage of the request.


class ModelMetadata(Settings):
    """The field names are the keys of settings.json."""

    format_version: int
    model: str
    synthetic: bool
    preset: Hyperparameters
    seed: int
    participants: list[str]
    folds: list[list[str]]  # Each fold's test participants.
    tasks: dict[str, Task]
    scenarios: tuple[str, ...]
    shapes: dict[str, tuple[int, ...]]
    margins: dict[str, list[float | None]]  # Half-widths of each regression task's prediction intervals.
    widening: float  # The factor by which the intervals in metrics.csv were widened.
    resting_baseline: bool
    tot_cutoffs_s: tuple[float, float] | None = None
    is_estimator: bool = False  # The weights are then the training features, and there is no ONNX file.
    has_cycle_features: bool = True
    planned_tor_onset_s: float | None = None  # Of the trials that CUE_TIMED_TASKS were learned from. None if unknown.

    # What `get_stale_reason` compares with the study. Older releases lack some of these.
    label_digests: dict[str, str] | None = None  # By column of events.csv.
    settings: dict[str, Any] | None = None  # The `models` section of study.yaml.
    stream_roles: dict[str, str] | None = None
    channel_digest: str | None = None
    plugin_digest: str | None = None  # Of the code in the file that defines a plugin's model.
    labels: str | None = None  # Release 0.2's one digest of all columns.

    @property
    def dataset_schema(self) -> DatasetSchema:
        return DatasetSchema(
            shapes=self.shapes, tasks=self.tasks, scenarios=self.scenarios, has_cycle_features=self.has_cycle_features
        )

    @property
    def preprocessor(self) -> Preprocessor:
        return Preprocessor(tuple(self.shapes), self.preset.window_s, self.scenarios, self.resting_baseline)

    @property
    def channels(self) -> list[str]:
        """The names of the values that `format_output_row` returns."""
        channels = []
        for name, task in self.tasks.items():
            if task.classes:
                channels += [f"{name}={class_name}" for class_name in task.classes]
            else:
                stems = [name] if task.size == 1 else [f"{name}_{step}" for step in range(1, task.size + 1)]
                channels += [stem + suffix for suffix in ("", "_from", "_to") for stem in stems]
        return channels

    def matches_request(self, trial: TrialStartMarker | None) -> bool:
        """Return whether the request of `trial` has the timing that CUE_TIMED_TASKS were learned from."""
        return trial is None or self.planned_tor_onset_s in (None, get_planned_tor_onset_s(trial))

    def format_output_row(
        self, inputs: Arrays, predictions: Arrays, trial: TrialStartMarker | None = None
    ) -> np.ndarray:
        """Return one example's predictions and interval bounds, in the order of `channels`.

        A task's values are NaN if its signals are stale, or if it is defined only before the TOR and that has passed.
        Those of CUE_TIMED_TASKS are also NaN unless `matches_request(trial)`.
        """
        recent_count = round(SIGNAL_TIMEOUT_S * RATE_HZ)
        is_fresh = {
            name: bool(np.isfinite(values[-recent_count:]).any())
            for name, values in inputs.items()
            if values.ndim == 2 and name != "imu_at_tor"
        }
        is_after_tor = bool(np.any(inputs.get("phase", 0)))
        row = []
        for name, task in self.tasks.items():
            values = predictions[name]
            is_other_request = name in CUE_TIMED_TASKS and not self.matches_request(trial)
            if is_other_request or not _has_fresh_signals(task, is_fresh) or (task.before_tor and is_after_tor):
                values = np.full_like(values, np.nan)
            row.append(values)
            if not task.classes:
                half_widths = np.array(self.margins.get(name, np.nan), float)
                row.append(np.clip(values - half_widths, 0, task.at_most))
                row.append(np.clip(values + half_widths, 0, task.at_most))
        return np.concatenate(row)


def read_metadata(model_directory: Path) -> ModelMetadata:
    path = model_directory / SETTINGS_FILE
    hint = f"Run `takeover train --model {model_directory.name}`."
    if not path.is_file():
        raise TakeoverError(f"{model_directory} holds no trained model. {hint}")
    try:
        return ModelMetadata.model_validate(migrate_model_metadata(json.loads(path.read_bytes())))
    except ValueError, TypeError:
        raise TakeoverError(f"{path}: this release cannot run that model. {hint}") from None


def read_model_file[T](path: Path, parse: Callable[[bytes], T]) -> T:
    """Return `parse` of the weights or the ONNX file at `path`."""
    try:
        return parse(path.read_bytes())
    except Exception as error:  # The parsers' exceptions have no other base class.
        raise TakeoverError(
            f"{path} cannot be read: {error}. Restore it, or run `takeover train --model {path.parent.name}`."
        ) from error


def _has_fresh_signals(task: Task, is_fresh: dict[str, bool]) -> bool:
    """Whether any signal is fresh, and one in each group of `task.rests_on` of which the model has an input."""
    for group in task.rests_on:
        signals = is_fresh.keys() & group
        if signals and not any(is_fresh[name] for name in signals):
            return False
    return any(is_fresh.values())
