"""The cognitive-load and drowsiness datasets: sensor windows from before each TOR, with that trial's label."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from takeover.common.errors import TakeoverError
from takeover.labeling.labels import Labels
from takeover.labeling.settings import AWAKE_KSS_LIMIT, MIN_DROWSY_KSS
from takeover.models.data.builder import (
    DatasetRequest,
    EventRow,
    LabeledTimestamp,
    build_dataset,
    list_recorded_sensors,
)
from takeover.models.data.dataset import Dataset, Task
from takeover.models.data.preprocessing import HRV_ROLES, Preprocessor
from takeover.models.settings import list_input_roles
from takeover.study.settings import format_suggestion

NDRT_SETTLING_S = 10.0  # The start of an NDRT, from which no window is taken.
KSS_PERIOD_S = 300.0  # The KSS asks about the last five minutes.
DEFAULT_NDRT_S = 60.0  # Assumed when the start of the NDRT is unknown.
DEFAULT_LAB = "this study"


def build_load_dataset(request: DatasetRequest) -> Dataset:
    """Return a dataset with one task per entry of `models.targets`, or else with the NDRT as its task."""
    _check_target_ndrts(request)
    events = _select_usable_events(request.labels)
    targets = request.settings.targets or {"ndrt": {name: [name] for name in sorted(set(events["ndrt"]))}}
    trial_labels = pd.DataFrame(index=events.index)
    tasks = {}
    for target, classes in targets.items():
        class_indices = events["ndrt"].map({ndrt: n for n, ndrts in enumerate(classes.values()) for ndrt in ndrts})
        if class_indices.nunique() > 1:
            trial_labels[target] = class_indices
            tasks[target] = Task(classes=tuple(classes))
    if not tasks:
        raise TakeoverError(
            f"{request.study.raw_directory} has no two classes of NDRT to tell apart. "
            "Check models.targets in study.yaml."
        )
    return _build_state_dataset(request, events, trial_labels, tasks, max_span_s=np.inf)


def build_drowsiness_dataset(request: DatasetRequest) -> Dataset:
    """Return a dataset with the task `drowsy`. A trial whose KSS lies between the two classes has no examples."""
    events = _select_usable_events(request.labels).fillna({"ndrt_s": DEFAULT_NDRT_S})
    is_awake = events["kss"] < AWAKE_KSS_LIMIT
    is_drowsy = events["kss"] >= MIN_DROWSY_KSS
    if not (is_awake.any() and is_drowsy.any()):
        raise TakeoverError(
            f"{request.study.raw_directory} needs both awake (KSS under {AWAKE_KSS_LIMIT}) and drowsy "
            f"(KSS {MIN_DROWSY_KSS} or more) trials, and has {is_awake.sum()} and {is_drowsy.sum()}. "
            "Ask for the KSS with experiment.trial_surveys, or import it."
        )
    trial_labels = is_drowsy.astype(float).where(is_awake | is_drowsy).to_frame("drowsy")
    tasks = {"drowsy": Task(classes=("awake", "drowsy"))}
    return _build_state_dataset(request, events, trial_labels, tasks, max_span_s=KSS_PERIOD_S)


def _check_target_ndrts(request: DatasetRequest) -> None:
    settings_file = request.study.settings_file
    valid_ndrts = sorted({*request.labels.events["ndrt"], *settings_file.values.get("experiment", {}).get("ndrts", {})})
    for target, classes in request.settings.targets.items():
        for ndrt in (ndrt for ndrts in classes.values() for ndrt in ndrts):
            if ndrt not in valid_ndrts:
                message = f"no NDRT is called {ndrt}. {format_suggestion(ndrt, valid_ndrts)}"
                settings_file.raise_error(("models", "targets", target), message)


def _select_usable_events(labels: Labels) -> pd.DataFrame:
    """Return the usable trials. An imported one without `ndrt_s` is assumed to span the period of its label."""
    events = labels.usable_events
    label_period_s = np.where(events["kss"].notna(), KSS_PERIOD_S + NDRT_SETTLING_S, DEFAULT_NDRT_S)
    assumed_s = np.fmin(events["since_previous_trial_s"], label_period_s).where(events["simulator"] == "imported")
    return events.fillna({"ndrt_s": assumed_s})


def _build_state_dataset(
    request: DatasetRequest, events: pd.DataFrame, trial_labels: pd.DataFrame, tasks: dict[str, Task], max_span_s: float
) -> Dataset:
    """`trial_labels` has the rows of `events` and a column per task. Windows lie within `max_span_s` of the TOR."""
    settings = request.settings
    requested_sensors = settings.signals or list_input_roles()
    input_names = [name for name in list_recorded_sensors(request.study, events) if name in requested_sensors]
    if not input_names:
        raise TakeoverError(
            f"{request.study.raw_directory} has none of {', '.join(requested_sensors)}. "
            "Give the streams roles in study.yaml."
        )
    if settings.resting_baseline and any(role in input_names for role in HRV_ROLES):
        input_names.append("hrv")

    timestamps: list[LabeledTimestamp] = []
    labeled = trial_labels.dropna(how="all")
    for event, labels in zip(events.loc[labeled.index].to_dict("records"), labeled.to_dict("records"), strict=True):
        timestamps.extend(_iter_timestamps(request, event, labels, max_span_s))
    preprocessor = Preprocessor(
        input_names, request.hyperparameters.window_s, uses_resting_baseline=settings.resting_baseline
    )
    return build_dataset(request.study, timestamps, tasks, preprocessor)


def _iter_timestamps(
    request: DatasetRequest, event: EventRow, labels: dict[str, Any], max_span_s: float
) -> Iterator[LabeledTimestamp]:
    """Yield the ends of evenly spaced windows that do not overlap. The last ends at the TOR."""
    spacing_s = request.spacing_s or request.hyperparameters.window_s
    span_s = np.minimum(event["ndrt_s"] - NDRT_SETTLING_S, max_span_s)
    window_count = int(np.clip(np.nan_to_num(span_s // spacing_s), 0, request.hyperparameters.windows_per_trial))
    lab = DEFAULT_LAB if pd.isna(event["lab"]) else event["lab"]
    for offset_s in np.linspace(0, spacing_s - span_s, window_count)[::-1].tolist():
        index_values = {"moment": "task", "offset_s": offset_s, "lab": lab}
        yield LabeledTimestamp(event, event["tor_time_s"] + offset_s, labels, index_values)
