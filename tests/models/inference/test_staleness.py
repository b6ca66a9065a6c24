"""A stored model or sweep is stale exactly when a label or setting that it reads has changed."""

import json
import shutil
from dataclasses import replace

import pytest

from support.studies import extract_stored_study
from takeover import workflows
from takeover.models.inference.staleness import compute_channel_digest, get_provenance_note, get_stale_reason
from takeover.study.json_lines import append_entries
from takeover.workflows.context import open_study

pytestmark = pytest.mark.slow

MODELS = ("must", "cogformer", "retrained")


@pytest.fixture(scope="module")
def trained_study(tmp_path_factory):
    """The format-1 study with its two models, and a third that this release trained."""
    directory = extract_stored_study(tmp_path_factory.mktemp("stored"), "study")
    (directory / "models/cogformer").rename(directory / "stored-cogformer")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("takeover.models.inference.onnx_export.export_onnx", lambda network: b"")
        workflows.train(directory, "cogformer")
    (directory / "models/cogformer").rename(directory / "models/retrained")
    (directory / "stored-cogformer").rename(directory / "models/cogformer")
    return directory


@pytest.fixture
def study_directory(trained_study, tmp_path):
    return shutil.copytree(trained_study, tmp_path / "study")


def list_stale_reasons(directory, modify_labels=lambda labels: labels):
    context = open_study(directory)
    labels = modify_labels(context.load_cohort())
    return [get_stale_reason(context.study, labels, directory / "models" / name / "settings.json") for name in MODELS]


def update_metadata(directory, **fields):
    path = directory / "models/retrained/settings.json"
    path.write_text(json.dumps(json.loads(path.read_bytes()) | fields))


def replace_text(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_new_label_column_leaves_models_usable(study_directory):
    def add_column(labels):
        return replace(labels, events=labels.events.assign(new_measure_s=1.5))

    assert list_stale_reasons(study_directory, add_column) == [None] * 3


@pytest.mark.parametrize("stores_all_digests", [False, True])
def test_redefined_measure_that_no_model_reads_leaves_models_usable(study_directory, stores_all_digests):
    if stores_all_digests:  # As release 0.3 did.
        update_metadata(study_directory, label_digests=open_study(study_directory).load_cohort().column_digests)

    def redefine_measure(labels):
        assert "hr_bpm" in labels.events
        return replace(labels, events=labels.events.assign(hr_bpm=1.0))

    assert list_stale_reasons(study_directory, redefine_measure) == [None] * 3


def test_column_marks_only_the_model_that_reads_it_as_stale(study_directory):
    def change_tot(labels):
        return replace(labels, events=labels.events.assign(tot_s=labels.events["tot_s"] + 1))

    must_reason, *other_reasons = list_stale_reasons(study_directory, change_tot)
    assert "trials or labels have changed" in must_reason
    assert other_reasons == [None, None]


def test_setting_marks_only_the_models_that_read_it_as_stale(study_directory):
    replace_text(study_directory / "study.yaml", "folds: 2", "folds: 2\n  resting_baseline: true")
    must_reason, *other_reasons = list_stale_reasons(study_directory)
    assert must_reason is None
    assert all("models.resting_baseline" in reason for reason in other_reasons)


def test_only_format_1_models_have_a_provenance_note(study_directory):
    notes = [get_provenance_note(study_directory / "models" / name / "settings.json") for name in MODELS]
    assert [bool(note) for note in notes] == [True, True, False]


@pytest.mark.parametrize(
    ("old", "new", "key"),
    [
        ("preset: short", "preset: default", "models.preset"),
        ("folds: 2", "folds: 3", "models.folds"),
        ("folds: 2", "folds: 2\n  window_s: 3", "models.window_s"),
        ("seed: 1", "seed: 2", "seed"),
    ],
)
def test_changed_setting_marks_models_as_stale(study_directory, old, new, key):
    replace_text(study_directory / "study.yaml", old, new)
    for reason in list_stale_reasons(study_directory):
        assert f"model was trained: {key}. Train" in reason


@pytest.mark.parametrize(
    "correction",
    [
        {"kind": "exclusion", "excluded": True, "reason": "asleep"},
        {"kind": "ndrt", "ndrt": "video", "from_s": -20, "to_s": 1},
    ],
)
def test_changed_label_marks_models_as_stale(study_directory, correction):
    append_entries(study_directory / "raw/V02/corrections.jsonl", [{"trial": 1, "attempt": 1} | correction])
    for reason in list_stale_reasons(study_directory):
        assert "trials or labels have changed" in reason


def test_added_role_marks_a_model_as_stale(study_directory):
    replace_text(study_directory / "study.yaml", "streams: []", "streams: [{name: Biopac, role: eda}]")
    assert "was trained: the roles in recording.streams." in list_stale_reasons(study_directory)[-1]


def test_role_moved_to_another_channel_marks_a_model_as_stale(study_directory):
    replace_text(study_directory / "study.yaml", "streams: []", "streams: [{name: Biopac, roles: {eda: [left]}}]")
    channel_digest = compute_channel_digest(open_study(study_directory).study)
    update_metadata(study_directory, stream_roles={"eda": "Biopac"}, channel_digest=channel_digest)
    assert list_stale_reasons(study_directory)[-1] is None
    replace_text(study_directory / "study.yaml", "[left]", "[right]")
    assert "was trained: the channels or units in recording.streams." in list_stale_reasons(study_directory)[-1]


def test_model_of_a_removed_plugin_is_marked(study_directory):
    update_metadata(study_directory, model="lab_model")
    assert list_stale_reasons(study_directory)[-1].startswith("No plugin defines the model lab_model")


def test_format_1_sweep_is_as_current_as_the_model_that_shares_its_labels(study_directory):
    context = open_study(study_directory)
    path = study_directory / "models/must/sweeps/fusion.json"
    digest = json.loads((study_directory / "models/must/settings.json").read_bytes())["labels"]
    path.parent.mkdir()
    path.write_text(json.dumps({"labels": digest, "settings": {"preset": "short", "folds": 2}}))
    assert get_stale_reason(context.study, context.load_cohort(), path) is None
    replace_text(path, digest, "0" * 16)
    assert "cannot be compared" in get_stale_reason(context.study, context.load_cohort(), path)


def test_damaged_model_is_marked(study_directory):
    (study_directory / "models/must/settings.json").write_text("")
    assert list_stale_reasons(study_directory)[0].startswith("The files in models/must are damaged")
