"""Measures the ego's response to the pedals and the steering. On CARLA it depends on the server's assets."""

import math
from collections.abc import Callable
from typing import NamedTuple

from takeover.common.errors import TakeoverError
from takeover.common.progress import track_progress
from takeover.simulation.controllers import UNDERSTEER_S2_PER_M, WHEELBASE_M, Autopilot
from takeover.simulation.roads.lane import find_lanes_ahead
from takeover.simulation.roads.network import RoadNetwork
from takeover.simulation.roads.route import STANDING_START_MPS, Route
from takeover.simulation.world import Control, State, World

TEST_SPEED_MPS = 50 / 3.6
TEST_BRAKE = 0.5
TEST_STEER_RAD = 0.02
SPEED_TOLERANCE_MPS = 0.3
ROUTE_LENGTH_M = 160.0
ACCELERATION_TIMEOUT_S = 15.0
SETTLE_S = 0.8  # for the lag of the pedals and the yaw
MEASURE_S = 0.5
CANDIDATE_LANE_COUNT = 50
ROUTE_SAMPLE_SPACING_M = 10


class VehicleResponse(NamedTuple):
    """Each value is measured from TEST_SPEED_MPS."""

    coast_down_mps2: float
    braking_mps2: float  # at TEST_BRAKE, beyond the coast-down
    steering_response: float  # the path's curvature, as a fraction of what the controllers expect


class _ManoeuvreResult(NamedTuple):
    deceleration_mps2: float
    final_state: State


def measure_vehicle_response(world: World) -> VehicleResponse:
    """Drive three manoeuvres in `world`: coasting, braking and steering."""
    route = _find_straightest_route(world.network)
    manoeuvres: list[Callable[[float], Control]] = [
        Control,
        lambda steer_rad: Control(steer_rad, brake=TEST_BRAKE),
        lambda _: Control(TEST_STEER_RAD),
    ]
    coasting, braking, steering = (
        _run_manoeuvre(world, route, manoeuvre) for manoeuvre in track_progress(manoeuvres, "Testing the car")
    )
    ego = steering.final_state
    expected_curvature = math.tan(TEST_STEER_RAD) / (WHEELBASE_M + UNDERSTEER_S2_PER_M * ego.speed_mps**2)
    curvature = ego.yaw_rate_radps / max(ego.speed_mps, 1.0)
    return VehicleResponse(
        coast_down_mps2=coasting.deceleration_mps2,
        braking_mps2=braking.deceleration_mps2 - coasting.deceleration_mps2,
        steering_response=curvature / expected_curvature,
    )


def _find_straightest_route(network: RoadNetwork) -> Route:
    longest_lanes = sorted(network.driving_lanes, key=lambda lane: -lane.length_m)[:CANDIDATE_LANE_COUNT]
    routes = [
        Route(
            [lane, *find_lanes_ahead([lane], ROUTE_LENGTH_M - lane.length_m)],
            TEST_SPEED_MPS,
            start_mps=STANDING_START_MPS,
        )
        for lane in longest_lanes
    ]

    def compute_unevenness(route: Route) -> float:
        """Return the total turn in radians plus the largest rise in metres. A slope would count as coast-down."""
        step_m = ROUTE_SAMPLE_SPACING_M
        stations_m = range(0, round(ROUTE_LENGTH_M), step_m)
        turn_rad = sum(step_m * abs(route.get_curvature(s_m)) for s_m in stations_m)
        return turn_rad + max(abs(route.get_height_m(s_m + step_m) - route.get_height_m(s_m)) for s_m in stations_m)

    routes = [route for route in routes if route.length_m >= ROUTE_LENGTH_M]
    if not routes:
        raise TakeoverError(f"{network.name} has no road of {ROUTE_LENGTH_M:g} m to test the car on. Use another map.")
    return min(routes, key=compute_unevenness)


def _run_manoeuvre(world: World, route: Route, get_control: Callable[[float], Control]) -> _ManoeuvreResult:
    """Reach the test speed, then apply `get_control(autopilot_steer_rad)`."""
    ego = State(*route.get_pose(0.0), z_m=route.get_height_m(0.0))
    world.place_ego(ego)
    autopilot = Autopilot(route, world.tick_s)
    s_m = 0.0

    def drive_for(duration_s: float, override: Callable[[float], Control] | None) -> float:
        """Return the mean deceleration."""
        nonlocal ego, s_m
        tick_count = round(duration_s / world.tick_s)
        initial_speed_mps = ego.speed_mps
        for _ in range(tick_count):
            s_m, left_m = route.project(ego.x_m, ego.y_m, s_m)
            control = autopilot.compute_control(ego, s_m, left_m)
            ego = world.step(override(control.steer_rad) if override else control, {}).ego
        return (initial_speed_mps - ego.speed_mps) / (tick_count * world.tick_s)

    for _ in range(round(ACCELERATION_TIMEOUT_S / MEASURE_S)):
        drive_for(MEASURE_S, None)
        if ego.speed_mps > TEST_SPEED_MPS - SPEED_TOLERANCE_MPS:
            drive_for(SETTLE_S, get_control)
            deceleration_mps2 = drive_for(MEASURE_S, get_control)
            return _ManoeuvreResult(deceleration_mps2, ego)
    raise TakeoverError(
        f"The car reached {3.6 * ego.speed_mps:.0f} km/h in {ACCELERATION_TIMEOUT_S:g} s, and not "
        f"{3.6 * TEST_SPEED_MPS:.0f}. Lower simulation.carla.engine_damping in study.yaml, or choose another map."
    )
