import numpy as np
import pytest

from takeover.models.data.corruption import Corruption, corrupt_inputs

WINDOWS = np.random.default_rng(1).normal(0, 2, (4, 100, 1)).astype(np.float32)


def test_missing_removes_the_same_fraction_of_each_window():
    corrupted = corrupt_inputs({"ecg": WINDOWS}, Corruption("missing", 0.25), seed=0)["ecg"]
    assert (np.isnan(corrupted).mean(axis=1) == 0.25).all()


def test_noise_is_relative_to_the_sd_of_the_window():
    corrupted = corrupt_inputs({"ecg": WINDOWS}, Corruption("noise", 0.25), seed=0)["ecg"]
    assert (corrupted - WINDOWS).std() == pytest.approx(0.5, abs=0.06)
