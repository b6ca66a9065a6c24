"""Imports experiments 2 and 4 of AdVitam (Meteier et al., 2023), by their layout. Untested on the real files."""

import math
import re
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from takeover.common.errors import TakeoverError
from takeover.common.progress import track_progress
from takeover.exchange.importers.session import SourceSession, store_run
from takeover.experiment.config.session_config import SessionConfig
from takeover.recording.readers.biosignals import read_biosignals
from takeover.study.table_reader import Table, read_table

RECORDINGS_DIRECTORY = "Raw/Physio/Txt"
DRIVING_DIRECTORY = "Raw/Driving"
EXPERIMENT_2_TABLE = "Preprocessed/Physio and Driving/timestamps_obstacles.csv"
EXPERIMENT_4_TABLE = "Preprocessed/Questionnaire/Exp4_Database.csv"
HAZARD_TYPES = dict.fromkeys(("Deer", "Cone", "Frog", "Can"), "obstacle") | dict.fromkeys(("FA1", "FA2"), "none")
REACTION_TIME_PATTERN = re.compile(r"RT\s*:\s*(\d+\.?\d*)")
# The files do not say when a takeover ended. It is assumed to end at the later of these two times.
DURATION_AFTER_TOR_S = 20.0
DURATION_AFTER_TAKEOVER_S = 1.0


class _MarkerTimes(dict[str, float]):
    """The times of a recording's markers in seconds, by lower-case label."""

    def __missing__(self, label: str) -> float:
        raise TakeoverError(f"no marker {label!r}.")


def import_advitam(config: SessionConfig, source_directory: Path) -> tuple[list[str], list[str]]:
    """Import each participant in `source_directory` who is not yet in the study.

    Returns:
        The imported participants, and an error message for each one who was rejected.
    """
    paths = sorted((source_directory / RECORDINGS_DIRECTORY).glob("*.txt"))
    recording_paths = [path for path in paths if not path.stem.endswith("-markers")]
    if recording_paths and (source_directory / EXPERIMENT_2_TABLE).is_file():
        experiment = 2
        columns = ["subject_id", "label_st"]
        table = read_table(source_directory / EXPERIMENT_2_TABLE, columns)
    elif recording_paths and (source_directory / EXPERIMENT_4_TABLE).is_file():
        experiment = 4
        columns = ["participant_code", "order_scenario", "kss_b_1", "kss_b_2"]
        table = read_table(source_directory / EXPERIMENT_4_TABLE, columns)
    else:
        raise TakeoverError(
            f"{source_directory} needs {RECORDINGS_DIRECTORY}, and {EXPERIMENT_2_TABLE} or {EXPERIMENT_4_TABLE}. "
            "Give the directory Exp2 or Exp4."
        )
    codes = [_normalize_code(code) for code in table.get_texts(columns[0])]
    pending_paths = [path for path in recording_paths if not config.study.list_runs(path.stem)]
    imported_participants = []
    errors = []
    for path in track_progress(pending_paths, "Importing"):
        participant = path.stem
        try:
            if _normalize_code(participant) not in codes:
                raise TakeoverError(f"{table.path} has no row for {participant}.")
            row_index = codes.index(_normalize_code(participant))
            store_run(config, participant, _read_session(source_directory, path, experiment, table, row_index))
        except TakeoverError as error:
            errors.append(f"{participant}: {error}")
        else:
            imported_participants.append(participant)
    return imported_participants, errors


def _normalize_code(code: str) -> str:
    """Return `code` without leading zeros: file names have NST01 where tables have NST1."""
    return re.sub(r"(?<!\d)0+(?=\d)", "", code.strip().upper())


def _read_session(source_directory: Path, path: Path, experiment: int, table: Table, row_index: int) -> SourceSession:
    marker_times_s = _read_marker_times_s(path.with_stem(f"{path.stem}-markers"))
    if experiment == 2:
        trials = _read_experiment_2_trials(table, row_index, marker_times_s)
        baseline_label = "training 1"
    else:
        driving_stem = source_directory / DRIVING_DIRECTORY / path.stem
        trials = _read_experiment_4_trials(table, row_index, marker_times_s, driving_stem)
        baseline_label = "baseline"
    return SourceSession(
        events=Table(table.path, pa.Table.from_pylist(sorted(trials, key=lambda trial: trial["tor_s"]))),
        streams=read_biosignals(path),
        lab=f"advitam-{experiment}",
        baseline_s=(marker_times_s[f"{baseline_label} start"], marker_times_s[f"{baseline_label} end"]),
    )


def _read_marker_times_s(path: Path) -> _MarkerTimes:
    table = read_table(path, ("time(sec.):", "label:"))
    labels = (label.partition(",")[0].strip().lower() for label in table.get_texts("label:"))
    return _MarkerTimes(zip(labels, table.get_numbers("time(sec.):").tolist(), strict=True))


def _get_required_number(table: Table, column: str, row_index: int) -> float:
    value = float(table.get_numbers(column)[row_index])
    if math.isnan(value):
        raise TakeoverError(f"{table.path}, data row {row_index + 1}: {column} is empty.")
    return value


def _create_event_row(scenario: str, tor_s: float, takeover_s: float, **columns: Any) -> dict[str, Any]:
    cleared_s = float(np.fmax(tor_s + DURATION_AFTER_TOR_S, takeover_s + DURATION_AFTER_TAKEOVER_S))
    return {"scenario": scenario, "tor_s": tor_s, "takeover_s": takeover_s, "cleared_s": cleared_s, **columns}


def _read_experiment_2_trials(table: Table, row_index: int, marker_times_s: _MarkerTimes) -> list[dict[str, Any]]:
    drive_start_s = marker_times_s["driving start"]

    def get_time_s(column: str) -> float:
        return drive_start_s + table.get_numbers(column)[row_index] if column in table.names else math.nan

    ndrt = "task" if _get_required_number(table, "label_st", row_index) else "none"
    trials = []
    for name, hazard_type in HAZARD_TYPES.items():
        tor_s = get_time_s(f"trigobs{name.lower()}")
        if math.isfinite(tor_s):
            takeover_s = get_time_s(f"repobs{name.lower()}")
            ndrt_s = tor_s - drive_start_s
            trials.append(_create_event_row(name, tor_s, takeover_s, ndrt=ndrt, hazard_type=hazard_type, ndrt_s=ndrt_s))
    return trials


def _read_experiment_4_trials(
    table: Table, row_index: int, marker_times_s: _MarkerTimes, driving_stem: Path
) -> list[dict[str, Any]]:
    """Return the first TOR of each block. A block's driving file is assumed to start at the block's marker."""
    is_country_first = _get_required_number(table, "order_scenario", row_index) == 1
    trials = []
    for block, road in enumerate(("Country", "City") if is_country_first else ("City", "Country"), 1):
        driving = read_table(f"{driving_stem}_{road}.txt", ("time", "events"))
        events = driving.get_texts("events")
        tor_index = next((index for index, event in enumerate(events) if event.upper().startswith("TOR")), None)
        if tor_index is None:
            continue
        times_s = driving.get_numbers("time")
        ndrt_s = times_s[tor_index] - times_s[0]
        tor_s = marker_times_s[f"block{block} start"] + ndrt_s
        tot_s = next((float(match[1]) for match in map(REACTION_TIME_PATTERN.search, events) if match), math.nan)
        kss = table.get_numbers(f"kss_b_{block}")[row_index]
        trials.append(_create_event_row(road.lower(), tor_s, tor_s + tot_s, ndrt_s=ndrt_s, kss=kss))
    return trials
