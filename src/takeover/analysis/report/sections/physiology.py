"""Heart rate, skin conductance and breathing around the TOR."""

import pandas as pd

from takeover.analysis.figures.time_courses import plot_time_courses
from takeover.analysis.report.builder import ReportBuilder
from takeover.analysis.report.data import ReportData
from takeover.analysis.report.formatting import format_count, format_level, format_mean_sd, format_percentage
from takeover.labeling.epochs import extract_epochs
from takeover.labeling.measures.phase_physiology import QUANTITIES, RESPONSE_LATENCY_RANGE_S, TRACE_QUANTITIES
from takeover.recording.phases import PHASE_S, PHASES

SPAN_S = (-PHASE_S, 15.0)
PLOT_RATE_HZ = 4.0


def write_physiology(builder: ReportBuilder, data: ReportData) -> None:
    trials = data.analyzable_trials
    courses = {
        (quantity.title, f"Change ({quantity.unit})"): _compute_courses(data, trials, quantity.name)
        for quantity in TRACE_QUANTITIES
        if trials[quantity.get_column("before")].notna().any()
    }
    if not courses:
        return
    builder.add_heading(f"Physiology around the {data.time_origin}")
    builder.add_figure(
        "physiology",
        plot_time_courses(courses, data.time_origin, builder.is_synthetic),
        f"The change from the mean of the {PHASE_S:g} s before the {data.time_origin}, by task. Lines are means of the "
        "participants' means, and bands their 95% confidence intervals. Lost samples and artifacts are left out.",
    )
    participant_means = _compute_participant_means(trials)
    builder.add_table(
        "physiology",
        _format_phase_table(trials, participant_means),
        "Physiology in each phase, as the mean ± SD of the participants' means, with the number of trials that have "
        f"a value, of {len(trials)}. A change is from the participant's resting baseline.",
        data_table=participant_means.reset_index(),
    )
    builder.add_paragraph(_describe_responses(trials, data.time_origin))


def _compute_courses(data: ReportData, trials: pd.DataFrame, signal: str) -> pd.DataFrame:
    epochs = extract_epochs(data.study, data.labels, trials, signal, SPAN_S, rate_hz=PLOT_RATE_HZ)
    table = pd.DataFrame(epochs.values[:, :, 0], trials.index, epochs.times_s)
    changes = table.sub(table.loc[:, epochs.times_s < 0].mean(axis=1), axis=0)
    return changes.groupby([trials["ndrt"].map(format_level), trials["participant"]]).mean()


def _compute_participant_means(trials: pd.DataFrame) -> pd.DataFrame:
    columns = [
        quantity.get_column(phase, is_change=is_change)
        for quantity in QUANTITIES
        for is_change in (False, True)
        for phase in PHASES
    ]
    return trials.groupby("participant")[columns].mean()


def _format_phase_table(trials: pd.DataFrame, participant_means: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for quantity in QUANTITIES:
        for is_change in (False, True):
            columns = {phase.capitalize(): quantity.get_column(phase, is_change=is_change) for phase in PHASES}
            if trials[list(columns.values())].notna().any(axis=None):
                cells = {
                    title: f"{format_mean_sd(participant_means[column])} ({trials[column].count()})"
                    for title, column in columns.items()
                }
                rows.append({"Measure": f"{quantity.title}{', change' if is_change else ''} ({quantity.unit})"} | cells)
    return pd.DataFrame(rows)


def _describe_responses(trials: pd.DataFrame, origin: str) -> str:
    amplitudes_us = trials["scr_amplitude_us"].dropna()
    if amplitudes_us.empty:
        return ""
    earliest_s, latest_s = RESPONSE_LATENCY_RANGE_S
    is_response = amplitudes_us > 0
    text = (
        f"A skin conductance response started {earliest_s:g} to {latest_s:g} s after the {origin} in "
        f"{format_percentage(is_response.mean())} of {format_count(len(amplitudes_us), 'trial')} with a clean signal."
    )
    if is_response.any():
        text += (
            f" Its amplitude was {format_mean_sd(amplitudes_us[is_response])} µS, and its latency "
            f"{format_mean_sd(trials['scr_latency_s'])} s."
        )
    return text
