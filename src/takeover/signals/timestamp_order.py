"""Repairs the order of a regular stream's timestamps: repeated rows, reordered rows and clock resets."""

import numpy as np

from takeover.signals.quantiles import select_quantile

MIN_CLOCK_STEP_S = 1.0
MIN_CLOCK_STEP_INTERVALS = 4
MAX_PACKET_S = 2.0
MAX_IRREGULAR_FRACTION = 0.1
MAX_ACCIDENTAL_REPEAT_FRACTION = 0.002


def estimate_interval_s(timestamps_s: np.ndarray, nominal_rate_hz: float | None) -> float:
    """Estimate the sampling interval within a small factor, despite packets and long gaps."""
    steps_s = np.diff(timestamps_s)
    max_step_s = max(MAX_PACKET_S, MIN_CLOCK_STEP_INTERVALS * select_quantile(steps_s))
    short_steps_s = steps_s[np.abs(steps_s) <= max_step_s]
    interval_s = float(short_steps_s.mean()) if len(short_steps_s) else 0.0
    if nominal_rate_hz and not 0 < interval_s < 1 / nominal_rate_hz:
        return 1 / nominal_rate_hz
    return interval_s if interval_s > 0 else float(np.abs(steps_s).mean())


def order_rows(timestamps_s: np.ndarray, values: np.ndarray | None, interval_s: float) -> np.ndarray:
    """Return the indices of the rows in sampling order, without the rows that repeat another.

    Rows are sorted only if that makes the timestamps regular. Otherwise the order of arrival is the order of sampling,
    and timestamps that run backwards are delayed ones.
    """
    rows = np.flatnonzero(~_find_repeated_rows(timestamps_s, values, interval_s))
    if not (np.diff(timestamps_s[rows]) < 0).any():
        return rows
    sorted_rows = rows[np.argsort(timestamps_s[rows], kind="stable")]
    if values is not None:
        resent_rows = _find_resent_rows(timestamps_s, values, sorted_rows)
        rows = rows[~np.isin(rows, resent_rows)]
        sorted_rows = sorted_rows[~np.isin(sorted_rows, resent_rows)]
    sorted_steps_s = np.diff(timestamps_s[sorted_rows])
    short_step_count = np.count_nonzero(sorted_steps_s < interval_s / 2)
    backward_step_count = np.count_nonzero(np.diff(timestamps_s[rows]) < 0)
    outer_steps_s = sorted_steps_s[[0, -1]]
    has_outlier = np.any((outer_steps_s > MAX_PACKET_S + interval_s) & (sorted_rows[[0, -1]] != rows[[0, -1]]))
    is_regular = short_step_count <= MAX_IRREGULAR_FRACTION * backward_step_count
    return sorted_rows if is_regular and not has_outlier else rows


def _find_repeated_rows(timestamps_s: np.ndarray, values: np.ndarray | None, interval_s: float) -> np.ndarray:
    """Mark each row that has its predecessor's timestamp, where the adjacent steps leave no time for another sample."""
    steps_s = np.diff(timestamps_s)
    if steps_s.all():
        return np.zeros(len(timestamps_s), bool)
    is_regular = np.pad(np.abs(steps_s - interval_s) < interval_s / 2, 1, constant_values=True)
    rows = np.flatnonzero((steps_s == 0) & is_regular[:-2] & is_regular[2:]) + 1
    is_repeat = np.zeros(len(timestamps_s), bool)
    # Frequent equal timestamps with different values come from a coarse clock.
    is_rare = len(rows) <= max(MAX_ACCIDENTAL_REPEAT_FRACTION * len(timestamps_s), 1)
    is_repeat[rows] = is_rare or (values is not None and np.array_equal(values[rows], values[rows - 1]))
    return is_repeat


def _find_resent_rows(timestamps_s: np.ndarray, values: np.ndarray, sorted_rows: np.ndarray) -> np.ndarray:
    """Return the rows that have the timestamp and the values of an earlier row other than their predecessor."""
    pairs = np.flatnonzero(np.diff(timestamps_s[sorted_rows]) == 0)
    originals = sorted_rows[pairs]
    copies = sorted_rows[pairs + 1]
    is_equal = np.all(values[originals] == values[copies], axis=tuple(range(1, values.ndim)))
    return np.asarray(copies[is_equal & (copies > originals + 1)])


def remove_clock_steps(timestamps_s: np.ndarray, interval_s: float) -> tuple[np.ndarray, np.ndarray]:
    """Return timestamps that continue across backward clock steps, and the index of the first sample after each.

    Two consecutive steps that cancel enclose outlying timestamps, and are no reset. A forward step alone is a gap.
    """
    min_step_s = max(MIN_CLOCK_STEP_S, MIN_CLOCK_STEP_INTERVALS * interval_s)
    errors_s = np.diff(timestamps_s) - interval_s
    indices = np.flatnonzero(np.abs(errors_s) > min_step_s)
    if not len(indices):
        return timestamps_s, indices
    corrections_s = np.zeros(len(timestamps_s))
    is_reset = errors_s[indices] < -MAX_PACKET_S
    last_paired = -1
    for pair in np.flatnonzero(np.abs(errors_s[indices[1:]] + errors_s[indices[:-1]]) < min_step_s / 2):
        if pair > last_paired:
            first, second = indices[pair : pair + 2]
            error_s = errors_s[first] if errors_s[first] < 0 else -errors_s[second]
            corrections_s[[first + 1, second + 1]] = -error_s, error_s
            is_reset[pair : pair + 2] = False
            last_paired = int(pair) + 1
    corrections_s[indices[is_reset] + 1] = -errors_s[indices[is_reset]]
    return timestamps_s + np.cumsum(corrections_s), indices[is_reset] + 1
