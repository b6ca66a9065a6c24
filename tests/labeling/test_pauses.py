"""Pauses, notes and repeated attempts, from the session loop to the tables of derived/."""

import math
import shutil

import pandas as pd
import pytest

from support.maneuvers import TRIAL_START
from support.scripted_session import run_session
from support.studies import make_study
from takeover import workflows
from takeover.labeling.episodes import extract_episodes
from takeover.labeling.pauses import extract_pauses, summarize_pauses
from takeover.recording import markers
from takeover.study.json_lines import append_entries

PAUSE_S = 12.0
FORMULA_NOTE = '=HYPERLINK("x")\nThe phone rang, 전화'
TRIAL_KEY = {"drive": "main", "trial": 1}


@pytest.fixture(scope="module")
def paused_study(tmp_path_factory):
    """P01's only trial is paused in the tick of its TOR, and repeated. Each attempt has a note, and so has the end."""
    directory = make_study(tmp_path_factory.mktemp("study"), only_scenarios=["07_accident"])
    durations_s = [PAUSE_S]
    run_session(
        directory,
        repeat_first_trial=True,
        get_pause_s=lambda state: durations_s.pop() if state.alerting and durations_s else 0.0,
    )
    first_tor_s, second_tor_s = read_table(directory, "attempts")["tor_time_s"]
    notes = [
        {"text": FORMULA_NOTE, "clock_s": first_tor_s + 3, "trial": 1, "run": "run-001", "step": "drive"},
        {"text": "calm", "clock_s": second_tor_s - 1, "trial": 1, "run": "run-001", "step": "drive"},
        {"text": "left early", "clock_s": second_tor_s + 99, "trial": None, "run": None, "step": None},
    ]
    append_entries(directory / "raw/P01/notes.jsonl", notes)
    workflows.label(directory)
    return directory


def read_table(study_directory, name):
    return pd.read_csv(study_directory / "derived" / f"{name}.csv")


@pytest.mark.slow
def test_repeat_of_a_trial_paused_after_its_tor_is_analysed_and_flagged(paused_study):
    [event] = read_table(paused_study, "events").itertuples()
    assert (event.attempt, event.status, event.repeated_after_tor, event.excluded) == (2, "ok", True, False)
    assert event.tot_s == pytest.approx(1.2, abs=0.003)
    assert (event.pause_count, event.note_count) == (0, 2)


@pytest.mark.slow
def test_each_attempt_has_a_row_with_its_pauses(paused_study):
    attempts = read_table(paused_study, "attempts")[["attempt", "status", "analysed", "pause_count", "paused_s"]]
    assert list(attempts.itertuples(False, None)) == [(1, "aborted", False, 1, PAUSE_S), (2, "ok", True, 0, 0)]


@pytest.mark.slow
def test_pause_has_a_row(paused_study):
    [pause] = read_table(paused_study, "pauses").itertuples()
    assert (pause.participant, pause.run, pause.trial, pause.attempt) == ("P01", "run-001", 1, 1)
    assert (pause.phase, pause.cause, pause.duration_s) == ("on", "pause", PAUSE_S)
    assert 0 < pause.from_tor_s < 0.1


@pytest.mark.slow
def test_notes_have_their_attempt_and_stay_text(paused_study):
    notes = read_table(paused_study, "notes")
    assert notes["text"].tolist() == [f"'{FORMULA_NOTE}", "calm", "left early"]
    assert notes["attempt"].tolist() == pytest.approx([1, 2, math.nan], nan_ok=True)
    assert notes["from_tor_s"].tolist() == pytest.approx([3, -1, math.nan], abs=1e-5, nan_ok=True)


@pytest.mark.slow
def test_withdrawal_erases_every_copy_of_a_note(paused_study, tmp_path):
    directory = shutil.copytree(paused_study, tmp_path / "study")

    def list_files_with_note():
        return [path.name for path in directory.rglob("*.*") if path.is_file() and b"left early" in path.read_bytes()]

    assert {"notes.jsonl", "notes.csv", "P01.json"} <= set(list_files_with_note())
    workflows.withdraw(directory, "P01")
    assert list_files_with_note() == []
    assert list((directory / "derived").iterdir()) == []


def extract_trial_pauses(*pause_markers):
    """Return the pauses and the episode of a trial with its TOR at 0 s, its hand-back at 9 s and its end at 20 s."""
    trial_markers = [
        TRIAL_START,
        markers.TorDueMarker(time_s=0, premature=False, **TRIAL_KEY),
        markers.CueMarker(time_s=0, modality="beep", **TRIAL_KEY),
        markers.TakeoverMarker(time_s=1),
        markers.ClearedMarker(time_s=8),
        markers.EngageMarker(time_s=9),
        markers.TrialEndMarker(time_s=20, **TRIAL_KEY),
    ]
    all_markers = sorted([*trial_markers, *pause_markers], key=lambda marker: marker.time_s)
    [episode] = extract_episodes(all_markers, 30)
    return extract_pauses(all_markers, [episode]), episode


@pytest.mark.parametrize(
    ("start_s", "expected_phase", "expected_status", "expected_count"),
    [
        (-30, None, "ok", 1),
        (-5.2, "before", "aborted", 1),
        (2, "on", "aborted", 1),
        (10, "after", "ok", 1),
        (16, None, "ok", 1),
        (21, None, "ok", 0),
    ],
)
def test_pause_has_the_phase_that_it_cut_short(start_s, expected_phase, expected_status, expected_count):
    pauses, episode = extract_trial_pauses(
        markers.PauseMarker(time_s=start_s, reason="focus"), markers.ResumeMarker(time_s=start_s + 0.5)
    )
    assert [(pause.phase, pause.cause) for pause in pauses] == [(expected_phase, "focus")]
    assert episode.status == expected_status
    assert summarize_pauses(pauses, episode) == {"pause_count": expected_count, "paused_s": 0.5 * expected_count}


def test_pause_for_a_rating_is_not_counted():
    pauses, episode = extract_trial_pauses(
        markers.PauseMarker(time_s=-49, reason="wait"), markers.ResumeMarker(time_s=-40)
    )
    assert [pause.cause for pause in pauses] == ["rating"]
    assert summarize_pauses(pauses, episode) == {"pause_count": 0, "paused_s": 0}


def test_pause_without_an_end_has_no_duration():
    pauses, episode = extract_trial_pauses(markers.PauseMarker(time_s=2, reason="paused"))
    assert math.isnan(summarize_pauses(pauses, episode)["paused_s"])
