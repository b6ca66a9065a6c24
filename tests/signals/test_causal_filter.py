import numpy as np
import pytest
from scipy import signal

from takeover.recording.roles import PPG_ROLE, SENSOR_ROLES
from takeover.signals.causal_filter import Band, filter_trailing_window


def test_window_is_independent_of_reception_start_and_clock_origin():
    rng = np.random.default_rng(0)
    times_s = 5 + np.cumsum(rng.uniform(0.002, 0.02, 3000) + (rng.random(3000) < 0.003))
    values = rng.normal(size=(3000, 2)) + 1000
    expected = filter_trailing_window(times_s, values, 35.0, 10, PPG_ROLE.band)
    is_received = (times_s > 20) & (times_s <= 35)
    live = filter_trailing_window(
        times_s[is_received] + 98765.4321, values[is_received], 35.0 + 98765.4321, 10, PPG_ROLE.band
    )
    np.testing.assert_allclose(live, expected, atol=1e-6)
    assert 0.02 < np.isnan(expected).mean() < 0.4  # Gaps are preserved.
    assert np.nanmax(np.abs(expected)) < 5  # The offset causes no transient.


def test_band_pass_matches_scipy():
    values = np.r_[0, np.random.default_rng(0).normal(size=899)]
    expected = signal.lfilter(*signal.butter(2, (0.5, 3), "bandpass", fs=100), values)[-500:]
    window = filter_trailing_window(np.arange(900) / 100, values[:, None], 8.99, 5, PPG_ROLE.band)
    np.testing.assert_allclose(window[:, 0], expected, atol=1e-3)


@pytest.mark.parametrize("rate_hz", [256, 1000])
@pytest.mark.parametrize(
    ("role", "passband_hz", "stopband_hz"),
    [("ecg", 15, (0.3, 60, 90)), ("eda", 0.5, (20, 99)), ("resp", 0.2, (2, 100.2))],
)
def test_only_the_role_band_passes_at_high_input_rates(role, passband_hz, stopband_hz, rate_hz):
    def measure_gain(frequency_hz):
        times_s = np.arange(60 * rate_hz) / rate_hz
        wave = np.sin(2 * np.pi * frequency_hz * times_s)[:, None]
        return np.sqrt(2) * filter_trailing_window(times_s, wave, 59.0, 10, SENSOR_ROLES[role].band).std()

    assert measure_gain(passband_hz) == pytest.approx(1, abs=0.04)
    assert max(map(measure_gain, stopband_hz)) < 0.04


@pytest.mark.parametrize(
    ("end_s", "expected"),
    [(1.055, [3.5, 4.5, 5]), (1.015, [np.nan, 0.5, 1]), (1.355, [9, np.nan, np.nan]), (0.5, [np.nan] * 3)],
)
def test_last_row_is_at_the_end_time(end_s, expected):
    window = filter_trailing_window(np.arange(100, 110) / 100, np.arange(10.0)[:, None], end_s, 0.03)
    np.testing.assert_allclose(window[:, 0], expected)


def test_band_with_only_a_low_cutoff_is_a_high_pass():
    times_s = np.arange(3000) / 100
    values = 10 * np.sin(2 * np.pi * 0.05 * times_s) + np.sin(2 * np.pi * 10 * times_s)
    window = filter_trailing_window(times_s, values[:, None], 29.0, 10, Band(low_hz=1, settle_s=5))
    assert np.sqrt(2) * window.std() == pytest.approx(1, abs=0.01)
