import math
import re
from dataclasses import replace

import numpy as np
import pytest

from support.maps import STREET_LENGTH_M, make_street, plan_hazards
from support.paths import DATA_DIRECTORY
from support.studies import make_study
from takeover.scenarios.planning.planner import plan_course
from takeover.simulation.obstacles import Obstacles
from takeover.simulation.settings import load_map
from takeover.simulation.world import BODIES
from takeover.workflows.context import open_study


def plan_default_study(directory, map_name, seed):
    config = open_study(make_study(directory)).session_config
    rng = np.random.default_rng(seed)
    order = [config.scenarios[name] for name in rng.permutation(list(config.scenarios))]
    return order, plan_course(load_map(map_name, DATA_DIRECTORY / "maps"), order, config.scenario_settings, BODIES, rng)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("map_name", ["town", pytest.param("Town04.xodr", marks=pytest.mark.real_data)])
def test_any_order_fits_in_about_15_minutes(tmp_path, map_name, seed):
    order, course = plan_default_study(tmp_path, map_name, seed)
    assert [placed.scenario for placed in course.placed] == order
    assert 11 < course.route.get_time_s(course.placed[-1].clear_m) / 60 < 17
    assert np.hypot(np.diff(course.route.x_m), np.diff(course.route.y_m)).max() < 0.8
    sites = {placed.scenario.name: course.route.get_pose(placed.site_m)[:2] for placed in course.placed}
    assert math.dist(sites["02_red_light"], sites["11_red_light"]) > 30
    assert math.dist(sites["05_construction"], sites["13_construction"]) > 30


@pytest.mark.slow
@pytest.mark.real_data
@pytest.mark.parametrize(
    ("map_name", "names", "reason"),
    [
        ("Town01.xodr", {"02_red_light", "11_red_light"}, "traffic from the right crosses"),
        ("Town05_2019.xodr", {"02_red_light", "11_red_light"}, "traffic lights"),
        ("Town10HD.xodr", {"12_oncoming"}, "one lane each way"),
    ],
)
def test_unplaceable_scenarios_have_a_reason(tmp_path, map_name, names, reason):
    unplaced = plan_default_study(tmp_path, map_name, 0)[1].unplaced
    assert set(unplaced) == names
    assert all(reason in message for message in unplaced.values())


@pytest.mark.slow
@pytest.mark.parametrize("scenario", ["01_parked_door", "04_bus_stop"])
def test_actors_avoid_obstacles(tmp_path, scenario):
    config = open_study(make_study(tmp_path)).session_config
    network = load_map("town", tmp_path)

    def plan_around(obstacle_rows):
        obstructed_network = replace(network, obstacles=Obstacles(np.array(obstacle_rows).reshape(-1, 7)))
        return plan_course(
            obstructed_network, [config.scenarios[scenario]], config.scenario_settings, BODIES, np.random.default_rng(0)
        )

    def locate_prop(course):
        return np.array(course.placed[0].timing.actors[-1].pose(0.0)[:2])

    point = locate_prop(plan_around([]))
    assert np.linalg.norm(locate_prop(plan_around([[*point, 1, 0, 0.2, 0.2, 0]])) - point) > 1
    assert locate_prop(plan_around([[*point, 1, 0, 0.2, 0.2, 8]])) == pytest.approx(point)  # on a bridge overhead
    assert "poles" in plan_around([[0, 0, 1, 0, 5000, 5000, 0]]).unplaced[scenario]


@pytest.mark.parametrize("hazard", ["door_opens", "construction", "accident", "lead_stops", "oncoming_swerves"])
def test_hazard_is_placed_on_a_road_per_direction(hazard):
    course = plan_hazards(make_street(), hazard)
    assert (len(course.placed), course.unplaced) == (1, {})


def test_pedestrian_crosses_the_oncoming_road_too():
    [placed] = plan_hazards(make_street(), "jaywalker").placed
    assert abs(placed.timing.actors[0].pose(30.0).y_m) == pytest.approx(3.2 + 1.5)


def test_road_without_loops_keeps_gap_s_if_it_is_long_enough():
    first, second = plan_hazards(make_street(2400), "accident", "construction", gap_s=(60, 60)).placed
    assert (second.site_m - first.site_m) / (50 / 3.6) == pytest.approx(60, abs=5)


def test_short_road_reports_that_earlier_hazards_used_it_up():
    course = plan_hazards(make_street(), "accident", "construction", "accident")
    assert list(course.unplaced) == ["s2"]
    last_site_m = course.placed[-1].site_m
    assert f"earlier hazards used up the road (s1 is {last_site_m:.0f} m along the route" in course.unplaced["s2"]
    needed_m, found_m = map(float, re.findall(r"(\d+) m (?:needed|found)", course.unplaced["s2"]))
    assert needed_m == pytest.approx(14 * 50 / 3.6 + 205, abs=10)  # recovery, and the sight range
    assert found_m == pytest.approx(STREET_LENGTH_M - 60 - last_site_m, abs=7)
