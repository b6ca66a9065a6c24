"""The participants, the trial counts, the exclusions, and the settings that changed during the study."""

from collections.abc import Sequence
from itertools import pairwise
from typing import get_args

import pandas as pd

from takeover.analysis.report.builder import ReportBuilder
from takeover.analysis.report.data import ReportData
from takeover.analysis.report.formatting import (
    format_count,
    format_level,
    format_mean_sd,
    format_title,
    join_sentences,
    join_with_and,
)
from takeover.experiment.visit.setting_changes import list_setting_changes
from takeover.labeling.episodes import Status
from takeover.study.directory import Run
from takeover.study.event_log import list_withdrawn_participants


def write_participants(builder: ReportBuilder, data: ReportData) -> None:
    events = data.labels.events
    builder.add_heading("Participants and trials")
    builder.add_paragraph(describe_participants(data))
    status_counts = {format_title(status): int((events["status"] == status).sum()) for status in get_args(Status)}
    exclusions = events.loc[events["excluded"], ["participant", "trial", "scenario", "exclusion_reason"]]
    origin = data.time_origin.replace("TOR", "takeover request (TOR)")
    builder.add_table(
        "trials",
        pd.DataFrame([{"Participants": len(data.participants), "Trials": len(events), **status_counts}]),
        f"Trials by status. Premature: the driver had control in the 5 s before the {origin}, or the car "
        "had not regained its speed. No takeover: no response before contact or before the hazard was passed. "
        f"Of these trials, {len(data.hazard_trials)} are analysed: those with the status takeover or no takeover, "
        f"without the excluded trials ({len(exclusions)} of any status) and the catch trials.",
    )
    builder.add_table(
        "exclusions",
        exclusions.assign(scenario=exclusions["scenario"].map(format_level)).rename(columns=format_title),
        "Trials that are excluded from all analyses below.",
        text_column_count=4,
    )
    builder.add_table(
        "changed_settings",
        _tabulate_setting_changes(data.runs),
        "Settings that changed during the study, and the first run with each new value.",
        text_column_count=4,
    )


def describe_participants(data: ReportData) -> str:
    events = data.labels.events
    subject = format_count(len(data.participants), "virtual participant" if data.is_synthetic else "participant")
    demographics = _describe_demographics(data.participants)
    sentences = [f"{subject} took part ({demographics})." if demographics else f"{subject} took part."]
    if dropout_count := events.loc[events["dropout"], "participant"].nunique():
        sentences.append(f"Of these, {dropout_count} dropped out; the trials that they finished are included.")
    if withdrawal_count := len(list_withdrawn_participants(data.study)):
        sentences.append(
            f"Another {format_count(withdrawal_count, 'participant')} withdrew, and their data was erased."
        )
    return join_sentences(sentences)


def _describe_demographics(participants: pd.DataFrame) -> str:
    clauses = []
    gender_counts = participants["gender"].value_counts()
    if len(gender_counts):
        clauses.append(join_with_and(f"{count} {format_level(gender)}" for gender, count in gender_counts.items()))
    ages = participants["age"].dropna()
    if len(ages):
        age_range = f", from {ages.min():g} to {ages.max():g}" if len(ages) > 1 else ""
        clauses.append(f"aged {format_mean_sd(ages, 1)} years{age_range}")
    return "; ".join(clauses)


def _tabulate_setting_changes(runs: Sequence[Run]) -> pd.DataFrame:
    rows = [
        (*change, f"{run.participant}, {run.path.name}")
        for previous_run, run in pairwise(runs)
        for change in list_setting_changes(previous_run.info["settings"], run.info["settings"])
    ]
    return pd.DataFrame(rows, columns=["Setting", "From", "To", "Since"])
