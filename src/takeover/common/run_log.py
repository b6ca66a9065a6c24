"""run.log: what the processes of a run log, in one file in the run's directory.

Only the process that started the run writes the file; the others send it their formatted entries. Entries carry the
run's clock and no date.
"""

import logging
import queue
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from takeover.common.errors import TakeoverError

LOG_FILE = "run.log"
CLOSE_TIMEOUT_S = 5.0

logger = logging.getLogger(__name__)


class RunLog:
    """Appends entries to run.log on a thread of its own, so that `append` never waits for the disk.

    Entries stay in memory until `start_storing`, so nothing is stored of a visit that ends before its recording starts.
    Leave the context before the run's checksums are computed.
    """

    def __init__(self) -> None:
        self._entries: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        self._writer: threading.Thread | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        self._entries.put(None)
        if self._writer:
            self._writer.join(CLOSE_TIMEOUT_S)

    def append(self, entry: str) -> None:
        self._entries.put(entry)

    def start_storing(self, run_directory: Path) -> None:
        path = run_directory / LOG_FILE
        self._writer = threading.Thread(target=self._write_entries, args=(path,), name="run log", daemon=True)
        self._writer.start()

    def _write_entries(self, path: Path) -> None:
        try:
            with path.open("a", encoding="utf-8", errors="backslashreplace") as file:
                while (entry := self._entries.get()) is not None:
                    print(entry, file=file, flush=True)
        except OSError as error:
            logger.warning("%s cannot be written: %s. The run continues without a log.", path, error.strerror)


@contextmanager
def capture_log(
    process_name: str,
    append_entry: Callable[[str], None],
    get_time_s: Callable[[], float],
    *,
    omit_exception_messages: bool = False,
) -> Iterator[None]:
    """Pass this process's log records and uncaught exceptions to `append_entry`, and restore the logging state on exit.

    Args:
        process_name: Is written in each entry.
        append_entry: Receives each formatted entry on the thread that logged it. It must not block.
        get_time_s: Returns the time on the run's clock.
        omit_exception_messages: Log only an exception's type and stack, in a process that handles answers or notes.
    """
    handler = _EntryHandler(process_name, append_entry, get_time_s, omit_exception_messages)
    package_logger = logging.getLogger("takeover")
    previous_level = package_logger.level
    previous_hook = threading.excepthook

    def log_thread_exception(arguments: threading.ExceptHookArgs) -> None:
        thread_name = arguments.thread.name if arguments.thread else "unknown"
        handler.append_entry("ERROR", f"Uncaught exception in thread {thread_name}.", arguments.exc_value)
        previous_hook(arguments)

    package_logger.setLevel(min(package_logger.getEffectiveLevel(), logging.INFO))
    logging.getLogger().addHandler(handler)
    threading.excepthook = log_thread_exception
    try:
        yield
    except TakeoverError as error:
        handler.append_entry("ERROR", str(error))
        raise
    except BaseException as error:
        handler.append_entry("ERROR", "Uncaught exception.", error)
        raise
    finally:
        threading.excepthook = previous_hook
        logging.getLogger().removeHandler(handler)
        package_logger.setLevel(previous_level)


class _EntryHandler(logging.Handler):
    def __init__(
        self,
        process_name: str,
        append_entry: Callable[[str], None],
        get_time_s: Callable[[], float],
        omit_exception_messages: bool,
    ) -> None:
        super().__init__(logging.INFO)
        self._process_name = process_name
        self._append_entry = append_entry
        self._get_time_s = get_time_s
        self._omit_exception_messages = omit_exception_messages

    def emit(self, record: logging.LogRecord) -> None:
        try:
            error = record.exc_info[1] if record.exc_info else None
            self.append_entry(record.levelname, f"{record.name}: {record.getMessage()}", error)
        except Exception:
            self.handleError(record)
        # `logging` prints a warning to stderr only if it finds no handler, and this handler must not prevent that.
        if logging.lastResort and record.levelno >= logging.lastResort.level and self._is_only_handler(record):
            logging.lastResort.handle(record)

    def append_entry(self, level_name: str, message: str, error: BaseException | None = None) -> None:
        lines = [f"{self._get_time_s():.3f} {self._process_name} {level_name} {message}\n"]
        if error and self._omit_exception_messages:
            lines += [*traceback.format_tb(error.__traceback__), type(error).__name__]
        elif error:
            lines += traceback.format_exception(error)
        self._append_entry("".join(lines).rstrip())

    def _is_only_handler(self, record: logging.LogRecord) -> bool:
        source: logging.Logger | None = logging.getLogger(record.name)
        while source:
            if any(handler is not self for handler in source.handlers):
                return False
            source = source.parent
        return True
