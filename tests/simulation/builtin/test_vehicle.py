import math

import pytest

from takeover.simulation.builtin.vehicle import Vehicle, VehicleSpec
from takeover.simulation.world import Control, State


def simulate_states(control, speed_mps, duration_s):
    vehicle = Vehicle(State(0, 0, 0, speed_mps), VehicleSpec())
    return [vehicle.step(control, 1 / 30) for _ in range(round(duration_s * 30))]


def test_full_braking_stops_from_50_kmh_in_about_12_m():
    state = simulate_states(Control(brake=1), 50 / 3.6, 4)[-1]
    assert 11 < state.x_m < 14
    assert state.speed_mps == 0


def test_turn_radius_at_low_speed_is_kinematic():
    state = simulate_states(Control(steer_rad=0.3, throttle=0.04), 3.0, 3)[-1]
    assert state.speed_mps / state.yaw_rate_radps == pytest.approx(2.8 / math.tan(0.3), rel=0.02)


def test_grip_limits_lateral_acceleration():
    states = simulate_states(Control(steer_rad=0.6), 25, 2)
    assert 7 < max(state.speed_mps * state.yaw_rate_radps for state in states) < 9


def test_reverse_speed_is_limited():
    assert -5 < simulate_states(Control(0.2, 1, reverse=True), 0, 4)[-1].speed_mps < -3


def test_steering_left_in_reverse_turns_clockwise():
    assert simulate_states(Control(0.2, 1, reverse=True), 0, 4)[-1].heading_rad < 0
