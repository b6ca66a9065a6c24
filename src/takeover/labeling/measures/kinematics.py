"""Combines the measures that come from the vehicles' motion, and empties or flags those without valid input."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from takeover.labeling.attempts import Attempt
from takeover.labeling.measures.collision import KMH_PER_MPS, measure_collision
from takeover.labeling.measures.driving import MIN_AUTOMATION_BRAKE, compute_driving_measures
from takeover.labeling.measures.exposure import compute_exposure, compute_safety_frames, create_empty_frames
from takeover.labeling.measures.fallback import compute_unbraked_exposure, find_fallback_rows
from takeover.labeling.measures.lane_centring import get_centred_mask
from takeover.labeling.measures.lanes import read_lanes
from takeover.labeling.measures.pair_coverage import find_missing_input
from takeover.labeling.measures.steering import MIN_DURATION_S
from takeover.labeling.measures.trajectory import Trajectory, extract_trajectory
from takeover.signals.resampling import find_true_runs

# No road car exceeds these. The position error is between one tick's displacement and its velocities.
MOTION_LIMITS = {"speed_kmh": 400.0, "position_error_m": 1.0}
ACCELERATION_LIMITS = {"peak_accel_mps2": 15.0, "peak_braking_mps2": 15.0, "peak_jerk_mps3": 150.0}
PRE_TOR_CHECK_S = 0.1  # MOTION_LIMITS also cover the sample that gives the speed at the TOR.
MIN_HAND_BACK_SPEED_MPS = 0.5  # Below this, a hand-back on a collision course is harmless.
HAZARD_TYPES_WITHOUT_TARGET = ("none", "steering", "handover")
VEHICLE_MEASURE_NAMES = ("sdlp_m", "peak_lateral_mps2")  # also measured with the samples under lane centring
IMPOSSIBLE_REASON = "physically impossible values"


@dataclass
class Kinematics:
    """The result of `analyze_kinematics`."""

    values: dict[str, Any] = field(default_factory=dict)  # by measure name
    frames: pd.DataFrame = field(default_factory=create_empty_frames)
    missing_reasons: list[str] = field(default_factory=list)


def measure_kinematics(attempt: Attempt) -> dict[str, Any]:
    """Return the collision, surrogate safety and driving measures, by name."""
    kinematics = attempt.compute_once(analyze_kinematics)
    values = measure_collision(attempt.recording.ego, attempt.episode) | kinematics.values
    return values | {
        "collision_or_assisted": values.get("automation_assisted") or values["collision"],
        "driving_missing_reason": "; ".join(kinematics.missing_reasons) or None,
    }


def analyze_kinematics(attempt: Attempt) -> Kinematics:
    """Compute the frames, and the measures that have valid input. `values` may empty those of `measure_collision`."""
    trajectory = extract_trajectory(attempt.recording.ego, attempt.episode)
    if trajectory is None:
        return Kinematics(missing_reasons=["no vehicle samples"])
    if violations := _describe_violations(_measure_motion(trajectory), MOTION_LIMITS):
        values = {"speed_at_tor_kmh": math.nan, "collision_speed_kmh": math.nan, "impossible_values": violations}
        return Kinematics(values, missing_reasons=[IMPOSSIBLE_REASON])
    frames = compute_safety_frames(attempt.recording, attempt.episode, attempt.run.path)
    if math.isnan(attempt.episode.on_end_s):
        return Kinematics(frames=frames, missing_reasons=["the attempt ended before its outcome"])
    if trajectory.is_imported:
        return _analyze_imported_attempt(attempt, trajectory, frames)
    return _analyze_simulated_attempt(attempt, trajectory, frames)


def _analyze_imported_attempt(attempt: Attempt, trajectory: Trajectory, frames: pd.DataFrame) -> Kinematics:
    missing = find_missing_input(attempt.recording, attempt.episode, frames)
    if missing.ego:
        return Kinematics(missing_reasons=[missing.ego])
    exposure = compute_exposure(frames, attempt.episode, attempt.settings.act_threshold_s)
    if missing.hazard:  # Its trajectory would be interpolated across the gap.
        frames = frames[frames["target"] != "hazard"]
    result = Kinematics(
        {name: value for name, value in exposure.items() if not missing.affects_measure(name)},
        frames,
        [reason for reason in missing if reason],
    )
    if _add_driving_measures(result, attempt, trajectory):
        result.missing_reasons.append("no lane position or controls")
    return result


def _analyze_simulated_attempt(attempt: Attempt, trajectory: Trajectory, frames: pd.DataFrame) -> Kinematics:
    episode = attempt.episode
    result = Kinematics(compute_exposure(frames, episode, attempt.settings.act_threshold_s), frames)
    result.values["vehicle_min_ttc_s"] = result.values.get("min_ttc_s")
    if fallback_rows := find_fallback_rows(attempt, trajectory):
        result.values |= compute_unbraked_exposure(attempt, trajectory, frames, fallback_rows)
    if len(frames) and frames["ttc"].isna().all():
        result.values = {name: value for name, value in result.values.items() if name.startswith("min_act_paper")}
        result.missing_reasons.append("the run does not hold this attempt's route")
    if not (frames["phase"] == "on").any() and episode.start.hazard_type in HAZARD_TYPES_WITHOUT_TARGET:
        result.missing_reasons.append("no other road user")
    is_unsafe_hand_back = _was_handed_back_on_collision_course(trajectory, frames)
    if is_unsafe_hand_back and episode.collision is None:
        result.values = {"collision": None}  # The automation decided the outcome.
        result.missing_reasons.append("handed back on a collision course")
    result.values["automation_assisted"] = is_unsafe_hand_back or fallback_rows is not None
    if _add_driving_measures(result, attempt, trajectory):
        if is_unsafe_hand_back:
            result.values["stabilise_s"] = math.nan
        result.missing_reasons += _explain_empty_measures(result.values)
    return result


def _add_driving_measures(result: Kinematics, attempt: Attempt, trajectory: Trajectory) -> bool:
    """Add the driving measures to `result`, or else the reason why there are none. Return whether they were added."""
    if attempt.episode.status != "ok":
        result.missing_reasons.append(f"status is {attempt.episode.status}")
        return False
    is_centred = get_centred_mask(attempt, trajectory)
    lane_offsets_m = attempt.compute_once(read_lanes).other_offsets_m
    values = compute_driving_measures(trajectory, attempt.settings, lane_offsets_m, is_centred)
    if not values:
        result.missing_reasons.append("too few samples under the driver's control")
        return False
    if violations := _describe_violations(values, ACCELERATION_LIMITS):
        result.values["impossible_values"] = violations
        result.missing_reasons.append(IMPOSSIBLE_REASON)
        return False
    vehicle_values = values
    if (is_centred & trajectory.get_pre_impact_mask()).any():
        vehicle_values = compute_driving_measures(
            trajectory, attempt.settings, lane_offsets_m, np.zeros_like(is_centred)
        )
        result.missing_reasons.append("lateral measures omit the time under lane centring")
    result.values |= values | {f"vehicle_{name}": vehicle_values.get(name) for name in VEHICLE_MEASURE_NAMES}
    return True


def _measure_motion(trajectory: Trajectory) -> dict[str, float]:
    """Return the maximum of each quantity in MOTION_LIMITS."""
    ego = trajectory.ego
    tor_s = trajectory.episode.tor_s
    mask = trajectory.get_pre_impact_mask() | trajectory.get_interval_mask(tor_s - PRE_TOR_CHECK_S, tor_s)
    velocity_mps = (ego["vx_mps"] + 1j * ego["vy_mps"])[mask]
    position_m = (ego["x_m"] + 1j * ego["y_m"])[mask]
    expected_steps_m = (velocity_mps[1:] + velocity_mps[:-1]) / 2 * trajectory.ticks.interval_s  # NaN if imported
    return {
        "speed_kmh": KMH_PER_MPS * np.fmax.reduce(np.abs(velocity_mps), initial=0.0),
        "position_error_m": np.abs(np.diff(position_m) - expected_steps_m).max(initial=0.0),
    }


def _describe_violations(values: dict[str, Any], limits: dict[str, float]) -> str:
    return "; ".join(f"{name} {values[name]:.1f} > {limit:g}" for name, limit in limits.items() if values[name] > limit)


def _explain_empty_measures(values: dict[str, Any]) -> list[str]:
    reasons = {
        "sdlp_m": f"under {MIN_DURATION_S:g} s of lane keeping",
        "steering_reversal_rate_per_min": f"under {MIN_DURATION_S:g} s of manual driving",
        "stabilise_s": "not stabilised by the driver",
    }
    return [reason for name, reason in reasons.items() if math.isnan(values[name])]


def _was_handed_back_on_collision_course(trajectory: Trajectory, frames: pd.DataFrame) -> bool:
    """Return whether the automation was engaged in a moving ego that still had to avoid the hazard.

    A collision course that begins only later, as with a hidden pedestrian, counts if the automation braked on it.
    """
    ego = trajectory.ego
    episode = trajectory.episode
    course_times_s = frames.loc[(frames["target"] == "hazard") & np.isfinite(frames["ttc"]), "simulated_s"]
    is_on_course = np.isin(ego.times_s - episode.tor_s, course_times_s) & ~(ego.times_s > episode.outcome_s)
    is_braking_on_course = is_on_course & (ego["brake"] > MIN_AUTOMATION_BRAKE)
    return any(
        ego.times_s[start] > episode.tor_s
        and math.hypot(ego["vx_mps"][start], ego["vy_mps"][start]) > MIN_HAND_BACK_SPEED_MPS
        and (is_on_course[start] or is_braking_on_course[start:stop].any())
        for start, stop in find_true_runs(ego["automated"] > 0)
    )
