"""Real-time runs that are killed, or whose disk fills up."""

import resource

import psutil
import pytest

from support.crashes import run_crashes
from support.processes import run_cli, start_cli, wait_until
from support.studies import SMALL_DISPLAY, load_recording, make_study

MAX_LOSS_S = 3


@pytest.fixture(scope="module")
def crash_results(tmp_path_factory):
    return list(run_crashes(tmp_path_factory.mktemp("crashes"), kill_count=3, max_delay_s=2.0))


@pytest.mark.wall_time
def test_kill_loses_only_last_seconds(crash_results):
    for result in crash_results:
        assert max(result.streams_lost_s, result.video_lost_s) < MAX_LOSS_S, result


@pytest.mark.wall_time
def test_killed_visit_resumes_at_next_trial(crash_results):
    for result in crash_results:
        assert result.first_trial == result.expected_first_trial, result


@pytest.mark.real_time
def test_full_disk_stops_run_with_its_data_intact(tmp_path):
    make_study(tmp_path, only_scenarios=["03_jaywalker"], experiment={"display": SMALL_DISPLAY})
    run_directory = tmp_path / "raw/T01/run-001"
    with start_cli("run", tmp_path, "T01", "--virtual") as process:
        wait_until(lambda: len(load_recording(tmp_path, "T01").ego.times_s) > 30)
        assert "Another run is recording T01" in run_cli("run", tmp_path, "T01", "--virtual").stderr
        earlier_values = load_recording(tmp_path, "T01").ego.values
        max_size_bytes = (run_directory / "recording.xdf").stat().st_size + 5000
        for child in psutil.Process(process.pid).children():
            child.rlimit(resource.RLIMIT_FSIZE, (max_size_bytes, max_size_bytes))
        _, stderr = process.communicate(timeout=60)
    assert process.returncode == 1
    assert "cannot be written" in stderr
    assert "Traceback" not in stderr
    assert "cannot be written" in (run_directory / "run.log").read_text(encoding="utf-8")
    assert load_recording(tmp_path, "T01").ego.values[: len(earlier_values)].tolist() == earlier_values.tolist()
