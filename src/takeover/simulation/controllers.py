"""The steering, speed and car-following controllers that the automation, the traffic and virtual drivers share."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from takeover.simulation.geometry import clamp, wrap_angle
from takeover.simulation.roads.route import Route
from takeover.simulation.world import Body, Control, State

# The nominal vehicle model: approximate values for any saloon car. Feedback corrects the remaining error.
WHEELBASE_M = 2.85
UNDERSTEER_S2_PER_M = 0.002
FULL_THROTTLE_MPS2 = 3.5
FULL_BRAKE_MPS2 = 8.0
COASTING_MPS2 = 0.2

# Car following.
SEARCH_RANGE_M = 60.0
SEARCH_HALF_WIDTH_M = 3.0  # of the search cone at its apex; it widens by 45 degrees to each side
SEARCH_HEIGHT_M = 4.0  # excludes actors on a bridge above or a road below
LATERAL_MARGIN_M = 0.15
STANDSTILL_GAP_M = 10.0  # leaves room to steer round the obstacle
COMFORT_BRAKING_MPS2 = 3.0
MAX_BRAKING_MPS2 = 6.0

# Steering.
CURVATURE_PREVIEW_S = 0.15
MIN_LOOK_AHEAD_M = 3.5
LOOK_AHEAD_S = 0.55
MAX_APPROACH_ANGLE_RAD = 0.6
HEADING_GAIN = 2.5  # curvature times look-ahead distance, per radian of heading error
MAX_CURVATURE_RATE_PER_M_S = 0.1  # that a driver's hands achieve
MAX_STEER_COMMAND_RAD = 0.8  # A long car needs this much in Town04's corners.

# Speed.
SPEED_PREVIEW_S = 0.5
MIN_SPEED_PREVIEW_M = 0.5
LAUNCH_SPEED_MPS = 3.0  # The cap on the previewed speed is never based on less than this.
MAX_PREVIEW_EXCESS_MPS = 1.0  # of the previewed speed over the route's speed at the ego
SPEED_GAIN_PER_S = 2.2
MAX_ACCELERATION_MPS2 = 2.3
TRIM_GAIN_PER_S = 0.9
MIN_TRIM_MPS2 = -1.5
MAX_TRIM_MPS2 = 3.0
MIN_ADAPTATION_SPEED_MPS = 1.0
MAX_ADAPTATION_DEMAND_MPS2 = 2.4


class Extent(NamedTuple):
    """A box in route coordinates: its interval along the route, its interval of leftward offsets, and its speed."""

    near_m: float
    far_m: float
    right_m: float
    left_m: float
    speed_mps: float

    def obstructs(self, half_width_m: float) -> bool:
        """Return whether the box reaches within `half_width_m` of the route's centre line."""
        return self.right_m < half_width_m and self.left_m > -half_width_m


def compute_extent(route: Route, near_m: float, body: Body, state: State) -> Extent:
    """Return the extent of `body` at `state`. `near_m` is an estimate of its position along `route`."""
    s_m, left_m = route.project(state.x_m, state.y_m, near_m)
    heading_rad = route.get_pose(s_m).heading_rad
    cos = abs(math.cos(state.heading_rad - heading_rad))
    sin = abs(math.sin(state.heading_rad - heading_rad))
    half_along_m = (body.length_m * cos + body.width_m * sin) / 2
    half_across_m = (body.length_m * sin + body.width_m * cos) / 2
    speed_mps = state.vx_mps * math.cos(heading_rad) + state.vy_mps * math.sin(heading_rad)
    return Extent(s_m - half_along_m, s_m + half_along_m, left_m - half_across_m, left_m + half_across_m, speed_mps)


def compute_safe_speed_mps(route: Route, s_m: float, body: Body, others: Iterable[tuple[Body, State]]) -> float:
    """Return the highest speed from which a car at `s_m` stops comfortably behind all `others` in its path.

    For each of them, v^2 = v_other^2 + 2 * COMFORT_BRAKING_MPS2 * (gap - STANDSTILL_GAP_M). Infinite if there is none.
    """
    pose = route.get_pose(s_m)
    limit_mps = math.inf
    for other_body, state in others:
        ahead_m, left_m = pose.locate_point(state.x_m, state.y_m)
        is_in_cone = 0 < ahead_m < SEARCH_RANGE_M and abs(left_m) < ahead_m + SEARCH_HALF_WIDTH_M
        if not is_in_cone or abs(state.z_m - route.get_height_m(s_m)) >= SEARCH_HEIGHT_M:
            continue
        extent = compute_extent(route, s_m + ahead_m, other_body, state)
        if extent.far_m > s_m and extent.obstructs(body.width_m / 2 + LATERAL_MARGIN_M):
            braking_distance_m = extent.near_m - s_m - body.length_m / 2 - STANDSTILL_GAP_M
            squared_speed = max(extent.speed_mps, 0) ** 2 + 2 * COMFORT_BRAKING_MPS2 * braking_distance_m
            limit_mps = min(limit_mps, math.sqrt(max(squared_speed, 0)))
    return limit_mps


def compute_steering_rad(route: Route, ego: State, s_m: float, offset_error_m: float) -> float:
    """Return the road-wheel angle that follows `route` and cancels `offset_error_m`. Both are positive to the left."""
    speed_mps = max(ego.speed_mps, 0.0)
    # 1. Feed forward the route's curvature, and find the heading error of the car's centre.
    curvature = route.get_curvature(s_m + CURVATURE_PREVIEW_S * speed_mps)
    heading_error_rad = wrap_angle(ego.heading_rad + curvature * WHEELBASE_M / 2 - route.get_pose(s_m).heading_rad)
    # 2. Aim at the target line, one look-ahead distance away.
    look_ahead_m = MIN_LOOK_AHEAD_M + LOOK_AHEAD_S * speed_mps
    approach_rad = -clamp(math.atan2(offset_error_m, look_ahead_m), -MAX_APPROACH_ANGLE_RAD, MAX_APPROACH_ANGLE_RAD)
    turn_rad = approach_rad - heading_error_rad
    # 3. Add no more curvature than can be unwound by the end of that turn, or rate-limited steering would oscillate.
    max_correction = math.sqrt(2 * MAX_CURVATURE_RATE_PER_M_S * abs(turn_rad) / max(speed_mps, 1.0))
    correction = clamp(HEADING_GAIN * turn_rad / look_ahead_m, -max_correction, max_correction)
    # 4. Invert the bicycle model.
    angle_rad = math.atan((WHEELBASE_M + UNDERSTEER_S2_PER_M * speed_mps**2) * (curvature + correction))
    return clamp(angle_rad, -MAX_STEER_COMMAND_RAD, MAX_STEER_COMMAND_RAD)


def compute_pedals(accel_mps2: float) -> tuple[float, float]:
    """Return the throttle and the brake, each from 0 to 1, that give the nominal vehicle `accel_mps2`."""
    demand_mps2 = accel_mps2 + COASTING_MPS2
    if demand_mps2 > 0:
        return min(demand_mps2 / FULL_THROTTLE_MPS2, 1.0), 0.0
    return 0.0, min(abs(demand_mps2) / FULL_BRAKE_MPS2, 1.0)


class Autopilot:
    """Follows a route at its speed profile.

    An integral trim on the acceleration error adapts the pedals to a car that differs from the nominal model.
    """

    def __init__(self, route: Route, tick_s: float) -> None:
        self._route = route
        self._tick_s = tick_s
        self._trim_mps2 = 0.0
        self._expected_speed_mps: float | None = None

    def compute_control(self, ego: State, s_m: float, left_m: float, limit_mps: float = math.inf) -> Control:
        """Return the control for the next tick. Call it once per tick.

        Args:
            s_m: The ego's position along the route.
            left_m: The ego's offset to the left of the line that it should follow.
            limit_mps: An upper bound on the target speed.
        """
        speed_mps = ego.speed_mps
        target_mps = min(self._preview_speed_mps(s_m, speed_mps), limit_mps)
        demand_mps2 = clamp(SPEED_GAIN_PER_S * (target_mps - speed_mps), -MAX_BRAKING_MPS2, MAX_ACCELERATION_MPS2)
        if self._expected_speed_mps is not None:
            trim_mps2 = self._trim_mps2 + TRIM_GAIN_PER_S * (self._expected_speed_mps - speed_mps)
            self._trim_mps2 = clamp(trim_mps2, MIN_TRIM_MPS2, MAX_TRIM_MPS2)
        throttle, brake = compute_pedals(demand_mps2 + self._trim_mps2 if target_mps else -MAX_BRAKING_MPS2)
        is_adapting = (
            speed_mps > MIN_ADAPTATION_SPEED_MPS and abs(demand_mps2) < MAX_ADAPTATION_DEMAND_MPS2 and throttle < 1.0
        )
        self._expected_speed_mps = speed_mps + demand_mps2 * self._tick_s if is_adapting else None
        return Control(compute_steering_rad(self._route, ego, s_m, left_m), throttle, brake)

    def _preview_speed_mps(self, s_m: float, speed_mps: float) -> float:
        """Return the route's speed slightly ahead, which compensates pedal lag and starts the car from rest."""
        preview_m = SPEED_PREVIEW_S * max(speed_mps, 0.0) + MIN_SPEED_PREVIEW_M
        max_speed_mps = max(self._route.get_speed_mps(s_m), LAUNCH_SPEED_MPS) + MAX_PREVIEW_EXCESS_MPS
        return min(self._route.get_speed_mps(s_m + preview_m), max_speed_mps)
