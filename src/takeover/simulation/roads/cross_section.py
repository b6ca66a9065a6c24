"""Measures the road on both sides of a point of a lane.

Left and right are those of right-hand traffic. In left-hand traffic, a cross-section describes the mirror image.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from takeover.simulation.roads.lane import TOLERANCE_M, Lane

MAX_LANE_GAP_M = 0.8  # A wider strip between two traffic lanes is a median.
MIN_LANE_WIDTH_M = 2.5  # to drive in
MIN_STRIP_WIDTH_M = 0.05  # A narrower lane has tapered away.
VERGE_KINDS = ("parking", "shoulder", "sidewalk", "biking", "border", "stop", "curb", "none", "restricted")


class CrossSection(NamedTuple):
    """The road beside a point of a lane. Distances are from that lane's centre."""

    half_width_m: float
    verge_m: float  # to the far side of whatever can be parked on to the right
    kerb_m: float | None  # to the sidewalk on the right, if no traffic lane comes first
    sidewalk_width_m: float
    left_lane_m: float | None  # to the centre of the traffic lane that adjoins on the left
    two_lane: bool  # one lane each way, side by side
    far_edge_m: float  # to the left edge of the last traffic lane
    left_gap_m: float | None  # from this lane's edge to that of the next traffic lane on the left, adjoining or not
    left_width_m: float | None  # of that lane
    lane_count: int  # of traffic lanes, in both directions
    oncoming_lanes: list[tuple[Lane, float]]  # nearest first, each with the station along it


class _Strip(NamedTuple):
    """A lane at the cross-section."""

    lane: Lane
    point_index: int
    width_m: float
    is_oncoming: bool


class _LeftLane(NamedTuple):
    strip: _Strip
    near_edge_m: float  # from the centre of the cross-section's lane

    @property
    def far_edge_m(self) -> float:
        return self.near_edge_m + self.strip.width_m


def compute_cross_section(lane: Lane, station_m: float) -> CrossSection:
    """Return the cross-section at `station_m` along `lane`."""
    return _compute_at_point(lane, lane.find_point_index(station_m))


@lru_cache(maxsize=16384)  # Neighbouring sites test the same points.
def _compute_at_point(lane: Lane, point_index: int) -> CrossSection:
    strips = _list_strips(lane, point_index)
    strip_index = [strip.lane for strip in strips].index(lane)
    half_width_m = strips[strip_index].width_m / 2
    verge_m, kerb_m, sidewalk_width_m = _measure_verge(strips[strip_index + 1 :], half_width_m)

    left_lanes = _select_traffic_lanes(strips[:strip_index][::-1], half_width_m)
    far_edge_m = left_lanes[-1].far_edge_m if left_lanes else half_width_m
    other_road_lanes = _list_oncoming_road_lanes(lane, point_index, far_edge_m)
    if other_road_lanes and other_road_lanes[0].near_edge_m - far_edge_m <= MAX_LANE_GAP_M + TOLERANCE_M:
        far_edge_m = other_road_lanes[-1].far_edge_m
    left_lanes += other_road_lanes
    lane_count = len(other_road_lanes) + sum(strip.lane.kind == "driving" for strip in strips)

    left_lane_m = left_gap_m = left_width_m = None
    two_lane = False
    if left_lanes:
        nearest = left_lanes[0]
        left_gap_m = nearest.near_edge_m - half_width_m
        left_width_m = nearest.strip.width_m
        if left_gap_m <= MAX_LANE_GAP_M + TOLERANCE_M and left_width_m >= MIN_LANE_WIDTH_M - TOLERANCE_M:
            left_lane_m = nearest.near_edge_m + left_width_m / 2
            two_lane = nearest.strip.is_oncoming and lane_count == 2
    oncoming_strips = [left_lane.strip for left_lane in left_lanes if left_lane.strip.is_oncoming]
    return CrossSection(
        half_width_m,
        verge_m,
        kerb_m,
        sidewalk_width_m,
        left_lane_m,
        two_lane,
        far_edge_m,
        left_gap_m,
        left_width_m,
        lane_count,
        [(strip.lane, float(strip.lane.stations_m[strip.point_index])) for strip in oncoming_strips],
    )


def _list_strips(lane: Lane, point_index: int) -> list[_Strip]:
    """Return `lane` and the other lanes of its section that have a width here, from its left to its right."""
    side = 1 if lane.number > 0 else -1
    strips = []
    for other in sorted(lane.section, key=lambda other: other.number * side):
        is_oncoming = other.number * side < 0
        other_index = -1 - point_index if is_oncoming else point_index
        width_m = float(other.widths_m[other_index])
        if width_m > MIN_STRIP_WIDTH_M or other is lane:
            strips.append(_Strip(other, other_index, width_m, is_oncoming))
    return strips


def _measure_verge(right_strips: list[_Strip], half_width_m: float) -> tuple[float, float | None, float]:
    """Return the `verge_m`, `kerb_m` and `sidewalk_width_m` of a cross-section."""
    edge_m = half_width_m
    for strip in right_strips:
        if strip.lane.kind not in VERGE_KINDS:
            break
        if strip.lane.kind == "sidewalk":
            return edge_m + strip.width_m, edge_m, strip.width_m
        edge_m += strip.width_m
    return edge_m, None, 0.0


def _select_traffic_lanes(strips: list[_Strip], edge_m: float) -> list[_LeftLane]:
    """Return the traffic lanes among `strips`, which lie side by side to the left from `edge_m`."""
    left_lanes = []
    for strip in strips:
        if strip.lane.kind == "driving" and strip.width_m > MIN_STRIP_WIDTH_M:
            left_lanes.append(_LeftLane(strip, edge_m))
        edge_m += strip.width_m
    return left_lanes


def _list_oncoming_road_lanes(lane: Lane, point_index: int, road_edge_m: float) -> list[_LeftLane]:
    """Return the traffic lanes of a separate oncoming road. The traffic lanes of `lane`'s road end at `road_edge_m`."""
    oncoming = lane.oncoming
    if oncoming is None or np.isnan(oncoming.gaps_m[point_index]):
        return []
    inner_lane = oncoming.lanes[oncoming.lane_indices[point_index]]
    other_index = int(oncoming.point_indices[point_index])
    strips = [
        _Strip(other, other_index, float(other.widths_m[other_index]), is_oncoming=True)
        for other in sorted(inner_lane.section, key=lambda other: abs(other.number))
        if other.number / inner_lane.number >= 1
    ]
    return _select_traffic_lanes(strips, road_edge_m + float(oncoming.gaps_m[point_index]))
