from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from support.maneuvers import EPISODE, make_ego, make_times_s
from takeover.experiment.session.telemetry import ACTORS
from takeover.labeling.measures.exposure import compute_exposure, compute_safety_frames
from takeover.recording.markers import RouteMarker, SpawnMarker
from takeover.recording.streams import Stream
from takeover.simulation.world import State


def test_exposure_to_a_linearly_falling_act():
    times_s = np.arange(0, 5.001, 0.001)
    act_s = 5 - times_s
    ttc_s = np.where(times_s < 4, 6 - times_s, np.inf)  # The collision course ends when ACT is 1 s.
    frames = pd.DataFrame({"simulated_s": times_s, "act": act_s, "act_must": act_s, "ttc": ttc_s})
    values = compute_exposure(
        frames.assign(time_s=times_s, phase="on", target="hazard", actor=1), EPISODE, threshold_s=3.0
    )
    expected = {"time_exposed_s": 2, "time_integrated_s2": 2, "min_act_s": 1, "min_act_paper_s": 0, "min_ttc_s": 2}
    assert {name: values[name] for name in expected} == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("delay_s", [0.0, 0.004, 0.02])
@pytest.mark.parametrize(
    ("initial_act_s", "slope", "expected"),
    [(2.2, 1.0, (0.8, 0.32)), (4.0, -1.0, (1.01, 1.01**2 / 2)), (1.0, 0.0, (2.01, 4.02))],
)
def test_exposure_does_not_depend_on_the_phase_of_the_ticks(delay_s, initial_act_s, slope, expected):
    times_s = np.arange(-30, 90) / 30 - delay_s
    act_s = initial_act_s + slope * times_s
    frames = pd.DataFrame({"time_s": times_s, "simulated_s": times_s, "act": act_s, "act_must": act_s, "ttc": act_s})
    frames["phase"] = np.select([times_s < 0, times_s > 2.01], ["before", "after"], "on")
    values = compute_exposure(frames.assign(target="hazard", actor=1), replace(EPISODE, on_end_s=2.01), threshold_s=3.0)
    assert (values["time_exposed_s"], values["time_integrated_s2"]) == pytest.approx(expected)


def measure_in_traffic(vehicles, lateral_speed_mps=0.0):
    """Return the exposure over the first second of an ego at 30 m/s, among `vehicles` of (x_m, y_m, vx_mps, role)."""
    times_s = make_times_s()
    ones = np.ones_like(times_s)
    lateral = {"y_m": lateral_speed_mps * times_s, "offset_m": lateral_speed_mps * times_s}
    along = {"x_m": 500 + 30 * times_s, "route_m": 500 + 30 * times_s}
    ego = make_ego(
        vx_mps=30 * ones, vy_mps=lateral_speed_mps * ones, length_m=4 * ones, width_m=2 * ones, **lateral, **along
    )
    rows = [
        (time_s, actor, *State(500 + x_m + vx_mps * time_s, y_m, np.pi * (vx_mps < 0), vx_mps), 4.0, 2.0)
        for time_s in times_s
        for actor, (x_m, y_m, vx_mps, _) in enumerate(vehicles)
    ]
    recording = SimpleNamespace(
        ego=ego,
        actors=Stream(ACTORS, np.array(rows)[:, 0], np.array(rows)[:, 1:]),
        spawns={
            actor: SpawnMarker(actor=actor, role=role, scenario=None, kind="car")
            for actor, (*_, role) in enumerate(vehicles)
        },
        markers=[RouteMarker(time_s=-60.0, route_xy_m=[(2.0 * index, 0.0) for index in range(1000)])],
    )
    episode = replace(EPISODE, on_end_s=1.0, after_end_s=np.nan)
    return compute_exposure(compute_safety_frames(recording, episode, Path()), episode, threshold_s=3.0)


def test_vehicle_on_a_collision_course_counts_behind_two_nearer_ones():
    values = measure_in_traffic([(5, 3.75, 30, "traffic"), (-5, -3.75, 30, "traffic"), (44, 0, 20, "traffic")])
    assert (values["min_ttc_s"], values["min_act_s"]) == pytest.approx((3, 3))
    assert values["min_act_vehicle_1_s"] == values["min_act_vehicle_2_s"] == np.inf


@pytest.mark.parametrize(("y_m", "expected_s"), [(3.75, 2.0), (9.0, np.inf)])
def test_oncoming_vehicle_counts_only_in_the_adjacent_lane(y_m, expected_s):
    lateral_speed_mps = y_m / 3  # The ego would be in that lane at 3 s, as the vehicle arrives.
    assert measure_in_traffic([(184, y_m, -30, "traffic")], lateral_speed_mps)["min_ttc_s"] == pytest.approx(expected_s)


def test_roadside_vehicle_is_no_target():
    assert measure_in_traffic([(44, 0, 0, "roadside"), (5, 3.75, 30, "traffic")])["min_ttc_s"] == np.inf


def test_vehicle_behind_counts_only_if_the_ego_enters_its_lane():
    assert measure_in_traffic([(-34, 0, 40, "traffic")])["min_ttc_s"] == np.inf
    assert measure_in_traffic([(-34, 3.75, 40, "traffic")], lateral_speed_mps=1.0)["min_ttc_s"] == pytest.approx(2)
