"""Extracts from the markers the status and the event times of each attempt at a trial."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from takeover.recording.markers import (
    ClearedMarker,
    CollisionMarker,
    CueChoiceMarker,
    Marker,
    NdrtMarker,
    TrialAbortedMarker,
    TrialSkippedMarker,
    TrialStartMarker,
    select_markers,
)
from takeover.recording.phases import TrialPhases, derive_phases, split_attempts, truncate_attempt

Status = Literal["ok", "premature", "no_takeover", "aborted", "skipped", "damaged"]
TrialKind = Literal["takeover", "catch", "no_alarm"]


@dataclass(frozen=True)
class Episode:
    """The events of one attempt. Times are in seconds on the run's clock, and NaN for an event that did not occur."""

    start: TrialStartMarker
    status: Status
    due_s: float = math.nan  # when the simulation requested the TOR
    tor_s: float = math.nan  # the earliest cue onset of any modality, or due_s without a cue
    cue_onsets_s: Mapping[str, float] = field(default_factory=dict)  # by modality
    cue_choice: str | None = None  # the adaptive cue that was selected
    takeover_s: float = math.nan  # as corrected, in the episode of an `Attempt`
    takeover_method: str | None = None
    uncorrected_takeover_s: float = math.nan  # NaN unless the takeover was corrected
    uncorrected_takeover_method: str | None = None
    outcome_s: float = math.nan  # a collision, passing the hazard, or a reset of the ego
    on_end_s: float = math.nan
    after_end_s: float = math.nan
    collision: CollisionMarker | None = None  # only if it was the outcome
    has_later_collision: bool = False  # after the hazard was passed
    ndrt: str = "none"  # the last one that was instructed before the TOR
    ndrt_start_s: float = math.nan
    monitoring_s: float = 0.0  # from tor_s to the TOR stage; 0 without a monitoring request

    @property
    def trial(self) -> int:
        return self.start.trial

    @property
    def attempt(self) -> int:
        return self.start.attempt

    @property
    def kind(self) -> TrialKind:
        if not self.start.modalities:
            return "no_alarm"
        return "catch" if self.start.hazard_type == "none" else "takeover"

    @property
    def reached_tor(self) -> bool:
        return not math.isnan(self.tor_s)

    @property
    def reached_outcome(self) -> bool:
        return self.status != "aborted" and not math.isnan(self.on_end_s)

    @property
    def has_outcome_before_tor(self) -> bool:
        """Whether a collision or a reset came between the monitoring request and the TOR."""
        return self.monitoring_s > 0 and self.outcome_s < self.tor_s + self.monitoring_s

    def correct_takeover(self, tot_s: float, method: str | None) -> Episode:
        """Return the episode with its takeover `tot_s` after the TOR, by `method` or else by the recorded input."""
        recorded = self.restore_takeover()
        return replace(
            self,
            takeover_s=self.tor_s + tot_s,
            takeover_method=method or recorded.takeover_method,
            uncorrected_takeover_s=recorded.takeover_s,
            uncorrected_takeover_method=recorded.takeover_method,
        )

    def restore_takeover(self) -> Episode:
        """Return the episode as recorded, whose takeover is the disengagement of the automation."""
        if math.isnan(self.uncorrected_takeover_s):
            return self
        return replace(
            self,
            takeover_s=self.uncorrected_takeover_s,
            takeover_method=self.uncorrected_takeover_method,
            uncorrected_takeover_s=math.nan,
            uncorrected_takeover_method=None,
        )


def get_planned_tor_onset_s(start: TrialStartMarker) -> float:
    """Return the planned time from the first stage to the TOR, which is 0 without a monitoring request."""
    monitoring = start.cue.get("monitoring")
    return float(monitoring["before_s"]) if monitoring else 0.0


def extract_episodes(markers: Sequence[Marker], recorded_until_s: float) -> list[Episode]:
    """Return an episode for each `trial_start` among the time-ordered `markers`.

    `recorded_until_s` ends an attempt that has no end marker, as after a crash.
    """
    return [
        _build_episode(start, attempt_markers, recorded_until_s) for start, attempt_markers in split_attempts(markers)
    ]


def _build_episode(start: TrialStartMarker, markers: Sequence[Marker], recorded_until_s: float) -> Episode:
    phases = derive_phases(markers, recorded_until_s)
    if phases is None:
        was_skipped = select_markers(truncate_attempt(markers, recorded_until_s), TrialSkippedMarker)
        return Episode(start, "skipped" if was_skipped else "aborted")
    instructions = [marker for marker in select_markers(markers, NdrtMarker) if marker.time_s <= phases.tor_s]
    cue_choices = select_markers(phases.markers, CueChoiceMarker)
    has_collided = any(marker.time_s >= phases.due_s for marker in select_markers(phases.markers, CollisionMarker))
    return Episode(
        start,
        _get_status(start, phases),
        due_s=phases.due_s,
        tor_s=phases.tor_s,
        cue_onsets_s=phases.cue_onsets_s,
        cue_choice=cue_choices[0].choice if cue_choices else None,
        takeover_s=phases.takeover.time_s if phases.takeover else math.nan,
        takeover_method=phases.takeover.means if phases.takeover else None,
        outcome_s=phases.outcome.time_s if phases.outcome else math.nan,
        on_end_s=phases.on_end_s,
        after_end_s=phases.after_end_s,
        collision=phases.outcome if isinstance(phases.outcome, CollisionMarker) else None,
        has_later_collision=has_collided and isinstance(phases.outcome, ClearedMarker),
        ndrt=instructions[-1].ndrt if instructions else "none",
        ndrt_start_s=instructions[-1].time_s if instructions else math.nan,
        monitoring_s=phases.monitoring_s,
    )


def _get_status(start: TrialStartMarker, phases: TrialPhases) -> Status:
    if select_markers(phases.markers, TrialAbortedMarker):
        return "aborted"
    if phases.is_premature:
        return "premature"
    is_cue_missing = bool(start.modalities) and not phases.cue_onsets_s
    if is_cue_missing or math.isnan(phases.on_end_s):
        return "aborted"
    return "ok" if phases.takeover else "no_takeover"
