"""What `takeover check` measures and advises on the fake CARLA server."""

import re

import pytest

from support.fake_carla import start_fake_carla
from support.studies import SMALL_DISPLAY, make_study
from takeover.experiment.rig.simulator_check import check_frame_rate, check_simulator
from takeover.simulation.settings import SimulationSettings
from takeover.workflows.context import open_study


def run_check(directory, server, **carla):
    make_study(
        directory,
        only_scenarios=["03_jaywalker"],
        simulation=server.get_settings(**carla),
        experiment={"display": SMALL_DISPLAY},
    )
    return {name: (status, detail) for name, status, detail in check_simulator(open_study(directory).session_config)}


@pytest.mark.parametrize(
    ("rate_hz", "camera_count", "settings", "status", "advice"),
    [
        (30, 1, {}, "ok", "for a tick of 20 Hz$"),
        (60, 1, {}, "ok", "tick_hz: 30"),
        (30, 1, {"tick_hz": 30}, "FAIL", "tick_hz: 20"),
        (13, 4, {"carla": {"mirrors": "server"}}, "FAIL", "mirrors: builtin"),
        (15, 3, {}, "FAIL", "monitors: 1"),
        (15, 1, {}, "FAIL", "quality-level=Low"),
    ],
)
def test_check_frame_rate_names_the_setting_to_change(rate_hz, camera_count, settings, status, advice):
    result = check_frame_rate(rate_hz, camera_count, SimulationSettings(simulator="carla", **settings))
    assert result[1] == status
    assert re.search(advice, result[2])


@pytest.mark.carla
@pytest.mark.slow
def test_advice_corrects_an_unknown_car(tmp_path):
    names = ("coast-down", "braking", "steering")
    with start_fake_carla() as server:
        server.call("set_vehicle_spec", {"brakes_mps2": 5.0, "wheelbase_m": 4.2})
        server.call("remove_blueprints", ["vehicle.lincoln.mkz_2020"])
        before = run_check(tmp_path / "before", server, engine_damping=0.6)
        assert [before[name][0] for name in names] == ["FAIL"] * 3
        assert "lacks static.prop.busstop, vehicle.lincoln.mkz_2020" in before["blueprints"][1]
        assert "Town04" in before["map"][1]
        advice = dict(re.search(r"carla\.(\w+): ([\d.]+)`", before[name][1]).groups() for name in names)
        after = run_check(tmp_path / "after", server, **{key: float(value) for key, value in advice.items()})
        assert [after[name][0] for name in names] == ["ok"] * 3, after


@pytest.mark.carla
@pytest.mark.slow
def test_missing_blueprint_is_reported(tmp_path):
    with start_fake_carla() as server:
        server.call("remove_blueprints", ["static.prop.constructioncone"])
        assert "no usable cone" in run_check(tmp_path, server)["simulator"][1]


@pytest.mark.carla
@pytest.mark.wall_time
def test_check_measures_the_frame_rate(tmp_path):
    with start_fake_carla("--render-cost") as server:
        status, detail = run_check(tmp_path, server)["frame rate"]
    assert status == "ok"
    assert 23 <= int(detail.split()[0]) <= 30
