"""Appends to and reads a study's JSON Lines files. A crash damages at most the line being written."""

import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

RATING_KEYS = {"trial", "attempt", "scale", "phase", "value"}
# The keys that a valid entry has, by file name.
REQUIRED_KEYS = {
    "answers.jsonl": {"step", "survey", "item", "value"},
    "corrections.jsonl": {"trial", "attempt", "kind"},
    "in_situ.jsonl": RATING_KEYS,
    "notes.jsonl": {"text"},
    "ratings.jsonl": RATING_KEYS,
    "visit.jsonl": {"event"},
    "withdrawals.jsonl": {"participant"},
}


def append_entries(path: Path, entries: Iterable[dict[str, Any]]) -> None:
    """Append one JSON line per entry, and sync the file. A truncated last line is terminated first."""
    path.parent.mkdir(parents=True, exist_ok=True)
    is_truncated = path.exists() and path.read_bytes()[-1:] not in (b"", b"\n")
    lines = b"".join(json.dumps(entry).encode() + b"\n" for entry in entries)
    with path.open("ab") as file:
        file.write(b"\n" + lines if is_truncated else lines)
        file.flush()
        os.fsync(file.fileno())


def read_entries(path: Path) -> list[dict[str, Any]]:
    """Return the valid entries, oldest first. `parse_log` also reports the invalid ones."""
    return [entry for entry in parse_log(path).values() if entry is not None]


def parse_log(path: Path, start_byte: int = 0) -> dict[int, dict[str, Any] | None]:
    """Map the number of each non-blank line, counted from `start_byte`, to its entry, or to None if it is invalid."""
    if not path.exists():
        return {}
    required_keys = REQUIRED_KEYS.get(path.name, set())
    lines = path.read_bytes()[start_byte:].splitlines()
    return {number: _parse_entry(line, required_keys) for number, line in enumerate(lines, 1) if line.strip()}


def _parse_entry(line: bytes, required_keys: set[str]) -> dict[str, Any] | None:
    try:
        entry = json.loads(line)
    except ValueError:
        return None
    return entry if isinstance(entry, dict) and required_keys <= entry.keys() else None
