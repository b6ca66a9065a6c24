"""Measures the stages of the request, the automation's fallback and reminders, and the accelerator's first use."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from takeover.experiment.config.thresholds import Thresholds
from takeover.experiment.session.throttle import MIN_PRESS_S, find_throttle_press_s
from takeover.labeling.attempts import Attempt
from takeover.labeling.episodes import Episode, get_planned_tor_onset_s
from takeover.labeling.imported import is_imported
from takeover.labeling.measures.definition import Measure
from takeover.labeling.measures.reporting import Reporting
from takeover.recording.markers import (
    MONITORING_STAGE,
    TOR_STAGE,
    CueFailedMarker,
    CueMarker,
    EngageMarker,
    FallbackMarker,
    HandsOnReminderMarker,
    Marker,
    TakeoverMarker,
    select_markers,
)
from takeover.recording.phases import get_cue_onsets_s, select_attempt_markers


def measure_request(attempt: Attempt) -> dict[str, Any]:
    if is_imported(attempt.run):
        return {}
    episode = attempt.episode
    start = episode.start
    markers = select_attempt_markers(attempt.recording.markers, start)
    if episode.has_outcome_before_tor:  # The session gives the TOR after the reset, outside the phase `on`.
        markers = [marker for marker in markers if marker.time_s <= episode.outcome_s]
    cues = select_markers(markers, CueMarker)
    failures = select_markers(markers, CueFailedMarker)
    stages = [MONITORING_STAGE] if start.cue.get("monitoring") else []
    values: dict[str, Any] = {
        "escalation_count": len({cue.stage for cue in cues} - {MONITORING_STAGE, TOR_STAGE}),
        "cue_side": next((cue.side for cue in reversed(cues) if cue.side), None),
        "failed_modalities": "+".join(sorted({failure.modality for failure in failures})) or None,
        "automation_level": start.automation_level,
        "planned_tor_onset_s": get_planned_tor_onset_s(start),
    }
    if start.cue["modalities"]:
        stages.append(TOR_STAGE)
        values["tor_onset_s"] = episode.monitoring_s
        if episode.status == "ok":
            values["tot_from_tor_s"] = _measure_tot_from_tor_s(episode, markers)
    values["request_stages"] = "+".join(stages) or "none"
    if fallbacks := select_markers(markers, FallbackMarker):
        values["fallback"] = fallbacks[-1].kind
        values["fallback_s"] = fallbacks[0].time_s - episode.tor_s
    if start.automation_level == 2:
        reminders = select_markers(markers, HandsOnReminderMarker)
        values["hands_on_reminder_count"] = sum(reminder.state == "shown" for reminder in reminders)
    return values


def _measure_tot_from_tor_s(episode: Episode, markers: Sequence[Marker]) -> float:
    """After a hand-back between the two stages, the next takeover counts. Without one, the result is NaN."""
    tor_stage_s = episode.tor_s + episode.monitoring_s
    engage_times_s = (marker.time_s for marker in select_markers(markers, EngageMarker))
    engage_s = max((time_s for time_s in engage_times_s if time_s < tor_stage_s), default=-math.inf)
    takeover_s = episode.takeover_s
    if engage_s >= takeover_s:
        times_s = (marker.time_s for marker in select_markers(markers, TakeoverMarker))
        takeover_s = next((time_s for time_s in times_s if engage_s < time_s <= episode.outcome_s), math.nan)
    elif (monitoring := episode.start.cue.get("monitoring")) and not get_cue_onsets_s(markers, TOR_STAGE):
        # The TOR is due at a position, so braking after an early takeover delays it without limit.
        tor_stage_s = min(tor_stage_s, episode.tor_s + monitoring["before_s"])
    return takeover_s - tor_stage_s


def measure_first_throttle(attempt: Attempt) -> float | None:
    episode = attempt.episode.restore_takeover()
    if episode.status != "ok":
        return None
    if episode.takeover_method == "throttle":
        return episode.takeover_s - episode.tor_s
    press_s = find_first_throttle_s(attempt, episode.tor_s, episode.on_end_s)
    return None if press_s is None else press_s - episode.tor_s


def find_first_throttle_s(attempt: Attempt, start_s: float, end_s: float) -> float | None:
    """Return the time on the run's clock of the accelerator's first press from `start_s` to `end_s`."""
    inputs = attempt.recording.inputs
    if not len(inputs.times_s):
        return None
    threshold = Thresholds(**attempt.run.info["settings"]["experiment"]["takeover"]).throttle
    first, last = np.searchsorted(inputs.times_s, [start_s - MIN_PRESS_S, end_s], "right")
    rows = slice(max(first - 1, 0), last)
    samples = zip(inputs.times_s[rows].tolist(), inputs["throttle"][rows].tolist(), strict=True)
    return find_throttle_press_s(samples, start_s, end_s, threshold)


REQUEST_MEASURES = (
    Measure(
        "first_throttle_s",
        float,
        "Time from the cue until the accelerator was its threshold beyond its position at the cue, during `on`",
        measure_first_throttle,
    ),
    Measure("request_stages", str, "As planned: tor, monitoring+tor, monitoring or none", measure_request),
    Measure(
        "planned_tor_onset_s",
        float,
        "The monitoring request's `before_s`, or 0. tot_s is comparable only between trials with the same value",
        measure_request,
    ),
    Measure(
        "tor_onset_s",
        float,
        "Time from the first cue to the TOR, or to when it was due if the driver had taken over. 0 with one stage",
        measure_request,
    ),
    Measure(
        "tot_from_tor_s",
        float,
        "Time from the TOR to the takeover; negative between the two stages, unless the driver handed back there",
        measure_request,
        Reporting(title="Time from the TOR", unit="s", table=None),
    ),
    Measure("escalation_count", int, "The number of escalations that were given", measure_request),
    Measure("cue_side", str, "left or right, if a directional cue pointed to a side", measure_request),
    Measure("failed_modalities", str, "The modalities whose device failed, joined by +", measure_request),
    Measure("automation_level", int, "2 or 3, if the study sets it", measure_request),
    Measure("fallback", str, "The last braking of the automation: stop, minimal_risk or emergency", measure_request),
    Measure("fallback_s", float, "Time from the cue until the automation first braked by itself", measure_request),
    Measure("hands_on_reminder_count", int, "Hands-on reminders during the trial, at Level 2", measure_request),
)
