"""Sample times and losses, against the ground truth of simulated deliveries and on real timestamps."""

import numpy as np
import pytest

from support.paths import DATA_DIRECTORY
from support.sensor_delivery import simulate_delivery
from takeover.common.errors import TakeoverError
from takeover.recording.xdf_reader import read_xdf
from takeover.signals.sample_clock import find_lost_times, place_on_grid, reconstruct_sample_clock

PACKET_DELIVERIES = [
    {"packet_size": 50},
    {"packet_size": 50, "loss_probability": 0.03},
    {"packet_size": 10, "loss_probability": 0.03, "latency_s": 0.01},
    {"packet_size": 73, "rate_hz": 130, "loss_probability": 0.03, "latency_s": 0.03},
    {"packet_size": 50, "latency_s": 0.02, "stall_count": 4},
    {"packet_size": 50, "latency_s": 0.02, "loss_probability": 0.15},
]
DELIVERIES = [
    {},
    {"loss_probability": 0.03},
    {"stall_count": 4},
    {"packet_size": 10, "loss_probability": 0.03},
    {"rate_hz": 4, "jitter_s": 0.02, "loss_probability": 0.03},
    {"rate_hz": 1000, "duration_s": 20},
    *(options | {"stamping": stamping} for options in PACKET_DELIVERIES for stamping in ("bunched", "backdated")),
]


def get_grid_indices(clock):
    return np.cumsum(clock.lost_counts + 1) - 1


@pytest.mark.parametrize("options", DELIVERIES, ids=str)
@pytest.mark.parametrize("nominal_ratio", [None, 1.0, 1.1])
def test_clock_matches_the_ground_truth(options, nominal_ratio):
    rate_hz = options.get("rate_hz", 100)
    max_error_s = options.get("jitter_s", 0.002) + 2 * options.get("latency_s", 0)
    for seed in range(5):
        delivery = simulate_delivery(seed, **options)
        clock = reconstruct_sample_clock(delivery.timestamps_s, nominal_ratio and nominal_ratio * rate_hz)
        np.testing.assert_array_equal(get_grid_indices(clock), delivery.indices)
        assert np.abs(clock.times_s - delivery.true_times_s).max() < max_error_s
        assert clock.rate_hz == pytest.approx(rate_hz, rel=1e-3)


@pytest.mark.parametrize("stamping", ["device", "bunched", "backdated"])
def test_result_is_independent_of_the_clock_origin(stamping):
    delivery = simulate_delivery(0, packet_size=10, stamping=stamping, latency_s=0.01, loss_probability=0.03)
    expected = reconstruct_sample_clock(delivery.timestamps_s, 100)
    clock = reconstruct_sample_clock(delivery.timestamps_s + 98765.4321, 100)
    np.testing.assert_allclose(clock.times_s - 98765.4321, expected.times_s, atol=1e-7, rtol=0)


@pytest.mark.parametrize(("rate_hz", "resolution_s"), [(130, 0.001), (256, 0.001), (1024, 0.001), (100, 0.0156)])
def test_coarse_timestamps_are_no_loss(rate_hz, resolution_s):
    times_s = np.arange(30 * rate_hz) / rate_hz
    clock = reconstruct_sample_clock(np.round(times_s / resolution_s) * resolution_s)
    assert (len(clock.rows), clock.lost_counts.sum()) == (len(times_s), 0)
    assert clock.rate_hz == pytest.approx(rate_hz, rel=1e-3)


@pytest.mark.parametrize("jitter_s", [0, 0.002])
def test_periodic_loss_is_not_a_lower_rate(jitter_s):
    delivery = simulate_delivery(0, jitter_s=jitter_s)
    is_received = delivery.indices % 330 < 320
    clock = reconstruct_sample_clock(delivery.timestamps_s[is_received], 100)
    np.testing.assert_array_equal(get_grid_indices(clock), delivery.indices[is_received])


def test_samples_lost_during_a_stall_are_counted():
    for seed in range(5):
        delivery = simulate_delivery(seed, stall_count=4, loss_probability=0.01)
        assert get_grid_indices(reconstruct_sample_clock(delivery.timestamps_s, 100))[-1] == delivery.indices[-1]


def test_wandering_clock_is_followed():
    delivery = simulate_delivery(0, duration_s=1800, packet_size=10, loss_probability=0.01)
    drift_s = 0.1 * np.sin(delivery.true_times_s / 200)
    clock = reconstruct_sample_clock(delivery.timestamps_s + drift_s, 100)
    np.testing.assert_array_equal(get_grid_indices(clock), delivery.indices)
    np.testing.assert_allclose(clock.times_s, delivery.true_times_s + drift_s, atol=0.002, rtol=0)


@pytest.mark.parametrize("new_rate_hz", [25, 50, 90, 200])
def test_changed_rate_is_no_loss(new_rate_hz):
    times_s = np.append(np.arange(6130) / 100, 61.3 + np.arange(40 * new_rate_hz) / new_rate_hz)
    timestamps_s = times_s + np.random.default_rng(0).uniform(-0.001, 0.001, len(times_s))
    clock = reconstruct_sample_clock(timestamps_s, 100)
    assert clock.lost_counts.sum() == 0
    np.testing.assert_allclose(clock.times_s, times_s, atol=0.003, rtol=0)
    samples = place_on_grid(timestamps_s, np.sin(times_s), 100)
    np.testing.assert_allclose(samples.values, np.sin(samples.times_s), atol=0.004)


@pytest.mark.parametrize(
    "rows",
    [np.r_[:500, 499:1000], np.r_[:510, 500:1000], np.r_[:500, 510:520, 500:510, 520:1000]],
    ids=["repeated row", "resent packet", "swapped packets"],
)
def test_repeated_or_reordered_rows_give_the_original_samples(rows):
    timestamps_s = simulate_delivery(0, duration_s=10).timestamps_s
    np.testing.assert_array_equal(place_on_grid(timestamps_s[rows], rows, 100).values, np.arange(1000))


@pytest.mark.parametrize("timestamp_s", [4.99, 0.0, 1e9], ids=["predecessor's", "zero", "far ahead"])
def test_one_wrong_timestamp_moves_no_sample(timestamp_s):
    timestamps_s = np.arange(1000) / 100
    timestamps_s[500] = timestamp_s
    clock = reconstruct_sample_clock(timestamps_s, 100)
    np.testing.assert_array_equal(clock.rows, np.arange(1000))
    np.testing.assert_allclose(clock.times_s, np.arange(1000) / 100, atol=1e-4)


def test_times_continue_across_a_clock_reset():
    delivery = simulate_delivery(0)
    clock = reconstruct_sample_clock(delivery.timestamps_s - 60 * (delivery.indices >= 7000), 100)
    assert np.flatnonzero(clock.lost_counts).tolist() == [7000]
    np.testing.assert_allclose(clock.times_s, delivery.true_times_s, atol=0.01, rtol=0)


def test_pause_of_any_length_is_a_gap():
    delivery = simulate_delivery(0, packet_size=50, stamping="bunched")
    pause_s = 7.34 * (delivery.indices >= 6000)
    clock = reconstruct_sample_clock(delivery.timestamps_s + pause_s, 100)
    assert clock.lost_counts[6000] == clock.lost_counts.sum() == 734
    assert find_lost_times(clock, np.array([-1, 59.9, 60.1, 67.2, 67.4, 200])).tolist() == [0, 0, 1, 1, 0, 0]


def test_irregular_stream_keeps_its_timestamps():
    timestamps_s = np.array([1.0, 1.0, 5.0, 4.0, 90.0])
    clock = reconstruct_sample_clock(timestamps_s, 0)
    assert (clock.times_s.tolist(), clock.lost_counts.sum(), clock.rate_hz) == (timestamps_s.tolist(), 0, 0)


def test_arbitrary_timestamps_give_increasing_times():
    rng = np.random.default_rng(0)
    for _ in range(300):
        step_choices_s = rng.choice([0, 1e-5, 0.01, 0.01, 0.5, -0.3, 40, -40], 3)
        timestamps_s = np.cumsum(rng.choice(step_choices_s, rng.choice([0, 1, 2, 3, 5, 20, 400])))
        timestamps_s[rng.random(len(timestamps_s)) < 0.02] = np.nan
        clock = reconstruct_sample_clock(timestamps_s, 100, np.zeros(len(timestamps_s)))
        assert (np.diff(clock.times_s) > 0).all()
        assert (clock.lost_counts >= 0).all()
        assert np.isfinite(clock.rate_hz)


def test_grid_above_the_size_limit_is_rejected():
    with pytest.raises(TakeoverError, match="timestamp of sample 101"):
        place_on_grid(np.append(np.arange(100) / 100, 1e9), np.zeros(101))


@pytest.mark.real_data
def test_real_watch_timestamps_are_followed():
    """These timestamps come from the watches, and some switch between 20 and 100 Hz."""
    errors_s = []
    for path in sorted((DATA_DIRECTORY / "wrist_imu").glob("*.npz")):
        timestamps_s = np.load(path)["accel_t_ns"] / 1e9
        for activity_s in np.split(timestamps_s, np.flatnonzero(np.abs(np.diff(timestamps_s)) > 10) + 1):
            clock = reconstruct_sample_clock(activity_s, 20)
            errors_s.append(np.abs(clock.times_s - activity_s[clock.rows]))
            assert clock.lost_counts.sum() == 0 or np.diff(activity_s).max() > 0.1, path.name
    assert np.quantile(np.concatenate(errors_s), 0.99) < 0.025  # half a sampling interval


@pytest.mark.real_data
def test_real_recording_with_a_clock_reset_has_one_long_gap():
    [stream] = (stream for stream in read_xdf(DATA_DIRECTORY / "xdf" / "clock_resets.xdf") if stream.spec.rate_hz)
    clock = reconstruct_sample_clock(stream.times_s, stream.spec.rate_hz)
    assert np.diff(clock.times_s)[clock.lost_counts[1:] > 3] == pytest.approx([273.6], abs=0.5)
    steps_s = np.diff(stream.times_s)
    missed_count = np.sum(steps_s[(steps_s > 0.013) & (steps_s < 1)] * clock.rate_hz - 1)  # in the short gaps
    assert clock.lost_counts[clock.lost_counts <= 3].sum() == pytest.approx(missed_count, rel=0.25)
    assert clock.rate_hz == pytest.approx(93, abs=1)
