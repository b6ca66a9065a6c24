"""Collects the report's page as a list of blocks, and writes each table and figure to files as it is added."""

import base64
import codecs
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, NamedTuple

import pandas as pd
from matplotlib.figure import Figure

from takeover.analysis.figures.saving import save_figure
from takeover.analysis.report.latex import format_latex_table
from takeover.common.atomic_files import write_atomically
from takeover.study.table_writer import write_table

TABLE_DIRECTORY = "tables"
PRINTED_DIRECTORY = "printed"  # within TABLE_DIRECTORY
FIGURE_DIRECTORY = "figures"
TAKEOVER_DIRECTORY = "takeovers"


@dataclass(frozen=True)
class Block:
    """A paragraph. A subclass's `kind` selects its markup in report.html.j2."""

    kind: ClassVar[str] = "paragraph"
    text: str


class HeadingBlock(Block):
    kind = "heading"


class WarningBlock(Block):
    kind = "warning"


@dataclass(frozen=True)
class TableBlock(Block):
    kind = "table"
    name: str
    header: list[str]
    rows: list[list[object]]
    text_column_count: int
    has_data_file: bool


@dataclass(frozen=True)
class FigureBlock(Block):
    kind = "figure"
    name: str
    svg_base64: str


class TakeoverPage(NamedTuple):
    file_name: str
    label: str
    svg: str


@dataclass(frozen=True)
class TakeoverPagesBlock(Block):
    kind = "takeover_pages"
    pages: list[TakeoverPage]


@dataclass
class ReportBuilder:
    directory: Path
    is_synthetic: bool
    blocks: list[Block] = field(default_factory=list)

    def add_heading(self, text: str) -> None:
        self.blocks.append(HeadingBlock(text))

    def add_paragraph(self, text: str) -> None:
        """Add a paragraph, unless `text` is empty."""
        if text:
            self.blocks.append(Block(text))

    def add_warning(self, text: str) -> None:
        """Add a highlighted paragraph, unless `text` is empty."""
        if text:
            self.blocks.append(WarningBlock(text))

    def add_table(
        self,
        name: str,
        table: pd.DataFrame,
        caption: str,
        *,
        data_table: pd.DataFrame | None = None,
        text_column_count: int = 1,
    ) -> None:
        """Add a table, unless it is empty, and write its cells to tables/printed/NAME.csv and tables/NAME.tex.

        Args:
            name: The stem of the files.
            table: The cells as they are printed.
            caption: The text above the table.
            data_table: The unrounded values of `table`, for tables/NAME.csv. Without it, that file has the cells.
            text_column_count: The number of leading columns that are aligned left.
        """
        if table.empty:
            return
        caption = self._mark_synthetic(caption)
        csv_path = self.directory / TABLE_DIRECTORY / f"{name}.csv"
        self._write_csv(table, csv_path.parent / PRINTED_DIRECTORY / csv_path.name)
        self.write_data_file(name, table if data_table is None else data_table)
        with write_atomically(csv_path.with_suffix(".tex")) as path:
            path.write_text(format_latex_table(table, caption, name, text_column_count), encoding="utf-8")
        rows = table.to_numpy().tolist()
        self.blocks.append(
            TableBlock(caption, name, list(table.columns), rows, text_column_count, data_table is not None)
        )

    def write_data_file(self, name: str, table: pd.DataFrame) -> None:
        """Write tables/NAME.csv."""
        self._write_csv(table, self.directory / TABLE_DIRECTORY / f"{name}.csv")

    def add_figure(self, name: str, figure: Figure, caption: str) -> None:
        """Add a figure, and write it to figures/NAME.svg and figures/NAME.pdf."""
        svg_path = self.directory / FIGURE_DIRECTORY / f"{name}.svg"
        coverage = save_figure(figure, svg_path)
        svg_base64 = base64.b64encode(svg_path.read_bytes()).decode()
        self.blocks.append(FigureBlock(self._mark_synthetic(caption), name, svg_base64))
        if coverage.missing_characters:
            self.add_warning(
                f"The figure above has no glyphs for these characters: {coverage.missing_characters}. For Korean, "
                "Chinese or Japanese, install Noto Sans CJK and write the report again."
            )

    def add_takeover_pages(self, pages: list[TakeoverPage], text: str) -> None:
        """Add a viewer that shows one of `pages` at a time, and write each to takeovers/."""
        directory = self.directory / TAKEOVER_DIRECTORY
        directory.mkdir(parents=True, exist_ok=True)
        for page in pages:
            (directory / page.file_name).write_text(page.svg, encoding="utf-8")
        self.blocks.append(TakeoverPagesBlock(text, pages))

    def _write_csv(self, table: pd.DataFrame, path: Path) -> None:
        write_table(table.assign(synthetic=self.is_synthetic), path)
        path.write_bytes(codecs.BOM_UTF8 + path.read_bytes())  # Excel detects UTF-8 only by this mark.

    def _mark_synthetic(self, caption: str) -> str:
        return f"Synthetic. {caption}" if self.is_synthetic else caption
