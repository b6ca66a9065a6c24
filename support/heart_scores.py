"""The errors of heart rate and HRV on the public recordings, for tests and benchmarks."""

from pathlib import Path

import numpy as np
import pandas as pd

from support import wrist_recordings
from support.sensor_delivery import Stamping, compute_trailing_hrv, simulate_delivery
from takeover.signals import hrv
from takeover.signals.variability import HRV_WINDOW_S, compute_ecg_hrv

MEASURES = ("hr_bpm", "rmssd_ms", "sdnn_ms")
FINGER_RATE_HZ = 256
ARM_MOVEMENT_WINDOW_S = 30
STAMPINGS: tuple[Stamping, ...] = ("device", "bunched", "backdated")


def compute_resting_errors(data_directory: Path) -> pd.DataFrame:
    """Return the signed error of MEASURES in each window of a resting wrist that has an ECG reference."""
    directory = data_directory / "wrist_ppg_rest"
    rows = []
    for reference in pd.read_csv(directory / "ecg_reference.csv").itertuples():
        ppg = np.load(directory / f"{reference.subject}.npz")["rest_wrist_ppg"]
        ppg = ppg[round(max(reference.start_s, 0) * reference.rate_hz) :]
        result = hrv(ppg, reference.rate_hz, window_s=min(HRV_WINDOW_S, len(ppg) / reference.rate_hz)).iloc[0]
        rows.append({name: result[name] - getattr(reference, name) for name in MEASURES})
    return pd.DataFrame(rows)


def compute_finger_errors(data_directory: Path) -> pd.DataFrame:
    """Return the signed errors of a finger PPG against `compute_ecg_hrv` of the ECG from the same recorder."""
    subjects = map(np.load, sorted((data_directory / "wrist_ppg_rest").glob("*.npz")))
    return pd.concat(
        hrv(subject["rest_finger_ppg"], FINGER_RATE_HZ) - compute_ecg_hrv(subject["rest_ecg"], FINGER_RATE_HZ)
        for subject in subjects
    )


def compute_treadmill_errors(data_directory: Path, *, channel: int, causal: bool) -> np.ndarray:
    """Return the absolute errors in bpm of running wrists, with NaN for an empty window."""
    recordings = wrist_recordings.load_treadmill(data_directory, channel)
    return np.concatenate([wrist_recordings.compute_errors(recording, causal=causal) for recording in recordings])


def compute_exercise_errors(
    data_directory: Path, *, causal: bool = False, with_accel: bool = True
) -> dict[str, np.ndarray]:
    """Return each walking, running and cycling record's absolute errors in bpm, with NaN for an empty window."""
    return {
        recording.name: wrist_recordings.compute_errors(recording, causal=causal, with_accel=with_accel)
        for recording in wrist_recordings.load_exercise(data_directory)
    }


def compute_arm_movement_errors(data_directory: Path, *, with_accel: bool) -> np.ndarray:
    """Return the signed errors in bpm of resting wrists plus an artefact from another person's arm movement."""
    errors_bpm = []
    for activity in wrist_recordings.ARM_ACTIVITIES:
        for clean_ppg, recording in wrist_recordings.load_arm_movement(data_directory, activity):
            accel = recording.accel if with_accel else None
            reference_bpm = hrv(clean_ppg, recording.rate_hz, window_s=ARM_MOVEMENT_WINDOW_S)["hr_bpm"]
            hr_bpm = hrv(recording.ppg, recording.rate_hz, accel=accel, window_s=ARM_MOVEMENT_WINDOW_S)["hr_bpm"]
            errors_bpm.append((hr_bpm - reference_bpm)[reference_bpm.notna()])
    return np.concatenate(errors_bpm)


def compute_delivery_errors(
    data_directory: Path, packet_size: int, loss_probability: float, seed: int = 0
) -> np.ndarray:
    """Return the RMSSD error in ms under imperfect delivery, for each 60 s window that has an RMSSD when clean.

    It is NaN where RMSSD is withheld. The timestamps have ±2 ms of jitter, and the subjects cycle through STAMPINGS.
    """
    directory = data_directory / "wrist_ppg_rest"
    rates_hz = pd.read_csv(directory / "ecg_reference.csv").groupby("subject")["rate_hz"].first()
    errors_ms = []
    for index, (subject, rate_hz) in enumerate(rates_hz.items()):
        ppg = np.load(directory / f"{subject}.npz")["rest_wrist_ppg"].astype(float)
        delivery = simulate_delivery(
            seed * len(rates_hz) + index,
            rate_hz=rate_hz,
            duration_s=len(ppg) / rate_hz,
            packet_size=packet_size,
            stamping=STAMPINGS[(index + seed) % len(STAMPINGS)],
            loss_probability=loss_probability,
        )
        for end_s in np.arange(HRV_WINDOW_S, len(ppg) / rate_hz, HRV_WINDOW_S):
            clean_ms = compute_trailing_hrv(np.arange(len(ppg)) / rate_hz, ppg, end_s).rmssd_ms
            if np.isfinite(clean_ms):
                delivered_ms = compute_trailing_hrv(delivery.timestamps_s, ppg[delivery.indices], end_s).rmssd_ms
                errors_ms.append(delivered_ms - clean_ms)
    return np.array(errors_ms)


def format_mean_error(errors: object) -> str:
    values = np.abs(np.asarray(errors, float))
    return f"{np.nanmean(values):.2f}, with an answer for {np.isfinite(values).mean():.1%} of {len(values)} windows"
