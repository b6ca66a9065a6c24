"""MUST's dataset: one example at the end of each rated phase, and earlier ones that are labelled only with the NDRT."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from takeover.experiment.surveys.answers import SCALES
from takeover.labeling.act_labels import interpolate_act_s
from takeover.labeling.measures.surrogate_safety import ACT_CAP_S
from takeover.labeling.settings import RATING_CLASSES, TOT_CLASSES, classify_rating
from takeover.models.data.builder import (
    DatasetRequest,
    EventRow,
    LabeledTimestamp,
    build_dataset,
    list_recorded_sensors,
)
from takeover.models.data.dataset import Dataset, Task
from takeover.models.data.preprocessing import Preprocessor
from takeover.models.inference.metadata import CUE_TIMED_TASKS
from takeover.models.settings import list_input_roles

ACT_HORIZON_S = np.arange(1, 21) * 0.25  # Times after the TOR at which ACT is predicted.
NDRT_OFFSETS_S = (-10.0, -20.0)  # Relative to the TOR.
MIN_TIME_IN_NDRT_S = 6.0
ACTIONS = ("brake", "steer")
FRAME_COLUMNS = ("participant", "trial", "target", "time_s", "simulated_s", "act")


def build_takeover_dataset(request: DatasetRequest) -> Dataset:
    events = request.labels.usable_takeover_events
    ndrts = tuple(sorted(set(events["ndrt"])))
    scenarios = tuple(sorted(set(events["scenario"])))
    hazard_frames = replace(request.labels, frames=request.labels.frames.filter(FRAME_COLUMNS)).hazard_frames
    tor_onset_s = request.labels.shortest_tor_onset_s
    timestamps: list[LabeledTimestamp] = []
    for event in events.to_dict("records"):
        frames = hazard_frames.get((event["participant"], event["trial"]))
        timestamps.extend(_iter_timestamps(event, ndrts, frames, tor_onset_s))

    sensors = list_recorded_sensors(request.study, events)
    input_names = ["imu", "imu_at_tor"] if "imu" in sensors else []
    input_names += ["vehicle", *(name for name in sensors if name != "imu"), "hrv", "survey", "scenario", "phase"]
    preprocessor = Preprocessor(input_names, request.hyperparameters.window_s, scenarios)
    dataset = build_dataset(request.study, timestamps, _define_tasks(ndrts), preprocessor)
    return replace(dataset, has_cycle_features=False)  # The `hrv` input describes the beats.


def _define_tasks(ndrts: tuple[str, ...]) -> dict[str, Task]:
    at_tor: dict[str, Any] = {"rests_on": (list_input_roles(), ("vehicle",)), "before_tor": True}
    return {
        # With the paper's trial order, the scenario determines the NDRT.
        "ndrt": Task(classes=ndrts, rests_on=(("imu",),), before_tor=True, hidden_inputs=("scenario",)),
        **dict.fromkeys(SCALES, Task(classes=RATING_CLASSES, rests_on=(("ppg", "ecg", "eda"),))),
        "tot": Task(classes=TOT_CLASSES, source_task="tot_s", **at_tor),
        "tot_s": Task(**at_tor),
        "action": Task(classes=ACTIONS, **at_tor),
        "act": Task(size=len(ACT_HORIZON_S), at_most=ACT_CAP_S, **at_tor),
        "min_act": Task(at_most=ACT_CAP_S, **at_tor),
    }


def _iter_timestamps(
    event: EventRow, ndrts: tuple[str, ...], frames: pd.DataFrame | None, tor_onset_s: float
) -> Iterator[LabeledTimestamp]:
    """Yield one trial's examples. `frames` are its rows of act.parquet for the hazard.

    A trial whose `planned_tor_onset_s` is above `tor_onset_s` has no label for CUE_TIMED_TASKS.
    """
    script = re.sub(r"-v\d+$", "", event["hazard"]) or event["scenario"]  # An imported trial has no hazard id.

    def create_timestamp(name: str, offset_s: float, labels: dict[str, Any], act_s: float = np.nan) -> LabeledTimestamp:
        index_values = {"moment": name, "act_s": act_s, "script": script}
        return LabeledTimestamp(event, event["tor_time_s"] + offset_s, labels, index_values)

    ndrt_label = {"ndrt": ndrts.index(event["ndrt"])}
    tor_labels = ndrt_label | _get_takeover_labels(event, frames) | _get_emotion_labels(event, "before")
    if event["planned_tor_onset_s"] > tor_onset_s:
        tor_labels |= dict.fromkeys(CUE_TIMED_TASKS, np.nan)
    yield create_timestamp("before", 0.0, tor_labels, _get_act_at_tor_s(frames))

    for phase, offset_s in (("on", event["on_s"]), ("after", event["on_s"] + event["after_s"])):
        emotion_labels = _get_emotion_labels(event, phase)
        if np.isfinite(offset_s) and np.isfinite(list(emotion_labels.values())).any():
            yield create_timestamp(phase, offset_s, emotion_labels)

    for offset_s in NDRT_OFFSETS_S:
        if event["ndrt_s"] + offset_s > MIN_TIME_IN_NDRT_S:
            yield create_timestamp("task", offset_s, ndrt_label)


def _get_takeover_labels(event: EventRow, frames: pd.DataFrame | None) -> dict[str, Any]:
    labels = {
        "tot": event["tot_s"],  # A placeholder: each fold derives the classes from `tot_s`.
        "tot_s": event["tot_s"],
    }
    if event["lane_centring_s"] > 0:  # The driver did not decide the path alone.
        return labels
    labels["min_act"] = np.minimum(event["min_act_s"], ACT_CAP_S)
    if not pd.isna(event["action"]):
        labels["action"] = ACTIONS.index(event["action"])
    if frames is not None:
        labels["act"] = interpolate_act_s(event, frames, ACT_HORIZON_S)
    return labels


def _get_emotion_labels(event: EventRow, phase: str) -> dict[str, Any]:
    return {scale: classify_rating(event[f"{scale}_{phase}"]) for scale in SCALES}


def _get_act_at_tor_s(frames: pd.DataFrame | None) -> float:
    if frames is None:
        return np.nan
    earlier_act_s = frames["act"][frames["time_s"] <= 0]
    return float(earlier_act_s.iloc[-1]) if len(earlier_act_s) else np.inf
