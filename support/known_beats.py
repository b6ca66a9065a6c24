"""A synthetic PPG whose inter-beat intervals are known."""

from typing import NamedTuple

import numpy as np


class KnownBeats(NamedTuple):
    times_s: np.ndarray
    ppg: np.ndarray
    intervals_s: np.ndarray  # Between the beats inside the signal.


def make_known_beats(rate_hz):
    """Return 60 s of PPG at about 75 bpm."""
    intervals_s = 0.8 + 0.05 * np.sin(np.arange(80) * 1.3)
    times_s = np.arange(0, 60, 1 / rate_hz)
    elapsed_s = np.maximum(times_s[:, None] - np.cumsum(intervals_s), 0)
    return KnownBeats(times_s, (elapsed_s**2 * np.exp(-elapsed_s / 0.06)).sum(axis=1), intervals_s[1:74])
