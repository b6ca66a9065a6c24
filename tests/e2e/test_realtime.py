"""Whole runs in real time, with all their processes. benchmarks/timing.py measures their precision."""

import json
import subprocess
import sys

import numpy as np
import pylsl
import pytest
import pyxdf

from support.injected_run import read_press_times_s
from support.paths import DATA_DIRECTORY, TOWN04_PATH
from support.processes import run_cli, start_cli
from support.studies import SMALL_DISPLAY, load_recording, make_study
from takeover import workflows
from takeover.experiment.rig.rig_config import update_rig
from takeover.recording.markers import PauseMarker, ResumeMarker, TakeoverMarker, TorDueMarker, select_markers

AUDIO_LAG_S = 0.25

pytestmark = pytest.mark.real_time


def test_lsl_is_confined_to_this_test_run(lsl_session):
    outlet = pylsl.StreamOutlet(pylsl.StreamInfo("probe", source_id="probe"))
    assert outlet.get_info().session_id() == lsl_session


@pytest.mark.real_data
def test_real_wrist_ppg_over_lsl_reaches_report(tmp_path):
    source_path = DATA_DIRECTORY / "wrist_ppg_rest" / "s002.npz"
    make_study(
        tmp_path,
        TOWN04_PATH,
        ["04_bus_stop"],
        recording={"streams": [{"name": "Watch", "role": "ppg"}], "connect_timeout_s": 60},
        scenarios={"gap_s": [45, 46]},
        experiment={"display": SMALL_DISPLAY},
    )
    with start_cli("replay", source_path, "--column", "rest_wrist_ppg", "--rate", 102.5, "--name", "Watch"):
        result = run_cli("run", tmp_path, "T01", "--virtual")
    assert result.returncode == 0, result.stderr

    xdf_streams, _ = pyxdf.load_xdf(tmp_path / "raw/T01/run-001/recording.xdf")
    streams = {stream["info"]["name"][0]: stream for stream in xdf_streams}
    sent = np.load(source_path)["rest_wrist_ppg"]
    recorded = streams["Watch"]["time_series"][:, 0]
    [start_index] = np.flatnonzero((np.lib.stride_tricks.sliding_window_view(sent, 50) == recorded[:50]).all(axis=1))
    np.testing.assert_array_equal(recorded, sent[start_index : start_index + len(recorded)])
    watch_times_s = streams["Watch"]["time_stamps"]
    ego_times_s = streams["takeover.ego"]["time_stamps"]
    assert watch_times_s[0] < ego_times_s[0] < ego_times_s[-1] < watch_times_s[-1] + 1

    [row] = workflows.label(tmp_path).itertuples()
    ground_truth = json.loads((tmp_path / "truth" / "T01.json").read_text())["trials"][0]
    assert (row.status, row.synthetic, row.excluded) == ("ok", True, False)
    assert row.tot_s == pytest.approx(ground_truth["tot_s"], abs=0.005)
    assert row.hr_bpm == pytest.approx(66, abs=5)  # This participant's ECG gives 62 to 68.
    assert f"<td>{row.hr_bpm:.0f}</td>" in workflows.report(tmp_path).read_text(encoding="utf-8")


def test_missing_stream_stops_run_before_recording(tmp_path):
    make_study(
        tmp_path, only_scenarios=["03_jaywalker"], recording={"streams": [{"name": "Nowhere"}], "connect_timeout_s": 1}
    )
    result = run_cli("run", tmp_path, "P01", "--virtual")
    assert result.returncode == 1
    assert "No LSL stream is named 'Nowhere'" in result.stderr
    assert not (tmp_path / "raw").exists()


@pytest.mark.usefixtures("isolated_rig")
@pytest.mark.parametrize("arguments", [["keys"], ["wheel", "--unplug"]], ids=["keys", "wheel"])
def test_injected_brake_is_timed_from_cue_onset(tmp_path, arguments):
    update_rig(audio_lag_s=AUDIO_LAG_S)
    study_directory = make_study(
        tmp_path / "study",
        only_scenarios=["03_jaywalker"],
        scenarios={"first_tor_s": 16 if "--unplug" in arguments else 12},
        experiment={"display": SMALL_DISPLAY},
    )
    command = [sys.executable, "-m", "support.injected_run", study_directory, *arguments]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr

    [row] = workflows.label(study_directory).itertuples()
    recording = load_recording(study_directory, "P01")
    [takeover] = select_markers(recording.markers, TakeoverMarker)
    [tor_due] = select_markers(recording.markers, TorDueMarker)
    [press_s] = read_press_times_s(study_directory, "brake")
    assert (row.status, row.takeover_by, row.collision, row.synthetic) == ("ok", "brake", False, False)
    assert takeover.time_s == recording.inputs.times_s[recording.inputs["brake"] >= 0.1][0]
    assert row.tor_time_s + row.tot_s == pytest.approx(takeover.time_s, abs=1e-6)
    assert takeover.time_s == pytest.approx(press_s, abs=0.2)
    assert row.tor_time_s - tor_due.time_s >= row.audio_lag_s == AUDIO_LAG_S
    assert row.text_lag_s >= 0
    if "--unplug" in arguments:
        [pause] = select_markers(recording.markers, PauseMarker)
        [resume] = select_markers(recording.markers, ResumeMarker)
        assert resume.time_s - pause.time_s > 2
        assert not len(recording.ego.select_interval(pause.time_s, resume.time_s).times_s)
