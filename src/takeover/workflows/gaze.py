"""Gaze events for any table or device's file."""

import logging
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from takeover.common.errors import TakeoverError
from takeover.common.progress import show_elapsed_time
from takeover.recording import eye_signals
from takeover.recording.eye_channels import POSITION_ROLES
from takeover.recording.readers.gaze_table import GazeColumns, read_gaze_recordings
from takeover.recording.role_options import GazeOptions
from takeover.recording.streams import Stream
from takeover.signals.gaze_events import EVENT_KINDS, RATE_RANGE_HZ, classify_gaze_samples, find_run_bounds
from takeover.signals.gaze_geometry import ScreenGeometry, compute_separation_deg
from takeover.signals.gaze_sampling import interpolate_short_gaps, space_evenly
from takeover.signals.sample_clock import reconstruct_sample_clock
from takeover.study.table_writer import write_table

OUTPUT_DECIMALS = 6
MAX_MEDIAN_DEG = 90.0

logger = logging.getLogger(__name__)


def gaze_file(
    file: str | Path,
    output: str | Path,
    *,
    columns: GazeColumns | None = None,
    options: GazeOptions | None = None,
    screen: ScreenGeometry | None = None,
    rate_hz: float | None = None,
    max_gap_s: float = 0.0,
) -> pd.DataFrame:
    """Write and return the gaze events of a table or of a device's file.

    Args:
        file: A table, or a file, directory or archive in any format that `import_session` reads.
        output: The .csv or .parquet file to write.
        columns: The columns that cannot be recognised by their names.
        options: The unit, origin and confidence, as for a stream in study.yaml.
        screen: The screen's geometry, unless the positions are angles.
        rate_hz: The sample rate of a table without a time column.
        max_gap_s: Lost tracking of up to this long is interpolated.
    """
    file, output = Path(file), Path(output)
    if output.exists() and file.exists() and output.samefile(file):
        raise TakeoverError(f"{output} is an input. Give the output another name.")
    with show_elapsed_time(f"Reading {file.name}"):
        recordings, warnings = read_gaze_recordings(file, columns or GazeColumns(), options or GazeOptions(), rate_hz)
    for warning in warnings:
        logger.warning("Warning: %s", warning)
    tables = []
    with show_elapsed_time("Detecting gaze events"):
        for keys, stream in recordings:
            if np.ptp(stream.times_s):
                location = ", ".join([str(file), *(f"{name} {value}" for name, value in keys.items())])
                events = _detect_events(stream, _read_angles_deg(stream, screen, location), max_gap_s, location)
                tables.append(pd.DataFrame(keys | events))
    if not tables:
        raise TakeoverError(f"{file}: no recording has two samples. Check --group and --time.")
    table = pd.concat(tables, ignore_index=True)
    write_table(table.round(OUTPUT_DECIMALS), output)
    return table


def _read_angles_deg(stream: Stream, screen: ScreenGeometry | None, location: str) -> np.ndarray:
    spec = stream.spec
    indices = next(indices for role, indices in spec.roles if role in POSITION_ROLES)
    coordinates = eye_signals.find_coordinates(spec, indices[0])
    location += f", column {spec.channels[indices[0]]}"
    if coordinates is None:
        raise TakeoverError(f"{location}: its unit is unknown. Give --unit deg, rad or normalized, or --screen-px.")
    if coordinates.is_angular:
        angles_deg = eye_signals.convert_to_degrees(eye_signals.read_gaze(spec, stream.values, indices), coordinates)
        is_plausible = bool(np.sum(np.abs(angles_deg) > MAX_MEDIAN_DEG) <= np.sum(np.abs(angles_deg) <= MAX_MEDIAN_DEG))
    else:
        needs_size = coordinates.unit == "px" and spec.get_options(GazeOptions).size is None
        if needs_size or screen is None:
            raise TakeoverError(
                f"{location}: its unit is {coordinates.unit}, so degrees need {'--screen-px W H, ' * needs_size}"
                "--screen-cm W H and --distance-cm D. For a scene camera, give --screen-deg W H instead of these two."
            )
        positions = eye_signals.read_screen_positions(spec, stream.values, indices)
        angles_deg = screen.convert_to_angles_deg(positions)
        is_plausible = eye_signals.is_plausible(positions)
    if not is_plausible:
        raise TakeoverError(
            f"{location}: most values are implausible in {coordinates.unit}. Check --unit and --screen-px."
        )
    return angles_deg


def _detect_events(stream: Stream, angles_deg: np.ndarray, max_gap_s: float, location: str) -> dict[str, Any]:
    """Return the output's columns. Times are on the file's clock."""
    clock = reconstruct_sample_clock(stream.times_s, stream.spec.rate_hz, stream.values)
    times_s, angles_deg, rate_hz = space_evenly(clock, angles_deg[clock.rows])
    if not RATE_RANGE_HZ[0] <= rate_hz <= RATE_RANGE_HZ[1]:
        raise TakeoverError(
            f"{location}: the rate is {rate_hz:.4g} Hz, and gaze events need {RATE_RANGE_HZ[0]:g} to "
            f"{RATE_RANGE_HZ[1]:g}. Check --rate, or state the unit of the times in the header, such as time_ms."
        )
    angles_deg = interpolate_short_gaps(angles_deg, rate_hz, max_gap_s)
    codes = classify_gaze_samples(angles_deg[:, 0], angles_deg[:, 1], rate_hz)
    bounds = find_run_bounds(codes)
    starts, ends = bounds[:-1], bounds[1:]
    kinds = EVENT_KINDS[codes[starts]]
    bounds_s = np.append(times_s, times_s[-1] + 1 / rate_hz)[bounds]
    means_deg = np.add.reduceat(angles_deg, starts) / (ends - starts)[:, None]
    means_deg[kinds != "fixation"] = np.nan
    amplitudes_deg = compute_separation_deg(*angles_deg.take([starts - 1, ends], axis=0, mode="clip"))
    return {
        "start_s": bounds_s[:-1],
        "end_s": bounds_s[1:],
        "kind": kinds,
        "duration_s": np.diff(bounds_s),
        "x_deg": means_deg[:, 0],
        "y_deg": means_deg[:, 1],
        "amplitude_deg": np.where(kinds == "saccade", amplitudes_deg, np.nan),
    }
