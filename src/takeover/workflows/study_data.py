"""A study's data for a lab's own analysis."""

from functools import cached_property
from pathlib import Path

import pandas as pd

from takeover.labeling.cache import label_study
from takeover.labeling.epochs import Epochs, extract_epochs, list_signals
from takeover.signals.causal_filter import RATE_HZ
from takeover.study.plugins import activate_plugins
from takeover.workflows.context import StudyContext, open_study


class StudyData:
    """The labelled trials of a study, and the signals around them. `load_study` creates it.

    Attributes:
        events: The table of events.csv: a row for every trial, with pilots and excluded trials.
        frames: The table of act.parquet: ACT and TTC, in a row per frame and target.
    """

    def __init__(self, context: StudyContext) -> None:
        self._context = context
        self._labels = label_study(context.study, context.labeling)
        self.events = self._labels.events
        self.frames = self._labels.frames

    @cached_property
    def trials(self) -> pd.DataFrame:
        """The rows of `events` that can be analysed: one cohort, without pilots, excluded or incomplete trials."""
        return self._labels.select_cohort(self._context.session_config.simulation.simulator).usable_events

    @property
    def signals(self) -> list[str]:
        """The names that `get_epochs` accepts for `trials`."""
        return list_signals(self._context.study, self.trials)

    def get_epochs(
        self,
        signal: str,
        start_s: float,
        end_s: float,
        anchor: str | pd.Series = "tor",
        *,
        trials: pd.DataFrame | None = None,
        rate_hz: float = RATE_HZ,
    ) -> Epochs:
        """Return `signal` around an event of each trial, from `start_s` up to, but not including, `end_s`.

        Args:
            signal: One of `signals`: a sensor role, a column of the timelines, `act` or `ttc` to the hazard, or the
                name of any recorded stream.
            anchor: "tor", "takeover", "hand_back", the name of a marker, whose first occurrence in the trial counts,
                or times from the TOR: a column of `trials`, such as "first_brake_s", or a Series indexed like `events`.
            trials: Rows of `events`. The default is the attribute `trials`.
            rate_hz: The signal is interpolated at this rate, without a low-pass filter.
        """
        study = self._context.study
        activate_plugins(study.plugins.paths)
        trials = self.trials if trials is None else trials
        return extract_epochs(study, self._labels, trials, signal, (start_s, end_s), anchor, rate_hz)


def load_study(study_directory: str | Path) -> StudyData:
    """Open a study, and update its labels if they are out of date."""
    return StudyData(open_study(study_directory))
