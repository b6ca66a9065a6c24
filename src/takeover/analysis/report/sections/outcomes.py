"""Descriptive statistics of the takeovers: times, safety margins, ratings, driving measures and ACT trajectories."""

import pandas as pd

from takeover.analysis.figures.outcomes import plot_act_trajectories, plot_takeover_times
from takeover.analysis.report.builder import ReportBuilder
from takeover.analysis.report.data import ReportData
from takeover.analysis.report.formatting import (
    MISSING,
    format_inline_title,
    format_level,
    format_mean_sd,
    format_title,
    join_with_and,
)
from takeover.analysis.report.measures import list_table_measures
from takeover.analysis.statistics.agreement import RatingAgreement, compute_rating_agreement
from takeover.analysis.statistics.factor_design import UNASSIGNED_LEVEL, FactorDesign
from takeover.experiment.surveys.answers import SCALES
from takeover.labeling.measures.surrogate_safety import ACT_CAP_S
from takeover.labeling.settings import TOT_CLASSES

MAX_DESCRIBED_CELLS = 36
SCENARIO_CAPTION = (
    "Mean ± SD over the n trials with a takeover. TOT is takeover time. minACT is the minimum anticipated collision "
    f"time on a collision course, capped at {ACT_CAP_S:g} s; it is not comparable with the MUST paper's minACT. "
    "Ratings (1 to 9) refer to the phase from the {origin} to handing back, and heart rate (HR) to at most 60 s before "
    "the {origin}. Each mean leaves out trials without a value. Collisions include trials with no takeover."
)
BREAKDOWNS = {  # column: (table name, header, caption)
    "ndrt": ("ndrts", "NDRT", "The same measures by non-driving-related task (NDRT)."),
    "hazard_type": ("hazard_types", "Hazard type", "The same measures by hazard type."),
    "condition": ("conditions", "Condition", "The same measures by cue condition."),
    "cue_choice": (
        "cue_choices",
        "Cue choice",
        "The same measures by the cue that the predictions selected. It was not randomised, so it is not tested.",
    ),
}


def write_outcomes(builder: ReportBuilder, data: ReportData) -> None:
    trials = data.analyzable_trials
    builder.add_heading("Takeovers")
    if len(trials) or data.no_alarm_trials.empty:
        caption = SCENARIO_CAPTION.format(origin=data.time_origin)
        _write_summary(builder, "scenarios", "Scenario", _split_with_total(trials, "scenario"), caption)
    for column, (name, header, caption) in BREAKDOWNS.items():
        if trials[column].nunique(dropna=False) > 1:
            subsets = _split_with_total(trials.fillna({column: UNASSIGNED_LEVEL}), column)
            _write_summary(builder, name, header, subsets, caption)
    _write_cell_summary(builder, data)
    _write_driving_measures(builder, data.main_takeover_trials, data.design)
    usable_trials = data.labels.usable_events
    _write_summary(
        builder,
        "special_trials",
        "Kind",
        [(kind, usable_trials[usable_trials["kind"] == kind]) for kind in sorted(set(data.special_trials["kind"]))],
        "Catch trials, which are in no other analysis, and no-alarm trials, timed from the failure's onset.",
    )
    _write_figures(builder, data)
    if agreement := compute_rating_agreement(data.included_trials):
        builder.add_table(
            "rating_agreement",
            pd.DataFrame(_format_rating_agreement(agreement).items(), columns=["Measure", "Value"]),
            "Agreement between ratings in situ and by cued recall, over every phase and scale that was rated both "
            "ways. Correlations are Pearson's, one per participant. The classes are 1-3, 4-6 and 7-9.",
        )


def describe_tot_classes(takeovers: pd.DataFrame) -> str:
    """Return the count of each class in events.csv, such as "2 fast, 5 normal and 3 slow"."""
    counts = takeovers["tot_class"].value_counts()
    return join_with_and(f"{counts.get(name, 0)} {name}" for name in TOT_CLASSES)


def split_by_cell(trials: pd.DataFrame, design: FactorDesign) -> tuple[str, list[tuple[str, pd.DataFrame]]]:
    """Return a header, and the labelled trials of each combination of the assigned factors, or else of each level."""
    trials = design.label_levels(trials)
    factors = [name for name in design.list_factors(trials) if name in design.columns]
    if not factors:
        return "Trials", [("All", trials)]
    cells = trials.groupby(factors)
    if cells.ngroups > MAX_DESCRIBED_CELLS:
        return "Trials", list(split_by_level(trials, factors).items())
    header = ", ".join([format_title(factors[0]), *map(format_inline_title, factors[1:])])
    return header, [*((", ".join(map(format_level, levels)), rows) for levels, rows in cells), ("All", trials)]


def split_by_level(trials: pd.DataFrame, factors: list[str]) -> dict[str, pd.DataFrame]:
    subsets = {
        f"{format_title(factor)}: {format_level(level)}": rows
        for factor in factors
        for level, rows in trials.groupby(factor)
    }
    return subsets | {"All": trials}


def _write_cell_summary(builder: ReportBuilder, data: ReportData) -> None:
    """It is left out where it would repeat the table of the NDRT or of the condition."""
    factors = [name for name in data.design.list_factors(data.analyzable_trials) if name in data.design.columns]
    if len(factors) > 1 or set(factors) - set(BREAKDOWNS):
        _write_summary(
            builder,
            "cells",
            *split_by_cell(data.analyzable_trials, data.design),
            "The same measures by the design's factors.",
        )


def _split_with_total(trials: pd.DataFrame, column: str) -> list[tuple[str, pd.DataFrame]]:
    return [*trials.groupby(column), ("All", trials)]


def _write_summary(
    builder: ReportBuilder, name: str, header: str, subsets: list[tuple[str, pd.DataFrame]], caption: str
) -> None:
    """Add a table with a row per (label, usable trials) in `subsets`. Its data file adds unrounded columns."""
    rows = []
    numeric_rows = []
    for label, trials in subsets:
        takeovers = trials[trials["status"] == "ok"]
        row: dict[str, object] = {header: format_level(label), "n": len(takeovers)}
        numeric_row: dict[str, object] = {header: label}
        for measure in list_table_measures("outcomes"):
            values = measure.get_values(takeovers if measure.reporting.needs_takeover else trials)
            row[measure.label] = format_mean_sd(values, measure.reporting.decimals)
            numeric_row[f"{measure.label} mean"] = values.mean()
            numeric_row[f"{measure.label} SD"] = values.std()
            numeric_row[f"{measure.label} n"] = values.count()
        row["No takeover"] = len(trials) - len(takeovers)
        row["Collisions"] = str(trials["collision"].sum()) if trials["collision"].notna().any() else MISSING
        rows.append(row)
        numeric_rows.append(numeric_row)
    table = pd.DataFrame(rows)
    table = table.loc[:, (table != MISSING).any()]
    numeric_table = pd.DataFrame(numeric_rows).dropna(axis=1, how="all")
    builder.add_table(name, table, caption, data_table=table.assign(**numeric_table))


def _write_driving_measures(builder: ReportBuilder, takeovers: pd.DataFrame, design: FactorDesign) -> None:
    measures = [measure for measure in list_table_measures("driving") if takeovers[measure.column].notna().any()]
    if not measures:
        return
    subsets = split_by_level(design.label_levels(takeovers), design.list_factors(takeovers))
    rows = []
    numeric_rows = []
    for label, trials in subsets.items():
        row = {"Trials": label}
        numeric_row = {"trials": label}
        for measure in measures:
            values = measure.get_values(trials)
            row[measure.label] = f"{format_mean_sd(values, measure.reporting.decimals)} ({values.count()})"
            stored_unit_values = values / measure.reporting.scale  # The data file's headers name the stored column.
            numeric_row[f"{measure.column} mean"] = stored_unit_values.mean()
            numeric_row[f"{measure.column} SD"] = stored_unit_values.std()
            numeric_row[f"{measure.column} n"] = values.count()
        rows.append(row)
        numeric_rows.append(numeric_row)
    builder.add_table(
        "driving",
        pd.DataFrame(rows),
        "Driving after a takeover, while the driver had control: mean ± SD (trials with a value). minTTC is the "
        f"minimum time to collision, capped at {ACT_CAP_S:g} s. SDLP is the standard deviation of lane position during "
        "lane keeping. SDLP and the steering reversal rate follow SAE J2944.",
        data_table=pd.DataFrame(numeric_rows),
    )


def _write_figures(builder: ReportBuilder, data: ReportData) -> None:
    takeovers = data.takeover_trials
    if len(takeovers):
        cutoffs_s = takeovers.groupby("planned_tor_onset_s", dropna=False)[["tot_fast_below_s", "tot_slow_above_s"]]
        classes = "; ".join(
            f"fast below {fast_below_s:.2f} s and slow above {slow_above_s:.2f} s"
            + (f" with a monitoring request {onset_s:g} s before the TOR" if onset_s > 0 else "")
            for onset_s, fast_below_s, slow_above_s in cutoffs_s.first().itertuples()
        )
        builder.add_figure(
            "takeover_times",
            plot_takeover_times(takeovers, builder.is_synthetic),
            f"Takeover time in each of {len(takeovers)} trials, with each scenario's median; the tables give means. "
            f"The study's classes are {classes}: {describe_tot_classes(takeovers)}.",
        )
    if len(data.unassisted_trials) and data.labels.hazard_frames:
        builder.add_figure(
            "act_trajectories",
            plot_act_trajectories(_add_lead_times(data), data.labels.hazard_frames, builder.is_synthetic),
            f"Anticipated collision time (ACT) to the hazard, capped at {ACT_CAP_S:g} s: each trial with a takeover in "
            "grey, and the median and interquartile range in colour. The dotted line is the TOR. These curves cover "
            "every frame, and also fall when the car passes the hazard closely but safely. minACT counts only the "
            "frames on a collision course, so it can lie above a curve's lowest point. Takeovers with an impossible "
            "value, or in which the automation braked or was handed an unresolved hazard, are left out.",
        )


def _add_lead_times(data: ReportData) -> pd.DataFrame:
    """Return `unassisted_trials` with `lead_s` as it was set, which replaces any factor of that name."""
    trials = data.unassisted_trials
    key = ["participant", "trial"]
    return trials.assign(lead_s=trials[key].join(data.run_records.trials.set_index(key)["lead_s"], on=key)["lead_s"])


def _format_rating_agreement(agreement: RatingAgreement) -> dict[str, str]:
    """Return the table's cells by row title."""
    pairs, correlations = agreement
    point_differences = pairs["point_difference"]
    class_differences = pairs["class_difference"]
    mismatched_scales = pairs.loc[class_differences > 0, "scale"]
    cells = {
        "Pairs of ratings": f"{len(pairs)}, from {pairs['participant'].nunique()} participant(s)",
        "Agreement in three classes": f"{(class_differences == 0).mean():.1%}",
        "Mean absolute error (1 to 9)": f"{point_differences.mean():.2f}",
        f"Class mismatches, {' : '.join(SCALES)}": " : ".join(
            str((mismatched_scales == scale).sum()) for scale in SCALES
        ),
        "Non-adjacent classes": f"{(class_differences == 2).mean():.1%}",
    }
    nonzero_differences = point_differences[point_differences > 0]
    if len(nonzero_differences):
        cells["Differences of 1 point"] = f"{(nonzero_differences == 1).mean():.0%} of differences"
        cells["Differences of 2 points"] = f"{(nonzero_differences == 2).mean():.0%} of differences"
        cells["Differences of 3 or more"] = f"{(nonzero_differences > 2).mean():.0%} of differences"
    if len(correlations):
        r = correlations["r"]
        cells["Correlation, mean and median"] = f"{r.mean():.2f} and {r.median():.2f}"
        cells["Correlation, range"] = f"{r.min():.2f} to {r.max():.2f} (largest p = {correlations['p'].max():.2g})"
    return cells
