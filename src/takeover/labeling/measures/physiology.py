"""Measures heart rate and its variability before the TOR, in a window without the previous takeover or task."""

import math
from typing import Any

import numpy as np

from takeover.labeling.attempts import Attempt
from takeover.labeling.measures.ndrt import get_ndrt_span, measure_ndrt
from takeover.recording.markers import (
    BaselineEndMarker,
    DriveStartMarker,
    EngageMarker,
    Marker,
    RecoveryMarker,
    ResumeMarker,
    TrialEndMarker,
)
from takeover.recording.phases import PHASE_S
from takeover.signals.trailing_hrv import compute_segment_hrv, select_longest_segment
from takeover.signals.variability import HRV_WINDOW_S

MIN_WINDOWS_S = {"hr_bpm": 10.0, "rmssd_ms": 30.0, "sdnn_ms": HRV_WINDOW_S}
MAX_SHORTFALL_S = 0.75  # A window counts as complete if it lacks no more than a packet at its ends.
WINDOW_DECIMALS = 6
# The time from each of these markers until the driver counts as undisturbed.
SETTLING_TIMES_S: dict[type[Marker], float] = {
    EngageMarker: PHASE_S,
    RecoveryMarker: PHASE_S,
    TrialEndMarker: 0.0,
    DriveStartMarker: 0.0,
    BaselineEndMarker: 0.0,
    ResumeMarker: 0.0,
}


def compute_undisturbed_s(attempt: Attempt) -> float:
    """Return the time from the last of SETTLING_TIMES_S to the TOR. NaN without any, as in an import's first trial."""
    tor_s = attempt.episode.tor_s
    settled_times_s = [
        marker.time_s + SETTLING_TIMES_S[type(marker)]
        for marker in attempt.recording.markers
        if type(marker) in SETTLING_TIMES_S and marker.time_s <= tor_s
    ]
    return max(tor_s - max(settled_times_s), 0.0) if settled_times_s else math.nan


def measure_physiology(attempt: Attempt) -> dict[str, Any]:
    """Return heart rate, RMSSD and SDNN from the PPG, or else the ECG, with the columns that qualify them."""
    recording = attempt.recording
    tor_s = attempt.episode.tor_s
    ppg = recording.get_sensor_samples("ppg")
    sensor = ppg or recording.get_sensor_samples("ecg")
    if sensor is None:
        return {"physiology_missing_reason": "no PPG or ECG"}
    if attempt.episode.status == "premature":
        return {"physiology_missing_reason": "status is premature"}
    max_window_s = compute_steady_window_s(attempt, HRV_WINDOW_S)
    imu = recording.get_sensor_samples("imu") if ppg else None
    motion = (imu.clock.times_s, imu.values[:, :3]) if imu else None
    segment = select_longest_segment(sensor.get_grid(tor_s, max_window_s), tor_s - max_window_s)
    metrics = compute_segment_hrv(segment, max_window_s, motion, is_ecg=not ppg)
    window_s = max_window_s if segment.duration_s > max_window_s - MAX_SHORTFALL_S else segment.duration_s
    values = {
        name: getattr(metrics, name)
        for name, min_window_s in MIN_WINDOWS_S.items()
        if round(window_s, WINDOW_DECIMALS) >= min_window_s
    }
    is_signal_absent = max_window_s >= MIN_WINDOWS_S["hr_bpm"] and not len(segment.values)
    return values | {
        "pulse_quality": metrics.quality if values else math.nan,
        "physiology_window_s": window_s,
        "physiology_missing_reason": "no valid samples" if is_signal_absent else _explain_missing_values(values),
    }


def compute_steady_window_s(attempt: Attempt, max_s: float) -> float:
    """Return the time before the TOR, at most `max_s`, in which the driver was undisturbed and had the same task."""
    span = attempt.compute_once(get_ndrt_span)
    since_task_changes_s = [-offset_s for offset_s in (span.from_s, span.to_s) if offset_s < 0]
    ndrt_s = attempt.compute_once(measure_ndrt)["ndrt_s"]
    return float(np.nanmin([max_s, attempt.compute_once(compute_undisturbed_s), ndrt_s, *since_task_changes_s]))


def _explain_missing_values(values: dict[str, float]) -> str | None:
    reasons = [f"{name} needs {window_s:g} s" for name, window_s in MIN_WINDOWS_S.items() if name not in values]
    if any(map(math.isnan, values.values())):
        reasons.append("poor or interrupted signal")
    return "; ".join(reasons) or None
