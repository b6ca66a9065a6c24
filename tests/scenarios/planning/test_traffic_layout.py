import numpy as np
import pytest
from pydantic import ValidationError

from support.traffic import create_traffic_study, plan_trials
from takeover.scenarios.planning.hazard_timing import UnsuitableSiteError
from takeover.scenarios.planning.traffic_encounters import STEP_S, _Track, _tracks_conflict, _TrafficPlanner
from takeover.scenarios.planning.traffic_layout import Layout, Spacing
from takeover.scenarios.traffic_settings import TrafficSettings
from takeover.simulation.backends import open_world
from takeover.simulation.geometry import make_boxes

SPACING = Spacing(120 / 3.6, 4.6)


@pytest.mark.parametrize("next_lane", [None, "free", "blocked", {"gap_m": 80}])
@pytest.mark.parametrize(("ranks", "density"), [([0, 1], 10), ([-1, 0], 5), ([-1, 0, 1], 15), ([0, 1, 2, 3], 20)])
def test_layout_has_the_density_and_keeps_vehicles_apart(ranks, density, next_lane):
    layout = Layout(TrafficSettings(vehicles_per_km=density, next_lane=next_lane), ranks, SPACING, {})
    rng = np.random.default_rng(0)
    lanes_m = {rank: layout.draw_positions_m(rank, 2000.0, rng) for rank in ranks}
    assert sum((np.abs(positions_m) < 209).sum() for positions_m in lanes_m.values()) == density * 0.4 * len(ranks)
    assert all(np.diff(positions_m).min() > SPACING.min_m - 1e-9 for positions_m in lanes_m.values())
    assert lanes_m[0].max() < -40


@pytest.mark.parametrize(
    ("settings", "reserved_m", "message"),
    [
        ({"vehicles_per_km": 20, "next_lane": "free"}, {}, "0 to 11 vehicles fit within 200 m"),
        ({"vehicles_per_km": 0.5}, {}, "in steps of 1.25"),
        ({"next_lane": {"gap_m": 20}}, {}, "vehicles keep 26 m apart"),
        ({"next_lane": {"gap_m": 80}}, {1: (20.0, 90.0)}, "beside the hazard's actors"),
    ],
)
def test_impossible_layout_is_refused(settings, reserved_m, message):
    with pytest.raises(UnsuitableSiteError, match=message):
        Layout(TrafficSettings(**settings), [0, 1], SPACING, reserved_m)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"next_lane": 60}, "must be free, blocked, {gap_m"),
        ({"next_lane": {"gap_m": 60, "gap_s": 2}}, "must be free, blocked, {gap_m"),
        ({"vehicles_per_km": 0, "next_lane": "blocked"}, "needs vehicles"),
    ],
)
def test_invalid_settings_are_refused(settings, message):
    with pytest.raises(ValidationError, match=message):
        TrafficSettings(**settings)


def is_lane_reserved(course, bodies, ahead_m):
    """Return whether the planner rejects a car that is `ahead_m` ahead of the ego, in its lane, at the TOR."""
    tor_m = course.placed[0].tor_m
    boxes = make_boxes(course.route.get_poses(np.array([tor_m + ahead_m])), 4.6, 1.9)
    car = _Track(round(course.route.get_time_s(tor_m) / STEP_S), boxes)
    planner = _TrafficPlanner(course, bodies, False, np.random.default_rng(0))
    return any(_tracks_conflict(car, track) for track in planner._tracks)


def test_zero_density_reserves_the_lane_on_a_one_lane_map(tmp_path):
    config = create_traffic_study(tmp_path, "town", speed_kmh=50, lead_s=5)
    with open_world(config.simulation, tmp_path) as world:
        default, empty = (plan_trials(config, world, [level]) for level in ({}, {"vehicles_per_km": 0}))
    assert empty.placed[0].tor_m == default.placed[0].tor_m
    assert empty.traffic.vehicles
    for ahead_m in (-190, 190):
        assert is_lane_reserved(empty, world.bodies, ahead_m)
        assert not is_lane_reserved(default, world.bodies, ahead_m)


def test_one_lane_road_is_refused(tmp_path):
    config = create_traffic_study(tmp_path, "town", speed_kmh=50, lead_s=5)
    with open_world(config.simulation, tmp_path) as world:
        assert "use traffic_per_min" in plan_trials(config, world, [{"vehicles_per_km": 5}]).unplaced["accident"]
