from dataclasses import replace

import pytest

from support.maps import make_street, plan_hazards
from takeover.scenarios import Actor, Hazard, atoms, places
from takeover.scenarios.needs import SIDEWALK, TRAFFIC_LIGHTS


def make_hazard(make_actors, requirements=(SIDEWALK,)):
    class ScriptedHazard(Hazard):
        id = "scripted-v1"
        title = "A hazard with the script of a test"
        hazard_type = "obstacle"
        place = places.MID_BLOCK
        needs = requirements

        def script(self, site):
            return make_actors(site)

    return ScriptedHazard()


@pytest.mark.parametrize(
    ("make_actors", "reason"),
    [
        (lambda site: [atoms.in_lane(site, site.body("crate"), 0.0, 3.0)], "the ego touches no actor"),
        (lambda site: [replace(atoms.in_lane(site, site.body("cone")), target=False)], "a cone with target=False"),
        (
            lambda site: [atoms.in_lane(site, site.body("crate")), Actor(site.body("cone"), site.pose(-45.0))],
            "the ego touches the cone 3.",
        ),
        (lambda site: atoms.step_out_from(site, site.body("cone"), 1.5), "shows behind the cone"),
    ],
    ids=["no_contact", "wrong_contact", "early_contact", "small_cover"],
)
def test_unusable_script_reports_the_actor(make_actors, reason):
    assert reason in plan_hazards(make_street(), make_hazard(make_actors)).unplaced["s0"]


def test_lane_is_busy_until_an_actor_that_starts_late_has_crossed():
    def make_actors(site):
        def get_walker_pose(time_s):
            return site.pose(ahead_m=10.0, left_m=-3.0 + 6.0 * atoms.ease(time_s, 8.0, 12.0))

        return [atoms.in_lane(site, site.body("crate")), Actor(site.body("walker"), get_walker_pose, target=False)]

    [placed] = plan_hazards(make_street(), make_hazard(make_actors)).placed
    assert 10 < placed.timing.busy_until_s < 12


def test_traffic_lights_requirement_outside_a_crossing_is_explained():
    hazard = make_hazard(lambda site: [], (TRAFFIC_LIGHTS,))
    assert "needs the place CROSSING_FROM_RIGHT" in plan_hazards(make_street(), hazard).unplaced["s0"]
