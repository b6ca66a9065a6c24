"""Damaged, copied and swapped raw data, in runs with checksums and in format-1 runs without."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

from support.processes import run_cli
from support.studies import extract_stored_study, load_recording, make_study
from takeover import workflows
from takeover.recording.markers import TrialEndMarker, TrialStartMarker, select_markers
from takeover.recording.verification import read_verified_recording
from takeover.study.directory import Study
from takeover.study.event_log import append_log_entry
from takeover.study.json_lines import append_entries

pytestmark = pytest.mark.slow

RECORDING = "raw/V02/run-001/recording.xdf"
COMPARED_COLUMNS = ["participant", "trial", "status", "excluded", "tot_s", "min_act_s", "peak_braking_mps2"]
CORRECTION = {"trial": 1, "attempt": 1, "kind": "exclusion", "excluded": True, "reason": "asleep"}


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    """A labelled study and its events, by kind."""
    checksummed = make_study(tmp_path_factory.mktemp("checksummed"), only_scenarios=["03_jaywalker", "07_accident"])
    workflows.simulate(checksummed, 3)
    studies = {"checksummed": checksummed, "format-1": extract_stored_study(tmp_path_factory.mktemp("stored"), "study")}
    return {kind: (directory, workflows.label(directory)) for kind, directory in studies.items()}


@pytest.fixture(params=["checksummed", "format-1"])
def kind(request):
    return request.param


@pytest.fixture
def study_directory(originals, kind, tmp_path):
    return shutil.copytree(originals[kind][0], tmp_path / "study")


@pytest.fixture
def expected(originals, kind):
    return originals[kind][1]


only_checksummed = pytest.mark.parametrize("kind", ["checksummed"])
only_format_1 = pytest.mark.parametrize("kind", ["format-1"])


def read_problems(study_directory):
    return pd.read_csv(study_directory / "derived/damage.csv").set_index("file")["problem"].to_dict()


def assert_same_trials(events, expected, query="trial > 0"):
    actual = events.query(query)[COMPARED_COLUMNS].reset_index(drop=True)
    expected = expected.query(query)[COMPARED_COLUMNS].reset_index(drop=True)
    assert len(expected)
    pd.testing.assert_frame_equal(actual, expected)


def overwrite_bytes(path, start, replacement):
    data = path.read_bytes()
    path.write_bytes(data[:start] + replacement + data[start + len(replacement) :])


def find_marker_byte(path, event, trial):
    data = path.read_bytes()
    position = -1
    for _ in range(trial):
        position = data.index(f'"event": "{event}"'.encode(), position + 1)
    return position


def extract_contents(recording, start_s, end_s):
    """Return the markers and the bytes of the behavioural streams between the two times."""
    markers = [marker for marker in recording.markers if start_s < marker.time_s < end_s]
    streams = (recording.ego, recording.actors, recording.inputs)
    return markers, [stream.select_interval(start_s, end_s).values.tobytes() for stream in streams]


def test_intact_study_has_no_damage(study_directory):
    assert read_problems(study_directory) == {}


@pytest.mark.parametrize(
    ("damage_file", "message"),
    [
        pytest.param(lambda path: path.write_bytes(b""), "It is empty", id="emptied"),
        pytest.param(lambda path: path.unlink(), "It cannot be read", id="deleted"),
        pytest.param(lambda path: path.write_bytes(path.read_bytes()[:400_000]), "truncated to 400,000", id="cut"),
        pytest.param(lambda path: path.write_text("time,ppg\n1,2\n"), "truncated", id="not XDF"),
        pytest.param(
            lambda path: shutil.copyfile(path.parents[2] / "V03/run-001/recording.xdf", path),
            "recording of another run",
            id="swapped",
        ),
    ],
)
def test_lost_recording_marks_its_trials_as_damaged(study_directory, expected, damage_file, message):
    damage_file(study_directory / RECORDING)
    events = workflows.label(study_directory)
    assert message in read_problems(study_directory).pop(RECORDING)
    assert list(read_problems(study_directory)) == [RECORDING]
    trials = events.query("participant == 'V02'")
    assert set(trials["status"]) == {"damaged"}
    assert trials["excluded"].all() and trials[["tot_s", "min_act_s"]].isna().all(axis=None)
    assert_same_trials(events, expected, "participant != 'V02'")


@only_format_1
def test_swap_is_detected_between_runs_with_the_same_trials(study_directory):
    shutil.copyfile(
        study_directory / "raw/V04/run-001/recording.xdf", study_directory / "raw/V01/run-001/recording.xdf"
    )
    assert workflows.label(study_directory)["status"][0] == "damaged"
    assert "route differs" in read_problems(study_directory)["raw/V01/run-001/recording.xdf"]


def test_swap_is_detected_between_imports_without_an_identity(tmp_path, monkeypatch):
    monkeypatch.setattr("takeover.study.directory.Run.identity", {})
    study_directory = make_study(tmp_path / "study")
    runs = []
    for participant, tor_s in (("P01", 80), ("P02", 81)):
        (tmp_path / "events.csv").write_text(f"scenario,tor_s,takeover_s,reengage_s\na,{tor_s},82,90\n")
        runs.append(workflows.import_session(study_directory, participant, tmp_path / "events.csv"))
        (runs[-1] / "checksums.json").unlink()
    shutil.copyfile(runs[1] / "recording.xdf", runs[0] / "recording.xdf")
    assert workflows.label(study_directory)["status"].tolist() == ["damaged", "ok"]


@only_checksummed
@pytest.mark.parametrize("has_checksums", [True, False])
@pytest.mark.parametrize(("event", "damaged_trial"), [("takeover", 1), ("tor_due", 2)])
def test_zeroed_block_affects_only_its_trial(study_directory, expected, has_checksums, event, damaged_trial):
    if not has_checksums:
        (study_directory / "raw/V02/run-001/checksums.json").unlink()
    path = study_directory / RECORDING
    overwrite_bytes(path, find_marker_byte(path, event, damaged_trial) - 2000, bytes(4096))
    events = workflows.label(study_directory)
    assert events.query("status == 'damaged'")[["participant", "trial"]].to_numpy().tolist() == [["V02", damaged_trial]]
    assert_same_trials(events, expected, f"participant != 'V02' or trial != {damaged_trial}")
    assert "damaged in 1 region" in read_problems(study_directory)[RECORDING]


@only_checksummed
def test_checksums_detect_a_change_that_leaves_the_file_valid(study_directory, expected):
    path = study_directory / RECORDING
    position = find_marker_byte(path, "takeover", 2) - 6  # within the marker's timestamp
    overwrite_bytes(path, position, bytes([path.read_bytes()[position] ^ 1]))
    events = workflows.label(study_directory)
    assert events.query("participant == 'V02'")["status"].tolist()[1] == "damaged"
    assert_same_trials(events, expected, "participant != 'V02' or trial == 1")


@only_format_1
def test_truncation_after_the_last_drive_affects_no_trial(study_directory, expected):
    path = study_directory / "raw/V05/run-001/recording.xdf"
    path.write_bytes(path.read_bytes()[: path.read_bytes().rindex(b'"step_end"')])
    assert_same_trials(workflows.label(study_directory), expected)
    assert "truncated" in read_problems(study_directory)["raw/V05/run-001/recording.xdf"]


@only_checksummed
def test_missing_run_is_named(study_directory):
    # This entry shows that V01 had a second run.
    append_log_entry(study_directory / "raw/V01/visit.jsonl", event="step_done", step="main")
    (study_directory / "raw/V02/run-001").rename(study_directory / "raw/V02/run-002")
    workflows.label(study_directory)
    assert list(read_problems(study_directory)) == ["raw/V01/run-002", "raw/V02/run-001"]


@only_checksummed
def test_entry_that_cannot_be_interpreted_affects_no_other_participant(study_directory, expected):
    append_entries(study_directory / "raw/V02/corrections.jsonl", [{"trial": 1, "attempt": 1, "kind": "exclusion"}])
    assert_same_trials(workflows.label(study_directory), expected.query("participant != 'V02'"))
    assert "corrections.jsonl: an entry of trial 1 has no valid `excluded`" in read_problems(study_directory)["raw/V02"]


@only_checksummed
def test_crash_is_not_damage(study_directory):
    path = study_directory / RECORDING
    path.write_bytes(path.read_bytes()[: find_marker_byte(path, "takeover", 2)])
    for name in ("run-001/checksums.json", "visit.jsonl"):  # a crashed run has no checksums, and no finished step
        (study_directory / "raw/V02" / name).unlink()
    assert workflows.label(study_directory).query("participant == 'V02'")["status"].tolist() == ["ok", "aborted"]
    assert read_problems(study_directory) == {}


@pytest.mark.parametrize("content", [None, "", "[]", '{"format_version": 1}'])
def test_lost_run_json_affects_no_other_participant(study_directory, expected, kind, content):
    path = study_directory / "raw/V02/run-001/run.json"
    if content is None:
        path.unlink()
    else:
        path.write_text(content)
    events = workflows.label(study_directory)
    [(file, problem)] = read_problems(study_directory).items()
    if kind == "checksummed":
        assert file == "raw/V02/run-001/run.json"
        assert "its backup in checksums.json is used" in problem
        assert_same_trials(events, expected)
    else:
        assert file == "raw/V02/run-001"
        assert "run.json is missing or damaged" in problem
        assert_same_trials(events, expected.query("participant != 'V02'"))


@only_format_1
def test_damage_is_reported_without_blocking_the_study(study_directory):
    (study_directory / "raw/V02/run-001/run.json").write_text("")
    overwrite_bytes(study_directory / "raw/V03/run-001/recording.xdf", 300_000, bytes(4096))
    assert workflows.simulate(study_directory, 1) == ["V06"]
    page = workflows.report(study_directory).read_text(encoding="utf-8")
    result = run_cli("label", study_directory)  # which has nothing to rebuild
    assert result.returncode == 0
    for file in ("raw/V02/run-001", "raw/V03/run-001/recording.xdf"):
        assert file in result.stderr and file in page


@pytest.mark.parametrize(
    ("source", "copy", "message"),
    [
        ("V02", "V02_backup", "recorded as V02"),
        ("V02", "V02 - Copy", "recorded as V02"),
        ("V02", "v02", "recorded as V02"),
        ("V02", "old/V02", "not at raw/PARTICIPANT/run-NNN"),
        ("V02/run-001", "V02/run-002", "a copy of run-001"),
        ("V02/run-001", "V02/run-001.bak", "a copy of run-001"),
        ("V02/run-001", "V03/run-002", "recorded as V02"),
    ],
)
def test_copy_is_not_analyzed(study_directory, expected, source, copy, message):
    shutil.copytree(study_directory / "raw" / source, study_directory / "raw" / copy)
    assert_same_trials(workflows.label(study_directory), expected)
    [problem] = read_problems(study_directory).values()
    assert message in problem


@only_format_1
@pytest.mark.parametrize("line", ['{"trial": 1, "attempt": 1, "kind": "exclus', "\0\0\0", "7", "{}"])
def test_invalid_correction_excludes_the_trials_that_it_may_concern(study_directory, line):
    path = study_directory / "raw/V02/corrections.jsonl"
    path.write_text(f"{json.dumps(CORRECTION | {'excluded': False})}\n{line}\n")
    trial = workflows.label(study_directory).set_index("participant").loc["V02"]
    assert trial["excluded"]
    assert trial["exclusion_reason"] == "corrections.jsonl is damaged, and may have excluded it"
    assert "line 2" in read_problems(study_directory)["raw/V02/corrections.jsonl"]
    append_entries(path, [CORRECTION | {"excluded": False}])
    assert not workflows.label(study_directory).set_index("participant").loc["V02", "excluded"]


@only_format_1
@pytest.mark.parametrize("name", ["visit.jsonl", "answers.jsonl", "ratings.jsonl"])
def test_invalid_log_line_is_named(study_directory, expected, name):
    path = study_directory / "raw/V02" / name
    overwrite_bytes(path, path.read_bytes().index(b"\n") + 1, b"###")
    assert_same_trials(workflows.label(study_directory), expected)
    assert "line 2" in read_problems(study_directory)[f"raw/V02/{name}"]


@only_checksummed
@pytest.mark.parametrize("file", ["ratings.jsonl", "run-001/plan.json", "run-001/checksums.json"])
def test_any_changed_file_of_a_finished_run_is_named(study_directory, file):
    append_entries(study_directory / "raw/V02/visit.jsonl", [{"event": "note"}])  # appending is allowed
    shutil.copyfile(study_directory / "raw/V03/ratings.jsonl", study_directory / "raw/V02" / file)
    workflows.label(study_directory)
    assert list(read_problems(study_directory)) == [f"raw/V02/{file}"]


@only_checksummed
def test_run_stores_its_identity(study_directory):
    [run] = Study(study_directory).list_runs("V02")
    assert f"<takeover_run_id>{run.info['run_id']}<".encode() in run.recording_path.read_bytes()[:300]
    assert set(run.checksums.files) == {path.name for path in run.path.iterdir()} - {"checksums.json"}


@only_checksummed
def test_random_damage_never_changes_a_retained_trial(study_directory):
    (study_directory / "raw/V02/run-001/checksums.json").unlink()
    path = study_directory / RECORDING
    data = path.read_bytes()
    intact = load_recording(study_directory, "V02")
    rng = np.random.default_rng(0)
    retained_count = 0
    for index in range(24):
        start = rng.integers(len(data) - 2000)
        size = rng.choice([512, 4096, 65536])
        path.write_bytes(data[:start] + (rng.bytes(size) if index % 2 else bytes(int(size))) + data[start + size :])
        assert read_verified_recording(path, markers_only=False).error
        salvaged = load_recording(study_directory, "V02")
        starts = select_markers(salvaged.markers, TrialStartMarker)
        for trial_start, trial_end in zip(starts, select_markers(salvaged.markers, TrialEndMarker), strict=True):
            retained_count += 1
            interval_s = (trial_start.time_s, trial_end.time_s)
            assert extract_contents(salvaged, *interval_s) == extract_contents(intact, *interval_s)
    assert retained_count >= 20


@only_format_1
def test_damaged_plan_is_named(study_directory):
    (study_directory / "raw/V02/run-001/plan.json").write_text("{")
    workflows.label(study_directory)
    assert list(read_problems(study_directory)) == ["raw/V02/run-001/plan.json"]
