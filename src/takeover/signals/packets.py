"""Detects packet delivery in a stream's timestamps, and measures the local sampling interval."""

from typing import NamedTuple

import numpy as np
import scipy

from takeover.signals.quantiles import select_quantile

TIMESTAMP_EPSILON_S = 1e-5  # smaller differences are rounding errors
BUNCHED_STEP_RATIO = 0.25  # a step below this fraction of the sampling interval joins two samples of one burst
MIN_BOUNDARY_STEP_RATIO = 0.05
BOUNDARY_SIGMAS = 5.0
INLIER_SIGMAS = 3.0
MIN_PACKET_COUNT = 3
MIN_WHOLE_PACKET_FRACTION = 0.75
MIN_SINGLE_PACKET_FRACTION = 0.2
MIN_ARRIVAL_JITTER_RATIO = 0.3  # less jitter than this fraction of the interval cannot be mistaken for a lost sample
MIN_EXPLAINED_BOUNDARY_FRACTION = 0.9  # at or above this, packet boundaries show no arrival jitter
MIN_BLOCK_S = 2.0
MIN_BLOCK_STEP_COUNT = 16
MEDIAN_FILTER_BLOCK_COUNT = 5
MIN_RATE_CHANGE_RATIO = 0.04
NORMAL_80TH_PERCENTILE_SIGMAS = 1.28
SIGMAS_PER_MEDIAN_DEVIATION = 1.48


class Packets(NamedTuple):
    """The last sample of each packet, whose timestamp is the least delayed. A packet may be a single sample."""

    end_indices: np.ndarray
    size: int  # the typical sample count, or 1 if there is none
    is_bunched: bool = False  # all samples of a packet have its arrival time, instead of being back-dated


class Intervals(NamedTuple):
    """The sampling interval between consecutive packets."""

    intervals_s: np.ndarray  # (packets - 1,)
    rate_change_indices: np.ndarray  # the packets that are the first at a new rate
    jitter_s: float  # the standard deviation of the time between two packets


def detect_packets(timestamps_s: np.ndarray, approximate_interval_s: float) -> Packets:
    """Find where packets end, whether their timestamps are equal or back-dated from the arrival."""
    steps_s = np.diff(timestamps_s)
    median_step_s = select_quantile(steps_s)
    deviations_s = steps_s - median_step_s
    noise_s = BOUNDARY_SIGMAS * SIGMAS_PER_MEDIAN_DEVIATION * select_quantile(np.abs(deviations_s))
    boundaries = np.flatnonzero(np.abs(deviations_s) > max(noise_s, MIN_BOUNDARY_STEP_RATIO * approximate_interval_s))
    is_bunched = median_step_s < BUNCHED_STEP_RATIO * approximate_interval_s
    size = _find_packet_size(np.diff(boundaries))
    if size > 1 and (is_bunched or _has_arrival_jitter(deviations_s[boundaries], median_step_s, noise_s)):
        return Packets(np.append(boundaries, len(steps_s)), size, is_bunched)
    return Packets(np.flatnonzero(np.append(steps_s >= BUNCHED_STEP_RATIO * approximate_interval_s, True)), 1)


def _find_packet_size(sample_counts: np.ndarray) -> int:
    """Return the mode of `sample_counts` if most are multiples of it, as packets that arrive together are; else 1."""
    if len(sample_counts) < MIN_PACKET_COUNT:
        return 1
    sizes, frequencies = np.unique(sample_counts, return_counts=True)
    size = int(sizes[frequencies.argmax()])
    is_regular = (
        frequencies.max() >= MIN_PACKET_COUNT
        and np.mean(sample_counts % size == 0) >= MIN_WHOLE_PACKET_FRACTION
        and frequencies.max() * size >= MIN_SINGLE_PACKET_FRACTION * sample_counts.sum()
    )
    return size if is_regular else 1


def _has_arrival_jitter(deviations_s: np.ndarray, step_s: float, noise_s: float) -> bool:
    """Return False if the deviations at packet boundaries are negligible, or are whole numbers of lost samples."""
    lost_counts = np.round(deviations_s / step_s)
    is_loss = (lost_counts > 0) & (np.abs(deviations_s - lost_counts * step_s) <= noise_s + TIMESTAMP_EPSILON_S)
    is_negligible = np.abs(deviations_s) < MIN_ARRIVAL_JITTER_RATIO * step_s
    return bool(np.mean(is_loss | is_negligible) < MIN_EXPLAINED_BOUNDARY_FRACTION)


def measure_intervals(steps_s: np.ndarray, sample_counts: np.ndarray, packet_size: int) -> Intervals:
    """Measure the sampling interval block by block, from the steps between packets that are neither lost nor late.

    `steps_s` is the time from each packet to the next, and `sample_counts` the number of samples in the latter.
    """
    block_s = max(MIN_BLOCK_S, MIN_BLOCK_STEP_COUNT * select_quantile(steps_s))
    elapsed_s = np.cumsum(np.clip(steps_s, 0.0, block_s / 4))
    block_count = max(int(elapsed_s[-1] / block_s), 1)
    if block_count < MEDIAN_FILTER_BLOCK_COUNT:
        block_count = 1
    starts = np.unique(np.searchsorted(elapsed_s, np.arange(block_count) * elapsed_s[-1] / block_count))
    lengths = np.diff(starts, append=len(steps_s))
    slopes_s = steps_s / sample_counts
    block_intervals_s = np.array([select_quantile(block) for block in np.split(slopes_s, starts[1:])])
    for _ in range(2):  # the median is only a first estimate: rounded timestamps bias it
        intervals_s = np.repeat(block_intervals_s, lengths)
        errors_s = np.abs(steps_s - sample_counts * intervals_s)
        jitter_s = select_quantile(errors_s, 0.8) / NORMAL_80TH_PERCENTILE_SIGMAS
        limits_s = np.maximum(packet_size * intervals_s / 2, INLIER_SIGMAS * jitter_s if packet_size == 1 else 0.0)
        is_inlier = errors_s <= limits_s
        inlier_counts = np.add.reduceat(sample_counts * is_inlier, starts)
        inlier_spans_s = np.add.reduceat(steps_s * is_inlier, starts)
        np.divide(inlier_spans_s, inlier_counts, out=block_intervals_s, where=inlier_counts > 0)
    block_intervals_s = scipy.ndimage.median_filter(block_intervals_s, MEDIAN_FILTER_BLOCK_COUNT, mode="mirror")
    block_intervals_s = np.maximum(block_intervals_s, TIMESTAMP_EPSILON_S)
    intervals_s = np.repeat(block_intervals_s, lengths)
    min_change_ratio = max(MIN_RATE_CHANGE_RATIO, BOUNDARY_SIGMAS * jitter_s / block_s)
    change_indices = _locate_rate_changes(slopes_s, intervals_s, starts, min_change_ratio)
    return Intervals(intervals_s, change_indices, jitter_s)


def _locate_rate_changes(
    slopes_s: np.ndarray, intervals_s: np.ndarray, block_starts: np.ndarray, min_change_ratio: float
) -> np.ndarray:
    """Move each change in `intervals_s`, in place, from its block boundary to the step at which it fits `slopes_s`."""
    block_intervals_s = intervals_s[block_starts]
    is_change = np.abs(np.diff(np.log(block_intervals_s))) > min_change_ratio
    bounds = np.append(block_starts, len(slopes_s))
    change_indices = []
    # The block that contains a change may have an intermediate interval, so adjacent changes are one.
    for first, last in np.flatnonzero(np.diff(is_change, prepend=False, append=False)).reshape(-1, 2):
        old_s = block_intervals_s[first]
        new_s = block_intervals_s[last]
        start = bounds[first]
        end = bounds[last + 1]
        costs_s = np.abs(slopes_s[start:end] - old_s) - np.abs(slopes_s[start:end] - new_s)
        change = start + int(np.argmin(np.cumsum(np.append(0.0, costs_s))))
        intervals_s[start:change] = old_s
        intervals_s[change:end] = new_s
        change_indices.append(change + 1)
    return np.array([index for index in change_indices if index <= len(slopes_s)], int)
