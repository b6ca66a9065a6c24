"""Renders every model once before a drive, since a cold server stalls for seconds to compile each new shader."""

import statistics
import time

from takeover.common.errors import TakeoverError
from takeover.simulation.carla.sensors import CameraRig
from takeover.simulation.carla.world import CarlaWorld
from takeover.simulation.world import Control, State, get_first_state

STEADY_TICK_COUNT = 10
MAX_TICK_COUNT = 300
# A tick stalled if it took longer than STALL_FACTOR times the median, plus STALL_MARGIN_S.
STALL_FACTOR = 2
STALL_MARGIN_S = 0.1
MODEL_SPACING_M = 8.0
MODEL_LATERAL_OFFSET_M = 3.0
BRAKING = Control(brake=1.0)


def warm_up_cameras(world: CarlaWorld, cameras: CameraRig) -> None:
    """Tick on the road, with every kind of actor in view, until images arrive steadily. A slow server passes too."""
    ego = get_first_state(world.network)
    world.place_ego(ego)
    kinds = [kind for kind in world.library.geometries if kind != "ego"]
    for index, kind in enumerate(kinds, 1):
        pose = ego.pose.offset_by((1 + index) * MODEL_SPACING_M, MODEL_LATERAL_OFFSET_M * (-1) ** index)
        world.spawn(-index, world.bodies[kind], State(*pose, z_m=ego.z_m))
    durations_s: list[float] = []  # of the ticks since the first image
    for _ in range(MAX_TICK_COUNT):
        started_s = time.monotonic()
        world.step(BRAKING, {})
        if cameras.delivered_frame < 0:
            time.sleep(world.tick_s)  # listen() returns before its stream is connected
            continue
        durations_s.append(time.monotonic() - started_s)
        if _is_steady(durations_s[-STEADY_TICK_COUNT:]):
            break
    if not durations_s:
        raise TakeoverError(
            f"The CARLA server sent no camera image in {MAX_TICK_COUNT} ticks. Start it without -nullrhi, and open "
            "its port + 1 in any firewall."
        )
    for index in range(1, len(kinds) + 1):
        world.remove(-index)
    world.step(BRAKING, {})


def _is_steady(durations_s: list[float]) -> bool:
    stall_threshold_s = STALL_FACTOR * statistics.median(durations_s) + STALL_MARGIN_S
    return len(durations_s) == STEADY_TICK_COUNT and max(durations_s) < stall_threshold_s
