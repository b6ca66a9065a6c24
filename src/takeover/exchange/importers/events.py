"""Reads an imported table of trials, and converts it to the markers of a recorded session."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from takeover.common.errors import TakeoverError
from takeover.experiment.design.schedule import Trial
from takeover.experiment.surveys.answers import SCALES
from takeover.recording.markers import (
    ClearedMarker,
    CollisionMarker,
    CueMarker,
    EngageMarker,
    Marker,
    NdrtMarker,
    TakeoverMarker,
    TorDueMarker,
    TrialEndMarker,
    TrialStartMarker,
)
from takeover.recording.phases import PHASE_S, PHASES
from takeover.study.table_reader import MISSING_LEVEL_WORDS, Table

DRIVE_NAME = "imported"
CUE_MODALITY = "beep"
END_COLUMNS = ("reengage_s", "collision_s", "cleared_s")
TIME_COLUMNS = ("tor_s", "takeover_s", *END_COLUMNS)
RATING_COLUMNS = tuple(f"{scale}_{phase}" for scale, phase in product(SCALES, PHASES))
RATING_POINTS = range(1, 10)
DEFAULT_NDRT_S = 60.0
DEFAULT_NDRT_WITH_KSS_S = 310.0  # A KSS rating covers five minutes.
# The longest plausible time from the TOR. Manual driving may last any time, so reengage_s has no limit.
MAX_DELAYS_S = {"takeover_s": 180.0, "collision_s": 900.0, "cleared_s": 900.0}
# The unit is implausible if every trial is under both of these.
MIN_TOT_S = 0.1
MIN_EPISODE_S = 1.0


@dataclass(frozen=True, kw_only=True)
class ImportedTrial:
    """A row of the events table. Times are in seconds on the recording's clock, and an empty number is NaN."""

    trial: Trial
    hazard_type: str
    tor_s: float
    takeover_s: float
    reengage_s: float
    collision_s: float
    cleared_s: float
    ndrt_s: float  # the time in the task before the TOR
    kss: float
    ratings: dict[str, float]  # by RATING_COLUMNS
    are_collisions_known: bool
    start_s: float = math.nan  # of the trial and its task; derived from the other times

    @property
    def first_event_s(self) -> float:
        """The time of the TOR, or of a takeover that precedes it."""
        return float(np.fmin(self.tor_s, self.takeover_s))

    @property
    def last_event_s(self) -> float:
        return float(np.nanmax([getattr(self, name) for name in TIME_COLUMNS]))


def read_events(table: Table) -> list[ImportedTrial]:
    """Return the validated trials of an events table. An invalid row is a TakeoverError."""
    if not table.cells.num_rows:
        raise TakeoverError(f"{table.path} has no trials. Give it a row for each.")
    if "participant" in table.names and len(set(table.get_texts("participant"))) > 1:
        raise TakeoverError(f"{table.path} holds several participants. Import each from a table of their own.")
    rows = _parse_rows(table)
    _validate_time_unit(table, rows)
    trials = []
    previous_end_s = -math.inf
    for row in rows:
        if error := _find_row_error(row, previous_end_s):
            raise TakeoverError(f"{table.path}, data row {row.trial.trial}: {error}.")
        trials.append(replace(row, start_s=_compute_start_s(row, previous_end_s)))
        previous_end_s = row.last_event_s
    return trials


def create_trial_markers(trials: Sequence[ImportedTrial]) -> list[Marker]:
    """Return the markers of `trials`, each with its `time_s`."""
    next_starts_s = [*(trial.start_s for trial in trials[1:]), math.inf]
    return [
        marker
        for trial, next_start_s in zip(trials, next_starts_s, strict=True)
        for marker in _create_markers(trial, next_start_s)
        if not math.isnan(marker.time_s)
    ]


def create_rating_entries(trials: Sequence[ImportedTrial]) -> Iterator[dict[str, Any]]:
    """Yield the entries of ratings.jsonl."""
    for row, phase, scale in product(trials, PHASES, SCALES):
        value = row.ratings[f"{scale}_{phase}"]
        if not math.isnan(value):
            yield {**row.trial.key, "phase": phase, "scale": scale, "value": int(value)}


def _parse_rows(table: Table) -> list[ImportedTrial]:
    row_count = table.cells.num_rows
    numbers: dict[str, Any] = {
        name: table.get_numbers(name).tolist() if name in table else [math.nan] * row_count
        for name in (*TIME_COLUMNS, *RATING_COLUMNS, "kss", "ndrt_s")
    }
    scenarios = _read_levels(table, "scenario")
    ndrts = [text.casefold() or "none" for text in _read_levels(table, "ndrt")]
    hazard_types = [text.casefold() or "unknown" for text in _read_levels(table, "hazard_type")]
    conditions = [text.casefold() or None for text in _read_levels(table, "condition")]
    return [
        ImportedTrial(
            trial=Trial(DRIVE_NAME, index + 1, scenarios[index], ndrts[index], condition=conditions[index]),
            hazard_type=hazard_types[index],
            ratings={name: numbers[name][index] for name in RATING_COLUMNS},
            are_collisions_known="collision_s" in table,
            **{name: numbers[name][index] for name in (*TIME_COLUMNS, "kss", "ndrt_s")},
        )
        for index in range(row_count)
    ]


def _read_levels(table: Table, name: str) -> list[str]:
    """Return the text column `name`, with "" for an empty cell or a missing column."""
    # `name in table` also matches a unit suffix, but `ndrt_s` is another quantity than `ndrt`.
    is_other_quantity = name not in table.names and f"{name}_s" in table
    if name not in table or is_other_quantity:
        return [""] * table.cells.num_rows
    return ["" if text.casefold() in MISSING_LEVEL_WORDS else text for text in table.get_texts(name)]


def _validate_time_unit(table: Table, rows: list[ImportedTrial]) -> None:
    """Raise a TakeoverError if the times from the TOR show that the table is not in the unit that it states."""
    delays_s = {name: np.array([getattr(row, name) - row.tor_s for row in rows]) for name in TIME_COLUMNS[1:]}
    for name, max_delay_s in MAX_DELAYS_S.items():
        is_implausible = delays_s[name] > max_delay_s
        if is_implausible.any():
            index = int(np.argmax(is_implausible))
            raise TakeoverError(
                f"{table.path}, data row {index + 1}, column {name}: {delays_s[name][index]:g} s after the TOR is "
                f"implausible; the limit is {max_delay_s:g} s. If the times are in milliseconds, state that unit in "
                "each header, as in tor_ms and takeover_ms."
            )
    longest_tot_s = np.fmax.reduce(delays_s["takeover_s"])
    longest_episode_s = np.fmax.reduce(list(delays_s.values()), axis=None)
    if 0 < longest_tot_s < MIN_TOT_S and longest_tot_s < longest_episode_s < MIN_EPISODE_S:
        raise TakeoverError(
            f"{table.path}, column takeover_s: at most {longest_tot_s:g} s after the TOR is implausible. If the times "
            "are in minutes, state that unit in each header, as in tor_min and takeover_min."
        )


def _find_row_error(row: ImportedTrial, previous_end_s: float) -> str | None:
    end_times_s = {name: getattr(row, name) for name in END_COLUMNS}
    if not row.trial.scenario:
        return "scenario is empty. Name the trial's scenario"
    if not math.isfinite(row.tor_s):
        return "tor_s is empty or infinite. Give the time of the TOR"
    if row.tor_s <= previous_end_s:
        return (
            f"tor_s is {row.tor_s} s, before the end of the row above at {previous_end_s} s. Put the rows in time order"
        )
    min_times_s = {"takeover_s": max(row.tor_s - PHASE_S, previous_end_s)} | dict.fromkeys(END_COLUMNS, row.tor_s)
    for name, min_time_s in min_times_s.items():
        if getattr(row, name) < min_time_s:
            return (
                f"{name} is {getattr(row, name)} s, but must be at least {min_time_s} s. "
                "Give times on the recording's clock, not from the TOR"
            )
    if row.ndrt_s < 0:
        return f"ndrt_s, the time in the task before the TOR, must not be negative, got {row.ndrt_s:g}"
    if not math.isnan(row.reengage_s) and not row.reengage_s > row.takeover_s:
        return f"reengage_s is {row.reengage_s} s, but no takeover_s precedes it. Give both, or leave it empty"
    if all(map(math.isnan, end_times_s.values())):
        return "reengage_s, collision_s and cleared_s are all empty. Give one, to say when the takeover ended"
    for name, value in (row.ratings | {"kss": row.kss}).items():
        if not math.isnan(value) and value not in RATING_POINTS:
            return f"{name} must be a whole number from 1 to 9, got {value:g}"
    return None


def _compute_start_s(row: ImportedTrial, previous_end_s: float) -> float:
    """Return the task's start, but after the previous trial's `after` phase, and no later than the first event."""
    ndrt_s = row.ndrt_s
    if math.isnan(ndrt_s):
        ndrt_s = DEFAULT_NDRT_S if math.isnan(row.kss) else DEFAULT_NDRT_WITH_KSS_S
    return min(max(row.tor_s - ndrt_s, previous_end_s + PHASE_S), row.first_event_s)


def _create_markers(row: ImportedTrial, next_start_s: float) -> list[Marker]:
    """Return every marker that a trial can have. `time_s` is NaN for an event that did not occur."""
    trial = row.trial
    return [
        TrialStartMarker(
            time_s=row.start_s,
            **trial.key,
            scenario=trial.scenario,
            ndrt=trial.ndrt,
            condition=trial.condition,
            hazard="",
            hazard_type=row.hazard_type,
            cue={"modalities": [CUE_MODALITY]},
            kss=None if math.isnan(row.kss) else row.kss,
            collisions_known=row.are_collisions_known,
        ),
        NdrtMarker(time_s=row.start_s, ndrt=trial.ndrt, by="import"),
        TorDueMarker(time_s=row.tor_s, **trial.key, premature=False),
        CueMarker(time_s=row.tor_s, **trial.key, modality=CUE_MODALITY),
        TakeoverMarker(time_s=row.takeover_s),
        EngageMarker(time_s=row.reengage_s),
        CollisionMarker(time_s=row.collision_s, actor=None),
        ClearedMarker(time_s=row.cleared_s),
        TrialEndMarker(time_s=min(row.last_event_s + PHASE_S, next_start_s), **trial.key),
    ]
