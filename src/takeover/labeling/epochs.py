"""Cuts signals into epochs: a window of equal length around an event of each trial."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from takeover.common.errors import TakeoverError
from takeover.experiment.session.telemetry import ACTORS
from takeover.labeling.cache import get_timeline_directory
from takeover.labeling.labels import Labels
from takeover.labeling.measures.surrogate_safety import PAIR_MEASURES
from takeover.labeling.run_recording import RunRecording
from takeover.labeling.timelines import DISCRETE_CHANNELS
from takeover.recording.phases import split_attempts
from takeover.recording.roles import SENSOR_ROLES
from takeover.recording.xdf_salvage import read_stream_specs
from takeover.signals.causal_filter import RATE_HZ
from takeover.signals.resampling import resample_to_grid
from takeover.signals.sample_clock import find_lost_times, reconstruct_sample_clock
from takeover.study.directory import Run, Study
from takeover.study.settings import format_suggestion

MAX_VALUE_COUNT = 500_000_000  # 4 GB
GRID_TOLERANCE = 1e-6
NON_SIGNAL_COLUMNS = ("time_s", "trial", "phase", "ndrt", "synthetic")


@dataclass(frozen=True)
class Epochs:
    """It unpacks as `values, trials`, and NumPy functions take it as `values`.

    Attributes:
        values: Shape (trials, time, channels). NaN where the signal or the anchor is missing.
        trials: The rows of events.csv, in the order of the first axis.
        times_s: The time from the anchor along the second axis.
        channels: The names along the third axis.
    """

    values: np.ndarray
    trials: pd.DataFrame
    times_s: np.ndarray
    channels: list[str]

    def __iter__(self) -> Iterator[Any]:
        return iter((self.values, self.trials))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.values, dtype=dtype, copy=copy)


class _RunTrials(NamedTuple):
    run: Run
    rows: np.ndarray  # positions in the trial table


def extract_epochs(
    study: Study,
    labels: Labels,
    trials: pd.DataFrame,
    signal: str,
    span_s: tuple[float, float],
    anchor: str | pd.Series = "tor",
    rate_hz: float = RATE_HZ,
) -> Epochs:
    """Return `signal` from `span_s[0]` up to, but not including, `span_s[1]` around `anchor` in each of `trials`.

    `StudyData.get_epochs` describes the arguments.
    """
    if not -math.inf < span_s[0] < span_s[1] < math.inf:
        raise TakeoverError(f"start_s must be less than end_s, and both finite, got {span_s[0]} and {span_s[1]}.")
    if not 0 < rate_hz < math.inf:
        raise TakeoverError(f"rate_hz must be finite and above 0, got {rate_hz}.")
    runs = _group_by_run(study, trials)
    source = _find_source(study, labels, trials, signal)
    sample_count = math.ceil((span_s[1] - span_s[0]) * rate_hz - GRID_TOLERANCE)
    shape = (len(trials), sample_count, len(source.channels))
    if math.prod(shape) > MAX_VALUE_COUNT:
        raise TakeoverError(f"Epochs of shape {shape} have over {MAX_VALUE_COUNT:,} values. Lower rate_hz or the span.")
    times_s = span_s[0] + np.arange(sample_count) / rate_hz
    anchors_s = _get_anchor_times_s(labels.events, trials, runs, anchor)
    values = np.full(shape, np.nan)
    for run, rows in runs:
        rows = rows[np.isfinite(anchors_s[rows])]
        if len(rows):
            values[rows] = source.read(run, trials.iloc[rows], anchors_s[rows, None] + times_s)
    return Epochs(values, trials, times_s, source.channels)


def list_signals(study: Study, trials: pd.DataFrame) -> list[str]:
    """Return every name that `extract_epochs` accepts as a signal for `trials`."""
    runs = [run for run, _ in _group_by_run(study, trials)]
    columns = _list_timeline_columns(study, runs)
    roles = list_recorded_roles(study, trials)
    return list(dict.fromkeys([*PAIR_MEASURES, *roles, *columns, *_list_stream_channels(runs)]))


def list_recorded_roles(study: Study, trials: pd.DataFrame) -> list[str]:
    """Return the sensor roles that the run of any of `trials` has samples of, without reading a recording."""
    columns = _list_timeline_columns(study, [run for run, _ in _group_by_run(study, trials)])
    return [name for name in SENSOR_ROLES if f"{name}_valid" in columns]


def _group_by_run(study: Study, trials: pd.DataFrame) -> list[_RunTrials]:
    return [
        _RunTrials(Run(study.get_participant_directory(participant) / run_name), rows)
        for (participant, run_name), rows in trials.groupby(["participant", "run"]).indices.items()
    ]


def _get_timeline_path(study: Study, run: Run) -> Path:
    return get_timeline_directory(study, run.participant) / f"{run.path.name}.parquet"


def _read_timeline_columns(study: Study, run: Run) -> list[str]:
    return list(pq.read_schema(_get_timeline_path(study, run)).names)


@dataclass(frozen=True)
class _TimelineSource:
    study: Study
    channels: list[str]

    def read(self, run: Run, trials: pd.DataFrame, grid_s: np.ndarray) -> np.ndarray:
        stored = set(_read_timeline_columns(self.study, run))
        columns = ["time_s", *(name for name in self.channels if name in stored)]
        table = pd.read_parquet(_get_timeline_path(self.study, run), columns=columns)
        is_held = [name in DISCRETE_CHANNELS or name.endswith("_valid") for name in self.channels]
        values = table.reindex(columns=self.channels).to_numpy(float)
        return _resample(table["time_s"].to_numpy(), values, grid_s, is_held)


@dataclass(frozen=True)
class _FrameSource:
    labels: Labels
    channels: list[str]

    def read(self, run: Run, trials: pd.DataFrame, grid_s: np.ndarray) -> np.ndarray:
        values = np.full((*grid_s.shape, 1), np.nan)
        for index, trial in enumerate(trials.itertuples()):
            frames = self.labels.hazard_frames.get((run.participant, trial.trial))
            if frames is not None:
                # The values may be infinite, so their row numbers are resampled instead.
                times_s = trial.tor_time_s + frames["time_s"].to_numpy()
                rows = _resample(times_s, np.arange(len(frames))[:, None], grid_s[index], [True])[:, 0]
                is_known = np.isfinite(rows)
                values[index, is_known] = frames[self.channels].to_numpy()[rows[is_known].astype(int)]
        return values


@dataclass(frozen=True)
class _StreamSource:
    name: str
    channels: list[str]

    def read(self, run: Run, trials: pd.DataFrame, grid_s: np.ndarray) -> np.ndarray:
        recording = RunRecording(run.recording_path)
        stream = recording.streams.get(self.name)
        if stream is None or not len(stream.times_s):
            return np.full((*grid_s.shape, len(self.channels)), np.nan)
        values = pd.DataFrame(stream.values, columns=stream.spec.channels).reindex(columns=self.channels).to_numpy()
        if not stream.spec.rate_hz:  # An irregular stream has a sample per change.
            rows = np.searchsorted(np.maximum.accumulate(stream.times_s), grid_s, "right") - 1
            return np.where(((rows >= 0) & (grid_s <= recording.span_s[1]))[..., None], values[rows], np.nan)
        clock = reconstruct_sample_clock(stream.times_s, stream.spec.rate_hz, stream.values)
        result = _resample(clock.times_s, values[clock.rows], grid_s, [False] * len(self.channels))
        result[find_lost_times(clock, grid_s.ravel()).reshape(grid_s.shape)] = np.nan
        return result


def _find_source(
    study: Study, labels: Labels, trials: pd.DataFrame, signal: str
) -> _TimelineSource | _FrameSource | _StreamSource:
    if signal in PAIR_MEASURES:
        return _FrameSource(labels, [signal])
    runs = [run for run, _ in _group_by_run(study, trials)]
    columns = _list_timeline_columns(study, runs)
    if signal in SENSOR_ROLES and f"{signal}_valid" in columns:
        return _TimelineSource(study, list(SENSOR_ROLES[signal].timeline_channels))
    if signal in columns:
        return _TimelineSource(study, [signal])
    if channels := _list_stream_channels(runs).get(signal):
        return _StreamSource(signal, channels)
    suggestion = format_suggestion(signal, list_signals(study, trials))
    raise TakeoverError(f"signal={signal!r} was not recorded in these trials. {suggestion}")


def _list_timeline_columns(study: Study, runs: Sequence[Run]) -> list[str]:
    names = (name for run in runs for name in _read_timeline_columns(study, run))
    return [name for name in dict.fromkeys(names) if name not in NON_SIGNAL_COLUMNS]


def _list_stream_channels(runs: Sequence[Run]) -> dict[str, list[str]]:
    """Return the channel names of each numeric stream that has one sample at a time."""
    specs = (spec for run in runs for spec in read_stream_specs(run.recording_path))
    return {spec.name: list(spec.channels) for spec in specs if spec.format != "string" and spec.name != ACTORS.name}


def _resample(times_s: np.ndarray, values: np.ndarray, grid_s: np.ndarray, is_held: list[bool]) -> np.ndarray:
    if len(times_s) < 2:
        return np.full((*grid_s.shape, values.shape[1]), np.nan)
    return resample_to_grid(times_s, values, grid_s.ravel(), is_held).reshape(*grid_s.shape, -1)


def _get_anchor_times_s(
    events: pd.DataFrame, trials: pd.DataFrame, runs: Sequence[_RunTrials], anchor: str | pd.Series
) -> np.ndarray:
    """Return the time of `anchor` in each of `trials` on its run's clock, or NaN where it did not occur."""
    offsets_s = {
        "tor": pd.Series(0.0, trials.index),
        "takeover": trials["tot_s"],
        "hand_back": trials["on_s"].where(trials["after_s"].notna()),
    }
    offsets_s |= {str(name): column for name, column in trials.items() if str(name).endswith("_s")}
    if isinstance(anchor, str) and anchor not in offsets_s:
        return _find_marker_times_s(trials, runs, anchor, list(offsets_s))
    offset_s = offsets_s[anchor] if isinstance(anchor, str) else _align_anchor(events, trials, anchor)
    return np.asarray((trials["tor_time_s"] + offset_s).to_numpy(float))


def _align_anchor(events: pd.DataFrame, trials: pd.DataFrame, anchor: pd.Series) -> pd.Series:
    """Return `anchor` for each of `trials`. After a merge or `reset_index`, their index is not that of `events`."""
    keys = ["participant", "trial"]
    is_column = anchor.name in trials and anchor.equals(trials[anchor.name])
    if not is_column and not np.array_equal(events[keys].reindex(trials.index), trials[keys]):
        raise TakeoverError(
            "trials does not have the index of events, as after merge or reset_index, so anchor cannot be matched to "
            'its rows. Make the times a column of trials, and pass its name, as in anchor="first_brake_s".'
        )
    return anchor if is_column else anchor.reindex(trials.index)


def _find_marker_times_s(
    trials: pd.DataFrame, runs: Sequence[_RunTrials], event: str, other_anchors: list[str]
) -> np.ndarray:
    times_s = np.full(len(trials), np.nan)
    recorded_events: set[str] = set()
    for run, rows in runs:
        first_times_s: dict[tuple[int, int], dict[str, float]] = {}
        for start, markers in split_attempts(RunRecording(run.recording_path).markers):
            events = {marker.to_dict()["event"]: marker.time_s for marker in reversed(markers)}
            first_times_s[start.trial, start.attempt] = events
            recorded_events |= events.keys()
        keys = zip(trials["trial"].iloc[rows], trials["attempt"].iloc[rows], strict=True)
        times_s[rows] = [first_times_s.get(key, {}).get(event, np.nan) for key in keys]
    if event not in recorded_events:
        suggestion = format_suggestion(event, [*other_anchors, *sorted(recorded_events)])
        raise TakeoverError(f"anchor={event!r} occurs in none of these trials. {suggestion}")
    return times_s
