from dataclasses import replace

import numpy as np
import pytest

from support.maneuvers import add_stalls, make_ego, make_times_s, measure_ego, slow_down

TIMES_S = make_times_s()


def drop_samples(ego, start_s, end_s):
    is_retained = (ego.times_s <= start_s) | (ego.times_s >= end_s)
    return replace(ego, times_s=ego.times_s[is_retained], values=ego.values[is_retained])


@pytest.mark.parametrize("tick_hz", [20, 30])
@pytest.mark.parametrize(("starts_s", "duration_s"), [([3.01], 0.07), (np.arange(-5.79, 22, 0.5), 0.08)])
def test_stalls_change_no_measure(tick_hz, starts_s, duration_s):
    ego = make_ego(tick_hz)
    stalled_ego = add_stalls(ego, starts_s, duration_s)
    assert np.abs(np.gradient(stalled_ego["vx_mps"], stalled_ego.times_s)).max() > 8  # twice the true deceleration
    assert measure_ego(stalled_ego) == pytest.approx(measure_ego(ego), nan_ok=True)


def test_slow_simulation_changes_no_measure():
    assert measure_ego(*slow_down(make_ego(), 1.25)) == pytest.approx(measure_ego(make_ego()), nan_ok=True)


def test_spikes_in_the_reported_acceleration_change_no_measure():
    spikes_mps2 = np.where(np.arange(len(TIMES_S)) % 17, 0.0, 80.0)
    assert measure_ego(make_ego(accel_mps2=spikes_mps2)) == pytest.approx(measure_ego(make_ego()), nan_ok=True)


@pytest.mark.parametrize(
    ("ego", "quantity"),
    [
        (make_ego(vx_mps=np.where(TIMES_S < 3, 14.0, 4.0)), "peak_accel_mps2"),
        (make_ego(vx_mps=np.full(len(TIMES_S), 120.0)), "speed_kmh"),
        (drop_samples(make_ego(), 3, 3.3), "position_error_m"),
    ],
)
def test_impossible_value_empties_the_driving_measures(ego, quantity):
    values = measure_ego(ego)
    assert values["impossible_values"].startswith(quantity)
    assert values["driving_missing_reason"] == "physically impossible values"
    assert not {"peak_accel_mps2", "peak_jerk_mps3", "sdlp_m", "manoeuvre"} & values.keys()
