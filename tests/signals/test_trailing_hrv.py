import numpy as np
import pytest

from support.heart_scores import compute_delivery_errors
from support.known_beats import make_known_beats
from support.paths import DATA_DIRECTORY
from support.sensor_delivery import compute_trailing_hrv
from takeover.signals.causal_filter import filter_trailing_window
from takeover.signals.variability import compute_hrv_metrics


@pytest.mark.parametrize("rate_hz", [20, 25, 64, 100, 250, 1000])
def test_model_inputs_at_round_rates_are_independent_of_the_clock_origin(rate_hz):
    """Round rates and spans lie exactly on thresholds, where rounding errors must not decide."""
    times_s, ppg, _ = make_known_beats(rate_hz)
    ppg += np.random.default_rng(0).normal(0, 0.02 * ppg.std(), len(ppg))
    is_received = (times_s <= 35) | (times_s >= 35.25)  # The longest gap that is interpolated.

    def compute_inputs(origin_s, elapsed_s):
        timestamps_s = times_s[is_received] + origin_s
        end_s = elapsed_s + origin_s + 0.0003
        metrics = [compute_trailing_hrv(timestamps_s, ppg[is_received], end_s, span_s) for span_s in (10, 60)]
        window = filter_trailing_window(timestamps_s, ppg[is_received, None], end_s, 3)
        return np.r_[np.ravel(metrics), window[:, 0] / ppg.std()]

    for elapsed_s in (8 - 1 / rate_hz, 30, 36):
        expected = compute_inputs(0, elapsed_s)
        for origin_s in 2.0 ** np.arange(6, 21) - np.random.default_rng(1).uniform(0, 36, 15):
            np.testing.assert_allclose(compute_inputs(origin_s, elapsed_s), expected, atol=1e-5, rtol=1e-6)


def test_less_than_half_a_window_gives_no_heart_rate():
    times_s, ppg, _ = make_known_beats(100)
    assert np.isnan(compute_trailing_hrv(times_s, ppg, 20.0).hr_bpm)


def test_single_lost_samples_do_not_change_rmssd():
    times_s, ppg, _ = make_known_beats(100)
    is_received = np.random.default_rng(0).random(len(ppg)) > 0.03
    rmssd_ms = compute_trailing_hrv(times_s[is_received], ppg[is_received], 60).rmssd_ms
    assert rmssd_ms == pytest.approx(compute_hrv_metrics(ppg, 100).rmssd_ms, abs=1)


@pytest.mark.real_data
@pytest.mark.parametrize(("packet_size", "loss_probability"), [(50, 0), (50, 0.03), (10, 0.01), (10, 0.03)])
def test_resting_rmssd_is_within_3_ms_of_the_clean_value(packet_size, loss_probability):
    errors_ms = compute_delivery_errors(DATA_DIRECTORY, packet_size, loss_probability)
    is_answered = np.isfinite(errors_ms)
    assert np.abs(errors_ms[is_answered]).max() <= 3
    assert loss_probability or is_answered.mean() >= 0.95
