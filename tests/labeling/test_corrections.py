"""Storing corrections: validation, idempotence, history and undo."""

import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from support.maneuvers import EPISODE, make_attempt, make_ego
from takeover.common.errors import TakeoverError
from takeover.labeling.attempts import Attempt
from takeover.labeling.corrections import (
    Corrections,
    ExclusionCorrection,
    NdrtCorrection,
    NdrtSpan,
    TakeoverCorrection,
    UndoCorrection,
    append_correction,
    read_attempt_history,
    read_history,
)
from takeover.labeling.episodes import Episode
from takeover.study.directory import Study
from takeover.study.json_lines import append_entries

EXCLUSION = ExclusionCorrection(excluded=True, reason="asleep")
HOLD_MUTEX_SCRIPT = """
import sys
from pathlib import Path
from takeover.study.json_lines import append_entries
from takeover.study.locks import hold_mutex

directory = Path(sys.argv[1])
entry = {"request_id": "a", "trial": 1, "attempt": 1, "kind": "exclusion", "excluded": True, "reason": "asleep"}
with hold_mutex(directory, "corrections"):
    print("locked", flush=True)
    sys.stdin.readline()
    append_entries(directory / "raw/P01/corrections.jsonl", [entry])
"""


@pytest.fixture
def study(tmp_path):
    (tmp_path / "study.yaml").write_text("format_version: 1")
    (tmp_path / "raw/P01/run-001").mkdir(parents=True)
    return Study(tmp_path)


@pytest.fixture
def attempt(study):
    """It starts at -50 s, has its takeover at 1 s and its outcome at 8 s, and ends at 21 s."""
    attempt = make_attempt(make_ego(), participant_directory=study.raw_directory / "P01")
    attempt.run.info["trials"] = [{"ndrt": "reading"}]
    attempt.run.info["settings"]["experiment"]["ndrts"] = ["video"]
    return attempt


def reload_attempt(attempt):
    return Attempt(attempt.episode, attempt.recording, attempt.run)


def test_entry_names_its_run_trial_and_attempt(study, attempt):
    entry = append_correction(study, attempt, EXCLUSION, "a")
    assert (entry.entry_id, entry.run, entry.trial, entry.attempt) == ("a", "run-001", 1, 1)
    assert read_history(attempt.participant_directory) == [entry]
    assert reload_attempt(attempt).corrections == Corrections(is_excluded=True, exclusion_reason="asleep")


@pytest.mark.parametrize("other", [{"run": "run-002"}, {"trial": 2}, {"attempt": 2}])
def test_entry_of_another_attempt_does_not_apply(attempt, other):
    entry = {"run": "run-001", "trial": 1, "attempt": 1} | other | EXCLUSION.model_dump()
    append_entries(attempt.participant_directory / "corrections.jsonl", [entry])
    assert reload_attempt(attempt).corrections == Corrections()


def test_repeated_request_does_not_override_a_later_one(study, attempt):
    first = append_correction(study, attempt, EXCLUSION, "a")
    append_correction(study, attempt, ExclusionCorrection(excluded=False), "b")
    assert append_correction(study, attempt, EXCLUSION, "a") == first
    assert reload_attempt(attempt).corrections.is_excluded is False


def test_request_id_of_another_correction_is_refused(study, attempt):
    append_correction(study, attempt, EXCLUSION, "a")
    with pytest.raises(TakeoverError, match="belongs to another correction"):
        append_correction(study, attempt, ExclusionCorrection(excluded=False), "a")


def test_concurrent_threads_store_each_request_once(study, attempt):
    with ThreadPoolExecutor(8) as executor:
        list(executor.map(lambda request_id: append_correction(study, attempt, EXCLUSION, request_id), "aaaabbbb"))
    assert sorted(entry.entry_id for entry in read_attempt_history(attempt)) == ["a", "b"]


def test_request_that_another_process_is_storing_is_stored_once(study, attempt):
    command = [sys.executable, "-c", HOLD_MUTEX_SCRIPT, str(study.directory)]
    with (
        ThreadPoolExecutor(1) as executor,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process,
    ):
        assert process.stdout.readline() == "locked\n"
        future = executor.submit(append_correction, study, attempt, EXCLUSION, "a")
        with pytest.raises(TimeoutError):
            future.result(timeout=0.1)
        process.communicate("\n")
        assert read_attempt_history(attempt) == [future.result()]


@pytest.mark.parametrize(
    ("correction", "expected_message"),
    [
        (NdrtCorrection(ndrt="video", from_s=-4197, to_s=1), r"From \(-4197 s\) is outside .* from -50 s to 21 s"),
        (NdrtCorrection(ndrt="video", from_s=-5, to_s=21.5), r"To \(21.5 s\) is outside"),
        (NdrtCorrection(ndrt="video", from_s=2, to_s=1), "must not be after To"),
        (NdrtCorrection(ndrt="chess", from_s=-5, to_s=1), "Choose one of: none, reading, video"),
        (TakeoverCorrection(tot_s=0, reason="bump"), "from 0.001 s to 8 s"),
        (TakeoverCorrection(tot_s=8.1, reason="bump"), "from 0.001 s to 8 s"),
        (TakeoverCorrection(tot_s=2, reason=" "), "Give a reason for correcting"),
        (ExclusionCorrection(excluded=True), "Give a reason for excluding"),
        (ExclusionCorrection(excluded=True, reason="x" * 501), "The limit is 500"),
        (UndoCorrection(undoes="unknown"), "no correction 'unknown'"),
    ],
)
def test_invalid_correction_is_refused(study, attempt, correction, expected_message):
    with pytest.raises(TakeoverError, match=expected_message):
        append_correction(study, attempt, correction, "a")
    assert read_attempt_history(attempt) == []


@pytest.mark.parametrize(
    ("episode", "expected_message"),
    [
        (replace(EPISODE, status="no_takeover"), "has status no_takeover"),
        (replace(EPISODE, status="premature"), "has status premature"),
        (Episode(EPISODE.start, "skipped"), "ended before its TOR"),
    ],
)
def test_only_a_recorded_takeover_can_be_corrected(study, attempt, episode, expected_message):
    with pytest.raises(TakeoverError, match=expected_message):
        append_correction(study, replace(attempt, episode=episode), TakeoverCorrection(tot_s=2, reason="bump"), "a")


def test_correction_does_not_recreate_a_withdrawn_participant(study, attempt):
    shutil.rmtree(attempt.participant_directory)
    with pytest.raises(TakeoverError, match="has no run-001"):
        append_correction(study, attempt, EXCLUSION, "a")
    assert not attempt.participant_directory.exists()


def test_undo_restores_the_previous_value_and_keeps_every_line(study, attempt):
    path = attempt.participant_directory / "corrections.jsonl"
    append_correction(study, attempt, TakeoverCorrection(tot_s=2, takeover_by="brake", reason="bump"), "a")
    append_correction(study, attempt, TakeoverCorrection(tot_s=3, reason="later"), "b")
    stored = path.read_bytes()
    takeover_times_s = []
    for entry_id in "ba":
        attempt = reload_attempt(attempt)
        takeover_times_s.append(attempt.episode.takeover_s)
        append_correction(study, attempt, UndoCorrection(undoes=entry_id), f"undo-{entry_id}")
    assert takeover_times_s == [3, 2]
    episode = reload_attempt(attempt).episode
    assert (episode.takeover_s, episode.takeover_method) == (EPISODE.takeover_s, EPISODE.takeover_method)
    assert path.read_bytes().startswith(stored)
    assert [entry.is_undone for entry in read_attempt_history(attempt)] == [True, True, False, False]


@pytest.mark.parametrize(("entry_id", "expected_message"), [("a", "already undone"), ("b", "cannot be undone")])
def test_second_undo_is_refused(study, attempt, entry_id, expected_message):
    append_correction(study, attempt, EXCLUSION, "a")
    for _ in range(2):
        append_correction(study, attempt, UndoCorrection(undoes="a"), "b")
    with pytest.raises(TakeoverError, match=expected_message):
        append_correction(study, attempt, UndoCorrection(undoes=entry_id), "c")


def test_entries_without_run_and_request_id_apply_and_can_be_undone(study, attempt):
    entry = {"trial": 1, "attempt": 1, "kind": "ndrt", "ndrt": "video", "from_s": -4197, "to_s": 1}
    append_entries(attempt.participant_directory / "corrections.jsonl", [entry, entry])
    first, second = read_attempt_history(attempt)
    append_correction(study, attempt, UndoCorrection(undoes=second.entry_id), "a")
    assert reload_attempt(attempt).corrections.ndrt_span == NdrtSpan("video", -4197, 1)
    append_correction(study, attempt, UndoCorrection(undoes=first.entry_id), "b")
    assert reload_attempt(attempt).corrections == Corrections()
