"""Correlations within participants, and between their survey answers and takeover alignment."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from takeover.analysis.figures.style import (
    BLUE,
    DOT_STYLE,
    ESTIMATE_STYLE,
    REFERENCE_LINE_STYLE,
    VERMILION,
    add_figure_legend,
    compute_jitter,
    create_figure,
    create_median_handle,
)
from takeover.analysis.report.formatting import format_title
from takeover.analysis.report.measures import ReportedMeasure

# In units of the distance between two rows.
DOT_HALF_HEIGHT = 0.22
MEDIAN_HALF_HEIGHT = 0.36


def plot_participant_correlations(
    correlations: Mapping[tuple[str, ReportedMeasure], pd.Series], is_synthetic: bool
) -> Figure:
    """Plot each participant's rho and the median, with a row per predictor and a panel per measure."""
    predictors = list(dict.fromkeys(predictor for predictor, _ in correlations))
    measures = list(dict.fromkeys(measure for _, measure in correlations))
    figure = create_figure(1.2 + 0.24 * len(predictors), is_synthetic)
    panels = dict(zip(measures, figure.subplots(1, len(measures), sharey=True, squeeze=False)[0], strict=True))
    for (predictor, measure), coefficients in correlations.items():
        axes = panels[measure]
        row = predictors.index(predictor)
        positions = row + compute_jitter(len(coefficients), DOT_HALF_HEIGHT)
        axes.plot(coefficients, positions, color=BLUE, markersize=5, **DOT_STYLE)
        axes.vlines(coefficients.median(), row - MEDIAN_HALF_HEIGHT, row + MEDIAN_HALF_HEIGHT, VERMILION, linewidth=1.6)
    for measure, axes in panels.items():
        _format_axes(axes, predictors, f"Spearman's ρ with {measure.reporting.title}")
    participant_handle = Line2D([], [], color=BLUE, markersize=5, label="One participant", **DOT_STYLE)
    add_figure_legend(figure, [participant_handle, create_median_handle(VERMILION)])
    return figure


def plot_trait_correlations(correlations: pd.DataFrame, is_synthetic: bool) -> Figure:
    """Plot each row of `correlations`, which has the column `variable` and the fields of `Correlation`."""
    figure = create_figure(0.9 + 0.22 * len(correlations), is_synthetic)
    axes = figure.subplots()
    r = correlations["r"]
    errors = [r - correlations["ci_low"], correlations["ci_high"] - r]
    axes.errorbar(r, range(len(correlations)), xerr=errors, **ESTIMATE_STYLE)
    row_labels = [f"{format_title(row.variable)} (n = {row.df + 2:.0f})" for row in correlations.itertuples()]
    _format_axes(axes, row_labels, "Spearman's ρ with takeover alignment")
    return figure


def _format_axes(axes: Axes, row_labels: list[str], x_label: str) -> None:
    axes.axvline(0, **REFERENCE_LINE_STYLE)
    axes.set_yticks(range(len(row_labels)), row_labels)
    axes.set(xlim=(-1.05, 1.05), xticks=np.linspace(-1, 1, 5), ylim=(len(row_labels) - 0.4, -0.6), xlabel=x_label)
