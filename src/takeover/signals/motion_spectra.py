"""Short-time spectra of a wrist PPG, after cancelling the part that the accelerometer predicts. All are causal."""

from functools import cache, lru_cache
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
import scipy
from numpy.lib.stride_tricks import sliding_window_view

FRAME_S = 8.0
HOP_S = 2.0
RATE_HZ = 25
FRAME_LENGTH = int(FRAME_S * RATE_HZ)
HOP_LENGTH = int(HOP_S * RATE_HZ)
BPM = np.arange(36.0, 220.0)
PULSE_BAND_HZ = (0.7, 4.5)
NOISE_BAND_HZ = (7.0, 9.5)
MIN_BAND_DENSITY_RATIO = 2.0  # of the pulse band to the noise band; white noise has 1
MIN_CONSTANT_S = 0.5
MAX_DROPOUT_FRACTION = 0.25  # of a frame
MIN_MOTION_FRACTION = 0.02  # RMS acceleration in the pulse band, as a fraction of gravity
LAG_COUNT = 5
LAG_LENGTH = 2
LINEAR_RIDGE = 0.003  # fraction of the regressors' mean power
QUADRATIC_RIDGE = 0.01
QUADRATIC_MEMORY = 0.8  # weight of the previous frame's normal equations; one frame would overfit the 45 regressors
GAIN_CONTROL_LENGTH = 40
GAIN_CONTROL_FLOOR = 0.1
BAND_PASS_ORDER = 2
TUKEY_FRACTION = 0.2
INDEX_TOLERANCE = 1e-3  # in samples, for rounding errors
POWER_FLOOR = 1e-30
EPSILON = 1e-300  # prevents a division by zero


class Spectra(NamedTuple):
    """Frame n starts at n * HOP_S. Spectra have shape (frames, len(BPM)), and are relative to their frame's maximum."""

    linear_residual: np.ndarray  # of the PPG, minus its regression on the acceleration
    quadratic_residual: np.ndarray  # minus its regression on the acceleration and on the products of its axes
    second_harmonic: np.ndarray  # the quadratic residual at 2 * BPM, relative to its maximum at BPM
    acceleration: np.ndarray
    acceleration_products: np.ndarray
    has_signal: np.ndarray  # shape (frames,): the PPG is not missing, constant or white noise
    is_moving: np.ndarray  # shape (frames,)


def compute_spectra(ppg: np.ndarray, accel: np.ndarray, rate_hz: float) -> Spectra:
    """Compute the spectra of `ppg`, shape (samples,), and `accel`, shape (samples, 3), in any units.

    Both may be NaN where samples were lost. They must span FRAME_S or more.
    """
    is_dropout = ~np.isfinite(ppg) | _is_constant(ppg, rate_hz)
    continuous_ppg = _close_gaps(ppg, is_dropout)
    pulse_band = _filter_band(continuous_ppg, PULSE_BAND_HZ, rate_hz)
    noise_band = _filter_band(continuous_ppg, NOISE_BAND_HZ, rate_hz)
    pulse_density = _average_frames(pulse_band**2, rate_hz) / np.ptp(PULSE_BAND_HZ)
    noise_density = _average_frames(noise_band**2, rate_hz) / np.ptp(NOISE_BAND_HZ)
    has_signal = _average_frames(is_dropout, rate_hz) <= MAX_DROPOUT_FRACTION
    has_signal &= pulse_density > MIN_BAND_DENSITY_RATIO * noise_density

    continuous_axes = (_close_gaps(axis, ~np.isfinite(axis)) for axis in accel.T)
    axes = np.array([_downsample(_filter_band(axis, PULSE_BAND_HZ, rate_hz), rate_hz) for axis in continuous_axes])
    products = np.array([first * second for first, second in combinations_with_replacement(axes, 2)])
    products = _filter_band(products, PULSE_BAND_HZ, RATE_HZ)
    gravity = _average_frames(np.nan_to_num(np.linalg.norm(accel, axis=1), posinf=0), rate_hz)
    is_moving = np.sqrt(_split_frames((axes**2).sum(axis=0)).mean(axis=1)) > MIN_MOTION_FRACTION * gravity
    is_moving &= gravity > 0

    # The accelerometer of a still wrist senses the heart beat, which must not be cancelled.
    is_cancelled = is_moving & has_signal
    frames = _split_frames(_downsample(pulse_band, rate_hz))
    linear = _cancel_motion(frames, [axes], is_cancelled, LINEAR_RIDGE, memory=0.0)
    quadratic = _cancel_motion(frames, [axes, products], is_cancelled, QUADRATIC_RIDGE, QUADRATIC_MEMORY)
    quadratic = _normalize_envelope(quadratic)
    quadratic_power = _compute_power(quadratic)
    return Spectra(
        _normalize_peak(_compute_power(_normalize_envelope(linear))),
        _normalize_peak(quadratic_power),
        _compute_power(quadratic, harmonic=2) / quadratic_power.max(axis=1, keepdims=True),
        _normalize_peak(np.sum([_compute_power(_split_frames(axis)) for axis in axes], axis=0)),
        _normalize_peak(np.sum([_compute_power(_split_frames(product)) for product in products], axis=0)),
        has_signal,
        is_moving,
    )


def _is_constant(values: np.ndarray, rate_hz: float) -> np.ndarray:
    """Return, for each sample, whether the value has not changed in the MIN_CONSTANT_S up to it."""
    indices = np.arange(len(values))
    has_changed = np.r_[True, (values[1:] > values[:-1]) | (values[1:] < values[:-1])]  # NaN is no change
    return np.asarray(indices - np.maximum.accumulate(indices * has_changed) > round(MIN_CONSTANT_S * rate_hz))


def _close_gaps(values: np.ndarray, is_dropout: np.ndarray) -> np.ndarray:
    """Return `values` starting at 0, held during dropouts and continuing from there, which needs no later sample."""
    steps = np.diff(np.where(is_dropout, np.nan, values), prepend=np.nan)
    return np.asarray(np.nancumsum(steps))


def _filter_band(values: np.ndarray, band_hz: tuple[float, float], rate_hz: float) -> np.ndarray:
    return np.asarray(scipy.signal.sosfilt(_design_band_pass(band_hz, rate_hz), values))


@lru_cache(maxsize=8)
def _design_band_pass(band_hz: tuple[float, float], rate_hz: float) -> np.ndarray:
    return np.asarray(scipy.signal.butter(BAND_PASS_ORDER, band_hz, "bandpass", fs=rate_hz, output="sos"))


def _compute_downsampling_indices(sample_count: int, rate_hz: float) -> np.ndarray:
    """Return the fractional input index of each sample at RATE_HZ. It is one sample early, so as not to read ahead."""
    return (1 + np.arange(int(sample_count / rate_hz * RATE_HZ + INDEX_TOLERANCE))) / RATE_HZ * rate_hz - 1


def _downsample(values: np.ndarray, rate_hz: float) -> np.ndarray:
    return np.asarray(np.interp(_compute_downsampling_indices(len(values), rate_hz), np.arange(len(values)), values))


def _split_frames(values: np.ndarray) -> np.ndarray:
    """Return a view of `values`, shape (..., samples) at RATE_HZ, with shape (..., frames, FRAME_LENGTH)."""
    return sliding_window_view(values, FRAME_LENGTH, axis=-1)[..., ::HOP_LENGTH, :]


def _average_frames(values: np.ndarray, rate_hz: float) -> np.ndarray:
    indices = np.maximum(_compute_downsampling_indices(len(values), rate_hz) + INDEX_TOLERANCE, 0).astype(int)
    return np.asarray(_split_frames(values[indices]).mean(axis=1))


def _cancel_motion(
    frames: np.ndarray, groups: list[np.ndarray], is_cancelled: np.ndarray, ridge: float, memory: float
) -> np.ndarray:
    """Return the residuals of a ridge regression of `frames` on lagged copies of the channels in `groups`.

    Each group has shape (channels, samples) and one unit. Frames are weighted by their inverse power.
    """
    history_length = (LAG_COUNT - 1) * LAG_LENGTH
    channels = np.pad(np.concatenate(groups), ((0, 0), (history_length, 0)))
    lagged = sliding_window_view(channels, history_length + 1, axis=1)[:, :, ::LAG_LENGTH].transpose(0, 2, 1)
    group_indices = np.repeat(np.arange(len(groups)), [LAG_COUNT * len(group) for group in groups])
    group_sizes = np.bincount(group_indices)
    gram = np.zeros((len(group_indices), len(group_indices)))
    cross_products = np.zeros(len(group_indices))
    residuals = frames.copy()
    for index, frame in enumerate(frames):
        gram = memory * gram
        cross_products = memory * cross_products
        if is_cancelled[index]:
            start = index * HOP_LENGTH
            regressors = lagged[:, :, start : start + FRAME_LENGTH].reshape(-1, FRAME_LENGTH)
            gram += regressors @ regressors.T / (frame @ frame)
            cross_products += regressors @ frame / (frame @ frame)
            penalties = ridge * (np.bincount(group_indices, gram.diagonal()) / group_sizes)[group_indices]
            residuals[index] -= np.linalg.solve(gram + np.diag(penalties + EPSILON), cross_products) @ regressors
    return residuals


def _normalize_envelope(frames: np.ndarray) -> np.ndarray:
    """Divide by the local RMS, so that one transient does not dominate a frame's spectrum."""
    power = frames**2
    local_power = np.abs(scipy.ndimage.uniform_filter1d(power, GAIN_CONTROL_LENGTH))
    return np.asarray(frames / np.sqrt(local_power + GAIN_CONTROL_FLOOR * power.mean(axis=1, keepdims=True) + EPSILON))


@cache
def _build_fourier_basis(harmonic: int) -> np.ndarray:
    phases = 2 * np.pi * np.arange(FRAME_LENGTH)[:, None] / RATE_HZ * harmonic * BPM / 60
    return np.asarray(np.exp(-1j * phases) * scipy.signal.windows.tukey(FRAME_LENGTH, TUKEY_FRACTION)[:, None])


def _compute_power(frames: np.ndarray, harmonic: int = 1) -> np.ndarray:
    return np.asarray(np.abs(frames @ _build_fourier_basis(harmonic)) ** 2 + POWER_FLOOR)


def _normalize_peak(power: np.ndarray) -> np.ndarray:
    return np.asarray(power / power.max(axis=1, keepdims=True))
