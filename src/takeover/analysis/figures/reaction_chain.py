"""The times from the TOR to the eyes, the hands and the takeover, for the levels of each factor."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from takeover.analysis.figures.style import DOT_STYLE, SERIES_COLOURS, add_figure_legend, compute_jitter, create_figure

BASE_HEIGHT_IN = 1.1
HEIGHT_PER_LINE_IN = 0.13
GROUP_HEIGHT = 0.75  # of the distance between two groups
AXIS_QUANTILE = 0.99  # Later times are drawn at the axis's end.


def plot_reaction_chain(groups: Mapping[str, pd.DataFrame], origin: str, is_synthetic: bool) -> Figure:
    """Return each step's trials, median and quartiles. `groups` has, by label, a column of times for each step."""
    pooled = pd.concat(groups.values())
    steps = list(pooled.columns)
    limit_s = max(pooled.quantile(AXIS_QUANTILE).max(), *(table.quantile(0.75).max() for table in groups.values()))
    figure = create_figure(BASE_HEIGHT_IN + HEIGHT_PER_LINE_IN * len(groups) * (len(steps) + 1), is_synthetic)
    axes = figure.subplots()
    line_height = GROUP_HEIGHT / len(steps)
    for group_index, table in enumerate(groups.values()):
        if group_index % 2 == 0:
            axes.axhspan(group_index - 0.5, group_index + 0.5, color="black", alpha=0.04, linewidth=0)
        for step_index, (step, colour) in enumerate(zip(steps, SERIES_COLOURS, strict=False)):
            y = group_index + (step_index - (len(steps) - 1) / 2) * line_height
            times_s = table[step].dropna()
            axes.text(
                1.01,
                y,
                f"{len(times_s)} of {len(table)}",
                transform=axes.get_yaxis_transform(),
                color=colour,
                fontsize=6,
                va="center",
            )
            if times_s.empty:
                continue
            jitter = compute_jitter(len(times_s), line_height / 2)
            axes.plot(times_s.clip(upper=limit_s), y + jitter, **DOT_STYLE, color=colour, markersize=3)
            axes.plot(times_s.quantile([0.25, 0.75]), [y, y], color=colour, linewidth=1.6)
            axes.plot(times_s.median(), y, "o", color=colour, markersize=5, markeredgecolor="white", mew=0.6)
    axes.set_yticks(np.arange(len(groups)), list(groups))
    axes.tick_params(axis="y", length=0)
    axes.set(xlabel=f"Time from the {origin} (s)", xlim=(0, 1.02 * limit_s), ylim=(len(groups) - 0.5, -0.5))
    handles = [
        Line2D([], [], color=colour, marker="o", label=step)
        for step, colour in zip(steps, SERIES_COLOURS, strict=False)
    ]
    add_figure_legend(figure, handles)
    return figure
