"""Tracks heart rate through the spectra of a moving wrist, with the probability that the rate is correct."""

from typing import NamedTuple

import numpy as np
import scipy

from takeover.signals.motion_spectra import BPM, Spectra

SPECTRUM_FLOOR = 0.03
LIKELIHOOD_EXPONENT = 0.7  # below 1, because frames overlap
TRANSITION_SCALE_BPM = 8.0
TRANSITION_EXPONENT = 6
PEAK_HALF_WIDTH_BPM = 8.0  # of a pure tone
SURROUNDING_HALF_WIDTH_BPM = 30.0
SHORT_MEMORY = 0.85  # weight of the adjacent frame in a moving average
LONG_MEMORY = 0.95
CADENCE_FADE_BPM = (80.0, 100.0)  # strides and pedal turns are slower than this, and the pulse in exercise is faster
CADENCE_BASELINE_BIN_COUNT = 37
LOCK_MARGIN_FRAME_COUNT = 3
MAX_CADENCE_CONTRAST = 0.5  # natural logarithm of a power ratio


class TrackerWeights(NamedTuple):
    """The fitted constants of the tracker."""

    likelihood: tuple[float, ...]  # of the features of `compute_rate_features`
    quality: tuple[float, ...]  # of the features of `compute_quality_features`
    causal_quality: tuple[float, ...]


# Fitted by benchmarks/heart_selection.py.
WEIGHTS = TrackerWeights(
    likelihood=(0.86, 1.99, 0.95, 0.52, -0.24),
    quality=(1.18, 5.88, 7.62, -3.95, -5.09),
    causal_quality=(-2.24, 3.49, 7.45, -2.24, -0.82),
)


class Track(NamedTuple):
    """The arrays have one element for each frame of the spectra."""

    hr_bpm: np.ndarray
    quality: np.ndarray  # estimated probability that hr_bpm is within 10 bpm of the heart rate
    is_moving: np.ndarray


def track_heart_rate(spectra: Spectra, *, causal: bool) -> Track:
    """Track the heart rate through `spectra`. With `causal`, a frame's result depends on no later frame."""
    hr_bpm = decode_rate_bpm(compute_rate_features(spectra) @ WEIGHTS.likelihood, causal=causal)
    features = compute_quality_features(spectra, hr_bpm, causal=causal)
    quality = scipy.special.expit(features @ (WEIGHTS.causal_quality if causal else WEIGHTS.quality))
    return Track(hr_bpm, quality * is_trackable(spectra, hr_bpm, causal=causal), spectra.is_moving)


def is_trackable(spectra: Spectra, hr_bpm: np.ndarray, *, causal: bool) -> np.ndarray:
    """Return which frames have a signal, and an `hr_bpm` that is not a persistent, slow peak of the acceleration."""
    power = _smooth_frames(spectra.acceleration * spectra.is_moving[:, None] + SPECTRUM_FLOOR, LONG_MEMORY, causal)
    contrast = np.log(
        _get_bin_values(power / scipy.ndimage.uniform_filter1d(power, CADENCE_BASELINE_BIN_COUNT), hr_bpm)
    )
    is_cadence = contrast * np.interp(hr_bpm, CADENCE_FADE_BPM, (1, 0)) > MAX_CADENCE_CONTRAST
    # Frames overlap, so a slow rate in those around a lock has the same cause.
    offsets = np.arange(-LOCK_MARGIN_FRAME_COUNT, LOCK_MARGIN_FRAME_COUNT + 1)
    is_locked = scipy.ndimage.binary_dilation(is_cadence, (offsets >= 0) | (not causal))
    is_locked &= is_cadence | (hr_bpm < CADENCE_FADE_BPM[0])
    return np.asarray(spectra.has_signal & ~is_locked)


def compute_rate_features(spectra: Spectra) -> np.ndarray:
    """Return the evidence for each rate in each frame, shape (frames, len(BPM), features); 0 without a signal."""
    ppg_powers = (spectra.linear_residual, spectra.quadratic_residual, spectra.second_harmonic)
    motion_powers = (spectra.acceleration, spectra.acceleration_products)
    features = [np.log(power + SPECTRUM_FLOOR) for power in ppg_powers]
    features += [np.log(power + SPECTRUM_FLOOR) * spectra.is_moving[:, None] for power in motion_powers]
    return np.asarray(np.stack(features, axis=-1, dtype=np.float32) * spectra.has_signal[:, None, None])


def decode_rate_bpm(log_likelihoods: np.ndarray, *, causal: bool) -> np.ndarray:
    """Return each frame's posterior median rate, under a hidden Markov model in which the rate changes slowly."""
    likelihoods = scipy.special.softmax(LIKELIHOOD_EXPONENT * log_likelihoods, axis=1)
    transitions = (1 + ((BPM[:, None] - BPM) / TRANSITION_SCALE_BPM) ** 2) ** -TRANSITION_EXPONENT
    posteriors = np.empty_like(likelihoods)
    forward = np.ones(len(BPM))
    for index, likelihood in enumerate(likelihoods):
        forward = transitions @ forward * likelihood
        forward /= forward.sum()
        posteriors[index] = forward
    if not causal:
        backward = np.ones(len(BPM))
        for index in reversed(range(len(likelihoods))):
            posteriors[index] *= backward
            backward = transitions @ (backward * likelihoods[index])
            backward /= backward.sum()
    return _compute_median_bpm(posteriors / posteriors.sum(axis=1, keepdims=True))


def _compute_median_bpm(posteriors: np.ndarray) -> np.ndarray:
    """Return the median of each row of `posteriors`, interpolated within its 1 bpm bin."""
    cumulative = posteriors.cumsum(axis=1)
    bin_bpm = BPM[np.argmax(cumulative >= 0.5, axis=1)]
    return np.asarray(
        bin_bpm + 0.5 - (_get_bin_values(cumulative, bin_bpm) - 0.5) / _get_bin_values(posteriors, bin_bpm)
    )


def compute_quality_features(spectra: Spectra, hr_bpm: np.ndarray, *, causal: bool) -> np.ndarray:
    """Return the predictors of whether `hr_bpm` is correct, shape (frames, features).

    They are an intercept, the peak's long-term and short-term contrast with its surroundings, its contrast with the
    whole spectrum (which coloured noise has too), and the roughness of the track.
    """
    power = spectra.linear_residual + spectra.quadratic_residual
    contrast = _compute_peak_contrast(power, hr_bpm, SURROUNDING_HALF_WIDTH_BPM)
    roughness_bpm = np.abs(np.diff(np.pad(hr_bpm, (2, 0), mode="edge"), 2))
    short_term_features = [
        contrast,
        _compute_peak_contrast(power, hr_bpm, np.inf),
        np.log1p(roughness_bpm),
    ]
    return np.column_stack(
        [
            np.ones(len(hr_bpm)),
            _smooth_frames(contrast, LONG_MEMORY, causal),
            _smooth_frames(np.column_stack(short_term_features), SHORT_MEMORY, causal),
        ]
    )


def _compute_peak_contrast(power: np.ndarray, hr_bpm: np.ndarray, half_width_bpm: float) -> np.ndarray:
    """Return the log ratio of the mean `power` in the peak at `hr_bpm` to that within `half_width_bpm` of it."""
    distances_bpm = np.abs(BPM - hr_bpm[:, None])
    peak_power = power.mean(axis=1, where=distances_bpm <= PEAK_HALF_WIDTH_BPM)
    return np.asarray(np.log(peak_power / power.mean(axis=1, where=distances_bpm <= half_width_bpm) + SPECTRUM_FLOOR))


def _get_bin_values(values: np.ndarray, hr_bpm: np.ndarray) -> np.ndarray:
    """Return each row of `values`, shape (frames, len(BPM)), at the bin nearest to that frame's `hr_bpm`."""
    bins = np.clip(np.round(hr_bpm - BPM[0]).astype(int), 0, len(BPM) - 1)
    return np.asarray(values[np.arange(len(values)), bins])


def _smooth_frames(values: np.ndarray, memory: float, causal: bool) -> np.ndarray:
    """Return the exponential moving average along axis 0, which is two-sided unless `causal`."""

    def compute_sums(terms: np.ndarray) -> np.ndarray:
        sums = scipy.signal.lfilter([1], [1, -memory], terms, axis=0)
        if not causal:
            sums += scipy.signal.lfilter([1], [1, -memory], terms[::-1], axis=0)[::-1] - terms
        return np.asarray(sums)

    return np.asarray(compute_sums(values) / compute_sums(np.ones_like(values)))
