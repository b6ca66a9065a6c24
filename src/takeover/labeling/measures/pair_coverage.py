"""Finds gaps in an imported table of pairs during `on`, where a minimum over the other rows would be wrong."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from takeover.labeling.episodes import Episode
from takeover.labeling.measures.surrogate_safety import ACT_CAP_S
from takeover.labeling.run_recording import RunRecording
from takeover.recording.streams import Stream

# Rows are missing where two are over GAP_STEPS median steps apart. That limit is clamped to [MIN_GAP_S, MAX_GAP_S].
GAP_STEPS = 1.5
MIN_GAP_S = 0.25
MAX_GAP_S = 1.5
# The column of each telemetry channel in the table of pairs, as a template for the suffix i or j.
REQUIRED_CHANNELS = {
    "x_m": "x_{0}",
    "y_m": "y_{0}",
    "vx_mps": "vx_{0}",
    "vy_mps": "vy_{0}",
    "heading_rad": "hx_{0} or hy_{0}",
    "length_m": "length_{0}",
    "width_m": "width_{0}",
    "yaw_rate_radps": "yaw_rate_{0}",
}
ACCELERATION_CHANNELS = {"accel_mps2": "acc_{0}"}


class MissingInput(NamedTuple):
    """A description of each input's gap, or None if the input is complete."""

    ego: str | None = None
    hazard: str | None = None
    vehicles: str | None = None
    acceleration: str | None = None

    def affects_measure(self, name: str) -> bool:
        """Return whether the safety measure `name` depends on an incomplete input."""
        if self.ego or (self.acceleration and "_paper_" in name):
            return True
        return bool((self.hazard and "_vehicle_" not in name) or (self.vehicles and "_hazard_" not in name))


def find_missing_input(recording: RunRecording, episode: Episode, frames: pd.DataFrame) -> MissingInput:
    """Check an imported `episode` from its TOR to the end of `on`. `frames` is from `compute_safety_frames`."""
    tor_s = episode.tor_s
    end_s = episode.on_end_s
    step_s = float(np.median(np.diff(recording.ego.times_s)))
    max_gap_s = float(np.clip(GAP_STEPS * step_s, MIN_GAP_S, MAX_GAP_S))
    ego = recording.ego.select_interval(tor_s, end_s)
    ego_reason = _describe_gap(ego.times_s - tor_s, end_s - tor_s, max_gap_s, "no rows")
    ego_reason = ego_reason or _describe_empty_cells(ego, REQUIRED_CHANNELS, "i", tor_s)
    if ego_reason:
        return MissingInput(ego=ego_reason)

    actors = recording.actors.select_interval(tor_s, end_s)
    hazard_ids = [spawn.actor for spawn in recording.spawns.values() if spawn.role == "target"]
    is_hazard = np.isin(actors["actor"], hazard_ids)
    hazard = Stream(actors.spec, actors.times_s[is_hazard], actors.values[is_hazard])
    vehicles = Stream(actors.spec, actors.times_s[~is_hazard], actors.values[~is_hazard])
    hazard_reason = _describe_empty_cells(hazard, REQUIRED_CHANNELS, "j", tor_s)
    if hazard_ids and episode.kind != "catch":
        # A hazard need not be tracked once it is passed.
        duration_s = np.fmin(episode.outcome_s, end_s) - tor_s
        hazard_reason = hazard_reason or _describe_gap(hazard.times_s - tor_s, duration_s, max_gap_s, "no hazard rows")
    return MissingInput(
        hazard=hazard_reason,
        vehicles=_describe_empty_cells(vehicles, REQUIRED_CHANNELS, "j", tor_s)
        or _describe_lost_vehicle(vehicles, frames, episode, max_gap_s),
        acceleration=_describe_empty_cells(ego, ACCELERATION_CHANNELS, "i", tor_s)
        or _describe_empty_cells(actors, ACCELERATION_CHANNELS, "j", tor_s),
    )


def _describe_gap(times_s: np.ndarray, duration_s: float, max_gap_s: float, subject: str) -> str | None:
    """Describe the longest gap in `times_s` between 0 and `duration_s`, if it exceeds `max_gap_s`."""
    edges_s = np.concatenate([[0.0], times_s[times_s <= duration_s], [duration_s]])
    index = int(np.argmax(np.diff(edges_s)))
    start_s, end_s = edges_s[index : index + 2]
    if end_s - start_s <= max_gap_s:
        return None
    return f"the pairs have {subject} from {start_s:.1f} to {end_s:.1f} s after the TOR"


def _describe_empty_cells(stream: Stream, channels: dict[str, str], suffix: str, tor_s: float) -> str | None:
    for channel, column in channels.items():
        times_s = stream.times_s[~np.isfinite(stream[channel])] - tor_s
        if len(times_s):
            return (
                f"{column.format(suffix)} is empty in {len(times_s)} rows of the pairs, "
                f"from {times_s[0]:.1f} to {times_s[-1]:.1f} s after the TOR"
            )
    return None


def _describe_lost_vehicle(vehicles: Stream, frames: pd.DataFrame, episode: Episode, max_gap_s: float) -> str | None:
    """Describe a vehicle whose rows stop on a collision course. Others may enter and leave a tracker's range."""
    on_course = frames[(frames["phase"] == "on") & (frames["target"] != "hazard") & (frames["ttc"] < ACT_CAP_S)]
    for actor, rows in on_course.groupby("actor"):
        times_s = vehicles.times_s[vehicles["actor"] == actor] - episode.tor_s
        precedes_gap = np.diff(times_s, append=episode.on_end_s - episode.tor_s) > max_gap_s
        lost_s = np.intersect1d(times_s[precedes_gap], rows["time_s"])
        if len(lost_s):
            return f"a vehicle's rows in the pairs stop on a collision course, {lost_s[0]:.1f} s after the TOR"
    return None
