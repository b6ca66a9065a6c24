"""Real-time runs on the fake CARLA server that end early."""

import os
import signal

import psutil
import pytest

from support.fake_carla import start_fake_carla
from support.processes import start_cli, wait_until
from support.studies import SMALL_DISPLAY, load_recording, make_study
from takeover import workflows
from takeover.common.errors import TakeoverError
from takeover.recording.markers import AbortMarker, select_markers
from takeover.simulation.world import Control

pytestmark = pytest.mark.carla


@pytest.fixture
def server():
    with start_fake_carla() as fake_carla:
        yield fake_carla


@pytest.fixture
def directory(tmp_path, server):
    return make_study(
        tmp_path,
        only_scenarios=["03_jaywalker", "07_accident"],
        scenarios={"first_tor_s": 10},
        simulation=server.get_settings(timeout_s=5),
        experiment={"display": SMALL_DISPLAY},
    )


def find_bridge(pid):
    [bridge] = [child for child in psutil.Process(pid).children(True) if "bridge_process" in str(child.cmdline())]
    return bridge


def wait_for_driving(directory, run_number):
    wait_until(lambda: len(load_recording(directory, "T01", run_number).ego.times_s) > 30)


def assert_ends_cleanly(run, directory, run_number, message):
    errors = run.communicate(timeout=60)[1]
    assert run.returncode == 1
    assert message in errors
    assert "Traceback" not in errors
    assert workflows.label(directory)["status"].tolist() == ["ok", "aborted"]
    assert select_markers(load_recording(directory, "T01", run_number).markers, AbortMarker)


@pytest.mark.wall_time
def test_hanging_client_is_killed(server):
    with server.open_world(timeout_s=0.3) as world:
        find_bridge(os.getpid()).suspend()
        with pytest.raises(TakeoverError, match="ended unexpectedly"):
            world.step(Control(), {})


@pytest.mark.real_time
def test_finished_trial_survives_each_failure(directory, server):
    """A killed bridge, Ctrl+C and a dead server end three runs of one visit, each resuming the one before."""
    with start_cli("run", directory, "T01", "--virtual") as run:
        wait_until(
            lambda: any(spawn.scenario == "07_accident" for spawn in load_recording(directory, "T01").spawns.values()),
            300,
        )
        find_bridge(run.pid).kill()
        assert_ends_cleanly(run, directory, 1, "ended unexpectedly, with exit code -9")
    state = server.get_state()
    assert state["actors"]
    assert not state["restored"]

    server.call("set_connect_delay", 0.5)  # The client then misses the stalled server's first tick.
    with start_cli("run", directory, "T01", "--virtual") as run:
        wait_for_driving(directory, 2)
        assert sum("hero" in actor["role_name"] for actor in server.get_state()["actors"]) == 1
        os.killpg(run.pid, signal.SIGINT)
        assert_ends_cleanly(run, directory, 2, "The run was stopped")
    assert server.is_restored()

    with start_cli("run", directory, "T01", "--virtual") as run:
        wait_for_driving(directory, 3)
        server.process.kill()
        assert_ends_cleanly(run, directory, 3, "stopped answering")


@pytest.mark.real_time
@pytest.mark.parametrize("stop_signal", [signal.SIGHUP, signal.SIGKILL])
def test_bridge_restores_the_server_after_a_closed_terminal_or_a_kill(directory, server, stop_signal):
    with start_cli("run", directory, "T01", "--virtual") as run:
        wait_for_driving(directory, 1)
        bridge = find_bridge(run.pid)
        shared_memory = [entry.path for entry in bridge.memory_maps() if "/psm_" in entry.path]
        assert not server.is_restored()
        os.killpg(run.pid, stop_signal)
        wait_until(lambda: not bridge.is_running() or bridge.status() == psutil.STATUS_ZOMBIE)
        run.communicate(timeout=60)
    assert server.is_restored()
    assert shared_memory
    assert not any(map(os.path.exists, shared_memory))
    assert bool(select_markers(load_recording(directory, "T01").markers, AbortMarker)) == (stop_signal == signal.SIGHUP)
