"""Runs fold jobs on this computer's cores or on a Dask cluster, and caches their results."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load, save

from takeover.common.atomic_files import write_atomically
from takeover.common.cache_key import compute_cache_key, compute_code_key
from takeover.common.errors import TakeoverError
from takeover.common.memory import release_free_memory
from takeover.common.progress import track_progress
from takeover.models.data.dataset import Dataset
from takeover.models.data.shared_arrays import release_pages
from takeover.models.training.fold import FoldJob, FoldResult, run_fold
from takeover.study.parallel import run_in_parallel
from takeover.study.plugins import activate_plugins, get_active_plugins

CONNECT_TIMEOUT_S = 10
FILE_KEY_LENGTH = 24
CHECKPOINT_SUFFIX = ".checkpoint"


def run_jobs(
    dataset: Dataset,
    jobs: Sequence[FoldJob],
    description: str,
    cache_directory: Path | None = None,
    cluster: str | None = None,
) -> list[FoldResult]:
    """Return the result of each job, in order.

    Args:
        description: The label of the progress bar.
        cache_directory: Holds results and checkpoints under a key of the dataset, the job, the package's code and the
            plugins. A job whose result is there is not run again.
        cluster: The address of a Dask scheduler. It is used only with a `cache_directory`.
    """
    if cache_directory is None:
        return run_in_parallel(run_fold, [(dataset, job) for job in jobs], description, _get_max_process_count(jobs))
    shared_key = _compute_shared_key(dataset)
    paths = [cache_directory / f"{_compute_job_key(shared_key, job)}.safetensors" for job in jobs]
    pending_jobs = {path: job for path, job in zip(paths, jobs, strict=True) if not path.exists()}
    if pending_jobs and cluster:
        results = _run_on_cluster(dataset, pending_jobs, cluster)
        for path, result in track_progress(results, description, len(pending_jobs)):
            write_result(path, result)
    elif pending_jobs:
        arguments = [(dataset, job, path) for path, job in pending_jobs.items()]
        run_in_parallel(_run_and_write, arguments, description, _get_max_process_count(jobs))
    return [read_result(path) for path in paths]


def write_result(path: Path, result: FoldResult) -> None:
    """Store `result` as safetensors, and delete the job's checkpoint."""
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(save(dict(_flatten_arrays(vars(result)))))
    path.with_suffix(CHECKPOINT_SUFFIX).unlink(missing_ok=True)


def read_result(path: Path) -> FoldResult:
    fields: dict[str, Any] = {}
    for key_path, values in load(path.read_bytes()).items():
        *parent_keys, key = key_path.split("/")
        parent = fields
        for parent_key in parent_keys:
            parent = parent.setdefault(parent_key, {})
        parent[key] = values
    return FoldResult(**fields)


def _flatten_arrays(arrays: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, np.ndarray]]:
    for key, value in arrays.items():
        if isinstance(value, Mapping):
            yield from _flatten_arrays(value, f"{prefix}{key}/")
        else:
            yield prefix + key, np.array(value, order="C")


def _compute_shared_key(dataset: Dataset) -> str:
    return compute_cache_key(
        compute_code_key(),
        *(path.read_bytes() for path in get_active_plugins().paths),
        dataset.schema.model_dump_json(),
        dataset.index.to_csv(),
        *map(_compute_array_key, (*dataset.inputs.values(), *dataset.labels.values())),
    )


def _compute_array_key(values: np.ndarray) -> str:
    key = compute_cache_key(np.ascontiguousarray(values).data)
    release_pages(values)
    return key


def _compute_job_key(shared_key: str, job: FoldJob) -> str:
    key = compute_cache_key(shared_key, job.config.model_dump_json(), *(indices.tobytes() for indices in job.split))
    return key[:FILE_KEY_LENGTH]


def _get_max_process_count(jobs: Sequence[FoldJob]) -> int:
    """Return 1 if any job uses a GPU, where parallel jobs would exhaust its memory and run no faster."""
    for job in jobs:
        if job.config.hyperparameters.gpu:
            from takeover.models.training.torch_state import select_device  # Importing torch takes seconds.

            return 1 if select_device(job.config.hyperparameters) == "cuda" else len(jobs)
    return len(jobs)


def _run_and_write(dataset: Dataset, job: FoldJob, path: Path) -> None:
    release_free_memory()
    write_result(path, run_fold(dataset, job, path.with_suffix(CHECKPOINT_SUFFIX)))


def _run_on_cluster(dataset: Dataset, jobs: dict[Path, FoldJob], address: str) -> Iterator[tuple[Path, FoldResult]]:
    try:
        from distributed import Client, as_completed
    except ImportError:
        raise TakeoverError("--cluster needs Dask. Install takeover-lab with its `cluster` extra.") from None
    try:
        client = Client(address, timeout=CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise TakeoverError(f"No Dask scheduler answers at {address} ({error}). Start it, or omit --cluster.") from None
    plugin_paths = [str(path) for path in get_active_plugins().paths]
    with client:
        client.wait_for_workers(1)
        remote_dataset = client.scatter(dataset, broadcast=True, hash=False)  # Any worker may then be lost.
        paths = {
            client.submit(_run_with_plugins, plugin_paths, remote_dataset, job, pure=False): path
            for path, job in jobs.items()
        }
        for future, result in as_completed(paths, with_results=True, loop=client.loop):
            yield paths[future], result


def _run_with_plugins(plugin_paths: list[str], dataset: Dataset, job: FoldJob) -> FoldResult:
    """Take paths instead of a PluginSet, which the scheduler would load too when it unpickles the task."""
    activate_plugins(map(Path, plugin_paths))
    return run_fold(dataset, job)
