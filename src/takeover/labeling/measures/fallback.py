"""Finds the automation's braking for an unanswered TOR, and reconstructs the ego's motion without it."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd

from takeover.labeling.attempts import Attempt
from takeover.labeling.measures.driving import MIN_AUTOMATION_BRAKE
from takeover.labeling.measures.exposure import compute_exposure, compute_safety_frames
from takeover.labeling.measures.frenet import ReferenceLine, load_reference_line
from takeover.labeling.measures.surrogate_safety import ACT_CAP_S
from takeover.labeling.measures.trajectory import Trajectory
from takeover.recording.markers import FallbackMarker, select_markers
from takeover.recording.phases import select_attempt_markers
from takeover.recording.streams import Stream

HAZARD_MINIMA = ("min_act_s", "min_act_hazard_s", "min_ttc_s", "min_ttc_hazard_s")


def find_fallback_rows(attempt: Attempt, trajectory: Trajectory) -> slice | None:
    """Return the ego samples from the fallback's start to the takeover or the outcome, or None if it did not brake.

    Braking for a bend or for traffic is part of the scenario, and is no fallback.
    """
    episode = attempt.episode
    markers = select_markers(select_attempt_markers(attempt.recording.markers, episode.start), FallbackMarker)
    stop_after_s = episode.start.cue.get("stop_after_s")  # Releases before 0.5 wrote no marker.
    if markers:
        start_s = markers[0].time_s
    elif stop_after_s is not None:
        start_s = episode.due_s + episode.monitoring_s + stop_after_s
    else:
        return None
    simulated = trajectory.episode
    end_s = np.fmin(simulated.outcome_s, simulated.on_end_s)
    rows = np.flatnonzero(trajectory.get_interval_mask(trajectory.ticks.convert_to_simulated_s(start_s), end_s))
    rows = rows[np.logical_and.accumulate(trajectory.ego["automated"][rows] > 0)]
    if not (trajectory.ego["brake"][rows] > MIN_AUTOMATION_BRAKE).any():
        return None
    return slice(rows[0], rows[-1] + 1)


def compute_unbraked_exposure(
    attempt: Attempt, trajectory: Trajectory, frames: pd.DataFrame, rows: slice
) -> dict[str, float]:
    """Return `compute_exposure` of an ego that keeps its speed during `rows`, or nothing if the route is unknown.

    The recorded `frames` apply after `rows`, unless that ego would have made contact by then. A hazard may come on a
    collision course only later, so the minima are also at most the time that was left until that ego's contact.
    """
    episode = attempt.episode
    line = load_reference_line(attempt.recording, episode, trajectory.ego, attempt.run.path)
    if line is None:
        return {}
    held_rows = slice(rows.start, rows.stop + round(ACT_CAP_S / trajectory.ticks.interval_s))
    unbraked_trajectory = replace(trajectory, ego=_hold_speed(trajectory.ego, held_rows, line))
    unbraked = compute_safety_frames(attempt.recording, episode, attempt.run.path, unbraked_trajectory)
    start_s, end_s = trajectory.ego.times_s[rows][[0, -1]] - trajectory.episode.tor_s
    is_contact = (unbraked["target"] == "hazard") & (unbraked["ttc"] == 0) & (unbraked["simulated_s"] >= start_s)
    contact_s = min(unbraked.loc[is_contact, "simulated_s"], default=math.inf)
    combined = pd.concat([unbraked[unbraked["simulated_s"] <= end_s], frames[frames["simulated_s"] > end_s]])
    if contact_s <= end_s:
        combined = combined[combined["simulated_s"] <= contact_s]
    values = compute_exposure(combined, episode, attempt.settings.act_threshold_s)
    remaining_s = max(contact_s - end_s, 0.0)
    return values | {name: min(values[name], remaining_s) for name in HAZARD_MINIMA if name in values}


def _hold_speed(ego: Stream, rows: slice, line: ReferenceLine) -> Stream:
    """Return `ego` with the samples `rows` moved along `line` at the speed and the offset of the first."""
    speed_mps = math.hypot(ego["vx_mps"][rows][0], ego["vy_mps"][rows][0])
    stations_m = ego["route_m"][rows][0] + speed_mps * (ego.times_s[rows] - ego.times_s[rows][0])
    points_m, headings_rad = line.interpolate_pose(stations_m)
    directions = np.exp(1j * headings_rad)
    points_m += 1j * ego["offset_m"][rows][0] * directions
    channels = {
        "x_m": points_m.real,
        "y_m": points_m.imag,
        "heading_rad": headings_rad,
        "vx_mps": speed_mps * directions.real,
        "vy_mps": speed_mps * directions.imag,
        "accel_mps2": 0.0,
        "route_m": stations_m,
    }
    values = ego.values.copy()
    for name, channel in channels.items():
        values[rows, ego.spec.channels.index(name)] = channel
    return replace(ego, values=values)
