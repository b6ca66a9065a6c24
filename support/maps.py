"""Builds small OpenDRIVE maps, and plans hazards on them."""

import math

import numpy as np

from takeover.scenarios.planning.planner import plan_course
from takeover.scenarios.registry import load_hazard_registry
from takeover.scenarios.settings import Scenario, ScenarioSettings
from takeover.simulation.roads.opendrive_reader import read_opendrive
from takeover.simulation.world import BODIES

STREET_LANES = (("driving", 3.2), ("sidewalk", 2.0))
STREET_LENGTH_M = 700


def make_road(
    road_id,
    start=(0, 0, 0),
    length_m=STREET_LENGTH_M,
    lanes=STREET_LANES,
    *,
    curvature=0.0,
    z_m=0.0,
    junction=-1,
    link="",
):
    """Return the XML of a one-way road. `start` is the x, y and heading of its left edge."""
    shape = f'<arc curvature="{curvature}"/>' if curvature else "<line/>"
    lane_elements = "".join(
        f'<lane id="{-number}" type="{kind}"><link><predecessor id="{-number}"/><successor id="{-number}"/></link>'
        f'<width sOffset="0" a="{width_m}" b="0" c="0" d="0"/></lane>'
        for number, (kind, width_m) in enumerate(lanes, 1)
    )
    return (
        f'<road id="{road_id}" length="{length_m}" junction="{junction}"><link>{link}</link><planView>'
        f'<geometry s="0" x="{start[0]}" y="{start[1]}" hdg="{start[2]}" length="{length_m}">{shape}</geometry>'
        f'</planView><elevationProfile><elevation s="0" a="{z_m}" b="0" c="0" d="0"/></elevationProfile>'
        f'<lanes><laneSection s="0"><right>{lane_elements}</right></laneSection></lanes></road>'
    )


def make_network(*roads):
    return read_opendrive(f"<OpenDRIVE>{''.join(roads)}</OpenDRIVE>".encode(), "test map")


def make_street(length_m=STREET_LENGTH_M, lanes=STREET_LANES, median_m=0.0):
    """Return a straight street that is stored as two one-way roads."""
    return make_network(
        make_road(1, (0, 0, 0), length_m, lanes), make_road(2, (length_m, median_m, math.pi), length_m, lanes)
    )


def plan_hazards(network, *hazards, gap_s=(50, 70)):
    """`hazards` are instances, or ids without a version. The scenarios are named s0, s1, ..."""
    instances = [load_hazard_registry()[f"{hazard}-v1"]() if isinstance(hazard, str) else hazard for hazard in hazards]
    scenarios = [Scenario(f"s{index}", hazard, 5.0) for index, hazard in enumerate(instances)]
    settings = ScenarioSettings(hazards={"s0": {"hazard": ""}}, gap_s=gap_s, traffic_per_min=0)
    return plan_course(network, scenarios, settings, BODIES, np.random.default_rng(0))
