"""Lateral control as SAE J2944 defines it: lane keeping and steering reversals."""

import math

import numpy as np
import scipy

from takeover.experiment.session.control_arbiter import STEERING_RATIO, compute_blend_weight
from takeover.recording.streams import Stream
from takeover.signals.resampling import find_true_runs

SWERVE_OFFSET_M = 1.0
LANE_CHANGE_OFFSET_M = 1.75  # The ego's centre leaves a lane of 3.5 m.
MIN_DURATION_S = 3.0  # of the samples that SDLP or the reversal rate is computed from
FILTER_ORDER = 2


def get_lane_keeping_mask(offset_m: np.ndarray, is_before_outcome: np.ndarray) -> np.ndarray:
    """Return a mask without lane changes, and without swerves that start where `is_before_outcome` is True.

    Each is removed from the start to the end of its lateral movement: the turning points of `offset_m` around it.
    """
    mask = np.ones(len(offset_m), bool)
    for start, stop in find_true_runs(np.abs(offset_m) > SWERVE_OFFSET_M):
        if is_before_outcome[start] or np.abs(offset_m[start:stop]).max() > LANE_CHANGE_OFFSET_M:
            is_outbound = np.diff(offset_m[: start + 1]) * offset_m[start] > 0
            is_inbound = np.diff(offset_m[stop - 1 :]) * offset_m[stop - 1] < 0
            mask[start - _count_leading_true(is_outbound[::-1]) : stop + _count_leading_true(is_inbound)] = False
    return mask


def extract_driver_steering_rad(ego: Stream, start: int, stop: int) -> np.ndarray:
    """Return the driver's part of the steering wheel's angle over the manual samples `start:stop`.

    After a takeover the applied angle is blended from the automation's last one, which is subtracted here. So the
    result starts from 0 wherever the wheel rested.
    """
    previous = max(start - 1, 0)
    weights = [compute_blend_weight(time_s - ego.times_s[previous]) for time_s in ego.times_s[start:stop].tolist()]
    return STEERING_RATIO * (ego["steer_rad"][start:stop] - np.array(weights) * ego["steer_rad"][previous])


def count_reversals(values: np.ndarray, gap: float) -> int:
    """Return how often `values` change direction and then move by at least `gap`."""
    reversal_count = 0
    direction = 0  # 1 while rising, -1 while falling, and 0 before the first movement
    minimum = math.inf
    maximum = -math.inf
    for value in values.tolist():
        minimum = min(minimum, value)
        maximum = max(maximum, value)
        if direction <= 0 and value - minimum >= gap:
            new_direction = 1
        elif direction >= 0 and maximum - value >= gap:
            new_direction = -1
        else:
            continue
        if direction != 0:
            reversal_count += 1
        direction = new_direction
        minimum = value
        maximum = value
    return reversal_count


def compute_reversal_rate_per_min(
    segments_rad: list[np.ndarray], interval_s: float, gap_rad: float, cutoff_hz: float
) -> float:
    """Return the steering reversal rate by Markkula and Engström's (2006) method.

    After a zero-phase low-pass filter at `cutoff_hz`, a reversal is a movement of over `gap_rad` between stationary
    points. `segments_rad` are uninterrupted series of the wheel's angle, sampled every `interval_s`. Those shorter
    than MIN_DURATION_S are ignored, and without any other the result is NaN.
    """
    sections = scipy.signal.butter(FILTER_ORDER, cutoff_hz, fs=1 / interval_s, output="sos")
    reversal_count = 0
    total_duration_s = 0.0
    for angles_rad in segments_rad:
        duration_s = (len(angles_rad) - 1) * interval_s
        if duration_s < MIN_DURATION_S:
            continue
        filtered_rad = scipy.signal.sosfiltfilt(sections, angles_rad)
        directions = np.sign(np.diff(filtered_rad, prepend=filtered_rad[0]))
        stationary_rad = filtered_rad[:-1][(directions[:-1] == 0) | (directions[:-1] * directions[1:] < 0)]
        reversal_count += _count_rises(stationary_rad, gap_rad) + _count_rises(-stationary_rad, gap_rad)
        total_duration_s += duration_s
    return 60 * reversal_count / total_duration_s if total_duration_s else math.nan


def _count_leading_true(mask: np.ndarray) -> int:
    return int(np.cumprod(mask).sum())


def _count_rises(angles_rad: np.ndarray, gap_rad: float) -> int:
    rise_count = 0
    reference_rad = math.inf
    for angle_rad in angles_rad.tolist():
        if angle_rad - reference_rad > gap_rad:
            rise_count += 1
            reference_rad = angle_rad
        else:
            reference_rad = min(reference_rad, angle_rad)
    return rise_count
