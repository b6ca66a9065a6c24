"""Heart rate and HRV in a window that ends at a given time, from timestamped samples."""

import numpy as np

from takeover.signals.causal_filter import ROUNDING_DIGITS
from takeover.signals.intervals import HrvMetrics
from takeover.signals.resampling import find_true_runs
from takeover.signals.sample_clock import RegularSamples, get_max_interpolated_gap_s
from takeover.signals.variability import compute_hrv_metrics

MAX_GAP_S = 2.0  # A longer gap ends a segment. Shorter ones, such as a few lost packets, stay in it as NaN.
MIN_COVERAGE = 0.5  # Of a window, by its longest segment.
MIN_ACCEL_RATE_HZ = 5.0


def select_longest_segment(samples: RegularSamples, start_s: float) -> RegularSamples:
    """Return the longest segment of one channel's `samples` after `start_s` that has no gap of over MAX_GAP_S."""
    is_after_start = (samples.times_s - start_s).round(ROUNDING_DIGITS) > 0
    finite_rows = np.flatnonzero(np.isfinite(samples.values) & is_after_start)
    if len(finite_rows) < 2 or not samples.rate_hz:
        return RegularSamples(start_s, samples.rate_hz, np.empty(0))
    runs = find_true_runs((np.diff(finite_rows) / samples.rate_hz).round(ROUNDING_DIGITS) <= MAX_GAP_S)
    first, last = max(finite_rows[runs].tolist(), key=lambda run: run[1] - run[0], default=(0, -1))
    return RegularSamples(samples.start_s + first / samples.rate_hz, samples.rate_hz, samples.values[first : last + 1])


def compute_segment_hrv(
    segment: RegularSamples, span_s: float, motion: tuple[np.ndarray, np.ndarray] | None = None, *, is_ecg: bool = False
) -> HrvMetrics:
    """Return the metrics of `segment`, or NaN if it covers less than MIN_COVERAGE of `span_s`.

    Args:
        segment: The longest segment of a window of a PPG or an ECG.
        span_s: The length of that window.
        motion: An accelerometer's sample times, and its x, y and z with shape (samples, 3).
        is_ecg: Whether `segment` is an ECG.
    """
    if round(segment.duration_s, ROUNDING_DIGITS) < MIN_COVERAGE * span_s:
        return HrvMetrics()
    accel = None if motion is None else _resample_accel(*motion, segment.times_s)
    return compute_hrv_metrics(segment.values, segment.rate_hz, accel, is_ecg=is_ecg)


def _resample_accel(times_s: np.ndarray, accel: np.ndarray, grid_s: np.ndarray) -> np.ndarray | None:
    """Return the acceleration on `grid_s`, with NaN in gaps, or None if it averages under MIN_ACCEL_RATE_HZ."""
    is_usable = (times_s >= grid_s[0]) & (times_s <= grid_s[-1]) & np.isfinite(accel).all(axis=1)
    if is_usable.sum() <= max(MIN_ACCEL_RATE_HZ * (grid_s[-1] - grid_s[0]), 1):
        return None
    times_s = times_s[is_usable]
    resampled = np.column_stack([np.interp(grid_s, times_s, axis) for axis in accel[is_usable].T])
    steps_s = np.diff(times_s, prepend=grid_s[0], append=grid_s[-1])
    resampled[steps_s[np.searchsorted(times_s, grid_s)] > get_max_interpolated_gap_s(times_s)] = np.nan
    return resampled
