"""Writes the subset of OpenDRIVE that the built-in maps use. Points and directions are complex numbers."""

import cmath
import math
from typing import Literal
from xml.etree.ElementTree import Element, SubElement, indent, tostring

SPEED_LIMITS_KMH = {"town": 50, "motorway": 130}
NO_JUNCTION = -1
MARK_WIDTH_M = 0.15

ContactPoint = Literal["start", "end"]


def create_map(name: str) -> Element:
    root = Element("OpenDRIVE")
    header = add_element(root, "header", revMajor=1, revMinor=4, name=name, version=1)
    add_element(header, "geoReference").text = "+proj=tmerc +lat_0=0 +lon_0=0"  # CARLA warns if there is none.
    return root


def serialize_map(root: Element) -> bytes:
    indent(root)
    return bytes(tostring(root, encoding="utf-8", xml_declaration=True))


def add_element(parent: Element, tag: str, **attributes: object) -> Element:
    texts = {key: f"{value:.10g}" if isinstance(value, float) else str(value) for key, value in attributes.items()}
    return SubElement(parent, tag, texts)


def add_road(
    root: Element, road_id: int, junction_id: int, start: complex, direction: complex, end: complex, kind: str = "town"
) -> Element:
    """Add a road without lanes: the line or arc that leaves `start` in `direction` and reaches `end`."""
    half_turn_rad = cmath.phase((end - start) / direction)
    is_straight = abs(half_turn_rad) < 1e-9
    length_m = abs(end - start) * (1 if is_straight else half_turn_rad / math.sin(half_turn_rad))
    road = add_element(root, "road", name=f"Road {road_id}", length=length_m, id=road_id, junction=junction_id)
    add_element(road, "link")
    road_type = add_element(road, "type", s=0, type=kind)
    add_element(road_type, "speed", max=SPEED_LIMITS_KMH[kind], unit="km/h")
    plan_view = add_element(road, "planView")
    heading_rad = cmath.phase(direction)
    geometry = add_element(plan_view, "geometry", s=0, x=start.real, y=start.imag, hdg=heading_rad, length=length_m)
    if is_straight:
        add_element(geometry, "line")
    else:
        add_element(geometry, "arc", curvature=2 * half_turn_rad / length_m)
    elevation_profile = add_element(road, "elevationProfile")
    add_element(elevation_profile, "elevation", s=0, a=0, b=0, c=0, d=0)
    lanes = add_element(road, "lanes")
    add_element(lanes, "laneOffset", s=0, a=0, b=0, c=0, d=0)
    add_element(lanes, "laneSection", s=0)
    add_element(road, "signals")
    return road


def add_lane(
    road: Element, number: int, kind: str, start_width_m: float, end_width_m: float, mark: str = "none"
) -> None:
    """Add a lane whose width changes linearly. `number` is positive on the left, and 0 is the centre line."""
    section = road.findall("lanes/laneSection")[0]
    side_tag = "left" if number > 0 else "right" if number < 0 else "center"
    side = section.find(side_tag)
    if side is None:
        side = add_element(section, side_tag)
    lane = add_element(side, "lane", id=number, type=kind, level="false")
    add_element(lane, "link")
    if number:
        slope = (end_width_m - start_width_m) / float(road.attrib["length"])
        add_element(lane, "width", sOffset=0, a=start_width_m, b=slope, c=0, d=0)
    add_element(lane, "roadMark", sOffset=0, type=mark, color="white" if number else "yellow", width=MARK_WIDTH_M)


def add_link(element: Element, contact: ContactPoint, **attributes: object) -> None:
    """Add a predecessor at the start, or a successor at the end, of a road or lane `element`."""
    link = element.findall("link")[0]
    add_element(link, "predecessor" if contact == "start" else "successor", **attributes)
    link[:] = sorted(link, key=lambda child: child.tag)


def link_roads(road: Element, contact: ContactPoint, other: Element, other_contact: ContactPoint) -> None:
    """Link one end of `road`, and of its driving lanes, to one end of `other`. The reverse link is not added."""
    add_link(road, contact, elementType="road", elementId=other.get("id"), contactPoint=other_contact)
    sign = -1 if contact == other_contact else 1
    for lane in road.findall(".//lane[@type='driving']"):
        add_link(lane, contact, id=sign * int(lane.attrib["id"]))
