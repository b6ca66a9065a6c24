"""Reads the columns of a table of pairs in SI units."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa

from takeover.common.errors import TakeoverError
from takeover.study.table_reader import Table, is_units_row
from takeover.study.units import convert_values, find_unit, parse_unit_cell

if TYPE_CHECKING:
    import pandas as pd

DATAFRAME_NAME = "The pairs"
REQUIRED_COLUMNS = tuple(
    f"{name}_{suffix}" for suffix in "ij" for name in ("x", "y", "vx", "vy", "hx", "hy", "length", "width")
)
OPTIONAL_COLUMNS = ("acc_i", "acc_j", "yaw_rate_i", "yaw_rate_j", "time_since_takeover")
# The telemetry channel of each column, by its name without the suffix _i or _j.
PAIR_CHANNELS = {
    "x": "x_m",
    "y": "y_m",
    "vx": "vx_mps",
    "vy": "vy_mps",
    "length": "length_m",
    "width": "width_m",
    "acc": "accel_mps2",
    "yaw_rate": "yaw_rate_radps",
}
# A wrong unit affects the whole column, whereas a tracker's spikes affect few rows.
MAX_IMPLAUSIBLE_FRACTION = 0.25
PLAUSIBILITY_SAMPLE_COUNT = 1000


class Quantity(NamedTuple):
    unit: str
    max_magnitude: float = np.inf  # the plausible limit for a road user, in `unit`
    likely_unit: str = ""  # of values above max_magnitude


QUANTITIES = {
    **dict.fromkeys(("x", "y", "z"), Quantity("m")),
    **dict.fromkeys(("vx", "vy"), Quantity("m/s", 100, "km/h")),
    "length": Quantity("m", 300, "cm"),
    "width": Quantity("m", 100, "cm"),
    "acc": Quantity("m/s2", 100, "cm/s2"),
    "yaw_rate": Quantity("rad/s", 7, "deg/s"),
    "time_since_takeover": Quantity("s"),
}


def read_pair_columns(
    table: Table, names: tuple[str, ...] = (*REQUIRED_COLUMNS, *OPTIONAL_COLUMNS)
) -> dict[str, np.ndarray]:
    """Return those of `names` that `table` has, in SI units. An unknown or implausible unit is a TakeoverError."""
    return _convert_columns(table, names, table.get_numbers)


def read_dataframe_columns(pairs: pd.DataFrame) -> dict[str, np.ndarray]:
    """Return the columns of `pairs` in SI units. A second column level or the first row may state units."""
    headers = [str(label) for label in pairs.columns.get_level_values(0)]
    unit_cells: list[str] = []
    if pairs.columns.nlevels > 1:
        # pandas names an empty header cell "Unnamed: ...".
        unit_cells = [str(label).partition("Unnamed:")[0] for label in pairs.columns.get_level_values(1)]
    elif len(pairs) > 1 and any(dtype.kind == "O" for dtype in pairs.dtypes):
        first_row, second_row = pairs.head(2).astype("string").fillna("").to_numpy().tolist()
        if is_units_row(first_row, second_row):
            unit_cells = first_row
            pairs = pairs.astype(object)
            pairs.iloc[0] = np.nan
    cells = pa.Table.from_arrays([pa.nulls(0)] * len(headers), headers)
    header = Table(Path(DATAFRAME_NAME), cells, units=tuple(map(parse_unit_cell, unit_cells)))
    if missing := [name for name in REQUIRED_COLUMNS if name not in header]:
        raise TakeoverError(
            f"{DATAFRAME_NAME} have no column named {', '.join(missing)}. They need {', '.join(REQUIRED_COLUMNS)}."
        )

    def read_numbers(name: str) -> np.ndarray:
        try:
            return np.asarray(pairs[pairs.columns[header.find_column(name)]].to_numpy(float, na_value=np.nan))
        except (TypeError, ValueError) as error:
            raise TakeoverError(f"{DATAFRAME_NAME}, column {name}: {error}. Give numbers only.") from None

    return _convert_columns(header, (*REQUIRED_COLUMNS, *OPTIONAL_COLUMNS), read_numbers)


def _convert_columns(
    table: Table, names: tuple[str, ...], read_numbers: Callable[[str], np.ndarray]
) -> dict[str, np.ndarray]:
    columns = {name: read_numbers(name) for name in names if name in table}
    for name, values in columns.items():
        if quantity := QUANTITIES.get(name.removesuffix("_i").removesuffix("_j")):
            location = f"{table.path}, column {name}"
            columns[name] = convert_values(values, table.get_unit(name), quantity.unit, location)
            _check_magnitude(columns[name], quantity, name, location)
    for suffix in "ij":
        _check_heading_units(table, f"hx_{suffix}", f"hy_{suffix}")
    return columns


def _check_magnitude(values: np.ndarray, quantity: Quantity, name: str, location: str) -> None:
    magnitudes = np.abs(values[:: 1 + len(values) // PLAUSIBILITY_SAMPLE_COUNT])
    magnitudes = magnitudes[np.isfinite(magnitudes)]
    implausible = magnitudes[magnitudes > quantity.max_magnitude]
    if len(implausible) > MAX_IMPLAUSIBLE_FRACTION * np.count_nonzero(magnitudes):
        raise TakeoverError(
            f"{location}: {implausible.max():g} {quantity.unit} is implausible; the limit is "
            f"{quantity.max_magnitude:g}. State the unit in the header, as in '{name} [{quantity.likely_unit}]'."
        )


def _check_heading_units(table: Table, x_name: str, y_name: str) -> None:
    """Require that the components of a heading vector, which may have any length, share a unit that is not an angle."""
    x_unit = find_unit(table.get_unit(x_name) or "")
    y_unit = find_unit(table.get_unit(y_name) or "")
    if x_unit != y_unit or (x_unit and x_unit.si_unit == "rad"):
        raise TakeoverError(
            f"{table.path}, columns {x_name} and {y_name}: the units are {table.get_unit(x_name)!r} and "
            f"{table.get_unit(y_name)!r}. Give the cosine and sine of the heading, which have no unit."
        )
