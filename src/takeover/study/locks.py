"""Inter-process locks on a study. The operating system releases them when a process dies."""

import errno
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from pathlib import Path

from filelock import FileLock, Timeout

from takeover.common.errors import TakeoverError

LOCK_DIRECTORY = ".locks"
READ_ONLY_ERRNOS = (errno.EACCES, errno.EPERM, errno.EROFS)
ACCESS_MUTEX = "access"

# The arguments of the innermost hold_shared_lock, which worker processes acquire too.
current_shared_lock: ContextVar[tuple[Path, str] | None] = ContextVar("current_shared_lock", default=None)


def hold_mutex(study_directory: Path, name: str) -> FileLock:
    """Return a context manager that blocks until it holds the study-wide mutex `name`."""
    return FileLock(study_directory / LOCK_DIRECTORY / f"{name}.mutex")


@contextmanager
def hold_shared_lock(study_directory: Path, command: str) -> Iterator[bool]:
    """Exclude `hold_exclusive_lock` while `command` derives files from the participants' data.

    Yields False, with no lock held, if `study_directory` is read-only.
    """
    if outer_lock := current_shared_lock.get():
        _, command = outer_lock  # Errors name the command that the user started.
    path = study_directory / LOCK_DIRECTORY / f"{command}.{uuid.uuid4().hex}.shared"
    with ExitStack() as stack:
        try:
            with hold_mutex(study_directory, ACCESS_MUTEX):
                lock = stack.enter_context(FileLock(path))
        except OSError as error:
            if error.errno not in READ_ONLY_ERRNOS:
                raise
            is_writable = False
        else:
            is_writable = True
            stack.callback(_remove_shared_lock, study_directory, lock)
            stack.enter_context(current_shared_lock.set((study_directory.absolute(), command)))
        yield is_writable


def _remove_shared_lock(study_directory: Path, lock: FileLock) -> None:
    with hold_mutex(study_directory, ACCESS_MUTEX):
        lock.release()
        Path(lock.lock_file).unlink(missing_ok=True)


@contextmanager
def hold_exclusive_lock(study_directory: Path) -> Iterator[None]:
    """Raise TakeoverError if any process holds a shared lock. New shared locks block until this one is released."""
    with hold_mutex(study_directory, ACCESS_MUTEX):
        for path in (study_directory / LOCK_DIRECTORY).glob("*.shared"):
            if _is_locked(path):
                command = path.name.partition(".")[0]
                raise TakeoverError(
                    f"`takeover {command}` is running on {study_directory}, so nothing was changed. "
                    "Stop it or wait until it has finished, then try again."
                )
            path.unlink(missing_ok=True)  # A killed process left it behind.
        yield


def _is_locked(path: Path) -> bool:
    try:
        with FileLock(path, timeout=0):
            return False
    except Timeout:
        return True
