"""The quality of the data: damaged files, flagged trials, the audio lag, the streams and the achieved timing."""

from collections import Counter

import pandas as pd

from takeover.analysis.report.builder import ReportBuilder
from takeover.analysis.report.data import ReportData
from takeover.analysis.report.formatting import (
    format_count,
    format_level,
    format_message,
    format_number,
    format_percentage,
    format_title,
    join_sentences,
    join_with_and,
)
from takeover.analysis.report.measures import ReportedMeasure, list_table_measures
from takeover.analysis.report.sections.corrections import write_corrections
from takeover.analysis.report.sections.gaze_quality import write_gaze_quality
from takeover.labeling.measures.reporting import Reporting
from takeover.recording.roles import SENSOR_ROLES
from takeover.recording.settings import RESERVED_STREAM_PREFIX
from takeover.recording.verification import EGO_NAME

TRIAL_KEY = ["participant", "trial"]
MAX_TTC_AT_TOR_S = 30.0  # A larger time to collision counts as no collision course.
MAX_FRAME_AGE_S = 0.3  # of the last frame before the TOR
# Columns that `_add_lead_columns` computes. They get a row for each lead time that was set.
LEAD_MEASURES = (
    ReportedMeasure(
        "ttc_at_tor_s", Reporting(title="Time to collision at the TOR, if on a collision course", unit="s")
    ),
    ReportedMeasure("unanswered_lead_s", Reporting(title="From the TOR to contact, where nobody responded", unit="s")),
)
FLAGS = {  # column: (title, consequence)
    "impossible_values": ("Physically impossible value", "The measures that depend on it are left out"),
    "automation_assisted": ("The automation responded to the hazard", "What it did is not counted as the driver's"),
    "timing_disturbed": ("A stall moved the cue or the takeover", "Analysed"),
    "repeated_after_tor": ("Repeated after its TOR, so no surprise", "Analysed"),
}
MISSING_REASON_SUFFIX = "_missing_reason"


def write_quality(builder: ReportBuilder, data: ReportData) -> None:
    builder.add_heading("Data quality")
    block_count = len(builder.blocks)
    builder.add_table(
        "damage",
        data.labels.damage.rename(columns=str.capitalize),
        "Raw data that is damaged, copied or swapped. The affected trials are not analysed.",
        text_column_count=3,
    )
    _write_flags(builder, data.labels.usable_events)
    builder.add_paragraph(describe_audio_lag(data))
    if runs := _list_runs_without_lag(data):
        names = join_with_and(f"{participant} ({run})" for participant, run in runs)
        builder.add_warning(
            f"The audio lag of these runs is unknown, so each of their TOTs is too long by that lag: {names}."
        )
    builder.add_table(
        "streams",
        _tabulate_streams(data.labels.streams),
        "The samples that each regularly sampled stream delivered while the car was driven. Lost samples are summed "
        "over the runs, and the lowest values are those of one run.",
    )
    write_gaze_quality(builder, data)
    builder.add_table(
        "timing",
        _tabulate_timing(data),
        "The achieved lead time and timing in the analysed trials. The time to collision assumes constant velocity, so "
        "a hazard that starts to move after the TOR has none, or one that is longer than its lead time.",
    )
    if len(builder.blocks) == block_count:
        builder.add_paragraph("No raw data is damaged, and no trial is flagged.")
    write_corrections(builder, data.labels.events)


def describe_audio_lag(data: ReportData) -> str:
    """Return sentences on the audio lag, or an empty string if no person was given an audible cue."""
    audible_runs = _select_audible_trials(data).groupby(["participant", "run"]).groups
    rigs = [run.info["rig"] for run in data.runs if (run.participant, run.path.name) in audible_runs]
    lag_counts = Counter(
        f"{1000 * rig['audio_lag_s']:.0f} ms ({'stated' if rig['audio_lag_stated'] else 'measured'})"
        for rig in rigs
        if rig["audio_lag_s"] is not None
    )
    sentences = []
    if lag_counts:
        lags = join_with_and(f"{lag} in {format_count(count, 'run')}" for lag, count in lag_counts.items())
        sentences.append(f"The sound's onset was corrected for an audio lag of {lags}.")
    if run_count := len(_list_runs_without_lag(data)):
        sentences.append(f"In {format_count(run_count, 'run')} the audio lag was unknown, and TOT includes it.")
    return join_sentences(sentences)


def format_roles(roles: str) -> str:
    """Return the titles of `roles`, which are separated by spaces."""
    titles = [SENSOR_ROLES[name].title if name in SENSOR_ROLES else name for name in roles.split()]
    return f"{titles[0]} with {join_with_and(titles[1:])}" if len(titles) > 1 else "".join(titles)


def _select_audible_trials(data: ReportData) -> pd.DataFrame:
    trials = data.run_records.trials
    return trials[trials["is_audible"].astype(bool) & ~trials["synthetic"]]


def _list_runs_without_lag(data: ReportData) -> list[tuple[str, str]]:
    """Return (participant, run name) of each run with an audible cue and no audio lag."""
    trials = _select_audible_trials(data)
    return list(trials[trials["audio_lag_s"].isna()].groupby(["participant", "run"]).groups)


def _write_flags(builder: ReportBuilder, trials: pd.DataFrame) -> None:
    flags = trials[list(FLAGS)].assign(impossible_values=trials["impossible_values"].notna())
    rows = [(*FLAGS[column], int(count)) for column, count in flags.sum().items() if count]
    for column in trials.filter(regex=f"{MISSING_REASON_SUFFIX}$"):
        group = format_title(column.removesuffix(MISSING_REASON_SUFFIX))
        counts = trials[column].dropna().astype(str).str.split("; ").explode().value_counts()
        rows += [
            (f"{group}: {format_message(reason)}", "The measures concerned are empty", count)
            for reason, count in counts.items()
        ]
    builder.add_table(
        "flags",
        pd.DataFrame(rows, columns=["Flag", "Consequence", "Trials"]),
        f"Flags among the {len(trials)} trials that reached an outcome and are not excluded.",
        text_column_count=2,
    )
    impossible = trials.dropna(subset="impossible_values")[[*TRIAL_KEY, "scenario", "impossible_values"]]
    impossible["scenario"] = impossible["scenario"].map(format_level)
    impossible["impossible_values"] = impossible["impossible_values"].map(format_message)
    builder.add_table(
        "impossible_values",
        impossible.set_axis(["Participant", "Trial", "Scenario", "Value and limit"], axis=1),
        "Physically impossible values. No mean, figure or test includes them.",
        text_column_count=4,
    )


def _tabulate_streams(streams: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "Stream": _format_stream_title(name, runs["role"].iloc[0]),
            "Runs": len(runs),
            "Nominal rate (Hz)": f"{nominal_hz:g}",
            "Lowest actual rate (Hz)": f"{runs['actual_hz'].min():.1f}",
            "Lowest valid share": format_percentage((runs["valid_samples"] / runs["expected_samples"]).min()),
            "Lost samples": int(runs["lost_samples"].sum()),
            "Longest gap (s)": f"{runs['longest_gap_s'].max():.2f}",
        }
        for (name, nominal_hz), runs in streams.groupby(["stream", "nominal_hz"])
    )


def _format_stream_title(name: str, roles: str) -> str:
    """A lab's stream keeps its LSL name, which identifies the device."""
    if name == EGO_NAME:
        return "Vehicle"
    if name.startswith(RESERVED_STREAM_PREFIX):
        return format_roles(roles) or format_title(name.removeprefix(RESERVED_STREAM_PREFIX).replace(".", " "))
    return f"{format_roles(roles)} ({name})" if roles else name


def _tabulate_timing(data: ReportData) -> pd.DataFrame:
    trials = _add_lead_columns(data)
    lead_groups = {f", lead {lead_s:g} s": group for lead_s, group in trials.groupby("lead_s")}
    if len(lead_groups) < 2:
        lead_groups = {"": trials}
    subsets = [(measure, suffix, group) for measure in LEAD_MEASURES for suffix, group in lead_groups.items()]
    subsets += [(measure, "", trials) for measure in list_table_measures("timing")]
    rows = []
    for measure, label_suffix, group in subsets:
        values = measure.get_values(group).dropna()
        if len(values):
            statistics = (values.median(), values.min(), values.max())
            cells = [format_number(value, measure.reporting.decimals) for value in statistics]
            rows.append((measure.label + label_suffix, len(values), *cells))
    return pd.DataFrame(rows, columns=["Measure", "n", "Median", "Least", "Greatest"])


def _add_lead_columns(data: ReportData) -> pd.DataFrame:
    """Return the analysable trials with the columns of `LEAD_MEASURES`, and with `lead_s` as it was set."""
    trials = data.hazard_trials.drop(columns=list(data.design.columns))  # A factor may be named lead_s.
    tor_onsets_s = trials["tor_onset_s"].fillna(0)  # Times count from a monitoring request, if there is one.
    frames = data.labels.frames.query("target == 'hazard'").merge(trials[TRIAL_KEY].assign(tor_s=tor_onsets_s))
    tor_frames = frames[(frames["time_s"] - frames["tor_s"]).between(-MAX_FRAME_AGE_S, 0)]
    ttc_s = tor_frames.groupby(TRIAL_KEY)["ttc"].last()
    trials = trials.join(ttc_s.where(ttc_s < MAX_TTC_AT_TOR_S).rename("ttc_at_tor_s"), on=TRIAL_KEY)
    trials = trials.join(data.run_records.trials.set_index(TRIAL_KEY)["lead_s"], on=TRIAL_KEY)
    return trials.assign(
        unanswered_lead_s=(trials["collision_s"] - tor_onsets_s).where(trials["status"] == "no_takeover")
    )
