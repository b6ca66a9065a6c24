"""Validates, stores and reads the experimenter's corrections.

The file is append-only. Of each kind, the last entry that was not undone applies.
"""

import json
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, TypeAdapter, ValidationError

from takeover.common.cache_key import compute_cache_key
from takeover.common.errors import TakeoverError
from takeover.experiment.session.control_arbiter import TakeoverMethod
from takeover.labeling.episodes import Episode
from takeover.labeling.imported import is_imported, read_source_ndrt_s
from takeover.recording.phases import TIME_TOLERANCE_S
from takeover.study.directory import Study
from takeover.study.event_log import append_log_entry
from takeover.study.json_lines import read_entries
from takeover.study.locks import hold_mutex, hold_shared_lock

if TYPE_CHECKING:
    from takeover.labeling.attempts import Attempt

CORRECTIONS_FILE = "corrections.jsonl"
CORRECTION_KINDS = ("exclusion", "ndrt", "takeover", "hands_on", "undo")
MAX_REASON_LENGTH = 500
MAX_REQUEST_ID_LENGTH = 100
DERIVED_ID_LENGTH = 16
MIN_CORRECTED_TOT_S = 0.001  # TOT is analysed on a log scale, so it must be positive.
SPAN_STEPS_PER_S = 10  # A span's limits are rounded outwards, so that a span that was rounded for display is valid.


class _FrozenModel(BaseModel):
    model_config = ConfigDict(frozen=True)


class ExclusionCorrection(_FrozenModel):
    """Excludes the attempt from the analysis, or includes it whatever its timing."""

    kind: Literal["exclusion"] = "exclusion"
    excluded: bool
    reason: str = ""


class NdrtCorrection(_FrozenModel):
    """The task that the participant did, with its start and end in seconds from the TOR."""

    kind: Literal["ndrt"] = "ndrt"
    ndrt: str
    from_s: FiniteFloat
    to_s: FiniteFloat


class TakeoverCorrection(_FrozenModel):
    """The takeover time in seconds from the TOR. If `takeover_by` is None, the recorded input stays."""

    kind: Literal["takeover"] = "takeover"
    tot_s: FiniteFloat
    takeover_by: TakeoverMethod | None = None
    reason: str


class HandsOnCorrection(_FrozenModel):
    """When a hand reached the wheel, in seconds from the TOR, as coded from the video. 0 means that one was on it."""

    kind: Literal["hands_on"] = "hands_on"
    hands_on_s: FiniteFloat


class UndoCorrection(_FrozenModel):
    """Cancels the attempt's entry whose `HistoryEntry.entry_id` is `undoes`."""

    kind: Literal["undo"] = "undo"
    undoes: str


Correction = Annotated[
    ExclusionCorrection | NdrtCorrection | TakeoverCorrection | HandsOnCorrection | UndoCorrection,
    Field(discriminator="kind"),
]
_CORRECTION_ADAPTER: TypeAdapter[Correction] = TypeAdapter(Correction)


class HistoryEntry(_FrozenModel):
    """A line of corrections.jsonl."""

    entry_id: str  # the request id, or a digest of an entry that has none
    wall_clock: str | None  # ISO 8601
    run: str | None  # An entry without a run applies to the attempt in any run.
    trial: int
    attempt: int
    correction: Correction
    is_undone: bool = False


class NdrtSpan(NamedTuple):
    """An NDRT with its start and end, in seconds from the TOR."""

    ndrt: str
    from_s: float
    to_s: float


@dataclass(frozen=True)
class Corrections:
    """The corrections that apply to one attempt. None means that there is none of that kind."""

    is_excluded: bool | None = None
    exclusion_reason: str | None = None
    ndrt_span: NdrtSpan | None = None
    takeover: TakeoverCorrection | None = None
    hands_on: HandsOnCorrection | None = None


def read_history(participant_directory: Path) -> list[HistoryEntry]:
    """Return all of a participant's entries, oldest first."""
    return parse_history(read_entries(participant_directory / CORRECTIONS_FILE))


def read_attempt_history(attempt: Attempt) -> list[HistoryEntry]:
    """Return the entries of `attempt` that are stored at this time, oldest first."""
    return [entry for entry in read_history(attempt.participant_directory) if _is_entry_of(entry, attempt)]


def parse_history(lines: Iterable[dict[str, Any]]) -> list[HistoryEntry]:
    """Parse the JSON objects of corrections.jsonl. Raises TakeoverError if a field is missing or invalid."""
    entries = []
    occurrence_counts: Counter[str] = Counter()
    for line in lines:
        if line["kind"] not in CORRECTION_KINDS:
            continue
        text = json.dumps(line, sort_keys=True)
        occurrence_counts[text] += 1
        derived_id = compute_cache_key(text, str(occurrence_counts[text]))[:DERIVED_ID_LENGTH]
        entries.append(_parse_entry(line, line.get("request_id", derived_id)))
    undone_ids = {entry.correction.undoes for entry in entries if isinstance(entry.correction, UndoCorrection)}
    return [entry.model_copy(update={"is_undone": entry.entry_id in undone_ids}) for entry in entries]


def resolve_corrections(history: Iterable[HistoryEntry]) -> Corrections:
    """Return what applies after the `history` of one attempt."""
    corrections = Corrections()
    for correction in (entry.correction for entry in history if not entry.is_undone):
        match correction:
            case ExclusionCorrection(excluded=is_excluded, reason=reason):
                corrections = replace(
                    corrections, is_excluded=is_excluded, exclusion_reason=reason if is_excluded else None
                )
            case NdrtCorrection(ndrt=ndrt, from_s=from_s, to_s=to_s):
                corrections = replace(corrections, ndrt_span=NdrtSpan(ndrt, from_s, to_s))
            case TakeoverCorrection():
                corrections = replace(corrections, takeover=correction)
            case HandsOnCorrection():
                corrections = replace(corrections, hands_on=correction)
    return corrections


def append_correction(study: Study, attempt: Attempt, correction: Correction, request_id: str) -> HistoryEntry:
    """Validate and store `correction`, and return its entry. It is safe between threads and processes.

    `attempt` keeps its values: create a new `Attempt` to measure with the correction.

    Args:
        request_id: Chosen by the client. A repeated request stores nothing, and returns the first one's entry.

    Raises:
        TakeoverError: `correction` is invalid for `attempt`, or `request_id` belongs to another correction.
    """
    if not 0 < len(request_id) <= MAX_REQUEST_ID_LENGTH:
        raise TakeoverError(f"request_id must have 1 to {MAX_REQUEST_ID_LENGTH} characters, got {len(request_id)}.")
    with hold_shared_lock(study.directory, "review") as is_writable:
        if not is_writable:
            raise TakeoverError(f"{study.directory} is read-only, so the correction was not stored.")
        with hold_mutex(study.directory, "corrections"):
            return _append_if_new(attempt, correction, request_id)


def list_ndrt_choices(attempt: Attempt) -> list[str]:
    """Return the tasks that an `NdrtCorrection` can name: those of the run's settings and schedule, and none."""
    info = attempt.run.info
    planned_ndrts = (trial["ndrt"] for trial in info["trials"])
    return sorted({*info["settings"]["experiment"]["ndrts"], *planned_ndrts, attempt.episode.ndrt, "none"})


def get_span_limits_s(attempt: Attempt) -> tuple[float, float]:
    """Return the range of a task's span in seconds from the TOR: from the trial's start to the end of its phases."""
    episode = attempt.episode
    start_s = episode.start.time_s - episode.tor_s
    if is_imported(attempt.run):
        start_s = np.fmin(start_s, -read_source_ndrt_s(attempt.run, episode.trial))
    end_s = np.nanmax([episode.tor_s, episode.takeover_s, episode.on_end_s, episode.after_end_s]) - episode.tor_s
    return (
        math.floor(start_s * SPAN_STEPS_PER_S) / SPAN_STEPS_PER_S,
        math.ceil(end_s * SPAN_STEPS_PER_S) / SPAN_STEPS_PER_S,
    )


def get_tot_limits_s(episode: Episode) -> tuple[float, float] | None:
    """Return the range of a corrected TOT: from the TOR to the outcome or the end of `on`. None unless status is ok."""
    if episode.status != "ok":
        return None
    return MIN_CORRECTED_TOT_S, float(np.fmin(episode.outcome_s, episode.on_end_s)) - episode.tor_s


def _parse_entry(line: dict[str, Any], entry_id: str) -> HistoryEntry:
    try:
        return HistoryEntry(
            entry_id=entry_id,
            wall_clock=line.get("wall_clock"),
            run=line.get("run"),
            trial=line["trial"],
            attempt=line["attempt"],
            correction=_CORRECTION_ADAPTER.validate_python(line),
        )
    except ValidationError as error:  # Its own message would quote the entry's free text.
        field_name = error.errors()[0]["loc"][-1]
        raise TakeoverError(
            f"{CORRECTIONS_FILE}: an entry of trial {line['trial']} has no valid `{field_name}`."
        ) from None


def _is_entry_of(entry: HistoryEntry, attempt: Attempt) -> bool:
    is_same_attempt = (entry.trial, entry.attempt) == (attempt.episode.trial, attempt.episode.attempt)
    return is_same_attempt and entry.run in (None, attempt.run.path.name)


def _append_if_new(attempt: Attempt, correction: Correction, request_id: str) -> HistoryEntry:
    run = attempt.run
    if not run.path.is_dir():  # Appending would recreate the directory of a participant who has withdrawn.
        raise TakeoverError(f"{run.participant} has no {run.path.name} any more, so the correction was not stored.")
    for entry in read_history(attempt.participant_directory):
        if entry.entry_id == request_id:
            if entry.correction != correction or not _is_entry_of(entry, attempt):
                raise TakeoverError(f"request_id={request_id!r} belongs to another correction. Reload the page.")
            return entry
    _validate_correction(attempt, correction)
    append_log_entry(
        attempt.participant_directory / CORRECTIONS_FILE,
        request_id=request_id,
        run=run.path.name,
        trial=attempt.episode.trial,
        attempt=attempt.episode.attempt,
        **correction.model_dump(),
    )
    return read_attempt_history(attempt)[-1]


def _validate_correction(attempt: Attempt, correction: Correction) -> None:
    episode = attempt.episode
    if not episode.reached_tor:
        raise TakeoverError(
            f"Attempt {episode.attempt} at trial {episode.trial} ended before its TOR, so it cannot be corrected."
        )
    match correction:
        case ExclusionCorrection(excluded=is_excluded, reason=reason):
            _validate_reason(reason, "excluding the trial" if is_excluded else None)
        case NdrtCorrection():
            _validate_span(attempt, correction)
        case TakeoverCorrection(tot_s=tot_s, reason=reason):
            _validate_tot(episode, tot_s)
            _validate_reason(reason, "correcting the takeover time")
        case HandsOnCorrection(hands_on_s=hands_on_s):
            _validate_hands_on(attempt, hands_on_s)
        case UndoCorrection(undoes=entry_id):
            _validate_undo(read_attempt_history(attempt), entry_id)


def _validate_reason(reason: str, required_for: str | None) -> None:
    if required_for and not reason.strip():
        raise TakeoverError(f"Give a reason for {required_for}.")
    if len(reason) > MAX_REASON_LENGTH:
        raise TakeoverError(f"The reason has {len(reason)} characters. The limit is {MAX_REASON_LENGTH}.")


def _validate_span(attempt: Attempt, span: NdrtCorrection) -> None:
    ndrts = list_ndrt_choices(attempt)
    if span.ndrt not in ndrts:
        raise TakeoverError(f"The study has no task {span.ndrt!r}. Choose one of: {', '.join(ndrts)}.")
    min_s, max_s = get_span_limits_s(attempt)
    for name, time_s in (("From", span.from_s), ("To", span.to_s)):
        if not min_s <= time_s <= max_s:
            raise TakeoverError(
                f"{name} ({time_s:g} s) is outside the trial, which lasts from {min_s:g} s to {max_s:g} s."
            )
    if span.from_s > span.to_s:
        raise TakeoverError(f"From ({span.from_s:g} s) must not be after To ({span.to_s:g} s).")


def _validate_tot(episode: Episode, tot_s: float) -> None:
    limits_s = get_tot_limits_s(episode)
    if limits_s is None:
        raise TakeoverError(
            f"Trial {episode.trial} has status {episode.status}, so it has no takeover time to correct."
        )
    min_s, max_s = limits_s
    if not min_s <= tot_s <= max_s + TIME_TOLERANCE_S:
        stated_max_s = math.floor((max_s + TIME_TOLERANCE_S) * 1000) / 1000  # Rounded down, so that it is valid.
        raise TakeoverError(
            f"The takeover time ({tot_s:g} s) must lie between the cue and the trial's outcome: "
            f"from {min_s:g} s to {stated_max_s:g} s."
        )


def _validate_hands_on(attempt: Attempt, hands_on_s: float) -> None:
    _, max_s = get_span_limits_s(attempt)
    if not 0 <= hands_on_s <= max_s:
        raise TakeoverError(
            f"The hands-on time ({hands_on_s:g} s) must be from 0 s to {max_s:g} s. "
            "Enter 0 if a hand was on the wheel at the cue."
        )


def _validate_undo(history: Sequence[HistoryEntry], entry_id: str) -> None:
    entry = next((entry for entry in history if entry.entry_id == entry_id), None)
    if entry is None:
        raise TakeoverError(f"This attempt has no correction {entry_id!r} to undo. Reload the page.")
    if isinstance(entry.correction, UndoCorrection):
        raise TakeoverError("An undo cannot be undone. Enter the correction again.")
    if entry.is_undone:
        raise TakeoverError("This correction is already undone.")
