import socket

import pytest

from support.fake_carla import start_fake_carla
from takeover.common.errors import TakeoverError
from takeover.simulation.carla import versions
from takeover.simulation.settings import CarlaSettings


@pytest.mark.parametrize(
    ("server_version", "settings", "expected"),
    [
        ("0.9.16", {}, "0.9.16"),
        ("0.9.15-2-gb23c01ae4-dirty", {}, "0.9.15"),
        ("294096e", {}, "0.9.16"),
        ("294096eb1-dirty", {}, "0.9.16"),
        ("abc1234", {"version": "0.9.15"}, "0.9.15"),
        ("abc1234", {"python": "python3"}, None),
    ],
)
def test_choose_release(server_version, settings, expected):
    assert versions.choose_release(CarlaSettings(**settings), server_version) == expected


@pytest.mark.parametrize(
    ("server_version", "settings", "message"),
    [
        ("0.9.14", {}, "Start CARLA 0.9.15 or 0.9.16"),
        ("0.10.0", {"python": "python3"}, "Start CARLA 0.9.15 or 0.9.16"),
        ("abc1234", {}, "set simulation.carla.version"),
        ("0.9.16", {"version": "0.9.15"}, "version in study.yaml is 0.9.15"),
    ],
)
def test_choose_release_rejects(server_version, settings, message):
    with pytest.raises(TakeoverError, match=message):
        versions.choose_release(CarlaSettings(**settings), server_version)


@pytest.mark.parametrize("reply", [b"", b"HTTP/1.1 400 Bad Request\r\n\r\n", b"\xc1"])
def test_request_server_version_rejects_another_protocol(reply):
    client, server = socket.socketpair()
    with client, server, pytest.raises(OSError, match="not CARLA"):
        server.sendall(reply)
        server.shutdown(socket.SHUT_WR)
        versions.request_server_version(client)


@pytest.mark.carla
@pytest.mark.slow
def test_client_is_installed_once_for_a_hash_version(tmp_path, monkeypatch, capfd):
    with start_fake_carla("--version", "294096eb1-dirty") as server:
        monkeypatch.setattr(versions, "user_cache_path", lambda *arguments, **options: tmp_path)
        (tmp_path / "carla-0.9.16" / "bin").mkdir(parents=True)  # as an interrupted installation leaves it
        for _ in range(2):
            with server.open_world() as world:
                assert world.name == "CARLA 0.9.16"
    errors = capfd.readouterr().err
    assert errors.count("Installing the CARLA 0.9.16 client") == errors.count("+ carla==0.9.16") == 1


def test_failed_installation_names_the_setting_for_offline_rigs(tmp_path, monkeypatch):
    monkeypatch.setattr(versions, "user_cache_path", lambda *arguments, **options: tmp_path)
    monkeypatch.setenv("UV_OFFLINE", "1")
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "empty"))
    with pytest.raises(TakeoverError, match=r"simulation\.carla\.python"):
        versions.install_client("0.9.16")
