"""Extracts a run's pauses from its markers, and relates each to an attempt."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from takeover.labeling.episodes import Episode
from takeover.recording.markers import (
    AbortMarker,
    DriveEndMarker,
    Marker,
    PauseMarker,
    ResumeMarker,
    TrialEndMarker,
    TrialStartMarker,
)
from takeover.recording.phases import PHASE_S, Phase

PAUSE_DTYPES = {
    "participant": "string",
    "run": "string",
    "trial": "Int64",
    "attempt": "Int64",
    "phase": "string",
    "cause": "string",
    "time_s": "float64",
    "from_tor_s": "float64",
    "duration_s": "float64",
    "synthetic": "boolean",
}
RATING_CAUSE = "rating"
CAUSES_BY_OVERLAY = {"paused": "pause", "start": "pause", "focus": "focus", "wait": RATING_CAUSE}


@dataclass
class Pause:
    """An interval in which the simulation was stopped. Times are on the run's clock."""

    cause: str  # pause, focus (the window lost it) or rating (planned, after a trial)
    start_s: float
    episode: Episode | None  # None outside an attempt
    end_s: float = math.nan  # NaN if the recording ends in the pause

    @property
    def phase(self) -> Phase | None:
        """The phase that the pause cut short, if any. A pause that ends in `before` counts too."""
        episode = self.episode
        if episode is None or not episode.reached_tor or self.end_s < episode.due_s - PHASE_S:
            return None
        if self.start_s < episode.tor_s:
            return "before"
        if math.isnan(episode.on_end_s) or self.start_s < episode.on_end_s:
            return "on"
        return "after" if self.start_s <= episode.after_end_s else None

    def to_row(self) -> dict[str, Any]:
        """Return the columns of pauses.csv that do not describe the run."""
        row = {
            "phase": self.phase,
            "cause": self.cause,
            "time_s": self.start_s,
            "duration_s": self.end_s - self.start_s,
        }
        if episode := self.episode:
            row |= {"trial": episode.trial, "attempt": episode.attempt, "from_tor_s": self.start_s - episode.tor_s}
        return row


def extract_pauses(markers: Sequence[Marker], episodes: Sequence[Episode]) -> list[Pause]:
    """Return the pauses among the time-ordered `markers`, from which `episodes` were extracted."""
    episodes_by_start_s = {episode.start.time_s: episode for episode in episodes}
    pauses: list[Pause] = []
    episode = None
    for marker in markers:
        if isinstance(marker, TrialStartMarker):
            episode = episodes_by_start_s[marker.time_s]
        elif isinstance(marker, TrialEndMarker | DriveEndMarker):
            episode = None
        elif isinstance(marker, PauseMarker):
            pauses.append(Pause(CAUSES_BY_OVERLAY.get(marker.reason, marker.reason), marker.time_s, episode))
        elif isinstance(marker, ResumeMarker | AbortMarker) and pauses and math.isnan(pauses[-1].end_s):
            pauses[-1].end_s = marker.time_s
    return pauses


def summarize_pauses(pauses: Sequence[Pause], episode: Episode) -> dict[str, Any]:
    """Return pause_count and paused_s of the unplanned `pauses` in `episode`."""
    unplanned = [
        pause
        for pause in pauses
        if pause.episode and pause.episode.start is episode.start and pause.cause != RATING_CAUSE
    ]
    return {
        "pause_count": len(unplanned),
        "paused_s": math.fsum(pause.end_s - pause.start_s for pause in unplanned),
    }
