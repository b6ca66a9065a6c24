"""Measures how closely the simulation followed wall time during an attempt."""

import math
from typing import Any

import numpy as np

from takeover.labeling.attempts import Attempt
from takeover.labeling.measures.response import get_expected_cue_delay_s
from takeover.labeling.measures.trajectory import Trajectory, extract_trajectory


def measure_timing(attempt: Attempt) -> dict[str, Any]:
    """Return slowest_tick_s, real_time_ratio and timing_disturbed, or nothing for a run without ticks."""
    trajectory = extract_trajectory(attempt.recording.ego, attempt.episode)
    if trajectory is None or trajectory.is_imported:
        return {}
    ticks = trajectory.ticks
    simulated = trajectory.episode
    is_on = trajectory.get_interval_mask(simulated.due_s, np.fmax(simulated.on_end_s, simulated.tor_s))
    intervals_s = np.diff(ticks.timestamps_s, prepend=np.nan)
    ratio = np.ptp(ticks.simulated_s[is_on]) / np.ptp(ticks.scheduled_s[is_on]) if is_on.sum() > 1 else math.nan
    return {
        "slowest_tick_s": np.fmax.reduce(intervals_s[is_on], initial=np.nan),
        "real_time_ratio": ratio,
        "timing_disturbed": bool(_compute_timing_error_s(attempt, trajectory) > ticks.interval_s / 2),
    }


def _compute_timing_error_s(attempt: Attempt, trajectory: Trajectory) -> float:
    """Return the larger of the error in the driver's time budget and the lateness of the ticks at the response."""
    ticks = trajectory.ticks
    episode = attempt.episode
    simulated = trajectory.episode
    response_s = episode.takeover_s if episode.status == "ok" else episode.tor_s
    simulated_response_s = simulated.takeover_s if episode.status == "ok" else simulated.tor_s
    # The time budget is as planned if simulated time advanced by TOT plus the audio lag until the takeover.
    expected_advance_s = response_s - episode.tor_s + get_expected_cue_delay_s(attempt)
    budget_error_s = (simulated_response_s - simulated.due_s) - expected_advance_s
    # If the whole computer stalls, an input gets its timestamp when the stall ends.
    is_near_response = trajectory.get_interval_mask(
        simulated_response_s - ticks.interval_s, simulated_response_s + ticks.interval_s
    )
    lateness_s = (ticks.timestamps_s - ticks.scheduled_s)[is_near_response].max(initial=0.0)
    return max(abs(budget_error_s), lateness_s)
