"""The style that all figures share. The colours are Okabe and Ito's, which colour-blind readers can distinguish."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.transforms import ScaledTranslation

from takeover.analysis.figures.fonts import list_font_families

BLUE = "#0072B2"
ORANGE = "#E69F00"
GREEN = "#009E73"
VERMILION = "#D55E00"
PURPLE = "#CC79A7"
SKY_BLUE = "#56B4E9"
GREY = "#777777"
HAZARD_COLOURS = {"vehicle": BLUE, "pedestrian": VERMILION, "obstacle": GREEN, "steering": PURPLE, "handover": ORANGE}
OTHER_HAZARD_TYPE = "other"
SERIES_COLOURS = (BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY_BLUE, GREY)

FONT_SIZE_PT = 8
PAGE_WIDTH_IN = 7.2
AXES_LEGEND_OFFSET_IN = 0.4  # the height of the tick labels and the axis label
SYNTHETIC_NOTE = "Synthetic data from virtual participants: says nothing about people"
# Keyword arguments of Matplotlib's plotting methods.
REFERENCE_LINE_STYLE: dict[str, Any] = {"color": "black", "linewidth": 0.6, "linestyle": ":"}
ESTIMATE_STYLE: dict[str, Any] = {"fmt": "o", "color": BLUE, "markersize": 4, "capsize": 2.5}
DOT_STYLE: dict[str, Any] = {"marker": ".", "linestyle": "", "alpha": 0.6, "markeredgewidth": 0}


@contextmanager
def use_journal_style() -> Iterator[None]:
    """Set Matplotlib's rcParams for creating and saving figures, and restore them on exit."""
    with matplotlib.rc_context(
        {
            "font.family": list(list_font_families()),
            "font.size": FONT_SIZE_PT,
            "axes.titlesize": FONT_SIZE_PT,
            "axes.titley": 1.0,  # Without it, each drawing measures the axes to position the title.
            "axes.spines.top": False,
            "axes.spines.right": False,
            "axes.linewidth": 0.6,
            "legend.frameon": False,
            "svg.hashsalt": "takeover",  # makes the element ids reproducible
            "pdf.fonttype": 42,  # TrueType
            "text.parse_math": False,  # A name may contain $.
        }
    ):
        yield


def create_figure(height_in: float, is_synthetic: bool) -> Figure:
    """Return a figure of the page's width. If `is_synthetic`, it is labelled as such."""
    figure = Figure(figsize=(PAGE_WIDTH_IN, height_in), layout="constrained")
    if is_synthetic:
        figure.suptitle(SYNTHETIC_NOTE, x=0.99, ha="right", color=GREY, fontsize=7, style="italic")
    return figure


def get_hazard_colour(hazard_type: str) -> str:
    return HAZARD_COLOURS.get(hazard_type, GREY)


def add_figure_legend(figure: Figure, handles: Sequence[Line2D]) -> None:
    """Add a legend in one row under the panels, where no data can cross it."""
    figure.legend(handles=handles, loc="outside lower center", ncols=len(handles))


def add_legend_below(axes: Axes, title: str | None = None, column_count: int = 1) -> None:
    """Add the legend of `axes` under its x label, where no data can cross it."""
    offset = ScaledTranslation(0, -AXES_LEGEND_OFFSET_IN, axes.figure.dpi_scale_trans)
    axes.legend(
        title=title,
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        bbox_transform=axes.transAxes + offset,
        ncols=column_count,
        fontsize=7,
        title_fontsize=7,
        borderaxespad=0,
        labelspacing=0.2,
        columnspacing=1,
    )


def create_hazard_handles(hazard_types: Iterable[str], **style: Any) -> list[Line2D]:
    """Return a legend entry for each colour that `get_hazard_colour` gives `hazard_types`."""
    names = {name if name in HAZARD_COLOURS else OTHER_HAZARD_TYPE for name in hazard_types}
    return [
        Line2D([], [], color=get_hazard_colour(name), label=f"{name.capitalize()} hazard", **style)
        for name in (*HAZARD_COLOURS, OTHER_HAZARD_TYPE)
        if name in names
    ]


def create_median_handle(colour: str) -> Line2D:
    return Line2D([], [], color=colour, marker="|", markersize=9, markeredgewidth=1.4, linestyle="", label="Median")


def compute_jitter(count: int, half_width: float) -> np.ndarray:
    """Return `count` evenly spaced offsets within ±`half_width`, which separate the dots of a strip plot."""
    return np.linspace(-half_width, half_width, count + 2)[1:-1]
