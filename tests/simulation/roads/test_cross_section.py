"""Cross-sections of streets that are stored as two one-way roads."""

import math

import pytest

from support.maps import STREET_LENGTH_M, make_network, make_road, make_street
from takeover.simulation.roads.cross_section import compute_cross_section


def test_cross_section_includes_the_oncoming_road():
    network = make_street()
    road = compute_cross_section(network.driving_lanes[0], 100.0)
    [(lane, station_m)] = road.oncoming_lanes
    assert (road.two_lane, lane) == (True, network.driving_lanes[1])
    assert (road.left_lane_m, road.far_edge_m) == pytest.approx((3.2, 4.8))
    assert station_m == pytest.approx(STREET_LENGTH_M - 100, abs=1)


def test_four_lane_street_is_not_a_two_lane_road():
    network = make_street(lanes=(("driving", 3.0), ("driving", 3.0)))
    inner, outer = (compute_cross_section(lane, 100.0) for lane in network.driving_lanes[:2])
    assert (inner.two_lane, inner.lane_count, outer.two_lane, outer.lane_count) == (False, 4, False, 4)
    assert (inner.left_lane_m, inner.far_edge_m, outer.far_edge_m) == pytest.approx((3, 7.5, 10.5))


@pytest.mark.parametrize(
    "other_road",
    [
        make_road(2, (STREET_LENGTH_M, 3.0, math.pi)),
        make_road(2, (0, 3.2, 0)),
        make_road(2, (STREET_LENGTH_M, -8.4, math.pi)),
        make_road(2, (STREET_LENGTH_M, 0, math.pi), z_m=5.0),
        make_road(2, (100, -300, math.pi / 2)),
        make_road(2, (STREET_LENGTH_M, 0, math.pi), 300),
    ],
    ids=["median", "same_direction", "on_the_right", "bridge", "crossing", "ends_earlier"],
)
def test_separate_road_is_not_a_passing_lane(other_road):
    road = compute_cross_section(make_network(make_road(1), other_road).driving_lanes[0], 100.0)
    assert (road.left_lane_m, road.two_lane, road.far_edge_m) == (None, False, pytest.approx(1.6))


def test_oncoming_road_is_matched_on_a_bend_with_different_splits():
    radius_m = 100.0

    def get_reverse_start(angle_rad):
        return radius_m * math.sin(angle_rad), radius_m * (1 - math.cos(angle_rad)), angle_rad + math.pi

    network = make_network(
        make_road(1, length_m=200, curvature=1 / radius_m),
        make_road(2, get_reverse_start(2.0), 70.5, curvature=-1 / radius_m),
        make_road(3, get_reverse_start(1.295), 129.5, curvature=-1 / radius_m),
    )
    lane = network.driving_lanes[0]
    assert all(compute_cross_section(lane, station_m).two_lane for station_m in lane.stations_m)
    assert [compute_cross_section(lane, station_m).oncoming_lanes[0][0].road for station_m in (50, 180)] == ["3", "2"]
