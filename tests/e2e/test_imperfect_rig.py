"""The same virtual participant gives the same driving measures on an ideal rig and on an imperfect one."""

import math
import os
import signal
import time
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from pylsl import local_clock

from support.processes import start_cli, wait_until
from support.studies import SMALL_DISPLAY, load_recording, make_study
from takeover import workflows
from takeover.experiment.virtual.cohort import simulate_participant
from takeover.experiment.virtual.participant_model import ParticipantModel
from takeover.labeling.measures.registry import MEASURES
from takeover.labeling.measures.stability import classify_stability
from takeover.models.data.preprocessing import get_filtered_window, read_recorded_signals
from takeover.workflows.context import open_study

COLUMNS = list(MEASURES)
DRIVING_COLUMNS = [*COLUMNS[COLUMNS.index("action") : COLUMNS.index("later_collision")], "tot_s", "speed_at_tor_kmh"]
STUDIES = {
    "town_30_hz": {"only_scenarios": ["05_construction", "03_jaywalker", "13_construction", "10_blocked_turn"]},
    "highway_20_hz": {
        "only_scenarios": ["07_accident", "08_lead_stops"],
        "simulation": {"map": "highway", "tick_hz": 20},
        "scenarios": {"speed_kmh": 100, "lead_s": 6, "gap_s": [40, 45], "next_lane": "blocked"},  # so they brake
    },
}
PARTICIPANT_COUNT = 3
STALL_S = 0.08
STALL_INTERVAL_S = 0.5
PROTECTED_BEFORE_S = 0.3  # covers a stall, and the overdue ticks after it
PROTECTED_AFTER_S = 0.1
SCHEDULE_TICK_COUNT = 30
MAX_STALLED_RUN_ATTEMPTS = 3


def assert_same_driving(events, expected):
    """Assert equality within 2% in the trials that are not flagged as disturbed."""
    unflagged = ~events["timing_disturbed"]
    pd.testing.assert_frame_equal(
        events.loc[unflagged, DRIVING_COLUMNS], expected.loc[unflagged, DRIVING_COLUMNS], rtol=0.02, atol=1e-9
    )


@pytest.fixture(scope="module", params=STUDIES)
def studies(request, tmp_path_factory):
    """The directories of a study on an ideal rig, and of the same study with the defaults of `simulate`."""
    ideal, imperfect = (make_study(tmp_path_factory.mktemp("rig"), **STUDIES[request.param]) for _ in range(2))
    for index in range(PARTICIPANT_COUNT):
        model = ParticipantModel((1, index + 1))
        simulate_participant(open_study(ideal).session_config, f"V0{index + 1}", index, model, ideal_rig=True)
    workflows.simulate(imperfect, PARTICIPANT_COUNT)
    return ideal, imperfect


@pytest.mark.slow
def test_driving_measures_match_ideal_rig(studies):
    expected, events = map(workflows.label, studies)
    tick_s = 1 / open_study(studies[0]).session_config.simulation.tick_hz
    assert expected["slowest_tick_s"].tolist() == pytest.approx([tick_s] * len(expected))
    assert events["slowest_tick_s"].median() > 0.1
    assert abs(load_recording(studies[1], "V01").inputs["wheel_rad"][0]) > 0.005
    assert not expected["timing_disturbed"].any()
    assert events["timing_disturbed"].mean() < 0.2
    assert not events["excluded"].any()
    assert events["peak_accel_mps2"].between(2, 9.5).sum() == (events["status"] == "ok").sum() > 0.8 * len(events)
    assert_same_driving(events, expected)


@pytest.mark.slow
def test_timeline_positions_match_ego_speed(studies):
    workflows.label(studies[1])
    table = pd.read_parquet(studies[1] / "derived" / "timelines" / "V01" / "run-001.parquet")
    on_phase = table.query("trial == 1 and phase == 'on' and vehicle_valid")[10:]
    for time_column in ("time_s", "simulated_s"):
        speeds_mps = np.hypot(
            *(np.gradient(on_phase[name].to_numpy(float), on_phase[time_column]) for name in ("x_m", "y_m"))
        )
        np.testing.assert_allclose(speeds_mps, np.hypot(on_phase["vx_mps"], on_phase["vy_mps"]), atol=0.3)


@pytest.mark.slow
def test_vehicle_input_of_model_matches_ideal_rig(studies):
    tor_time_s = workflows.label(studies[0])["tor_time_s"][0]
    recordings = [load_recording(directory, "V01") for directory in studies]
    first_index = np.searchsorted(recordings[0].ego.times_s, tor_time_s)
    signals = [read_recorded_signals(recording) for recording in recordings]
    for index in range(first_index, first_index + 200, 7):
        expected, window = (
            get_filtered_window("vehicle", inputs, recording.ego.times_s[index], 5.0)
            for inputs, recording in zip(signals, recordings, strict=True)
        )
        np.testing.assert_allclose(window, expected, atol=0.01)


@pytest.mark.slow
def test_unsteady_drivers_oscillate(studies):
    labels = open_study(studies[1]).load_cohort()
    recoveries = {True: [], False: []}  # by whether the driver is unsteady
    for event in labels.events.query("status == 'ok'").to_dict("records"):
        name = event["participant"]
        trial = SimpleNamespace(trial=event["trial"], ndrt=event["ndrt_planned"])
        unsteady = ParticipantModel((1, int(name[1:]))).sample_response(trial).unsteady
        frames = labels.hazard_frames[name, trial.trial]
        recoveries[unsteady].append(classify_stability(load_recording(studies[1], name), event, frames)["recovery"])
    assert recoveries[True].count("oscillating") >= max(len(recoveries[True]) / 2, 1)
    assert recoveries[False].count("smooth") > 0.7 * len(recoveries[False])


def read_drive_time_s(study_directory):
    """Return the simulated time that the running drive is scheduled to have now, or -inf before its first tick."""
    recording = load_recording(study_directory, "V01")
    times_s = recording.ego.times_s
    if not len(times_s):
        return -math.inf
    start_times_s = times_s - np.arange(len(times_s)) / recording.ego.spec.rate_hz
    return local_clock() - start_times_s[-SCHEDULE_TICK_COUNT:].min()  # A tick can be late, but never early.


def run_with_stalls(study_directory, protected_times_s):
    """Stop all processes of a run at intervals. A stall near one of `protected_times_s` of the drive is postponed."""
    with start_cli("run", study_directory, "V01", "--virtual") as process:
        wait_until(lambda: (study_directory / "raw/V01/run-001/recording.xdf").exists() or process.poll() is not None)
        while process.poll() is None:
            remaining_times_s = protected_times_s - read_drive_time_s(study_directory)
            for remaining_s in remaining_times_s:
                if -PROTECTED_AFTER_S < remaining_s < PROTECTED_BEFORE_S:
                    time.sleep(remaining_s + PROTECTED_AFTER_S)
            os.killpg(process.pid, signal.SIGSTOP)
            time.sleep(STALL_S)
            os.killpg(process.pid, signal.SIGCONT)
            time.sleep(STALL_INTERVAL_S - STALL_S)
        assert process.returncode == 0


@pytest.mark.wall_time
def test_real_time_run_with_frequent_stalls_matches_ideal_rig(tmp_path):
    """The stalls miss the cue and the takeover, where they would flag the trial as `timing_disturbed`."""
    settings = {
        "only_scenarios": ["07_accident"],
        "experiment": {"display": SMALL_DISPLAY},
        "recording": {"video": False},
    }
    ideal = make_study(tmp_path / "ideal", **settings)
    simulate_participant(open_study(ideal).session_config, "V01", 0, ParticipantModel((1, 0, 1)), ideal_rig=True)
    expected = workflows.label(ideal)
    tor_s = expected["tor_time_s"][0] - load_recording(ideal, "V01").ego.times_s[0]
    for attempt in range(MAX_STALLED_RUN_ATTEMPTS):  # The operating system can add a stall of its own.
        stalled = make_study(tmp_path / f"stalled-{attempt}", **settings)
        run_with_stalls(stalled, np.array([tor_s, tor_s + expected["tot_s"][0]]))
        events = workflows.label(stalled)
        assert (np.diff(load_recording(stalled, "V01").ego.times_s) > 0.075).sum() > 50
        assert events["status"].tolist() == ["ok"]
        assert events["slowest_tick_s"][0] > 0.075
        assert events["peak_accel_mps2"][0] < 9
        assert events["peak_jerk_mps3"][0] < 40
        if not events["timing_disturbed"][0]:
            break
    assert not events["timing_disturbed"][0]
    assert_same_driving(events, expected)
