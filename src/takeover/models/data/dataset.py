"""The dataset that every model learns from: input windows, with labels for one or more tasks."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from takeover.models.data.shared_arrays import read_rows
from takeover.signals.causal_filter import RATE_HZ
from takeover.study.settings import Settings

Arrays = dict[str, np.ndarray]  # By input or task name, with one row per example.
INTERVAL_LEVEL = 0.9  # Nominal coverage of a regression task's prediction intervals.
CHUNK_ROW_COUNT = 512  # Bounds the memory of the windows that are copied from a dataset at one time.


class Task(Settings):
    """A prediction target. The field names are keys of a stored model's settings.json.

    Attributes:
        classes: The class names. Empty for regression.
        size: The number of values per label.
        at_most: The upper bound of a regression's predictions.
        is_signed: Whether a regression's predictions may be negative. Otherwise their lower bound is 0.
        rests_on: Groups of signals. A live prediction needs recent samples of one signal in each group.
        before_tor: Whether a live prediction is defined only before the TOR.
        source_task: The regression task whose labels each fold discretizes into this task's classes.
        hidden_inputs: The inputs that would leak this task's label, and that a learner must not use for it.
    """

    classes: tuple[str, ...] = ()
    size: int = 1
    at_most: float | None = None
    is_signed: bool = False
    rests_on: tuple[tuple[str, ...], ...] = ()
    before_tor: bool = False
    source_task: str | None = None
    hidden_inputs: tuple[str, ...] = ()

    @property
    def output_size(self) -> int:
        """The number of values per prediction."""
        return len(self.classes) or self.size

    @property
    def bounds(self) -> tuple[float, float | None]:
        """The range of a regression's predictions."""
        return -np.inf if self.is_signed else 0.0, self.at_most

    def encode_labels(self, labels: np.ndarray) -> np.ndarray:
        """Return `labels`, shape (rows, size), in the shape of predictions: a class index becomes a one-hot row."""
        if not self.classes:
            return labels
        return np.where(np.isfinite(labels), labels == np.arange(self.output_size), np.nan)


class DatasetSchema(Settings):
    """The properties of a dataset that determine a network's architecture."""

    shapes: dict[str, tuple[int, ...]]  # (samples, channels) for a signal, (values,) for a vector, () for a category.
    tasks: dict[str, Task]
    scenarios: tuple[str, ...] = ()
    rate_hz: float = RATE_HZ
    has_cycle_features: bool = True  # Whether hand-crafted features describe beats, breaths and skin responses.
    domain_count: int = 1  # Labs or participants in the training data.

    @property
    def signals(self) -> list[str]:
        """The names of the inputs that have a time axis."""
        return [name for name, shape in self.shapes.items() if len(shape) == 2]


@dataclass(frozen=True)
class Dataset:
    """Arrays with one row per example. A missing value is NaN, and a class label is the class's index."""

    index: pd.DataFrame  # `participant`, and for a study also `trial`, `scenario` and `moment`.
    inputs: Arrays
    labels: Arrays  # Shape (rows, task.size).
    tasks: dict[str, Task]
    scenarios: tuple[str, ...] = ()
    rate_hz: float = RATE_HZ
    has_cycle_features: bool = True

    @property
    def schema(self) -> DatasetSchema:
        return DatasetSchema(
            shapes={name: values.shape[1:] for name, values in self.inputs.items()},
            tasks=self.tasks,
            scenarios=self.scenarios,
            rate_hz=self.rate_hz,
            has_cycle_features=self.has_cycle_features,
        )

    @property
    def participants(self) -> np.ndarray:
        """Each row's participant."""
        return np.asarray(self.index["participant"].to_numpy(str))

    def select_inputs(self, names: Collection[str]) -> Dataset:
        return replace(self, inputs={name: values for name, values in self.inputs.items() if name in names})

    def select_tasks(self, names: Collection[str]) -> Dataset:
        tasks = {name: task for name, task in self.tasks.items() if name in names}
        return replace(self, labels={name: self.labels[name] for name in tasks}, tasks=tasks)

    def drop_uninformative(self) -> Dataset:
        """Drop the inputs that are entirely missing, and the tasks that have no label or a single class."""
        task_names = []
        for name, labels in self.labels.items():
            min_distinct_count = 2 if self.tasks[name].classes else 1
            if len(np.unique(labels[np.isfinite(labels)])) >= min_distinct_count:
                task_names.append(name)
        input_names = [name for name, values in self.inputs.items() if _has_finite_value(values)]
        return self.select_tasks(task_names).select_inputs(input_names)


def _has_finite_value(values: np.ndarray) -> bool:
    starts = range(0, len(values), CHUNK_ROW_COUNT)
    return any(np.isfinite(read_rows(values, slice(start, start + CHUNK_ROW_COUNT))).any() for start in starts)


def select_rows(arrays: dict[str, Any], rows: Any) -> dict[str, Any]:
    """Index the first axis of each array or tensor with `rows`."""
    return {name: read_rows(values, rows) for name, values in arrays.items()}


def map_row_chunks(function: Callable[[np.ndarray], Arrays], indices: np.ndarray) -> Arrays:
    """Call `function` with up to CHUNK_ROW_COUNT of `indices` at a time, and concatenate the results."""
    parts = [function(chunk) for chunk in np.split(indices, range(CHUNK_ROW_COUNT, len(indices), CHUNK_ROW_COUNT))]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
