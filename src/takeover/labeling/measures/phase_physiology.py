"""Heart rate, skin conductance and breathing rate in each phase of a takeover, and their change from rest."""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from takeover.labeling.attempts import Attempt
from takeover.labeling.measures.definition import Measure
from takeover.labeling.measures.response import measure_response
from takeover.labeling.physiology_traces import MIN_COVERAGE, Physiology, analyze_physiology
from takeover.labeling.run_recording import RunRecording
from takeover.recording.markers import BaselineEndMarker, BaselineStartMarker
from takeover.recording.phases import PHASE_S, PHASES
from takeover.study.directory import Run, inspect_runs

RESPONSE_LATENCY_RANGE_S = (1.0, 4.0)  # of a response to the TOR
RESPONSE_WINDOW_S = 7.0  # from the TOR; all of it must be free of artifacts for the absence of a response to count
MIN_BASELINE_S = 20.0
COVERAGE_TOLERANCE_S = 1e-6


class Quantity(NamedTuple):
    prefix: str
    suffix: str
    title: str
    unit: str

    @property
    def name(self) -> str:
        return f"{self.prefix}_{self.suffix}"

    def get_column(self, phase: str, *, is_change: bool = False) -> str:
        return f"{self.prefix}_{phase}_{'change_' if is_change else ''}{self.suffix}"


RESPONSE_RATE = Quantity("scr", "per_min", "Skin conductance responses", "per min")
TRACE_QUANTITIES = (
    Quantity("hr", "bpm", "Heart rate", "bpm"),
    Quantity("scl", "us", "Skin conductance level", "µS"),
    Quantity("breathing", "per_min", "Breathing rate", "per min"),
)
QUANTITIES = (*TRACE_QUANTITIES, RESPONSE_RATE)


def measure_phase_physiology(attempt: Attempt) -> dict[str, float]:
    physiology = attempt.recording.compute_once(analyze_physiology)
    if not physiology.traces:
        return {}
    tor_s = attempt.episode.tor_s
    response = attempt.compute_once(measure_response)
    boundaries_s = tor_s + np.cumsum([-PHASE_S, PHASE_S, response["on_s"], response["after_s"]])
    resting = _find_resting_means(attempt)
    values = _measure_tor_response(physiology, tor_s)
    for phase, (start_s, end_s) in zip(PHASES, pairwise(boundaries_s), strict=True):
        for quantity, mean in _compute_means(physiology, start_s, end_s).items():
            values[quantity.get_column(phase)] = mean
            values[quantity.get_column(phase, is_change=True)] = mean - resting.get(quantity, math.nan)
    return values


def _compute_means(physiology: Physiology, start_s: float, end_s: float) -> dict[Quantity, float]:
    if not end_s > start_s:
        return {}
    traces = physiology.traces
    means = {
        quantity: traces[quantity.name].compute_mean(start_s, end_s)
        for quantity in TRACE_QUANTITIES
        if quantity.name in traces
    }
    if physiology.responses:
        known_s = traces["scl_us"].compute_known_s(start_s, end_s)
        if known_s >= MIN_COVERAGE * (end_s - start_s):
            first, last = np.searchsorted(physiology.responses.onsets_s, [start_s, end_s])
            means[RESPONSE_RATE] = 60 * (last - first) / known_s
    return means


def _measure_tor_response(physiology: Physiology, tor_s: float) -> dict[str, float]:
    if physiology.responses is None:
        return {}
    latencies_s = physiology.responses.onsets_s - tor_s
    indices = np.flatnonzero(
        (latencies_s >= RESPONSE_LATENCY_RANGE_S[0]) & (latencies_s <= RESPONSE_LATENCY_RANGE_S[1])
    )
    if len(indices):
        largest = indices[np.argmax(physiology.responses.amplitudes_us[indices])]
        return {"scr_amplitude_us": physiology.responses.amplitudes_us[largest], "scr_latency_s": latencies_s[largest]}
    known_s = physiology.traces["scl_us"].compute_known_s(tor_s, tor_s + RESPONSE_WINDOW_S)
    return {"scr_amplitude_us": 0.0} if known_s > RESPONSE_WINDOW_S - COVERAGE_TOLERANCE_S else {}


def _find_resting_means(attempt: Attempt) -> dict[Quantity, float]:
    """Return the means of the last baseline before the TOR, which may be in an earlier run."""
    baselines = attempt.recording.compute_once(_measure_baselines)
    earlier = [means for end_s, means in baselines if end_s <= attempt.episode.tor_s]
    return earlier[-1] if earlier else attempt.recording.compute_once(_find_earlier_resting_means)


def _find_earlier_resting_means(recording: RunRecording) -> dict[Quantity, float]:
    run = Run(recording.path.parent)
    for earlier_run, unusable_reason in reversed(inspect_runs(run.path.parent).items()):
        is_candidate = unusable_reason is None and earlier_run.path < run.path
        if is_candidate and (baselines := _measure_baselines(RunRecording(earlier_run.recording_path))):
            return baselines[-1][1]
    return {}


def _measure_baselines(recording: RunRecording) -> list[tuple[float, dict[Quantity, float]]]:
    """Return the end time and the means of each complete resting baseline."""
    markers = [marker for marker in recording.markers if isinstance(marker, BaselineStartMarker | BaselineEndMarker)]
    return [
        (end.time_s, _compute_means(recording.compute_once(analyze_physiology), start.time_s, end.time_s))
        for start, end in pairwise(markers)
        if isinstance(start, BaselineStartMarker)
        and isinstance(end, BaselineEndMarker)
        and end.time_s - start.time_s >= MIN_BASELINE_S
    ]


PHASE_PHYSIOLOGY_MEASURES = (
    *(
        Measure(
            quantity.get_column(phase, is_change=is_change),
            float,
            f"{quantity.title} during `{phase}`{', minus that of the resting baseline' if is_change else ''}",
            measure_phase_physiology,
        )
        for quantity in QUANTITIES
        for is_change in (False, True)
        for phase in PHASES
    ),
    Measure(
        "scr_amplitude_us",
        float,
        "The largest skin conductance response that starts 1 to 4 s after the cue; 0 if a clean signal has none",
        measure_phase_physiology,
    ),
    Measure("scr_latency_s", float, "Time from the cue to the onset of that response", measure_phase_physiology),
)
