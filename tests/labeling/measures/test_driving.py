import math

import numpy as np
import pytest

from support.maneuvers import make_ego, make_times_s, measure_ego
from takeover.experiment.session.control_arbiter import STEERING_RATIO

TIMES_S = make_times_s()


@pytest.mark.parametrize("tick_hz", [20, 25, 30])
def test_measures_of_a_known_maneuver(tick_hz):
    values = measure_ego(make_ego(tick_hz))
    assert values["manoeuvre"] == "brake_and_steer"
    assert values["steering_reversals"] == 4
    assert values["driving_missing_reason"] is None
    expected = {"peak_braking_mps2": 4, "peak_jerk_mps3": np.pi, "max_offset_m": 3, "stabilise_s": 7.93, "manual_s": 15}
    assert {name: values[name] for name in expected} == pytest.approx(expected, rel=0.025)


def test_sdlp_omits_the_lane_change():
    oscillation_m = 0.07 * np.sin(2 * np.pi * TIMES_S / 2)
    values = measure_ego(make_ego(offset_m=make_ego()["offset_m"] + oscillation_m))
    assert values["sd_offset_m"] > 0.8
    assert values["sdlp_m"] == pytest.approx(0.07 / math.sqrt(2), rel=0.05)
    assert values["lane_keeping_s"] == pytest.approx(11, abs=0.5)


def test_sdlp_includes_weaving_inside_the_lane_after_the_hazard():
    offset_m = 1.2 * np.sin(np.pi * np.clip(TIMES_S - 9, 0, 6) / 3)
    expected_m = offset_m[(TIMES_S >= 1) & (TIMES_S < 16)].std(ddof=1)
    assert measure_ego(make_ego(offset_m=offset_m))["sdlp_m"] == pytest.approx(expected_m)


def test_sdlp_is_empty_without_enough_lane_keeping():
    values = measure_ego(make_ego(offset_m=3 * np.sin(np.pi * np.clip((TIMES_S - 2) / 13, 0, 1))))
    assert math.isnan(values["sdlp_m"])
    assert "under 3 s of lane keeping" in values["driving_missing_reason"]


def test_steering_by_the_automation_is_not_a_reversal():
    """On a bend its angle decays over the first second, while the driver holds the wheel straight and then turns."""
    automation_deg = 30 * np.clip(2 - TIMES_S, 0, 1)
    driver_deg = 30 * np.clip(TIMES_S - 2, 0, 1)
    values = measure_ego(make_ego(steer_rad=np.radians(automation_deg + driver_deg) / STEERING_RATIO))
    assert values["steering_reversals"] == 0


def test_stabilization_by_the_automation_does_not_count():
    values = measure_ego(make_ego(offset_m=np.clip(0.7 - 0.2 * (TIMES_S - 16), 0, 0.7)))
    assert math.isnan(values["stabilise_s"])
    assert values["driving_missing_reason"] == "not stabilised by the driver"
