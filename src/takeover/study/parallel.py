"""A parallel map over worker processes, with a progress bar."""

import atexit
import gc
import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from contextvars import ContextVar
from importlib import import_module
from pathlib import Path
from typing import Any

from joblib import Parallel, cpu_count, delayed
from joblib.externals.loky import process_executor

from takeover.common.progress import track_progress
from takeover.study.locks import current_shared_lock, hold_shared_lock
from takeover.study.plugins import PluginSet, get_active_plugins

SHARED_WORKER_COUNT = 8  # Each takes about 200 MB, so only a call with more jobs starts more.
GC_THRESHOLD = 100_000  # Allocations per collection. At Python's 2,000, collections take a tenth of a job's time.
# By default joblib replaces a worker whose resident memory grows by 300 MB. Importing torch alone exceeds that.
MAX_WORKER_GROWTH_BYTES = 1_500_000_000

_shared_worker_count: ContextVar[int] = ContextVar("shared_worker_count", default=1)


@contextmanager
def share_workers() -> Iterator[None]:
    """Run all calls of `run_in_parallel` in the same workers, for a command that starts them in any case."""
    with _shared_worker_count.set(SHARED_WORKER_COUNT):
        yield


@contextmanager
def import_in_workers(*module_names: str) -> Iterator[None]:
    """Import modules in the shared workers while the block runs. Short jobs within it run in this process."""
    worker_count = min(_shared_worker_count.get(), cpu_count())
    if worker_count == 1:
        yield
        return
    results = _create_pool(worker_count)([delayed(_import_modules)(module_names)] * worker_count)
    try:
        with _shared_worker_count.set(1):
            yield
    finally:
        with suppress(Exception):  # The job that needs a module reports a failure to import it.
            list(results)


def run_in_parallel[T](
    function: Callable[..., T],
    jobs: Sequence[tuple[Any, ...]],
    description: str,
    max_workers: int | None = None,
    *,
    max_new_workers: int | None = None,
) -> list[T]:
    """Return `[function(*job) for job in jobs]`, computed by up to one worker process per core.

    Workers get the caller's plugins, working directory and shared lock. A single worker runs in this process.

    Args:
        description: The label of the progress bar.
        max_workers: A further limit on the number of workers.
        max_new_workers: The number of workers that the jobs are worth starting. Shared workers are used beyond it.
    """
    worker_count = min(len(jobs), max_new_workers or len(jobs))
    if len(jobs) > 1:  # joblib stops the workers that a call does not ask for.
        worker_count = max(worker_count, _shared_worker_count.get())
    worker_count = max(min(worker_count, cpu_count(), max_workers or worker_count), 1)
    pool = _create_pool(worker_count)
    # Read here, because joblib consumes the generator below in another thread.
    context = (get_active_plugins(), Path.cwd(), current_shared_lock.get())
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "A worker stopped")  # It exceeded MAX_WORKER_GROWTH_BYTES.
        warnings.filterwarnings("ignore", "Trying to resize")  # joblib waits for `import_in_workers`.
        results = pool(delayed(_run_job)(*context, function, job) for job in jobs)
        return list(track_progress(results, description, len(jobs)))


def _create_pool(worker_count: int) -> Parallel:
    """joblib reuses its running workers. With a batch size of 1, none is idle while another has jobs queued."""
    return Parallel(worker_count, return_as="generator", batch_size=1, initializer=_initialize_worker)


def _import_modules(module_names: Sequence[str]) -> None:
    for name in module_names:
        import_module(name)


def _initialize_worker() -> None:
    atexit.register(gc.freeze)  # Otherwise the exit, for which the caller waits, collects all modules' objects.
    gc.set_threshold(GC_THRESHOLD)
    process_executor._MAX_MEMORY_LEAK_SIZE = MAX_WORKER_GROWTH_BYTES  # joblib has no parameter for it.


def _run_job[T](
    _plugins: PluginSet,  # Unpickling this activates the plugins, before `function` and `job` are unpickled.
    working_directory: Path,
    shared_lock: tuple[Path, str] | None,
    function: Callable[..., T],
    job: tuple[Any, ...],
) -> T:
    os.chdir(working_directory)
    # The worker takes a lock too, because it can outlive a killed caller.
    with hold_shared_lock(*shared_lock) if shared_lock else nullcontext():
        return function(*job)
