"""The labels and models that a corrected takeover time changes, and those that it does not."""

import json
import shutil
from dataclasses import replace

import pandas as pd
import pytest

from support.maneuvers import EPISODE, make_attempt, make_ego, make_times_s
from support.studies import extract_stored_study, load_recording
from takeover import workflows
from takeover.common.errors import TakeoverError
from takeover.labeling.attempts import Attempt
from takeover.labeling.cache import load_participant_rows, read_cached_rows
from takeover.labeling.corrections import TakeoverCorrection, UndoCorrection, append_correction
from takeover.labeling.episodes import extract_episodes
from takeover.labeling.measures.kinematics import measure_kinematics
from takeover.labeling.participant_rows import convert_to_rows
from takeover.labeling.takeover_inputs import list_candidate_inputs
from takeover.models.inference.staleness import get_stale_reason
from takeover.study.json_lines import append_entries
from takeover.workflows.context import open_study

PARTICIPANT = "V03"
CORRECTION = TakeoverCorrection(tot_s=4.0, takeover_by="button", reason="=bumped the wheel")
COHORT_COLUMNS = r"^tot_(class|fast|slow)"


@pytest.fixture(scope="module")
def labeled_study(tmp_path_factory):
    directory = extract_stored_study(tmp_path_factory.mktemp("stored"), "study")
    shutil.copytree(directory.parent / "must", directory / "models/must", dirs_exist_ok=True)
    workflows.label(directory)
    return directory


@pytest.fixture
def context(labeled_study, tmp_path):
    return open_study(shutil.copytree(labeled_study, tmp_path / "study"))


def load_attempt(study):
    recording = load_recording(study.directory, PARTICIPANT)
    [episode] = extract_episodes(recording.markers, recording.end_s)
    return Attempt(episode, recording, study.list_runs(PARTICIPANT)[0])


def store_correction(study, correction, request_id="a"):
    append_correction(study, load_attempt(study), correction, request_id)


def label_trial(study):
    return workflows.label(study.directory).set_index("participant").loc[PARTICIPANT]


@pytest.mark.slow
def test_correction_changes_exactly_the_documented_columns(context):
    before = label_trial(context.study)
    store_correction(context.study, CORRECTION)
    after = label_trial(context.study)
    changed = set(before.compare(after).index) - set(before.filter(regex=COHORT_COLUMNS).index)
    required = {"tot_s", "takeover_by", "tot_corrected", "tot_correction_reason", "stabilise_s"}
    required |= {"tot_from_tor_s", "response_time_s"}
    assert {name for name in changed if not name.startswith("min_act_paper")} == required
    assert (after["tot_s"], after["takeover_by"], after["tot_class"]) == (pytest.approx(4), "button", "slow")
    assert before["tot_class"] != "slow"
    assert (after["tot_automatic_s"], after["takeover_by_automatic"]) == (before["tot_s"], before["takeover_by"])
    assert after["tot_s"] + after["stabilise_s"] == pytest.approx(before["tot_s"] + before["stabilise_s"], abs=0.01)
    assert "'=bumped the wheel" in (context.study.derived_directory / "events.csv").read_text(encoding="utf-8")


@pytest.mark.slow
def test_undo_restores_every_label(context):
    expected = workflows.label(context.study.directory)
    store_correction(context.study, CORRECTION)
    store_correction(context.study, UndoCorrection(undoes="a"), "b")
    pd.testing.assert_frame_equal(workflows.label(context.study.directory), expected)


@pytest.mark.slow
@pytest.mark.parametrize("has_digests", [False, True])
def test_correction_makes_only_a_model_of_tot_stale(context, has_digests):
    paths = [context.study.models_directory / name / "settings.json" for name in ("must", "cogformer")]
    labels = context.load_cohort()
    if has_digests:
        for path in paths:
            path.write_text(json.dumps(json.loads(path.read_bytes()) | {"label_digests": labels.column_digests}))
    assert [get_stale_reason(context.study, labels, path) for path in paths] == [None, None]
    store_correction(context.study, CORRECTION)
    labels = context.load_cohort()
    must_reason, cogformer_reason = (get_stale_reason(context.study, labels, path) for path in paths)
    assert "labels have changed" in must_reason
    assert cogformer_reason is None


@pytest.mark.slow
def test_candidates_include_the_first_inputs_of_a_recorded_trial(context):
    event = label_trial(context.study)
    store_correction(context.study, CORRECTION)
    candidates = list_candidate_inputs(load_attempt(context.study))
    assert candidates[0] == (event["tot_s"], event["takeover_by"], True)
    for method in ("brake", "steer"):
        first_s = min(candidate.tot_s for candidate in candidates if candidate.takeover_by == method)
        assert first_s == event[f"first_{method}_s"]


@pytest.mark.slow
def test_participant_rows_follow_a_correction_without_relabeling_the_study(context):
    study = context.study
    assert read_cached_rows(study, PARTICIPANT, context.labeling).events[0]["tot_corrected"] is False
    store_correction(study, CORRECTION)
    assert read_cached_rows(study, PARTICIPANT, context.labeling) is None
    table = (study.derived_directory / "events.csv").read_bytes()
    rows = load_participant_rows(study, PARTICIPANT, context.labeling)
    assert (study.derived_directory / "events.csv").read_bytes() == table
    assert read_cached_rows(study, PARTICIPANT, context.labeling) == rows
    events = workflows.label(study.directory).query("participant == @PARTICIPANT")
    [expected] = convert_to_rows(events)
    assert rows.events == [expected | dict.fromkeys(events.filter(regex=COHORT_COLUMNS))]


@pytest.mark.slow
def test_withdrawn_participant_has_no_rows(context):
    workflows.withdraw(context.study.directory, PARTICIPANT)
    with pytest.raises(TakeoverError, match=f"no run of {PARTICIPANT}"):
        load_participant_rows(context.study, PARTICIPANT, context.labeling)
    assert not (context.study.derived_directory / "participants").exists()


def test_earlier_takeover_time_does_not_hide_the_automations_braking(tmp_path):
    times_s = make_times_s()
    ego = make_ego(automated=(times_s < 3) | (times_s >= 16))  # The braking starts at 1 s.
    entry = {"trial": 1, "attempt": 1, "kind": "takeover", "tot_s": 0.5, "reason": "hands on the wheel"}
    append_entries(tmp_path / "corrections.jsonl", [entry])
    start = replace(EPISODE.start, cue={"modalities": ["beep"], "stop_after_s": 1.0})
    attempt = make_attempt(ego, replace(EPISODE, start=start, takeover_s=3.0), participant_directory=tmp_path)
    assert attempt.episode.takeover_s == 0.5
    assert measure_kinematics(attempt)["automation_assisted"]
