"""The estimated marginal means of each outcome, by factor."""

import textwrap
from collections.abc import Container, Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from takeover.analysis.figures.style import (
    BLUE,
    DOT_STYLE,
    ESTIMATE_STYLE,
    GREY,
    add_figure_legend,
    compute_jitter,
    create_figure,
)
from takeover.analysis.report.formatting import format_level, format_title
from takeover.analysis.report.measures import ReportedMeasure
from takeover.analysis.statistics.hypothesis_tests import MixedModelAnalysis

# Horizontal positions, in units of the distance between two levels.
DOT_OFFSET = -0.12
DOT_HALF_WIDTH = 0.14
ESTIMATE_OFFSET = 0.16
MAX_TICK_INTERVALS = 5
RATING_AXIS_MARGIN = 0.3  # in points of the scale
FRACTION_AXIS_MARGIN = 0.05
MIN_FRACTION_AXIS_LIMIT = 0.2
MAX_LABEL_LENGTH = 24  # in characters, which fit a panel's height


def plot_marginal_means(
    analyses: Mapping[tuple[ReportedMeasure, str], MixedModelAnalysis],
    tested_panels: Container[tuple[ReportedMeasure, str]],
    is_synthetic: bool,
) -> Figure:
    """Plot a panel for each (measure, factor) in `analyses`, with a row per measure and a column per factor.

    Those in `tested_panels` also show the marginal means.
    """
    measures = list(dict.fromkeys(measure for measure, _ in analyses))
    level_counts: dict[str, int] = {}
    for (_, factor), analysis in analyses.items():
        level_counts[factor] = max(analysis.table[factor].nunique(), level_counts.get(factor, 0))
    figure = create_figure(0.8 + 1.8 * len(measures), is_synthetic)
    panels = figure.subplots(
        len(measures), len(level_counts), sharey="row", squeeze=False, width_ratios=list(level_counts.values())
    )
    for row, measure in zip(panels, measures, strict=True):
        for axes, factor in zip(row, level_counts, strict=True):
            if (measure, factor) in analyses:
                _draw_means(axes, analyses[measure, factor], factor, measure, (measure, factor) in tested_panels)
            else:
                axes.set_xticks([])
        format_outcome_axis(row[0], measure)
    for axes, factor in zip(panels[-1], level_counts, strict=True):
        axes.set_xlabel(format_title(factor))
    figure.align_xlabels()
    handles = [Line2D([], [], color=GREY, markersize=5, label="One participant's mean", **DOT_STYLE)]
    if any(axes.containers for axes in panels.ravel()):
        handles.append(Line2D([], [], color=BLUE, marker="o", markersize=4, label="Estimated mean and 95% interval"))
    add_figure_legend(figure, handles)
    return figure


def _draw_means(
    axes: Axes, analysis: MixedModelAnalysis, factor: str, measure: ReportedMeasure, is_tested: bool
) -> None:
    """Draw each participant's mean, and the marginal means if `is_tested`."""
    tick_labels = []
    for index, (level, rows) in enumerate(analysis.table.groupby(factor)):
        participant_means = rows.groupby("participant")[analysis.outcome].mean().to_numpy()
        if not measure.is_binary:
            participant_means = measure.convert_estimates(participant_means)
        positions = index + DOT_OFFSET + compute_jitter(len(participant_means), DOT_HALF_WIDTH)
        axes.plot(positions, participant_means, color=GREY, markersize=3.5, **DOT_STYLE)
        tick_labels.append(f"{format_tick_label(level, factor)}\nn = {len(rows)}")
    if is_tested:
        means = analysis.estimate_marginal_means(factor).dropna(subset="ci_low")
        mean, low, high = measure.convert_estimates(means[["estimate", "ci_low", "ci_high"]].to_numpy().T)
        axes.errorbar(means.index + ESTIMATE_OFFSET, mean, [mean - low, high - mean], **ESTIMATE_STYLE)
    axes.set_xticks(range(len(tick_labels)), tick_labels)
    axes.set_xlim(-0.5, len(tick_labels) - 0.5)


def format_tick_label(level: object, factor: str) -> str:
    """Return the level with a word per line."""
    return "\n".join(format_level(level, factor).split())


def format_outcome_axis(axes: Axes, measure: ReportedMeasure) -> None:
    if measure.reporting.rating_range is None:
        axes.set_ylabel(textwrap.fill(measure.label, MAX_LABEL_LENGTH))
        if measure.is_binary:
            top = min(max(axes.get_ylim()[1], MIN_FRACTION_AXIS_LIMIT), 1.0)
            axes.set_ylim(-FRACTION_AXIS_MARGIN * top, (1 + FRACTION_AXIS_MARGIN) * top)
        axes.locator_params(axis="y", nbins=MAX_TICK_INTERVALS)
        return
    low, high = measure.reporting.rating_range
    axes.set_ylabel(f"{measure.reporting.title} ({low} to {high})")
    axes.set_yticks(np.linspace(low, high, 5))
    axes.set_ylim(low - RATING_AXIS_MARGIN, high + RATING_AXIS_MARGIN)
