"""A road network: its lanes, road marks and traffic lights, with spatial queries."""

from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
import scipy
from numpy.typing import ArrayLike

from takeover.simulation.geometry import wrap_angle
from takeover.simulation.obstacles import Obstacles
from takeover.simulation.roads.lane import POINT_SPACING_M, Lane, find_junction_paths
from takeover.simulation.visibility import SightRange

SIDEWALK_SEARCH_RADIUS_M = 10.0


class RoadMark(NamedTuple):
    """A painted line along part of a lane's edge."""

    points: np.ndarray  # (point_count, 2)
    heights_m: np.ndarray
    pattern: str  # such as solid, broken or solid solid
    is_yellow: bool


class _PointIndex:
    """A spatial index of the centre points of `lanes`, in three dimensions."""

    def __init__(self, lanes: list[Lane]) -> None:
        points = [np.column_stack([lane.centre, lane.heights_m]) for lane in lanes]
        self.tree = scipy.spatial.KDTree(np.concatenate([np.empty((0, 3)), *points]))
        self.lane_points = [(lane, index) for lane in lanes for index in range(len(lane.centre))]  # per tree row


@dataclass(eq=False)
class RoadNetwork:
    name: str
    opendrive: bytes
    lanes: list[Lane]
    marks: list[RoadMark]
    traffic_lights: dict[str, Lane]  # by OpenDRIVE signal id: a junction lane that the light controls
    # These two come from the simulator, not from the OpenDRIVE.
    sight: SightRange = field(default_factory=SightRange)
    obstacles: Obstacles = field(default_factory=Obstacles)

    @cached_property
    def driving_lanes(self) -> list[Lane]:
        return [lane for lane in self.lanes if lane.kind == "driving"]

    @cached_property
    def offside_sign(self) -> int:
        """1 in right-hand traffic, and -1 in left-hand traffic. It converts an offside offset to a leftward one."""
        return self.driving_lanes[0].offside_sign

    @cached_property
    def junctions(self) -> dict[str, list[Lane]]:
        """The driving lanes inside each junction, by junction id."""
        junctions: dict[str, list[Lane]] = {}
        for lane in self.driving_lanes:
            if lane.junction is not None:
                junctions.setdefault(lane.junction, []).append(lane)
        return junctions

    @cached_property
    def signalised_junctions(self) -> frozenset[str]:
        return frozenset(lane.junction for lane in self.traffic_lights.values() if lane.junction is not None)

    @cached_property
    def has_parallel_lanes(self) -> bool:
        """Whether any road has two or more driving lanes in one direction."""
        return any(len(lane.carriageway) > 1 for lane in self.driving_lanes if lane.junction is None)

    @cached_property
    def _driving_index(self) -> _PointIndex:
        return _PointIndex(self.driving_lanes)

    @cached_property
    def _flat_height_m(self) -> float | None:
        """The height of all driving lanes, or None if it varies."""
        tree = self._driving_index.tree
        return float(tree.mins[2]) if tree.mins[2] == tree.maxes[2] else None

    @cached_property
    def _sidewalk_index(self) -> _PointIndex:
        return _PointIndex([lane for lane in self.lanes if lane.kind == "sidewalk"])

    def find_lane_points(self, x_m: float, y_m: float, z_m: float, radius_m: float) -> list[tuple[Lane, float]]:
        """Return the centre points of driving lanes within `radius_m`, each as its lane and its station in m."""
        rows = self._driving_index.tree.query_ball_point((x_m, y_m, z_m), radius_m, return_sorted=True)
        lane_points = (self._driving_index.lane_points[row] for row in rows)
        return [(lane, float(lane.stations_m[index])) for lane, index in lane_points]

    def get_height_m(self, x_m: float, y_m: float, near_z_m: float) -> float:
        """Return the road's height at a point. `near_z_m` distinguishes a bridge from the road beneath it."""
        if self._flat_height_m is not None:
            return self._flat_height_m
        return float(self.get_heights_m((x_m, y_m, near_z_m)))

    def get_heights_m(self, points_m: ArrayLike) -> np.ndarray:
        """Return `get_height_m` for each of `points_m`, shape (..., 3)."""
        if self._flat_height_m is not None:
            return np.full(np.shape(points_m)[:-1], self._flat_height_m)
        tree = self._driving_index.tree
        _, rows = tree.query(points_m)
        return np.asarray(tree.data[rows, 2])

    def is_on_sidewalk(self, x_m: float, y_m: float, z_m: float) -> bool:
        tree = self._sidewalk_index.tree
        distance_m, row = tree.query((x_m, y_m, z_m), distance_upper_bound=SIDEWALK_SEARCH_RADIUS_M)
        if np.isinf(distance_m):
            return False
        lane, index = self._sidewalk_index.lane_points[row]
        ahead_m, left_m = lane.get_pose(index).locate_point(x_m, y_m)
        return bool(abs(left_m) <= lane.widths_m[index] / 2 and abs(ahead_m) < POINT_SPACING_M)

    def get_signal_phase(self, lane: Lane) -> int:
        """Return the phase, 0 or 1, in which the junction lane `lane` has green. Opposite approaches share a phase."""
        assert lane.junction is not None
        reference_lane = self.junctions[lane.junction][0]
        angle_rad = abs(wrap_angle(_get_entry_heading_rad(lane) - _get_entry_heading_rad(reference_lane)))
        return int(np.pi / 4 < angle_rad < 3 * np.pi / 4)


@lru_cache(maxsize=4)
def with_sight(network: RoadNetwork, sight: SightRange) -> RoadNetwork:
    """Return `network` with the sight range `sight`.

    Equal arguments give the same object, because the planner and the renderer cache by network identity.
    """
    return network if sight == network.sight else replace(network, sight=sight)


def _get_entry_heading_rad(junction_lane: Lane) -> float:
    return float(find_junction_paths(junction_lane)[0][0].headings_rad[0])
