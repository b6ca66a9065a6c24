"""The causal filter of the models' inputs, which is the same offline and live.

Each window is computed from the samples up to its end time alone. So it is independent of later samples, of how the
samples were chunked, of when reception began, and of the clock's origin.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
import scipy

from takeover.signals.sample_clock import get_max_interpolated_gap_s

RATE_HZ = 100
# Round rates and spans lie exactly on thresholds. Rounding keeps a timestamp's last bits from deciding a comparison.
ROUNDING_DIGITS = 6
ANTI_ALIAS_HZ = 45.0
ANTI_ALIAS_ORDER = 12
BAND_PASS_ORDER = 2
ONE_SIDED_ORDER = 4  # Of a low-pass or high-pass filter.
MIN_GRID_RATE_RATIO = 0.9  # The grid is oversampled until its rate is this fraction of the input's.
MAX_OVERSAMPLING = 50
DETREND_DEGREE = 3


class Band(NamedTuple):
    """A Butterworth filter's cut-off frequencies, and how long it runs before a window in order to settle."""

    low_hz: float | None = None
    high_hz: float | None = None
    settle_s: float = 0.5


UNFILTERED = Band()


def filter_trailing_window(
    times_s: np.ndarray, values: np.ndarray, end_s: float, window_s: float, band: Band = UNFILTERED
) -> np.ndarray:
    """Filter causally, and return the `window_s` that end at `end_s`.

    Args:
        times_s: Shape (samples,), sorted: the sample times that `sample_clock` reconstructs.
        values: Shape (samples, channels).
        end_s: The time of the window's last row.
        window_s: The window's length.
        band: The filter.

    Returns:
        Shape (window_s * RATE_HZ, channels), float32. NaN in gaps that are too long to interpolate.
    """
    length = round(window_s * RATE_HZ)
    start, end = np.searchsorted(times_s, [end_s - window_s - band.settle_s, end_s], "right")
    is_finite = np.isfinite(values[start:end]).all(axis=1)
    relative_s = times_s[start:end][is_finite] - end_s
    values = values[start:end][is_finite]
    if len(relative_s) < 2:
        return np.full((length, values.shape[1]), np.nan, np.float32)
    oversampling = _choose_oversampling(relative_s)
    grid_s = np.arange(1 - (length + round(band.settle_s * RATE_HZ)) * oversampling, 1) / (RATE_HZ * oversampling)
    resampled = np.column_stack([np.interp(grid_s, relative_s, channel) for channel in values.T])
    sections = design_filter(band, oversampling)
    if sections is not None:
        # Subtracting the first value starts the filter in its steady state, so that an offset causes no transient.
        passed_offset = resampled[0] if band.low_hz is None else 0.0
        resampled = scipy.signal.sosfilt(sections, resampled - resampled[0], axis=0) + passed_offset
    rows = slice(len(grid_s) - 1 - (length - 1) * oversampling, None, oversampling)
    previous = np.searchsorted(relative_s, grid_s[rows], "right") - 1
    is_missing = (previous < 0) | (grid_s[rows] - relative_s[previous] > get_max_interpolated_gap_s(relative_s))
    return np.where(is_missing[:, None], np.nan, resampled[rows]).astype(np.float32)


def _choose_oversampling(times_s: np.ndarray) -> int:
    interval_s = max((times_s[-1] - times_s[0]) / (len(times_s) - 1), 1e-9)
    return min(math.ceil(round(MIN_GRID_RATE_RATIO / (interval_s * RATE_HZ), ROUNDING_DIGITS)), MAX_OVERSAMPLING)


@cache
def design_filter(band: Band, oversampling: int) -> np.ndarray | None:
    """Return the second-order sections for `band` at RATE_HZ * `oversampling`, or None if there is nothing to filter.

    They include an anti-aliasing filter if `oversampling` is above 1.
    """
    rate_hz = RATE_HZ * oversampling
    sections = []
    if oversampling > 1:
        sections.append(scipy.signal.butter(ANTI_ALIAS_ORDER, ANTI_ALIAS_HZ, fs=rate_hz, output="sos"))
    if band.low_hz and band.high_hz:
        cutoffs_hz = (band.low_hz, band.high_hz)
        sections.append(scipy.signal.butter(BAND_PASS_ORDER, cutoffs_hz, "bandpass", fs=rate_hz, output="sos"))
    elif band.low_hz:
        sections.append(scipy.signal.butter(ONE_SIDED_ORDER, band.low_hz, "highpass", fs=rate_hz, output="sos"))
    elif band.high_hz:
        sections.append(scipy.signal.butter(ONE_SIDED_ORDER, band.high_hz, fs=rate_hz, output="sos"))
    return np.concatenate(sections) if sections else None


def detrend_window(window: np.ndarray) -> np.ndarray:
    """Subtract the least-squares cubic from `window`, shape (samples,), unless it has under 1 s of finite samples."""
    is_finite = np.isfinite(window)
    if is_finite.sum() < RATE_HZ:
        return window
    powers = np.vander(np.linspace(-1, 1, len(window)), DETREND_DEGREE + 1)
    return np.asarray(window - powers @ np.linalg.lstsq(powers[is_finite], window[is_finite])[0])
