"""A shortened cognitive-load study and drowsiness study, each from `init` to the report, as the docs describe."""

import numpy as np
import pandas as pd
import pytest

from support.paths import REPOSITORY_ROOT
from support.processes import list_documented_commands
from support.studies import find_markers, load_recording, make_study
from takeover import models, workflows
from takeover.cli import app
from takeover.common.errors import TakeoverError
from takeover.labeling.run_recording import RunRecording
from takeover.models.data import builder
from takeover.models.inference.monitor import OnnxModel
from takeover.models.training.context import TrainingContext
from takeover.workflows.context import open_study

pytestmark = pytest.mark.slow

FAST_TRAINING = {"preset": "short", "folds": 2}


def run_documented_commands(study_directory, documented_name):
    """Run the commands after `init` that docs/protocols.md gives for the study `documented_name`."""
    commands = [
        words
        for words in list_documented_commands(REPOSITORY_ROOT / "docs" / "protocols.md")
        if documented_name in words
    ]
    assert [words[0] for words in commands] == ["init", "simulate", "train", "report"]
    for command, _, *options in commands[1:]:
        app([command, str(study_directory), *options], standalone_mode=False)


def build_drowsiness_dataset(study_directory):
    context = open_study(study_directory)
    return TrainingContext(context.study, context.load_cohort(), "drowsydg", context.models, context.labeling).dataset


@pytest.fixture(scope="module")
def cogload_study(tmp_path_factory):
    ndrts = {"none": "Relax", "2_back": {"instruction": "Two back", "task": {"kind": "n_back", "n": 2}}}
    protocol = [{"step": "baseline", "duration_s": 40}, {"step": "drive", "each_ndrt": True}]
    directory = make_study(
        tmp_path_factory.mktemp("load-study"),
        protocol="cogload",
        scenarios={"gap_s": [60, 62], "traffic_per_min": 0},
        experiment={"ndrts": ndrts, "protocol": protocol},
        models=FAST_TRAINING | {"targets": {"load": {"low": ["none"], "high": ["2_back"]}}, "resting_baseline": True},
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("takeover.models.inference.onnx_export.export_onnx", lambda network: b"")  # It takes seconds.
        run_documented_commands(directory, "load-study")
    return directory


@pytest.fixture(scope="module")
def drowsiness_study(tmp_path_factory):
    directory = make_study(
        tmp_path_factory.mktemp("drowsiness-study"),
        protocol="drowsiness",
        only_scenarios=["road_works", "accident"],
        scenarios={"gap_s": [65, 70], "traffic_per_min": 0},
        models=FAST_TRAINING,
    )
    with pytest.MonkeyPatch.context() as patch:
        # Two minutes then add the sleepiness of 90 minutes.
        patch.setattr("takeover.experiment.virtual.participant_model.KSS_PER_HOUR", 110)
        run_documented_commands(directory, "sleep-study")
    return directory


@pytest.fixture(scope="module")
def drowsiness_dataset(drowsiness_study):
    return build_drowsiness_dataset(drowsiness_study)


def test_cogload_labels_follow_the_task(cogload_study):
    means = workflows.label(cogload_study).groupby("ndrt")[["hr_bpm", "task_accuracy", "task_items"]].mean()
    assert means.loc["2_back", "hr_bpm"] > means.loc["none", "hr_bpm"] + 4
    assert 0.7 < means.loc["2_back", "task_accuracy"] < 0.97
    assert means.loc["2_back", "task_items"] > 10
    assert means.loc["none"].isna().tolist() == [False, True, True]


def test_cogload_records_biosignals_in_three_labs(cogload_study):
    assert sorted(workflows.label(cogload_study).groupby("lab")["participant"].nunique()) == [2, 2, 2]
    timeline = pd.read_parquet(cogload_study / "derived/timelines/V01/run-001.parquet")
    assert {"ecg_filtered", "eda_filtered", "resp_filtered"} <= set(timeline)


def test_cogformer_detects_the_load(cogload_study):
    metrics = pd.read_csv(cogload_study / "models/cogformer/metrics.csv").set_index(["model", "task", "metric"])
    assert metrics.loc[("cogformer", "load", "auc"), "value"] > 0.7


def test_cogformer_predicts_only_within_the_recording(cogload_study):
    tor_s = workflows.label(cogload_study)["tor_time_s"][0]
    model = models.load(cogload_study / "models" / "cogformer")
    probabilities = model.predict_run(cogload_study / "raw/V01/run-001", [tor_s, 1e4])
    assert probabilities.sum(axis=1, skipna=False).tolist() == pytest.approx([1, np.nan], nan_ok=True)


def test_cogload_report_includes_the_robustness_sweep(cogload_study):
    table = workflows.sweep(cogload_study, "robustness", "cogformer", seeds=1, split="labs")
    assert table.query("metric == 'log_loss'")["value"].nunique() > 15
    report = workflows.report(cogload_study).read_text(encoding="utf-8")
    for text in ("Model: CogFormer", "Task: right (%)", "Each lab is left out in turn"):
        assert text in report


def test_drowsiness_labels_follow_the_design(drowsiness_study):
    events = workflows.label(drowsiness_study).query("status == 'ok'")
    assert events.groupby("trial")["kss"].mean().diff()[2] > 1
    assert len(events.groupby(["group_temperature", "group_co2"])) == 6


def test_drowsiness_takeover_is_followed_by_500_m_of_manual_driving(drowsiness_study):
    event = workflows.label(drowsiness_study).query("status == 'ok'").iloc[0]
    recording = load_recording(drowsiness_study, "V01")
    hand_back_s = find_markers(recording, "engage")[0].time_s
    manual = recording.ego.select_interval(event["tor_time_s"] + event["tot_s"], hand_back_s)
    assert 500 <= np.ptp(manual["route_m"]) < 560


def test_drowsiness_windows_are_labelled_by_the_next_kss(drowsiness_study, drowsiness_dataset):
    windows = drowsiness_dataset.index.merge(workflows.label(drowsiness_study), on=["participant", "trial"])
    assert (windows["kss"] != 6).all()
    assert ((windows["kss"] > 6) == drowsiness_dataset.labels["drowsy"][:, 0]).all()
    assert (windows["offset_s"] <= 0).all()
    assert (windows["offset_s"] - 4 > -windows["ndrt_s"]).all()


def test_drowsiness_windows_ignore_samples_after_their_tor(drowsiness_study, drowsiness_dataset, monkeypatch):
    event = workflows.label(drowsiness_study).query("status == 'ok'").iloc[0]
    modified = load_recording(drowsiness_study, "V01")
    for stream in modified.streams.values():
        if stream.spec.roles:
            is_later = stream.times_s > event["tor_time_s"]
            stream.values[is_later] *= 2.5 + np.sin(stream.times_s[is_later])[:, None]
    monkeypatch.setattr(builder, "RunRecording", lambda path: modified if "V01" in path.parts else RunRecording(path))
    modified_ecg = build_drowsiness_dataset(drowsiness_study).inputs["ecg"]
    is_changed = (modified_ecg != drowsiness_dataset.inputs["ecg"]).any(axis=(1, 2))
    windows = drowsiness_dataset.index
    assert (is_changed == ((windows["participant"] == "V01") & (windows["trial"] > event["trial"]))).all()


def test_drowsydg_export_matches_torch_with_a_missing_signal(drowsiness_study, drowsiness_dataset):
    window = {name: values[0] for name, values in drowsiness_dataset.inputs.items()}
    window["resp"] = np.full_like(window["resp"], np.nan)
    model_directory = drowsiness_study / "models/drowsydg"
    expected = models.load(model_directory).predict({name: values[None] for name, values in window.items()})
    actual = OnnxModel(model_directory / "model.onnx").predict(window)
    np.testing.assert_allclose(actual["drowsy"], expected["drowsy"][0], atol=1e-5)


def test_drowsydg_results_are_reported(drowsiness_study):
    metrics = pd.read_csv(drowsiness_study / "models/drowsydg/metrics.csv")
    assert {"sensitivity", "specificity", "precision", "f1"} <= set(metrics["metric"])
    report = (drowsiness_study / "report" / "index.html").read_text(encoding="utf-8")
    for text in ("Model: DrowsyDG-Phys", "KSS ratings", "in between are left out"):
        assert text in report


def test_drowsydg_window_sweep_has_four_lengths(drowsiness_study):
    table = workflows.sweep(drowsiness_study, "windows", "drowsydg", seeds=1)
    assert set(table["variant"]) == {"2 s", "4 s", "6 s", "8 s"}


def test_cogformer_rejects_a_study_without_load_classes(drowsiness_study):
    with pytest.raises(TakeoverError, match="no two classes of NDRT"):
        workflows.train(drowsiness_study, "cogformer")
