"""One participant's rows of the derived tables as plain values, which load much faster than Parquet."""

import json
import threading
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Self

import pandas as pd

from takeover.common.atomic_files import write_atomically

type Row = dict[str, Any]  # by column, with None for an empty value

_write_lock = threading.Lock()  # The threads of a process share the temporary file of `write_atomically`.


@dataclass(frozen=True)
class ParticipantRows:
    """Each attribute has the rows of the CSV file of that name. The TOT classes, which need the cohort, are empty."""

    events: list[Row] = field(default_factory=list)
    attempts: list[Row] = field(default_factory=list)
    streams: list[Row] = field(default_factory=list)
    pauses: list[Row] = field(default_factory=list)
    notes: list[Row] = field(default_factory=list)
    damage: list[Row] = field(default_factory=list)

    @classmethod
    def from_tables(cls, tables: Mapping[str, pd.DataFrame]) -> Self:
        names = [definition.name for definition in fields(cls) if definition.name in tables]
        return cls(**{name: convert_to_rows(tables[name]) for name in names})


def convert_to_rows(table: pd.DataFrame) -> list[Row]:
    """Return the rows of `table` with Python's own types."""
    columns = {str(name): column.tolist() for name, column in table.items()}
    return [
        {name: None if pd.isna(values[index]) else values[index] for name, values in columns.items()}
        for index in range(len(table))
    ]


def read_rows_file(path: Path, key: str) -> ParticipantRows | None:
    """Return the rows at `path`, or None if the file is missing, is damaged, or was written with another `key`."""
    try:
        stored_key, tables = json.loads(path.read_bytes())
        return ParticipantRows(**tables) if stored_key == key else None
    except OSError, ValueError, TypeError:
        return None


def write_rows_file(path: Path, key: str, rows: ParticipantRows) -> None:
    with _write_lock, write_atomically(path) as temporary_path:
        temporary_path.write_text(json.dumps([key, vars(rows)]), encoding="utf-8")
