"""The forecast's examples: one every FORECAST_STEP_S of each takeover, with the ACT and the recovery that followed."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from takeover.labeling.act_labels import ACT_LABEL_COLUMNS, interpolate_act_s
from takeover.labeling.labels import Labels
from takeover.labeling.measures.lane_centring import find_centred_intervals_s
from takeover.labeling.measures.stability import classify_stability
from takeover.labeling.run_recording import RunRecording
from takeover.models.forecast.features import HORIZONS_S, Features, compute_features
from takeover.models.forecast.history import MAX_TAKEOVER_S, find_open_takeover, select_history
from takeover.recording.markers import ClearedMarker, TorDueMarker, TrialStartMarker, select_markers
from takeover.recording.phases import TIME_TOLERANCE_S, select_attempt_markers
from takeover.recording.predictions import FORECAST_STEP_S
from takeover.study.directory import Run, Study
from takeover.study.parallel import run_in_parallel

LABEL_COLUMNS = (
    *("participant", "trial", "run", "scenario", "status", "excluded", "synthetic", "tor_time_s", "on_s"),
    *("manoeuvre", "impossible_values", "lane_centring_s", *ACT_LABEL_COLUMNS),
)
FRAME_COLUMNS = ("participant", "trial", "target", "phase", "time_s", "simulated_s", "act", "ttc")
UNSTABLE_BY_CLASS = {"smooth": 0.0, "oscillating": 1.0, "collision": 1.0}
RUNS_PER_EXTRA_WORKER = 12  # Starting a worker takes longer than reading fewer runs.
END_MARGIN_S = 1e-3  # The last forecast precedes the marker that ends the takeover.


@dataclass(frozen=True)
class ForecastDataset:
    """A row per forecast. A label that is unknown, or that the automation influenced, is NaN."""

    index: pd.DataFrame  # participant, trial, scenario, time_s
    features: Features
    act_s: np.ndarray  # (rows, steps), capped at ACT_CAP_S
    unstable: np.ndarray  # (rows,), 1 or 0

    @property
    def participants(self) -> np.ndarray:
        return np.asarray(self.index["participant"].to_numpy(str))

    def select_rows(self, rows: np.ndarray) -> ForecastDataset:
        features = {name: values[rows] for name, values in self.features.items()}
        return ForecastDataset(self.index.iloc[rows], features, self.act_s[rows], self.unstable[rows])


def select_forecast_frames(labels: Labels) -> Labels:
    """Return `labels` with only the rows and columns of `frames` that the forecast reads."""
    return replace(labels, frames=labels.frames.filter(FRAME_COLUMNS).query("phase == 'on' and target == 'hazard'"))


def build_forecast_dataset(study: Study, labels: Labels) -> ForecastDataset | None:
    """Return the examples of the usable trials, or None without any."""
    events = labels.usable_events
    events = events[events["impossible_values"].isna()]
    hazard_frames = select_forecast_frames(labels).hazard_frames
    jobs = []
    for (participant, run_name), trials in events.groupby(["participant", "run"]):
        frames = [hazard_frames.get((participant, trial)) for trial in trials["trial"]]
        run = Run(study.get_participant_directory(participant) / run_name)
        jobs.append((run, trials.filter(LABEL_COLUMNS).to_dict("records"), frames))
    worker_count = 1 + len(jobs) // RUNS_PER_EXTRA_WORKER
    results = run_in_parallel(_build_run_examples, jobs, "Preparing forecasts", max_new_workers=worker_count)
    parts = [part for result in results for part in result if part]
    if not parts:
        return None
    return ForecastDataset(
        pd.concat([part.index for part in parts], ignore_index=True),
        {name: np.concatenate([part.features[name] for part in parts]) for name in parts[0].features},
        np.concatenate([part.act_s for part in parts]),
        np.concatenate([part.unstable for part in parts]),
    )


def _build_run_examples(
    run: Run, events: list[dict[str, Any]], frames: list[pd.DataFrame | None]
) -> list[ForecastDataset | None]:
    recording = RunRecording(run.recording_path)
    return [_build_trial_examples(recording, *trial) for trial in zip(events, frames, strict=True)]


def _build_trial_examples(
    recording: RunRecording, event: dict[str, Any], frames: pd.DataFrame | None
) -> ForecastDataset | None:
    """`frames` are the trial's rows of act.parquet for the hazard, in the phase `on`."""
    starts = select_markers(recording.markers, TrialStartMarker)
    start = [marker for marker in starts if marker.time_s <= event["tor_time_s"]][-1]
    markers = select_attempt_markers(recording.markers, start)
    due_s = select_markers(markers, TorDueMarker)[0].time_s
    end_s = min(event["tor_time_s"] + event["on_s"], due_s + MAX_TAKEOVER_S) - END_MARGIN_S
    takeover = find_open_takeover(markers, end_s)
    history = select_history(takeover, recording.ego, recording.actors, end_s) if takeover else None
    if history is None:
        return None
    steps = (history.simulated_s + TIME_TOLERANCE_S) // FORECAST_STEP_S
    rows = np.flatnonzero(np.diff(steps, prepend=-1))
    times_s = history.ego.times_s[rows]
    features = compute_features(history, rows)

    centred_from_s = min((start_s for start_s, _ in find_centred_intervals_s(markers)), default=np.inf)
    act_s = np.full((len(rows), len(HORIZONS_S)), np.nan)
    if frames is not None:
        frame_times_s = frames["time_s"] + event["tor_time_s"]
        now_s = np.interp(times_s, frame_times_s, frames["simulated_s"], right=np.nan)
        act_s = interpolate_act_s(event, frames, now_s[:, None] + HORIZONS_S, centred_from_s - event["tor_time_s"])
    cleared_s = min((marker.time_s for marker in select_markers(markers, ClearedMarker)), default=np.inf)
    act_s[(times_s >= cleared_s) | np.isnan(features["act_s"])] = np.nan

    unstable = np.nan
    if np.isinf(centred_from_s) and event["automation_assisted"] is not True:
        unstable = UNSTABLE_BY_CLASS.get(classify_stability(recording, event, frames)["recovery"], np.nan)
    if event["status"] != "ok" and unstable == 0:  # Without a takeover, no recovery was smooth.
        unstable = np.nan
    index = pd.DataFrame({name: event[name] for name in ("participant", "trial", "scenario")} | {"time_s": times_s})
    return ForecastDataset(index, features, act_s, np.full(len(rows), unstable))
