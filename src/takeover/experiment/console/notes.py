"""The experimenter's notes on a visit."""

import threading
from datetime import datetime
from pathlib import Path
from typing import Any

from takeover.study.json_lines import append_entries, read_entries


class NoteLog:
    """Keeps notes in memory until `start_storing`, so that none is stored without consent."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._pending: list[dict[str, Any]] = []
        self._is_storing = False
        self._lock = threading.Lock()

    def add_note(self, request_id: str, **entry: Any) -> None:
        """Add a note, unless one with `request_id` exists."""
        wall_clock = datetime.now().astimezone().isoformat(timespec="milliseconds")
        with self._lock:
            if all(note.get("request_id") != request_id for note in (*read_entries(self._path), *self._pending)):
                self._pending.append({"wall_clock": wall_clock, **entry, "request_id": request_id})
            self._flush_pending()

    def read_notes(self) -> list[dict[str, Any]]:
        with self._lock:
            return [*read_entries(self._path), *self._pending]

    def start_storing(self) -> None:
        with self._lock:
            self._is_storing = True
            self._flush_pending()

    def _flush_pending(self) -> None:
        if self._is_storing and self._pending:
            append_entries(self._path, self._pending)
            self._pending = []
