"""Heart rate and HRV from inter-beat intervals, with missing beats imputed and the uncertainty that this leaves."""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from takeover.signals.beat_detection import SHAPE_HALF_WIDTH_S, Beats, compute_local_median_s, is_plausible_interval
from takeover.signals.dropouts import overlaps_dropout
from takeover.signals.resampling import find_true_runs

MIN_QUALITY = 0.7
MIN_QUALITY_WITH_DROPOUTS = 0.9  # for RMSSD and SDNN
IMPUTED_WEIGHT = 0.5  # of an imputed interval in the quality, where a measured one has 1
MAX_IMPUTED_BEAT_COUNT = 3  # in succession
MAX_SPAN_ERROR = 0.3  # between a span and a whole number of intervals, as a fraction of one interval
MIN_RHYTHM_BEAT_COUNT = 5
MAX_DIFFERENCE_RATIO = 5.0  # of a successive difference to the local median of their magnitudes
MIN_ECTOPIC_DIFFERENCE = 0.2  # fraction of the local median interval
MAX_MODEL_ORDER = 6
INTERVALS_PER_COEFFICIENT = 10
MODEL_ITERATION_COUNT = 2
MAX_MODEL_INTERVAL_COUNT = 400  # longer windows are imputed in parts, to keep the time linear
MIN_VARIANCE_MS2 = 1e-6
TIMING_NOISE_GAIN = 1.5  # selected by benchmarks/heart_selection.py
MAX_NOISE_FRACTION = 0.75  # of the mean squared successive difference
MAX_TIMING_NOISE_MS = 35.0
MS_PER_MINUTE = 60_000
MAX_DROPOUT_ERROR_MS = 0.6  # standard error of RMSSD; 3 ms is five of them, because the errors have heavy tails


class HrvMetrics(NamedTuple):
    """Heart rate and HRV of one window. An unreliable value is NaN."""

    hr_bpm: float = np.nan
    rmssd_ms: float = np.nan
    sdnn_ms: float = np.nan
    quality: float = 0.0


class _Imputation(NamedTuple):
    intervals_ms: np.ndarray  # conditional means
    added_square_sum_ms2: float  # what the imputed beats' variance adds to the expected sum of squared differences
    dropout_variance_ms4: float  # of that sum, from the beats that dropouts removed


class InterbeatIntervals:
    """The intervals between clean beats. A span of a few beats is divided; any other span is one NaN interval."""

    def __init__(self, beats: Beats) -> None:
        beats = beats._replace(is_clean=beats.is_clean & ~_is_off_rhythm(beats))
        # The infinite bounds make the time before the first clean beat and after the last one a span too.
        clean_s = np.r_[-np.inf, beats.times_s[beats.is_clean], np.inf]
        beat_counts = np.r_[0, _count_intervals(beats), 0] if beats.is_clean.any() else np.zeros(1, int)
        has_dropout = overlaps_dropout(
            beats.dropouts_s, clean_s[:-1] + SHAPE_HALF_WIDTH_S / 2, clean_s[1:] - SHAPE_HALF_WIDTH_S / 2
        )
        row_counts = np.maximum(beat_counts, 1)
        clean_indices = np.cumsum(row_counts)[:-1]
        self._times_s = np.r_[-np.inf, np.zeros(row_counts.sum() - 1), np.inf]
        if len(clean_indices):
            self._times_s[1:-1] = np.interp(np.arange(1, row_counts.sum()), clean_indices, clean_s[1:-1])
        self._rise_times_ms = np.full(len(self._times_s), np.nan)  # NaN marks an imputed beat
        self._rise_times_ms[clean_indices] = 1000 * beats.rise_times_s[beats.is_clean]
        self._intervals_ms = np.where(np.repeat(beat_counts > 0, row_counts), 1000 * np.diff(self._times_s), np.nan)
        self._weights = np.repeat(np.where(beat_counts > 1, IMPUTED_WEIGHT, 1.0), row_counts)
        self._has_dropout = np.repeat(has_dropout, row_counts)

    def measure_window(self, start_s: float, end_s: float) -> HrvMetrics:
        """Return heart rate and HRV from the beats between `start_s` and `end_s`.

        `quality` is the fraction of the window that intervals cover. RMSSD and SDNN are NaN if timing noise exceeds
        MAX_TIMING_NOISE_MS, if dropouts leave RMSSD a standard error over MAX_DROPOUT_ERROR_MS, or if the window has a
        dropout and its quality is under MIN_QUALITY_WITH_DROPOUTS.
        """
        first, end = np.searchsorted(self._times_s, [start_s, end_s]).tolist()
        rows = slice(first, max(end - 1, first))
        intervals_ms = self._intervals_ms[rows]
        is_valid = np.isfinite(intervals_ms)
        if not is_valid.any():
            return HrvMetrics()
        mean_ms = float(intervals_ms[is_valid].mean())
        # On average, the two edges of the window cut off one interval.
        covered_ms = float(intervals_ms[is_valid] @ self._weights[rows][is_valid]) + mean_ms
        quality = min(covered_ms / 1000 / (end_s - start_s), 1.0)
        rise_times_ms = self._rise_times_ms[first:end]
        noise_ms = np.diff(rise_times_ms, 2)[is_valid[1:] & is_valid[:-1]]
        noise_ms = noise_ms[np.isfinite(noise_ms)]
        if len(noise_ms) < 2:
            return HrvMetrics()
        if quality < MIN_QUALITY:
            return HrvMetrics(quality=quality)

        imputation = _impute_in_parts(intervals_ms, np.isnan(rise_times_ms), self._has_dropout[rows])
        squares_ms2 = np.diff(imputation.intervals_ms) ** 2
        squares_ms2 = squares_ms2[np.isfinite(squares_ms2)]
        mean_square_ms2 = (squares_ms2.sum() + imputation.added_square_sum_ms2) / len(squares_ms2)
        # RMSSD^2 = mean squared successive difference - variance that timing noise adds to a difference.
        noise_ms2 = TIMING_NOISE_GAIN * float(np.mean(noise_ms**2))
        rmssd_ms = float(np.sqrt(mean_square_ms2 - min(noise_ms2, MAX_NOISE_FRACTION * mean_square_ms2)))
        variance_ms4 = imputation.dropout_variance_ms4
        variance_ms4 += self._estimate_omission_variance_ms4(start_s, end_s, mean_ms / 1000, float(squares_ms2.var()))
        # The standard error of the mean square, divided by 2 * RMSSD, is that of RMSSD.
        is_uncertain = np.sqrt(variance_ms4) / len(squares_ms2) > 2 * max(rmssd_ms, 1.0) * MAX_DROPOUT_ERROR_MS
        # Among artefacts, a dropout changes which beats are rejected. The standard error does not cover that.
        is_unstable = quality < MIN_QUALITY_WITH_DROPOUTS and self._has_dropout[first - 1 : end].any()
        hr_bpm = MS_PER_MINUTE / mean_ms
        if is_uncertain or is_unstable or noise_ms2 > MAX_TIMING_NOISE_MS**2:
            return HrvMetrics(hr_bpm, quality=quality)
        sdnn_ms = float(imputation.intervals_ms[is_valid].std(ddof=1))
        return HrvMetrics(hr_bpm, rmssd_ms, sdnn_ms, quality)

    def _estimate_omission_variance_ms4(
        self, start_s: float, end_s: float, mean_interval_s: float, square_variance_ms4: float
    ) -> float:
        """Return the variance of the window's sum of squared differences that the imputation does not account for.

        Each difference that a dropout omits adds `square_variance_ms4`. A change of the interval across a dropout adds
        more, imputed or not, because it may have been gradual or one step.
        """
        first, end = np.searchsorted(self._times_s, [start_s, end_s]).tolist()
        rows = np.arange(first - 1, end)
        is_omitted = np.isnan(self._intervals_ms[rows]) & self._has_dropout[rows]
        is_lost = is_omitted | ((self._weights[rows] < 1) & self._has_dropout[rows])
        if not is_lost.any():
            return 0.0
        durations_s = np.diff(np.clip(self._times_s[first - 1 : end + 1], start_s, end_s))
        omitted_count = np.sum(durations_s[is_omitted] / mean_interval_s + 1)
        adjacent_rows = rows[0] + find_true_runs(is_lost) - np.array([1, 0])
        changes_ms = np.diff(self._intervals_ms.take(adjacent_rows, mode="clip"))
        return float(omitted_count * square_variance_ms4 + np.nansum((changes_ms / 2) ** 4))


def _is_off_rhythm(beats: Beats) -> np.ndarray:
    """Return which beats are well shaped but ectopic or false: too close to another, or displaced between two."""
    clean_indices = np.flatnonzero(beats.is_clean)
    if len(clean_indices) < MIN_RHYTHM_BEAT_COUNT:
        return ~beats.is_clean
    intervals_s = np.diff(beats.times_s)
    median_s = compute_local_median_s(intervals_s)
    is_short = ~is_plausible_interval(intervals_s, median_s) & (intervals_s < median_s)
    is_off_rhythm = np.asarray(np.r_[is_short, False] | np.r_[False, is_short])
    spans_s = np.diff(beats.times_s[clean_indices])
    median_s = median_s[clean_indices[:-1]]
    is_plausible = is_plausible_interval(spans_s, median_s)
    # Displacing one beat by d adds d, -2d and d to three successive differences.
    differences_s = np.diff(spans_s)
    threshold_s = np.maximum(
        MAX_DIFFERENCE_RATIO * compute_local_median_s(np.abs(differences_s)), MIN_ECTOPIC_DIFFERENCE * median_s[1:]
    )
    is_outlier = (np.abs(differences_s) > threshold_s) & is_plausible[1:] & is_plausible[:-1]
    previous_s = differences_s[:-2]
    center_s = differences_s[1:-1]
    next_s = differences_s[2:]
    is_reversed = np.maximum(previous_s * center_s, next_s * center_s) < -(center_s**2) / 4
    is_off_rhythm[clean_indices[2:-2]] |= is_outlier[1:-1] & is_reversed
    return is_off_rhythm


def _count_intervals(beats: Beats) -> np.ndarray:
    """Return the number of intervals from each clean beat to the next clean one, or 0 if that is ambiguous."""
    clean_indices = np.flatnonzero(beats.is_clean)
    spans_s = np.diff(beats.times_s[clean_indices])
    median_s = compute_local_median_s(np.diff(beats.times_s))[clean_indices[:-1]]
    counts = np.round(spans_s / median_s).astype(int)
    is_divisible = (np.abs(spans_s / median_s - counts) < MAX_SPAN_ERROR) & (counts <= MAX_IMPUTED_BEAT_COUNT + 1)
    is_plausible = is_plausible_interval(spans_s / np.maximum(counts, 1), median_s)
    return np.where(is_plausible & (is_divisible | (counts == 1)), counts, 0)


def _impute_in_parts(intervals_ms: np.ndarray, is_imputed: np.ndarray, has_dropout: np.ndarray) -> _Imputation:
    """Apply `_impute_beats` to parts of about MAX_MODEL_INTERVAL_COUNT intervals that end at measured beats."""
    part_count = math.ceil(len(intervals_ms) / MAX_MODEL_INTERVAL_COUNT)
    measured_indices = np.flatnonzero(~is_imputed)
    bounds = [0, *measured_indices[np.arange(1, part_count) * len(measured_indices) // part_count], len(intervals_ms)]
    parts = [
        _impute_beats(intervals_ms[start:end], is_imputed[start : end + 1], has_dropout[start:end])
        for start, end in pairwise(bounds)
    ]
    return _Imputation(
        np.concatenate([part.intervals_ms for part in parts]),
        sum(part.added_square_sum_ms2 for part in parts),
        sum(part.dropout_variance_ms4 for part in parts),
    )


def _impute_beats(intervals_ms: np.ndarray, is_imputed: np.ndarray, has_dropout: np.ndarray) -> _Imputation:
    """Condition the times of the `is_imputed` beats on the others, under an autoregressive model of the intervals.

    `is_imputed` has one element more than `intervals_ms` and `has_dropout`: beat i starts interval i.
    """
    imputed_indices = np.flatnonzero(is_imputed)
    is_valid = np.isfinite(intervals_ms)
    if not len(imputed_indices) or not is_valid.any():
        return _Imputation(intervals_ms, 0.0, 0.0)
    mean_ms = intervals_ms[is_valid].mean()
    centered_ms = np.where(is_valid, intervals_ms - mean_ms, 0.0)
    # Column j is the change of each interval when imputed beat j is delayed by 1 ms.
    shifts = np.diff(np.arange(len(is_imputed))[:, None] == imputed_indices, axis=0, prepend=0)[1:] * is_valid[:, None]
    for _ in range(MODEL_ITERATION_COUNT):
        whitened = _whiten_columns(np.column_stack([centered_ms, shifts]), is_valid, len(imputed_indices))
        precision = whitened[:, 1:].T @ whitened[:, 1:]
        covariance_ms2 = np.linalg.inv(precision + np.eye(len(precision)) / mean_ms**2)
        delays_ms = -covariance_ms2 @ (whitened[:, 1:].T @ whitened[:, 0])
        centered_ms = centered_ms + shifts @ delays_ms

    # The sum of squared differences is a quadratic form Q in the Gaussian beat times, whose covariance is C. With its
    # gradient g at the mean, the expectation rises by tr(QC), and the variance is g'Cg + 2 tr(QCQC).
    is_valid_pair = is_valid[1:] & is_valid[:-1]
    difference_shifts = np.diff(shifts, axis=0)[is_valid_pair]
    form = difference_shifts.T @ difference_shifts
    is_lost = has_dropout[np.minimum(imputed_indices, len(has_dropout) - 1)]
    gradient_ms = 2 * (np.diff(centered_ms)[is_valid_pair] @ difference_shifts)[is_lost]
    # Where the model fits badly, as during a sigh, a beat's time is less certain than the model's variance says.
    is_affected = whitened[:, 1:] != 0
    squared_errors = (whitened @ np.r_[1.0, delays_ms]) ** 2
    scales = np.sqrt(np.maximum(squared_errors @ is_affected / np.maximum(is_affected.sum(axis=0), 1), 1))
    lost_covariance_ms2 = (covariance_ms2 * np.outer(scales, scales))[np.ix_(is_lost, is_lost)]
    product_ms2 = form[np.ix_(is_lost, is_lost)] @ lost_covariance_ms2
    return _Imputation(
        np.where(is_valid, centered_ms + mean_ms, np.nan),
        float(np.sum(form * covariance_ms2)),
        float(gradient_ms @ lost_covariance_ms2 @ gradient_ms + 2 * np.sum(product_ms2 * product_ms2.T)),
    )


def _whiten_columns(columns: np.ndarray, is_valid: np.ndarray, imputed_count: int) -> np.ndarray:
    """Fit an autoregressive model to column 0, and return each column's prediction errors in standard deviations.

    A row without enough valid predecessors is predicted by 0, with the variance of the column.
    """
    series = columns[:, 0]
    whitened = columns / np.sqrt(series @ series / is_valid.sum() + MIN_VARIANCE_MS2)
    order = min(MAX_MODEL_ORDER, len(series) // INTERVALS_PER_COEFFICIENT)
    lagged_rows = np.arange(order, len(series))[:, None] - np.arange(order + 1)
    lagged_rows = lagged_rows[is_valid[lagged_rows].all(axis=1)]
    degrees_of_freedom = len(lagged_rows) - order - imputed_count
    if order and degrees_of_freedom > 2 * order:
        lagged = series[lagged_rows]
        gram = lagged.T @ lagged + MIN_VARIANCE_MS2 * np.eye(order + 1)
        errors = np.r_[1.0, -np.linalg.solve(gram[1:, 1:], gram[1:, 0])] @ columns[lagged_rows]
        variance_ms2 = errors[:, 0] @ errors[:, 0] / degrees_of_freedom + MIN_VARIANCE_MS2
        whitened[lagged_rows[:, 0]] = errors / np.sqrt(variance_ms2)
    return np.asarray(whitened)
