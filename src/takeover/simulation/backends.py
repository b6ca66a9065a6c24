"""Opens the back end that a study's settings select."""

from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from takeover.simulation.builtin.world import BuiltinWorld
from takeover.simulation.cameras import CameraSubscription
from takeover.simulation.roads.network import with_sight
from takeover.simulation.settings import SimulationSettings, load_map
from takeover.simulation.world import World


def open_world(
    settings: SimulationSettings, study_directory: Path, subscription: CameraSubscription | None = None
) -> AbstractContextManager[World]:
    """Return a context manager for the world of `settings.simulator`.

    The built-in world ignores `subscription`: `builtin.rendering` draws it from its states.
    """
    if settings.simulator == "builtin":
        network = with_sight(load_map(settings.map, study_directory), settings.get_sight())
        return nullcontext(BuiltinWorld(network, tick_hz=settings.tick_hz))
    from takeover.simulation.carla.connection import open_carla

    return open_carla(settings, study_directory, subscription)
