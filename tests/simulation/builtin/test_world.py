import math

import pytest

from support.paths import DATA_DIRECTORY
from takeover.simulation.builtin.scenery import create_scenery
from takeover.simulation.builtin.world import BuiltinWorld
from takeover.simulation.settings import load_map
from takeover.simulation.world import CAR, SCENERY_ID, Control, State


def test_building_stops_the_ego():
    world = BuiltinWorld(load_map("town", DATA_DIRECTORY))
    building = create_scenery(world.network).buildings[0]
    world.place_ego(State(*building.pose.offset_by(0, building.width_m / 2 + 8, -math.pi / 2)))
    snapshots = [world.step(Control(throttle=0.5), {}) for _ in range(200)]
    assert {snapshot.contacts for snapshot in snapshots} == {(), (SCENERY_ID,)}
    assert building.pose.locate_point(*snapshots[-1].ego[:2])[1] == pytest.approx(
        building.width_m / 2 + CAR.length_m / 2, abs=0.3
    )
