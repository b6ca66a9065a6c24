"""A drivable line along a sequence of lanes, with its speed profile."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import scipy

from takeover.simulation.geometry import Pose, clamp
from takeover.simulation.roads.lane import (
    MAX_STRAIGHT_TURN_RAD,
    Lane,
    compute_total_turn_rad,
    find_lanes_ahead,
    find_lanes_behind,
)

STEP_M = 0.5
HEADING_SMOOTHING_STEPS = 5
CURVATURE_SMOOTHING_STEPS = 13  # Map exports have small kinks where lanes meet.

# The speed profile.
MAX_LATERAL_MPS2 = 3.0
ACCELERATION_MPS2 = 2.0
DECELERATION_MPS2 = 2.5
CORNER_TAIL_STEPS = 4
STANDING_START_MPS = 1.0  # the `start_mps` for a car that starts from rest
CRUISE_TOLERANCE_MPS = 0.01

MAX_CORNER_RADIUS_M = 30.0  # A junction lane with a smaller radius is a turn, even where the road does not fork.

MAX_PROJECTION_ITERATIONS = 8
MAX_PROJECTION_STEP_M = 15.0
PROJECTION_TOLERANCE_M = 0.6


class _RowCache(dict[int, tuple[float, ...]]):
    """The rows of `table` by index, converted on first use. A look-up is ten times as fast as in an array."""

    def __init__(self, table: np.ndarray) -> None:
        self._table = table

    def __missing__(self, index: int) -> tuple[float, ...]:
        row = self[index] = tuple(self._table[index].tolist())  # The garbage collector skips tuples of floats.
        return row


class Route:
    """The centre line of `lanes`, sampled every STEP_M.

    A position `s_m` is the distance from the start of the first lane. The speed profile starts at no more than
    `start_mps`, stays within `cruise_mps`, and slows for bends. It also stays within `speed_limits`: points
    (s_m, speed_mps), with constant acceleration between them.
    """

    def __init__(
        self,
        lanes: Sequence[Lane],
        cruise_mps: float,
        *,
        start_mps: float = math.inf,
        speed_limits: Sequence[tuple[float, float]] = (),
    ) -> None:
        self.lanes = list(lanes)
        self.cruise_mps = cruise_mps
        self.lane_starts_m: list[float] = np.cumsum([0.0] + [lane.length_m for lane in lanes]).tolist()
        self.length_m = self.lane_starts_m[-1]
        self.s_m = np.arange(max(int(self.length_m / STEP_M) + 1, 2)) * STEP_M
        self._max_index = len(self.s_m) - 2

        lane_starts = zip(lanes, self.lane_starts_m, strict=False)
        stations_m = np.concatenate([lane.stations_m + start_m for lane, start_m in lane_starts])
        points = np.concatenate([lane.centre for lane in lanes])
        self.x_m = np.interp(self.s_m, stations_m, points[:, 0])
        self.y_m = np.interp(self.s_m, stations_m, points[:, 1])
        self.z_m = np.interp(self.s_m, stations_m, np.concatenate([lane.heights_m for lane in lanes]))
        headings_rad = np.unwrap(np.arctan2(np.gradient(self.y_m), np.gradient(self.x_m)))
        self.headings_rad = scipy.ndimage.uniform_filter1d(headings_rad, HEADING_SMOOTHING_STEPS, mode="nearest")
        curvatures = np.gradient(self.headings_rad, STEP_M)
        self.curvatures = scipy.ndimage.uniform_filter1d(curvatures, CURVATURE_SMOOTHING_STEPS, mode="nearest")

        self.speeds_mps = self._compute_speed_profile(start_mps, speed_limits)
        self.times_s = np.concatenate([[0], np.cumsum(2 * STEP_M / (self.speeds_mps[1:] + self.speeds_mps[:-1]))])

    def _compute_speed_profile(self, start_mps: float, speed_limits: Sequence[tuple[float, float]]) -> np.ndarray:
        """Return the highest speeds with v^2 * |curvature| <= MAX_LATERAL_MPS2 that the acceleration limits allow."""
        # A car still turns for a short distance after the line has straightened.
        window_size = 2 * CORNER_TAIL_STEPS + 1
        curvatures = scipy.ndimage.maximum_filter1d(np.abs(self.curvatures), window_size, origin=CORNER_TAIL_STEPS)
        squared_speeds = np.minimum(MAX_LATERAL_MPS2 / np.maximum(curvatures, 1e-9), self.cruise_mps**2)
        if speed_limits:
            limit_s_m, limits_mps = np.transpose(speed_limits)
            squared_speeds = np.minimum(squared_speeds, np.interp(self.s_m, limit_s_m, limits_mps**2))
        squared_speeds[0] = min(squared_speeds[0], start_mps**2)
        # v^2 changes by at most 2 * a * ds: a forward pass for acceleration, and a backward pass for deceleration.
        max_gain = 2 * ACCELERATION_MPS2 * self.s_m
        max_loss = 2 * DECELERATION_MPS2 * self.s_m
        squared_speeds = np.minimum.accumulate(squared_speeds - max_gain) + max_gain
        squared_speeds = np.minimum.accumulate((squared_speeds + max_loss)[::-1])[::-1] - max_loss
        return np.sqrt(np.maximum(squared_speeds, 0))

    @cached_property
    def _rows(self) -> _RowCache:
        return _RowCache(np.column_stack([self.x_m, self.y_m, self.headings_rad, self.curvatures, self.speeds_mps]))

    def _get_index(self, s_m: float) -> int:
        index = int(s_m / STEP_M)
        return index if 0 <= index <= self._max_index else min(max(index, 0), self._max_index)

    def get_pose(self, s_m: float, left_m: float = 0.0) -> Pose:
        """Return the pose `left_m` to the left of position `s_m`. Beyond its ends, the route continues straight."""
        index = self._get_index(s_m)
        fraction = s_m / STEP_M - index
        x0_m, y0_m, heading0_rad, _, _ = self._rows[index]
        x1_m, y1_m, heading1_rad, _, _ = self._rows[index + 1]
        pose = Pose(
            x0_m + fraction * (x1_m - x0_m),
            y0_m + fraction * (y1_m - y0_m),
            heading0_rad + clamp(fraction, 0.0, 1.0) * (heading1_rad - heading0_rad),
        )
        return pose.offset_by(0.0, left_m) if left_m else pose

    def get_poses(self, s_m: np.ndarray) -> np.ndarray:
        """Return x, y and heading at each position, shape (len(s_m), 3). Positions are clamped to the route."""
        return np.column_stack([np.interp(s_m, self.s_m, values) for values in (self.x_m, self.y_m, self.headings_rad)])

    def get_curvature(self, s_m: float) -> float:
        """Return the curvature in 1/m, positive to the left."""
        return self._rows[self._get_index(s_m)][3]

    def get_speed_mps(self, s_m: float) -> float:
        return self._rows[self._get_index(s_m) + 1][4]

    def get_height_m(self, s_m: float) -> float:
        return self.z_m.item(self._get_index(s_m))

    def get_time_s(self, s_m: float) -> float:
        """Return when a car that follows the speed profile reaches `s_m`."""
        return float(np.interp(s_m, self.s_m, self.times_s))

    def get_position_m(self, time_s: float) -> float:
        """Return the inverse of `get_time_s`."""
        return float(np.interp(time_s, self.times_s, self.s_m))

    def get_lane_station(self, s_m: float) -> tuple[Lane, float]:
        """Return the lane at `s_m`, and the distance along that lane."""
        index = min(max(bisect_right(self.lane_starts_m, s_m) - 1, 0), len(self.lanes) - 1)
        return self.lanes[index], s_m - self.lane_starts_m[index]

    def get_lane(self, s_m: float) -> Lane:
        return self.get_lane_station(s_m)[0]

    def is_cruising(self, from_m: float, to_m: float) -> bool:
        """Return whether the interval lies on the route, and all of it is driven at cruising speed."""
        if from_m < 0 or to_m > self.length_m:
            return False
        speeds_mps = self.speeds_mps[int(from_m / STEP_M) : int(to_m / STEP_M) + 1]
        return bool(speeds_mps.min() > self.cruise_mps - CRUISE_TOLERANCE_MPS)

    def measure_run_up_m(self, s_m: float) -> float:
        """Return the distance up to `s_m` that is driven at cruising speed without interruption."""
        speeds_mps = self.speeds_mps[: max(int(s_m / STEP_M), 0) + 1]
        slow_indices = np.flatnonzero(speeds_mps <= self.cruise_mps - CRUISE_TOLERANCE_MPS)
        start_m = float(self.s_m[slow_indices[-1]]) + STEP_M if len(slow_indices) else 0.0
        return max(s_m - start_m, 0.0)

    def list_junction_entries(self) -> list[tuple[float, Lane]]:
        """Return each position at which the route enters a junction, with the first lane inside it."""
        previous_junctions = [None, *(lane.junction for lane in self.lanes)]
        entries = zip(self.lane_starts_m, self.lanes, previous_junctions, strict=False)
        return [(s_m, lane) for s_m, lane, previous in entries if lane.junction not in (None, previous)]

    @cached_property
    def turns(self) -> list[tuple[float, int]]:
        """Each position at which the route turns at a junction, with the direction: 1 is left, and -1 right."""
        turns = []
        for s_m, lane in self.list_junction_entries():
            turn_rad = compute_total_turn_rad(lane)
            alternatives = [other for predecessor in lane.predecessors for other in predecessor.successors]
            # A highway that bends through a junction, with no straighter alternative, needs no navigation arrow.
            is_fork = any(abs(compute_total_turn_rad(other)) < abs(turn_rad) for other in alternatives)
            is_corner = abs(lane.turn_rad) > lane.length_m / MAX_CORNER_RADIUS_M
            if abs(turn_rad) > MAX_STRAIGHT_TURN_RAD and (is_fork or is_corner):
                turns.append((s_m, 1 if turn_rad > 0 else -1))
        return turns

    def project(self, x_m: float, y_m: float, near_m: float) -> tuple[float, float]:
        """Return a point's position along the route, and its offset to the left.

        A route may cross itself, so the search starts at the estimate `near_m`.
        """
        s_m = near_m
        for _ in range(MAX_PROJECTION_ITERATIONS):
            ahead_m, left_m = self.get_pose(s_m).locate_point(x_m, y_m)
            s_m += clamp(ahead_m, -MAX_PROJECTION_STEP_M, MAX_PROJECTION_STEP_M)
            if abs(ahead_m) < PROJECTION_TOLERANCE_M:
                break
        return s_m, left_m


def create_extended_route(lanes: list[Lane], behind_m: float, ahead_m: float, cruise_mps: float) -> tuple[Route, float]:
    """Return a route along `lanes` that extends straight on at both ends, and the position at which `lanes` start."""
    lanes_behind = find_lanes_behind(lanes, behind_m)
    route = Route([*lanes_behind, *lanes, *find_lanes_ahead(lanes, ahead_m)], cruise_mps)
    return route, route.lane_starts_m[len(lanes_behind)]
