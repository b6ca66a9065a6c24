"""Rows that train models, all with the short preset and two folds, and the report on them."""

import shutil
from functools import partial

import numpy as np

from benchmarks.scaling.workspace import Row, Workspace
from benchmarks.timers import Measurement, measure_calls, measure_command
from takeover.models import cross_validate

WINDOWS_PER_PARTICIPANT = 60
WINDOW_SHAPE = (100, 6)
FEATURE_COUNT = 30


def measure_training(model: str, workspace: Workspace) -> Measurement:
    for name in ("derived/training", f"models/{model}", "models/forecast"):
        shutil.rmtree(workspace.labelled_directory / name, ignore_errors=True)
    return measure_command("train", workspace.labelled_directory, "--model", model, reads_pss=True)


def measure_sweep(workspace: Workspace) -> Measurement:
    return measure_command("sweep", workspace.trained_directory, "personalisation", "--seeds", 1, reads_pss=True)


def measure_cross_validation(model: str, is_table: bool, workspace: Workspace) -> Measurement:
    """Return the wall time of a second call, since the first starts the workers."""
    participants = np.repeat(np.arange(workspace.participant_count), WINDOWS_PER_PARTICIPANT)
    rng = np.random.default_rng(0)
    if is_table:
        features = rng.normal(size=(len(participants), FEATURE_COUNT))
        run = partial(cross_validate, model, features, features[:, 0] + rng.normal(size=len(participants)))
    else:
        signals = {"imu": rng.normal(size=(len(participants), *WINDOW_SHAPE)).astype(np.float32)}
        run = partial(cross_validate, model, signals, np.arange(len(participants)) % 3, rate_hz=20)
    run = partial(run, participants, folds=2, preset="short")
    run()
    return Measurement(measure_calls(run, 1).duration_s)


ROWS: dict[str, Row] = {
    "cross_validate(), MUST": partial(measure_cross_validation, "must", False),
    "cross_validate(), feature table": partial(measure_cross_validation, "gradient_boosting", True),
    "takeover train, estimator plugin": partial(measure_training, "linear"),
    "takeover train, forecast": partial(measure_training, "forecast"),
    "takeover train": partial(measure_training, "must"),
    "takeover sweep personalisation": measure_sweep,
    "takeover report": lambda workspace: measure_command("report", workspace.trained_directory),
}
