"""Finds a server's release, and a Python that has the matching client. A mismatched client aborts its process."""

import logging
import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import msgpack
from filelock import FileLock
from platformdirs import user_cache_path
from uv import find_uv_bin

from takeover.common.errors import TakeoverError
from takeover.simulation.settings import CarlaSettings

logger = logging.getLogger(__name__)

PYTHONS_BY_RELEASE = {"0.9.15": ">=3.8,<3.11", "0.9.16": ">=3.10,<3.13"}  # that have a `carla` wheel
RELEASES_BY_COMMIT = {"294096e": "0.9.16"}  # some builds report a commit hash as their version


def request_server_version(connection: socket.socket) -> str:
    """Call `version` over msgpack-RPC, which is the same in every release. Raises OSError if no CARLA answers."""
    connection.sendall(msgpack.packb([0, 0, "version", [[False]]]))
    with connection.makefile("rb", buffering=0) as stream:
        try:
            reply = next(msgpack.Unpacker(stream), None)
        except ValueError:
            reply = None
    match reply:
        case [1, 0, None, [[1, str(version)]]]:
            return version
    raise ConnectionError("not CARLA's protocol")


def parse_release(version: str) -> str | None:
    """Return the release in a server's `version`, or None for an unknown commit hash."""
    if match := re.match(r"\d+\.\d+\.\d+", version):
        return match[0]
    return RELEASES_BY_COMMIT.get(version[:7])


def choose_release(settings: CarlaSettings, server_version: str) -> str | None:
    """Return the server's release. None is a source build, whose client `settings.python` has."""
    reported_release = parse_release(server_version)
    prefix = f"The CARLA server at {settings.address} is version {server_version}"
    releases = " or ".join(PYTHONS_BY_RELEASE)
    if reported_release is not None and reported_release not in PYTHONS_BY_RELEASE:
        raise TakeoverError(f"{prefix}. Start CARLA {releases} instead.")
    if reported_release and settings.version and reported_release != settings.version:
        raise TakeoverError(f"{prefix}, but simulation.carla.version in study.yaml is {settings.version}. Remove it.")
    if not (reported_release or settings.version or settings.python):
        raise TakeoverError(
            f"{prefix}, which names no release. In study.yaml, set simulation.carla.version to {releases}, "
            "or simulation.carla.python to a Python that has this build's client."
        )
    return reported_release or settings.version


def find_client_python(settings: CarlaSettings, release: str | None, study_directory: Path) -> Path:
    """Return the interpreter that `settings.python` names, or else one with the client for `release`."""
    if settings.python is None:
        assert release is not None
        return install_client(release)
    path = study_directory / Path(settings.python).expanduser()
    python = shutil.which(path) or shutil.which(settings.python)
    if python is None:
        raise TakeoverError(f"{path} is not a program. Correct simulation.carla.python in study.yaml.")
    return Path(python)


def install_client(release: str) -> Path:
    """Return the Python of this user's environment for `carla==release`. The first call builds it with uv."""
    environment = user_cache_path("takeover-lab", appauthor=False) / f"carla-{release}"
    python = environment / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
    complete_marker = environment / "complete"
    environment.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{environment}.lock"):
        if complete_marker.exists() and python.exists():
            return python
        print(f"Installing the CARLA {release} client in {environment}. This is needed once.", file=sys.stderr)
        logger.info("Installing the CARLA %s client in %s", release, environment)
        shutil.rmtree(environment, ignore_errors=True)
        for arguments in (
            ["venv", "--no-project", "--python", PYTHONS_BY_RELEASE[release], str(environment)],
            ["pip", "install", "--python", str(python), f"carla=={release}"],
        ):
            if subprocess.run([find_uv_bin(), *arguments], stdin=subprocess.DEVNULL).returncode:
                raise TakeoverError(
                    f"uv could not install the CARLA {release} client: see its message above. It needs the internet, "
                    f"and Linux or Windows on x86-64. Offline, install carla=={release} under Python 3.10, and set "
                    "simulation.carla.python in study.yaml to that Python."
                )
        complete_marker.touch()
    return python
