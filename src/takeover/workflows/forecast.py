"""Training the rolling forecast, giving it to virtual sessions, and checking stored models before they run live."""

import logging
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

import pandas as pd

from takeover.common.errors import TakeoverError
from takeover.labeling.labels import Labels
from takeover.models.forecast import MODEL_NAME
from takeover.study.locks import hold_shared_lock
from takeover.workflows.context import StudyContext

if TYPE_CHECKING:
    from takeover.experiment.session.interfaces import PredictorFactory

logger = logging.getLogger(__name__)


def train_forecast(context: StudyContext) -> pd.DataFrame:
    """Update the labels, store the forecast in models/forecast, and return the contents of its metrics.csv."""
    from takeover.models.forecast import training

    with hold_shared_lock(context.study.directory, "train"):
        return training.train_forecast(context.study, context.load_cohort(), context.models.folds)


def update_forecast(context: StudyContext, labels: Labels) -> None:
    """Train the forecast if the study has data for it, unless the stored one is up to date.

    The caller holds the shared lock.
    """
    from takeover.models.forecast import training
    from takeover.models.forecast.stored import load_forecast

    with suppress(TakeoverError):
        metadata = load_forecast(context.study.models_directory / MODEL_NAME).metadata
        if metadata.get_stale_reason(context.study, labels) is None:
            return
    try:
        training.train_forecast(context.study, labels, context.models.folds)
    except training.NoForecastDataError as error:
        logger.info("No forecast was trained: %s", error)


def get_predictor_factory(context: StudyContext) -> PredictorFactory | None:
    """Return what replaces the monitor in virtual time, if lane centring needs the forecast and that is trained."""
    if not context.session_config.experiment.needs_forecast:
        return None
    from takeover.models.forecast.live import VirtualMonitor
    from takeover.models.forecast.stored import TRAINING_HINT, has_forecast, load_forecast

    if not has_forecast(context.study):
        logger.warning("Warning: without a forecast, lane centring stays on for its whole duration. %s", TRAINING_HINT)
        return None
    directory = context.study.models_directory / MODEL_NAME
    load_forecast(directory)  # A damaged one must fail before any run is created.
    return partial(VirtualMonitor, directory)


def warn_of_stale_models(context: StudyContext, model: str) -> None:
    """Log a warning for `model`, and for the forecast, if it no longer describes the study.

    It compares with derived/ as last labelled, since labelling would compete with a running session.
    """
    from takeover.models.forecast.stored import has_forecast, load_forecast
    from takeover.models.inference.metadata import SETTINGS_FILE
    from takeover.models.inference.staleness import get_stale_reason

    study = context.study
    try:
        events = pd.read_parquet(study.derived_directory / "events.parquet")
        no_rows = events[["participant", "trial"]].head(0)
        labels = Labels(events, no_rows, no_rows).select_cohort(context.session_config.simulation.simulator)
    except OSError, ValueError, LookupError, TakeoverError:
        logger.warning("Warning: whether the model is up to date is unknown. Run `takeover label` first.")
        return
    reasons = []
    path = study.models_directory / model / SETTINGS_FILE
    if model != MODEL_NAME and path.is_file():
        reasons.append(get_stale_reason(study, labels, path))
    if has_forecast(study):
        reasons.append(load_forecast(study.models_directory / MODEL_NAME).metadata.get_stale_reason(study, labels))
    for reason in filter(None, reasons):
        logger.warning("Warning: %s", reason.replace(" to see it here", ""))
