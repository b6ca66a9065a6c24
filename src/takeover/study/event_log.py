"""Appends to and queries a study's JSON Lines logs, and relates their entries to runs."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from takeover.study.directory import Run, Study, inspect_runs
from takeover.study.json_lines import append_entries, read_entries

VISIT_FILE = "visit.jsonl"
NOTES_FILE = "notes.jsonl"
WITHDRAWALS_FILE = "withdrawals.jsonl"
MAX_VALUE_LENGTH = 60  # characters of a setting's value in a list of differences
LOG_RESOLUTION = timedelta(milliseconds=1)


def append_log_entry(path: Path, **entry: Any) -> None:
    """Append `entry` to the log at `path`, with the local time as `wall_clock` (ISO 8601)."""
    append_entries(path, [{"wall_clock": datetime.now().astimezone().isoformat(timespec="milliseconds"), **entry}])


def read_visit_log(study: Study, participant: str, event: str) -> list[dict[str, Any]]:
    """Return the entries of type `event` in the participant's visit.jsonl, oldest first."""
    entries = read_entries(study.get_participant_directory(participant) / VISIT_FILE)
    return [entry for entry in entries if entry["event"] == event]


def list_withdrawn_participants(study: Study) -> list[str]:
    return [entry["participant"] for entry in read_entries(study.raw_directory / WITHDRAWALS_FILE)]


def list_counted_runs(study: Study, synthetic: bool) -> list[Run]:
    """Return the virtual (`synthetic`) or the real runs, oldest first, without pilots and imported runs."""
    runs = [
        run
        for participant in study.list_participants()
        for run in study.list_runs(participant)
        if run.info["synthetic"] == synthetic and not run.info["pilot"] and _has_start_time(run)
    ]
    return sorted(runs, key=get_start_time)


def _has_start_time(run: Run) -> bool:
    """Return False for an imported run."""
    return "anchor" in run.info


def get_start_time(run: Run) -> datetime:
    return datetime.fromisoformat(run.info["anchor"]["wall_clock"])


def find_run_at(runs: Sequence[Run], wall_clock: str) -> Run:
    """Return the last of `runs` that began by `wall_clock` (ISO 8601), or the first if none did."""
    latest_start = datetime.fromisoformat(wall_clock) + LOG_RESOLUTION
    for run in reversed(runs):
        if _has_start_time(run) and get_start_time(run) < latest_start:
            return run
    return runs[0]


def list_finished_steps(run: Run) -> set[str]:
    """Return the protocol steps that visit.jsonl records as done during `run`."""
    runs = [other for other, reason in inspect_runs(run.path.parent).items() if reason is None or other == run]
    entries = (entry for entry in read_entries(run.path.parent / VISIT_FILE) if entry["event"] == "step_done")
    return {entry["step"] for entry in entries if find_run_at(runs, entry["wall_clock"]) == run}


def iter_setting_differences(old: Any, new: Any, key_path: str = "") -> Iterator[tuple[str, str, str]]:
    """Yield (dotted key path, old value, new value) for each leaf that differs between two JSON values.

    Lists of mappings that have the same length are compared item by item, numbered from 1.
    """
    are_parallel_lists = isinstance(old, list) and isinstance(new, list) and len(old) == len(new)
    if are_parallel_lists and any(isinstance(item, dict) for item in old):
        old = dict(enumerate(old, 1))
        new = dict(enumerate(new, 1))
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from iter_setting_differences(old.get(key), new.get(key), f"{key_path}.{key}".lstrip("."))
    elif old != new:
        yield key_path, str(old)[:MAX_VALUE_LENGTH], str(new)[:MAX_VALUE_LENGTH]
