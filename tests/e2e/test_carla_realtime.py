"""A real-time run of the default study on the fake CARLA server."""

import json

import numpy as np
import pytest

from support.fake_carla import start_fake_carla
from support.paths import DATA_DIRECTORY, TOWN04_PATH
from support.processes import run_cli, start_cli
from support.studies import load_recording, make_study
from takeover import workflows

pytestmark = [pytest.mark.carla, pytest.mark.wall_time]


@pytest.mark.real_data
def test_default_study_keeps_real_time_at_a_real_cameras_cost(tmp_path):
    """Town04, the default display and tick, a cold server, and a real wrist's PPG over LSL."""
    source = DATA_DIRECTORY / "wrist_ppg_rest" / "s002.npz"
    with start_fake_carla("--maps", TOWN04_PATH, "--render-cost", "--shader-stall-s", 4) as server:
        make_study(
            tmp_path,
            only_scenarios=["04_bus_stop"],
            simulation=server.get_settings("Town04", timeout_s=3),
            recording={"streams": [{"name": "Watch", "role": "ppg"}], "connect_timeout_s": 60},
            scenarios={"gap_s": [45, 46]},
        )
        with start_cli("replay", source, "--column", "rest_wrist_ppg", "--rate", 102.5, "--name", "Watch"):
            result = run_cli("run", tmp_path, "T01", "--virtual")
        assert result.returncode == 0, result.stderr
        assert server.is_restored()
    [row] = workflows.label(tmp_path).itertuples()
    ground_truth = json.loads((tmp_path / "truth" / "T01.json").read_text())["trials"][0]
    assert (row.status, row.excluded) == ("ok", False)
    assert row.real_time_ratio == pytest.approx(1, abs=0.02)
    assert row.tot_s == pytest.approx(ground_truth["tot_s"], abs=0.005)
    assert row.hr_bpm == pytest.approx(66, abs=5)  # this wrist's ECG gives 62 to 68
    assert np.median(np.diff(load_recording(tmp_path, "T01").streams["takeover.video.view"].times_s)) < 0.06
    assert f"<td>{row.hr_bpm:.0f}</td>" in workflows.report(tmp_path).read_text(encoding="utf-8")
