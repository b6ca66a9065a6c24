"""What the runs recorded about the procedure: each trial's cue and settings, and the rest and practice before them."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from takeover.analysis.report.request_sentences import describe_lane_centring, list_request_clauses
from takeover.experiment.config.cue import parse_stored_cue
from takeover.experiment.config.lane_centring import LaneCentring
from takeover.experiment.config.thresholds import Thresholds
from takeover.experiment.hmi.cues import describe_cue, is_audible
from takeover.recording.markers import (
    BaselineEndMarker,
    BaselineStartMarker,
    DriveEndMarker,
    DriveStartMarker,
    Marker,
    TrialStartMarker,
    select_markers,
)
from takeover.recording.verification import read_verified_recording
from takeover.scenarios.traffic_settings import TrafficSettings
from takeover.simulation.weather import VisibilitySettings
from takeover.study.directory import Run
from takeover.study.parallel import run_in_parallel

ATTEMPT_KEY = ["participant", "run", "trial", "attempt"]
PROCEDURE_MARKER_CLASSES = (BaselineStartMarker, BaselineEndMarker, DriveStartMarker, DriveEndMarker, TrialStartMarker)
LEVEL_PREFIX = "level:"  # of a factor's column in `RunRecords.trials`, since a factor may be named like a setting


class TrialSettings(NamedTuple):
    """The settings under which one attempt was run."""

    participant: str
    run: str
    trial: int
    attempt: int
    cue_phrases: tuple[str, ...]  # one per modality of the TOR, so none in a no-alarm trial
    request_clauses: tuple[str, ...]
    is_audible: bool
    monitoring_before_s: float  # 0 without a monitoring request
    lead_s: float
    speed_kmh: float
    traffic: TrafficSettings
    traffic_per_min: float  # applies if `traffic` sets no density
    visibility: VisibilitySettings
    map_name: str
    brake_threshold: float  # a fraction of the pedal's travel
    steering_threshold_deg: float
    manual_m: float  # 0 if the driver could hand back at once


class PreparationStep(NamedTuple):
    participant: str
    step: str  # rest or practice
    duration_s: float


class RunRecords(NamedTuple):
    trials: pd.DataFrame  # the events that the runs hold, with the fields of `TrialSettings` added
    preparation: pd.DataFrame  # a `PreparationStep` per row, in the order that they were run


def load_run_records(runs: Sequence[Run], events: pd.DataFrame, factor_columns: Sequence[str]) -> RunRecords:
    """Read the markers of `runs`, which are oldest first and not imported."""
    trial_settings: list[TrialSettings] = []
    preparation: list[PreparationStep] = []
    started_participants = set()
    jobs = [(run.recording_path,) for run in runs]
    for run, markers in zip(runs, run_in_parallel(_read_markers, jobs, "Reading runs", max_new_workers=1), strict=True):
        if run.participant not in started_participants:
            preparation += _iter_preparation_steps(run.participant, markers)
        for start in select_markers(markers, TrialStartMarker):
            trial_settings.append(_get_trial_settings(run, start))
            started_participants.add(run.participant)
    settings = pd.DataFrame(trial_settings, columns=TrialSettings._fields).astype(events.dtypes[ATTEMPT_KEY])
    events = events.rename(columns={name: LEVEL_PREFIX + name for name in factor_columns if name != "ndrt"})
    return RunRecords(
        events.merge(settings.drop_duplicates(ATTEMPT_KEY), on=ATTEMPT_KEY),
        pd.DataFrame(preparation, columns=PreparationStep._fields),
    )


def _read_markers(recording_path: Path) -> list[Marker]:
    markers = read_verified_recording(recording_path, markers_only=True).markers
    return [marker for marker in markers if isinstance(marker, PROCEDURE_MARKER_CLASSES)]


def _get_trial_settings(run: Run, start: TrialStartMarker) -> TrialSettings:
    """The cue in `start` includes the overrides of the trial's condition and scenario."""
    settings = run.info["settings"]
    experiment = settings["experiment"]
    thresholds = Thresholds(**experiment["takeover"])
    cue = parse_stored_cue(start.cue)
    course = _resolve_course_settings(settings, start)
    clauses = list_request_clauses(cue, start.automation_level, thresholds)
    if lane_centring := _resolve_lane_centring(settings, start):
        clauses += (describe_lane_centring(lane_centring),)
    return TrialSettings(
        participant=run.participant,
        run=run.path.name,
        trial=start.trial,
        attempt=start.attempt,
        cue_phrases=tuple(describe_cue(cue)),
        request_clauses=clauses,
        is_audible=any(is_audible(stage.modalities) for stage in cue.list_stages()),
        monitoring_before_s=cue.monitoring.before_s if cue.monitoring else 0.0,
        lead_s=start.lead_s or cue.lead_s or course["lead_s"],
        speed_kmh=course["speed_kmh"],
        traffic=TrafficSettings(**{key: course[key] for key in TrafficSettings.model_fields if key in course}),
        traffic_per_min=course["traffic_per_min"],
        visibility=VisibilitySettings(**{key: course[key] for key in VisibilitySettings.model_fields if key in course}),
        map_name=settings["simulation"]["map"],
        brake_threshold=thresholds.brake,
        steering_threshold_deg=thresholds.steering_deg,
        manual_m=experiment["manual_m"] or 0,
    )


def _list_levels(settings: Mapping[str, Any], start: TrialStartMarker) -> list[dict[str, Any]]:
    """Return the stored overrides of each of the trial's levels."""
    trial_levels = {"ndrt": start.ndrt, "condition": start.condition, **start.levels}
    factors = settings["experiment"].get("factors", {})
    return [factor["levels"].get(trial_levels.get(name), {}) for name, factor in factors.items()]


def _resolve_lane_centring(settings: Mapping[str, Any], start: TrialStartMarker) -> LaneCentring | None:
    values = settings["experiment"].get("lane_centring")
    for level in _list_levels(settings, start):
        values = level.get("lane_centring", values)
    return None if values is None else LaneCentring(**values)


def _resolve_course_settings(settings: Mapping[str, Any], start: TrialStartMarker) -> dict[str, Any]:
    """Return the run's `scenarios` settings with the overrides of the trial's scenario, and then of its levels."""
    scenarios = settings["scenarios"]
    values: dict[str, Any] = {}
    for overrides in (scenarios, scenarios["hazards"][start.scenario], *_list_levels(settings, start)):
        if overrides.get("weather") == "clear":
            values.pop("visibility_m", None)
        values |= {key: value for key, value in overrides.items() if value is not None}
    return values


def _iter_preparation_steps(participant: str, markers: Sequence[Marker]) -> Iterator[PreparationStep]:
    """Yield each baseline and practice drive that ended before the first trial."""
    start: Marker | None = None
    for marker in markers:
        match start, marker:
            case _, TrialStartMarker():
                return
            case _, BaselineStartMarker() | DriveStartMarker():
                start = marker
            case BaselineStartMarker(time_s=start_s), BaselineEndMarker():
                yield PreparationStep(participant, "rest", marker.time_s - start_s)
            case DriveStartMarker(practice=True, time_s=start_s), DriveEndMarker():
                yield PreparationStep(participant, "practice", marker.time_s - start_s)
