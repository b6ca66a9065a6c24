"""Distance, anticipated collision time (ACT) and time to collision (TTC) for pairs of road users."""

import math
import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
from numba import njit

from takeover.common.errors import TakeoverError
from takeover.common.progress import track_progress
from takeover.labeling.measures.pair_columns import (
    DATAFRAME_NAME,
    OPTIONAL_COLUMNS,
    REQUIRED_COLUMNS,
    read_dataframe_columns,
    read_pair_columns,
)
from takeover.simulation.geometry import Box, compute_approach, compute_time_to_contact
from takeover.study.table_reader import Table, read_table_chunks
from takeover.study.table_writer import write_table_chunks

if TYPE_CHECKING:
    import pandas as pd

PAIR_MEASURES = ("distance", "act", "act_must", "ttc")
ACT_CAP_S = 10.0  # for models and plots; tables keep infinity
MIN_CLOSING_SPEED_MPS = 1e-12  # A lower speed is rounding error.
INVALID_DISTANCE_M = -1.0
BLOCK_ROW_COUNT = 256
ROWS_PER_THREAD = 100_000


def act(pairs: pd.DataFrame) -> pd.DataFrame:
    """Compute the surrogate safety measures for each row of `pairs`.

    Args:
        pairs: The columns x, y, vx, vy, hx, hy, length and width, and optionally acc and yaw_rate, each with the
            suffixes _i and _j, and optionally time_since_takeover. Units are SI and radians, unless a header such as
            `vx_i [km/h]` or a units row states another.

    Returns:
        `distance` in m, and `act`, `act_must` and `ttc` in s, with the index of `pairs`. A row with a missing value
        gives NaN.
    """
    import pandas as pd  # This import would be a third of the time of `takeover act` for a small file.

    results = compute_pair_measures(read_dataframe_columns(pairs), DATAFRAME_NAME)
    return pd.DataFrame(results.T, pairs.index, list(PAIR_MEASURES), copy=False)


def act_file(source: str | Path, output: str | Path) -> int:
    """Copy the table of pairs at `source` to `output`, with the four columns of `act` added. Return the row count."""
    if Path(output).exists() and Path(source).exists() and Path(output).samefile(source):
        raise TakeoverError(f"{output} is the input. Give the result another name.")
    parts = track_progress(read_table_chunks(source, REQUIRED_COLUMNS), "Measuring")
    return write_table_chunks(map(_append_pair_measures, parts), Path(output))


def compute_pair_measures(columns: dict[str, np.ndarray], source: str, row_offset: int = 0) -> np.ndarray:
    """Return PAIR_MEASURES, shape (4, rows), for `columns` in SI units. A missing optional column is 0.

    The error for an invalid box names `source` and the row, of which `row_offset` precede `columns`.
    """
    row_count = len(columns["x_i"])
    zeros = np.zeros(row_count)
    arrays = [np.ascontiguousarray(columns.get(name, zeros)).view() for name in (*REQUIRED_COLUMNS, *OPTIONAL_COLUMNS)]
    for array in arrays:
        array.flags.writeable = False  # so that Numba compiles one signature for every source
    results = np.empty((len(PAIR_MEASURES), row_count))
    fill_rows = partial(_fill_pair_measures, tuple(arrays), results)
    if (thread_count := min(row_count // ROWS_PER_THREAD, os.process_cpu_count() or 1)) > 1:
        bounds = np.linspace(0, row_count, thread_count + 1, dtype=int).tolist()
        with ThreadPoolExecutor(thread_count) as pool:
            list(pool.map(fill_rows, bounds, bounds[1:]))
    else:
        with np.errstate(all="ignore"):  # for when Numba is disabled
            fill_rows(0, row_count)
    if len(invalid_rows := np.flatnonzero(results[0] == INVALID_DISTANCE_M)):
        raise TakeoverError(
            f"{source}, data row {row_offset + invalid_rows[0] + 1}: a length or width is negative, or a heading "
            "(hx, hy) is (0, 0). Give a standing road user the direction in which it points."
        )
    return results


def _append_pair_measures(table: Table) -> pa.Table:
    columns = read_pair_columns(table)
    cells = table.cells.rename_columns(table.get_unit_headers())  # The result has no units row.
    if table.separator != ",":  # Convert decimal commas, so that they are not mixed with decimal points.
        for name in columns:
            index = table.find_column(name)
            numbers = pa.array(table.get_numbers(name), from_pandas=True)
            cells = cells.set_column(index, cells.column_names[index], numbers)
    cells = cells.select([index for index, name in enumerate(table.names) if name not in PAIR_MEASURES])
    results = compute_pair_measures(columns, str(table.path), table.rows_before)
    for name, values in zip(PAIR_MEASURES, results, strict=True):
        cells = cells.append_column(name, pa.array(values, from_pandas=True))
    return cells


@njit(cache=True, nogil=True, error_model="numpy")
def _fill_pair_measures(columns: tuple[np.ndarray, ...], results: np.ndarray, start: int, stop: int) -> None:
    """Write PAIR_MEASURES of the rows from `start` to `stop` into `results`."""
    block = np.zeros((len(columns) + len(results)) * BLOCK_ROW_COUNT)
    for first in range(start, stop, BLOCK_ROW_COUNT):
        row_count = min(BLOCK_ROW_COUNT, stop - first)
        for index in range(len(columns)):
            _copy_values(columns[index][first:], block[index * BLOCK_ROW_COUNT :], row_count)
        _measure_block(block)
        for index in range(len(results)):
            _copy_values(block[(len(columns) + index) * BLOCK_ROW_COUNT :], results[index, first:], row_count)


@njit(cache=True, forceinline=True)
def _copy_values(source: np.ndarray, target: np.ndarray, count: int) -> None:
    for index in range(count):  # Unlike a slice assignment, this needs no check for overlap.
        target[index] = source[index]


@njit(cache=True, forceinline=True, error_model="numpy")
def _read_road_user(block: np.ndarray, row: int, first_column: int) -> tuple[Box, float, float, float]:
    """Return the box, vx, vy and the heading's norm from the eight columns that start at `first_column`."""
    index = first_column * BLOCK_ROW_COUNT + row
    hx, hy = block[index + 4 * BLOCK_ROW_COUNT], block[index + 5 * BLOCK_ROW_COUNT]
    length_m, width_m = block[index + 6 * BLOCK_ROW_COUNT], block[index + 7 * BLOCK_ROW_COUNT]
    norm = math.sqrt(hx * hx + hy * hy)
    box = block[index], block[index + BLOCK_ROW_COUNT], hx / norm, hy / norm, length_m / 2, width_m / 2
    return box, block[index + 2 * BLOCK_ROW_COUNT], block[index + 3 * BLOCK_ROW_COUNT], norm


@njit(cache=True, error_model="numpy")
def _measure_block(block: np.ndarray) -> None:
    """Fill the last four columns of `block`, which holds BLOCK_ROW_COUNT values of one column after another.

    LLVM vectorises the loop, because it has no branch and addresses one array at constant offsets. An invalid box
    gets INVALID_DISTANCE_M.
    """
    for row in range(BLOCK_ROW_COUNT):
        a, vx_i, vy_i, norm_i = _read_road_user(block, row, 0)
        b, vx_j, vy_j, norm_j = _read_road_user(block, row, 8)
        acc_i, acc_j = block[16 * BLOCK_ROW_COUNT + row], block[17 * BLOCK_ROW_COUNT + row]
        yaw_rate_i, yaw_rate_j = block[18 * BLOCK_ROW_COUNT + row], block[19 * BLOCK_ROW_COUNT + row]
        since_takeover_s = block[20 * BLOCK_ROW_COUNT + row]
        vx, vy = vx_j - vx_i, vy_j - vy_i
        ttc = compute_time_to_contact(a, b, vx, vy)
        distance, closing_speed, ux, uy = compute_approach(a, b, (vx_i, vy_i, yaw_rate_i), (vx_j, vy_j, yaw_rate_j))
        # The MUST paper's Eq. 1: ACT = distance / (velocity + acceleration * time + yaw rate * distance).
        # Each term is its component along (ux, uy), the direction between the closest points.
        velocity = closing_speed if (yaw_rate_i == 0) & (yaw_rate_j == 0) else -(vx * ux + vy * uy)
        acceleration = acc_i * (a[2] * ux + a[3] * uy) - acc_j * (b[2] * ux + b[3] * uy)
        speed_gain = acceleration * since_takeover_s if since_takeover_s != 0 else 0.0
        yaw_rate = yaw_rate_i * (a[2] * uy - a[3] * ux) - yaw_rate_j * (b[2] * uy - b[3] * ux)
        must_closing_speed = velocity + speed_gain + yaw_rate * distance
        act_s = math.inf if closing_speed <= MIN_CLOSING_SPEED_MPS else distance / closing_speed
        act_must_s = math.inf if must_closing_speed <= MIN_CLOSING_SPEED_MPS else distance / must_closing_speed

        total = a[0] + a[1] + a[2] + a[4] + a[5] + b[0] + b[1] + b[2] + b[4] + b[5] + vx + vy + norm_i + norm_j
        is_finite = abs(total) < math.inf
        is_apart = is_finite & (ttc != 0) & (distance != 0)
        otherwise = 0.0 if is_finite else math.nan
        is_invalid = (norm_i == 0) | (norm_j == 0) | (a[4] < 0) | (a[5] < 0) | (b[4] < 0) | (b[5] < 0)
        block[21 * BLOCK_ROW_COUNT + row] = INVALID_DISTANCE_M if is_invalid else (distance if is_apart else otherwise)
        block[22 * BLOCK_ROW_COUNT + row] = act_s if is_apart else otherwise
        block[23 * BLOCK_ROW_COUNT + row] = act_must_s if is_apart else otherwise
        block[24 * BLOCK_ROW_COUNT + row] = ttc if is_apart else otherwise
