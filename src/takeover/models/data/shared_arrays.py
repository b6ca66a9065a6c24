"""Arrays in memory-mapped files. joblib sends a worker the file's name, so all processes share one copy."""

import mmap
import os
import sys
import uuid
import weakref
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

import numpy as np
import psutil

FILE_SUFFIX = ".array"
MIN_RELEASED_BYTES = 2**25  # A smaller array stays mapped, which saves its page faults.


def create_shared_array(directory: Path, shape: tuple[int, ...], dtype: np.dtype) -> np.memmap:
    """Return a writable array in a new file in `directory`. The file is deleted when the array is collected."""
    directory.mkdir(parents=True, exist_ok=True)
    path = directory.absolute() / f"{os.getpid()}-{uuid.uuid4().hex}{FILE_SUFFIX}"
    array = np.memmap(path, dtype, "w+", shape=shape)
    weakref.finalize(array, _delete_file, path)
    return array


def release_pages(values: object) -> None:
    """If `values` is a view of a large memory map, remove that from this process's resident memory.

    No value changes. The system still caches the file while it has free memory.
    """
    while isinstance(values, np.ndarray) and not isinstance(values.base, mmap.mmap):
        values = values.base
    if not isinstance(values, np.memmap) or values.mode == "c":  # A copy-on-write map would lose its changes.
        return
    if values.nbytes >= MIN_RELEASED_BYTES and sys.platform != "win32":
        cast(mmap.mmap, values.base).madvise(mmap.MADV_DONTNEED)


def read_rows(values: Any, rows: Any) -> Any:
    """Return `values[rows]`. Over many calls, a shared array would otherwise become resident in every process."""
    selected = values[rows]
    release_pages(values)
    return selected


def delete_orphaned_arrays(directory: Path) -> None:
    """Delete the files of processes that no longer exist, such as a killed `takeover train`."""
    for path in directory.glob(f"*{FILE_SUFFIX}"):
        process_id = path.name.partition("-")[0]
        if process_id.isdecimal() and not psutil.pid_exists(int(process_id)):
            _delete_file(path)


def _delete_file(path: Path) -> None:
    with suppress(OSError):  # Windows refuses while the file is mapped. `delete_orphaned_arrays` deletes it later.
        path.unlink()
