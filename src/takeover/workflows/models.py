"""Training, comparing and running a study's models."""

import re
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from importlib.util import find_spec
from pathlib import Path

import pandas as pd

from takeover.common.errors import TakeoverError
from takeover.models.forecast import MODEL_NAME as FORECAST_NAME
from takeover.study.locks import hold_shared_lock
from takeover.study.plugins import format_script_error, get_active_plugins
from takeover.workflows.context import open_study

TRAINING_MODULES = ("takeover.models.training.learners",)
MAX_PRELOADING_PARTICIPANT_COUNT = 100  # With more, the forecast needs the memory that torch takes in the workers.


def train(study_directory: str | Path, model: str = "must", *, cluster: str | None = None) -> pd.DataFrame:
    """Update the labels, score `model` and its baselines on unseen participants, and store it in models/MODEL.

    Called again after an interruption, it resumes. "must" also trains the forecast, if the study has data for it.

    Args:
        model: The name of a built-in model or of a plugin's model, or "forecast".
        cluster: The address of a Dask scheduler. The default is this computer's cores.

    Returns:
        The contents of models/MODEL/metrics.csv, a row per learner, task and metric.
    """
    from takeover.models.forecast.dataset import select_forecast_frames
    from takeover.models.training.context import TrainingContext
    from takeover.models.training.train_study import train_study
    from takeover.study.parallel import import_in_workers, share_workers
    from takeover.workflows.forecast import train_forecast, update_forecast

    context = open_study(study_directory)
    if model == FORECAST_NAME:
        return train_forecast(context)
    with share_workers(), hold_shared_lock(context.study.directory, "train"), _report_plugin_errors():
        labels = context.load_cohort()
        training_context = TrainingContext(context.study, labels, model, context.models, context.labeling, cluster)
        labels = select_forecast_frames(labels)
        training_context.release_frames()
        if model == "must":
            is_preloading = not cluster and len(training_context.participants) <= MAX_PRELOADING_PARTICIPANT_COUNT
            with import_in_workers(*TRAINING_MODULES) if is_preloading else nullcontext():
                update_forecast(context, labels)
        del labels
        return train_study(training_context)


def sweep(
    study_directory: str | Path,
    kind: str,
    model: str = "must",
    *,
    seeds: int = 3,
    split: str = "participants",
    cluster: str | None = None,
) -> pd.DataFrame:
    """Update the labels, and compare variants of `model`.

    Args:
        kind: One of the model's sweeps, such as "fusion". `takeover sweep --help` lists them.
        seeds: How many times each variant is trained, each with another seed.
        split: What the test set holds: unseen "participants", unseen "labs", or unseen time "within" participants.
        cluster: The address of a Dask scheduler. The default is this computer's cores.

    Returns:
        The contents of models/MODEL/sweeps/KIND.csv, a row per variant, task and metric.
    """
    context = open_study(study_directory)  # First, because it loads the plugins that `check_sweep` consults.
    from takeover.models.evaluation.sweeps import check_sweep, run_sweep
    from takeover.models.training.context import TrainingContext

    check_sweep(model, kind, seeds, split)
    with hold_shared_lock(context.study.directory, "sweep"), _report_plugin_errors():  # The lock excludes a withdrawal.
        training_context = TrainingContext(
            context.study, context.load_cohort(), model, context.models, context.labeling, cluster, split
        )
        return run_sweep(training_context, kind, seeds)


def monitor(
    study_directory: str | Path,
    model: str = "must",
    *,
    on_prediction: Callable[[dict[str, float]], None] = lambda _: None,
    stop_event: threading.Event | None = None,
    personalise: bool = True,
) -> None:
    """Publish a trained model's predictions from a session's live streams, with the forecast's if that is trained.

    Args:
        on_prediction: Called once a second with the latest prediction, by channel name.
        stop_event: The function returns when this is set. Without it, it runs until interrupted.
        personalise: Adapt the predictions of TOT to each participant's earlier takeovers.
    """
    if find_spec("onnxruntime") is None:
        raise TakeoverError(
            "The monitor needs onnxruntime, which has no build for Python 3.15 or newer and is not installed. "
            "Install takeover-lab under Python 3.14 to run the monitor; it reads models trained under any version."
        )
    from takeover.models.inference.monitor import monitor_study
    from takeover.workflows.forecast import warn_of_stale_models

    context = open_study(study_directory)
    recording_settings = context.session_config.recording
    warn_of_stale_models(context, model)
    stop_event = stop_event or threading.Event()
    monitor_study(context.study, model, recording_settings, on_prediction, stop_event, personalise)


@contextmanager
def _report_plugin_errors() -> Iterator[None]:
    """Convert an exception that passed through a plugin to a TakeoverError with that file and line."""
    try:
        yield
    except TakeoverError:
        raise
    except Exception as error:
        plugin_paths = set(map(str, get_active_plugins().paths))
        # A worker's frames arrive only as text, in the exception's cause.
        frames = re.findall(r'File "(.+)", line (\d+)', "".join(traceback.format_exception(error)))
        for path, line_number in reversed(frames):
            if path in plugin_paths:
                raise TakeoverError(format_script_error(path, error, int(line_number))) from error
        raise
