"""Heart rate and heart rate variability (HRV), window by window."""

import math
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from takeover.common.errors import TakeoverError
from takeover.signals.beat_detection import (
    SHAPE_HALF_WIDTH_S,
    detect_beats_in_blocks,
    detect_ecg_beats,
    detect_ppg_beats,
)
from takeover.signals.intervals import MIN_QUALITY, HrvMetrics, InterbeatIntervals
from takeover.signals.motion_spectra import FRAME_S, HOP_S, compute_spectra
from takeover.signals.motion_tracking import Track, track_heart_rate

if TYPE_CHECKING:
    import pandas as pd

HRV_WINDOW_S = 60.0
MIN_RATE_HZ = 20.0
MAX_RATE_HZ = 20_000.0
MIN_WINDOW_S = 8.0
MIN_ECG_DURATION_S = 1.0
MAX_WINDOW_COUNT = 1_000_000
MAX_DISAGREEMENT_BPM = 5.0  # Between the rate of the detected beats and the tracked rate.
MIN_MOVING_BEAT_QUALITY = 0.9
MAX_STILL_MOVING_FRACTION = 0.5  # A window with a smaller fraction of moving frames counts as still.
ROUNDING_TOLERANCE = 1e-6
COLUMNS = ["start_s", *HrvMetrics._fields]


def hrv(
    ppg: ArrayLike,
    rate_hz: float,
    *,
    accel: ArrayLike | None = None,
    window_s: float = 60,
    step_s: float | None = None,
    causal: bool = False,
) -> pd.DataFrame:
    """Compute heart rate and HRV in each whole window of a regularly sampled PPG.

    Args:
        ppg: Shape (samples,), of either polarity, with NaN for missing samples.
        rate_hz: The sampling rate.
        accel: Shape (samples, 3), in any unit. With it, the heart rate is tracked through motion.
        window_s: The length of each window.
        step_s: The time between the starts of two windows. The default is `window_s`.
        causal: No window uses a sample after its end.

    Returns:
        The columns `start_s, hr_bpm, rmssd_ms, sdnn_ms, quality`, with NaN for an unreliable value. `quality` is the
        fraction of the window that normal beats cover or, where the rate was tracked through motion, the estimated
        probability that it is within 10 bpm.
    """
    values = np.asarray(ppg, float)
    if values.shape[1:] == (1,):
        values = values[:, 0]
    starts_s = _list_window_starts_s(values, rate_hz, window_s, step_s)
    if accel is not None and np.shape(accel) != (len(values), 3):
        raise TakeoverError(f"accel must have shape ({len(values)}, 3), x, y and z per sample, got {np.shape(accel)}.")
    if not starts_s:
        return _build_table([], [])
    if causal:
        metrics = [_measure_causal_window(values, rate_hz, start_s, start_s + window_s) for start_s in starts_s]
    else:
        intervals = InterbeatIntervals(detect_beats_in_blocks(detect_ppg_beats, values, rate_hz))
        metrics = [intervals.measure_window(start_s, start_s + window_s) for start_s in starts_s]
    if accel is not None:
        track = track_heart_rate(compute_spectra(values, np.asarray(accel, float), rate_hz), causal=causal)
        metrics = [
            _combine_with_track(beat_metrics, track, start_s, start_s + window_s)
            for start_s, beat_metrics in zip(starts_s, metrics, strict=True)
        ]
    return _build_table(starts_s, metrics)


def detect_r_peaks(ecg: ArrayLike, rate_hz: float) -> np.ndarray:
    """Return the sample indices of the R peaks of a regularly sampled ECG, in increasing order.

    Args:
        ecg: Shape (samples,), in any unit and of either polarity. NaN marks lost samples, which get no peak.
    """
    values = np.asarray(ecg, float)
    _validate_signal(values, rate_hz)
    if len(values) < MIN_ECG_DURATION_S * rate_hz:
        return np.empty(0, int)
    padding = math.ceil(SHAPE_HALF_WIDTH_S * rate_hz)  # Otherwise a beat this near to an end is not detected.
    beats = detect_beats_in_blocks(detect_ecg_beats, np.pad(values, padding, mode="edge"), rate_hz)
    indices = np.clip(np.round(beats.times_s * rate_hz).astype(int) - padding, 0, len(values) - 1)
    return np.asarray(indices[np.isfinite(values[indices])])


def compute_ecg_hrv(
    ecg: ArrayLike, rate_hz: float, *, window_s: float = 60, step_s: float | None = None
) -> pd.DataFrame:
    """Return the table of `hrv` for an ECG, shape (samples,)."""
    values = np.asarray(ecg, float)
    starts_s = _list_window_starts_s(values, rate_hz, window_s, step_s)
    if not starts_s:
        return _build_table([], [])
    intervals = InterbeatIntervals(detect_beats_in_blocks(detect_ecg_beats, values, rate_hz))
    return _build_table(starts_s, [intervals.measure_window(start_s, start_s + window_s) for start_s in starts_s])


def compute_hrv_metrics(
    values: np.ndarray, rate_hz: float, accel: np.ndarray | None = None, *, is_ecg: bool = False
) -> HrvMetrics:
    """Measure all of a regularly sampled PPG or ECG, shape (samples,), as one window.

    The metrics are NaN if the rate or the duration is out of range. `accel` has shape (samples, 3).
    """
    if not MIN_RATE_HZ <= rate_hz <= MAX_RATE_HZ:
        return HrvMetrics()
    duration_s = float(len(values) / rate_hz)
    if duration_s < MIN_WINDOW_S:
        return HrvMetrics()
    detect_beats = detect_ecg_beats if is_ecg else detect_ppg_beats
    beat_metrics = InterbeatIntervals(detect_beats(values, rate_hz)).measure_window(0.0, duration_s)
    if accel is None:
        return beat_metrics
    track = track_heart_rate(compute_spectra(values, accel, rate_hz), causal=False)
    return _combine_with_track(beat_metrics, track, 0.0, duration_s)


def _validate_signal(values: np.ndarray, rate_hz: float) -> None:
    if values.ndim != 1:
        raise TakeoverError(f"The signal must have one channel, got shape {values.shape}.")
    if not MIN_RATE_HZ <= rate_hz <= MAX_RATE_HZ:
        raise TakeoverError(f"The rate must be between {MIN_RATE_HZ:g} and {MAX_RATE_HZ:g} Hz, got {rate_hz:g}.")


def _list_window_starts_s(values: np.ndarray, rate_hz: float, window_s: float, step_s: float | None) -> list[float]:
    """Validate the arguments, and return the start of each whole window."""
    if step_s is None:
        step_s = window_s
    _validate_signal(values, rate_hz)
    if not MIN_WINDOW_S - ROUNDING_TOLERANCE <= window_s < math.inf:
        raise TakeoverError(f"The window must be finite and at least {MIN_WINDOW_S:g} s, got {window_s:g}.")
    if not 0 < step_s < math.inf:
        raise TakeoverError(f"The step must be finite and above 0 s, got {step_s:g}.")
    last_index = (len(values) / rate_hz - window_s) / step_s + ROUNDING_TOLERANCE
    if last_index >= MAX_WINDOW_COUNT:
        raise TakeoverError(f"A step of {step_s:g} s gives more than {MAX_WINDOW_COUNT:,} windows. Use a longer step.")
    return [index * float(step_s) for index in range(math.floor(max(last_index, -1)) + 1)]


def _build_table(starts_s: list[float], metrics: list[HrvMetrics]) -> pd.DataFrame:
    import pandas as pd  # The console imports this module, and does not need pandas.

    rows = [(start_s, *row) for start_s, row in zip(starts_s, metrics, strict=True)]
    return pd.DataFrame(rows, columns=COLUMNS, dtype=float)


def _measure_causal_window(ppg: np.ndarray, rate_hz: float, start_s: float, end_s: float) -> HrvMetrics:
    """Detect beats in the samples up to `end_s` alone, with at least HRV_WINDOW_S of them as context."""
    start_index = int(max(min(start_s, end_s - HRV_WINDOW_S), 0) * rate_hz)
    end_index = int(end_s * rate_hz + ROUNDING_TOLERANCE)
    intervals = InterbeatIntervals(detect_ppg_beats(ppg[start_index:end_index], rate_hz))
    offset_s = start_index / rate_hz
    return intervals.measure_window(start_s - offset_s, end_s - offset_s)


def _combine_with_track(beat_metrics: HrvMetrics, track: Track, start_s: float, end_s: float) -> HrvMetrics:
    """Return the window's result. Steps can be detected as beats, so in motion beats must agree with `track`."""
    last_frame = min(int((end_s - FRAME_S) / HOP_S + ROUNDING_TOLERANCE), len(track.hr_bpm) - 1)
    first_frame = min(math.ceil(start_s / HOP_S - ROUNDING_TOLERANCE), last_frame)
    frames = slice(first_frame, last_frame + 1)
    moving_fraction = track.is_moving[frames].mean()
    if not moving_fraction:
        return beat_metrics
    quality = float(track.quality[frames].mean())
    hr_bpm = float(np.average(track.hr_bpm[frames], weights=track.quality[frames])) if quality else np.nan
    disagreement_bpm = abs(beat_metrics.hr_bpm - hr_bpm)
    if moving_fraction < MAX_STILL_MOVING_FRACTION and disagreement_bpm < MAX_DISAGREEMENT_BPM:
        return beat_metrics
    if quality < MIN_QUALITY:
        return HrvMetrics(quality=quality)
    if beat_metrics.quality > MIN_MOVING_BEAT_QUALITY and disagreement_bpm < MAX_DISAGREEMENT_BPM / 2:
        return beat_metrics._replace(hr_bpm=hr_bpm, quality=quality)
    return HrvMetrics(hr_bpm, quality=quality)
