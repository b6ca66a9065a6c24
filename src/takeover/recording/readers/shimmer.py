"""Shimmer, as Consensys exports it: a `sep=` line, a row of names like DEVICE_PPG_A13_CAL, and a row of units."""

import re
from pathlib import Path

from takeover.common.errors import TakeoverError
from takeover.recording.readers.content import (
    Clock,
    FileContent,
    FileFormat,
    ReadOptions,
    build_stream,
    detect_clock,
    validate_timestamps,
)
from takeover.recording.readers.text import detect_separator, parse_numbers, parse_wall_clock, read_rows, split_line
from takeover.study.units import convert_values, parse_unit_cell

TIME_HEADER = re.compile(r"(?P<device>.*?)_?(System_)?Timestamp(Sync)?(_\w+)?_CAL")
WALL_CLOCK_FORMAT = "%Y/%m/%d %H:%M:%S.%f"
# For each role, its possible channels in order of preference. ECG prefers lead II.
ROLE_PATTERNS = {
    "ppg": [[r"PPG(_A\d+)?"]],
    "eda": [["GSR_Skin_Conductance"], ["GSR_Skin_Resistance"], ["GSR"]],
    "ecg": [[rf"ECG_{lead}(_\d+BIT)?"] for lead in ("LL-RA", "LA-RA", "LL-LA", "Vx-RL")],
    "resp": [[r"ECG_RESP(_\d+BIT)?"]],
    "imu": [
        [f"{sensor}_{axis}" for sensor in (accelerometer, "Gyro") for axis in "XYZ"]
        for accelerometer in ("Accel_WR", "Accel_LN")
    ],
}


def matches_file(path: Path, head: list[str]) -> bool:
    return _find_header_index(head) is not None


def read_file(path: Path, head: list[str], options: ReadOptions) -> FileContent:
    """Return one stream, named after the device. Its channels are named without the device and `_CAL`."""
    header_index = _find_header_index(head) or 0
    separator = detect_separator(head[header_index])
    headers = split_line(head[header_index], separator)
    unit_cells = split_line(head[header_index + 1], separator) + [""] * len(headers)
    if unit_cells[0][:1].isdigit():
        raise TakeoverError(f"{path}, line {header_index + 2}: the row of units is missing. Export the file again.")
    units = {header: parse_unit_cell(cell) or "" for header, cell in zip(headers, unit_cells, strict=False)}
    rows = read_rows(path, separator, header_index + 2, headers)
    time_matches = [match for header in headers if (match := TIME_HEADER.fullmatch(header))]
    time_match = max(time_matches, key=lambda match: "Unix" in match[0])
    time_header = time_match[0]
    device = time_match["device"]
    location = f"{path}, column {time_header}"
    if "Formatted" in time_header:
        times_s = parse_wall_clock(rows[time_header], path, WALL_CLOCK_FORMAT)
        clock = Clock.LOCAL
    else:
        times_s = convert_values(parse_numbers(rows[time_header], path), units[time_header] or "ms", "s", location)
        clock = detect_clock(times_s)
    validate_timestamps(times_s, location, rows.index + 1)
    channel_headers = {
        header.removeprefix(f"{device}_").removesuffix("_CAL"): header
        for header in headers
        if "Timestamp" not in header
    }
    stream = build_stream(
        device or "Shimmer",
        times_s,
        {channel: parse_numbers(rows[header], path) for channel, header in channel_headers.items()},
        [units[header] for header in channel_headers.values()],
        roles=_find_roles(list(channel_headers)),
    )
    return FileContent([stream], clock)


def _find_header_index(head: list[str]) -> int | None:
    for index, line in enumerate(head[:2]):
        if "_CAL" in line and any(map(TIME_HEADER.fullmatch, split_line(line, detect_separator(line)))):
            return index
    return None


def _find_roles(channels: list[str]) -> dict[str, list[str]]:
    roles: dict[str, list[str]] = {}
    for role, alternatives in ROLE_PATTERNS.items():
        for patterns in alternatives:
            members = [channel for pattern in patterns for channel in channels if re.fullmatch(pattern, channel)]
            if len(members) == len(patterns):
                roles.setdefault(role, members)
    return roles


FORMAT = FileFormat(
    "Shimmer Consensys",
    matches_file,
    read_file,
    signature=re.compile(r"\w_(UN)?CAL\b"),
    header_description="a column named like DEVICE_Timestamp_Unix_CAL, in line 1 or 2",
)
