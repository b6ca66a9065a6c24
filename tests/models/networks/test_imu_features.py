import numpy as np
import pytest
import torch

from takeover.models.data import imu
from takeover.models.data.augmentation import mirror_imu
from takeover.models.networks.imu_features import JERK_EXPONENT, TILT_FLOOR, ImuFeatures


@pytest.fixture
def windows():
    generator = torch.Generator().manual_seed(0)
    return torch.randn(4, 100, 6, generator=generator) + 3 * torch.randn(4, 1, 6, generator=generator)


def test_features_are_equal_on_either_wrist(windows):
    features = ImuFeatures(100, 6, rate_hz=20)
    torch.testing.assert_close(features(mirror_imu(windows)), features(windows))


def test_features_equal_numpy_on_the_valid_samples(windows):
    windows[0, :, 0] += 10
    windows[0, :19] = torch.nan
    groups = {name: values[0] for name, values in ImuFeatures(100, 6, rate_hz=20).compute_groups(windows).items()}
    valid = windows[0, 19:].numpy()
    jerk = np.diff(valid, axis=0)
    expected_jerk = np.quantile(np.abs(jerk), imu.JERK_QUANTILES, axis=0, method="nearest").T
    np.testing.assert_allclose(groups["jerk"].exp() - imu.JERK_FLOOR, expected_jerk.ravel(), atol=1e-5)
    compressed = np.sign(jerk) * np.abs(jerk) ** JERK_EXPONENT
    compressed /= np.linalg.norm(compressed, axis=0)
    np.testing.assert_allclose(groups["correlations"], (compressed.T @ compressed)[np.triu_indices(6, 1)], atol=0.01)
    np.testing.assert_allclose(groups["lagged_correlations"], (compressed[2:].T @ compressed[:-2]).ravel(), atol=0.01)
    expected_posture = np.quantile(valid[:, 2], imu.POSTURE_QUANTILES, method="nearest")
    np.testing.assert_allclose(groups["posture"][-5:], expected_posture)


@pytest.mark.parametrize("rate_hz", [20, 100])
def test_tilt_measures_a_raised_forearm(rate_hz):
    """Gravity lies along z for 4 s, and along x for the last second."""
    window = torch.tensor([[0, 0, 9.81]] * 4 * rate_hz + [[9.81, 0, 0]] * rate_hz)
    tilt = ImuFeatures(len(window), 3, rate_hz).compute_groups(window[None])["tilt"][0]
    np.testing.assert_allclose(tilt.exp() - TILT_FLOOR, [1, 0, 1, 0, 0, np.sqrt(2)], atol=1e-5)


def test_frame_shape_keeps_a_tremor_that_one_large_movement_hides_in_the_spectral_shape():
    times_s = torch.arange(100) / 20
    signal = 0.05 * torch.sin(2 * torch.pi * 8.5 * times_s) + 5 * torch.exp(-(((times_s - 2.5) / 0.2) ** 2))
    groups = ImuFeatures(100, 1, rate_hz=20).compute_groups(signal[None, :, None])
    assert groups["spectral_shape"].argmax() == 0
    assert groups["frame_shape"].argmax() == 3


@pytest.mark.parametrize("rate_hz", [20, 50, 100])
@pytest.mark.parametrize(("frequency_hz", "expected_band"), [(1.6, 2), (4, 4), (8.4, 6)])
def test_sine_has_most_power_in_its_band(rate_hz, frequency_hz, expected_band):
    sine = torch.sin(2 * torch.pi * frequency_hz * torch.arange(5 * rate_hz) / rate_hz)
    assert ImuFeatures(len(sine), 1, rate_hz)(sine[None, :, None])[0, :7].argmax() == expected_band


def test_missing_gyroscope_changes_only_its_own_features_to_nan(windows):
    features = ImuFeatures(100, 6, rate_hz=20)
    expected = ImuFeatures(100, 3, rate_hz=20)(windows[..., :3])
    windows[..., 3:] = torch.nan
    values = features(windows)
    torch.testing.assert_close(values[values.isfinite()].view(4, -1), expected)


@pytest.mark.parametrize(("sample_count", "channel_count", "rate_hz"), [(8, 1, 1000), (8, 9, 0.5), (103, 3, 64)])
def test_features_of_a_motionless_wrist_are_finite_for_any_shape(sample_count, channel_count, rate_hz):
    features = ImuFeatures(sample_count, channel_count, rate_hz)
    values = features(torch.ones(1, sample_count, channel_count))
    assert values.shape == (1, len(features.weights))
    assert values.isfinite().all()
