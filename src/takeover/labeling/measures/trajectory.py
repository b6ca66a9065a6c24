"""Extracts the ego's samples around one episode, on simulated time."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from takeover.labeling.episodes import Episode
from takeover.labeling.ticks import TickTimes
from takeover.recording.phases import PHASE_S, TIME_TOLERANCE_S
from takeover.recording.streams import Stream

MARGIN_S = 1.0  # longer than a burst of overdue ticks
EPISODE_TIMES = ("tor_s", "due_s", "takeover_s", "uncorrected_takeover_s", "outcome_s", "on_end_s", "after_end_s")


@dataclass(frozen=True)
class Trajectory:
    """The ego's samples and an episode. `ego.times_s` and the EPISODE_TIMES of `episode` are simulated times."""

    ego: Stream
    episode: Episode
    ticks: TickTimes

    @property
    def is_imported(self) -> bool:
        return bool(np.isnan(self.ticks.interval_s))

    def get_interval_mask(self, start_s: float, end_s: float) -> np.ndarray:
        """Return a mask of the samples from `start_s` to `end_s`, both included."""
        return (self.ego.times_s >= start_s - TIME_TOLERANCE_S) & (self.ego.times_s <= end_s + TIME_TOLERANCE_S)

    def get_pre_impact_mask(self) -> np.ndarray:
        """Return a mask of the samples of `on`. Without a hand-back it omits the last, which may show an impact."""
        end_s = self.episode.on_end_s
        if np.isnan(self.episode.after_end_s):
            end_s -= 2 * TIME_TOLERANCE_S
        return self.get_interval_mask(self.episode.tor_s, end_s)


def extract_trajectory(ego: Stream, episode: Episode) -> Trajectory | None:
    """Return None if `ego` has fewer than two samples from the start of `before` to the end of the episode."""
    start_s = episode.tor_s - PHASE_S
    end_s = np.nanmax([episode.tor_s, episode.on_end_s, episode.after_end_s])
    ego = ego.select_interval(start_s - MARGIN_S, end_s + MARGIN_S)
    if len(ego.select_interval(start_s, end_s).times_s) < 2:
        return None
    ticks = TickTimes.from_stream(ego)
    times_s: dict[str, Any] = {name: ticks.convert_to_simulated_s(getattr(episode, name)) for name in EPISODE_TIMES}
    return Trajectory(replace(ego, times_s=ticks.simulated_s), replace(episode, **times_s), ticks)
