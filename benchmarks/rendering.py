"""Measures the frame rate of the built-in view on the three-lane motorway in dense traffic, in CPU time on one core."""

import argparse
import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pygame

from benchmarks.timers import CpuTimer
from support.motorway import make_motorway_traffic
from takeover.experiment.config.settings import Display, ExperimentSettings
from takeover.experiment.hmi.renderer import HmiRenderer, render_scene
from takeover.experiment.hmi.scene import Scene, extrapolate_scene
from takeover.simulation.builtin.rendering.renderer import Renderer
from takeover.simulation.roads.network import RoadNetwork, with_sight
from takeover.simulation.settings import SimulationSettings, load_map
from takeover.simulation.weather import VisibilitySettings

VEHICLES_PER_KM = 20
WEATHERS = ("clear", "fog", "night", "rain")
DISPLAYS = (
    Display(),
    Display(width_px=1920, height_px=1080),
    Display(width_px=5760, height_px=1080, monitors=3, fov_deg=150),
)


def iter_scenes(network: RoadNetwork, vehicles_per_km: float, frame_count: int) -> Iterator[Scene]:
    for seed in range(frame_count):
        ego, actors = make_motorway_traffic(network, vehicles_per_km, seed)
        yield Scene(0.0, ego, actors, {})


def measure_frames_s(renderer: Renderer, display: Display, scenes: list[Scene]) -> np.ndarray:
    """Return the CPU time of each frame, for all that the render process does for it."""
    hmi = HmiRenderer(ExperimentSettings(display=display), None)
    screen = pygame.Surface(hmi.size)
    durations_s = []
    for scene in [scenes[0], *scenes]:
        with CpuTimer() as timer:
            hmi.draw_frame(screen, scene, render_scene(renderer, hmi.cameras, extrapolate_scene(scene, 0.01)))
        durations_s.append(timer.duration_s)
    return np.array(durations_s[1:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=200)
    frame_count = parser.parse_args().frames
    network = with_sight(load_map("motorway", Path()), SimulationSettings(map="motorway").get_sight())
    renderer = Renderer(network)
    empty_scenes = list(iter_scenes(network, 0, frame_count))
    dense_scenes = list(iter_scenes(network, VEHICLES_PER_KM, frame_count))
    print(f"{np.mean([len(scene.actors) for scene in dense_scenes]):.0f} vehicles")
    for display in DISPLAYS:
        empty_s = np.median(measure_frames_s(renderer, display, empty_scenes))
        for weather in WEATHERS:
            atmosphere = VisibilitySettings(weather=weather).to_atmosphere()
            scenes = [scene._replace(atmosphere=atmosphere) for scene in dense_scenes]
            median_s, slowest_s = np.percentile(measure_frames_s(renderer, display, scenes), [50, 99])
            print(
                f"{display.width_px}x{display.height_px}, {weather}: {math.floor(1 / median_s)} frames/s, "
                f"slowest 1% {math.floor(1 / slowest_s)}; {median_s / empty_s:.2f} times as long as a clear, empty road"
            )


if __name__ == "__main__":
    main()
