"""Converts an imported table of pairs of road users to the ego and actor streams."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from takeover.common.errors import TakeoverError
from takeover.exchange.importers.events import ImportedTrial
from takeover.experiment.session.telemetry import ACTORS, EGO
from takeover.labeling.measures.pair_columns import OPTIONAL_COLUMNS, PAIR_CHANNELS, REQUIRED_COLUMNS, read_pair_columns
from takeover.labeling.measures.surrogate_safety import compute_pair_measures
from takeover.recording.markers import SpawnMarker
from takeover.recording.streams import Stream, StreamSpec
from takeover.study.table_reader import Table, read_table

MIN_MOVING_SPEED_MPS = 1.0
MAX_SPEED_RATIO = 1.8  # between the stated speed and that of the positions; 1 m/s is 1.9 knots, 2.2 mph and 3.6 km/h


def read_pairs(path: Path, trials: Sequence[ImportedTrial]) -> tuple[list[Stream], list[SpawnMarker]]:
    """Return the ego and actor streams of the table at `path`, and each actor's spawn marker.

    Road user i is the ego. Road user j is the trial's hazard where `target` is "hazard", and otherwise a vehicle.
    """
    table = read_table(path, ("time_s", "target", *REQUIRED_COLUMNS))
    times_s = table.get_numbers("time_s")
    targets = table.get_texts("target")
    _validate_row_keys(table, times_s, targets)
    columns = read_pair_columns(table, (*REQUIRED_COLUMNS, *OPTIONAL_COLUMNS, "z_i", "z_j"))
    compute_pair_measures(columns, str(table.path))  # Rejects an invalid box while its row can still be named.
    _, ego_rows = np.unique(times_s, return_index=True)
    _validate_speed_unit(table, times_s[ego_rows], {name: values[ego_rows] for name, values in columns.items()})

    trial_indices = np.maximum(np.searchsorted([trial.start_s for trial in trials], times_s, "right") - 1, 0)
    actor_keys = list(zip(trial_indices.tolist(), targets, strict=True))
    actor_ids = {key: actor_id for actor_id, key in enumerate(dict.fromkeys(actor_keys), 1)}
    actor_channels = _extract_channels(columns, "j") | {"actor": np.array([actor_ids[key] for key in actor_keys])}
    streams = [
        _create_stream(EGO, times_s, _extract_channels(columns, "i"), ego_rows),
        _create_stream(ACTORS, times_s, actor_channels, np.argsort(times_s, kind="stable")),
    ]
    spawns = [
        SpawnMarker(
            time_s=trials[0].start_s,
            actor=actor_id,
            kind="car",
            role="target" if target.lower() == "hazard" else "traffic",
            scenario=trials[trial_index].trial.scenario,
        )
        for (trial_index, target), actor_id in actor_ids.items()
    ]
    return streams, spawns


def _validate_row_keys(table: Table, times_s: np.ndarray, targets: list[str]) -> None:
    if not len(times_s):
        raise TakeoverError(f"{table.path} has no rows. Give a row for each time and road user, or omit --pairs.")
    if not np.isfinite(times_s).all():
        row_number = np.argmin(np.isfinite(times_s)) + 1
        raise TakeoverError(f"{table.path}, data row {row_number}: time_s is empty. Fill it in.")
    if "" in targets:
        raise TakeoverError(f"{table.path}, data row {targets.index('') + 1}: target is empty. Name the road user.")


def _validate_speed_unit(table: Table, times_s: np.ndarray, columns: dict[str, np.ndarray]) -> None:
    """Raise a TakeoverError if the ego's speed contradicts its positions. `times_s` increases strictly."""
    stated_mps = np.hypot(columns["vx_i"], columns["vy_i"])[1:]
    steps_m = np.hypot(np.diff(columns["x_i"]), np.diff(columns["y_i"]))
    is_moving = (stated_mps > MIN_MOVING_SPEED_MPS) & np.isfinite(steps_m)
    # Positions that are updated more slowly than the rows repeat, and in the ego's own frame they never change.
    if not is_moving.any() or np.median(steps_m[is_moving]) == 0:
        return
    stated_median_mps = np.median(stated_mps[is_moving])
    derived_median_mps = np.median((steps_m / np.diff(times_s))[is_moving])
    if not 1 / MAX_SPEED_RATIO < stated_median_mps / derived_median_mps < MAX_SPEED_RATIO:
        raise TakeoverError(
            f"{table.path}, columns vx_i and vy_i: the median speed is {stated_median_mps:.3g} m/s, but x_i, y_i and "
            f"time_s give {derived_median_mps:.3g} m/s. State each unit in its header, as in 'vx_i [km/h]' or time_ms."
        )


def _extract_channels(columns: dict[str, np.ndarray], suffix: str) -> dict[str, np.ndarray]:
    """Return the telemetry channels of road user `suffix`. A missing optional column is 0."""
    zeros = np.zeros(len(columns["x_i"]))
    channels = {
        channel: columns.get(f"{name}_{suffix}", zeros) for name, channel in (PAIR_CHANNELS | {"z": "z_m"}).items()
    }
    return channels | {"heading_rad": np.arctan2(columns[f"hy_{suffix}"], columns[f"hx_{suffix}"])}


def _create_stream(spec: StreamSpec, times_s: np.ndarray, channels: dict[str, np.ndarray], rows: np.ndarray) -> Stream:
    """Return a stream of `rows`, with NaN in each channel of `spec` that `channels` lacks."""
    empty_channel = np.full(len(times_s), np.nan)
    values = np.column_stack([channels.get(name, empty_channel) for name in spec.channels])
    return Stream(spec, times_s[rows], values[rows])
