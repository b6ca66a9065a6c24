"""Loads participants' trials for the experimenter's page, and keeps the most recently used ones in memory."""

import threading
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache

import numpy as np

from takeover.common.cache_key import list_file_signatures
from takeover.labeling.attempts import Attempt, select_attempts
from takeover.labeling.corrections import Corrections
from takeover.labeling.episodes import Episode, extract_episodes
from takeover.labeling.run_recording import RunRecording
from takeover.labeling.settings import LabelingSettings
from takeover.review.clips import Clip
from takeover.study.directory import Run, Study, inspect_runs
from takeover.study.event_log import list_withdrawn_participants

MAX_PRE_TOR_S = 120.0
CAMERAS = ("view", "webcam")
CACHED_PARTICIPANT_COUNT = 4  # the open one, the prefetched one, and two for other tabs


@dataclass(frozen=True, eq=False)
class Trial:
    """The analysed attempt at a trial, as recorded. `clip` and `video_clips` require that it reached its TOR."""

    run: Run
    recording: RunRecording
    episode: Episode
    settings: LabelingSettings
    is_repeated_after_tor: bool  # An earlier attempt reached its TOR.
    _attempts_by_corrections: dict[Corrections, Attempt] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def clip(self) -> Clip:
        """The interval that the page shows: from MAX_PRE_TOR_S before the TOR to the end of the last phase."""
        episode = self.episode
        start_s = max(episode.start.time_s, episode.tor_s - MAX_PRE_TOR_S)
        end_s = float(np.nanmax([episode.tor_s, episode.takeover_s, episode.on_end_s, episode.after_end_s]))
        return Clip(self.run, self.recording, episode, "on", start_s, end_s)

    @cached_property
    def video_clips(self) -> dict[str, Clip]:
        """The part of `clip` that each camera recorded, for the cameras that recorded any."""
        clips = {}
        for camera in filter(self.clip.has_video, CAMERAS):
            first_s, last_s = self.clip.get_frame_stream(camera).times_s[[0, -1]].tolist()
            clips[camera] = replace(
                self.clip, start_s=max(self.clip.start_s, first_s), end_s=min(self.clip.end_s, last_s)
            )
        return clips

    def load_attempt(self) -> Attempt:
        """Return the attempt with the corrections that are stored at this time.

        Equal corrections give the same object, so that its `compute_once` results are reused.
        """
        attempt = Attempt(self.episode, self.recording, self.run, self.settings)
        return self._attempts_by_corrections.setdefault(attempt.corrections, attempt)


@dataclass(frozen=True)
class ParticipantTrials:
    is_synthetic: bool
    trials: dict[int, Trial]  # by trial number, sorted
    episodes_by_run: dict[str, list[Episode]]  # all attempts


@dataclass
class _CacheEntry:
    lock: threading.Lock = field(default_factory=threading.Lock)
    file_signatures: list[str] | None = None
    trials: ParticipantTrials | None = None


class TrialCache:
    """Reads one participant's recordings at a time, so that no request's cost depends on the study's size."""

    def __init__(self, study: Study) -> None:
        self._study = study
        self._settings = study.parse_section("labeling", LabelingSettings)
        self._get_entry = lru_cache(CACHED_PARTICIPANT_COUNT)(lambda _participant: _CacheEntry())

    def load_trials(self, participant: str) -> ParticipantTrials | None:
        """Return the participant's trials, or None without a usable run. They are read again if a run has changed."""
        runs = self._list_runs(participant)
        if not runs:
            return None
        file_signatures = list_file_signatures(path for run in runs for path in run.path.iterdir())
        entry = self._get_entry(participant)
        with entry.lock:  # A request waits for a prefetch in progress, instead of repeating its work.
            if entry.file_signatures != file_signatures:
                entry.trials = _read_trials(runs, self._settings)
                entry.file_signatures = file_signatures
            return entry.trials

    def find_neighbours(self, participant: str) -> tuple[str | None, str | None]:
        """Return the previous and the next participant with a usable run, in the order of their names."""
        names = sorted(path.name for path in self._study.raw_directory.glob("[!.]*/"))
        return (
            self._find_first_usable(name for name in reversed(names) if name < participant),
            self._find_first_usable(name for name in names if name > participant),
        )

    def _list_runs(self, participant: str) -> list[Run]:
        return [] if participant in list_withdrawn_participants(self._study) else self._study.list_runs(participant)

    def _find_first_usable(self, names: Iterable[str]) -> str | None:
        withdrawn = list_withdrawn_participants(self._study)
        for name in names:
            if name not in withdrawn and None in inspect_runs(self._study.raw_directory / name).values():
                return name
        return None


def _read_trials(runs: list[Run], settings: LabelingSettings) -> ParticipantTrials:
    attempts: list[Trial] = []
    episodes_by_run = {}
    for run in runs:
        recording = RunRecording(run.recording_path)
        episodes_by_run[run.path.name] = extract_episodes(recording.markers, recording.end_s)
        for episode in episodes_by_run[run.path.name]:
            is_repeated = any(other.episode.trial == episode.trial and other.episode.reached_tor for other in attempts)
            attempts.append(Trial(run, recording, episode, settings, is_repeated))
    selected = select_attempts(attempt.episode for attempt in attempts)
    trials = {
        attempt.episode.trial: attempt for attempt in attempts if selected[attempt.episode.trial] is attempt.episode
    }
    return ParticipantTrials(runs[0].info["synthetic"], dict(sorted(trials.items())), episodes_by_run)
