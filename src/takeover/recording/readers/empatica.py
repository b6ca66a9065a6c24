"""Empatica E4: a CSV file per sensor, with the Unix start time in row 1, the rate in row 2, and then the samples."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from takeover.common.errors import TakeoverError
from takeover.recording.readers.content import (
    MIN_UNIX_TIME_S,
    Clock,
    FileContent,
    FileFormat,
    ReadOptions,
    build_stream,
)
from takeover.recording.readers.text import detect_separator, parse_numbers, read_rows, split_line
from takeover.recording.streams import Stream


class Sensor(NamedTuple):
    channels: tuple[str, ...]
    rate_hz: float
    unit: str
    role: str | None = None
    scale: float = 1.0  # from the file's values to `unit`


SENSORS = {
    "BVP": Sensor(("BVP",), 64, "", "ppg"),
    "EDA": Sensor(("EDA",), 4, "uS", "eda"),
    "ACC": Sensor(("x", "y", "z"), 32, "g", scale=1 / 64),
    "TEMP": Sensor(("TEMP",), 4, "degC"),
    "HR": Sensor(("HR",), 1, "bpm"),
}
FILE_KIND = re.compile(rf"(?<![A-Z])({'|'.join(SENSORS)}|IBI|TAGS|INFO)(?![A-Z])")
START_TIME = re.compile(r"\d{10}([.,]\d*)?")
RATE = re.compile(r"[1-9]\d?([.,]0*)?")


def matches_file(path: Path, head: list[str]) -> bool:
    kind = _get_kind(path)
    rows = [split_line(line, detect_separator(head[0])) for line in head[:2]]
    if kind == "INFO":
        return any("BVP.csv" in line for line in head)
    if not any(rows):
        return kind in ("IBI", "TAGS")
    if not rows[0] or not START_TIME.fullmatch(rows[0][0]):
        return False
    if kind == "TAGS" or rows[0][1:] == ["IBI"]:
        return True
    return len(set(rows[0])) == 1 and len(rows) == 2 and bool(rows[1]) and all(map(RATE.fullmatch, rows[1]))


def read_file(path: Path, head: list[str], options: ReadOptions) -> FileContent:
    """Return one stream, named BVP, EDA, ACC, TEMP, HR, IBI or tags; none for info.txt or an empty file."""
    kind = _get_kind(path)
    if kind == "INFO" or not "".join(head).strip():
        return FileContent([])
    separator = detect_separator(head[0])
    first_row = split_line(head[0], separator)
    start_s = _parse_decimal(first_row[0])
    if kind == "TAGS":
        stream = _read_tags(path, separator)
    elif first_row[1:] == ["IBI"]:
        stream = _read_intervals(path, separator, start_s)
    else:
        rate_hz = _parse_decimal(split_line(head[1], separator)[0])
        if kind not in SENSORS:
            kind = _infer_kind(path, rate_hz)
        channel_count = len(SENSORS[kind].channels)
        if len(first_row) != channel_count:
            raise TakeoverError(
                f"{path} has {len(first_row)} column(s), but an E4's {kind}.csv has {channel_count}. "
                "Give the file its original name."
            )
        stream = _read_samples(path, separator, kind, start_s, rate_hz)
    return FileContent([stream], Clock.UNIX)


def _parse_decimal(text: str) -> float:
    return float(text.replace(",", "."))


def _read_tags(path: Path, separator: str) -> Stream:
    times_s = parse_numbers(read_rows(path, separator, 0, ["time"])["time"], path)
    times_s = times_s[times_s >= MIN_UNIX_TIME_S]
    return build_stream("tags", times_s, {"tag": np.arange(len(times_s)) + 1}, [""], rate_hz=0)


def _read_intervals(path: Path, separator: str, start_s: float) -> Stream:
    rows = read_rows(path, separator, 1, ["time", "IBI"]).dropna()
    times_s = start_s + parse_numbers(rows["time"], path)
    return build_stream("IBI", times_s, {"IBI": parse_numbers(rows["IBI"], path)}, ["s"], rate_hz=0)


def _read_samples(path: Path, separator: str, kind: str, start_s: float, rate_hz: float) -> Stream:
    sensor = SENSORS[kind]
    rows = read_rows(path, separator, 2, sensor.channels, keep_empty_rows=True)
    return build_stream(
        kind,
        start_s + np.arange(len(rows)) / rate_hz,
        {name: parse_numbers(rows[name], path) * sensor.scale for name in sensor.channels},
        [sensor.unit] * len(sensor.channels),
        stream_type=kind,
        rate_hz=rate_hz,
        roles={sensor.role: sensor.channels} if sensor.role else None,
    )


def _get_kind(path: Path) -> str:
    kinds = FILE_KIND.findall(path.stem.upper())
    return kinds[-1] if kinds else ""


def _infer_kind(path: Path, rate_hz: float) -> str:
    kinds = [kind for kind, sensor in SENSORS.items() if sensor.rate_hz == rate_hz]
    if len(kinds) != 1:
        raise TakeoverError(
            f"{path} is an Empatica E4 file at {rate_hz:g} Hz, and only its name can tell the sensor. "
            f"Put one of {', '.join(kinds or SENSORS)} in the name."
        )
    return kinds[0]


FORMAT = FileFormat(
    "an Empatica E4",
    matches_file,
    read_file,
    signature=re.compile(rf"\A({'|'.join(SENSORS)}|IBI)\.csv$", re.MULTILINE),
    header_description="the Unix start time in line 1, and the rate in Hz in line 2",
)
