"""Renders videos on background threads, so that a request can report progress and never delays a shutdown."""

import atexit
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable
from concurrent.futures import CancelledError, Future

IDLE_TIMEOUT_S = 5.0  # A job that no request has asked for within this time is cancelled.
SHUTDOWN_TIMEOUT_S = 2.0

ReportProgress = Callable[[float], None]  # takes 0 to 1, and raises CancelledError if the job is cancelled
Render = Callable[[ReportProgress], bytes]


class RenderJob:
    """One call of `render`, which starts at once."""

    def __init__(self, render: Render) -> None:
        self.progress = 0.0
        self.future: Future[bytes] = Future()
        self._deadline_s = time.monotonic() + IDLE_TIMEOUT_S
        self._thread = threading.Thread(target=self._run, args=(render,), name="render", daemon=True)
        self._thread.start()

    @property
    def is_cancelled(self) -> bool:
        return self.future.done() and isinstance(self.future.exception(), CancelledError)

    def extend_deadline(self) -> None:
        self._deadline_s = time.monotonic() + IDLE_TIMEOUT_S

    def cancel(self) -> None:
        self._deadline_s = 0.0

    def join(self, timeout_s: float) -> None:
        self._thread.join(timeout_s)

    def _run(self, render: Render) -> None:
        try:
            self.future.set_result(render(self._report_progress))
        except Exception as error:
            self.future.set_exception(error)

    def _report_progress(self, progress: float) -> None:
        if time.monotonic() > self._deadline_s:
            raise CancelledError
        self.progress = progress


class RenderCache:
    """The `max_size` most recently requested jobs, running or finished."""

    def __init__(self, max_size: int) -> None:
        self._max_size = max_size
        self._jobs: OrderedDict[Hashable, RenderJob] = OrderedDict()
        self._lock = threading.Lock()
        atexit.register(self.clear)  # A thread must not be inside the encoder when the interpreter finalizes.

    def poll_video(self, key: Hashable, render: Render, timeout_s: float) -> bytes | float:
        """Start the job for `key` unless it exists. Return its video, or after `timeout_s` its progress from 0 to 1.

        An exception from `render` is raised once, and the next call starts the job again.
        """
        with self._lock:
            if key not in self._jobs or self._jobs[key].is_cancelled:
                self._jobs[key] = RenderJob(render)
            job = self._jobs[key]
            job.extend_deadline()
            self._jobs.move_to_end(key)
            if len(self._jobs) > self._max_size:
                self._jobs.popitem(last=False)[1].cancel()
        job.join(timeout_s)
        if not job.future.done() or job.is_cancelled:
            return job.progress
        if job.future.exception():
            with self._lock:
                self._jobs.pop(key, None)
        return job.future.result()

    def clear(self) -> None:
        """Cancel and forget all jobs."""
        with self._lock:
            jobs = list(self._jobs.values())
            self._jobs.clear()
        for job in jobs:
            job.cancel()
        for job in jobs:
            job.join(SHUTDOWN_TIMEOUT_S)
