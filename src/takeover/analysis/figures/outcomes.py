"""Takeover times and ACT trajectories, by scenario."""

import math
from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from takeover.analysis.figures.style import (
    FONT_SIZE_PT,
    GREY,
    REFERENCE_LINE_STYLE,
    add_figure_legend,
    compute_jitter,
    create_figure,
    create_hazard_handles,
    create_median_handle,
    get_hazard_colour,
)
from takeover.analysis.report.formatting import format_level
from takeover.labeling.measures.surrogate_safety import ACT_CAP_S

TRAJECTORY_TIMES_S = np.arange(-3.0, 8.01, 0.1)  # from the TOR
MAX_PANELS_PER_ROW = 4
MIN_TRIAL_FRACTION = 0.5  # Where fewer trials remain, their quartiles are not drawn.
# In units of the distance between two rows.
DOT_HALF_HEIGHT = 0.2
MEDIAN_HALF_HEIGHT = 0.36


def plot_act_trajectories(
    trials: pd.DataFrame, hazard_frames: Mapping[tuple[str, int], pd.DataFrame], is_synthetic: bool
) -> Figure:
    """Plot a panel per scenario, and per value of the optional column `lead_s` if a scenario has several.

    `hazard_frames` has the rows of `Labels.frames` by (participant, trial).
    """
    trials = trials.assign(lead_s=trials.get("lead_s", np.nan))
    lead_counts = trials.groupby("scenario")["lead_s"].nunique().clip(lower=1)
    scenarios = list(trials.groupby(["scenario", "lead_s"], dropna=False))
    column_count = min(len(scenarios), MAX_PANELS_PER_ROW)
    if lead_counts.min() == lead_counts.max() <= column_count:  # Keep each scenario's panels in one row.
        column_count -= column_count % lead_counts.max()
    row_count = math.ceil(len(scenarios) / column_count)
    row_height_in = 1.35 if row_count > 1 else 2.0
    figure = create_figure(0.8 + row_height_in * row_count, is_synthetic)
    panels = figure.subplots(row_count, column_count, sharey=True, squeeze=False).ravel()
    for axes, ((scenario, lead_s), rows) in zip(panels, scenarios, strict=False):
        tor_onsets_s = rows.set_index(["participant", "trial"])["tor_onset_s"].fillna(0).to_dict()
        curves = [_resample_act(hazard_frames[key], tor_onsets_s[key]) for key in tor_onsets_s if key in hazard_frames]
        if curves:
            _draw_trajectories(axes, pd.DataFrame(curves), get_hazard_colour(rows["hazard_type"].iloc[0]))
        axes.axvline(0, **REFERENCE_LINE_STYLE)
        lead = f"lead {lead_s:g} s, " if lead_counts[scenario] > 1 else ""
        axes.set(
            title=f"{format_level(scenario)}\n{lead}n = {len(curves)}",
            ylim=(0, ACT_CAP_S * 1.04),
            xlim=TRAJECTORY_TIMES_S[[0, -1]],
            xticks=range(-2, 9, 2),
        )
    for axes in panels[len(scenarios) :]:
        axes.remove()
    for axes in panels[len(scenarios) - column_count : len(scenarios)]:
        axes.set_xlabel("Time from the TOR (s)")
    trial_handle = Line2D([], [], color=GREY, linewidth=0.35, label="One trial")
    add_figure_legend(figure, [*create_hazard_handles(trials["hazard_type"]), trial_handle])
    figure.supylabel("ACT to the hazard (s)", fontsize=FONT_SIZE_PT)
    return figure


def plot_takeover_times(trials: pd.DataFrame, is_synthetic: bool) -> Figure:
    """Plot each trial's TOT, with a row per scenario."""
    scenarios = list(trials.groupby("scenario"))
    figure = create_figure(1.3 + 0.2 * len(scenarios), is_synthetic)
    axes = figure.subplots()
    for index, (_, rows) in enumerate(scenarios):
        positions = index + compute_jitter(len(rows), DOT_HALF_HEIGHT)
        colour = get_hazard_colour(rows["hazard_type"].iloc[0])
        axes.scatter(rows["tot_s"], positions, s=12, c=colour, alpha=0.7, linewidths=0)
        median_s = rows["tot_s"].median()
        axes.vlines(median_s, index - MEDIAN_HALF_HEIGHT, index + MEDIAN_HALF_HEIGHT, "black", linewidth=1.2)
    axes.set_yticks(range(len(scenarios)), [format_level(scenario) for scenario, _ in scenarios])
    axes.set(xlabel="Takeover time (s)", xlim=(0, None), ylim=(len(scenarios) - 0.4, -0.6))
    handles = create_hazard_handles(trials["hazard_type"], marker="o", markersize=4, linestyle="")
    add_figure_legend(figure, [*handles, create_median_handle("black")])
    return figure


def _draw_trajectories(axes: Axes, curves: pd.DataFrame, colour: str) -> None:
    """Draw each trial's ACT, and the median and interquartile range. `curves` has the shape (trials, times)."""
    lines = [np.c_[TRAJECTORY_TIMES_S, curve] for curve in curves.to_numpy()]
    axes.add_collection(LineCollection(lines, color=GREY, linewidth=0.35, alpha=min(0.5, 4 / len(curves))))
    has_enough_trials = curves.count() >= MIN_TRIAL_FRACTION * len(curves)
    low, median, high = np.where(has_enough_trials, curves.quantile([0.25, 0.5, 0.75]), np.nan)
    axes.fill_between(TRAJECTORY_TIMES_S, low, high, color=colour, alpha=0.25, linewidth=0)
    axes.plot(TRAJECTORY_TIMES_S, median, color=colour, linewidth=1.4)


def _resample_act(frames: pd.DataFrame, tor_onset_s: float) -> np.ndarray:
    """The times of `frames` count from the request's first stage, which is `tor_onset_s` before the TOR."""
    times_s = frames["simulated_s"] - tor_onset_s
    act_s = np.minimum(frames["act"].to_numpy(), ACT_CAP_S)
    return np.asarray(np.interp(TRAJECTORY_TIMES_S, times_s, act_s, left=np.nan, right=np.nan))
