"""`load_study` and the physiology of each phase, on an imported session whose signals are known."""

import runpy
import sys

import numpy as np
import pandas as pd
import pytest

import takeover
from support.known_physiology import make_ecg, make_response
from support.paths import REPOSITORY_ROOT
from support.studies import extract_stored_study, load_recording, make_study
from takeover import workflows
from takeover.common.errors import TakeoverError

RATE_HZ = 250
TOR_TIMES_S = np.array([100.0, 160.0, 220.0])


@pytest.fixture(scope="module")
def known_study(tmp_path_factory):
    """At rest: 60 bpm, 4 µS and 12 breaths a minute. From 70 s: 75 bpm, 5 µS and 20 breaths a minute.

    The first TOR has a response, the second has none, and at the third the electrodes lose contact.
    """
    directory = tmp_path_factory.mktemp("known")
    times_s = np.arange(260 * RATE_HZ) / RATE_HZ
    eda_us = np.interp(times_s, [65, 80], [4, 5]) + make_response(times_s, 102, 0.5) + 1e-4 * np.sin(times_s)
    eda_us[(times_s > 219) & (times_s < 231)] = 0.01
    signals = {
        "time_s": times_s,
        "ecg": make_ecg(times_s, np.r_[0.5:70:1.0, 70.5:260:0.8]),
        "eda": eda_us,
        "resp": np.sin(2 * np.pi * np.cumsum(np.where(times_s < 70, 12, 20)) / 60 / RATE_HZ),
    }
    pd.DataFrame(signals).to_csv(directory / "body.csv", index=False)
    pd.DataFrame({"time_s": times_s[::5], "seat": times_s[::5]}).to_csv(directory / "seat.csv", index=False)
    events = {"tor_s": TOR_TIMES_S, "takeover_s": TOR_TIMES_S + np.array([1, 2, 3]), "reengage_s": TOR_TIMES_S + 10}
    pd.DataFrame({"scenario": "works", **events}).to_csv(directory / "events.csv", index=False)
    study_directory = make_study(directory / "study")
    paths = [directory / "body.csv", directory / "seat.csv"]
    workflows.import_session(study_directory, "P01", directory / "events.csv", paths, baseline_s=(5, 60))
    return takeover.load_study(study_directory)


@pytest.fixture(scope="module")
def stored_directory(tmp_path_factory):
    return extract_stored_study(tmp_path_factory.mktemp("stored"), "my-study")


@pytest.mark.parametrize("phase", ["before", "on", "after"])
def test_phases_have_the_known_means_and_changes(known_study, phase):
    row = known_study.events.iloc[1]
    expected = {"hr_{}_bpm": 75, "scl_{}_us": 5, "breathing_{}_per_min": 20, "scr_{}_per_min": 0}
    expected |= {"hr_{}_change_bpm": 15, "scl_{}_change_us": 1, "breathing_{}_change_per_min": 8}
    assert {name: row[name.format(phase)] for name in expected} == pytest.approx(expected, rel=0.03)


def test_absent_response_is_zero_but_a_masked_one_is_missing(known_study):
    events = known_study.events
    np.testing.assert_allclose(events["scr_amplitude_us"], [0.5, 0, np.nan], atol=0.03)
    np.testing.assert_allclose(events["scr_latency_s"], [2, np.nan, np.nan], atol=0.2)
    np.testing.assert_allclose(events["scr_on_per_min"], [6, 0, np.nan], atol=1e-6)
    assert np.isnan(events["scl_on_us"][2])


def test_epochs_of_a_stream_without_a_role_are_aligned_to_each_anchor(known_study):
    """The value of the stream is its time."""
    values, trials = epochs = known_study.get_epochs("seat", -2, 3)
    assert (values.shape, epochs.channels, trials["trial"].tolist()) == ((3, 500, 1), ["seat"], [1, 2, 3])
    np.testing.assert_allclose(values[:, :, 0], TOR_TIMES_S[:, None] + epochs.times_s, atol=1e-3)
    anchors = {"takeover": [1, 2, 3], "hand_back": [10, 10, 10], "engage": [10, 10, 10]}
    for anchor, offsets_s in anchors.items():
        actual_s = np.asarray(known_study.get_epochs("seat", 0, 1, anchor))[:, 0, 0]
        np.testing.assert_allclose(actual_s, TOR_TIMES_S + offsets_s, atol=1e-3)


def test_missing_anchor_or_signal_is_nan(known_study):
    values, _ = known_study.get_epochs("seat", 0, 50, pd.Series({0: 0.5, 2: 0.0}), rate_hz=1)
    assert np.isnan(values[:, :, 0]).sum(axis=1).tolist() == [0, 50, 10]


def test_anchor_follows_the_rows_of_a_renumbered_trial_table(known_study):
    trials = known_study.trials.iloc[::-1].reset_index(drop=True)
    for anchor in ("tot_s", trials["tot_s"]):
        values, _ = known_study.get_epochs("seat", 0, 1, anchor, trials=trials)
        np.testing.assert_allclose(values[:, 0, 0], [223, 162, 101], atol=1e-3)
    with pytest.raises(TakeoverError, match="does not have the index of events"):
        known_study.get_epochs("seat", 0, 1, known_study.events["tot_s"], trials=trials)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("hr_bmp", 0, 1), "Did you mean 'hr_bpm'"),
        (("eda", 0, 1, "takover"), "Did you mean 'takeover'"),
        (("eda", 1, 0), "start_s must be less than end_s"),
        (("eda", 0, 1e7), "Lower rate_hz"),
    ],
)
def test_invalid_arguments_are_explained(known_study, arguments, message):
    with pytest.raises(TakeoverError, match=message):
        known_study.get_epochs(*arguments)


@pytest.mark.slow
def test_epochs_agree_with_the_frames_and_the_recording(stored_directory):
    study = takeover.load_study(stored_directory)
    assert study.get_epochs("imu", -1, 1, trials=study.events).values.shape == (5, 200, 6)
    assert len(study.trials) == (~study.events["excluded"]).sum() == 4
    act_s, trials = study.get_epochs("act", 0, 1, rate_hz=300)
    brake, _ = study.get_epochs("takeover.inputs", 0, 4, rate_hz=1)
    for index, trial in enumerate(trials.itertuples()):
        frames = study.frames.query("participant == @trial.participant and target == 'hazard' and 0 < time_s < 0.99")
        assert set(frames["act"]) <= set(act_s[index, :, 0])
        inputs = load_recording(stored_directory, trial.participant).inputs
        np.testing.assert_array_equal(brake[index, 3], inputs.select_interval(0, trial.tor_time_s + 3).values[-1])
    for signal in study.signals:
        assert study.get_epochs(signal, 0, 0.02).values.shape[:2] == (4, 2)


@pytest.mark.slow
def test_example_script_writes_a_figure_and_prints_a_test(tmp_path, monkeypatch, capsys):
    study_directory = make_study(tmp_path / "study", only_scenarios=["03_jaywalker", "07_accident", "04_bus_stop"])
    workflows.simulate(study_directory, 3)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["", "study"])
    monkeypatch.setenv("MPLBACKEND", "Agg")
    runpy.run_path(REPOSITORY_ROOT / "docs/examples/speed_after_takeover.py")
    assert "ndrt" in capsys.readouterr().out
    assert (tmp_path / "speed.png").stat().st_size > 10_000
    assert pd.read_csv(tmp_path / "speed-trials.csv")["speed_loss_kmh"].between(0, 55).all()
