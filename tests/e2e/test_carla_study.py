"""A virtual study on the fake CARLA server, compared with the same study in the built-in world."""

import numpy as np
import pandas as pd
import pytest

from support.fake_carla import start_fake_carla
from support.paths import TOWN04_PATH
from support.studies import load_recording, make_study
from takeover import workflows
from takeover.recording.markers import DriveStartMarker, select_markers

pytestmark = [pytest.mark.carla, pytest.mark.slow]


@pytest.mark.real_data
def test_virtual_session_on_carla_matches_the_builtin_world(tmp_path):
    scenarios = ["02_red_light", "03_jaywalker", "07_accident"]
    experiment = {"protocol": [{"step": "practice", "duration_s": 40}, {"step": "drive", "scenarios": scenarios}]}
    with start_fake_carla("--maps", TOWN04_PATH) as server:
        directories = [
            make_study(tmp_path / "carla", simulation=server.get_settings("Town04"), experiment=experiment),
            make_study(tmp_path / "builtin", TOWN04_PATH, experiment=experiment),
        ]
        for directory in directories:
            workflows.simulate(directory, 1)
    on_carla, builtin = (workflows.label(directory) for directory in directories)
    pd.testing.assert_series_equal(on_carla.dtypes, builtin.dtypes)
    columns = ["scenario", "status", "takeover_by", "action", "collision"]
    pd.testing.assert_frame_equal(on_carla[columns], builtin[columns])
    np.testing.assert_allclose(on_carla["tot_s"], builtin["tot_s"], atol=0.005)
    assert (on_carla["min_act_s"] - builtin["min_act_s"]).abs().median() < 0.5
    [drive_start, *_] = select_markers(load_recording(directories[0], "V01").markers, DriveStartMarker)
    assert drive_start.simulator == "CARLA 0.9.16"
    for directory in directories:
        ego = load_recording(directory, "V01").ego
        speed_mps = ego["vx_mps"] * np.cos(ego["heading_rad"]) + ego["vy_mps"] * np.sin(ego["heading_rad"])
        assert np.corrcoef(ego["steer_rad"] * speed_mps, ego["yaw_rate_radps"])[0, 1] > 0.9
        assert np.corrcoef(np.gradient(speed_mps), ego["accel_mps2"])[0, 1] > 0.3
        assert np.median(speed_mps) > 8
