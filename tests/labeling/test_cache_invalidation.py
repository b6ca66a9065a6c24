"""Derived tables follow changes to their inputs, and stored runs keep the settings that they were recorded with."""

import json
import shutil

import pandas as pd
import pytest

from support.studies import extract_stored_study, make_study
from support.synthetic import write_pulse_file
from takeover import workflows
from takeover.experiment.visit.setting_changes import list_setting_changes
from takeover.labeling.surveys import build_survey_table
from takeover.study.directory import Study
from takeover.study.json_lines import append_entries
from takeover.workflows.context import open_study

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def labeled_study(tmp_path_factory):
    directory = extract_stored_study(tmp_path_factory.mktemp("stored"), "study")
    workflows.label(directory)
    return directory


@pytest.fixture
def study_directory(labeled_study, tmp_path):
    return shutil.copytree(labeled_study, tmp_path / "study")


def replace_text(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize("file", ["timelines/V02/run-001.parquet", "participants/V02/events.parquet"])
def test_deleted_output_is_rebuilt(study_directory, file):
    expected = pd.read_parquet(path := study_directory / "derived" / file)
    path.unlink()
    (study_directory / "derived/events.csv").unlink()
    workflows.label(study_directory)
    pd.testing.assert_frame_equal(pd.read_parquet(path), expected)


def test_role_added_after_an_import_is_used_and_a_changed_one_is_marked(tmp_path, caplog):
    directory, signal_path = make_study(tmp_path / "study"), write_pulse_file(tmp_path / "wrist.csv", 100)
    replace_text(signal_path, "ppg", "green")
    (tmp_path / "events.csv").write_text("scenario,tor_s,takeover_s,reengage_s,ndrt_s\na,80,82,90,70\n")
    workflows.import_session(directory, "P01", tmp_path / "events.csv", [signal_path], rate_hz=100)
    assert workflows.label(directory)["hr_bpm"].isna().all()

    replace_text(directory / "study.yaml", "streams: []", "streams: [{name: wrist, role: ppg}]")
    assert workflows.label(directory)["hr_bpm"].tolist() == pytest.approx([60], abs=0.1)
    assert "ppg" in pd.read_parquet(directory / "derived/timelines/P01/run-001.parquet")

    workflows.import_session(directory, "P02", tmp_path / "events.csv", [signal_path], rate_hz=100)
    replace_text(directory / "study.yaml", "role: ppg", "role: eda")
    assert workflows.label(directory)["hr_bpm"].notna().tolist() == [False, True]
    [message] = caplog.messages
    assert "raw/P02" in message and "keeps the roles that it was stored with" in message


def test_answers_are_scored_by_the_survey_that_was_asked(tmp_path):
    study = Study(make_study(tmp_path))
    settings = open_study(tmp_path).session_config.to_dict()
    info = {"participant": "P01", "synthetic": False, "pilot": False, "row": 0, "trials": [], "hazards": {}}
    for day, is_reversed in ((1, False), (2, True)):
        items = {"a": {"text": "A", "reversed": is_reversed}, "b": {"text": "B"}}
        survey = {"title": "Mood", "items": items, "scores": {"total": {"items": ["a", "b"]}}}
        anchor = {"wall_clock": f"2027-01-0{day}T09:00:00+00:00", "clock_s": 0}
        study.create_run("P01").write_info(
            info | {"anchor": anchor, "settings": settings | {"surveys": {"mood": survey}}}
        )
    answers = [("pre", "a", 1), ("pre", "b", 1), ("post", "a", 2), ("post", "b", 2), ("mid", "a", 1), ("mid", "b", 2)]
    append_entries(
        tmp_path / "raw/P01/answers.jsonl",
        [
            {"wall_clock": f"2027-01-0{day}T10:00:00+00:00", "step": step, "survey": "mood", "item": item, "value": 2}
            for step, item, day in answers
        ],
    )
    scores = build_survey_table(study).query("type == 'score'").set_index("step")["number"].to_dict()
    assert scores == {"pre": 2 + 2, "post": (8 - 2) + 2, "mid": 2 + 2}


def test_setting_that_an_older_run_lacks_is_unchanged_while_it_has_its_default(study_directory):
    old = json.loads((study_directory / "raw/V01/run-001/run.json").read_bytes())["settings"]
    assert "tick_hz" not in old["simulation"]
    assert list_setting_changes(old, open_study(study_directory).session_config.to_dict()) == []
    replace_text(study_directory / "study.yaml", "map: town", "map: town\n  tick_hz: 20")
    changes = list_setting_changes(old, open_study(study_directory).session_config.to_dict())
    assert changes == [("simulation.tick_hz", "30", "20")]
