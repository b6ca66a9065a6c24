import pytest

from takeover.simulation.builtin.world import BuiltinWorld
from takeover.simulation.settings import load_map
from takeover.simulation.vehicle_response import measure_vehicle_response


@pytest.mark.slow
@pytest.mark.parametrize("tick_hz", [20, 30])
def test_measure_vehicle_response_finds_the_built_in_cars_constants(tmp_path, tick_hz):
    response = measure_vehicle_response(BuiltinWorld(load_map("town", tmp_path), tick_hz=tick_hz))
    assert response.coast_down_mps2 == pytest.approx(0.15 + 0.0004 * 13.6**2, abs=0.01)
    assert response.braking_mps2 == pytest.approx(8.5 / 2, abs=0.05)
    assert response.steering_response == pytest.approx((2.85 + 0.37) / (2.8 + 0.37), abs=0.01)
