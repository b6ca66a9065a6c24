"""The built-in town, written as OpenDRIVE so that both back ends load it like any other map.

It is a grid of two-lane streets with sidewalks. Every junction has traffic lights, the four corners are bends, and the
north-south streets have parking lanes.
"""

import cmath
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import count, permutations, product
from xml.etree.ElementTree import Element

from takeover.simulation.roads.opendrive_writer import (
    NO_JUNCTION,
    ContactPoint,
    add_element,
    add_lane,
    add_link,
    add_road,
    create_map,
    link_roads,
    serialize_map,
)

GRID_X_M = (0.0, 230.0, 490.0, 700.0)
GRID_Y_M = (0.0, 220.0, 470.0, 680.0)
JUNCTION_RADIUS_M = 13.0
BEND_RADIUS_M = 40.0
LANE_WIDTH_M = 3.5
PARKING_WIDTH_M = 2.2
SHOULDER_WIDTH_M = 0.4
SIDEWALK_WIDTH_M = 3.5
SIGNAL_END_OFFSET_M = 0.5  # from the end of its street
SIGNAL_KERB_OFFSET_M = 0.6
TRAFFIC_LIGHT_TYPE = 1000001  # in OpenDRIVE's signal catalogue

Node = tuple[int, int]  # indices into GRID_X_M and GRID_Y_M


@dataclass(frozen=True)
class _Arm:
    """The end of a street at a node."""

    road: Element
    contact: ContactPoint
    point: complex
    outward: complex  # the unit vector from the node along the street
    verge_width_m: float

    @property
    def incoming_lane_number(self) -> int:
        return 1 if self.contact == "start" else -1


@cache
def create_town_opendrive() -> bytes:
    root = create_map("takeover-lab town")
    element_ids = count(1)
    corners = set(product((0, len(GRID_X_M) - 1), (0, len(GRID_Y_M) - 1)))
    trailer = Element("trailer")  # Controllers and junctions must follow all roads.
    for node, arms in _add_streets(root, element_ids, corners).items():
        if node in corners:
            _add_bend(root, next(element_ids), *arms)
        else:
            _add_junction(root, trailer, element_ids, arms)
    root.extend(sorted(trailer, key=lambda element: element.tag))
    return serialize_map(root)


def _add_streets(root: Element, element_ids: Iterator[int], corners: set[Node]) -> dict[Node, list[_Arm]]:
    """Add a street between each pair of neighbouring nodes, and return the arms at each node."""
    points = {(i, j): complex(x_m, y_m) for (i, x_m), (j, y_m) in product(enumerate(GRID_X_M), enumerate(GRID_Y_M))}
    radii_m = {node: BEND_RADIUS_M if node in corners else JUNCTION_RADIUS_M for node in points}
    arms: dict[Node, list[_Arm]] = {node: [] for node in points}
    for node, (x_step, y_step) in product(points, ((1, 0), (0, 1))):
        neighbour = (node[0] + x_step, node[1] + y_step)
        if neighbour not in points:
            continue
        direction = complex(x_step, y_step)
        verge_width_m = PARKING_WIDTH_M if y_step else SHOULDER_WIDTH_M
        start = points[node] + direction * radii_m[node]
        end = points[neighbour] - direction * radii_m[neighbour]
        road = add_road(root, next(element_ids), NO_JUNCTION, start, direction, end)
        _add_two_way_lanes(road, verge_width_m, verge_width_m)
        arms[node].append(_Arm(road, "start", start, direction, verge_width_m))
        arms[neighbour].append(_Arm(road, "end", end, -direction, verge_width_m))
    return arms


def _add_two_way_lanes(road: Element, start_verge_width_m: float, end_verge_width_m: float) -> None:
    verge_kind = "parking" if start_verge_width_m == end_verge_width_m == PARKING_WIDTH_M else "shoulder"
    lanes = {
        0: ("none", 0.0, 0.0, "broken"),
        1: ("driving", LANE_WIDTH_M, LANE_WIDTH_M, "solid"),
        2: (verge_kind, start_verge_width_m, end_verge_width_m, "none"),
        3: ("sidewalk", SIDEWALK_WIDTH_M, SIDEWALK_WIDTH_M, "none"),
    }
    for number in range(len(lanes) - 1, -len(lanes), -1):
        add_lane(road, number, *lanes[abs(number)])


def _add_bend(root: Element, road_id: int, entry_arm: _Arm, exit_arm: _Arm) -> None:
    road = add_road(root, road_id, NO_JUNCTION, entry_arm.point, -entry_arm.outward, exit_arm.point)
    _add_two_way_lanes(road, entry_arm.verge_width_m, exit_arm.verge_width_m)
    link_roads(road, "start", entry_arm.road, entry_arm.contact)
    link_roads(entry_arm.road, entry_arm.contact, road, "start")
    link_roads(road, "end", exit_arm.road, exit_arm.contact)
    link_roads(exit_arm.road, exit_arm.contact, road, "end")


def _add_junction(root: Element, trailer: Element, element_ids: Iterator[int], arms: list[_Arm]) -> None:
    junction_id = next(element_ids)
    junction = add_element(trailer, "junction", id=junction_id, name=f"Junction {junction_id}")
    signal_ids = {arm: next(element_ids) for arm in arms}
    for index, (entry_arm, exit_arm) in enumerate(permutations(arms, 2)):
        road = add_road(root, next(element_ids), junction_id, entry_arm.point, -entry_arm.outward, exit_arm.point)
        _add_connecting_lanes(road, entry_arm, exit_arm, arms)
        signals = road.findall("signals")[0]
        reference = add_element(signals, "signalReference", id=signal_ids[entry_arm], s=0, t=0, orientation="+")
        add_element(reference, "validity", fromLane=-1, toLane=-1)
        road_ids = {"incomingRoad": entry_arm.road.get("id"), "connectingRoad": road.get("id")}
        connection = add_element(junction, "connection", id=index, **road_ids, contactPoint="start")
        add_element(connection, "laneLink", **{"from": entry_arm.incoming_lane_number, "to": -1})
    for index, (arm, signal_id) in enumerate(signal_ids.items()):
        add_link(arm.road, arm.contact, elementType="junction", elementId=junction_id)
        _add_traffic_light(arm, signal_id)
        controller_id = next(element_ids)
        name = f"Controller {controller_id}"
        controller = add_element(trailer, "controller", id=controller_id, name=name, sequence=index)
        add_element(controller, "control", signalId=signal_id, type="")
        add_element(junction, "controller", id=controller_id, type=0, sequence=index)


def _add_connecting_lanes(road: Element, entry_arm: _Arm, exit_arm: _Arm, arms: list[_Arm]) -> None:
    """Add the lanes of a road inside a junction. The road to the rightmost exit also carries the sidewalk."""
    add_lane(road, 0, "none", 0, 0)
    add_lane(road, -1, "driving", LANE_WIDTH_M, LANE_WIDTH_M)
    exit_arms = (arm for arm in arms if arm is not entry_arm)
    if exit_arm is min(exit_arms, key=lambda arm: cmath.phase(arm.outward / -entry_arm.outward)):
        add_lane(road, -2, "shoulder", entry_arm.verge_width_m, exit_arm.verge_width_m)
        add_lane(road, -3, "sidewalk", SIDEWALK_WIDTH_M, SIDEWALK_WIDTH_M)
    link_roads(road, "start", entry_arm.road, entry_arm.contact)
    link_roads(road, "end", exit_arm.road, exit_arm.contact)


def _add_traffic_light(arm: _Arm, signal_id: int) -> None:
    is_at_start = arm.contact == "start"
    signal = add_element(
        arm.road.findall("signals")[0],
        "signal",
        id=signal_id,
        name="Traffic light",
        s=SIGNAL_END_OFFSET_M if is_at_start else float(arm.road.attrib["length"]) - SIGNAL_END_OFFSET_M,
        t=arm.incoming_lane_number * (LANE_WIDTH_M + arm.verge_width_m + SIGNAL_KERB_OFFSET_M),
        zOffset=0,
        hOffset=0,
        orientation="-" if is_at_start else "+",
        dynamic="yes",
        country="OpenDRIVE",
        type=TRAFFIC_LIGHT_TYPE,
        subtype=-1,
        value=-1,
    )
    add_element(signal, "validity", fromLane=arm.incoming_lane_number, toLane=arm.incoming_lane_number)
