"""Adds noise or gaps to test windows, for the papers' robustness tests."""

from typing import Literal, NamedTuple

import numpy as np

from takeover.models.data.dataset import Arrays

SEGMENT_COUNT = 20


class Corruption(NamedTuple):
    """Gaussian noise of `amount` times each window's SD, or the loss of the fraction `amount` of its segments."""

    kind: Literal["noise", "missing"]
    amount: float

    @property
    def name(self) -> str:
        return f"{self.kind} {self.amount:g}"


def corrupt_inputs(inputs: Arrays, corruption: Corruption, seed: int) -> Arrays:
    """Return `inputs` with each signal corrupted. Vectors and categories are unchanged."""
    rng = np.random.default_rng(seed)
    corrupt = _add_noise if corruption.kind == "noise" else _drop_segments
    signals = {name: corrupt(windows, corruption.amount, rng) for name, windows in inputs.items() if windows.ndim == 3}
    return inputs | signals


def _add_noise(windows: np.ndarray, relative_sd: float, rng: np.random.Generator) -> np.ndarray:
    sd = np.ma.masked_invalid(windows).std(axis=1, keepdims=True).filled(0)
    return (windows + relative_sd * sd * rng.normal(size=windows.shape)).astype(np.float32)


def _drop_segments(windows: np.ndarray, fraction: float, rng: np.random.Generator) -> np.ndarray:
    window_count, sample_count = windows.shape[:2]
    is_dropped = rng.random((window_count, SEGMENT_COUNT)).argsort(axis=1) < round(fraction * SEGMENT_COUNT)
    segment_indices = np.arange(sample_count) * SEGMENT_COUNT // sample_count
    return np.where(is_dropped[:, segment_indices, None], np.nan, windows)
