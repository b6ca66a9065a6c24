"""Reads the participant's ratings of an attempt: valence, arousal and sleepiness."""

from itertools import product
from typing import Any

from takeover.experiment.surveys.answers import (
    IN_SITU_FILE,
    RATINGS_FILE,
    SCALES,
    format_trial_step,
    read_answers,
    read_ratings,
)
from takeover.labeling.attempts import Attempt
from takeover.labeling.settings import RATING_CLASSES, classify_rating
from takeover.recording.phases import PHASES


def read_emotion_ratings(attempt: Attempt) -> dict[str, Any]:
    """Return the review's rating, its class and the in-situ rating of each scale and phase, by measure name."""
    review_ratings = read_ratings(attempt.participant_directory, RATINGS_FILE)
    in_situ_ratings = read_ratings(attempt.participant_directory, IN_SITU_FILE)
    values: dict[str, Any] = {}
    for scale, phase in product(SCALES, PHASES):
        key = (attempt.episode.trial, attempt.episode.attempt, scale, phase)
        values[f"{scale}_{phase}_in_situ"] = in_situ_ratings.get(key)
        if (rating := review_ratings.get(key)) is not None:
            values[f"{scale}_{phase}"] = rating
            values[f"{scale}_{phase}_class"] = RATING_CLASSES[int(classify_rating(rating))]
    return values


def read_kss(attempt: Attempt) -> float | None:
    """Return the KSS from the surveys after the attempt, or else from the imported table."""
    episode = attempt.episode
    trial_step = format_trial_step(f"{episode.trial}-{episode.attempt}")
    for (step, _), answers in read_answers(attempt.participant_directory).items():
        if step == trial_step and "kss" in answers:
            return answers["kss"]
    return episode.start.kss
