"""Measures what the CARLA bridge adds to a tick and to a 1920x1080 frame, on the fake server. Linux only."""

import argparse
import json
import math
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.timers import CpuTimer
from support.fake_carla import RELEASES, start_fake_carla
from takeover.simulation.backends import open_world
from takeover.simulation.cameras import (
    CameraSubscription,
    create_driver_cameras,
    create_frame_buffer,
    select_server_cameras,
)
from takeover.simulation.carla import bridge
from takeover.simulation.settings import SimulationSettings
from takeover.simulation.world import Control, State

DEFAULT_ACTOR_COUNT = 10  # more than a trial in a town moves at once
# The bridge, which also records when the client library delivers each image. time.monotonic is system-wide.
INSTRUMENTED_BRIDGE = """
import json, runpy, time
module = runpy.run_path({script!r})
listen = module["ClientCalls"]._listen
arrival_times_s = {{}}
def listen_with_timestamps(self, sensor_id, callback):
    def handle(data):
        arrival_times_s[data.frame] = time.monotonic()
        callback(data)
    listen(self, sensor_id, handle)
module["ClientCalls"]._listen = listen_with_timestamps
module["main"]()
with open({output!r}, "w") as file:
    json.dump(arrival_times_s, file)
"""


def print_percentiles(name: str, durations_s: list[float]) -> None:
    median_ms, p99_ms = 1000 * np.percentile(durations_s, [50, 99])
    print(f"{name}: median {median_ms:.2f} ms, 99th percentile {p99_ms:.2f} ms (n = {len(durations_s)})")


def measure_bridge(settings: SimulationSettings, directory: Path, tick_count: int, actor_count: int) -> None:
    """Ticks are paced as in a session, so each one wakes idle processes."""
    arrivals_path = directory / "arrivals.json"
    script = directory / "instrumented_bridge.py"
    script.write_text(INSTRUMENTED_BRIDGE.format(script=str(bridge.SCRIPT), output=str(arrivals_path)))
    bridge.SCRIPT = script
    tick_overheads_s = []
    step_durations_s = []
    call = bridge.Bridge.call

    def timed_call(self: bridge.Bridge, method: str, *arguments: Any) -> Any:
        started_s = time.monotonic()
        result = call(self, method, *arguments)
        if method == "step":
            tick_overheads_s.append(time.monotonic() - started_s - result[-1])
        return result

    bridge.Bridge.call = timed_call
    cameras = select_server_cameras(create_driver_cameras(1920, 1080, math.radians(85)), settings)
    delivery_times_s = {}
    buffer = create_frame_buffer(cameras)

    def record_delivery(slot: int) -> None:
        now_s = time.monotonic()
        frame = buffer.get_images(slot)[0][0, 0] & 0xFFFFFF  # The fake server writes it into the first pixel.
        delivery_times_s[str(frame)] = now_s

    with buffer, open_world(settings, directory, CameraSubscription(cameras, buffer, record_delivery)) as world:
        world.place_ego(State(100.0, -1.75, 0.0))
        for actor_id in range(1, actor_count + 1):
            world.spawn(actor_id, world.bodies["car"], State(100.0 + 8 * actor_id, 1.75, 0.0))
        world.step(Control(), {})
        tick_overheads_s.clear()
        delivery_times_s.clear()
        started_s = time.monotonic()
        for tick in range(tick_count):
            time.sleep(max(started_s + (tick + 1) * world.tick_s - time.monotonic(), 0.0))
            moves = {
                actor_id: State(100.0 + 8 * actor_id + 0.01 * tick, 1.75, 0.0) for actor_id in range(1, actor_count + 1)
            }
            with CpuTimer(time.thread_time) as timer:
                world.step(Control(brake=1.0), moves)
            step_durations_s.append(timer.duration_s)
    arrival_times_s = json.loads(arrivals_path.read_text())
    print_percentiles("A tick's request, less the client's wait for the server", tick_overheads_s)
    print_percentiles("A tick's CPU time in the simulation process", step_durations_s)
    frame_latencies_s = [time_s - arrival_times_s[frame] for frame, time_s in delivery_times_s.items()]
    print_percentiles("A frame, from the client's callback to the subscriber's", frame_latencies_s)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--release", choices=RELEASES, default=RELEASES[-1])
    parser.add_argument("--ticks", type=int, default=1200)
    parser.add_argument("--actors", type=int, default=DEFAULT_ACTOR_COUNT)
    options = parser.parse_args()
    with (
        start_fake_carla("--render-cost", release=options.release) as server,
        tempfile.TemporaryDirectory() as directory,
    ):
        measure_bridge(SimulationSettings(**server.get_settings()), Path(directory), options.ticks, options.actors)
