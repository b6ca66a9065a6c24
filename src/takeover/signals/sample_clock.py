"""Reconstructs when a regular stream's samples were taken, and where samples were lost.

A timestamp is the sampling time plus a delay. The delay of late samples falls back when the backlog has arrived, while
lost samples raise it permanently. So a loss is a step in the lower envelope of the delay.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import scipy

from takeover.common.errors import TakeoverError
from takeover.signals.packets import TIMESTAMP_EPSILON_S, Intervals, detect_packets, measure_intervals
from takeover.signals.quantiles import select_quantile
from takeover.signals.timestamp_order import estimate_interval_s, order_rows, remove_clock_steps

TIMESTAMP_DIGITS = 7  # rounding makes the result independent of the clock's origin
MAX_RATE_ERROR = 0.005  # of the measured local rate
TYPICAL_RATE_ERROR = 0.001
MAX_BACKLOG_S = 20.0  # a delay that is constant for longer than this is not a backlog
JITTER_SIGMAS = 2.5
MIN_CONFIRMING_PACKET_COUNT = 4
UNCONFIRMED_MARGIN_RATIO = 1.5  # a rise that few samples confirm must exceed the margin by this factor
ENVELOPE_PACKET_COUNT = 8
FIT_BLOCK_S = 20.0
MIN_FIT_PACKET_COUNT = 8
FIT_BLOCK_PACKET_COUNT = 400  # a block is shorter than FIT_BLOCK_S if that still averages this many timestamps
MAX_GRID_ERROR_S = 0.05
MAX_GRID_SAMPLE_COUNT = 200_000_000
MAX_INTERPOLATED_GAP_S = 0.25
MAX_INTERPOLATED_GAP_INTERVALS = 2.5


class SampleClock(NamedTuple):
    """The arrays have one element for each sample, in sampling order."""

    rows: np.ndarray  # the sample's index in the input; a repeated row is left out
    times_s: np.ndarray  # strictly increasing, for a regular stream
    lost_counts: np.ndarray  # the number of samples lost just before this one
    rate_hz: float  # measured; the dominant one if it changed; 0 for an irregular stream


class RegularSamples(NamedTuple):
    """Row `i` of `values` was sampled at `start_s + i / rate_hz`. Lost samples are NaN."""

    start_s: float
    rate_hz: float
    values: np.ndarray

    @property
    def times_s(self) -> np.ndarray:
        return self.start_s + np.arange(len(self.values)) / (self.rate_hz or 1.0)

    @property
    def duration_s(self) -> float:
        """The time from the first row to the last."""
        return max(len(self.values) - 1, 0) / (self.rate_hz or 1.0)


class _Losses(NamedTuple):
    """The arrays have one element for each packet."""

    lost_counts: np.ndarray  # samples lost just before the packet
    starts_segment: np.ndarray  # the packet does not continue the sample grid of the previous one
    has_surplus: np.ndarray  # more samples came than the rate allows, as when it rises briefly
    is_on_time: np.ndarray
    tolerance_s: float


def reconstruct_sample_clock(
    timestamps_s: np.ndarray, nominal_rate_hz: float | None = None, values: np.ndarray | None = None
) -> SampleClock:
    """Reconstruct sample times and losses from timestamps as they arrived.

    The timestamps may be jittered, bunched in packets, late, repeated, out of order, drifting, or at a changing rate.
    After a backward clock step, the times continue those before it, with one sample counted as lost. The result depends
    on the given timestamps alone, so it is causal for the rows that `find_past_rows` selects.

    Args:
        timestamps_s: Shape (samples,), in order of arrival. Rows with a non-finite timestamp are left out.
        nominal_rate_hz: The declared rate, which is only a hint, or None if unknown. 0 declares an irregular stream,
            whose timestamps are returned as they are.
        values: Shape (samples, ...). If given, packets that were sent twice are recognised.
    """
    timestamps_s = np.asarray(timestamps_s, float)
    rows = np.flatnonzero(np.isfinite(timestamps_s))
    if len(rows) < len(timestamps_s):
        timestamps_s = timestamps_s[rows]
        values = None if values is None else values[rows]
    no_losses = np.zeros(len(rows), int)
    if nominal_rate_hz == 0 or len(rows) < 2 or not (nominal_rate_hz or np.ptp(timestamps_s)):
        return SampleClock(rows, timestamps_s, no_losses, nominal_rate_hz or 0.0)
    origin_s = timestamps_s[0]
    elapsed_s = (timestamps_s - origin_s).round(TIMESTAMP_DIGITS)
    steps_s = np.diff(elapsed_s)
    if np.ptp(steps_s) < TIMESTAMP_EPSILON_S / 10 and steps_s[0] > 2 * TIMESTAMP_EPSILON_S:
        return SampleClock(rows, timestamps_s, no_losses, float(len(steps_s) / (timestamps_s[-1] - origin_s)))
    interval_s = max(estimate_interval_s(elapsed_s, nominal_rate_hz), TIMESTAMP_EPSILON_S)
    order = order_rows(elapsed_s, values, interval_s)
    if len(order) < 2:
        return SampleClock(rows[order], timestamps_s[order], no_losses[order], 1 / interval_s)
    elapsed_s, reset_indices = remove_clock_steps(elapsed_s[order], interval_s)
    times_s, lost_counts = _reconstruct_times(elapsed_s, reset_indices, interval_s)
    times_s += origin_s
    if np.abs(times_s - timestamps_s[order]).max() < TIMESTAMP_EPSILON_S:
        times_s = timestamps_s[order]
    return SampleClock(rows[order], times_s, lost_counts, _measure_rate_hz(times_s, lost_counts))


def place_on_grid(timestamps_s: np.ndarray, values: np.ndarray, nominal_rate_hz: float | None = None) -> RegularSamples:
    """Put `values`, of shape (samples, ...), on the regular grid of their reconstructed clock, with NaN where lost.

    Values are interpolated only if one grid does not fit all the samples, as after a change of rate. Without
    `nominal_rate_hz`, or with 0, the rate comes from the timestamps alone.

    Raises:
        TakeoverError: If the grid would have more than MAX_GRID_SAMPLE_COUNT rows.
    """
    clock = reconstruct_sample_clock(timestamps_s, nominal_rate_hz or None, values)
    values = np.asarray(values, float)[clock.rows]
    if len(values) < 2 or not clock.rate_hz:
        return RegularSamples(float(clock.times_s[0]) if len(values) else 0.0, clock.rate_hz, values)
    start_s = float(clock.times_s[0])
    elapsed_s = clock.times_s - start_s
    if elapsed_s[-1] * clock.rate_hz > MAX_GRID_SAMPLE_COUNT:
        row = clock.rows[np.diff(elapsed_s).argmax() + 1]
        raise TakeoverError(
            f"The timestamps span {elapsed_s[-1]:g} s, which at {clock.rate_hz:g} Hz is more than "
            f"{MAX_GRID_SAMPLE_COUNT:,} samples. Check the timestamp of sample {row + 1:,}, and its unit."
        )
    indices = np.cumsum(clock.lost_counts + 1) - 1
    rate_hz = float(indices[-1] / elapsed_s[-1])
    if np.abs(indices / rate_hz - elapsed_s).max() <= MAX_GRID_ERROR_S:
        return RegularSamples(start_s, round(rate_hz, TIMESTAMP_DIGITS - 1), _scatter_rows(values, indices))
    grid_s = np.arange(int(elapsed_s[-1] * clock.rate_hz) + 1) / clock.rate_hz
    resampled = scipy.interpolate.make_interp_spline(elapsed_s, values, k=1, check_finite=False)(grid_s)
    resampled[find_lost_times(clock, start_s + grid_s)] = np.nan
    return RegularSamples(start_s, clock.rate_hz, resampled)


def find_lost_times(clock: SampleClock, times_s: np.ndarray) -> np.ndarray:
    """Return, for each of `times_s`, whether it lies strictly between two samples that have lost ones between them."""
    following = np.searchsorted(clock.times_s, times_s + TIMESTAMP_EPSILON_S)
    is_after_loss = np.append(clock.lost_counts, 0)[following] > 0
    return np.asarray(is_after_loss & (times_s - clock.times_s[following - 1] > TIMESTAMP_EPSILON_S))


def find_past_rows(latest_timestamps_s: np.ndarray, end_s: float, span_s: float) -> slice:
    """Return the rows that arrived in the `span_s` up to `end_s`, which no later arrival can change.

    `latest_timestamps_s` is the running maximum of the timestamps, in order of arrival.
    """
    return slice(*np.searchsorted(latest_timestamps_s, [end_s - span_s, end_s], "right"))


def get_max_interpolated_gap_s(sample_times_s: np.ndarray) -> float:
    """Return the longest interval between two of `sample_times_s` that a resampler may interpolate across."""
    return max(MAX_INTERPOLATED_GAP_S, MAX_INTERPOLATED_GAP_INTERVALS * select_quantile(np.diff(sample_times_s)))


def _scatter_rows(values: np.ndarray, indices: np.ndarray) -> np.ndarray:
    scattered = np.full((indices[-1] + 1, *values.shape[1:]), np.nan)
    scattered[indices] = values
    return scattered


def _measure_rate_hz(times_s: np.ndarray, lost_counts: np.ndarray) -> float:
    intervals_s = np.diff(times_s) / (lost_counts[1:] + 1)
    median_s = select_quantile(intervals_s)
    return float(1 / intervals_s[np.abs(intervals_s - median_s) <= 2 * MAX_RATE_ERROR * median_s].mean())


def _reconstruct_times(
    timestamps_s: np.ndarray, reset_indices: np.ndarray, interval_s: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return each sample's time, and the number of samples lost before it."""
    sample_count = len(timestamps_s)
    lost_counts = np.zeros(sample_count, int)
    packets = detect_packets(timestamps_s, interval_s)
    ends = packets.end_indices
    if len(ends) < 2:
        return timestamps_s[-1] + np.arange(1 - sample_count, 1) * interval_s, lost_counts
    arrivals_s = timestamps_s[ends]
    sample_counts = np.diff(ends)
    unseen_count = max(packets.size - sample_counts[-1], 0) if packets.is_bunched else 0
    sample_counts[-1] += unseen_count  # the input may end within a packet
    intervals = measure_intervals(np.diff(arrivals_s), sample_counts, packets.size)
    losses = _detect_losses(arrivals_s, sample_counts, intervals, packets.size)
    starts = np.append(0, ends[:-1] + 1)
    lost_counts[starts] = losses.lost_counts
    lost_counts[reset_indices] = np.maximum(lost_counts[reset_indices], 1)
    losses.starts_segment[intervals.rate_change_indices] = True
    losses.starts_segment[np.searchsorted(ends, reset_indices)] = True

    grid_indices = np.cumsum(lost_counts + 1.0)
    packet_indices = grid_indices[ends]
    packet_indices[-1] += unseen_count
    sample_bounds = np.append(starts, sample_count)
    times_s = np.empty(sample_count)
    for first, last in pairwise([*np.flatnonzero(losses.starts_segment), len(ends)]):
        samples = slice(sample_bounds[first], sample_bounds[last])
        is_fitted = losses.is_on_time[first:last] | ~losses.is_on_time[first:last].any()
        times_s[samples] = _fit_times(
            grid_indices[samples],
            packet_indices[first:last][is_fitted],
            arrivals_s[first:last][is_fitted],
            intervals.intervals_s[min(first, len(ends) - 2)],
            losses.tolerance_s,
        )
    if packets.size == 1:
        is_surplus = np.repeat(losses.has_surplus, np.diff(sample_bounds))
        times_s[is_surplus] = timestamps_s[is_surplus]
    min_elapsed_s = np.arange(sample_count) * TIMESTAMP_EPSILON_S  # adjacent segments may overlap
    return np.maximum.accumulate(times_s - min_elapsed_s) + min_elapsed_s, lost_counts


def _compute_delay_envelope(delays_s: np.ndarray, arrivals_s: np.ndarray, elapsed_s: np.ndarray) -> np.ndarray:
    """Return the least delay from each packet onwards, allowing for a rate error and for a lasting drop in delay."""
    steps_s = np.minimum(np.diff(np.maximum.accumulate(arrivals_s)), np.diff(elapsed_s))  # none in a stall or a burst
    allowance_s = MAX_RATE_ERROR * np.append(0.0, np.cumsum(steps_s))
    future_minima_s = np.minimum.accumulate((delays_s + allowance_s)[::-1])[::-1] - allowance_s
    width = max(int(MAX_BACKLOG_S * len(delays_s) / elapsed_s[-1]), MIN_CONFIRMING_PACKET_COUNT)
    if width >= len(delays_s):
        return np.asarray(future_minima_s)
    plateaus_s = scipy.ndimage.grey_opening(delays_s, width | 1, mode="constant", cval=-np.inf)
    return np.asarray(np.maximum(future_minima_s, plateaus_s))


def _detect_losses(
    arrivals_s: np.ndarray, sample_counts: np.ndarray, intervals: Intervals, packet_size: int
) -> _Losses:
    """Count the samples lost before each packet. `packet_size` is the typical sample count of a packet."""
    elapsed_s = np.append(0.0, np.cumsum(sample_counts * intervals.intervals_s))
    delays_s = arrivals_s - elapsed_s
    if packet_size == 1:  # a single early timestamp is an error, and must not lower the envelope
        dips_s = np.minimum(delays_s[:-2], delays_s[2:]) - delays_s[1:-1]
        delays_s[1:-1] += np.where(dips_s > JITTER_SIGMAS * intervals.jitter_s, dips_s, 0.0)
    envelope_s = _compute_delay_envelope(delays_s, arrivals_s, elapsed_s)
    lateness_s = delays_s - envelope_s
    tolerance_s = JITTER_SIGMAS * max(intervals.jitter_s, select_quantile(lateness_s)) + TIMESTAMP_EPSILON_S

    # Each rise of the envelope starts a run of packets, and is compared with the least delay before it.
    starts = np.flatnonzero(np.diff(envelope_s) > packet_size * intervals.intervals_s / 4) + 1
    run_starts = np.append(0, starts)
    run_ends = np.append(starts, len(arrivals_s))
    tails = np.maximum(run_ends[:, None] - np.arange(1, ENVELOPE_PACKET_COUNT + 1), run_starts[:, None])
    final_delays_s = envelope_s[tails].min(axis=1)
    run_durations_s = np.diff(elapsed_s[run_ends - 1])

    lost_counts = np.zeros(len(arrivals_s), int)
    margins_s = tolerance_s + TYPICAL_RATE_ERROR * np.abs(np.diff(arrivals_s))
    has_surplus = np.append(False, np.diff(envelope_s) < -np.maximum(2 * margins_s, intervals.intervals_s / 2))
    starts_segment = has_surplus.copy()
    starts_segment[0] = True
    is_on_time = lateness_s <= 2 * tolerance_s
    reference_s = float(final_delays_s[0])
    for start, end, delay_s, final_delay_s, duration_s, interval_s, margin_s in zip(
        starts.tolist(),
        run_ends[1:].tolist(),
        envelope_s[starts].tolist(),
        final_delays_s[1:].tolist(),
        run_durations_s.tolist(),
        intervals.intervals_s[starts - 1].tolist(),
        margins_s[starts - 1].tolist(),
        strict=True,
    ):
        rise_s = delay_s - reference_s
        is_confirmed = end - start >= MIN_CONFIRMING_PACKET_COUNT
        lost_count = _count_lost_samples(rise_s, interval_s, packet_size, margin_s, is_confirmed=is_confirmed)
        if lost_count:
            lost_counts[start] = lost_count
            starts_segment[start] = is_confirmed and abs(rise_s - lost_count * interval_s) > 2 * tolerance_s
            reference_s = final_delay_s if is_confirmed else min(final_delay_s, reference_s + lost_count * interval_s)
        elif is_confirmed:
            reference_s = min(final_delay_s, reference_s + MAX_RATE_ERROR * duration_s)
        if not is_confirmed and delay_s - reference_s > 2 * tolerance_s:
            is_on_time[start:end] = False
    return _Losses(lost_counts, starts_segment, has_surplus, is_on_time, tolerance_s)


def _count_lost_samples(
    rise_s: float, interval_s: float, packet_size: int, margin_s: float, *, is_confirmed: bool
) -> int:
    """Convert a rise of the delay into lost samples. A rise that few packets confirm may be partly lateness."""
    packet_s = packet_size * interval_s
    min_rise_s = margin_s if is_confirmed else margin_s * UNCONFIRMED_MARGIN_RATIO
    if packet_size == 1 and rise_s <= min_rise_s:
        return 0
    if not is_confirmed and packet_size > 1:
        return packet_size * max(int((rise_s + min(2 * margin_s, packet_s / 3)) / packet_s), 0)
    packet_count = max(round(rise_s / packet_s), 0)
    if packet_count and abs(rise_s - packet_count * packet_s) > 2 * margin_s:
        return round(rise_s / interval_s)  # the device paused, or dropped part of a packet
    return packet_count * packet_size


def _fit_times(
    grid_indices: np.ndarray, packet_indices: np.ndarray, arrivals_s: np.ndarray, interval_s: float, tolerance_s: float
) -> np.ndarray:
    """Evaluate at `grid_indices` a polyline through block means of (`packet_indices`, `arrivals_s`)."""
    offsets_s = arrivals_s - packet_indices * interval_s
    if len(offsets_s) < MIN_FIT_PACKET_COUNT:
        return np.asarray(grid_indices * interval_s + select_quantile(offsets_s))
    duration_s = (packet_indices[-1] - packet_indices[0]) * interval_s
    block_count = max(round(duration_s / FIT_BLOCK_S), len(offsets_s) // FIT_BLOCK_PACKET_COUNT, 2)
    block_count = min(block_count, 2 * len(offsets_s) // MIN_FIT_PACKET_COUNT)
    starts = np.arange(block_count) * len(offsets_s) // block_count
    weights = np.ones(len(offsets_s))
    for _ in range(2):  # the second pass discounts outliers
        totals = np.add.reduceat(weights, starts)
        knot_indices = np.add.reduceat(weights * packet_indices, starts) / totals
        knot_offsets_s = np.add.reduceat(weights * offsets_s, starts) / totals
        errors_s = offsets_s - _extrapolate_polyline(packet_indices, knot_indices, knot_offsets_s)
        weights = np.maximum(np.abs(errors_s) / tolerance_s, 1.0) ** -2
    return np.asarray(grid_indices * interval_s + _extrapolate_polyline(grid_indices, knot_indices, knot_offsets_s))


def _extrapolate_polyline(x: np.ndarray, knots_x: np.ndarray, knots_y: np.ndarray) -> np.ndarray:
    """Interpolate linearly, and continue the first and last piece beyond the knots."""
    slopes = np.diff(knots_y) / np.diff(knots_x)
    beyond = slopes[0] * np.minimum(x - knots_x[0], 0) + slopes[-1] * np.maximum(x - knots_x[-1], 0)
    return np.asarray(np.interp(x, knots_x, knots_y) + beyond)
