"""Replaces files and directories atomically, so that a crash leaves no incomplete one."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

TEMPORARY_FILE_NAME = re.compile(r"\.\d+-.+")  # of write_atomically; a killed process leaves such a file behind


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write. If the block succeeds, that file is synced and renamed to `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{os.getpid()}-{path.name}")
    try:
        yield temporary_path
        with temporary_path.open("ab") as file:
            os.fsync(file.fileno())
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def delete_path(path: Path) -> None:
    """Delete a file or a directory tree, if it exists. A link to a directory is deleted with its target."""
    if path.is_dir():
        shutil.rmtree(path.resolve())
    path.unlink(missing_ok=True)


def get_staging_path(directory: Path) -> Path:
    """Return the path at which `stage_directory` builds `directory`."""
    return directory.with_name(f".{directory.name}.partial")


@contextmanager
def stage_directory(directory: Path) -> Iterator[Path]:
    """Yield an empty directory that is renamed to `directory` on success. One left by a killed process is replaced."""
    staging_directory = get_staging_path(directory)
    shutil.rmtree(staging_directory, ignore_errors=True)
    staging_directory.mkdir(parents=True)
    try:
        yield staging_directory
        staging_directory.rename(directory)
    finally:
        shutil.rmtree(staging_directory, ignore_errors=True)
