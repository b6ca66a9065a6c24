"""The registry of measures, from which the columns of events.csv, their dtypes and the report's tables derive."""

import traceback
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray

from takeover.labeling.attempts import Attempt
from takeover.labeling.measures.builtin import BUILTIN_MEASURES
from takeover.labeling.measures.definition import Computation, Measure, MeasureError
from takeover.study.plugins import Registry, format_script_error, get_active_plugins

MEASURES: Registry[Measure] = Registry(
    "measure", BUILTIN_MEASURES, lambda value: isinstance(value, Measure), lambda measure: measure.name
)


def compute_measures(attempt: Attempt) -> dict[str, Any]:
    """Return the values of the measures that have a `compute`, by name. An empty value may be omitted."""
    names_by_computation: dict[Computation, list[str]] = defaultdict(list)
    for measure in MEASURES.values():
        if measure.compute is not None:
            names_by_computation[measure.compute].append(measure.name)
    values: dict[str, Any] = {}
    for computation, names in names_by_computation.items():
        values |= _map_result_to_names(_run_computation(computation, attempt), names)
    return values


def build_event_table(rows: Sequence[Mapping[str, Any]]) -> pd.DataFrame:
    """Return `rows` as a table with each measure's column and dtype. A key that is not a measure is an error."""
    if undefined_names := {name for row in rows for name in row} - MEASURES.keys():
        raise MeasureError(f"No measure defines the columns {sorted(undefined_names)}. Define a Measure for each.")
    return pd.DataFrame(
        {name: _build_column(measure, [row.get(name) for row in rows]) for name, measure in MEASURES.items()}
    )


def _run_computation(computation: Computation, attempt: Attempt) -> Any:
    """Run `computation`. An exception that passed through a plugin becomes a MeasureError with its file and line."""
    try:
        return attempt.compute_once(computation)
    except Exception as error:
        file_names = {frame.filename for frame in traceback.extract_tb(error.__traceback__)}
        plugin_path = next((path for path in get_active_plugins().paths if str(path) in file_names), None)
        if plugin_path is None:
            raise
        location = f"{attempt.run.participant}, trial {attempt.episode.trial}"
        raise MeasureError(f"A measure failed for {location}. {format_script_error(plugin_path, error)}") from error


def _map_result_to_names(result: Any, names: list[str]) -> Mapping[str, Any]:
    """Return the `result` of the computation that the measures `names` share, by name."""
    if isinstance(result, Mapping):
        if undefined_names := result.keys() - names:
            raise MeasureError(
                f"The `compute` of {names[0]} returned {sorted(undefined_names, key=str)}, but no measure with that "
                "`compute` has such a name. Define a Measure for each key."
            )
        return result
    if len(names) > 1:
        raise MeasureError(
            f"The measures {', '.join(names)} share a `compute` that returned {result!r}. Return a dict by name."
        )
    return {names[0]: result}


def _build_column(measure: Measure, values: list[Any]) -> ExtensionArray:
    column = np.fromiter(values, object)
    if not measure.nullable and pd.isna(column).any():
        raise MeasureError(f"The measure {measure.name} has an empty value. Define it with nullable=True.")
    try:
        return pd.array(column, measure.pandas_dtype)
    except (TypeError, ValueError) as error:
        raise MeasureError(
            f"The measure {measure.name} has a value that is not of dtype {measure.dtype.__name__} ({error}). "
            "Return a single value of that type, or None."
        ) from None
