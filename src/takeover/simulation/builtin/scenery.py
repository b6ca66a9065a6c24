"""Generates the built-in world's buildings and trees along the roads, since OpenDRIVE has none."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import scipy

from takeover.simulation.geometry import Box, Pose, compute_overlaps
from takeover.simulation.roads.lane import Lane
from takeover.simulation.roads.network import RoadNetwork

# A pair is the range of a uniform distribution.
FIRST_PLOT_STATION_M = 2.0
PLOT_GAP_M = (2, 6)
BUILDING_PROBABILITY = 0.85
BUILDING_LENGTH_M = (11, 22)
BUILDING_WIDTH_M = (9, 14)
BUILDING_FLOOR_COUNTS = (2, 6)  # excluding the upper bound
FLOOR_HEIGHT_M = 3.1
BUILDING_SETBACK_M = 3.0
BUILDING_EXTRA_SETBACK_M = (0, 1.5)
BUILDING_ROAD_CLEARANCE_M = BUILDING_SETBACK_M - 0.7
BUILDING_JUNCTION_CLEARANCE_M = 11.0  # keeps corners open, so that crossing traffic is visible
MIN_BUILDING_GAP_M = 1
TREE_SETBACK_M = (4, 9)
TREE_HEIGHT_M = (5, 9)
TREE_ROAD_CLEARANCE_M = 3.5
TREE_JUNCTION_CLEARANCE_M = BUILDING_JUNCTION_CLEARANCE_M / 2
CELL_SIZE_M = 4.0  # of the grid by which buildings are looked up
BUILDING_SEARCH_RADIUS_M = 3.0  # above half of the ego's diagonal


class Building(NamedTuple):
    pose: Pose
    length_m: float
    width_m: float
    floor_count: int
    z_m: float


class Tree(NamedTuple):
    x_m: float
    y_m: float
    z_m: float
    height_m: float


class Scenery:
    def __init__(self, buildings: list[Building], trees: list[Tree]) -> None:
        self.buildings = buildings
        self.trees = trees
        self._boxes = [building.pose.to_box(building.length_m, building.width_m) for building in buildings]
        heights_m = [FLOOR_HEIGHT_M * building.floor_count for building in buildings]
        self._box_rows = np.reshape(self._boxes, (-1, 6))
        self.building_solids = np.column_stack([self._box_rows, heights_m])  # a Box and its height
        self._boxes_by_cell: dict[tuple[float, float], list[Box]] = {}

    def find_building_boxes(self, x_m: float, y_m: float) -> list[Box]:
        """Return boxes that include those of all buildings that reach within BUILDING_SEARCH_RADIUS_M of a point."""
        cell = (x_m // CELL_SIZE_M, y_m // CELL_SIZE_M)
        if cell not in self._boxes_by_cell:
            size_m = CELL_SIZE_M + 2 * BUILDING_SEARCH_RADIUS_M
            region = Pose((cell[0] + 0.5) * CELL_SIZE_M, (cell[1] + 0.5) * CELL_SIZE_M, 0.0).to_box(size_m, size_m)
            overlap_mask = compute_overlaps(np.full_like(self._box_rows, region), self._box_rows)
            self._boxes_by_cell[cell] = [self._boxes[row] for row in np.flatnonzero(overlap_mask)]
        return self._boxes_by_cell[cell]


@lru_cache(maxsize=4)
def create_scenery(network: RoadNetwork) -> Scenery:
    """Return the scenery of `network`, which depends on nothing else."""
    builder = _SceneryBuilder(network)
    for lane in network.lanes:
        same_side_lanes = [other for other in lane.section if other.number * lane.number > 0]
        if lane.junction is None and lane is same_side_lanes[-1]:
            builder.fill_roadside(lane, is_urban=any(other.kind == "sidewalk" for other in same_side_lanes))
    return Scenery(builder.buildings, builder.trees)


class _SceneryBuilder:
    def __init__(self, network: RoadNetwork) -> None:
        self.buildings: list[Building] = []
        self.trees: list[Tree] = []
        self._rng = np.random.default_rng(0)
        self._plots = np.empty((0, 6))  # the box of each building, with a margin
        paved_lanes = [lane for lane in network.lanes if lane.kind != "none"]
        road_lines = [line for lane in paved_lanes for line in (lane.left_edge, lane.centre, lane.right_edge)]
        self._road_index = scipy.spatial.KDTree(np.concatenate(road_lines))
        junction_lines = [lane.centre for lanes in network.junctions.values() for lane in lanes]
        self._junction_index = scipy.spatial.KDTree(np.concatenate([np.empty((0, 2)), *junction_lines]))

    def fill_roadside(self, outer_lane: Lane, *, is_urban: bool) -> None:
        """Divide the nearside of `outer_lane` into plots, each with a building, a tree or nothing."""
        station_m = FIRST_PLOT_STATION_M
        while station_m < outer_lane.length_m:
            length_m = self._rng.uniform(*BUILDING_LENGTH_M)
            width_m = self._rng.uniform(*BUILDING_WIDTH_M)
            centre_m = station_m + length_m / 2
            setback_m = BUILDING_SETBACK_M + self._rng.uniform(*BUILDING_EXTRA_SETBACK_M) + width_m / 2
            pose, z_m = _get_roadside_pose(outer_lane, centre_m, setback_m)
            plot = pose.to_box(length_m + MIN_BUILDING_GAP_M, width_m + MIN_BUILDING_GAP_M)
            is_free = is_urban and self._is_clear_of_roads(pose, length_m, width_m) and not self._overlaps_plots(plot)
            if is_free and self._rng.random() < BUILDING_PROBABILITY:
                self._plots = np.vstack([self._plots, plot])
                floor_count = int(self._rng.integers(*BUILDING_FLOOR_COUNTS))
                self.buildings.append(Building(pose, length_m, width_m, floor_count, z_m))
            else:
                self._try_add_tree(outer_lane, centre_m)
            station_m += length_m + self._rng.uniform(*PLOT_GAP_M)

    def _is_clear_of_roads(self, pose: Pose, length_m: float, width_m: float) -> bool:
        footprint_points = [
            pose.offset_by(along * length_m / 2, across * width_m / 2)[:2]
            for along in np.linspace(-1, 1, 7)
            for across in (-1, 0, 1)
        ]
        return bool(
            self._road_index.query(footprint_points)[0].min() > BUILDING_ROAD_CLEARANCE_M
            and self._junction_index.query(footprint_points)[0].min() > BUILDING_JUNCTION_CLEARANCE_M
        )

    def _overlaps_plots(self, plot: Box) -> bool:
        return bool(compute_overlaps(np.tile(plot, (len(self._plots), 1)), self._plots).any())

    def _try_add_tree(self, outer_lane: Lane, station_m: float) -> None:
        pose, z_m = _get_roadside_pose(outer_lane, station_m, self._rng.uniform(*TREE_SETBACK_M))
        if (
            self._road_index.query(pose[:2])[0] > TREE_ROAD_CLEARANCE_M
            and self._junction_index.query(pose[:2])[0] > TREE_JUNCTION_CLEARANCE_M
        ):
            self.trees.append(Tree(pose.x_m, pose.y_m, z_m, self._rng.uniform(*TREE_HEIGHT_M)))


def _get_roadside_pose(lane: Lane, station_m: float, setback_m: float) -> tuple[Pose, float]:
    """Return the pose `setback_m` beyond the outer edge of `lane`, and the road's height there."""
    index = lane.find_point_index(station_m)
    pose = lane.get_pose(index).offset_by(left_m=-lane.offside_sign * (float(lane.widths_m[index]) / 2 + setback_m))
    return pose, float(lane.heights_m[index])
