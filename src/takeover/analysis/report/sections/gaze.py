"""The chain from the TOR to the eyes, the hands and the takeover, and the gaze before the TOR."""

from collections.abc import Mapping

import pandas as pd

from takeover.analysis.figures.reaction_chain import plot_reaction_chain
from takeover.analysis.report.builder import ReportBuilder
from takeover.analysis.report.data import ReportData
from takeover.analysis.report.formatting import format_count, format_interval, format_mean_sd
from takeover.analysis.report.measures import get_reported_measure, list_table_measures
from takeover.analysis.report.sections.outcomes import split_by_level

# In the chain's order, the column of each time and of its status.
STATUS_COLUMNS = {
    "eyes_on_road_s": "eyes_on_road_status",
    "eyes_on_hazard_s": "eyes_on_hazard_status",
    "eyes_on_mirror_s": "eyes_on_mirror_status",
    "hands_on_s": "hands_on_status",
    "tot_s": "status",
}
UNPLOTTED_COLUMN = "eyes_on_mirror_s"  # It often follows the takeover by seconds, which would compress the rest.
UNRECORDED = "Unknown: neither recorded nor coded"
OUTCOMES = {  # by status
    **dict.fromkeys(("looked", "moved", "ok"), "Timed"),
    "after_loss": "Timed as an upper bound, after lost tracking",
    "already": "No time: already there at the request",
    **dict.fromkeys(("never", "no_takeover"), "No time: did not happen"),
    **dict.fromkeys(("not_shown", "no_target"), "No time: the hazard showed no target"),
    "lost": "Unknown: the signal was lost",
    "inaccurate": "Unknown: the tracker was too inaccurate",
    "no_scene": "Unknown: the scene was not recorded",
}


def write_gaze(builder: ReportBuilder, data: ReportData) -> None:
    trials = data.analyzable_trials
    columns = [column for column, status in STATUS_COLUMNS.items() if trials[status].notna().any()]
    has_chain = len(columns) > 1
    if not has_chain and data.hazard_trials["gaze_status"].isna().all():
        return
    builder.add_heading("Eyes and hands")
    if has_chain:
        groups = _split_trials(trials, data)
        _write_chain(builder, groups, columns, data.time_origin)
        builder.add_table(
            "reaction_chain_counts",
            _count_outcomes(trials, columns),
            f"What became of each step in {format_count(len(trials), 'analysed trial')} with a request.",
        )
    _write_gaze_before_tor(builder, _split_trials(data.hazard_trials, data), data.time_origin)


def _split_trials(trials: pd.DataFrame, data: ReportData) -> dict[str, pd.DataFrame]:
    factors = [name for name in data.design.list_factors(trials) if name in data.design.columns]
    return split_by_level(data.design.label_levels(trials), factors)


def _get_title(column: str) -> str:
    return "Takeover" if column == "tot_s" else get_reported_measure(column).reporting.title


def _write_chain(builder: ReportBuilder, groups: Mapping[str, pd.DataFrame], columns: list[str], origin: str) -> None:
    times_s = {label: trials[columns].astype(float) for label, trials in groups.items()}
    plotted_s = {
        label: table.drop(columns=UNPLOTTED_COLUMN, errors="ignore").rename(columns=_get_title)
        for label, table in times_s.items()
    }
    if not any(table.notna().any(axis=None) for table in plotted_s.values()):
        return
    note = " Each step has its own trials, so the medians' differences are not the durations between steps."
    builder.add_figure(
        "reaction_chain",
        plot_reaction_chain(plotted_s, origin, builder.is_synthetic),
        f"From the {origin} to the first glances, the hands and the takeover. Discs are medians, bars the "
        "interquartile range, and dots trials; those beyond the axis lie at its end. On the right are the trials with "
        f"a time.{note}",
    )
    rows = []
    numeric_rows = []
    for label, table in times_s.items():
        row: dict[str, object] = {"Trials": label, "n": len(table)}
        for column in columns:
            low_s, median_s, high_s = table[column].quantile([0.25, 0.5, 0.75])
            count = table[column].count()
            row[f"{_get_title(column)} (s)"] = f"{format_interval(median_s, low_s, high_s)} ({count})"
            numeric_rows.append((label, column, median_s, low_s, high_s, count, len(table) - count))
        rows.append(row)
    builder.add_table(
        "reaction_chain",
        pd.DataFrame(rows),
        f"Time from the {origin}: median [quartiles] (trials with a time).",
        data_table=pd.DataFrame(numeric_rows, columns=["trials", "measure", "median", "q1", "q3", "n", "missing"]),
    )


def _count_outcomes(trials: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
    counts = {
        _get_title(column): trials[STATUS_COLUMNS[column]].replace(OUTCOMES).fillna(UNRECORDED).value_counts()
        for column in columns
    }
    table = pd.DataFrame(counts).fillna(0).astype(int)
    order = dict.fromkeys(outcome for outcome in (*OUTCOMES.values(), *table.index) if outcome in table.index)
    return table.loc[list(order)].rename_axis("Outcome").reset_index()


def _write_gaze_before_tor(builder: ReportBuilder, groups: Mapping[str, pd.DataFrame], origin: str) -> None:
    rows = []
    numeric_rows = []
    for measure in list_table_measures("gaze"):
        values = {label: measure.get_values(trials) for label, trials in groups.items()}
        if any(group.notna().any() for group in values.values()):
            decimals = measure.reporting.decimals
            cells = {label: f"{format_mean_sd(group, decimals)} ({group.count()})" for label, group in values.items()}
            rows.append({"Measure": measure.label} | cells)
            numeric_rows += [
                (label, measure.label, group.mean(), group.std(), group.count(), group.isna().sum())
                for label, group in values.items()
            ]
    builder.add_table(
        "gaze",
        pd.DataFrame(rows),
        f"The eyes in the window before the {origin}, and the pupil's response to it: mean ± SD (trials with a value).",
        data_table=pd.DataFrame(numeric_rows, columns=["trials", "measure", "mean", "sd", "n", "missing"]),
    )
