import numpy as np
import pytest

from support.fake_carla import start_fake_carla
from support.fake_carla.protocol import ObjectLabel
from support.paths import TOWN04_PATH
from takeover.simulation.settings import load_map


@pytest.mark.carla
@pytest.mark.slow
@pytest.mark.real_data
def test_stock_town_obstacles_exclude_parked_cars():
    ground_lanes = [
        lane for lane in load_map(TOWN04_PATH.name, TOWN04_PATH.parent).driving_lanes if lane.heights_m.max() < 0.1
    ]
    lane = max(ground_lanes, key=lambda lane: lane.length_m)
    x_m, y_m, _ = lane.get_pose(50).offset_by(left_m=-40)
    on_lane = [lane.get_pose(50).x_m, -lane.get_pose(50).y_m]
    roadside = [x_m, -y_m]
    midway = np.mean([on_lane, roadside], axis=0).tolist()
    environment = [
        (ObjectLabel.POLES, [0.0, 0.0, 0.0], [*roadside, 1.0], [0.1, 0.2, 1.0]),
        (ObjectLabel.POLES, [*roadside, 0.0], [*midway, 4.0], [25.0, 25.0, 4.0]),  # with an arm over the road
        (ObjectLabel.POLES, [*roadside, 0.0], [*roadside, 20.0], [1.0, 1.0, 0.5]),  # overhead
        (ObjectLabel.GUARD_RAIL, [9000.0, 0.0, 0.0], [*midway, 0.5], [25.0, 25.0, 0.5]),  # one box for a whole bend
        (ObjectLabel.CAR, [*roadside, 0.0], [*roadside, 0.7], [2.3, 0.9, 0.7]),
    ]
    with start_fake_carla("--maps", TOWN04_PATH) as server:
        server.call("set_environment_objects", environment)
        with server.open_world("Town04") as world:
            assert server.get_state()["map"] == "Town04_Opt"
        assert server.is_restored()
    expected = [[x_m, y_m, 1, 0, 0.1, 0.2], [x_m, y_m, 1, 0, 0.2, 0.2]]
    np.testing.assert_allclose(world.network.obstacles.rows[:, :6], expected, atol=1e-3)
    assert world.network.sight.ahead_m == 500
