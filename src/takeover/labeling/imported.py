"""Tells an imported run's measurements from the defaults with which the importer completed its markers."""

import math

from takeover.common.errors import TakeoverError
from takeover.study.directory import Run
from takeover.study.table_reader import read_table

IMPORTED_SIMULATOR = "imported"  # the value of settings.simulation.simulator in run.json
REQUIRED_EVENT_COLUMNS = ("scenario", "tor_s", "takeover_s")
EVENTS_COPY_PATTERN = "source-1-*"  # the copy of the events table in the run's directory
ADVITAM_LABS = ("advitam-2", "advitam-4")


def get_simulator(run: Run) -> str:
    return str(run.info["settings"]["simulation"]["simulator"])


def is_imported(run: Run) -> bool:
    return get_simulator(run) == IMPORTED_SIMULATOR


def is_advitam(run: Run) -> bool:
    """Return whether `run` is from AdVitam, whose files give each task's start but no trial's end."""
    return is_imported(run) and run.info["lab"] in ADVITAM_LABS and not any(run.path.glob(EVENTS_COPY_PATTERN))


def read_source_ndrt_s(run: Run, trial: int) -> float:
    """Return `ndrt_s` of `trial` in the imported events table. NaN if that lacks it, or is damaged or missing."""
    try:
        table = read_table(next(run.path.glob(EVENTS_COPY_PATTERN)), REQUIRED_EVENT_COLUMNS)
        return float(table.get_numbers("ndrt_s")[trial - 1]) if "ndrt_s" in table else math.nan
    except TakeoverError, StopIteration, IndexError:
        return math.nan
