"""The window of pre-TOR physiology, and the defaults of imported trials, through `import` and `label`."""

import numpy as np
import pandas as pd
import pytest

from support.studies import make_study
from takeover import workflows
from takeover.study.json_lines import append_entries

RATE_HZ = 100
RESTING_BPM = 60
AROUSED_BPM = 100


def import_session(tmp_path, events, aroused_until_s, gap_s=(0, 0)):
    """Import a PPG of 200 s that is at AROUSED_BPM from 100 s to `aroused_until_s`. Return the study's directory."""
    times_s = np.arange(200 * RATE_HZ) / RATE_HZ
    rates_bpm = np.where((times_s > 100) & (times_s < aroused_until_s), AROUSED_BPM, RESTING_BPM)
    phase = np.cumsum(rates_bpm / 60 / RATE_HZ) % 1
    ppg = pd.DataFrame({"time_s": times_s, "ppg": phase**2 * np.exp(-phase / 0.08)})
    ppg[~ppg["time_s"].between(*gap_s)].to_csv(tmp_path / "ppg.csv", index=False)
    pd.DataFrame({"scenario": "works", **events}).to_csv(tmp_path / "events.csv", index=False)
    study_directory = make_study(tmp_path / "study")
    workflows.import_session(study_directory, "P01", tmp_path / "events.csv", [tmp_path / "ppg.csv"])
    return study_directory


def make_events(second_tor_s, **columns):
    """Return two trials. The first one's `after` phase ends at 115 s."""
    tor_s = np.array([100, second_tor_s])
    return {"tor_s": tor_s, "takeover_s": tor_s + 1, "reengage_s": tor_s + 10, **columns}


@pytest.mark.parametrize(
    ("tor_s", "ndrt_s", "expected_window_s", "expected_measures"),
    [
        (180, 62, 60, ["hr_bpm", "rmssd_ms", "sdnn_ms"]),
        (150, None, 35, ["hr_bpm", "rmssd_ms"]),
        (150, 20, 20, ["hr_bpm"]),
        (123, None, 8, []),
    ],
)
def test_window_holds_neither_the_previous_takeover_nor_the_previous_task(
    tmp_path, tor_s, ndrt_s, expected_window_s, expected_measures
):
    events = make_events(tor_s, ndrt_s=[None, ndrt_s])
    first, second = workflows.label(import_session(tmp_path, events, tor_s - expected_window_s)).to_dict("records")
    assert (first["physiology_window_s"], first["hr_bpm"]) == (60, pytest.approx(RESTING_BPM, abs=0.1))
    assert (second["physiology_window_s"], second["since_previous_trial_s"]) == (expected_window_s, tor_s - 115)
    for name in ("hr_bpm", "rmssd_ms", "sdnn_ms"):
        assert pd.notna(second[name]) == (name in expected_measures)
        assert (f"{name} needs" in str(second["physiology_missing_reason"])) == (name not in expected_measures)
    assert not abs(second["hr_bpm"] - RESTING_BPM) > 0.2


@pytest.mark.parametrize(("from_s", "to_s"), [(-15, 1), (-50, -15)])
def test_window_follows_a_corrected_task(tmp_path, from_s, to_s):
    study_directory = import_session(tmp_path, make_events(180), aroused_until_s=165)
    assert not workflows.label(study_directory)["hr_bpm"][1] < RESTING_BPM + 10
    correction = {"trial": 2, "attempt": 1, "kind": "ndrt", "ndrt": "phone", "from_s": from_s, "to_s": to_s}
    append_entries(study_directory / "raw" / "P01" / "corrections.jsonl", [correction])
    row = workflows.label(study_directory).iloc[1]
    assert (row["physiology_window_s"], row["hr_bpm"]) == (15, pytest.approx(RESTING_BPM, abs=0.2))


def test_gap_in_the_signal_shortens_the_window(tmp_path):
    row = workflows.label(import_session(tmp_path, make_events(180), 0, gap_s=(130, 140))).iloc[1]
    assert row["physiology_window_s"] == pytest.approx(40, abs=0.05)
    assert row["physiology_missing_reason"] == "sdnn_ms needs 60 s"


def test_importer_defaults_are_not_measurements(tmp_path):
    events = workflows.label(import_session(tmp_path, make_events(150, ndrt_s=[60, None]), 0))
    assert events["ndrt_s"].tolist() == pytest.approx([60, np.nan], nan_ok=True)
    unmeasured = ["cue_delay_s", "audio_lag_s", "slowest_tick_s", "timing_disturbed", "collision", "later_collision"]
    assert events[unmeasured].isna().all(axis=None)
    assert events["driving_missing_reason"].tolist() == ["no vehicle samples"] * 2
