import logging
import socket
import sys

import pytest

from support.fake_carla import require_client, start_fake_carla
from takeover.common.errors import TakeoverError
from takeover.simulation.carla import versions
from takeover.simulation.world import Control

pytestmark = [pytest.mark.carla, pytest.mark.slow]


@pytest.fixture(scope="module")
def server():
    with start_fake_carla() as fake_carla:
        yield fake_carla


def test_configured_interpreter_is_used(server, monkeypatch):
    python = str(require_client("0.9.16"))
    monkeypatch.setattr(versions, "install_client", None)
    with server.open_world(python=python) as world:
        assert world.step(Control(), {}).failures == ()


def test_interpreter_with_another_release_is_rejected(server):
    python = str(require_client("0.9.15"))
    with pytest.raises(TakeoverError, match=r"has the CARLA 0\.9\.15 client"), server.open_world(python=python):
        pass


@pytest.mark.parametrize(
    ("python", "message"),
    [(sys.executable, "No module named 'carla'"), ("missing/python", "is not a program")],
    ids=["no_client", "missing"],
)
def test_unusable_interpreter_is_rejected(server, python, message):
    with pytest.raises(TakeoverError, match=message), server.open_world(python=python):
        pass


def test_bridge_output_is_logged(server, caplog):
    with (
        caplog.at_level(logging.INFO, "takeover"),
        pytest.raises(TakeoverError),
        server.open_world(python=sys.executable),
    ):
        pass
    assert "CARLA bridge: ModuleNotFoundError: No module named 'carla'" in caplog.messages


def test_missing_server_is_reported(server):
    with socket.socket() as unused_socket:
        unused_socket.bind(("127.0.0.1", 0))
        _, port = unused_socket.getsockname()
        with pytest.raises(TakeoverError, match="No CARLA server answers"), server.open_world(port=port):
            pass


def test_missing_map_is_reported(server):
    with pytest.raises(TakeoverError, match="has no map Town99"), server.open_world("Town99"):
        pass


def test_server_in_use_is_reported(server):
    with server.open_world(), pytest.raises(TakeoverError, match="Another takeover command"), server.open_world():
        pass
