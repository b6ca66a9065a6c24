"""The methods text, computed from the recorded data. It is also written to methods.txt."""

import platform
from collections.abc import Sequence
from importlib.metadata import version

import pandas as pd

from takeover.analysis.report.builder import ReportBuilder
from takeover.analysis.report.data import ReportData
from takeover.analysis.report.formatting import (
    format_count,
    format_inline_term,
    format_inline_title,
    format_percentage,
    join_sentences,
    join_with_and,
    join_with_or,
)
from takeover.analysis.report.measures import get_reported_measures
from takeover.analysis.report.outcome_models import list_no_alarm_measures, list_performance_measures
from takeover.analysis.report.sections.corrections import describe_corrections
from takeover.analysis.report.sections.gaze_quality import describe_gaze
from takeover.analysis.report.sections.participants import describe_participants
from takeover.analysis.report.sections.procedure import describe_procedure
from takeover.analysis.report.sections.quality import describe_audio_lag, format_roles
from takeover.analysis.report.stored_models import StoredModel, read_stored_model
from takeover.analysis.statistics.factor_design import infer_assignment
from takeover.analysis.statistics.hypothesis_tests import MIN_CONSERVATIVE_PARTICIPANTS, MIN_EVENT_COUNT
from takeover.analysis.statistics.random_terms import SELECTION_ALPHA
from takeover.analysis.statistics.takeover_model import MIN_SCENARIOS_FOR_SLOPE
from takeover.common.atomic_files import write_atomically
from takeover.experiment.surveys.answers import SCALES
from takeover.models.inference.staleness import get_stale_reason
from takeover.models.registry import get_learner_title
from takeover.study.directory import Run

ANALYSIS_LIBRARIES = ("NumPy", "SciPy", "pandas")
POSITION_TITLE = "the trial's position"


def write_methods(builder: ReportBuilder, data: ReportData) -> None:
    paragraphs = [
        join_sentences([describe_participants(data), describe_procedure(data)]),
        join_sentences([*_describe_measures(data), _describe_sensors(data), *_describe_trial_counts(data)]),
        describe_gaze(data),
        join_sentences([_describe_analysis(data), *_describe_models(data)]),
        _describe_versions(data.runs),
    ]
    builder.add_heading("Methods")
    for paragraph in paragraphs:
        builder.add_paragraph(paragraph)
    with write_atomically(builder.directory / "methods.txt") as path:
        path.write_text("\n\n".join(filter(None, paragraphs)) + "\n", encoding="utf-8")


def _describe_measures(data: ReportData) -> list[str]:
    """Return the definitions of the measures that have a value."""
    has_value = data.included_trials.notna().any()
    sentences = []
    if has_value["tot_s"]:
        sentences.append(_describe_takeover_time(data))
    sentences += [
        measure.reporting.methods_text for column, measure in get_reported_measures().items() if has_value[column]
    ]
    if (data.included_trials["lane_centring_s"] > 0).any():
        sentences.append("The driver's own lateral measures omitted the time under lane centring.")
    if scales := [scale for scale in SCALES if has_value[f"{scale}_on"]]:
        verb = "were" if len(scales) > 1 else "was"
        method = "" if data.is_imported else " by cued recall"
        sentences.append(
            f"{join_with_and(scales).capitalize()} {verb} rated from 1 to 9{method}, for the phases before, during and "
            "after each takeover."
        )
    return sentences


def _describe_takeover_time(data: ReportData) -> str:
    if data.is_imported:
        return "Takeover time (TOT) ran from the TOR to the takeover, as the imported tables gave them."
    start = "the first cue's onset"
    if (data.included_trials["kind"] == "no_alarm").any():
        start += ", or from the failure's onset without an alarm,"
    end = "disengagement, unless it was corrected" if data.included_trials["tot_corrected"].any() else "disengagement"
    return join_sentences([f"Takeover time (TOT) ran from {start} to {end}.", describe_audio_lag(data)])


def _describe_sensors(data: ReportData) -> str:
    streams = data.labels.streams
    sensors = [
        _describe_sensor(roles, rows)
        for roles, rows in streams.groupby("role")
        if roles and (rows["valid_samples"] > 0).any()
    ]
    if not sensors:
        return ""
    clock = "" if data.is_imported else ", on the same clock as the vehicle data"
    return f"Sensors recorded {join_with_and(sensors)}{clock}."


def _describe_sensor(roles: str, streams: pd.DataFrame) -> str:
    """Give the rates of `streams`, and their coverage of the time driven. `roles` are separated by spaces."""
    rates = join_with_or(f"{rate_hz:g}" for rate_hz in sorted(set(streams["nominal_hz"])))
    participant_count = streams.loc[streams["valid_samples"] > 0, "participant"].nunique()
    coverage = streams["valid_samples"].sum() / streams["expected_samples"].sum()
    return (
        f"{format_roles(roles)} at {rates} Hz ({format_count(participant_count, 'participant')}, "
        f"{format_percentage(coverage)} of the expected samples)"
    )


def _describe_trial_counts(data: ReportData) -> list[str]:
    sentences = [
        f"Of {len(data.labels.events)} trials, {len(data.hazard_trials)} were analysed, "
        f"{(data.hazard_trials['status'] == 'ok').sum()} of them with a takeover.",
        describe_corrections(data.labels.events),
    ]
    if len(data.analyzable_trials) and (no_alarm_count := len(data.no_alarm_trials)):
        sentences.append(f"The {format_count(no_alarm_count, 'trial')} without an alarm had separate models.")
    if catch_count := (data.special_trials["kind"] == "catch").sum():
        sentences.append(f"The report describes but does not test {format_count(catch_count, 'catch trial')}.")
    if impossible_count := data.hazard_trials["impossible_values"].count():
        sentences.append(f"Physically impossible values were left out in {format_count(impossible_count, 'trial')}.")
    return sentences


def _describe_analysis(data: ReportData) -> str:
    if data.hazard_trials["participant"].nunique() < MIN_CONSERVATIVE_PARTICIPANTS:
        return ""
    trials = data.design.label_levels(data.hazard_trials)
    factors = data.design.list_factors(trials)
    interactions = list(map(format_inline_term, data.design.list_interactions(factors)))
    interaction_text = (
        f", and where the data identified {'them' if len(interactions) > 1 else 'it'}, {join_with_and(interactions)}"
        if interactions
        else ""
    )
    has_drive_factor = any(infer_assignment(trials, name) == "drive" for name in factors if name in data.design.columns)
    random_terms = {
        "participant": trials.groupby("participant").size().max() > 1,
        "scenario": trials["scenario"].nunique() > 1,
        "each participant's drive": has_drive_factor,
    }
    intercepts = join_with_and(name for name, is_present in random_terms.items() if is_present)
    random_text = f"random intercepts for {intercepts}" if intercepts else "no random effect, with one trial each"
    measures = list_performance_measures(data) if len(data.analyzable_trials) else []
    measures += list_no_alarm_measures(data) if len(data.no_alarm_trials) else []
    measures = [measure for measure in dict.fromkeys(measures) if trials[measure.column].notna().any()]
    sentences = [
        "Outcomes were analysed with linear mixed models, fitted by REML, with Satterthwaite's degrees of freedom. "
        f"Their fixed effects were {join_with_and([*map(format_inline_title, factors), POSITION_TITLE])}"
        f"{interaction_text}. They had {random_text}. Position was categorical "
        "unless each scenario had only one, and its linear trend was tested. An effect was also allowed to vary "
        f"between participants, or between scenarios if there were at least {MIN_SCENARIOS_FOR_SLOPE}, where a "
        f"likelihood-ratio test at α = {SELECTION_ALPHA:g} supported it."
    ]
    if titles := [measure.inline_title for measure in measures if measure.reporting.log_transform]:
        sentences.append(f"The logarithm of {join_with_and(titles)} was analysed.")
    if any(measure.reporting.censored_by and trials[measure.reporting.censored_by].any() for measure in measures):
        sentences.append("Non-responses entered the model of the response time as right-censored values.")
    if titles := [measure.inline_title for measure in measures if measure.is_binary]:
        sentences.append(
            f"For {join_with_and(titles)}, given at least {MIN_EVENT_COUNT} trials with each outcome, the model was "
            "logistic, with a linear effect of position, Laplace's approximation, Firth's penalty and "
            "likelihood-ratio tests."
        )
    sentences.append(
        "Holm's correction was applied to each table of tests, over all its outcomes, factors and interactions, and "
        "to the pairwise contrasts of each outcome and factor."
    )
    return join_sentences(sentences)


def _describe_models(data: ReportData) -> list[str]:
    return [
        _describe_model(read_stored_model(path))
        for path in sorted(data.study.models_directory.glob("*/settings.json"))
        if not get_stale_reason(data.study, data.labels, path)
    ]


def _describe_model(stored: StoredModel) -> str:
    architecture = "hand-crafted features" if stored.is_estimator else f"width {stored.preset['width']}"
    sentence = (
        f"{get_learner_title(stored.model)} ({architecture}, {stored.preset['window_s']:g} s windows) "
        f"was scored on unseen participants in {len(stored.folds)} folds, with intervals from resampling participants"
    )
    if stored.widening != 1:
        sentence += f", widened by a factor of {stored.widening:.2f} because the folds' training sets overlap"
    return f"{sentence}."


def _describe_versions(runs: Sequence[Run]) -> str:
    sentences = []
    if recording_versions := sorted({run.info["versions"]["takeover-lab"] for run in runs}):
        sentences.append(f"Sessions were recorded with takeover-lab {join_with_and(recording_versions)}.")
    libraries = join_with_and(f"{name} {version(name.lower())}" for name in ANALYSIS_LIBRARIES)
    sentences.append(
        f"The analysis used takeover-lab {version('takeover-lab')} on Python {platform.python_version()}, "
        f"with {libraries}."
    )
    return join_sentences(sentences)
