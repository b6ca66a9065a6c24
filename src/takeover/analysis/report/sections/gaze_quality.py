"""The eye tracker's validations and coverage, for the data quality section and the methods text."""

import pandas as pd

from takeover.analysis.report.builder import ReportBuilder
from takeover.analysis.report.data import ReportData
from takeover.analysis.report.formatting import (
    MISSING,
    format_count,
    format_mean_sd,
    format_number,
    format_percentage,
    join_sentences,
    join_with_and,
    join_with_or,
)
from takeover.labeling.gaze_areas import DEFAULT_ACCURACY_DEG, FIXATION_SCATTER_DEG
from takeover.labeling.measures.first_glances import MAX_ACCURACY_DEG
from takeover.signals.glances import MIN_COVERAGE

GAZE_FAULTS = {  # by gaze_status
    "lost": f"under {MIN_COVERAGE:.0%} of the window was covered",
    "inaccurate": f"the tracker's error exceeded {MAX_ACCURACY_DEG:g}°",
    "no_screen_gaze": "the gaze was not mapped to the screen",
    "short_window": "the task had only just begun",
}
ANGLE_TITLES = {
    "accuracy_deg": "Accuracy (°)",
    "worst_deg": "Worst target (°)",
    "precision_rms_deg": "RMS-S2S (°)",
    "precision_sd_deg": "SD (°)",
}


def write_gaze_quality(builder: ReportBuilder, data: ReportData) -> None:
    validations = _select_final_validations(data)
    if len(validations):
        builder.add_table(
            "gaze_validations",
            _format_validations(validations),
            "The eye tracker's last validation in each step. Accuracy is the mean error at the targets. Precision is "
            "the root mean square from sample to sample (RMS-S2S), and the standard deviation (SD).",
            data_table=validations.drop(columns="synthetic"),
            text_column_count=3,
        )
    trials = data.hazard_trials
    if trials["gaze_status"].notna().any():
        builder.add_table(
            "gaze_coverage",
            _tabulate_coverage(trials),
            f"The share of the window before the {data.time_origin} in which the area of the gaze is known, in the "
            "analysed trials.",
        )
        builder.add_paragraph(_describe_faults(trials, data.time_origin))
        builder.add_warning(_describe_screen(trials))


def describe_gaze(data: ReportData) -> str:
    """Return the methods text on the eye tracker and on the source of the hands-on time."""
    trials = data.hazard_trials
    sentences = []
    if trials["gaze_coverage"].notna().any():
        sentences += [_describe_validations(_select_final_validations(data)), _describe_areas(trials, data.time_origin)]
        windows_s = dict.fromkeys(f"{value:.0f}" for value in trials["gaze_window_s"].agg(["min", "max"]))
        sentences.append(
            f"Gaze measures describe the {' to '.join(windows_s)} s before the {data.time_origin}, of which a median "
            f"of {format_percentage(trials['gaze_coverage'].median())} was covered. Lost tracking counted as missing."
        )
        sentences += [_describe_faults(trials, data.time_origin), _describe_screen(trials)]
    source_counts = trials["hands_on_source"].value_counts()
    phrases = {"sensor": "measured by a sensor", "coded": "coded in review"}
    if clauses := [f"{phrases[str(name)]} in {format_count(count, 'trial')}" for name, count in source_counts.items()]:
        sentences.append(f"The hands' contact with the wheel was {join_with_and(clauses)}.")
    return join_sentences(sentences)


def _select_final_validations(data: ReportData) -> pd.DataFrame:
    """Return the last validation of each participant and step, with the count of its `attempts`."""
    validations = data.labels.gaze_validations
    if validations.empty:
        return validations
    steps = validations.groupby(["participant", "step"])
    return validations.assign(attempts=steps["run"].transform("size")).loc[steps.tail(1).index]


def _format_validations(validations: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "Participant": validations["participant"],
            "Step": validations["step"],
            "Result": validations["passed"].astype(object).map({True: "Passed", False: "Failed"}).fillna("No gaze"),
            "Attempts": validations["attempts"],
            "Targets": validations["measured_targets"].astype(str) + " of " + validations["targets"].astype(str),
            **{title: validations[column].map(format_number) for column, title in ANGLE_TITLES.items()},
            "Data loss": validations["data_loss"].map(_format_share),
        }
    )


def _format_share(fraction: float) -> str:
    return MISSING if pd.isna(fraction) else format_percentage(fraction)


def _tabulate_coverage(trials: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "Participant": participant,
            "Trials": len(rows),
            "With gaze measures": int(rows["eyes_off_screen_share"].count()),
            "Median coverage": _format_share(rows["gaze_coverage"].median()),
            "Lowest coverage": _format_share(rows["gaze_coverage"].min()),
        }
        for participant, rows in trials.groupby("participant")
    )


def _describe_validations(validations: pd.DataFrame) -> str:
    measured = validations.dropna(subset="accuracy_deg") if len(validations) else validations
    if measured.empty:
        return "The eye tracker's accuracy was not measured."
    means = measured.groupby("participant")[[*ANGLE_TITLES, "data_loss"]].mean()
    target_counts = join_with_or(map(str, sorted(set(measured["targets"]))))
    return (
        f"The eye tracker was validated on {target_counts} targets in {format_count(len(means), 'participant')}: "
        f"accuracy was {format_mean_sd(means['accuracy_deg'])}°, precision "
        f"{format_mean_sd(means['precision_rms_deg'])}° (RMS-S2S) and {format_mean_sd(means['precision_sd_deg'])}° "
        f"(SD), and data loss {format_mean_sd(100 * means['data_loss'], 1)}%."
    )


def _describe_areas(trials: pd.DataFrame, origin: str) -> str:
    trials = trials[trials["eyes_on_road_status"].notna() & (trials["eyes_on_road_status"] != "no_scene")]
    if trials.empty:
        return ""
    text = (
        "The areas of interest were the road, the mirrors, the dashboard, the TOR's banner and the visible part of the "
        f"hazard in each frame, with a margin of the accuracy plus {FIXATION_SCATTER_DEG:g}°."
    )
    if count := int(trials["gaze_accuracy_deg"].isna().sum()):
        text += f" In {format_count(count, 'trial')} without a validation, {DEFAULT_ACCURACY_DEG:g}° was assumed."
    if count := int((trials["eyes_on_road_status"] == "after_loss").sum()):
        text += f" In {format_count(count, 'trial')} tracking was lost at the {origin}, so the times are upper bounds."
    return text


def _describe_faults(trials: pd.DataFrame, origin: str) -> str:
    counts = {reason: (trials["gaze_status"] == status).sum() for status, reason in GAZE_FAULTS.items()}
    counts["no gaze was recorded"] = trials["gaze_status"].isna().sum()
    clauses = [f"{format_count(count, 'trial')} in which {reason}" for reason, count in counts.items() if count]
    return f"The glances before the {origin} are missing in {join_with_and(clauses)}." if clauses else ""


def _describe_screen(trials: pd.DataFrame) -> str:
    count = int((~trials["screen_size_known"].dropna().astype(bool)).sum())
    if not count:
        return ""
    return f"In {format_count(count, 'trial')} the screen's size is unknown, so angles assume a life-sized view."
