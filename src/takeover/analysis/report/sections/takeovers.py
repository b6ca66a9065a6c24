"""A page for each takeover, and the stability of the recovery from it, as in the MUST paper's section 6.2."""

from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from takeover.analysis.figures.takeover import render_takeover_svg, select_hazard_frames
from takeover.analysis.report.builder import ReportBuilder, TakeoverPage
from takeover.analysis.report.data import ReportData
from takeover.analysis.report.formatting import format_level
from takeover.labeling.labels import TrialFrames
from takeover.labeling.measures.exposure import create_empty_frames
from takeover.labeling.measures.stability import STABILITY_CLASSES, STABILITY_DEFINITION, classify_stability
from takeover.labeling.run_recording import RunRecording
from takeover.study.directory import Run
from takeover.study.parallel import run_in_parallel

UNUSED_FRAME_COLUMNS = ["drive", "attempt", "scenario", "synthetic", "act_must"]  # The jobs hold a copy of the others.


class _Takeover(NamedTuple):
    event: dict[str, Any]  # a row of events.csv
    frames: pd.DataFrame  # its rows of `Labels.frames`; for other vehicles, those of the phase `on`


class _RenderedTakeover(NamedTuple):
    recovery_row: dict[str, Any]  # a row of tables/recovery_by_trial.csv
    page: TakeoverPage


def write_takeovers(builder: ReportBuilder, data: ReportData) -> None:
    frames = data.labels.frames.drop(columns=UNUSED_FRAME_COLUMNS)
    trial_frames = TrialFrames(frames, ((frames["target"] == "hazard") | (frames["phase"] == "on")).to_numpy())
    no_frames = create_empty_frames()
    jobs = []
    for (participant, run_name), trials in data.unassisted_responses.groupby(["participant", "run"]):
        run = Run(data.study.get_participant_directory(participant) / run_name)
        takeovers = [
            _Takeover(event, trial_frames.get((participant, event["trial"]), no_frames))
            for event in trials.to_dict("records")
        ]
        jobs.append((run.recording_path, takeovers, builder.is_synthetic))
    results = [result for batch in run_in_parallel(_render_run, jobs, "Drawing each takeover") for result in batch]
    if not results:
        return
    recoveries = pd.DataFrame([result.recovery_row for result in results])
    builder.add_heading("Each takeover")
    builder.add_table(
        "recovery",
        _count_recoveries(recoveries),
        "Takeovers by the stability of their recovery. Those with an impossible value, or in which the automation "
        f"braked or was handed an unresolved hazard, are left out. {STABILITY_DEFINITION}",
    )
    builder.write_data_file("recovery_by_trial", recoveries)
    builder.add_takeover_pages(
        [result.page for result in results], "Choose a takeover. Each is also an SVG file in the directory takeovers."
    )


def _render_run(recording_path: Path, takeovers: list[_Takeover], is_synthetic: bool) -> list[_RenderedTakeover]:
    recording = RunRecording(recording_path)
    if not len(recording.ego.times_s):  # An imported session may have no vehicle data.
        return []
    results = []
    for event, frames in takeovers:
        participant, trial, scenario = (event[key] for key in ("participant", "trial", "scenario"))
        stability = classify_stability(recording, event, select_hazard_frames(frames))
        page = TakeoverPage(
            file_name=f"{participant}-{trial:02d}.svg",
            label=f"{participant}, trial {trial}: {format_level(scenario)}, {stability['recovery']}",
            svg=render_takeover_svg(recording, event, frames, stability["recovery"], is_synthetic),
        )
        row = {"participant": participant, "trial": trial, "scenario": scenario, **stability}
        results.append(_RenderedTakeover(row, page))
    return results


def _count_recoveries(recoveries: pd.DataFrame) -> pd.DataFrame:
    """Return a row per scenario and a total, with a column per stability class."""
    counts = pd.crosstab(recoveries["scenario"].rename("Scenario"), recoveries["recovery"].rename(None))
    counts = counts.reindex(columns=STABILITY_CLASSES, fill_value=0)
    counts = counts.rename(index=format_level)
    counts.loc["All"] = counts.sum()
    counts = counts.drop(columns=[name for name in ("assisted", "unknown") if not counts[name].any()])
    return counts.rename(columns=str.capitalize).reset_index()
