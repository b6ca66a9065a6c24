"""Saves a figure as SVG and as PDF, with one computation of its layout."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
from fontTools import subset
from fontTools.ttLib import TTFont
from matplotlib.figure import Figure

from takeover.analysis.figures.fonts import FontCoverage, compute_font_coverage
from takeover.common.atomic_files import write_atomically

# A PDF positions each glyph itself, so its reader uses none of these. Subsetting them is slow.
SHAPING_TABLES = ("GDEF", "GPOS", "GSUB", "MATH", "kern")


def save_figure(figure: Figure, svg_path: Path) -> FontCoverage:
    """Write `figure` to `svg_path` and to a PDF file beside it, and return how the fonts cover its text."""
    if figure.axes and (layout_engine := figure.get_layout_engine()):
        layout_engine.execute(figure)
    # With any engine, even "none", each `savefig` draws the figure twice. `set_layout_engine(None)` removes it.
    with matplotlib.rc_context({"figure.autolayout": False, "figure.constrained_layout.use": False}):
        figure.set_layout_engine(None)
        with write_atomically(svg_path) as path:
            figure.savefig(path)
        coverage = compute_font_coverage(figure)
        matplotlib.rcParams["pdf.fonttype"] = coverage.pdf_font_type
        with _omit_shaping_tables(), write_atomically(svg_path.with_suffix(".pdf")) as path:
            figure.savefig(path)
    return coverage


@contextmanager
def _omit_shaping_tables() -> Iterator[None]:
    """Wrap the loader of fontTools, since Matplotlib has no setting for the tables that it embeds."""
    load_font = subset.load_font

    def load_reduced_font(*arguments: Any, **keywords: Any) -> TTFont:
        font = load_font(*arguments, **keywords)
        for tag in SHAPING_TABLES:
            if tag in font:
                del font[tag]
        return font

    subset.load_font = load_reduced_font
    try:
        yield
    finally:
        subset.load_font = load_font
