"""Erases a participant's raw data and each copy of it inside the study, and no other participant's data."""

import filecmp
import logging
from contextlib import suppress
from pathlib import Path

from takeover.common.atomic_files import delete_path, get_staging_path
from takeover.common.errors import TakeoverError
from takeover.common.progress import track_progress
from takeover.recording.verification import find_recording_owner, read_verified_recording
from takeover.study.checksums import CHECKSUMS_FILE, INFO_FILE, compute_checksum
from takeover.study.directory import RUN_NAME, Run, Study, inspect_runs, is_same_name, list_run_directories
from takeover.study.event_log import list_withdrawn_participants

logger = logging.getLogger(__name__)


def find_run_directories(study: Study, participant: str) -> set[Path]:
    """Return each directory in the study whose run.json names the participant, copies included."""
    runs = {Run(path.parent) for name in (INFO_FILE, CHECKSUMS_FILE) for path in study.directory.rglob(name)}
    return {run.path for run in runs if run.optional_info and is_same_name(run.info["participant"], participant)}


def require_no_foreign_runs(study: Study, participant: str) -> None:
    """Raise TakeoverError if the participant's directory holds a run that its owner's directory lacks."""
    for run in (Run(path.parent) for path in study.get_participant_directory(participant).rglob(INFO_FILE)):
        owner = str(run.info["participant"]) if run.optional_info else participant
        if is_same_name(owner, participant) or owner in list_withdrawn_participants(study):
            continue
        if all(other.info != run.info for other in study.list_runs(owner)):
            raise TakeoverError(
                f"{run.path} was recorded as {owner}, so nothing was changed. Move it back to raw/{owner}, "
                "then try again."
            )


def erase_raw_data(study: Study, participant: str, run_directories: set[Path]) -> None:
    """Delete raw/PARTICIPANT and every copy of its files. `run_directories` is the result of `find_run_directories`.

    raw/PARTICIPANT is deleted last, so that a call after an interruption can still identify the copies.
    """
    participant_directory = study.get_participant_directory(participant)
    runs = {Run(path) for path in run_directories if _is_run_directory(path, participant_directory)}
    participant_runs = {run for run in runs if not read_verified_recording(run.recording_path).is_foreign}
    _erase_media_copies(study, participant, participant_runs)
    for directory in run_directories:
        if directory.is_relative_to(participant_directory):
            continue
        if Run(directory) in participant_runs:
            _erase_run_copy(study, directory)
        else:  # Only these two files are certain to be the participant's.
            delete_path(directory / INFO_FILE)
            delete_path(directory / CHECKSUMS_FILE)
    delete_path(get_staging_path(participant_directory))
    delete_path(participant_directory)


def _erase_media_copies(study: Study, participant: str, participant_runs: set[Run]) -> None:
    """Delete the participant's recordings and videos outside `participant_runs`. Move other participants' back."""
    participant_directory = study.get_participant_directory(participant)
    originals = [
        path for run in participant_runs for path in (run.recording_path, *run.path.glob("*.mp4")) if path.is_file()
    ]
    media_paths = [path for pattern in ("*.xdf", "*.mp4") for path in study.directory.rglob(pattern) if path.is_file()]
    for path in track_progress([path for path in media_paths if path not in originals], "Searching for copies"):
        owner = find_recording_owner(path) if path.suffix == ".xdf" else None
        if is_same_name(owner or "", participant):
            path.unlink()
        elif _has_copy(path, originals):
            if _may_be_original(study, path):
                logger.warning("Warning: %s equals a file of %s. If it is theirs, delete it.", path, participant)
            else:
                path.unlink()
        elif owner and path.is_relative_to(participant_directory) and owner in study.list_participants():
            _move_recording_to_owner(study, path, owner)


def _is_run_directory(directory: Path, participant_directory: Path) -> bool:
    """Return False for a directory that holds a copy of run.json beside unrelated files."""
    run_file_names = {path.name for path in participant_directory.glob("*/*")}
    return bool(RUN_NAME.match(directory.name)) or all(path.name in run_file_names for path in directory.iterdir())


def _has_copy(path: Path, candidates: list[Path]) -> bool:
    return path.stat().st_size > 0 and any(filecmp.cmp(path, other, shallow=False) for other in candidates)


def _may_be_original(study: Study, path: Path) -> bool:
    """Return whether `path` is a file of a usable run in raw/, and nothing shows that it was replaced."""
    run = Run(path.parent)
    if run.path.parent.parent != study.raw_directory:
        return False
    if inspect_runs(run.path.parent).get(run, "It is not a run.") is not None:
        return False
    if run.checksums:
        return run.checksums.files.get(path.name) == compute_checksum(path)
    return path != run.recording_path or not read_verified_recording(path).is_foreign


def _erase_run_copy(study: Study, run_directory: Path) -> None:
    """Delete a copied run. After the last run of a copied participant directory, delete that directory's logs too."""
    delete_path(run_directory)
    parent = run_directory.parent
    if parent in (study.directory, study.raw_directory) or list_run_directories(parent):
        return
    for path in list(parent.glob("*.jsonl")):
        path.unlink()
    with suppress(OSError):  # It holds unrelated files too.
        parent.rmdir()


def _move_recording_to_owner(study: Study, path: Path, owner: str) -> None:
    """Move another participant's misplaced recording to their directory, unless they have it already."""
    directory = study.get_participant_directory(owner)
    if not _has_copy(path, list(directory.rglob("*.xdf"))):
        destination = path.rename(directory / f"misplaced-{path.stat().st_mtime_ns}.xdf")
        logger.warning("Warning: %s belongs to %s, so it was moved to %s.", path, owner, destination)
