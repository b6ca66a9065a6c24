"""The overview of a whole study: each participant's progress, the design's coverage, and the queue of trials."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel

from takeover.experiment.config.session_config import SessionConfig
from takeover.experiment.config.steps import ReviewStep
from takeover.experiment.surveys.answers import SCALES, read_ratings
from takeover.review.overview_cache import Freshness, SummaryCache
from takeover.review.overview_summary import Flag, ParticipantSummary
from takeover.study.event_log import list_withdrawn_participants


class Progress(BaseModel):
    design_index: int | None  # None for an imported session
    synthetic: bool
    pilot: bool
    dropout: bool
    next_step: str | None  # None if the visit is complete
    planned_trial_count: int
    usable_trial_count: int
    clip_count: int
    rated_clip_count: int  # clips with a rating on every scale
    sensor_coverage: dict[str, float]
    notes: list[str]
    problems: list[str]


class ParticipantRow(BaseModel):
    participant: str
    freshness: Freshness
    progress: Progress | None  # None until the participant has been labelled


class QueueEntry(BaseModel):
    participant: str
    trial: int
    scenario: str
    flags: list[Flag]
    is_excluded: bool
    needs_review: bool  # False once the experimenter has excluded or kept the trial


class LevelCount(BaseModel):
    factor: str
    level: str
    planned_trial_count: int
    usable_trial_count: int


class Overview(BaseModel):
    study: str
    expects_ratings: bool  # The protocol has a review step, or a participant has rated a clip.
    participants: list[ParticipantRow]
    queue: list[QueueEntry]
    level_counts: list[LevelCount]  # of the cohort
    vacant_design_indices: list[int]  # those up to the cohort's highest that nobody, or only a dropout, holds


def build_overview(config: SessionConfig, cache: SummaryCache) -> Overview:
    """Return the overview from the summaries that `cache` has now. It never waits for labelling."""
    study = config.study
    steps = config.experiment.steps
    step_names = [step.name for step in steps]
    withdrawn_participants = list_withdrawn_participants(study)
    rows = []
    queue: list[QueueEntry] = []
    summaries = []
    for directory in sorted(study.raw_directory.glob("[!.]*/")):
        if directory.name in withdrawn_participants:
            continue
        summary, freshness = cache.get_summary(directory.name)
        progress = None
        if summary is not None:
            summaries.append(summary)
            queue += _list_queue_entries(directory.name, summary)
            progress = _compute_progress(directory, summary, step_names)
        rows.append(ParticipantRow(participant=directory.name, freshness=freshness, progress=progress))
    cache.start_updates()
    cohort = _select_cohort(summaries)
    return Overview(
        study=study.name,
        expects_ratings=any(isinstance(step, ReviewStep) for step in steps)
        or any(row.progress and row.progress.rated_clip_count for row in rows),
        participants=rows,
        queue=queue,
        level_counts=_count_levels(cohort),
        vacant_design_indices=_find_vacant_indices(cohort),
    )


def _compute_progress(directory: Path, summary: ParticipantSummary, step_names: Sequence[str]) -> Progress:
    ratings = read_ratings(directory)
    clip_is_rated = [
        all((trial.trial, trial.attempt, scale, phase) in ratings for scale in SCALES)
        for trial in summary.trials
        for phase in trial.clip_phases
    ]
    remaining_steps = (name for name in step_names if name not in summary.finished_steps)
    return Progress(
        **summary.model_dump(exclude={"finished_steps", "trials"}),
        next_step=None if summary.design_index is None else next(remaining_steps, None),
        planned_trial_count=len(summary.trials),
        usable_trial_count=sum(trial.is_usable for trial in summary.trials),
        clip_count=len(clip_is_rated),
        rated_clip_count=sum(clip_is_rated),
    )


def _list_queue_entries(participant: str, summary: ParticipantSummary) -> list[QueueEntry]:
    return [
        QueueEntry(
            participant=participant,
            trial=trial.trial,
            scenario=trial.planned_levels["scenario"],
            flags=trial.flags,
            is_excluded=trial.is_excluded,
            needs_review=trial.needs_review,
        )
        for trial in summary.trials
        if trial.flags and trial.clip_phases
    ]


def _select_cohort(summaries: Sequence[ParticipantSummary]) -> list[ParticipantSummary]:
    """Return those without pilots, and without virtual participants if there are real ones."""
    candidates = [summary for summary in summaries if summary.trials and not summary.pilot]
    return [summary for summary in candidates if not summary.synthetic] or candidates


def _find_vacant_indices(cohort: Sequence[ParticipantSummary]) -> list[int]:
    highest_index = max((summary.design_index for summary in cohort if summary.design_index is not None), default=-1)
    held_indices = {summary.design_index for summary in cohort if not summary.dropout}
    return [index for index in range(highest_index + 1) if index not in held_indices]


def _count_levels(cohort: Sequence[ParticipantSummary]) -> list[LevelCount]:
    trials = [trial for summary in cohort for trial in summary.trials]
    planned_counts = Counter(item for trial in trials for item in trial.planned_levels.items())
    usable_counts = Counter(item for trial in trials if trial.is_usable for item in trial.actual_levels.items())
    return [
        LevelCount(
            factor=factor,
            level=level,
            planned_trial_count=planned_counts[factor, level],
            usable_trial_count=usable_counts[factor, level],
        )
        for factor, level in sorted(planned_counts.keys() | usable_counts.keys())
    ]
