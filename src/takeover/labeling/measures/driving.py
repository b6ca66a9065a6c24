"""Measures manual driving during `on`. Samples under automation never count, and rates are over simulated time."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy

from takeover.labeling.measures.steering import (
    MIN_DURATION_S,
    SWERVE_OFFSET_M,
    compute_reversal_rate_per_min,
    count_reversals,
    extract_driver_steering_rad,
    get_lane_keeping_mask,
)
from takeover.labeling.measures.trajectory import Trajectory
from takeover.labeling.settings import LabelingSettings
from takeover.recording.streams import Stream
from takeover.signals.resampling import find_true_runs

SMOOTHING_S = 0.1  # Accelerations are derived from velocities, because a simulator's own can be noisy.
MIN_SAMPLE_COUNT = 3
MIN_BRAKING_MPS2 = 1.0
MIN_FORWARD_SPEED_MPS = 1.0
MIN_REVERSE_SPEED_MPS = 0.2
MIN_AUTOMATION_BRAKE = 0.1  # pedal travel above which the automation counts as braking
BRAKE_RELEASE_S = 0.6  # The automation's braking outlasts a takeover by this time.
MIN_STABLE_DURATION_S = 2.0
MAX_STABLE_OFFSET_M = 0.5
MAX_STABLE_LATERAL_SPEED_MPS = 0.3
MAX_STABLE_BRAKING_MPS2 = 1.0


class _Derivatives(NamedTuple):
    """A value per ego sample, which is 0 under automation."""

    acceleration_mps2: np.ndarray  # complex: forward + 1j * left
    braking_mps2: np.ndarray
    jerk_mps3: np.ndarray


def compute_driving_measures(
    trajectory: Trajectory, settings: LabelingSettings, other_lane_offsets_m: Sequence[float], is_centred: np.ndarray
) -> dict[str, Any]:
    """Return the driving measures by name, or nothing if the driver controlled under MIN_SAMPLE_COUNT samples.

    `other_lane_offsets_m` are the centres of the other lanes in the ego's direction, to the left of its route.
    `is_centred` masks the samples under lane centring, which count for no measure of lateral control.
    """
    ego = trajectory.ego
    episode = trajectory.episode
    times_s = ego.times_s
    has_control = times_s >= episode.takeover_s if trajectory.is_imported else ego["automated"] == 0
    is_manual = trajectory.get_pre_impact_mask() & has_control
    automation_brake_times_s = np.where(~has_control & (ego["brake"] > MIN_AUTOMATION_BRAKE), times_s, -np.inf)
    is_attributable = is_manual & (times_s > np.maximum.accumulate(automation_brake_times_s) + BRAKE_RELEASE_S)
    if is_attributable.sum() < MIN_SAMPLE_COUNT:
        return {}
    is_steering = is_attributable & ~is_centred
    velocity_mps = ego["vx_mps"] + 1j * ego["vy_mps"]
    heading = np.exp(1j * ego["heading_rad"])
    derivatives = _compute_derivatives(times_s, velocity_mps, heading, is_manual)
    values: dict[str, Any] = {
        "manual_s": np.diff(times_s, prepend=times_s[0])[is_manual].sum(),
        "peak_braking_mps2": max(derivatives.braking_mps2[is_attributable].max(), 0.0),
        "peak_lateral_mps2": _compute_peak(derivatives.acceleration_mps2.imag[is_steering]),
        "peak_accel_mps2": _compute_peak(derivatives.acceleration_mps2[is_steering]),
        "peak_jerk_mps3": _compute_peak(derivatives.jerk_mps3[is_steering]),
    }
    if trajectory.is_imported:  # It has no lane and no controls.
        return values
    speed_mps = (velocity_mps / heading).real
    values |= _classify_maneuver(
        has_braked=((derivatives.braking_mps2 >= MIN_BRAKING_MPS2) & (ego["brake"] > 0))[is_attributable].any(),
        has_steered=np.abs(ego["offset_m"][is_manual]).max() > SWERVE_OFFSET_M,
        has_reversed=(speed_mps[is_manual] < -MIN_REVERSE_SPEED_MPS).any(),
    )
    values["peak_lateral_relative_mps2"] = _compute_peak(_compute_offset_acceleration_mps2(ego, is_manual)[is_steering])
    centres_m = np.array([0.0, *other_lane_offsets_m])
    lane_centre_m = centres_m[np.abs(ego["offset_m"][:, None] - centres_m).argmin(axis=1)]  # the nearest, per sample
    values["stabilise_s"] = math.nan
    if not (episode.collision or is_centred[is_manual].any()):
        values["stabilise_s"] = _compute_stabilization_s(trajectory, is_manual, speed_mps, lane_centre_m)
    return values | _measure_lateral_control(trajectory, is_manual, is_centred, speed_mps, lane_centre_m, settings)


def _compute_peak(values: np.ndarray) -> float:
    return float(np.abs(values).max()) if len(values) else math.nan


def _compute_derivatives(
    times_s: np.ndarray, velocity_mps: np.ndarray, heading: np.ndarray, is_manual: np.ndarray
) -> _Derivatives:
    """Differentiate `velocity_mps`. It and the unit vectors `heading` are complex: x + 1j * y."""
    result = _Derivatives(np.zeros(len(times_s), complex), np.zeros(len(times_s)), np.zeros(len(times_s)))
    for start, stop in find_true_runs(is_manual):
        # The filter must not reach what follows the segment: the automation's driving, or an impact.
        acceleration_mps2 = _compute_smoothed_derivative(velocity_mps[:stop], times_s[:stop]) / heading[:stop]
        speed_change_mps2 = _compute_smoothed_derivative(np.abs(velocity_mps[:stop]), times_s[:stop])
        result.acceleration_mps2[start:stop] = acceleration_mps2[start:]
        result.braking_mps2[start:stop] = -speed_change_mps2[start:]
        result.jerk_mps3[start:stop] = np.abs(np.gradient(acceleration_mps2, times_s[:stop]))[start:]
    return result


def _compute_offset_acceleration_mps2(ego: Stream, is_manual: np.ndarray) -> np.ndarray:
    """Return the second derivative of the offset from the route, which is 0 under automation."""
    acceleration_mps2 = np.zeros(len(is_manual))
    for start, stop in find_true_runs(is_manual):
        times_s = ego.times_s[:stop]
        lateral_speed_mps = np.gradient(ego["offset_m"][:stop], times_s)
        acceleration_mps2[start:stop] = _compute_smoothed_derivative(lateral_speed_mps, times_s)[start:]
    return acceleration_mps2


def _compute_smoothed_derivative(values: np.ndarray, times_s: np.ndarray) -> np.ndarray:
    sigma_samples = SMOOTHING_S / float(np.median(np.diff(times_s)))
    return np.asarray(scipy.ndimage.gaussian_filter1d(np.gradient(values, times_s), sigma_samples, mode="nearest"))


def _classify_maneuver(*, has_braked: Any, has_steered: Any, has_reversed: Any) -> dict[str, str | None]:
    if has_steered:
        action = "steer"
        maneuver = "brake_and_steer" if has_braked else "steer"
    elif has_braked:
        action = "brake"
        maneuver = "brake"
    else:
        action = None
        maneuver = "none"
    return {"action": action, "manoeuvre": "reverse" if has_reversed else maneuver}


def _measure_lateral_control(
    trajectory: Trajectory,
    is_manual: np.ndarray,
    is_centred: np.ndarray,
    speed_mps: np.ndarray,
    lane_centre_m: np.ndarray,
    settings: LabelingSettings,
) -> dict[str, Any]:
    ego = trajectory.ego
    offset_m = ego["offset_m"]
    interval_s = trajectory.ticks.interval_s
    is_before_outcome = ~(ego.times_s > trajectory.episode.outcome_s)  # all True if outcome_s is NaN
    is_steering = is_manual & ~is_centred
    is_lane_keeping = is_steering & (speed_mps > MIN_FORWARD_SPEED_MPS)
    for centre_m in np.unique(lane_centre_m):
        is_lane_keeping &= (lane_centre_m != centre_m) | get_lane_keeping_mask(offset_m - centre_m, is_before_outcome)
    lane_position_m = (offset_m - lane_centre_m)[is_lane_keeping]
    lane_keeping_s = is_lane_keeping.sum() * interval_s
    wheel_rad = np.zeros(len(offset_m))
    for start, stop in find_true_runs(is_manual):
        wheel_rad[start:stop] = extract_driver_steering_rad(ego, start, stop)
    wheel_segments_rad = [wheel_rad[start:stop] for start, stop in find_true_runs(is_steering)]
    has_samples = is_steering.sum() >= MIN_SAMPLE_COUNT
    gap_rad = math.radians(settings.reversal_deg)
    reversal_count = sum(count_reversals(segment_rad, gap_rad) for segment_rad in wheel_segments_rad)
    return {
        "max_offset_m": _compute_peak(offset_m[is_steering]),
        "sd_offset_m": offset_m[is_steering].std(ddof=1) if has_samples else math.nan,
        "sdlp_m": lane_position_m.std(ddof=1) if lane_keeping_s >= MIN_DURATION_S else math.nan,
        "lane_keeping_s": lane_keeping_s,
        "steering_reversals": reversal_count if has_samples else math.nan,
        "steering_reversal_rate_per_min": compute_reversal_rate_per_min(
            wheel_segments_rad, interval_s, gap_rad, settings.reversal_cutoff_hz
        ),
    }


def _compute_stabilization_s(
    trajectory: Trajectory, is_manual: np.ndarray, speed_mps: np.ndarray, lane_centre_m: np.ndarray
) -> float:
    """Return the time from the takeover to the stable interval that includes the last manual sample, or NaN."""
    episode = trajectory.episode
    last_manual_index = np.flatnonzero(is_manual)[-1]
    end_s = np.fmax(episode.after_end_s, trajectory.ego.times_s[last_manual_index])
    ego = trajectory.ego.select_interval(-math.inf, end_s)
    times_s = ego.times_s
    lateral_speed_mps = _compute_smoothed_derivative(ego["offset_m"], times_s)
    braking_mps2 = -_compute_smoothed_derivative(np.hypot(ego["vx_mps"], ego["vy_mps"]), times_s)
    is_stable = (
        (np.abs(ego["offset_m"] - lane_centre_m[: len(times_s)]) < MAX_STABLE_OFFSET_M)
        & (np.abs(lateral_speed_mps) < MAX_STABLE_LATERAL_SPEED_MPS)
        & (braking_mps2 < MAX_STABLE_BRAKING_MPS2)
        & (speed_mps[: len(times_s)] > MIN_FORWARD_SPEED_MPS)
    )
    for start, stop in find_true_runs(is_stable):
        if start <= last_manual_index < stop and times_s[stop - 1] - times_s[start] >= MIN_STABLE_DURATION_S:
            return max(float(times_s[start] - episode.takeover_s), 0.0)
    return math.nan
