"""A fake CARLA server, which speaks the wire protocol of 0.9.15 or 0.9.16 to the official client.

It is built from what the client sends and accepts and from CARLA's source and issues, not from a real server.
"""

import socket
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache

import msgpack
import pytest

from support.fake_carla.protocol import RELEASES
from support.paths import REPOSITORY_ROOT, TOWN04_PATH
from takeover.common.errors import TakeoverError
from takeover.simulation.backends import open_world
from takeover.simulation.carla.versions import install_client
from takeover.simulation.settings import SimulationSettings

__all__ = ["RELEASES", "FakeCarla", "require_client", "start_fake_carla"]

CONTROL_TIMEOUT_S = 10


@dataclass
class FakeCarla:
    """A running fake server."""

    process: subprocess.Popen
    port: int

    def get_settings(self, map_name="town", **carla):
        """Return the `simulation` section of a study on this server."""
        return {"simulator": "carla", "map": map_name, "carla": {"port": self.port, "timeout_s": 20, **carla}}

    def open_world(self, map_name="town", subscription=None, sight_m=None, **carla):
        settings = SimulationSettings(**self.get_settings(map_name, **carla), sight_m=sight_m)
        return open_world(settings, TOWN04_PATH.parent, subscription)

    def call(self, method, *arguments):
        """Call `Server.fake_METHOD`, one of the procedures that a real server lacks."""
        with socket.create_connection(("127.0.0.1", self.port), CONTROL_TIMEOUT_S) as connection:
            connection.sendall(msgpack.packb([0, 0, f"fake_{method}", [[False], *arguments]]))
            *_, [[_, result]] = next(msgpack.Unpacker(connection.makefile("rb", buffering=0), strict_map_key=False))
            return result

    def get_state(self):
        return self.call("get_state")

    def is_restored(self):
        """Return whether the server has its initial settings, and no actors."""
        state = self.get_state()
        return state["restored"] and not state["actors"]


@cache
def _try_install_client(release):
    try:
        return install_client(release)
    except TakeoverError:
        return None


def require_client(release="0.9.16"):
    """Return the Python that has this release's client, or skip the test."""
    return _try_install_client(release) or pytest.skip(f"uv cannot install the CARLA {release} client")


@contextmanager
def start_fake_carla(*options, release="0.9.16"):
    """Yield a `FakeCarla` on loopback. `options` are those of `python -m support.fake_carla`."""
    require_client(release)
    command = [sys.executable, "-m", "support.fake_carla", "--release", release, *map(str, options)]
    with subprocess.Popen(command, cwd=REPOSITORY_ROOT, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield FakeCarla(process, int(process.stdout.readline()))
        finally:
            process.kill()
