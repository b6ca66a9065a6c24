"""Divides gaze into fixations, saccades, post-saccadic oscillations and lost tracking.

A saccade is a peak of the eye's speed relative to any pursuit. The smoothing and the thresholds follow the noise of
each second, so one set of constants serves precise and noisy trackers.
"""

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import scipy
from numpy.typing import ArrayLike

from takeover.common.errors import TakeoverError
from takeover.signals.resampling import find_true_runs

if TYPE_CHECKING:
    import pandas as pd

EVENT_KINDS = np.array(["fixation", "saccade", "oscillation", "lost"])
FIXATION, SACCADE, OSCILLATION, LOST = range(len(EVENT_KINDS))
RATE_RANGE_HZ = (24.0, 2100.0)  # Leaves room for a 30 Hz tracker that runs slow.
NOISE_BLOCK_S = 1.0
NOISE_BLOCK_COUNT = 3
SMOOTHING_FACTORS = (1, 2, 4, 8, 16)
MAX_FLANK_S = 0.1  # from a saccade's peak to either end


class DetectorParameters(NamedTuple):
    """The constants of `detect_gaze_events`. Noise is the median speed, and each `_ratio` is a multiple of it."""

    spike_s: float = 0.01  # the window of the median filter
    smoothing_s: float = 0.003  # the SD of the narrowest Gaussian
    max_noise_degps: float = 27.0  # above this, the next wider Gaussian is used
    blur_sds: float = 1.0  # by how many of its additional SDs a wider Gaussian extends each end of a saccade
    pursuit_s: float = 1.0  # the window of the running median of the velocity
    peak_degps: float = 30.0
    half_rate_hz: float = 40.0  # at this rate the peak's and edges' `_degps` are halved: a long step averages speed
    peak_ratio: float = 5.0
    onset_degps: float = 13.0
    onset_ratio: float = 2.0
    offset_degps: float = 4.5
    offset_ratio: float = 1.0
    onset_fraction: float = 0.03  # of the peak speed, added to `onset_degps`
    offset_fraction: float = 0.01
    curvature: float = 0.5  # the weight of the speed, against that of the velocity in the peak's direction
    valley_fraction: float = 0.2  # a local minimum under this fraction of the peak speed ends a saccade
    min_amplitude_deg: float = 0.3
    min_shift_deg: float = 0.15  # from before a saccade to after its oscillation, which a spike lacks
    precursor_s: float = 0.02  # a slower movement that ends within this of a saccade's onset is not one
    precursor_fraction: float = 0.3  # of that saccade's peak speed
    oscillation_s: float = 0.03
    oscillation_degps: float = 11.0
    oscillation_ratio: float = 2.0
    min_blink_s: float = 0.03  # a shorter gap does not distort the samples beside it
    blink_margin_s: float = 0.04  # the steady gaze that ends a blink's distortion


DEFAULT_PARAMETERS = DetectorParameters()


class _Motion(NamedTuple):
    """Row `i` describes the step from sample `i` to sample `i + 1`."""

    velocity_degps: np.ndarray  # complex: x + iy
    noise_degps: np.ndarray
    smoothing_s: np.ndarray


def detect_gaze_events(
    x_deg: ArrayLike, y_deg: ArrayLike, rate_hz: float, parameters: DetectorParameters = DEFAULT_PARAMETERS
) -> pd.DataFrame:
    """Return the events of regularly sampled gaze, which cover it without a gap.

    Args:
        x_deg: The horizontal visual angle, shape (samples,). NaN is lost tracking.
        y_deg: The vertical visual angle.
        rate_hz: The sample rate, from 30 to 1,000 Hz.
        parameters: The detector's constants.

    Returns:
        A row per event. `start_s` is its first sample and `end_s` the sample after its last, with the first sample at
        0. `kind` is fixation (pursuit included), saccade, oscillation or lost. A lost event includes the samples that
        the eyelid distorts on either side of a blink.
    """
    import pandas as pd  # The processes of a real-time run import this module, and do not need pandas.

    codes = classify_gaze_samples(x_deg, y_deg, rate_hz, parameters)
    bounds = find_run_bounds(codes)
    return pd.DataFrame(
        {"start_s": bounds[:-1] / rate_hz, "end_s": bounds[1:] / rate_hz, "kind": EVENT_KINDS[codes[bounds[:-1]]]}
    )


def find_run_bounds(codes: np.ndarray) -> np.ndarray:
    """Return the index at which each run of equal, non-negative `codes` starts, followed by their length."""
    return np.flatnonzero(np.diff(codes, prepend=-1, append=-1))


def classify_gaze_samples(
    x_deg: ArrayLike, y_deg: ArrayLike, rate_hz: float, parameters: DetectorParameters = DEFAULT_PARAMETERS
) -> np.ndarray:
    """As `detect_gaze_events`, but return each sample's index into EVENT_KINDS."""
    x_deg = np.asarray(x_deg, float)
    y_deg = np.asarray(y_deg, float)
    if x_deg.ndim != 1 or x_deg.shape != y_deg.shape:
        raise TakeoverError(f"x_deg and y_deg must be vectors of one length, got {x_deg.shape} and {y_deg.shape}.")
    if not RATE_RANGE_HZ[0] <= rate_hz <= RATE_RANGE_HZ[1]:
        raise TakeoverError(
            f"rate_hz must be between {RATE_RANGE_HZ[0]:g} and {RATE_RANGE_HZ[1]:g} for gaze events, got {rate_hz:g}."
        )
    is_tracked = np.isfinite(x_deg) & np.isfinite(y_deg)
    codes = np.where(is_tracked, FIXATION, LOST).astype(np.int8)
    if not (is_tracked[1:] & is_tracked[:-1]).any():
        return codes
    rows = np.arange(len(codes))
    position_deg = np.array([np.interp(rows, rows[is_tracked], axis[is_tracked]) for axis in (x_deg, y_deg)])
    motion = _compute_motion(position_deg, is_tracked, rate_hz, parameters)
    starts, ends, oscillation_ends = _find_saccades(motion, rate_hz, parameters)
    codes[mark_spans(ends, oscillation_ends, len(codes))] = OSCILLATION
    codes[mark_spans(starts, ends, len(codes))] = SACCADE
    codes[_find_lost_samples(is_tracked, codes != FIXATION, rate_hz, parameters)] = LOST
    return codes


def mark_spans(starts: np.ndarray, ends: np.ndarray, length: int) -> np.ndarray:
    """Return a mask of `length` that is True from each of `starts` up to, but not at, the matching index of `ends`."""
    opened, closed = (np.bincount(np.clip(bounds, 0, length), minlength=length + 1) for bounds in (starts, ends))
    return np.cumsum(opened - closed)[:-1] > 0


def _apply_median_filter(signals: np.ndarray, window_s: float, rate_hz: float) -> np.ndarray:
    size = int(window_s * rate_hz) | 1
    return np.array([scipy.ndimage.median_filter(signal, size, mode="mirror") for signal in signals])


def _compute_motion(
    position_deg: np.ndarray, is_tracked: np.ndarray, rate_hz: float, parameters: DetectorParameters
) -> _Motion:
    """Differentiate `position_deg` (2, samples), with the least smoothing that brings the noise under its limit."""
    steps_degps = np.diff(_apply_median_filter(position_deg, parameters.spike_s, rate_hz)) * rate_hz
    is_measured = is_tracked[1:] & is_tracked[:-1]
    step_count = len(is_measured)
    motion = _Motion(np.zeros(step_count, complex), np.full(step_count, np.inf), np.zeros(step_count))
    for factor in SMOOTHING_FACTORS:
        is_noisy = motion.noise_degps > parameters.max_noise_degps
        if not is_noisy.any():
            break
        smoothed = scipy.ndimage.gaussian_filter1d(steps_degps, factor * parameters.smoothing_s * rate_hz)
        x_degps, y_degps = smoothed - _apply_median_filter(smoothed, parameters.pursuit_s, rate_hz)
        velocity_degps = x_degps + 1j * y_degps
        noise_degps = _estimate_noise_degps(np.where(is_measured, np.abs(velocity_degps), np.nan), rate_hz)
        np.copyto(motion.velocity_degps, velocity_degps, where=is_noisy)
        np.copyto(motion.noise_degps, noise_degps, where=is_noisy)
        motion.smoothing_s[is_noisy] = factor * parameters.smoothing_s
    return motion


def _estimate_noise_degps(speeds_degps: np.ndarray, rate_hz: float) -> np.ndarray:
    """Return the local median of `speeds_degps`, from blocks that each hold equally many finite values."""
    rows = np.flatnonzero(np.isfinite(speeds_degps))
    block_count = max(int(len(rows) / (NOISE_BLOCK_S * rate_hz)), 1)
    block_length = len(rows) // block_count
    blocks = rows[: block_count * block_length].reshape(block_count, block_length)
    medians_degps = np.sort(speeds_degps[blocks], axis=1)[:, block_length // 2]
    medians_degps = scipy.ndimage.median_filter(medians_degps, NOISE_BLOCK_COUNT, mode="nearest")
    return np.asarray(np.interp(np.arange(len(speeds_degps)), blocks[:, block_length // 2], medians_degps))


def _find_saccades(motion: _Motion, rate_hz: float, parameters: DetectorParameters) -> np.ndarray:
    """Return each saccade's first sample, the sample after it, and the sample after its oscillation: (3, saccades)."""
    speed_degps = np.abs(motion.velocity_degps)
    floor_degps = parameters.peak_degps * rate_hz / (rate_hz + parameters.half_rate_hz)
    min_peak_degps = np.maximum(floor_degps, parameters.peak_ratio * motion.noise_degps)
    peaks = scipy.signal.find_peaks(np.pad(speed_degps, 1), height=np.pad(min_peak_degps, 1))[0] - 1
    firsts = np.maximum(peaks - _count_flank_steps(motion, peaks, -1, rate_hz, parameters), 0)
    lasts = np.minimum(peaks + _count_flank_steps(motion, peaks, 1, rate_hz, parameters), len(speed_degps) - 1)
    path_deg = np.append(0, np.cumsum(motion.velocity_degps)) / rate_hz
    rows = np.flatnonzero(np.abs(path_deg[lasts + 1] - path_deg[firsts]) >= parameters.min_amplitude_deg)
    oscillation_length = math.ceil(parameters.oscillation_s * rate_hz)
    rows = rows[~_find_rebounds(peaks[rows], lasts[rows] + oscillation_length, speed_degps[peaks[rows]])]
    shifts_deg = np.abs(path_deg.take(lasts[rows] + 1 + oscillation_length, mode="clip") - path_deg[firsts[rows]])
    is_saccade = shifts_deg >= parameters.min_shift_deg
    peak_degps = speed_degps[peaks[rows]]
    is_adjacent = firsts[rows[1:]] - lasts[rows[:-1]] <= parameters.precursor_s * rate_hz
    is_saccade[:-1] &= ~is_adjacent | (peak_degps[:-1] > parameters.precursor_fraction * peak_degps[1:])
    rows = rows[is_saccade]
    starts = firsts[rows] + 1
    ends = np.maximum(lasts[rows] + 1, starts + 1)  # A saccade between two samples gets the later one.

    distances = np.arange(1, oscillation_length + 1)
    min_oscillation_degps = np.maximum(parameters.oscillation_degps, parameters.oscillation_ratio * motion.noise_degps)
    is_moving = (speed_degps > min_oscillation_degps).take(ends[:, None] + distances - 1, mode="clip")
    is_resolved = motion.smoothing_s[peaks[rows]] < parameters.oscillation_s / 4  # Otherwise this is only blur.
    return np.array([starts, ends, ends + (is_moving * distances).max(axis=1) * is_resolved])


def _count_flank_steps(
    motion: _Motion, peaks: np.ndarray, direction: int, rate_hz: float, parameters: DetectorParameters
) -> np.ndarray:
    """Count the steps before (`direction` -1) or after (1) each of `peaks` that belong to its saccade."""
    distances = np.arange(1, math.ceil(MAX_FLANK_S * rate_hz) + 1)
    peak_velocities_degps = motion.velocity_degps[peaks, None]
    peak_degps = np.abs(peak_velocities_degps)
    velocities_degps = motion.velocity_degps.take(peaks[:, None] + direction * distances, mode="clip")
    speeds_degps = np.abs(velocities_degps)
    forward_degps = (velocities_degps * (peak_degps / peak_velocities_degps)).real
    if direction < 0:
        floor_degps, fraction, ratio = parameters.onset_degps, parameters.onset_fraction, parameters.onset_ratio
    else:
        floor_degps, fraction, ratio = parameters.offset_degps, parameters.offset_fraction, parameters.offset_ratio
    floor_degps *= rate_hz / (rate_hz + parameters.half_rate_hz)
    forward_degps += parameters.curvature * (speeds_degps - forward_degps)
    noise_degps = motion.noise_degps[peaks, None]
    edge_degps = np.maximum(floor_degps + fraction * peak_degps, ratio * noise_degps)
    previous_degps = np.hstack([peak_degps, speeds_degps[:, :-1]])
    is_past_valley = previous_degps < np.minimum(speeds_degps, parameters.valley_fraction * peak_degps)
    step_counts = np.logical_and.accumulate((forward_degps > edge_degps) & ~is_past_valley, axis=1).sum(axis=1)
    blur_s = parameters.blur_sds * (motion.smoothing_s[peaks] - parameters.smoothing_s)
    return np.asarray(np.maximum(step_counts - (blur_s * rate_hz).astype(int), 0))


def _find_rebounds(peaks: np.ndarray, horizons: np.ndarray, peak_degps: np.ndarray) -> np.ndarray:
    """Return which of `peaks` lie at or before the index in `horizons` of an earlier and faster saccade."""
    is_rebound = np.zeros(len(peaks), bool)
    horizon = -1
    saccade_degps = 0.0
    for index, (peak, degps) in enumerate(zip(peaks.tolist(), peak_degps.tolist(), strict=True)):
        if peak <= horizon and degps < saccade_degps:
            is_rebound[index] = True
        else:
            horizon = horizons[index]
            saccade_degps = degps
    return is_rebound


def _find_lost_samples(
    is_tracked: np.ndarray, is_unsteady: np.ndarray, rate_hz: float, parameters: DetectorParameters
) -> np.ndarray:
    """Return a mask of the gaps, with the movements that adjoin a blink and the fragments between two gaps."""
    is_steady = is_tracked & ~is_unsteady
    pauses = find_true_runs(is_steady)
    short_pauses = pauses[pauses[:, 1] - pauses[:, 0] < parameters.blink_margin_s * rate_hz]
    disturbances = find_true_runs(~is_steady | mark_spans(short_pauses[:, 0], short_pauses[:, 1], len(is_tracked)))
    gap_counts = np.diff(np.searchsorted(np.flatnonzero(~is_tracked), disturbances))[:, 0]
    blinks = disturbances[gap_counts >= parameters.min_blink_s * rate_hz]
    return np.asarray(~is_tracked | mark_spans(blinks[:, 0], blinks[:, 1], len(is_tracked)))
