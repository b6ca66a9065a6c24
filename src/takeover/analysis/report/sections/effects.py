"""The tests of the design's factors and interactions on each outcome, extending the MUST paper's section 5.3."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from takeover.analysis.report.builder import ReportBuilder
from takeover.analysis.report.data import ReportData
from takeover.analysis.report.effect_tables import (
    write_contrast_tables,
    write_interaction_figures,
    write_means_figures,
    write_test_table,
)
from takeover.analysis.report.formatting import (
    format_f_statistic,
    format_inline_term,
    format_inline_title,
    format_level,
    format_message,
    format_p_clause,
    join_sentences,
    join_with_and,
    join_with_or,
)
from takeover.analysis.report.measures import get_reported_measure, list_tested_measures
from takeover.analysis.report.outcome_models import (
    POSITION_TERM,
    RESPONSE_TIME_COLUMN,
    OutcomeModel,
    fit_outcome_models,
    fit_performance_models,
    tabulate_tests,
)
from takeover.analysis.report.sections.outcomes import split_by_cell
from takeover.analysis.statistics.hypothesis_tests import MixedModelAnalysis
from takeover.analysis.statistics.significance import ALPHA
from takeover.analysis.statistics.takeover_model import fit_phase_model
from takeover.experiment.surveys.answers import SCALES
from takeover.labeling.settings import AWAKE_KSS_LIMIT, MIN_DROWSY_KSS
from takeover.recording.phases import PHASES

MIXED_STAGES_WARNING = (
    "The trials differ in whether, or how long before the TOR, they had a monitoring request. TOT counts from it, so "
    "it differs between them by construction. Compare the time from the TOR (tot_from_tor_s), which the default tests "
    "use instead. A trial in which no TOR followed has none. The times of the first glances and of the hands count "
    "from the monitoring request too, so the default tests omit them."
)
LANE_CENTRING_WARNING = (
    "The driver's lateral and resultant acceleration, jerk, offsets, SDLP and steering reversals omit the time under "
    "lane centring, so they cover different parts of a takeover with and without it. Compare its levels on ACT, TTC, "
    "collisions, vehicle_sdlp_m and vehicle_peak_lateral_mps2, which the default tests use."
)


def write_effects(builder: ReportBuilder, data: ReportData) -> None:
    if data.analyzable_trials.empty and len(data.no_alarm_trials):
        return
    builder.add_heading("Takeover performance")
    builder.add_warning(_describe_unavailable_settings(data))
    if data.has_mixed_stages:
        builder.add_warning(MIXED_STAGES_WARNING)
    if data.settings.outcomes is not None and (data.hazard_trials["lane_centring_s"] > 0).any():
        builder.add_warning(LANE_CENTRING_WARNING)
    builder.add_warning(_describe_assisted_trials(data))
    models = fit_performance_models(data)
    titles = [model.measure.inline_title for model in models if not model.measure.reporting.needs_takeover]
    exceptions = f", except for {join_with_and(titles)}" if titles else ""
    write_tests(builder, "performance", models, f"Only trials with a takeover are included{exceptions}.")
    builder.add_paragraph(_describe_censored_trials(data))


def write_self_reports(builder: ReportBuilder, data: ReportData) -> None:
    _write_sleepiness(builder, data, data.main_trials)
    _write_ratings(builder, data, data.main_trials)


def write_tests(builder: ReportBuilder, section: str, models: Sequence[OutcomeModel], note: str) -> None:
    """Add the figures of means, the tests, a summary per model, and the contrasts. `models` are one family of tests."""
    models = [model for model in models if model.tests]
    if not models:
        builder.add_paragraph("There is nothing to compare: no trial has these measures, or no factor varies.")
        return
    tests = tabulate_tests(models)
    write_means_figures(builder, section, models, note)
    write_interaction_figures(builder, section, models)
    write_test_table(builder, section, models, tests)
    adjusted_p_values = iter(tests["p_holm"])
    for model in models:
        builder.add_paragraph(_describe_model(model, [next(adjusted_p_values) for _ in model.tests]))
    write_contrast_tables(builder, section, models, tests)


def _write_sleepiness(builder: ReportBuilder, data: ReportData, trials: pd.DataFrame) -> None:
    # A rating refers to the time before the hazard, so hazard type is held constant and not tested.
    models = fit_outcome_models(list_tested_measures("sleepiness"), trials.assign(hazard_type=""), data.design)
    if not models:
        return
    builder.add_heading("Sleepiness")
    ratings = trials["kss"].dropna()
    if len(ratings):
        awake_count = (ratings < AWAKE_KSS_LIMIT).sum()
        drowsy_count = (ratings >= MIN_DROWSY_KSS).sum()
        builder.add_paragraph(
            f"Of {len(ratings)} KSS ratings, {awake_count} count as awake (under {AWAKE_KSS_LIMIT}) and {drowsy_count} "
            f"as drowsy ({MIN_DROWSY_KSS} or more). The {len(ratings) - awake_count - drowsy_count} in between are "
            "left out of the prediction models' labels, but not of these tests."
        )
    write_tests(builder, "sleepiness", models, "Each rating refers to the minutes before a TOR.")


def _write_ratings(builder: ReportBuilder, data: ReportData, trials: pd.DataFrame) -> None:
    models = []
    for model in fit_outcome_models(list_tested_measures("ratings"), trials, data.design):
        models.append(model)
        scale = model.measure.outcome_name
        if scale in SCALES:
            analysis = fit_phase_model(_stack_phases(trials, scale), scale)
            models.append(
                OutcomeModel(model.measure, analysis, {("phase",): analysis.test_term_with_effect_size("phase")})
            )
    if not models:
        return
    builder.add_heading("Valence and arousal")
    note = (
        "Phase (before, during or after the takeover) is tested in a separate model. The other factors use the rating "
        f"during the takeover, from the {data.time_origin} to handing back."
    )
    write_tests(builder, "ratings", models, note)


def _stack_phases(trials: pd.DataFrame, scale: str) -> pd.DataFrame:
    """Return a row per trial and phase, with the rating in the column `scale`."""
    rows = pd.concat(trials.assign(phase=phase, **{scale: trials[f"{scale}_{phase}"]}) for phase in PHASES)
    return rows.astype({"phase": pd.CategoricalDtype(PHASES)})


def _describe_unavailable_settings(data: ReportData) -> str:
    """Name what `analysis` in study.yaml asks for and the data lack."""
    trials = data.hazard_trials
    factors = data.design.list_factors(trials)
    sentences = [
        f"analysis.outcomes names {column}, which has no value in any analysed trial."
        for column in data.settings.outcomes or ()
        if trials[column].isna().all()
    ]
    sentences += [
        f"analysis.interactions names {format_inline_term(term)}, but not all of its factors vary in these trials."
        for term in data.design.interactions or ()
        if not set(term) <= set(factors)
    ]
    return join_sentences(sentences)


def _describe_assisted_trials(data: ReportData) -> str:
    """Count, by cell, the trials in which the automation intervened."""
    trials = data.analyzable_trials
    trials = trials.assign(is_assisted=trials["automation_assisted"].astype("boolean").fillna(False))
    if not trials["is_assisted"].any():
        return ""
    _, subsets = split_by_cell(trials, data.design)
    counts = "; ".join(f"{label}: {rows['is_assisted'].sum()} of {len(rows)}" for label, rows in subsets)
    return (
        f"In some trials the automation braked because the TOR was unanswered ({counts}). Their minACT and minTTC are "
        "at most the time to contact that would have been left at the takeover without that braking. The driver then "
        "had a slower car, so they can still be too high. The automation also prevents collisions, so the driver's "
        "outcome is collision_or_assisted."
    )


def _describe_model(model: OutcomeModel, adjusted_p_values: Sequence[float]) -> str:
    """Return sentences on the model's terms, the results of its tests, and the terms without a test."""
    title = model.measure.outcome_title
    analysis = model.analysis
    sentences = []
    if analysis.model:
        terms = [*map(format_inline_title, analysis.predictors), *map(format_inline_term, analysis.interactions)]
        sentences.append(
            f"{title} was modelled on {join_with_and(terms)}, using {_describe_values(analysis)} from "
            f"{analysis.participant_count} participants, with {_describe_random_terms(analysis)}."
        )
    results = [
        (f"{format_inline_term(term)} ({format_p_clause(p)})", p)
        for term, p in zip(model.tests, adjusted_p_values, strict=True)
    ]
    opening = "After Holm's correction there"
    if significant := [text for text, p in results if p < ALPHA]:
        sentences.append(f"{opening} was a significant effect of {join_with_and(significant)}.")
        opening = "There"
    if not_significant := [text for text, p in results if p >= ALPHA]:
        sentences.append(f"{opening} was no significant effect of {join_with_or(not_significant)}.")
    if model.is_tested(*POSITION_TERM):
        sentences.append(f"The trend over trials had {format_p_clause(model.tests[POSITION_TERM].p)}, uncorrected.")
    untested_terms: dict[str, list[str]] = {}
    for term, test in model.tests.items():
        if np.isnan(test.p):
            untested_terms.setdefault(format_message(test.note), []).append(format_inline_term(term))
        elif test.note:
            sentences.append(f"The test of {format_inline_term(term)} is partial ({format_message(test.note)}).")
    sentences += [f"{title} has no test of {join_with_or(terms)} ({note})." for note, terms in untested_terms.items()]
    return join_sentences(sentences)


def _describe_values(analysis: MixedModelAnalysis) -> str:
    values = f"{len(analysis.table)} values"
    if analysis.is_binary:
        return f"{values} ({np.count_nonzero(analysis.table[analysis.outcome])} true)"
    return f"{values} ({analysis.censored_mask.sum()} censored)" if analysis.censored_mask.any() else values


def _describe_random_terms(analysis: MixedModelAnalysis) -> str:
    if not analysis.random_terms:
        return "no random effect"
    *random_sds, _ = analysis.standard_deviations.values()
    descriptions = [
        f"{format_inline_term(term)} (SD {sd:.2f})" for term, sd in zip(analysis.random_terms, random_sds, strict=True)
    ]
    return f"random effects for {join_with_and(descriptions)}"


def _describe_censored_trials(data: ReportData) -> str:
    """Count the TORs without a takeover, and repeat the tests of TOT with each as a censored value."""
    trials = data.analyzable_trials
    censored = trials[trials["status"] == "no_takeover"]
    if trials.empty:
        return ""
    if censored.empty:
        return "Every analysed TOR was followed by a takeover, so no takeover time is censored."
    ndrt_counts = censored["ndrt"].value_counts()
    task_counts = join_with_and(f"{count} during {format_level(ndrt)}" for ndrt, count in ndrt_counts.items())
    text = f"{len(censored)} of {len(trials)} TORs got no takeover ({task_counts}), and so have no TOT."
    if data.is_imported or data.has_mixed_stages:  # The lower bounds are unknown, or not comparable.
        return text
    results = [
        f"{format_inline_term(term)} {format_f_statistic(test.f, test.df_effect, test.df_error)}, "
        f"{format_p_clause(test.p)}"
        for model in fit_outcome_models([get_reported_measure(RESPONSE_TIME_COLUMN)], trials, data.design)
        for term, test in model.tests.items()
        if term != POSITION_TERM and np.isfinite(test.p)
    ]
    if results:
        text += f" With each TOT censored at its lower bound, the uncorrected tests give: {'; '.join(results)}."
    return text
