"""An attempt at a trial as the input of the measures, and the selection of the attempt that is analysed."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from takeover.labeling.corrections import Corrections, read_attempt_history, resolve_corrections
from takeover.labeling.episodes import Episode
from takeover.labeling.labels import USABLE_STATUSES
from takeover.labeling.run_recording import RunRecording
from takeover.labeling.settings import LabelingSettings
from takeover.study.directory import Run


@dataclass(frozen=True, eq=False)
class Attempt:
    """An attempt at a trial that reached its TOR. It is the argument of `Measure.compute`.

    Attributes:
        episode: The attempt's status and event times, on the run's clock. The takeover is as corrected.
        recording: The streams and markers of the whole run.
        run: The run's directory and run.json.
        settings: The `labeling` section of study.yaml.
        corrections: The experimenter's corrections, as stored when the object was created.
    """

    episode: Episode
    recording: RunRecording
    run: Run
    settings: LabelingSettings = field(default_factory=LabelingSettings)
    corrections: Corrections = field(init=False)
    _results: dict[Callable[..., Any], Any] = field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        corrections = resolve_corrections(read_attempt_history(self))
        episode = self.episode.restore_takeover()
        if corrections.takeover and episode.status == "ok":
            episode = episode.correct_takeover(corrections.takeover.tot_s, corrections.takeover.takeover_by)
        object.__setattr__(self, "corrections", corrections)
        object.__setattr__(self, "episode", episode)

    @property
    def participant_directory(self) -> Path:
        return self.run.path.parent

    def compute_once[T](self, computation: Callable[[Attempt], T]) -> T:
        """Return `computation(self)`, which is evaluated once per attempt. Do not modify the result."""
        if computation not in self._results:
            self._results[computation] = computation(self)
        return self._results[computation]


def select_attempts(episodes: Iterable[Episode]) -> dict[int, Episode]:
    """Return the analysed attempt by trial number, from `episodes` in chronological order.

    It is the first that reached its outcome and was not premature, or else the first that reached its outcome, or
    else the first that reached its TOR, or else the last.
    """
    selected: dict[int, Episode] = {}
    for episode in episodes:
        current = selected.get(episode.trial)
        if current is None or not current.reached_tor or _rank_attempt(episode) > _rank_attempt(current):
            selected[episode.trial] = episode
    return selected


def _rank_attempt(episode: Episode) -> tuple[bool, bool]:
    return episode.status in USABLE_STATUSES, episode.reached_outcome
