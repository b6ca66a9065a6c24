"""Builds the table of survey answers and scores."""

from collections.abc import Sequence
from itertools import takewhile
from typing import Any, NamedTuple

import pandas as pd

from takeover.experiment.surveys.answers import ANSWERS_FILE, read_answers
from takeover.experiment.surveys.schema import Survey
from takeover.study.directory import Run, Study
from takeover.study.event_log import find_run_at, read_visit_log
from takeover.study.json_lines import read_entries

ANSWER_COLUMNS = ("participant", "step", "survey", "item", "type", "number", "text", "synthetic")


class _Answer(NamedTuple):
    value: Any
    survey: Survey  # the definition that the run which asked the item stored


type _AnswersByItem = dict[str, _Answer]


def build_survey_table(study: Study, participants: Sequence[str] | None = None) -> pd.DataFrame:
    """Return a row per answer or score of `participants`, by default all.

    Scores use each survey's definition at the time of the answers.
    """
    if participants is None:
        participants = study.list_participants()
    rows = []
    for participant in participants:
        runs = study.list_runs(participant)
        for (step, name), answers in _read_survey_answers(study, participant, runs).items():
            for item, item_type, value in _list_values(answers):
                text = value if isinstance(value, str) else None
                number = value if text is None else None
                rows.append((participant, step, name, item, item_type, number, text, runs[0].info["synthetic"]))
    return pd.DataFrame(rows, columns=list(ANSWER_COLUMNS)).astype({"number": float, "text": "string"})


def _read_survey_answers(study: Study, participant: str, runs: Sequence[Run]) -> dict[tuple[str, str], _AnswersByItem]:
    """Return the latest answers by (step, survey)."""
    definitions = {
        (run, name): Survey.model_validate(survey)
        for run in runs
        for name, survey in run.info["settings"]["surveys"].items()
    }
    step_end_times = {entry["step"]: entry["wall_clock"] for entry in read_visit_log(study, participant, "step_done")}
    answers: dict[tuple[str, str], _AnswersByItem] = {}
    for entry in read_entries(study.get_participant_directory(participant) / ANSWERS_FILE):
        wall_clock = entry.get("wall_clock", step_end_times.get(entry["step"]))  # A virtual answer has no time.
        run = find_run_at(runs, wall_clock) if wall_clock else runs[-1]
        survey = definitions.get((run, entry["survey"]))
        if survey and entry["item"] in survey.items:
            answers.setdefault((entry["step"], entry["survey"]), {})[entry["item"]] = _Answer(entry["value"], survey)
    return answers


def _list_values(answers: _AnswersByItem) -> list[tuple[str, str, Any]]:
    """Return (name, type, value) per item and score. A score never mixes answers to two versions of its items."""
    values = [(item, str(survey.items[item].type), value) for item, (value, survey) in answers.items()]
    scores: dict[str, float] = {}
    versions = {id(answer.survey): answer.survey for answer in answers.values()}
    for version in versions.values():
        matching_values = {
            item: answer.value
            for item, answer in answers.items()
            if answer.survey.items[item] == version.items.get(item)
        }
        scores = version.compute_scores(matching_values) | scores
    return values + [(name, "score", value) for name, value in scores.items()]


def read_pre_drive_answers(study: Study, participant: str) -> dict[tuple[str, str], Any]:
    """Return the answers from before the first drive, by (survey, item). Later ones depend on the drive."""
    protocol = study.list_runs(participant)[0].info["settings"]["experiment"]["protocol"]
    pre_drive_steps = [step["name"] for step in takewhile(lambda step: step["step"] != "drive", protocol)]
    return {
        (survey, item): value
        for (step, survey), answers in read_answers(study.get_participant_directory(participant)).items()
        for item, value in answers.items()
        if step in pre_drive_steps
    }
