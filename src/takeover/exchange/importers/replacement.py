"""Stages an imported run, and archives the import that it replaces."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from takeover.common.atomic_files import get_staging_path, stage_directory
from takeover.common.errors import TakeoverError
from takeover.labeling.imported import is_imported
from takeover.study.checksums import write_checksums
from takeover.study.directory import Run, Study
from takeover.study.event_log import list_withdrawn_participants
from takeover.study.locks import hold_exclusive_lock

RUN_NAME = "run-001"
SUPERSEDED_DIRECTORY = "superseded"


def require_importable(study: Study, participant: str, *, replace: bool) -> None:
    """Raise a TakeoverError unless `participant` is new, or `replace` is set and all their runs are imported."""
    directory = study.get_participant_directory(participant)
    message = f"{participant} is already a name in {study.directory}. Use another"
    if participant in list_withdrawn_participants(study):
        raise TakeoverError(f"{message}.")
    if not any(directory.glob("*")):
        return
    runs = [Run(path) for path in study.list_run_directories(participant)]
    has_data = bool(runs) or (directory / SUPERSEDED_DIRECTORY).is_dir()
    if not has_data or not all(run.optional_info and is_imported(run) for run in runs):
        raise TakeoverError(f"{message}.")
    if not replace:
        raise TakeoverError(f"{message}, or add --replace to redo the import.")


@contextmanager
def stage_run(study: Study, participant: str, *, replace: bool) -> Iterator[Run]:
    """Yield a run in a staging directory, which moves into the participant's directory only when it is complete."""
    directory = study.get_participant_directory(participant)
    with study.lock_participant(participant):
        require_importable(study, participant, replace=replace)
        if not any(directory.glob("*")):
            with stage_directory(directory) as staging_directory:
                yield _create_run(staging_directory)
            return
        staging_directory = get_staging_path(directory)
        shutil.rmtree(staging_directory, ignore_errors=True)
        try:
            run = _create_run(staging_directory)
            yield run
            write_checksums(run.path)
            with hold_exclusive_lock(study.directory):
                _supersede_import(directory, staging_directory)
        finally:
            shutil.rmtree(staging_directory, ignore_errors=True)


def _create_run(directory: Path) -> Run:
    (directory / RUN_NAME).mkdir(parents=True)
    return Run(directory / RUN_NAME)


def _supersede_import(directory: Path, staging_directory: Path) -> None:
    """Archive the contents of `directory`, and move those of `staging_directory` into it.

    The old run is moved first and the new one last, so that an interruption never mixes the two imports.
    """
    archive_root = directory / SUPERSEDED_DIRECTORY
    numbers = [int(path.name) for path in archive_root.glob("[0-9][0-9][0-9]")]
    archive_directory = archive_root / f"{max(numbers, default=0) + 1:03d}"
    archive_directory.mkdir(parents=True)
    for path in sorted(set(directory.iterdir()) - {archive_root}, key=Path.is_file):
        path.rename(archive_directory / path.name)
    for path in sorted(staging_directory.iterdir(), key=Path.is_dir):
        path.rename(directory / path.name)
