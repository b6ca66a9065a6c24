"""The tables and timelines of a simulated study, and which of them are rebuilt after a change."""

import shutil

import numpy as np
import pandas as pd
import pytest

from support.studies import load_recording, make_study
from takeover import workflows
from takeover.study.json_lines import append_entries

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    scenarios = ["03_jaywalker", "07_accident"]
    directory = make_study(
        tmp_path_factory.mktemp("study"), only_scenarios=scenarios, experiment={"in_situ_ratings": True}
    )
    workflows.simulate(directory, 2)
    workflows.label(directory)
    return directory


@pytest.fixture
def study_directory(original, tmp_path):
    return shutil.copytree(original, tmp_path / "study")


@pytest.fixture(scope="module")
def timeline(original):
    return pd.read_parquet(original / "derived/timelines/V01/run-001.parquet")


def get_cache_time_ns(study_directory, participant):
    return (study_directory / "derived/participants" / participant / "events.parquet").stat().st_mtime_ns


def test_timeline_holds_the_ego_at_100_hz(original, timeline):
    ego = load_recording(original, "V01").ego
    valid = timeline[timeline["vehicle_valid"]]
    simulated_s = np.arange(len(ego.times_s)) / 30
    assert np.diff(timeline["time_s"]) == pytest.approx(0.01)
    np.testing.assert_allclose(valid["x_m"], np.interp(valid["simulated_s"], simulated_s, ego["x_m"]), atol=1e-3)
    lateness_s = ego.times_s - np.interp(simulated_s, valid["simulated_s"], valid["time_s"])
    assert np.median(np.abs(lateness_s)) < 1e-6
    assert set(valid["automated"]) == {0, 1}


def test_timeline_matches_the_trial_in_events(original, timeline):
    event = workflows.label(original).iloc[0]
    on = timeline.query("trial == 1 and phase == 'on'")
    expected_s = (event["tor_time_s"], event["tor_time_s"] + event["on_s"])
    assert (on["time_s"].min(), on["time_s"].max()) == pytest.approx(expected_s, abs=0.011)
    assert on["ndrt"].iloc[0] == event["ndrt"]


def test_timeline_has_the_band_passed_ppg(timeline):
    assert timeline.loc[timeline["ppg_valid"], "ppg_filtered"].mean() == pytest.approx(0, abs=0.01)


def test_in_situ_ratings_reach_the_report(study_directory):
    assert "Agreement in three classes" in workflows.report(study_directory).read_text(encoding="utf-8")


def test_edited_table_is_rebuilt(study_directory):
    expected = workflows.label(study_directory)
    (study_directory / "derived/events.csv").write_text("edited")
    pd.testing.assert_frame_equal(workflows.label(study_directory), expected)
    assert len(pd.read_csv(study_directory / "derived/events.csv")) == 4


def test_only_the_changed_participant_is_relabeled(study_directory):
    times_ns = {participant: get_cache_time_ns(study_directory, participant) for participant in ("V01", "V02")}
    rating = {"trial": 1, "attempt": 1, "scale": "arousal", "phase": "on", "value": 1}
    append_entries(study_directory / "raw/V02/ratings.jsonl", [rating])
    assert workflows.label(study_directory).loc[2, ["arousal_on", "arousal_on_class"]].tolist() == [1, "low"]
    assert get_cache_time_ns(study_directory, "V01") == times_ns["V01"]
    assert get_cache_time_ns(study_directory, "V02") != times_ns["V02"]


def test_changed_setting_relabels_everyone(study_directory):
    exposed_s = workflows.label(study_directory)["time_exposed_s"]
    path = study_directory / "study.yaml"
    path.write_text(path.read_text().replace("tot_cutoffs_s: quartiles", "act_threshold_s: 9"))
    assert (workflows.label(study_directory)["time_exposed_s"] > exposed_s).all()
