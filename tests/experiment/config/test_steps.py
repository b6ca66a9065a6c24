"""The registry of protocol steps, with the example step of docs/examples."""

import json

import pytest

from support.plugins import add_example_plugins
from support.studies import load_recording, make_study
from takeover import workflows
from takeover.common.errors import TakeoverError
from takeover.experiment.config.session_config import load_session_config
from takeover.recording.markers import CustomMarker, StepStartMarker, select_markers
from takeover.study.directory import Study


def make_protocol_study(directory, *steps):
    make_study(directory, only_scenarios=["07_accident"], experiment={"protocol": [*steps, {"step": "drive"}]})
    add_example_plugins(directory, "eyes_closed_step.py")
    return directory


@pytest.fixture(scope="module")
def study_directory(tmp_path_factory):
    directory = make_protocol_study(tmp_path_factory.mktemp("step"), {"step": "eyes_closed", "duration_s": 20})
    workflows.simulate(directory, 1)
    return directory


def test_plugin_step_runs_in_virtual_time(study_directory):
    recording = load_recording(study_directory, "V01")
    assert [marker.kind for marker in select_markers(recording.markers, StepStartMarker)] == ["eyes_closed", "drive"]
    closed, opened = select_markers(recording.markers, CustomMarker)
    assert (closed.name, closed.details, opened.name) == ("eyes_closed", {"planned_s": 20}, "eyes_open")
    assert opened.time_s - closed.time_s == pytest.approx(20, abs=0.25)
    assert recording.streams["takeover.ppg"].times_s[0] < opened.time_s - 15


def test_run_stores_plugin_with_its_settings(study_directory):
    [run] = Study(study_directory).list_runs("V01")
    stored_step = json.loads((run.path / "run.json").read_bytes())["settings"]["experiment"]["protocol"][0]
    assert stored_step == {"step": "eyes_closed", "name": "eyes closed", "script": None, "duration_s": 20}
    assert (run.path / "plugin-1.py").read_bytes() == (study_directory / "eyes_closed_step.py").read_bytes()


def test_virtual_run_has_checksummed_log(study_directory):
    [run] = Study(study_directory).list_runs("V01")
    log = (run.path / "run.log").read_bytes()
    assert b"Step eyes closed (eyes_closed) starts." in log
    assert run.checksums.files["run.log"].size_bytes == len(log)


def test_run_with_plugin_step_is_labelled(study_directory):
    assert workflows.label(study_directory)["status"].tolist() == ["ok"]


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        ({"step": "eyes_closd"}, r"protocol\.1: step='eyes_closd' is not a kind of step\. Did you mean 'eyes_closed'"),
        ({"step": "eyes_closed", "duration_s": 0}, r"protocol\.1\.duration_s: Input should be greater than 0"),
        ({"step": "debrief", "checklst": []}, r"protocol\.1\.checklst: unknown key\. Did you mean 'checklist'"),
        ({"name": "rest"}, r"protocol\.1: the key `step` is missing"),
        ({"step": "break", "name": "main"}, "2 steps of the protocol have the same name, main"),
    ],
)
def test_invalid_step_is_reported_with_its_key(tmp_path, step, expected):
    with pytest.raises(TakeoverError, match=expected):
        load_session_config(Study(make_protocol_study(tmp_path, step)))


def test_consent_must_be_first_step(tmp_path):
    with pytest.raises(TakeoverError, match="consent comes before anything is recorded"):
        load_session_config(Study(make_protocol_study(tmp_path, {"step": "break"}, {"step": "consent"})))
