"""Times the commands, functions and pages at a small size, a typical one and ten times that, with peak memory.

The real-time parts have separate benchmarks.
"""

import argparse
import os
import re
import sys
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.scaling import file_rows, fixed_rows, model_rows, page_rows, session_rows, study_rows
from benchmarks.scaling.workspace import TYPICAL_PARTICIPANT_COUNT, Workspace

DEFAULT_SIZES = [3, TYPICAL_PARTICIPANT_COUNT, 10 * TYPICAL_PARTICIPANT_COUNT]
SCALED_ROWS = file_rows.ROWS | session_rows.ROWS | study_rows.ROWS | model_rows.ROWS | page_rows.ROWS


def parse_arguments() -> argparse.Namespace:
    names = [*fixed_rows.ROWS, *SCALED_ROWS]
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"Rows: {'; '.join(names)}.")
    parser.add_argument("--rows", type=re.compile, default="", help="a regular expression that selects rows by name")
    parser.add_argument("--sizes", type=int, nargs="*", default=DEFAULT_SIZES, help="the numbers of participants")
    parser.add_argument("--cohort", type=Path, help="a simulated study of the default design, to copy")
    parser.add_argument("--directory", type=Path, help="keeps the inputs, so that the next run uses its studies again")
    arguments = parser.parse_args()
    if not any(map(arguments.rows.search, names)):
        parser.error(f"--rows {arguments.rows.pattern!r} matches no row. --help lists them.")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    os.environ["BROWSER"] = "true"  # No command may open the user's browser.
    columns = [("once", 1, fixed_rows.ROWS), *((str(size), size, SCALED_ROWS) for size in arguments.sizes)]
    cells = {}
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = (arguments.directory or Path(temporary_directory)).absolute()
        for column, participant_count, rows in columns:
            workspace = Workspace(directory / column, participant_count, arguments.cohort or directory / "cohort")
            workspace.directory.mkdir(parents=True, exist_ok=True)
            for name in filter(arguments.rows.search, rows):
                cells[name, column] = str(rows[name](workspace))
                print(f"{column}: {name}: {cells[name, column]}", file=sys.stderr, flush=True)
    print(pd.Series(cells).unstack(sort=False).fillna("").to_string())


if __name__ == "__main__":
    main()
