"""Converts a sender's timestamps to the recorder's clock, from the offsets that were measured while recording."""

from itertools import pairwise

import numpy as np
import scipy

MIN_RESET_STEP_S = 1.0  # A larger step between two consecutive offsets is a reset of the sender's clock.
MIN_DRIFT_SPAN_S = 4.0
WANDER_FILTER_LENGTH = 61  # Five minutes of measurements.


def convert_to_recorder_clock(timestamps_s: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Correct `timestamps_s`, shape (samples,), for the offset, drift and resets of the sender's clock.

    `offsets` has shape (measurements, 2): the sender's time and the offset in seconds, in order of measurement.
    """
    if not offsets[:, 1].any():
        return timestamps_s
    segments = np.split(offsets, np.flatnonzero(np.abs(np.diff(offsets[:, 1])) > MIN_RESET_STEP_S) + 1)
    bounds = [0]
    for segment, next_segment in pairwise(segments):
        bounds.append(bounds[-1] + _find_reset_index(timestamps_s[bounds[-1] :], segment, next_segment))
    bounds.append(len(timestamps_s))
    times_s = timestamps_s.copy()
    for segment, (start, end) in zip(segments, pairwise(bounds), strict=True):
        times_s[start:end] += _fit_offsets_s(segment, timestamps_s[start:end])
    return times_s


def _find_reset_index(timestamps_s: np.ndarray, segment: np.ndarray, next_segment: np.ndarray) -> int:
    """Return the index of the first timestamp that belongs to `next_segment`, or their count if none does.

    Of the steps after which the corrected time does not run backwards, it follows the one that ends nearest to the
    first measurement of `next_segment`.
    """
    steps_s = np.diff(timestamps_s)
    corrected_steps_s = steps_s + next_segment[0, 1] - segment[-1, 1]
    candidates = np.flatnonzero((np.abs(steps_s) > MIN_RESET_STEP_S) & (corrected_steps_s > -MIN_RESET_STEP_S)) + 1
    if not len(candidates):
        return len(timestamps_s)
    return int(candidates[np.argmin(np.abs(timestamps_s[candidates] - next_segment[0, 0]))])


def _fit_offsets_s(segment: np.ndarray, timestamps_s: np.ndarray) -> np.ndarray:
    """Return the offset at each timestamp. The fit uses medians, to ignore measurements that the network delayed."""
    measured_s = segment[:, 0] - segment[0, 0]
    drift = _estimate_drift(measured_s, segment[:, 1])
    residuals_s = segment[:, 1] - drift * measured_s
    elapsed_s = timestamps_s - segment[0, 0]
    if len(segment) < 2 * WANDER_FILTER_LENGTH:
        return np.asarray(np.median(residuals_s) + drift * elapsed_s)
    # An oscillator's rate changes with its temperature.
    wander_s = scipy.ndimage.median_filter(residuals_s, WANDER_FILTER_LENGTH, mode="mirror")
    return np.asarray(np.interp(elapsed_s, measured_s, wander_s) + drift * elapsed_s)


def _estimate_drift(times_s: np.ndarray, offsets_s: np.ndarray) -> float:
    """Return the median slope between measurements half the series apart, or 0 if the series is too short."""
    lag = (len(times_s) + 1) // 2
    spans_s = times_s[lag:] - times_s[:-lag]
    if not len(spans_s) or np.median(spans_s) < MIN_DRIFT_SPAN_S:
        return 0.0
    changes_s = offsets_s[lag:] - offsets_s[:-lag]
    is_long = spans_s >= MIN_DRIFT_SPAN_S  # A damaged measurement can make a span 0.
    return float(np.median(changes_s[is_long] / spans_s[is_long]))
