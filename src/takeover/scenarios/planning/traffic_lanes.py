"""The lanes that run beside a route, tabulated by the position along that route.

A lane's rank counts from the route's own lane, which has rank 0, and is positive towards the offside. The lanes are
found by geometry, because a map splits a carriageway into separate roads inside each junction.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import scipy

from takeover.simulation.roads.cross_section import MIN_LANE_WIDTH_M
from takeover.simulation.roads.lane import Lane, find_lanes_ahead
from takeover.simulation.roads.network import RoadNetwork
from takeover.simulation.roads.route import Route, create_extended_route

SAMPLE_SPACING_M = 4.0
MAX_RANK = 5
EXTENSION_M = 800.0  # of the route at both ends, and of a lane after it has left the route's side

# The search for the next lane to one side.
NOMINAL_LANE_WIDTH_M = 3.5
SEARCH_RADIUS_M = 1.3
DIRECTION_WEIGHT_M = 10.0  # per radian of heading error
MAX_DROPOUT_SAMPLES = 8
MIN_LANE_SAMPLES = 75  # A shorter lane is a slip road or a turning lane.
SMOOTHING_SAMPLES = 7

RUN_OUT_BLEND_M = 30.0
MIN_RUN_OUT_CLEARANCE_M = 2.6  # from the centre of any other lane

X, Y, HEADING, Z, OFFSET = range(5)  # the columns of `LaneTable.rows`
SPAN_DTYPE = np.dtype([("rank", "i8"), ("first_row", "i8"), ("first_sample", "i8"), ("end_sample", "i8")])


class LaneTable(NamedTuple):
    """Sample `i` is at `origin_m + i * SAMPLE_SPACING_M` along the route. Lane 0 is the route's own, and has them all.

    Attributes:
        spans: The rank, rows and samples of each lane, with SPAN_DTYPE.
        rows: Shape (row_count, 5). OFFSET is to the left of the route, and NaN after the lane has left its side.
        lane_indices: The lane at `[rank + MAX_RANK, sample]`, or -1.
        speeds_mps: The route's speed profile at each sample, without its standing start.
        times_s: When that profile reaches each sample.
    """

    origin_m: float
    spans: np.ndarray
    rows: np.ndarray
    lane_indices: np.ndarray
    speeds_mps: np.ndarray
    times_s: np.ndarray

    @property
    def s_m(self) -> np.ndarray:
        return self.origin_m + SAMPLE_SPACING_M * np.arange(len(self.times_s))


type _KDTree = scipy.spatial.KDTree  # A class evaluates its annotations, which would import scipy.spatial.


class _LanePoints(NamedTuple):
    tree: _KDTree  # of x, y, z and the weighted direction
    lanes: list[Lane]  # per point
    stations_m: np.ndarray


def find_lane_offsets_m(network: RoadNetwork, route: Route, s_m: np.ndarray) -> dict[int, np.ndarray]:
    """Return by rank the leftward offset of a lane's centre at each of `s_m`, which is NaN where there is no lane.

    `s_m` must be SAMPLE_SPACING_M apart.
    """
    points = _index_lane_points(network)
    centre = _sample_route(route, s_m)
    offsets_by_rank = {0: np.zeros(len(s_m))}
    for step in (1, -1):
        offsets_m = offsets_by_rank[0]
        for rank in range(step, step * (MAX_RANK + 1), step):
            expected_m = offsets_m + step * network.offside_sign * NOMINAL_LANE_WIDTH_M
            rows, found_mask = _query_points(points, _shift_rows(centre, expected_m))
            dx_m, dy_m = (points.tree.data[rows, :2] - centre[:, :2]).T
            measured_m = dy_m * np.cos(centre[:, HEADING]) - dx_m * np.sin(centre[:, HEADING])
            offsets_m = _clean_offsets_m(measured_m, found_mask)
            if np.isnan(offsets_m).all():
                break
            offsets_by_rank[rank] = offsets_m
    return offsets_by_rank


def build_lane_table(network: RoadNetwork, route: Route) -> LaneTable:
    extended, start_m = create_extended_route(route.lanes, EXTENSION_M, EXTENSION_M, route.cruise_mps)
    extended_s_m = np.arange(0.0, extended.length_m, SAMPLE_SPACING_M)
    centre = _sample_route(extended, extended_s_m)
    lane_indices = np.full((2 * MAX_RANK + 1, len(centre)), -1)
    lanes: list[tuple[int, int, np.ndarray]] = []  # rank, first sample and rows
    for rank, offsets_m in find_lane_offsets_m(network, extended, extended_s_m).items():
        for samples in _find_runs(np.isfinite(offsets_m)):
            lane_indices[rank + MAX_RANK, samples] = len(lanes)
            lanes.append((rank, samples.start, _shift_rows(centre[samples], offsets_m[samples])))
    for index, (rank, first_sample, rows) in enumerate(lanes):
        if first_sample + len(rows) < len(centre):
            run_out = _find_run_out(network, rows[-1], first_sample + len(rows), lanes)
            lanes[index] = (rank, first_sample, np.concatenate([rows, run_out]))

    first_rows = np.cumsum([0] + [len(rows) for *_, rows in lanes])
    spans = [(rank, row, first, first + len(rows)) for (rank, first, rows), row in zip(lanes, first_rows, strict=False)]
    launch_count = np.argmax(np.diff(route.speeds_mps, append=0.0) <= 0)
    speeds_mps = np.interp(extended_s_m - start_m, route.s_m[launch_count:], route.speeds_mps[launch_count:])
    speeds_mps = np.minimum(speeds_mps, np.interp(extended_s_m, extended.s_m, extended.speeds_mps))
    return LaneTable(
        -start_m,
        np.array(spans, SPAN_DTYPE),
        np.concatenate([rows for *_, rows in lanes]),
        lane_indices,
        speeds_mps,
        np.cumsum(SAMPLE_SPACING_M / speeds_mps),
    )


@lru_cache(maxsize=2)
def _index_lane_points(network: RoadNetwork) -> _LanePoints:
    lanes = network.driving_lanes
    rows = np.concatenate([np.column_stack([lane.centre, lane.headings_rad, lane.heights_m]) for lane in lanes])
    wide_rows = np.flatnonzero(np.concatenate([lane.widths_m for lane in lanes]) >= MIN_LANE_WIDTH_M)
    point_lanes = [lane for lane in lanes for _ in range(len(lane.centre))]
    return _LanePoints(
        scipy.spatial.KDTree(_to_search_points(rows[wide_rows])),
        [point_lanes[row] for row in wide_rows],
        np.concatenate([lane.stations_m for lane in lanes])[wide_rows],
    )


def _to_search_points(rows: np.ndarray) -> np.ndarray:
    directions = np.column_stack([np.cos(rows[:, HEADING]), np.sin(rows[:, HEADING])])
    return np.hstack([rows[:, [X, Y, Z]], DIRECTION_WEIGHT_M * directions])


def _query_points(points: _LanePoints, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the index of the lane point nearest to each of `rows`, and whether it is within SEARCH_RADIUS_M."""
    distances_m, indices = points.tree.query(
        np.nan_to_num(_to_search_points(rows)), distance_upper_bound=SEARCH_RADIUS_M
    )
    found_mask = np.isfinite(distances_m) & np.isfinite(rows[:, X])
    return np.where(found_mask, indices, 0), found_mask


def _sample_route(route: Route, s_m: np.ndarray) -> np.ndarray:
    return np.column_stack([route.get_poses(s_m), np.interp(s_m, route.s_m, route.z_m), np.zeros(len(s_m))])


def _shift_rows(centre: np.ndarray, offsets_m: np.ndarray) -> np.ndarray:
    rows = centre.copy()
    rows[:, X] -= offsets_m * np.sin(centre[:, HEADING])
    rows[:, Y] += offsets_m * np.cos(centre[:, HEADING])
    rows[:, OFFSET] = offsets_m
    return rows


def _find_runs(mask: np.ndarray) -> list[slice]:
    return [run for (run,) in scipy.ndimage.find_objects(scipy.ndimage.label(mask)[0])]


def _clean_offsets_m(measured_m: np.ndarray, found_mask: np.ndarray) -> np.ndarray:
    """Bridge short dropouts, drop short lanes, and smooth over the slip roads that overlap a lane in a junction."""
    offsets_m = np.full(len(measured_m), np.nan)
    found_samples = np.flatnonzero(found_mask)
    for samples in np.split(found_samples, 1 + np.flatnonzero(np.diff(found_samples) > MAX_DROPOUT_SAMPLES)):
        if len(samples) >= min(MIN_LANE_SAMPLES, len(measured_m)):
            all_samples = np.arange(samples[0], samples[-1] + 1)
            values_m = np.interp(all_samples, samples, measured_m[samples])
            values_m = scipy.ndimage.median_filter(values_m, SMOOTHING_SAMPLES, mode="mirror")
            offsets_m[all_samples] = scipy.ndimage.uniform_filter1d(values_m, SMOOTHING_SAMPLES, mode="nearest")
    return offsets_m


def _find_run_out(
    network: RoadNetwork, last_row: np.ndarray, first_sample: int, lanes: list[tuple[int, int, np.ndarray]]
) -> np.ndarray:
    """Return the rows that continue a lane straight on from `last_row`, until it ends or meets one of `lanes`."""
    points = _index_lane_points(network)
    _, (point,) = points.tree.query(_to_search_points(last_row[None]))
    lane = points.lanes[point]
    route = Route([lane, *find_lanes_ahead([lane], EXTENSION_M)], 1.0)
    start_m, _ = route.project(last_row[X], last_row[Y], points.stations_m[point])
    distances_m = np.arange(0.0, min(max(route.length_m - start_m, 1.0), EXTENSION_M), SAMPLE_SPACING_M)
    rows = _sample_route(route, start_m + distances_m)
    _, usable_mask = _query_points(points, rows[1:])
    rows[:, HEADING] += 2 * np.pi * np.round((last_row[HEADING] - rows[0, HEADING]) / (2 * np.pi))
    rows = (rows + (last_row - rows[0]) * np.exp(-distances_m / RUN_OUT_BLEND_M)[:, None])[1:]
    rows[:, OFFSET] = np.nan
    for _, other_first_sample, other_rows in lanes:
        other_samples = first_sample + np.arange(len(rows)) - other_first_sample
        shared_mask = (other_samples >= 0) & (other_samples < len(other_rows))
        differences_m = (rows[shared_mask] - other_rows[other_samples[shared_mask]])[:, [X, Y, Z]]
        usable_mask[shared_mask] &= np.linalg.norm(differences_m, axis=1) > MIN_RUN_OUT_CLEARANCE_M
    return rows[: np.argmin(np.append(usable_mask, False))]
