"""Differences between participants, as in the MUST paper's sections 5.3.3 and 6.3."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from takeover.analysis.figures.correlations import plot_participant_correlations, plot_trait_correlations
from takeover.analysis.report.builder import ReportBuilder
from takeover.analysis.report.data import SUBGROUP_FACTORS, TRAITS, ReportData
from takeover.analysis.report.formatting import (
    format_count,
    format_f_statistic,
    format_interval,
    format_level,
    format_mean_sd,
    format_message,
    format_number,
    format_p_clause,
    format_p_value,
    format_title,
)
from takeover.analysis.report.measures import ReportedMeasure, get_reported_measures
from takeover.analysis.statistics.correlation import (
    MIN_PAIRS,
    compute_participant_correlations,
    compute_repeated_measures_correlation,
    compute_spearman_correlation,
)
from takeover.analysis.statistics.factor_design import FactorDesign
from takeover.analysis.statistics.hypothesis_tests import MixedModelAnalysis, SizedFTest
from takeover.analysis.statistics.significance import adjust_holm
from takeover.analysis.statistics.takeover_model import fit_takeover_model
from takeover.experiment.surveys.answers import SCALES

PAPER_MEASURES = ("tot_s", "min_act_s")
CORRELATED_PHASES = {"before": "before the {origin}", "on": "during the takeover"}  # phase: title
CORRELATED_FACTORS = ("ndrt", "hazard_type")
MIN_SUBGROUP_SIZE = 5
MIN_MODERATION_PARTICIPANTS = 15
ALIGNMENT_DEFINITION = (
    "Takeover alignment is Spearman's ρ between a participant's rated arousal before the {origin} and the speed of "
    f"their takeover. It is positive for someone who is faster when aroused, and needs {MIN_PAIRS} rated takeovers. "
    "The MUST paper does not define it, so this definition is takeover-lab's."
)


def write_individual_differences(builder: ReportBuilder, data: ReportData) -> None:
    trials = data.main_takeover_trials
    for measure in _list_paper_measures():
        trials = measure.assign_outcome(trials)
    builder.add_heading("Differences between participants")
    _write_participant_correlations(builder, trials, data.time_origin)
    alignment = -compute_participant_correlations(
        trials, "arousal_before", get_reported_measures()["tot_s"].outcome_name
    )
    participants = data.participants.assign(alignment=alignment)
    if len(alignment):
        builder.add_paragraph(
            f"{ALIGNMENT_DEFINITION.format(origin=data.time_origin)} Mean alignment was "
            f"{format_mean_sd(alignment)} over "
            f"{format_count(len(alignment), 'participant')}."
        )
        _write_trait_correlations(builder, participants)
    # A factor of the design with the same name is replaced by the participants' answers.
    trials = trials.assign(**{name: trials["participant"].map(participants[name]) for name in SUBGROUP_FACTORS})
    design = replace(data.design, columns=[name for name in data.design.columns if name not in SUBGROUP_FACTORS])
    _write_subgroup_means(builder, trials, participants)
    _write_subgroup_tests(builder, trials, participants, design)


def _list_paper_measures() -> list[ReportedMeasure]:
    return [get_reported_measures()[column] for column in PAPER_MEASURES]


def _write_participant_correlations(builder: ReportBuilder, trials: pd.DataFrame, origin: str) -> None:
    ratings = {
        f"{format_title(scale)} {title.format(origin=origin)}": trials[f"{scale}_{phase}"]
        for scale in SCALES
        for phase, title in CORRELATED_PHASES.items()
    }
    indicators = {
        f"{format_title(factor)}: {format_level(level)}": (trials[factor] == level).astype(float)
        for factor in CORRELATED_FACTORS
        for level in sorted(set(trials[factor]))
    }
    trials = trials.assign(**ratings, **indicators)
    correlations = {}
    for measure in _list_paper_measures():
        for predictor in (*ratings, *indicators):
            coefficients = compute_participant_correlations(trials, predictor, measure.outcome_name)
            if len(coefficients):
                correlations[predictor, measure] = coefficients
    if not correlations:
        builder.add_paragraph(f"No participant has the {MIN_PAIRS} takeovers that an individual correlation needs.")
        return
    mean_trial_count = len(trials) / trials["participant"].nunique()
    null_sd = (mean_trial_count - 1) ** -0.5
    builder.add_figure(
        "participant_correlations",
        plot_participant_correlations(correlations, builder.is_synthetic),
        "Each participant's Spearman correlation (dots), and the median (line). A level is coded as 1, and the other "
        f"levels as 0. With about {mean_trial_count:.0f} takeovers each, sampling error alone gives these an SD of "
        f"about {null_sd:.2f}, so a wide range does not show that participants differ. Takeover alignment is "
        f"the correlation of arousal before the {origin} with TOT, with the opposite sign.",
    )
    rating_correlations = {key: coefficients for key, coefficients in correlations.items() if key[0] in ratings}
    if rating_correlations:
        _write_repeated_measures_correlations(builder, trials, rating_correlations)


def _write_repeated_measures_correlations(
    builder: ReportBuilder, trials: pd.DataFrame, correlations: Mapping[tuple[str, ReportedMeasure], pd.Series]
) -> None:
    """`correlations` has each participant's rho, by the rating's column in `trials` and the measure."""
    results = pd.DataFrame(
        {
            "rating": rating,
            "outcome": measure.outcome_name,
            **compute_repeated_measures_correlation(trials, rating, measure.outcome_name)._asdict(),
            "participants": len(coefficients),
            "own_median": coefficients.median(),
            "own_least": coefficients.min(),
            "own_greatest": coefficients.max(),
        }
        for (rating, measure), coefficients in correlations.items()
    )
    results["p_holm"] = adjust_holm(results["p"].to_numpy())
    rows = [
        {
            "Rating": rating,
            "Outcome": measure.outcome_title,
            "r": format_interval(row.r, row.ci_low, row.ci_high),
            "df": format_number(row.df, 0),
            "p (Holm)": format_p_value(row.p_holm),
            "Individual ρ: median (range)": f"{format_number(row.own_median)} "
            f"({format_number(row.own_least)} to {format_number(row.own_greatest)})",
        }
        for (rating, measure), row in zip(correlations, results.itertuples(), strict=True)
    ]
    builder.add_table(
        "repeated_measures_correlations",
        pd.DataFrame(rows),
        "Repeated-measures correlations between rating and outcome within participants, with 95% intervals. Each is "
        "tested against a common slope of 0, and the p-values are Holm-corrected over the table.",
        data_table=results,
        text_column_count=2,
    )


def _write_trait_correlations(builder: ReportBuilder, participants: pd.DataFrame) -> None:
    results = pd.DataFrame(
        {"variable": name, **compute_spearman_correlation(participants, name, "alignment")._asdict()}
        for name in (*TRAITS, "age")
    ).dropna()
    if results.empty:
        builder.add_paragraph(
            f"Survey answers are not correlated with alignment: that needs {MIN_PAIRS} participants who have both."
        )
        return
    results["p_holm"] = adjust_holm(results["p"].to_numpy())
    caption = (
        "Spearman's ρ between answers given before driving and takeover alignment, across participants, with 95% "
        "intervals."
    )
    builder.add_figure("survey_alignment", plot_trait_correlations(results, builder.is_synthetic), caption)
    rows = [
        {
            "Answer": format_title(row.variable),
            "n": int(row.df + 2),
            "ρ": format_interval(row.r, row.ci_low, row.ci_high),
            "p (Holm)": format_p_value(row.p_holm),
        }
        for row in results.itertuples()
    ]
    builder.add_table(
        "survey_alignment",
        pd.DataFrame(rows),
        f"{caption} Each is tested against 0, and the p-values are Holm-corrected over the table.",
        data_table=results,
    )
    builder.add_paragraph(_describe_moderation(participants))


def _describe_moderation(participants: pd.DataFrame) -> str:
    """Test the product term of `alignment ~ stress * confidence`, with both predictors standardised."""
    complete_rows = participants[["alignment", "stress", "confidence"]].dropna()
    if len(complete_rows) < MIN_MODERATION_PARTICIPANTS:
        return (
            "The interaction of stress and confidence is not tested: "
            f"that needs {MIN_MODERATION_PARTICIPANTS} participants with both answers and an alignment, and there are "
            f"{len(complete_rows)}."
        )
    predictors = complete_rows[["stress", "confidence"]]
    predictors = (predictors - predictors.mean()) / predictors.std().replace(0, 1)
    predictors["product"] = predictors["stress"] * predictors["confidence"]
    table = predictors.join(complete_rows["alignment"]).reset_index()
    analysis = MixedModelAnalysis(table, "alignment", [], covariates=list(predictors))
    if analysis.model is None:
        return ""
    product = analysis.estimate_coefficients().set_index("term").loc["product"]
    if product["note"]:
        return ""
    return (
        "The interaction of stress and confidence was tested by regressing alignment on both, standardised, and on "
        f"their product: b = {format_interval(product['estimate'], product['ci_low'], product['ci_high'])}, "
        f"{format_p_clause(product['p'])}, n = {len(table)}."
    )


def _write_subgroup_means(builder: ReportBuilder, trials: pd.DataFrame, participants: pd.DataFrame) -> None:
    rows = []
    for factor in SUBGROUP_FACTORS:
        for level, group_trials in trials.groupby(factor):
            members = group_trials["participant"]
            row = {"Subgroup": f"{format_title(factor)}: {format_level(level)}", "Participants": members.nunique()}
            for measure in _list_paper_measures():
                row[measure.label] = format_mean_sd(measure.get_values(group_trials).groupby(members).mean())
            row["Alignment"] = format_mean_sd(participants.loc[members.unique(), "alignment"])
            rows.append(row)
    builder.add_table(
        "subgroups",
        pd.DataFrame(rows),
        "Gender and age: mean ± SD of the participants' means. The other descriptive tables give the mean and SD of "
        "single trials.",
    )


def _write_subgroup_tests(
    builder: ReportBuilder, trials: pd.DataFrame, participants: pd.DataFrame, design: FactorDesign
) -> None:
    tests = [
        {"outcome": outcome, **test._asdict()}
        for factor in SUBGROUP_FACTORS
        for outcome, test in _test_subgroups(trials, participants, factor, design).items()
    ]
    if not tests:
        return
    statistic_columns = ["f", "df_effect", "df_error", "p", "eta_squared", "eta_squared_low", "eta_squared_high"]
    results = pd.DataFrame(tests, columns=["outcome", "term", *statistic_columns, "note"])
    results["p_holm"] = adjust_holm(results["p"].to_numpy(float))
    outcome_titles = {measure.outcome_name: measure.outcome_title for measure in _list_paper_measures()}
    rows = [
        {
            "Subgroups": format_title(row.term),
            "Outcome": outcome_titles.get(row.outcome) or format_title(row.outcome),
            "Test": (
                f"not tested: {format_message(row.note)}"
                if np.isnan(row.p)
                else format_f_statistic(row.f, row.df_effect, row.df_error)
            ),
            "Partial η²": format_interval(row.eta_squared, row.eta_squared_low, row.eta_squared_high),
            "p (Holm)": format_p_value(row.p_holm),
        }
        for row in results.itertuples()
    ]
    builder.add_table(
        "subgroup_tests",
        pd.DataFrame(rows),
        f"Tests of the differences between subgroups of {MIN_SUBGROUP_SIZE} or more participants. TOT and minACT are "
        "tested in the mixed models above with the subgroup added, and alignment by a one-way ANOVA of the "
        "participants. The p-values are Holm-corrected over the table.",
        data_table=results,
        text_column_count=2,
    )


def _test_subgroups(
    trials: pd.DataFrame, participants: pd.DataFrame, factor: str, design: FactorDesign
) -> dict[str, SizedFTest]:
    """Return the test of `factor` by outcome name, over its levels with `MIN_SUBGROUP_SIZE` participants."""
    sizes = trials.groupby(factor)["participant"].nunique()
    if sizes.empty:
        return {}
    levels = sizes.index[sizes >= MIN_SUBGROUP_SIZE]
    if len(levels) < 2:
        return {"all": SizedFTest(factor, note=f"under two groups of {MIN_SUBGROUP_SIZE} or more")}
    trials = trials[trials[factor].isin(levels)]
    participants = participants[participants[factor].isin(levels)]
    analyses = [
        fit_takeover_model(trials, measure.outcome_name, design, extra_factors=[factor])
        for measure in _list_paper_measures()
    ]
    analyses.append(MixedModelAnalysis(participants.reset_index(), "alignment", [factor]))
    return {
        analysis.outcome: analysis.test_term_with_effect_size(factor) for analysis in analyses if len(analysis.table)
    }
