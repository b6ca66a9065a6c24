"""Adapts the predictions of TOT to a participant's own earlier takeovers. The monitor and `predict_run` share it."""

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from takeover.labeling.episodes import extract_episodes
from takeover.labeling.run_recording import RunRecording
from takeover.labeling.settings import classify_tot
from takeover.models.data.dataset import Arrays
from takeover.models.data.input_signal import Signals
from takeover.models.data.preprocessing import ParticipantBaseline, read_recorded_signals
from takeover.models.evaluation.metrics import OutOfFoldPredictions
from takeover.models.evaluation.personalization import personalize_predictions
from takeover.models.inference.metadata import ModelMetadata
from takeover.recording.markers import DriveStartMarker, Marker, TrialStartMarker
from takeover.recording.phases import split_attempts
from takeover.study.directory import Run

type AttemptKey = tuple[int, int]  # trial, attempt


class _Observation(NamedTuple):
    tot_s: float = math.nan  # NaN unless the attempt is a valid takeover
    predictions: Arrays | None = None  # at its TOR, without personalization


class Personalizer:
    """Holds one participant's attempts in chronological order.

    Args:
        predict: Maps one example's inputs to its predictions, neither with a batch axis.
    """

    def __init__(
        self, metadata: ModelMetadata, predict: Callable[[Arrays], Arrays], baseline: ParticipantBaseline
    ) -> None:
        self._metadata = metadata
        self._predict = predict
        self._baseline = baseline
        self._task_names = [name for name in ("tot_s", "tot") if name in metadata.tasks]
        self._observations: dict[AttemptKey, _Observation] = {}

    def add_runs(self, runs: Iterable[Run], current: TrialStartMarker | None = None) -> None:
        """Add the recorded attempts of `runs`, which are in chronological order, that precede `current`."""
        for run in runs if self._task_names else ():
            recording = RunRecording(run.recording_path)
            markers = list(takewhile(lambda marker: not _is_start_of(marker, current), recording.markers))
            self.add_attempts(markers, read_recorded_signals(recording))
            if len(markers) < len(recording.markers):
                break

    def add_attempts(self, markers: Sequence[Marker], signals: Signals) -> None:
        """Add or update each attempt among the time-ordered `markers`. `signals` must cover a new takeover's TOR."""
        for start, attempt_markers in split_attempts(markers) if self._task_names else ():
            # After a crash, an attempt has no end marker, and the next run's markers follow it.
            drive_markers = list(takewhile(lambda marker: not isinstance(marker, DriveStartMarker), attempt_markers))
            [episode] = extract_episodes(drive_markers, math.inf)
            key = (start.trial, start.attempt)
            predictions = self._observations.get(key, _Observation()).predictions
            tot_s = episode.takeover_s - episode.tor_s
            if predictions is None and tot_s > 0:
                inputs = self._metadata.preprocessor.compute_inputs(episode.tor_s, signals, [start], self._baseline)
                predictions = self._predict(inputs)
            is_valid = episode.status == "ok" and episode.kind == "takeover" and self._metadata.matches_request(start)
            self._observations[key] = _Observation(tot_s if is_valid else math.nan, predictions)

    def adapt_predictions(self, predictions: Arrays, current: TrialStartMarker | None) -> Arrays:
        """Return one example's `predictions`, with the offsets from the takeovers that precede `current`."""
        if current is None:
            return predictions
        earlier_keys = takewhile(lambda key: key != (current.trial, current.attempt), self._observations)
        observations = [self._observations[key] for key in earlier_keys]
        history = [(tot_s, outputs) for tot_s, outputs in observations if outputs and math.isfinite(tot_s)]
        if not history:
            return predictions
        adapted = dict(predictions)
        for name in self._task_names:
            task = self._metadata.tasks[name]
            labels = np.array([*(tot_s for tot_s, _ in history), np.nan])[:, None]
            if task.classes:
                labels = classify_tot(labels, self._metadata.tot_cutoffs_s or (math.nan, math.nan))
            values = np.array([*(outputs[name] for _, outputs in history), predictions[name]], float)
            rows = OutOfFoldPredictions(np.zeros(len(values)), labels, values)
            adapted[name] = personalize_predictions(task, rows, np.arange(len(values)), len(history), 0).values[-1]
        return adapted


def _is_start_of(marker: Marker, current: TrialStartMarker | None) -> bool:
    if current is None or not isinstance(marker, TrialStartMarker):
        return False
    return (marker.trial, marker.attempt) == (current.trial, current.attempt)
