"""The simulator checks of `takeover check`: hazard placement, and a CARLA server's frame rate and vehicle response."""

import time
from collections.abc import Iterator

from takeover.common.errors import TakeoverError
from takeover.experiment.config.session_config import SessionConfig
from takeover.experiment.design.schedule import schedule_drives
from takeover.experiment.design.visibility import describe_sight_confounds
from takeover.experiment.hmi.renderer import get_display_cameras
from takeover.experiment.rig.check_result import CheckResult
from takeover.experiment.session.control_arbiter import STEERING_RATIO
from takeover.experiment.visit.enrollment import find_free_indices
from takeover.experiment.visit.visit import plan_drives, require_placed
from takeover.simulation.backends import open_world
from takeover.simulation.cameras import CameraSubscription, create_frame_buffer, select_server_cameras
from takeover.simulation.carla.blueprints import CANDIDATES
from takeover.simulation.carla.world import CarlaWorld
from takeover.simulation.controllers import FULL_BRAKE_MPS2
from takeover.simulation.settings import CARLA_TICK_HZ, SimulationSettings, is_opendrive_map
from takeover.simulation.vehicle_response import TEST_BRAKE, VehicleResponse, measure_vehicle_response
from takeover.simulation.world import DEFAULT_TICK_HZ

FRAME_RATE_HEADROOM = 1.15  # for the other actors and the session loop, which the test drive lacks
TARGET_COAST_DOWN_MPS2 = 0.5
MAX_COAST_DOWN_MPS2 = 1.0  # With more, a car that only coasts can stop before the hazard.
GAIN_TOLERANCE = 0.15
MIN_RESPONSE = 1e-3  # prevents division by zero


def check_simulator(config: SessionConfig) -> Iterator[CheckResult]:
    """Open the simulator, plan the next participant's drives, and on CARLA measure the server."""
    settings = config.simulation
    cameras = select_server_cameras(get_display_cameras(config.experiment.display), settings)
    delivered_slots: list[int] = []
    subscription = CameraSubscription(cameras, create_frame_buffer(cameras), delivered_slots.append)
    try:
        with subscription.buffer, open_world(settings, config.study.directory, subscription) as world:
            design_index = find_free_indices(config.study, synthetic=False)[0]
            planned = plan_drives(config, schedule_drives(config, design_index), world, design_index)
            require_placed(config, planned)
            yield CheckResult("simulator", "ok", f"{world.name}: every scenario has a site on {settings.map}")
            for message in describe_sight_confounds(config, (course for _, course in planned)):
                yield CheckResult("sight", "FAIL", message)
            if isinstance(world, CarlaWorld):
                yield from _check_server(world, settings, len(cameras), delivered_slots)
    except TakeoverError as error:
        yield CheckResult("simulator", "FAIL", str(error))


def _check_server(
    world: CarlaWorld, settings: SimulationSettings, camera_count: int, delivered_slots: list[int]
) -> Iterator[CheckResult]:
    """`delivered_slots` grows by one entry per camera frame, which gives the frame rate during the test drive."""
    yield _check_blueprints(world)
    if is_opendrive_map(settings.map):
        yield CheckResult(
            "map", "note", "CARLA builds it without lane markings or scenery. For participants, set `map: Town04`."
        )
    delivered_slots.clear()
    started_s = time.perf_counter()
    response = measure_vehicle_response(world)
    yield check_frame_rate(len(delivered_slots) / (time.perf_counter() - started_s), camera_count, settings)
    yield from _check_vehicle_response(response, settings)


def check_frame_rate(rate_hz: float, camera_count: int, settings: SimulationSettings) -> CheckResult:
    """Compare the measured `rate_hz` with the tick rate, and name the setting to change if it is too low."""
    detail = f"{rate_hz:.0f} frames a second with {camera_count} camera(s), for a tick of {settings.tick_hz} Hz"
    if rate_hz >= FRAME_RATE_HEADROOM * settings.tick_hz:
        if settings.tick_hz < DEFAULT_TICK_HZ <= rate_hz / FRAME_RATE_HEADROOM:
            detail += f". `simulation.tick_hz: {DEFAULT_TICK_HZ}` would hold too, and look smoother."
        return CheckResult("frame rate", "ok", detail)
    if settings.tick_hz > CARLA_TICK_HZ <= rate_hz / FRAME_RATE_HEADROOM:
        fix = f"Set `simulation.tick_hz: {CARLA_TICK_HZ}`."
    elif settings.carla.mirrors == "server":
        fix = "Set `simulation.carla.mirrors: builtin`."
    elif camera_count > 1:
        fix = "Each monitor is a camera: set `experiment.display.monitors: 1`, or use a faster GPU."
    else:
        fix = "Start CARLA with -RenderOffScreen -quality-level=Low, or use a faster GPU."
    return CheckResult(
        "frame rate", "FAIL", f"{detail}, which needs {FRAME_RATE_HEADROOM * settings.tick_hz:.0f}. {fix}"
    )


def _check_vehicle_response(response: VehicleResponse, settings: SimulationSettings) -> Iterator[CheckResult]:
    carla = settings.carla
    detail = f"{response.coast_down_mps2:.2f} m/s2 from 50 km/h"
    if response.coast_down_mps2 <= MAX_COAST_DOWN_MPS2:
        yield CheckResult("coast-down", "ok", detail)
    else:
        damping = carla.engine_damping * TARGET_COAST_DOWN_MPS2 / response.coast_down_mps2
        yield CheckResult(
            "coast-down", "FAIL", f"{detail} is braking. Set `simulation.carla.engine_damping: {damping:.2f}`."
        )
    expected_mps2 = TEST_BRAKE * FULL_BRAKE_MPS2
    detail = f"{response.braking_mps2:.1f} m/s2 at half pedal, for {expected_mps2:g} expected"
    yield _check_gain("braking", detail, response.braking_mps2 / expected_mps2, "brake_gain", carla.brake_gain)
    ratio = STEERING_RATIO / max(response.steering_response, MIN_RESPONSE)
    detail = f"a ratio of {ratio:.1f} at 50 km/h, for {STEERING_RATIO:g} expected"
    yield _check_gain("steering", detail, response.steering_response, "steering_gain", carla.steering_gain)


def _check_gain(part: str, detail: str, response: float, setting: str, gain: float) -> CheckResult:
    """`response` is the measured effect as a fraction of the expected one. `gain` is the value of `setting`."""
    if abs(response - 1) <= GAIN_TOLERANCE:
        return CheckResult(part, "ok", detail)
    return CheckResult(
        part, "FAIL", f"{detail}. Set `simulation.carla.{setting}: {gain / max(response, MIN_RESPONSE):.2f}`."
    )


def _check_blueprints(world: CarlaWorld) -> CheckResult:
    library = world.library
    selected_ids = ", ".join(geometry.blueprint_id.split(".", 1)[1] for geometry in library.geometries.values())
    missing_ids = sorted({ids[0] for ids in CANDIDATES.values()} - library.attributes.keys())
    if missing_ids:
        return CheckResult("blueprints", "note", f"the server lacks {', '.join(missing_ids)}. It uses {selected_ids}")
    return CheckResult("blueprints", "ok", selected_ids)
