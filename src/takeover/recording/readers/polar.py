"""Polar Sensor Logger: a text file per signal, with the phone's local time and, for raw signals, the sensor's clock."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from takeover.recording.readers.content import (
    Clock,
    FileContent,
    FileFormat,
    ReadOptions,
    build_stream,
    validate_timestamps,
)
from takeover.recording.readers.text import detect_separator, parse_numbers, parse_wall_clock, read_rows, split_line
from takeover.recording.streams import Stream, StreamSpec
from takeover.study.units import convert_values, split_header

PHONE_COLUMN = "phone timestamp"
SENSOR_COLUMN = "sensor timestamp"
MODEL_IN_FILE_NAME = re.compile(r"Polar[_ ](H10|H9|OH1|(?:Verity[_ ]?)?Sense)", re.IGNORECASE)
# The header of the first value column, in lower case -> the signal.
SIGNAL_KINDS = {
    "ecg": "ECG",
    "channel 0": "PPG",
    "ppg": "PPG",
    "x [mg]": "ACC",
    "x [dps]": "GYRO",
    "x [g]": "MAGN",
    "hr": "HR",
    "rr": "RR",
    "pp": "PPI",
    "marker": "MARKER",
}
ROLES_BY_KIND = {"ECG": "ecg", "PPG": "ppg"}
IRREGULAR_KINDS = ("HR", "RR", "PPI")
MAX_CLOCK_STEP_S = 5.0  # A larger step of the sensor's clock, unmatched by the phone's, is a reset.
OFFSET_QUANTILE = 0.05  # Transmission can only delay a phone timestamp.


def matches_file(path: Path, head: list[str]) -> bool:
    return bool(head) and head[0].lstrip('"').lower().startswith(PHONE_COLUMN)


def read_file(path: Path, head: list[str], options: ReadOptions) -> FileContent:
    """Return one stream, named like "Polar H10 ECG". The model is taken from the file's name, if that has one."""
    separator = detect_separator(head[0])
    headers = split_line(head[0], separator)
    # A PPI file has two columns named "contact".
    headers = [f"{header} {index}" if header in headers[:index] else header for index, header in enumerate(headers)]
    rows = read_rows(path, separator, 1, headers)
    value_headers = [header for header in headers if "timestamp" not in header.lower()]
    kinds = (kind for prefix, kind in SIGNAL_KINDS.items() if value_headers[0].lower().startswith(prefix))
    kind = next(kinds, split_header(value_headers[0])[0])
    model = MODEL_IN_FILE_NAME.search(path.name)
    name = f"Polar {model[1]} {kind}" if model else f"Polar {kind}"
    times_s = parse_wall_clock(rows[headers[0]], path, "ISO8601")
    validate_timestamps(times_s, f"{path}, column {headers[0]}", rows.index + 1)
    clock = Clock.LOCAL if rows.empty or pd.Timestamp(rows.iloc[0, 0]).tz is None else Clock.UNIX
    if kind == "MARKER":
        texts = rows[value_headers[0]].fillna("").astype(str).str.strip().to_numpy(object)
        spec = StreamSpec(name, "Markers", ("marker",), format="string")
        return FileContent([Stream(spec, times_s, texts[:, None])], clock)
    sensor_header = next((header for header in headers if header.lower().startswith(SENSOR_COLUMN)), None)
    if sensor_header:
        sensor_times = parse_numbers(rows[sensor_header], path)
        location = f"{path}, column {sensor_header}"
        sensor_times_s = convert_values(sensor_times, split_header(sensor_header)[1], "s", location)
        times_s = _align_sensor_clock(sensor_times_s, times_s)
    channels = {split_header(header)[0]: parse_numbers(rows[header], path) for header in value_headers}
    stream = build_stream(
        name,
        times_s,
        channels,
        ["gauss" if kind == "MAGN" else split_header(header)[1] or "" for header in value_headers],
        stream_type=kind,
        rate_hz=0 if kind in IRREGULAR_KINDS else None,
        roles={ROLES_BY_KIND[kind]: list(channels)[:1]} if kind in ROLES_BY_KIND else None,
    )
    return FileContent([stream], clock)


def _align_sensor_clock(sensor_times_s: np.ndarray, phone_times_s: np.ndarray) -> np.ndarray:
    """Return the sensor's times, shifted onto the phone's clock. The sensor's own date is often years off."""
    if not np.isfinite(sensor_times_s).all() or len(sensor_times_s) < 2 or not np.ptp(sensor_times_s):
        return phone_times_s
    steps_s = np.diff(sensor_times_s)
    is_reset = (steps_s < -MAX_CLOCK_STEP_S) | (steps_s - np.diff(phone_times_s) > MAX_CLOCK_STEP_S)
    segments = np.split(phone_times_s - sensor_times_s, np.flatnonzero(is_reset) + 1)
    offsets_s = [np.quantile(segment, OFFSET_QUANTILE) for segment in segments]
    return sensor_times_s + np.repeat(offsets_s, [len(segment) for segment in segments])


FORMAT = FileFormat(
    "Polar Sensor Logger",
    matches_file,
    read_file,
    signature=re.compile(rf"{SENSOR_COLUMN}|{PHONE_COLUMN}|\A{MODEL_IN_FILE_NAME.pattern}", re.IGNORECASE),
    header_description='"Phone timestamp" as the first column of line 1',
)
