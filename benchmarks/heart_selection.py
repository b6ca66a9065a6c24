"""Selects the heart rate and HRV constants with subjects left out, and prints the held-out scores.

Each fold fits the constants without some subjects, and scores `hrv()` on those. The constants to ship, fitted on all
subjects, are printed too. The form of the method, and the constants not fitted here, were chosen with all subjects in
view, so the held-out scores are still somewhat optimistic.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy import ndimage, optimize, signal, special
from sklearn.metrics import roc_auc_score

from support import heart_scores, wrist_recordings
from support.wrist_recordings import MAX_ERROR_BPM, Recording
from takeover.signals import beat_detection, intervals, motion_tracking, variability
from takeover.signals.motion_spectra import BPM, Spectra, compute_spectra

LOW_PASS_GRID_HZ = (4.0, 5.0, 6.0, 7.0)
NOISE_GAIN_GRID = (0.0, 0.5, 1.0, 1.5)
EMPTY_RMSSD_COST_MS = 10.0
TRIAL_S = 300
ALIGNMENT_STEP_S = 0.1
MIN_ALIGNMENT_CORRELATION = 0.5
NOISE_FRACTION = 0.2
FINGER_LOW_PASS_HZ = 6.0
MIN_FINGER_QUALITY = 0.97
FOLD_COUNT = 3  # the exercise set has three subjects
FRAME_STRIDE = 4  # frames that do not overlap
RIDGE = 3.0
QUALITY_BINS = (0.0, 0.7, 0.85, 0.95, 0.99, 1.0)

type Example = tuple[Recording, Spectra]


def resample_intervals(beats: beat_detection.Beats, times_s: np.ndarray) -> np.ndarray:
    """Return the normal intervals at `times_s`, minus their 10 s moving average, with unit norm."""
    intervals_s, is_normal = beats.compute_intervals()
    series = np.interp(times_s, beats.times_s[1:][is_normal], intervals_s[is_normal])
    series -= ndimage.uniform_filter1d(series, round(10 / ALIGNMENT_STEP_S))
    return series / np.linalg.norm(series)


def measure_trial_rmssd_ms(series: intervals.InterbeatIntervals, offset_s: float = 0.0) -> np.ndarray:
    """Return RMSSD and quality of each minute of a task trial, shape (minutes, 2)."""
    windows = [series.measure_window(start_s, start_s + 60) for start_s in np.arange(0, TRIAL_S, 60) - offset_s]
    return np.array([(metrics.rmssd_ms, metrics.quality) for metrics in windows])


def add_sensor_noise(ppg: np.ndarray, rate_hz: float, rng: np.random.Generator) -> np.ndarray:
    """Add noise below 3 Hz, of NOISE_FRACTION of the median pulse amplitude, to simulate a weaker signal."""
    pulse = signal.sosfiltfilt(signal.butter(2, (0.7, 4), "bandpass", fs=rate_hz, output="sos"), ppg)
    noise = signal.sosfilt(signal.butter(1, 3, fs=rate_hz, output="sos"), rng.normal(size=len(ppg)))
    return ppg + NOISE_FRACTION * np.median(np.abs(pulse)) * noise / noise.std()


def load_task_trials(data_directory: Path) -> Iterator[tuple[str, np.ndarray, float, np.ndarray]]:
    """Yield subject, wrist PPG, its rate in Hz, and each minute's RMSSD at the finger (NaN unless that is clean).

    The two recorders' clocks are aligned by the intervals' correlation. A trial that does not align is left out.
    Every second trial gets added noise, because these wrists are cleaner than many.
    """
    times_s = np.arange(0, TRIAL_S, ALIGNMENT_STEP_S)
    rng = np.random.default_rng(0)
    for path in sorted((data_directory / "wrist_ppg_rest").glob("*.npz")):
        with np.load(path) as file:
            trials = zip(file["task_wrist_ppg"].astype(float), file["task_finger_ppg"].astype(float), strict=True)
        for index, (wrist_ppg, finger_ppg) in enumerate(trials):
            rate_hz = len(wrist_ppg) / TRIAL_S
            wrist = beat_detection.detect_ppg_beats(wrist_ppg, rate_hz)
            finger = beat_detection.detect_ppg_beats(finger_ppg, len(finger_ppg) / TRIAL_S)
            correlations = signal.correlate(resample_intervals(wrist, times_s), resample_intervals(finger, times_s))
            if correlations.max() > MIN_ALIGNMENT_CORRELATION:
                offset_s = (correlations.argmax() - len(times_s) + 1) * ALIGNMENT_STEP_S
                rmssd_ms, quality = measure_trial_rmssd_ms(intervals.InterbeatIntervals(finger), offset_s).T
                ppg = add_sensor_noise(wrist_ppg, rate_hz, rng) if index % 2 else wrist_ppg
                yield path.stem, ppg, rate_hz, np.where(quality > MIN_FINGER_QUALITY, rmssd_ms, np.nan)


def select_beat_constants(data_directory: Path) -> None:
    """Leave out one resting subject at a time, and select the low-pass frequency and the noise gain on the others.

    The windows with an ECG reference are few, so the selection also uses the task trials, against the finger.
    """
    reference = pd.read_csv(data_directory / "wrist_ppg_rest" / "ecg_reference.csv")
    with (
        patch.object(beat_detection, "PPG_LOW_PASS_HZ", FINGER_LOW_PASS_HZ),
        patch.object(intervals, "TIMING_NOISE_GAIN", 0.0),
    ):
        trials = list(load_task_trials(data_directory))
    tables = {}
    for low_pass_hz in LOW_PASS_GRID_HZ:
        with patch.object(beat_detection, "PPG_LOW_PASS_HZ", low_pass_hz):
            wrists = [
                intervals.InterbeatIntervals(beat_detection.detect_ppg_beats(ppg, rate_hz))
                for _, ppg, rate_hz, _ in trials
            ]
            for gain in NOISE_GAIN_GRID:
                with patch.object(intervals, "TIMING_NOISE_GAIN", gain):
                    rest = heart_scores.compute_resting_errors(data_directory).assign(
                        subject=reference["subject"], reference="ECG"
                    )
                    task_rows = [
                        {"rmssd_ms": wrist_ms - finger_ms, "subject": subject, "reference": "finger"}
                        for (subject, *_, fingers_ms), wrist in zip(trials, wrists, strict=True)
                        for wrist_ms, finger_ms in zip(measure_trial_rmssd_ms(wrist)[:, 0], fingers_ms, strict=True)
                        if np.isfinite(finger_ms)
                    ]
                tables[low_pass_hz, gain] = pd.concat([rest, pd.DataFrame(task_rows)], ignore_index=True)
    subjects = next(iter(tables.values()))["subject"]
    costs_ms = pd.DataFrame({key: table["rmssd_ms"].abs() for key, table in tables.items()}).fillna(EMPTY_RMSSD_COST_MS)
    held_out = pd.concat(
        tables[costs_ms[subjects != subject].mean().idxmin()][subjects == subject] for subject in subjects.unique()
    )
    for name, source in (("hr_bpm", "ECG"), ("rmssd_ms", "ECG"), ("sdnn_ms", "ECG"), ("rmssd_ms", "finger")):
        errors = held_out.loc[held_out["reference"] == source, name]
        summary = heart_scores.format_mean_error(errors)
        print(f"Held out, resting wrists, mean error of {name} against the {source}: {summary}")
    print("PPG_LOW_PASS_HZ = {}, TIMING_NOISE_GAIN = {}".format(*costs_ms.mean().idxmin()))


def fit_softmax(features: np.ndarray, labels: np.ndarray) -> tuple[float, ...]:
    """Fit a conditional logit with a ridge penalty to `features`, shape (rows, classes, features)."""
    label_sums = features[np.arange(len(labels)), labels].sum(axis=0)
    flat_features = features.reshape(-1, features.shape[2]).astype(float)

    def compute_loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        scores = (flat_features @ weights).reshape(features.shape[:2])
        normalizers = special.logsumexp(scores, axis=1, keepdims=True)
        loss = normalizers.sum() - label_sums @ weights + RIDGE * weights @ weights / 2
        return loss, np.exp(scores - normalizers).ravel() @ flat_features - label_sums + RIDGE * weights

    weights = optimize.minimize(compute_loss, np.zeros(features.shape[2]), jac=True, method="L-BFGS-B").x
    return tuple(weights.round(2).tolist())


def fit_likelihood_weights(examples: list[Example]) -> tuple[float, ...]:
    features = []
    labels = []
    for recording, spectra in examples:
        reference_bpm = recording.reference_bpm[: len(spectra.is_moving)]
        frames = np.flatnonzero(np.isfinite(reference_bpm))[::FRAME_STRIDE]
        features.append(motion_tracking.compute_rate_features(spectra)[frames])
        labels.append(np.round(reference_bpm[frames] - BPM[0]).astype(int))
    return fit_softmax(np.concatenate(features), np.concatenate(labels))


def fit_quality_weights(
    examples: list[Example], likelihood_weights: tuple[float, ...], *, causal: bool
) -> tuple[float, ...]:
    """Fit the logistic regression of whether the tracked rate is within MAX_ERROR_BPM."""
    feature_parts = []
    label_parts = []
    for recording, spectra in examples:
        hr_bpm = motion_tracking.decode_rate_bpm(
            motion_tracking.compute_rate_features(spectra) @ likelihood_weights, causal=causal
        )
        errors_bpm = np.abs(hr_bpm[: len(recording.reference_bpm)] - recording.reference_bpm[: len(hr_bpm)])
        is_trackable = motion_tracking.is_trackable(spectra, hr_bpm, causal=causal)[: len(errors_bpm)]
        frames = np.flatnonzero(is_trackable & ~np.isnan(errors_bpm))
        feature_parts.append(motion_tracking.compute_quality_features(spectra, hr_bpm, causal=causal)[frames])
        label_parts.append(errors_bpm[frames] <= MAX_ERROR_BPM)
    features = np.concatenate(feature_parts)
    is_correct = np.concatenate(label_parts)
    return fit_softmax(np.stack([np.zeros_like(features), features], axis=1), is_correct.astype(int))


def fit_tracker(examples: list[Example]) -> motion_tracking.TrackerWeights:
    likelihood = fit_likelihood_weights(examples)
    qualities = (fit_quality_weights(examples, likelihood, causal=causal) for causal in (False, True))
    return motion_tracking.TrackerWeights(likelihood, *qualities)


def print_calibration(errors_bpm: np.ndarray, quality: np.ndarray) -> None:
    is_wrong = errors_bpm > MAX_ERROR_BPM
    print(f"Held out, AUC of quality for an error over {MAX_ERROR_BPM} bpm: {roc_auc_score(is_wrong, -quality):.3f}")
    for low, high in pairwise(QUALITY_BINS):
        selected = (quality >= low) & ((quality < high) | (high == 1))
        print(
            f"  quality {low} to {high}: {selected.sum()} windows, {is_wrong[selected].mean():.1%} wrong, "
            f"median error {np.median(errors_bpm[selected]):.1f} bpm"
        )


def select_tracker_constants(data_directory: Path, *, score_causal: bool) -> None:
    """In each fold, leave out a third of the subjects of every set of moving wrists."""
    rng = np.random.default_rng(0)
    treadmill = list(wrist_recordings.load_treadmill(data_directory, 1))
    arm_movement = [recording for _, recording in wrist_recordings.load_arm_movement(data_directory)]
    recordings = [
        *treadmill,
        *wrist_recordings.load_treadmill(data_directory, 2),
        *wrist_recordings.load_exercise(data_directory),
        *arm_movement,
        *(wrist_recordings.remove_pulse(recording, rng) for recording in treadmill[:6] + arm_movement[:6]),
        *(wrist_recordings.remove_pulse_for_a_minute(recording, rng) for recording in treadmill[::2]),
    ]
    examples = [
        (recording, compute_spectra(recording.ppg, recording.accel, recording.rate_hz)) for recording in recordings
    ]
    scores = defaultdict(list)
    unfiltered = []
    causal_modes = (False, True) if score_causal else (False,)
    for fold in range(FOLD_COUNT):
        weights = fit_tracker([example for example in examples if example[0].subject_index % FOLD_COUNT != fold])
        for recording, spectra in examples:
            if recording.subject_index % FOLD_COUNT != fold:
                continue
            with (
                patch.object(motion_tracking, "WEIGHTS", weights),
                patch.object(variability, "compute_spectra", return_value=spectra),
            ):
                for causal in causal_modes:
                    errors_bpm = wrist_recordings.compute_errors(recording, causal=causal)
                    scores[recording.dataset, causal].append(errors_bpm)
                track = motion_tracking.track_heart_rate(spectra, causal=False)
            count = min(len(track.hr_bpm), len(recording.reference_bpm))
            unfiltered.append((np.abs(track.hr_bpm[:count] - recording.reference_bpm[:count]), track.quality[:count]))
    for (dataset, causal), errors_bpm in sorted(scores.items()):
        print(f"Held out, {dataset}, {causal=}: {wrist_recordings.format_errors(np.concatenate(errors_bpm))}")
    errors_bpm, quality = np.concatenate(unfiltered, axis=1)
    print_calibration(errors_bpm[np.isfinite(errors_bpm)], quality[np.isfinite(errors_bpm)])
    print(f"WEIGHTS = {fit_tracker(examples)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path, help="the directory that holds the wrist_* sets")
    parser.add_argument("--causal", action="store_true", help="also score causal=True, which takes longer")
    arguments = parser.parse_args()
    select_beat_constants(arguments.data_directory)
    select_tracker_constants(arguments.data_directory, score_causal=arguments.causal)


if __name__ == "__main__":
    main()
