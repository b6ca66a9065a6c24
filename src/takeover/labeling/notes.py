"""Reads the experimenter's notes, and relates each to an attempt."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from takeover.labeling.episodes import Episode
from takeover.study.event_log import NOTES_FILE
from takeover.study.json_lines import read_entries

NOTE_DTYPES = {
    "participant": "string",
    "run": "string",
    "step": "string",
    "trial": "Int64",
    "attempt": "Int64",
    "time_s": "float64",
    "from_tor_s": "float64",
    "text": "string",
    "synthetic": "boolean",
}


def read_note_rows(
    participant_directory: Path, episodes_by_run: Mapping[str, Sequence[Episode]]
) -> list[dict[str, Any]]:
    """Return, per note, the columns of notes.csv that do not describe the participant."""
    rows = []
    for entry in read_entries(participant_directory / NOTES_FILE):
        row = {name: entry.get(name) for name in ("run", "step", "trial", "attempt", "text")}
        time_s = row["time_s"] = entry.get("clock_s")
        if time_s is not None and (episode := _find_episode(row, episodes_by_run.get(entry.get("run", ""), []))):
            row |= {"attempt": episode.attempt, "from_tor_s": time_s - episode.tor_s}
        rows.append(row)
    return rows


def _find_episode(row: Mapping[str, Any], episodes: Sequence[Episode]) -> Episode | None:
    """Return the attempt that the note names, or else the last one at its trial that had started."""
    for episode in reversed(episodes):
        is_match = episode.attempt == row["attempt"] if row["attempt"] else episode.start.time_s <= row["time_s"]
        if episode.trial == row["trial"] and is_match:
            return episode
    return None
