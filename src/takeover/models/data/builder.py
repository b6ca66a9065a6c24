"""Builds a dataset from labelled timestamps in a study's recordings."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from takeover.common.errors import TakeoverError
from takeover.labeling.epochs import list_recorded_roles
from takeover.labeling.labels import Labels
from takeover.labeling.run_recording import RunRecording
from takeover.models.data.dataset import Arrays, Dataset, Task, select_rows
from takeover.models.data.participant_baseline import read_participant_baseline
from takeover.models.data.preprocessing import ParticipantBaseline, Preprocessor, read_recorded_signals
from takeover.models.data.shared_arrays import create_shared_array, delete_orphaned_arrays, release_pages
from takeover.models.presets import Hyperparameters
from takeover.models.settings import ModelSettings, list_input_roles
from takeover.study.directory import Run, Study
from takeover.study.parallel import run_in_parallel

EventRow = dict[str, Any]  # A row of events.csv.
INDEX_COLUMNS = ("participant", "trial", "scenario")
MIN_TIMESTAMPS_PER_PROCESS = 1000  # With fewer, starting a process costs more than it saves.


@dataclass(frozen=True)
class DatasetRequest:
    """The arguments of `DatasetSpec.build`."""

    study: Study
    labels: Labels
    settings: ModelSettings
    hyperparameters: Hyperparameters
    spacing_s: float | None = None  # Minimum time between windows' ends. By default, the window length.


class LabeledTimestamp(NamedTuple):
    """One example: the time at which its window ends, and its labels."""

    event: EventRow
    time_s: float  # On the run's LSL clock.
    labels: dict[str, Any]  # By task. A task that is absent has no label here.
    index_values: dict[str, Any]  # Additional columns of `Dataset.index`.


def list_recorded_sensors(study: Study, events: pd.DataFrame) -> list[str]:
    """Return the sensor roles that a model can use and that any run in `events` recorded."""
    roles = list_recorded_roles(study, events)
    return [role for role in list_input_roles() if role in roles]


def build_dataset(
    study: Study, timestamps: Sequence[LabeledTimestamp], tasks: dict[str, Task], preprocessor: Preprocessor
) -> Dataset:
    """Return a dataset with one row per timestamp. `timestamps` should be grouped by participant and run."""
    if not timestamps:
        raise TakeoverError(
            f"{study.raw_directory} has no trial to learn from. See the statuses in derived/events.csv."
        )
    inputs = _compute_shared_inputs(study, timestamps, preprocessor)
    index = pd.DataFrame(
        [{name: timestamp.event[name] for name in INDEX_COLUMNS} | timestamp.index_values for timestamp in timestamps]
    )
    labels = {
        name: np.array([np.full(task.size, row.labels.get(name, np.nan)) for row in timestamps], np.float32)
        for name, task in tasks.items()
    }
    dataset = Dataset(index, inputs, labels, tasks, tuple(preprocessor.scenarios)).drop_uninformative()
    if not dataset.tasks:
        raise TakeoverError(
            f"{study.raw_directory} has no label that varies, so there is nothing to learn. Record more trials."
        )
    return dataset


def _compute_shared_inputs(study: Study, timestamps: Sequence[LabeledTimestamp], preprocessor: Preprocessor) -> Arrays:
    """Return the inputs as memory maps, which the workers fill here and read in training without a copy."""
    delete_orphaned_arrays(study.training_directory)
    template = preprocessor.compute_inputs(0.0, {}, [], ParticipantBaseline())
    inputs = {
        name: np.asarray(create_shared_array(study.training_directory, (len(timestamps), *values.shape), values.dtype))
        for name, values in template.items()
    }
    jobs = []
    start = 0
    for participant, group in groupby(timestamps, lambda timestamp: timestamp.event["participant"]):
        rows = list(group)
        jobs.append((study, participant, rows, preprocessor, select_rows(inputs, slice(start, start + len(rows)))))
        start += len(rows)
    process_count = 1 + len(timestamps) // MIN_TIMESTAMPS_PER_PROCESS
    run_in_parallel(_write_participant_inputs, jobs, "Preparing examples", max_new_workers=process_count)
    return inputs


def _write_participant_inputs(
    study: Study, participant: str, timestamps: list[LabeledTimestamp], preprocessor: Preprocessor, output: Arrays
) -> None:
    baseline = read_participant_baseline(study, participant)
    rows = []
    for run_name, group in groupby(timestamps, lambda timestamp: timestamp.event["run"]):
        recording = RunRecording(Run(study.get_participant_directory(participant) / run_name).recording_path)
        signals = read_recorded_signals(recording)
        for timestamp in group:
            rows.append(preprocessor.compute_inputs(timestamp.time_s, signals, recording.markers, baseline))
    for name, values in output.items():
        values[:] = [row[name] for row in rows]
        release_pages(values)
