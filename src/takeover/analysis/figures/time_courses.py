"""Mean time courses around the TOR, with a line per level of a factor."""

from collections.abc import Mapping
from itertools import cycle

import pandas as pd
import scipy
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from takeover.analysis.figures.style import REFERENCE_LINE_STYLE, SERIES_COLOURS, add_figure_legend, create_figure

HEIGHT_IN = 2.6
CONFIDENCE = 0.95
MIN_BAND_PARTICIPANT_COUNT = 3


def plot_time_courses(courses: Mapping[tuple[str, str], pd.DataFrame], origin: str, is_synthetic: bool) -> Figure:
    """Return a panel per entry of `courses`, with the mean over participants and its confidence band.

    Args:
        courses: By title and axis label, a table with a row per (level, participant) and a column per time.
        origin: The name of the event at time 0.
    """
    figure = create_figure(HEIGHT_IN, is_synthetic)
    levels = dict.fromkeys(level for table in courses.values() for level in table.index.unique(0))
    colours = dict(zip(levels, cycle(SERIES_COLOURS), strict=False))
    panels = figure.subplots(1, len(courses), squeeze=False)[0]
    for axes, ((title, label), table) in zip(panels, courses.items(), strict=True):
        for level, rows in table.groupby(level=0):
            means = rows.mean()
            counts = rows.count().where(lambda count: count >= MIN_BAND_PARTICIPANT_COUNT)
            half_widths = rows.sem() * scipy.special.stdtrit(counts - 1, (1 + CONFIDENCE) / 2)
            times_s = table.columns.to_numpy(float)
            axes.fill_between(times_s, means - half_widths, means + half_widths, color=colours[level], alpha=0.15, lw=0)
            axes.plot(times_s, means, color=colours[level], linewidth=1.2)
        axes.axhline(0, **REFERENCE_LINE_STYLE)
        axes.axvline(0, **REFERENCE_LINE_STYLE)
        axes.set(title=title, xlabel=f"Time from the {origin} (s)", ylabel=label)
    add_figure_legend(figure, [Line2D([], [], color=colour, label=level) for level, colour in colours.items()])
    return figure
