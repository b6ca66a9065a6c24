import pytest

from takeover import workflows
from takeover.common.errors import TakeoverError
from takeover.workflows.context import open_study


def test_init_for_carla_writes_its_defaults(tmp_path):
    workflows.init(tmp_path, simulator="carla")
    simulation = open_study(tmp_path).session_config.simulation
    assert (simulation.simulator, simulation.map, simulation.tick_hz) == ("carla", "Town04", 20)
    assert simulation.carla.mirrors == "builtin"


def test_misspelled_simulator_gets_a_suggestion(tmp_path):
    with pytest.raises(TakeoverError, match="Did you mean 'carla'"):
        workflows.init(tmp_path, simulator="Karla")


def test_switching_to_carla_selects_its_tick_rate(tmp_path):
    workflows.init(tmp_path)
    assert [open_study(tmp_path, name).session_config.simulation.tick_hz for name in (None, "carla")] == [30, 20]
