"""Allocates design indices to participants, and tracks dropouts and their replacements."""

import json
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from filelock import FileLock, Timeout

from takeover.common.errors import TakeoverError
from takeover.study.directory import Study
from takeover.study.event_log import VISIT_FILE, append_log_entry
from takeover.study.json_lines import read_entries
from takeover.study.locks import LOCK_DIRECTORY, hold_mutex

DESIGN_MUTEX = "design"
RESERVATION_SUFFIX = ".reservation"
DROPOUT_EVENT = "dropout"
DROPOUT_UNDONE_EVENT = "dropout_undone"


def is_dropout(study: Study, participant: str) -> bool:
    """Return whether the participant's visit log marks them as a dropout."""
    events = [entry["event"] for entry in read_entries(study.get_participant_directory(participant) / VISIT_FILE)]
    latest = next((event for event in reversed(events) if event in (DROPOUT_EVENT, DROPOUT_UNDONE_EVENT)), None)
    return latest == DROPOUT_EVENT


def set_dropout(study: Study, participant: str, dropout: bool) -> None:
    """Append an entry to the visit log if `dropout` changes the status. The caller holds the participant's lock."""
    if is_dropout(study, participant) != dropout:
        append_log_entry(
            study.get_participant_directory(participant) / VISIT_FILE,
            event=DROPOUT_EVENT if dropout else DROPOUT_UNDONE_EVENT,
        )


def get_design_indices(study: Study, synthetic: bool, *, pilot: bool = False) -> dict[str, int]:
    """Return the design index of each participant with a run, except dropouts and imports.

    People, pilots and virtual participants are counted separately.
    """
    infos = {name: study.list_runs(name)[0].info for name in study.list_participants() if not is_dropout(study, name)}
    return {
        name: info["row"]
        for name, info in infos.items()
        if (info["synthetic"], info["pilot"]) == (synthetic, pilot) and info["row"] is not None
    }


def find_free_indices(study: Study, synthetic: bool, count: int = 1, *, pilot: bool = False) -> list[int]:
    """Return the lowest design indices that are neither reserved nor stored in a run."""
    with hold_mutex(study.directory, DESIGN_MUTEX):
        return _find_free_indices(study, synthetic, pilot, count)


@contextmanager
def reserve_free_indices(study: Study, synthetic: bool, count: int = 1) -> Iterator[list[int]]:
    """Yield free design indices, which no other process gets until this block ends or this process dies."""
    with ExitStack() as stack:
        with hold_mutex(study.directory, DESIGN_MUTEX):
            indices = _find_free_indices(study, synthetic, False, count)
            stack.enter_context(_hold_reservation(study, synthetic, False, indices))
        yield indices


@contextmanager
def reserve_visit_index(
    study: Study, participant: str, synthetic: bool, *, pilot: bool = False, replaces: str | None = None
) -> Iterator[int]:
    """Reserve and yield the participant's stored design index, else that of `replaces`, else the first free one.

    Also holds the lock of `replaces`, whom `start_run` marks as a dropout.
    """
    stored_info = next((run.info for run in study.list_runs(participant)), None)
    pilot = stored_info["pilot"] if stored_info else pilot
    if replaces == participant:
        raise TakeoverError(f"{participant} cannot replace {replaces}. Give --replaces the dropout's name.")
    with ExitStack() as stack:
        if replaces is not None:
            stack.enter_context(study.lock_participant(replaces))
        with hold_mutex(study.directory, DESIGN_MUTEX):
            if replaces is not None:
                index = _get_replaced_index(study, participant, replaces, synthetic, pilot)
            else:
                index = stored_info["row"] if stored_info else _find_free_indices(study, synthetic, pilot, 1)[0]
            stack.enter_context(_hold_reservation(study, synthetic, pilot, [index]))
        yield index


def _get_replaced_index(study: Study, participant: str, replaces: str, synthetic: bool, pilot: bool) -> int:
    runs = study.list_runs(replaces)
    if not runs:
        raise TakeoverError(
            f"{study.get_participant_directory(replaces)} holds no session to replace. Check the name after --replaces."
        )
    info = runs[0].info
    if info["row"] is None or (info["synthetic"], info["pilot"]) != (synthetic, pilot):
        kind = "imported" if info["row"] is None else _describe_kind(info["synthetic"], info["pilot"])
        raise TakeoverError(
            f"{participant} ({_describe_kind(synthetic, pilot)}) cannot replace {replaces} ({kind}): "
            "they do not share design indices. Check --replaces, --virtual and --pilot."
        )
    index: int = info["row"]
    if participant_runs := study.list_runs(participant):
        if participant_runs[0].info["row"] != index:
            raise TakeoverError(
                f"{participant} began with design index {participant_runs[0].info['row']}, and {replaces} has {index}. "
                "Resume without --replaces."
            )
        return index
    reserved_indices = _list_reserved_indices(study, synthetic, pilot)
    indices = get_design_indices(study, synthetic, pilot=pilot)
    holders = [name for name, other_index in indices.items() if other_index == index and name != replaces]
    if index in reserved_indices or (holders and replaces not in indices):
        raise TakeoverError(
            f"Design index {index} of {replaces} has already gone to {', '.join(holders) or 'a visit in progress'}. "
            "Run without --replaces."
        )
    return index


def _describe_kind(synthetic: bool, pilot: bool) -> str:
    if synthetic:
        return "virtual pilot" if pilot else "virtual"
    return "pilot" if pilot else "person"


def _find_free_indices(study: Study, synthetic: bool, pilot: bool, count: int) -> list[int]:
    # Reservations are read first: one that ends in between has stored its run by then.
    used_indices = _list_reserved_indices(study, synthetic, pilot)
    used_indices.update(get_design_indices(study, synthetic, pilot=pilot).values())
    return sorted(set(range(len(used_indices) + count)) - used_indices)[:count]


@contextmanager
def _hold_reservation(study: Study, synthetic: bool, pilot: bool, indices: list[int]) -> Iterator[None]:
    """Enter while holding DESIGN_MUTEX. The reservation lasts as long as its lock, and names no participant."""
    path = study.directory / LOCK_DIRECTORY / f"{uuid.uuid4().hex}{RESERVATION_SUFFIX}"
    with FileLock(path.with_suffix(".lock")):
        path.write_text(json.dumps({"kind": _describe_kind(synthetic, pilot), "indices": indices}), encoding="utf-8")
        yield


def _list_reserved_indices(study: Study, synthetic: bool, pilot: bool) -> set[int]:
    """Call while holding DESIGN_MUTEX. Deletes the files of reservations that have ended."""
    indices = set()
    for path in (study.directory / LOCK_DIRECTORY).glob(f"*{RESERVATION_SUFFIX}"):
        try:
            with FileLock(path.with_suffix(".lock"), timeout=0):
                path.unlink()
        except Timeout:
            reservation = json.loads(path.read_bytes())
            if reservation["kind"] == _describe_kind(synthetic, pilot):
                indices.update(reservation["indices"])
        else:
            path.with_suffix(".lock").unlink(missing_ok=True)
    return indices
