"""Rows of a study, from its design to its export."""

import shutil
from functools import partial

import takeover
from benchmarks.cohort import copy_cohort
from benchmarks.scaling.workspace import Row, Workspace
from benchmarks.timers import Measurement, measure_calls, measure_command
from support.studies import make_study
from takeover import workflows

EPOCH_WINDOW_S = (-2, 5)
EPOCH_SIGNALS = ("imu", "hr_bpm", "act")  # From the recordings, the timelines and act.parquet.


def measure_new_study(command: str, protocol: str, options: list[object], workspace: Workspace) -> Measurement:
    directory = make_study(workspace.create_directory(), protocol=protocol)
    return measure_command(command, directory, "--participants", workspace.participant_count, *options)


def measure_design_command(workspace: Workspace) -> Measurement:
    return measure_new_study("design", "time-budget", ["-o", workspace.output_path], workspace)


def measure_design_function(workspace: Workspace) -> Measurement:
    directory = make_study(workspace.create_directory(), protocol="time-budget")
    return measure_calls(partial(workflows.design, directory, workspace.participant_count))


def measure_labeling(workspace: Workspace) -> Measurement:
    shutil.rmtree(workspace.study_directory / "derived", ignore_errors=True)
    return measure_command("label", workspace.study_directory)


def measure_epochs(signal: str, workspace: Workspace) -> Measurement:
    study = takeover.load_study(workspace.labelled_directory)
    return measure_calls(partial(study.get_epochs, signal, *EPOCH_WINDOW_S), 1)


def measure_export(workspace: Workspace) -> Measurement:
    output_directory = workspace.create_directory() / "bids"
    measurement = measure_command("export", workspace.labelled_directory, output_directory)
    shutil.rmtree(output_directory)
    return measurement


def measure_withdrawal(workspace: Workspace) -> Measurement:
    """Use an unlabelled copy, so that the other rows keep their participant."""
    directory = workspace.create_directory() / "study"
    copy_cohort(workspace.study_directory, directory, workspace.participant_count)
    return measure_command("withdraw", directory, "V01", "--yes")


ROWS: dict[str, Row] = {
    "takeover design": measure_design_command,
    "design()": measure_design_function,
    "takeover power, 100 studies": partial(measure_new_study, "power", "must", ["--effect=0.3", "--studies=100"]),
    "takeover simulate": partial(measure_new_study, "simulate", "must", []),
    "takeover label": measure_labeling,
    "takeover label, unchanged": lambda workspace: measure_command("label", workspace.labelled_directory),
    "takeover label, eye tracker": lambda workspace: measure_command("label", workspace.create_gaze_study()),
    "load_study()": lambda workspace: measure_calls(partial(takeover.load_study, workspace.labelled_directory), 1),
    **{f"get_epochs(), {signal}": partial(measure_epochs, signal) for signal in EPOCH_SIGNALS},
    "takeover export": measure_export,
    "takeover withdraw": measure_withdrawal,
}
