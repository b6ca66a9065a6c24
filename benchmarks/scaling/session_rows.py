"""Rows of one session, whose duration grows with the size: importing, attaching, labelling and epochs."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np

from benchmarks.scaling.workspace import GAZE_RATE_HZ, Row, Workspace
from benchmarks.timers import Measurement, measure_command
from support import device_files
from support.gaze_files import NEON_START_S, write_neon_surface_gaze
from support.studies import make_study
from support.synthetic import PPG_RATE_HZ

SURFACE_WIDTH_DEG = 60
DEVICE_WRITERS = {
    "Empatica E4": device_files.write_empatica,
    "Polar PPG": device_files.write_polar_ppg,
    "EmotiBit raw": device_files.write_emotibit_raw,
    "Shimmer": device_files.write_shimmer,
    "OpenSignals": device_files.write_opensignals,
}


def write_device_files(write_files: Callable[[Path], Path], workspace: Workspace) -> Path:
    with patch.object(device_files, "DURATION_S", workspace.session_duration_s):
        return write_files(workspace.create_directory())


def measure_device_import(write_files: Callable[[Path], Path], workspace: Workspace) -> Measurement:
    events_path = workspace.directory / "device-events.csv"
    events_path.write_text(device_files.EVENTS)
    path = write_device_files(write_files, workspace)
    return measure_command("import", make_study(workspace.create_directory()), "P01", path, "--events", events_path)


def measure_device_hrv(workspace: Workspace) -> Measurement:
    """The file has an accelerometer, so the heart rate is also tracked through motion."""
    path = write_device_files(device_files.write_empatica, workspace)
    return measure_command("hrv", path, "-o", workspace.output_path)


def measure_table_import(workspace: Workspace) -> Measurement:
    signals_path, events_path = workspace.session_paths
    directory = make_study(workspace.create_directory())
    return measure_command("import", directory, "P01", signals_path, "--events", events_path, "--rate", PPG_RATE_HZ)


def attach_gaze(study_directory: Path, workspace: Workspace) -> Measurement:
    times_s = NEON_START_S + np.arange(len(workspace.gaze_deg)) / GAZE_RATE_HZ
    path = workspace.create_directory() / "gaze.csv"
    write_neon_surface_gaze(path, times_s, (0.5 + workspace.gaze_deg / SURFACE_WIDTH_DEG).round(4))
    return measure_command("attach", study_directory, "P01", path, "--sync", f"{NEON_START_S}=0")


def measure_session_labeling(workspace: Workspace) -> Measurement:
    study_directory = workspace.create_imported_study()
    attach_gaze(study_directory, workspace)
    return measure_command("label", study_directory)


ROWS: dict[str, Row] = {
    "takeover import, table": measure_table_import,
    **{f"takeover import, {name}": partial(measure_device_import, write) for name, write in DEVICE_WRITERS.items()},
    "takeover hrv, Empatica E4": measure_device_hrv,
    "takeover attach": lambda workspace: attach_gaze(workspace.create_imported_study(), workspace),
    "takeover label, one session": measure_session_labeling,
}
