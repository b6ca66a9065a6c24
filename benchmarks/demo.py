"""Times `takeover demo` of the working tree and of another revision alternately, with the same libraries.

Usage: python -m benchmarks.demo [REVISION] [--runs COUNT] [--directory DIRECTORY]

Both run from a copy of their source, so the first run of each compiles its bytecode and its Numba kernels.
"""

import argparse
import io
import os
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path
from unittest import mock

import pandas as pd

from benchmarks.timers import Measurement, measure_command

REPOSITORY = Path(__file__).parent.parent
DEFAULT_REVISION = "349c9fe"


def export_sources(revision: str, reference_directory: Path, candidate_directory: Path) -> None:
    archive = subprocess.check_output(["git", "archive", f"{revision}:src"], cwd=REPOSITORY)
    with tarfile.open(fileobj=io.BytesIO(archive)) as file:
        file.extractall(reference_directory)
    ignore = shutil.ignore_patterns("__pycache__")
    shutil.copytree(REPOSITORY / "src/takeover", candidate_directory / "takeover", ignore=ignore)


def measure_demo(title: str, source_directory: Path) -> Measurement:
    """Run the demo of the package in `source_directory`, and print its cost and the size of its results."""
    with tempfile.TemporaryDirectory() as parent, mock.patch.dict(os.environ, PYTHONPATH=str(source_directory)):
        os.environ.pop("NUMBA_CACHE_DIR", None)
        study_directory = Path(parent) / "study"
        measurement = measure_command("demo", study_directory)
        events = pd.read_csv(study_directory / "derived/events.csv")
        figure_count = len(list(study_directory.glob("report/figures/*.svg")))
    print(
        f"  {title}: {measurement}; {events['participant'].nunique()} participants, {len(events)} trials, "
        f"{len(events.columns)} columns, {figure_count} figures",
        flush=True,
    )
    return measurement


def compare_demos(revision: str, run_count: int, directory: Path) -> None:
    reference_directory = directory / "reference"
    candidate_directory = directory / "candidate"
    is_first_run = not candidate_directory.exists()
    if is_first_run:
        export_sources(revision, reference_directory, candidate_directory)
    for index in range(run_count):
        print("First run" if is_first_run and index == 0 else "Warm run")
        reference = measure_demo(revision, reference_directory)
        candidate = measure_demo("working tree", candidate_directory)
        wall_ratio = candidate.duration_s / reference.duration_s
        print(f"  ratio: wall time {wall_ratio:.2f}, CPU time {candidate.cpu_s / reference.cpu_s:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("revision", nargs="?", default=DEFAULT_REVISION)
    parser.add_argument("--runs", type=int, default=2, help="the number of runs of each demo")
    parser.add_argument("--directory", type=Path, help="keeps both copies, which a later call runs again, warm")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        compare_demos(arguments.revision, arguments.runs, (arguments.directory or Path(temporary_directory)).absolute())


if __name__ == "__main__":
    main()
