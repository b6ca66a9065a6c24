"""Loads the public recordings of moving wrists, each with its reference heart rate in 8 s windows, 2 s apart."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import signal
from scipy.io import loadmat

from takeover.signals import hrv

WINDOW_S = 8
STEP_S = 2
MAX_ERROR_BPM = 10
NOISE_SPAN_S = (100, 160)
TREADMILL_RATE_HZ = 125
EXERCISE_RATE_HZ = 256
REST_RATE_HZ = 100
IMU_RATE_HZ = 20
ARM_ACTIVITIES = "IKL"  # eating chips, drinking, eating a sandwich


class Recording(NamedTuple):
    dataset: str
    name: str
    subject_index: int  # within the dataset
    ppg: np.ndarray
    accel: np.ndarray
    rate_hz: float
    reference_bpm: np.ndarray


def load_treadmill(data_directory: Path, channel: int) -> Iterator[Recording]:
    for index, path in enumerate(sorted((data_directory / "wrist_ppg_motion").glob("*_BPMtrace.mat"))):
        signals = loadmat(str(path).replace("_BPMtrace", ""))["sig"]
        reference_bpm = loadmat(path)["BPM0"].ravel()
        dataset = f"treadmill, channel {channel}"
        yield Recording(dataset, path.stem, index, signals[channel], signals[3:].T, TREADMILL_RATE_HZ, reference_bpm)


def load_exercise(data_directory: Path) -> Iterator[Recording]:
    paths = sorted((data_directory / "wrist_ecg_motion").glob("*.npz"))
    subjects = sorted({path.stem.split("_")[0] for path in paths})
    for path in paths:
        with np.load(path) as file:
            ppg = file["ppg"].astype(float)
            accel = file["accel"].astype(float)
            beats_s = file["beats"] / EXERCISE_RATE_HZ
        starts_s = np.arange(0, len(ppg) / EXERCISE_RATE_HZ - WINDOW_S + 1e-6, STEP_S)
        first, end = np.searchsorted(beats_s, [starts_s, starts_s + WINDOW_S])
        reference_bpm = 60 * (end - 1 - first) / (beats_s[end - 1] - beats_s[first])
        subject_index = subjects.index(path.stem.split("_")[0])
        yield Recording("exercise", path.stem, subject_index, ppg, accel, EXERCISE_RATE_HZ, reference_bpm)


def load_arm_movement(data_directory: Path, activity: str | None = None) -> Iterator[tuple[np.ndarray, Recording]]:
    """Yield each resting PPG, and the same plus an artefact twice the pulse's size, made from real arm movement.

    The reference is `hrv()` of the undisturbed signal. Without `activity`, ARM_ACTIVITIES vary by subject.
    """
    rng = np.random.default_rng(0)
    band = signal.butter(2, (0.5, 4), "bandpass", fs=REST_RATE_HZ, output="sos")
    paths = (sorted((data_directory / name).glob("*.npz")) for name in ("wrist_ppg_rest", "wrist_imu"))
    for index, (ppg_path, imu_path) in enumerate(zip(*paths, strict=True)):
        with np.load(ppg_path) as rest, np.load(imu_path) as imu:
            ppg = rest["rest_wrist_ppg"].astype(float)
            accel = imu["accel"][imu["accel_label"].astype(str) == (activity or ARM_ACTIVITIES[index // 4])]
        accel = signal.resample_poly(accel.astype(float), REST_RATE_HZ // IMU_RATE_HZ, 1, padtype="line")[:17_000]
        ppg = ppg[: len(accel)]
        artefact = np.roll(signal.sosfiltfilt(band, accel @ rng.normal(size=3)), 6)
        disturbed = ppg + artefact * 2 * signal.sosfiltfilt(band, ppg).std() / artefact.std()
        reference_bpm = hrv(ppg, REST_RATE_HZ, window_s=WINDOW_S, step_s=STEP_S)["hr_bpm"].to_numpy()
        yield ppg, Recording("arm movement", ppg_path.stem, index, disturbed, accel, REST_RATE_HZ, reference_bpm)


def remove_pulse(recording: Recording, rng: np.random.Generator) -> Recording:
    """Replace the PPG by a random walk plus a motion artefact. Every answer is then wrong."""
    steps = rng.normal(size=len(recording.ppg))
    artefact = np.nan_to_num(recording.accel - np.nanmean(recording.accel, axis=0)) @ rng.normal(size=3)
    ppg = steps.cumsum() + rng.choice([0, 10]) * artefact / artefact.std()
    return recording._replace(dataset="no pulse", ppg=ppg, reference_bpm=np.full_like(recording.reference_bpm, np.inf))


def remove_pulse_for_a_minute(recording: Recording, rng: np.random.Generator) -> Recording:
    """Replace the PPG in NOISE_SPAN_S by a random walk. Only the windows inside that span keep a reference."""
    start, end = (round(time_s * recording.rate_hz) for time_s in NOISE_SPAN_S)
    ppg = recording.ppg.copy()
    ppg[start:end] = np.nanmean(ppg[:start]) + rng.normal(size=end - start).cumsum() * np.nanstd(ppg) / 10
    starts_s = np.arange(len(recording.reference_bpm)) * STEP_S
    is_inside = (starts_s >= NOISE_SPAN_S[0]) & (starts_s + WINDOW_S <= NOISE_SPAN_S[1])
    return recording._replace(
        dataset="no pulse for a minute", ppg=ppg, reference_bpm=np.where(is_inside, np.inf, np.nan)
    )


def compute_errors(recording: Recording, *, causal: bool = False, with_accel: bool = True) -> np.ndarray:
    """Return the absolute error of `hrv()` in bpm for each window that has a reference; NaN where it is empty."""
    accel = recording.accel if with_accel else None
    table = hrv(recording.ppg, recording.rate_hz, accel=accel, window_s=WINDOW_S, step_s=STEP_S, causal=causal)
    table = table[: len(recording.reference_bpm)]
    reference_bpm = recording.reference_bpm[: len(table)]
    return np.abs(table["hr_bpm"].to_numpy() - reference_bpm)[~np.isnan(reference_bpm)]


def format_errors(errors_bpm: np.ndarray) -> str:
    answers_bpm = errors_bpm[~np.isnan(errors_bpm)]
    summary = f"{len(answers_bpm) / len(errors_bpm):.1%} of {len(errors_bpm)} windows answered"
    if not np.isfinite(answers_bpm).any():
        return summary
    wrong_fraction = np.mean(answers_bpm > MAX_ERROR_BPM)
    return f"{summary}, mean error {answers_bpm.mean():.2f} bpm, {wrong_fraction:.1%} over {MAX_ERROR_BPM} bpm"
