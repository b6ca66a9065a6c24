"""A study's label tables, and the selection of the trials that are analysed."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from takeover.common.errors import TakeoverError

USABLE_STATUSES = ("ok", "no_takeover")
DAMAGE_COLUMNS = ("participant", "file", "problem")
CSV_DECIMALS = 6
DIGEST_LENGTH = 16

type TrialKey = tuple[str, int]  # (participant, trial)


class TrialFrames(Mapping[TrialKey, pd.DataFrame]):
    """The rows of `frames` that `mask` selects, by trial. Only the trial that is read is copied."""

    def __init__(self, frames: pd.DataFrame, mask: np.ndarray) -> None:
        self._frames = frames
        groups = frames.groupby(["participant", "trial"]).indices
        self._rows = {key: rows[mask[rows]] for key, rows in groups.items() if mask[rows].any()}

    def __getitem__(self, key: TrialKey) -> pd.DataFrame:
        rows = self._rows[key]
        # Without the slice, Arrow would concatenate all chunks of each text column.
        return self._frames.iloc[rows[0] : rows[-1] + 1].take(rows - rows[0])

    def __contains__(self, key: object) -> bool:
        return key in self._rows

    def __iter__(self) -> Iterator[TrialKey]:
        return iter(self._rows)

    def __len__(self) -> int:
        return len(self._rows)


@dataclass(frozen=True)
class Labels:
    """The tables of derived/.

    Attributes:
        events: A row per trial, and a column per measure.
        frames: A row per frame and target of each trial, with its surrogate safety measures.
        streams: A row per regular stream and run, with its quality.
        attempts: A row per attempt at a trial.
        damage: A row per problem in raw/.
        pauses: A row per pause of a drive.
        notes: A row per note of the experimenter, with its free text.
        gaze_validations: A row per validation of the eye tracker.
    """

    events: pd.DataFrame
    frames: pd.DataFrame
    streams: pd.DataFrame
    attempts: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=["participant"]))
    damage: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=DAMAGE_COLUMNS))
    pauses: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=["participant"]))
    notes: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=["participant"]))
    gaze_validations: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=["participant"]))

    @property
    def usable_events(self) -> pd.DataFrame:
        """The rows of `events` that models and statistics use: status ok or no_takeover, and not excluded."""
        return self.events[self.events["status"].isin(USABLE_STATUSES) & ~self.events["excluded"]]

    @property
    def usable_takeover_events(self) -> pd.DataFrame:
        """`usable_events` without catch and no-alarm trials."""
        events = self.usable_events
        return events[events["kind"] == "takeover"]

    @property
    def shortest_tor_onset_s(self) -> float:
        """The least `planned_tor_onset_s` of `usable_takeover_events`. Models learn TOT only from those trials."""
        return float(min(self.usable_takeover_events["planned_tor_onset_s"].dropna(), default=0.0))

    @cached_property
    def column_digests(self) -> dict[str, str]:
        """A digest of each column of `events`. Trained models store these, so the algorithm must not change."""
        digests = {}
        for name, column in self.events.round(CSV_DECIMALS).items():
            text = column.to_csv(index=False, lineterminator="\n")
            digests[str(name)] = hashlib.sha256(text.encode()).hexdigest()[:DIGEST_LENGTH]
        return digests

    @cached_property
    def hazard_frames(self) -> TrialFrames:
        """The rows of `frames` whose target is the hazard, by (participant, trial)."""
        return TrialFrames(self.frames, (self.frames["target"] == "hazard").to_numpy())

    def select_cohort(self, simulator: str) -> Labels:
        """Return the labels that may be pooled: no pilots, and no virtual participants if there are real ones.

        `simulator` selects the sessions if they come from more than one simulator.
        """
        events = self.events[~self.events["pilot"]]
        if events.empty:
            raise TakeoverError(
                "The study holds only pilot sessions, which stay out of the analysis. "
                "Their trials are in derived/events.csv."
            )
        if not events["synthetic"].all():
            events = events[~events["synthetic"]]
        simulators = sorted(set(events["simulator"]))
        if len(simulators) > 1:
            if simulator not in simulators:
                raise TakeoverError(
                    f"Sessions from {' and '.join(simulators)} are never pooled. "
                    "Set simulation.simulator in study.yaml to the one to analyse."
                )
            events = events[events["simulator"] == simulator]
        return Labels(
            events,
            self.frames if len(events) == len(self.events) else self.frames.merge(events[["participant", "trial"]]),
            self.streams[self.streams["participant"].isin(events["participant"])],
            self.attempts[self.attempts["participant"].isin(events["participant"])],
            self.damage,
            self.pauses[self.pauses["participant"].isin(events["participant"])],
            self.notes[self.notes["participant"].isin(events["participant"])],
            self.gaze_validations[self.gaze_validations["participant"].isin(events["participant"])],
        )
