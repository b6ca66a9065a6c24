"""Seeded synthetic inputs of any size."""

from pathlib import Path

import numpy as np
import pandas as pd

PPG_RATE_HZ = 100
SCENARIO_COUNT = 13
PAIR_VALUE_RANGES = {
    "x": (-50, 50),
    "y": (-50, 50),
    "vx": (-15, 15),
    "vy": (-15, 15),
    "hx": (-1, 1),
    "hy": (-1, 1),
    "length": (3, 12),
    "width": (1.5, 2.5),
}


def make_random_pairs(row_count: int) -> pd.DataFrame:
    """Return an input table for `act`, in SI units, with unit heading vectors."""
    rng = np.random.default_rng(0)
    pairs = pd.DataFrame(
        {
            f"{name}_{suffix}": rng.uniform(low, high, row_count)
            for suffix in "ij"
            for name, (low, high) in PAIR_VALUE_RANGES.items()
        }
    )
    for suffix in "ij":
        heading_norms = np.hypot(pairs[f"hx_{suffix}"], pairs[f"hy_{suffix}"]).to_numpy()
        pairs[[f"hx_{suffix}", f"hy_{suffix}"]] /= heading_norms[:, None]
    return pairs


def make_synthetic_ppg(duration_min: float) -> np.ndarray:
    """Return a PPG at PPG_RATE_HZ, of 69 bpm with respiratory variation and a little noise."""
    times_s = np.arange(round(60 * PPG_RATE_HZ * duration_min)) / PPG_RATE_HZ
    phase = (1.15 * times_s + 0.04 * np.sin(1.5 * times_s)) % 1
    return _compute_pulse_shape(phase) + np.random.default_rng(0).normal(0, 2e-5, len(phase))


def make_synthetic_trials(participant_count: int) -> pd.DataFrame:
    """Return a row per participant and scenario. `outcome` has random intercepts of both, and no NDRT effect."""
    rng = np.random.default_rng(0)
    participants = np.repeat(range(participant_count), SCENARIO_COUNT)
    scenarios = np.tile(range(SCENARIO_COUNT), participant_count)
    outcome = rng.normal(size=participant_count)[participants]
    outcome += rng.normal(size=SCENARIO_COUNT)[scenarios]
    outcome += rng.normal(size=len(participants))
    ndrts = np.array(["drink", "phone", "video"])[(participants + scenarios) % 3]
    return pd.DataFrame({"participant": participants, "scenario": scenarios, "ndrt": ndrts, "outcome": outcome})


def write_pulse_file(path: Path, duration_s: int = 20) -> Path:
    """Write a CSV file with a PPG of 60 bpm at PPG_RATE_HZ, for `takeover replay`, and return `path`."""
    phase = np.arange(duration_s * PPG_RATE_HZ) % PPG_RATE_HZ / PPG_RATE_HZ
    path.write_text("ppg\n" + "\n".join(map(str, 1000 * _compute_pulse_shape(phase))))
    return path


def _compute_pulse_shape(phase: np.ndarray) -> np.ndarray:
    """`phase` is the elapsed fraction of the beat."""
    return phase**2 * np.exp(-phase / 0.08)
