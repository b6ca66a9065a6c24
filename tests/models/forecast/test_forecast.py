"""The rolling forecast, from a stored study to the monitor, the report and virtual sessions."""

import logging
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from support.monitor_feed import feed_monitor
from support.studies import extract_stored_study, find_markers, load_recording, make_study
from takeover import workflows
from takeover.analysis.figures.forecast import plot_forecast
from takeover.common.errors import TakeoverError
from takeover.models import load_forecast
from takeover.models.forecast import training
from takeover.models.forecast.dataset import build_forecast_dataset
from takeover.models.forecast.fitting import fit_forecast_model
from takeover.models.forecast.model import fit_interval_table
from takeover.models.inference.monitor import Monitor
from takeover.recording.predictions import format_predictions
from takeover.workflows.context import open_study
from takeover.workflows.forecast import warn_of_stale_models


@pytest.fixture(scope="module")
def context(tmp_path_factory):
    directory = extract_stored_study(tmp_path_factory.mktemp("forecast"), "study")
    with pytest.MonkeyPatch.context() as monkeypatch:  # The five takeovers need both classes.
        classes = iter(["smooth", "oscillating"] * 3)
        monkeypatch.setattr(
            "takeover.models.forecast.dataset.classify_stability", lambda *_: {"recovery": next(classes)}
        )
        workflows.train(directory, "forecast")
    return open_study(directory)


@pytest.fixture(scope="module")
def dataset(context):
    dataset = build_forecast_dataset(context.study, context.load_cohort())
    return replace(dataset, unstable=np.isin(dataset.participants, ["V02", "V04"]).astype(float))


@pytest.fixture(scope="module")
def forecast(context):
    return load_forecast(context.study.models_directory / "forecast")


@pytest.fixture(scope="module")
def recording(context):
    return load_recording(context.study.directory, "V01")


def get_marker_time_s(recording, event):
    return find_markers(recording, event)[-1].time_s


def test_labels_are_the_later_act_of_the_label_table(context, dataset):
    rows = dataset.select_rows(np.flatnonzero(dataset.participants == "V01"))
    frames = context.load_cohort().hazard_frames["V01", 1].set_index("simulated_s")["act"].clip(upper=10)
    assert rows.features["since_tor_s"][4] == pytest.approx(1.0)
    assert rows.act_s[4, [3, 7]] == pytest.approx(np.interp([2.0, 3.0], frames.index, frames))
    # Before the driver responds, both keep their velocity.
    assert rows.features["constant_velocity_act_s"][0, 0] == pytest.approx(rows.act_s[0, 0], abs=0.05)


def test_later_samples_change_no_forecast(forecast, recording):
    time_s = get_marker_time_s(recording, "tor_due") + 2.5
    rng = np.random.default_rng(0)

    def predict_with_noise(start_s):
        ego, actors = (replace(stream, values=stream.values.copy()) for stream in (recording.ego, recording.actors))
        for stream in (ego, actors):
            rows = stream.times_s > start_s
            stream.values[rows, 1:5] += rng.normal(0, 5, (rows.sum(), 4))
        markers = [marker for marker in recording.markers if marker.time_s <= time_s]
        return forecast.predict_row(time_s, markers, ego, actors)

    expected = forecast.predict_row(time_s, recording.markers, recording.ego, recording.actors)
    assert np.isfinite(expected[:9]).all()
    np.testing.assert_array_equal(predict_with_noise(time_s), expected)
    assert not np.allclose(predict_with_noise(time_s - 0.5)[:9], expected[:9])


def test_training_examples_equal_those_computed_from_the_past_alone(context, forecast, dataset):
    rows = dataset.select_rows(np.flatnonzero((dataset.participants == "V01") & np.isfinite(dataset.act_s[:, 0])))
    offline = forecast.predict_run(context.study.raw_directory / "V01/run-001", rows.index["time_s"].tolist())
    expected = forecast.model.predict(rows.features, rows.index["scenario"])
    np.testing.assert_allclose(offline.filter(regex=r"act_\d$"), expected.act_s)
    np.testing.assert_allclose(offline["p_unstable"], expected.p_unstable)


def test_live_forecast_equals_the_offline_one(context, forecast, recording):
    times_s = np.arange(get_marker_time_s(recording, "tor_due") - 1, recording.end_s + 2, 0.37)
    rows = feed_monitor(Monitor(context.study, "forecast"), recording, times_s)
    offline = forecast.predict_run(context.study.raw_directory / "V01/run-001", times_s)
    np.testing.assert_array_equal(rows, offline)
    tor_s, cleared_s, engage_s = (get_marker_time_s(recording, event) for event in ("tor_due", "cleared", "engage"))
    assert offline["p_unstable"].notna().tolist() == ((times_s >= tor_s) & (times_s < engage_s)).tolist()
    assert offline["forecast_act_8"].notna().tolist() == ((times_s >= tor_s) & (times_s < cleared_s)).tolist()


def test_labels_of_test_participants_change_none_of_their_forecasts(dataset):
    mask = dataset.participants == "V01"
    changed = replace(
        dataset,
        act_s=np.where(mask[:, None], 10 - dataset.act_s, dataset.act_s),
        unstable=np.where(mask, 1 - dataset.unstable, dataset.unstable),
    )
    expected, actual = (training.cross_validate_forecast(examples, [mask], seed=0) for examples in (dataset, changed))
    assert np.isfinite(expected["forecast"].act_s[mask]).any()
    np.testing.assert_equal(actual, expected)


def test_forecast_is_zero_from_an_unavoidable_contact_on(dataset):
    model = fit_forecast_model(dataset, 0)
    rows = dataset.select_rows(np.repeat(np.argmax(dataset.act_s.min(axis=1) == 10), 2))  # It is safe at every step.
    features = rows.features | {"ttc_s": np.array([0.6, 0.8])}
    act_s = model.predict(features, rows.index["scenario"]).act_s
    assert (act_s == 0).tolist() == [[False] * 2 + [True] * 6, [False] * 8]


def test_single_class_gives_no_probability(dataset):
    model = fit_forecast_model(replace(dataset, unstable=0 * dataset.unstable), seed=0)
    assert np.isnan(model.predict(dataset.features, dataset.index["scenario"]).p_unstable).all()


def test_intervals_follow_the_error_of_each_range():
    rng = np.random.default_rng(0)
    predicted_s = rng.uniform(0, 10, 8000)
    table = fit_interval_table(predicted_s, predicted_s + rng.normal(0, np.where(predicted_s < 5, 0.1, 1)), 2000)
    assert [table.low_s[0], table.high_s[-1]] == pytest.approx([-0.1645, 1.645], rel=0.08)
    assert fit_interval_table(predicted_s[:18], predicted_s[:18], 2000).low_s == [None]  # too few for 90%


def test_figure_shows_both_kinds_of_takeover(context):
    figure = plot_forecast(pd.read_parquet(context.study.models_directory / "forecast/predictions.parquet"), True)
    assert [axes.get_title().rpartition(" ")[2] for axes in figure.axes[:2]] == ["smooth", "unstable"]


def test_study_without_a_hazard_gets_only_the_probability(context, dataset, tmp_path, monkeypatch):
    """As with silent steering failures."""
    features = dataset.features | {"act_s": np.full(len(dataset.index), np.nan)}
    examples = replace(dataset, features=features, act_s=np.nan * dataset.act_s)
    monkeypatch.setattr(training, "build_forecast_dataset", lambda *_: examples)
    study = open_study(make_study(tmp_path)).study
    scores = training.train_forecast(study, context.load_cohort(), fold_count=2)
    assert "act" not in set(scores["task"])
    figure = plot_forecast(pd.read_parquet(tmp_path / "models/forecast/predictions.parquet"), True)
    assert [axes.get_visible() for axes in figure.axes] == [False, False, False, True]


def test_console_shows_the_last_step_and_the_probability():
    values = {"p_unstable": 0.25, "forecast_act_1": 3, "forecast_act_1_from": 2, "forecast_act_1_to": 4}
    values |= {"forecast_act_8": 2, "forecast_act_8_from": 1, "forecast_act_8_to": 3.5}
    assert format_predictions(values) == {"unstable recovery": "25%", "ACT in 2 s": "2.0 s (1.0 to 3.5)"}


def test_monitor_warns_of_stale_models(context, tmp_path, caplog):
    directory = shutil.copytree(context.study.directory, tmp_path / "study")
    caplog.set_level(logging.WARNING)
    warn_of_stale_models(open_study(directory), "must")
    assert caplog.messages == []
    path = directory / "derived/events.parquet"
    pd.read_parquet(path).iloc[1:].to_parquet(path)
    warn_of_stale_models(open_study(directory), "must")
    assert ["trials or labels have changed" in message for message in caplog.messages] == [True, True]


def test_damaged_forecast_names_the_training_command(context, tmp_path):
    directory = shutil.copytree(context.study.models_directory / "forecast", tmp_path / "forecast")
    (directory / "model.json").write_text('{"feature_names": [], "scenarios": [], "act_trees": "x"}')
    with pytest.raises(TakeoverError, match="takeover train --model forecast"):
        load_forecast(directory)


def test_virtual_session_decides_from_the_stored_forecast(context, forecast, tmp_path):
    experiment = {"lane_centring": {"when": "unstable", "above": 0}}
    make_study(tmp_path, only_scenarios=["03_jaywalker"], experiment=experiment, scenarios={"first_tor_s": 18})
    shutil.copytree(context.study.models_directory / "forecast", tmp_path / "models/forecast")
    workflows.simulate(tmp_path, 1)
    recording = load_recording(tmp_path, "V01")
    marker = find_markers(recording, "lane_centring")[0]
    assert (marker.active, marker.reason) == (True, "unstable")
    recent_times_s = recording.ego.select_interval(marker.time_s - 0.5, marker.time_s).times_s
    assert marker.p_unstable in forecast.predict_run(tmp_path / "raw/V01/run-001", recent_times_s)["p_unstable"].values
