"""Rows whose input does not depend on the size."""

from functools import partial
from pathlib import Path

import pyxdf

from benchmarks.scaling.workspace import Row, Workspace
from benchmarks.timers import Measurement, measure_calls, measure_command, measure_function
from support.studies import make_study
from support.synthetic import make_random_pairs
from takeover.recording.xdf_reader import read_xdf

START_UP_REPEAT_COUNT = 5
PROTOCOLS = ("must", "time-budget", "traffic-density", "silent-failure")


def measure_start_up(*arguments: object) -> Measurement:
    """Return the run with the median wall time."""
    return sorted(measure_command(*arguments) for _ in range(START_UP_REPEAT_COUNT))[START_UP_REPEAT_COUNT // 2]


def measure_small_act(workspace: Workspace) -> Measurement:
    path = workspace.directory / "pairs.csv"
    make_random_pairs(100).to_csv(path, index=False)
    return measure_start_up("act", path, "-o", workspace.output_path)


def measure_init(protocol: str, workspace: Workspace) -> Measurement:
    return measure_command("init", workspace.create_directory(), "--protocol", protocol)


def measure_rehearsal(protocol: str, workspace: Workspace) -> Measurement:
    return measure_command("rehearse", make_study(workspace.create_directory(), protocol=protocol))


def get_recording_path(workspace: Workspace) -> Path:
    return workspace.study_directory / "raw/V01/run-001/recording.xdf"


ROWS: dict[str, Row] = {
    "takeover --help": lambda _: measure_start_up("--help"),
    "takeover act, 100 rows": measure_small_act,
    **{f"takeover init, {protocol}": partial(measure_init, protocol) for protocol in PROTOCOLS},
    **{f"takeover rehearse, {protocol}": partial(measure_rehearsal, protocol) for protocol in PROTOCOLS},
    "takeover demo": lambda workspace: measure_command("demo", workspace.create_directory() / "demo"),
    "read_xdf(), one session": lambda workspace: measure_function(partial(read_xdf, get_recording_path(workspace))),
    "peer of read_xdf: pyxdf": lambda workspace: measure_calls(
        partial(pyxdf.load_xdf, get_recording_path(workspace)), 1
    ),
}
