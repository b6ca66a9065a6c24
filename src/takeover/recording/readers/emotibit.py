"""EmotiBit: the raw file from its SD card, and the file per type tag that its DataParser makes of that."""

import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np

from takeover.recording.readers.content import (
    Clock,
    FileContent,
    FileFormat,
    ReadOptions,
    build_stream,
    detect_clock,
    validate_timestamps,
)
from takeover.recording.readers.text import detect_separator, parse_numbers, read_rows, split_line
from takeover.recording.streams import Stream


class DataType(NamedTuple):
    channel: str
    unit: str = ""
    role: str | None = None
    is_regular: bool = True


SIGNALS = {
    "PG": DataType("PPG green", role="ppg"),
    "PI": DataType("PPG infrared"),
    "PR": DataType("PPG red"),
    "EA": DataType("EDA", "uS", "eda"),
    **{tag: DataType(tag, "g") for tag in ("AX", "AY", "AZ")},
    **{tag: DataType(tag, "deg/s") for tag in ("GX", "GY", "GZ")},
    **{tag: DataType(tag) for tag in ("MX", "MY", "MZ")},
    **{tag: DataType(tag, "degC") for tag in ("T0", "T1", "TH")},
    "HR": DataType("HR", "bpm", is_regular=False),
    "BI": DataType("IBI", "ms", is_regular=False),
}
PACKET = re.compile(r"\d+,\d+,\d+,[A-Z][A-Z0-9%],\d+,\d+(,|$)")  # time in ms, number, length, tag, version, reliability
PARSED_HEADER_NAMES = ("EmotiBitTimestamp", "TypeTag")
METADATA_FILE = re.compile(r".*_(info\.json|timesyncs\.csv|timeSyncMap\.csv)", re.IGNORECASE)
TIME_REPLY_TAG = "TL"
RECORD_BEGIN_TAG = "RB"
WALL_CLOCK_FORMAT = "%Y-%m-%d_%H-%M-%S-%f"
MIN_DRIFT_SPAN_S = 300.0  # Over a shorter span, network jitter outweighs the clock's drift.


@dataclass
class _Packets:
    timestamps_ms: list[int] = field(default_factory=list)
    lengths: list[int] = field(default_factory=list)
    values: list[float] = field(default_factory=list)


class _RawFile:
    """Accumulates the lines of a raw file."""

    def __init__(self) -> None:
        self.packets_by_tag = defaultdict[str, _Packets](_Packets)
        self.clock_pairs_s = defaultdict[str, list[tuple[float, float]]](list)  # (device time, wall clock) by tag

    def add_line(self, line: str) -> None:
        """Raise ValueError if `line` is damaged."""
        timestamp, _, length, tag, _, _, *payload = line.rstrip(",\n").split(",")
        if tag in SIGNALS:
            timestamp_ms = int(timestamp)
            values = list(map(float, payload))
            if len(values) != int(length):
                raise ValueError(f"expected {length} values, got {len(values)}")
            packets = self.packets_by_tag[tag]
            packets.timestamps_ms.append(timestamp_ms)
            packets.lengths.append(len(values))
            packets.values += values
        elif tag in (TIME_REPLY_TAG, RECORD_BEGIN_TAG):
            with suppress(ValueError, IndexError):  # The payload is not a date and time.
                wall_clock = datetime.strptime(payload[0], WALL_CLOCK_FORMAT).replace(tzinfo=UTC)
                self.clock_pairs_s[tag].append((int(timestamp) / 1000, wall_clock.timestamp()))


def matches_file(path: Path, head: list[str]) -> bool:
    return bool(METADATA_FILE.fullmatch(path.name)) or _is_parsed(head) or is_raw(head)


def is_raw(head: list[str]) -> bool:
    return sum(bool(PACKET.match(line)) for line in head) > len(head) / 2 and bool(PACKET.match(head[0]))


def is_parsed_from(path: Path, raw_path: Path) -> bool:
    """Return whether `path` is named like the DataParser's output for `raw_path`."""
    stem, _, tag = path.stem.rpartition("_")
    return stem == raw_path.stem and tag in SIGNALS


def read_file(path: Path, head: list[str], options: ReadOptions) -> FileContent:
    """Return a stream, named like "EmotiBit PG", for each type tag in SIGNALS that the file has."""
    if _is_parsed(head):
        return _read_parsed(path, head)
    return _read_raw(path) if is_raw(head) else FileContent([])


def _is_parsed(head: list[str]) -> bool:
    return bool(head) and all(name in head[0] for name in PARSED_HEADER_NAMES)


def _build_signal_stream(tag: str, times_s: np.ndarray, values: np.ndarray) -> Stream:
    signal = SIGNALS[tag]
    return build_stream(
        f"EmotiBit {tag}",
        times_s,
        {signal.channel: values},
        [signal.unit],
        rate_hz=None if signal.is_regular else 0,
        roles={signal.role: [signal.channel]} if signal.role else None,
    )


def _read_parsed(path: Path, head: list[str]) -> FileContent:
    separator = detect_separator(head[0])
    headers = split_line(head[0], separator)
    if headers[-1] not in SIGNALS:
        return FileContent([])
    rows = read_rows(path, separator, 1, headers)
    time_header = next((name for name in ("LocalTimestamp", "EpochTimestamp") if name in headers), None)
    if time_header:
        times_s = parse_numbers(rows[time_header], path)
    else:
        times_s = parse_numbers(rows["EmotiBitTimestamp"], path) / 1000
    validate_timestamps(times_s, str(path), rows.index + 1)
    stream = _build_signal_stream(headers[-1], times_s, parse_numbers(rows[headers[-1]], path))
    return FileContent([stream], detect_clock(times_s))


def _read_raw(path: Path) -> FileContent:
    raw = _RawFile()
    invalid_line_numbers = []
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for line_number, line in enumerate(file, 1):
            try:
                raw.add_line(line)
            except ValueError:
                if line.strip():
                    invalid_line_numbers.append(line_number)
    pairs_s = np.array(raw.clock_pairs_s[TIME_REPLY_TAG] or raw.clock_pairs_s[RECORD_BEGIN_TAG])
    streams = []
    for tag, packets in raw.packets_by_tag.items():
        times_s = _compute_device_times(packets, SIGNALS[tag].is_regular)
        validate_timestamps(times_s, f"{path}, type {tag}")
        if len(pairs_s):
            times_s = _convert_to_wall_clock(times_s, pairs_s)
        streams.append(_build_signal_stream(tag, times_s, np.array(packets.values)))
    warnings = []
    if invalid_line_numbers:
        warnings.append(
            f"{path}: skipped {len(invalid_line_numbers)} damaged line(s), from line {invalid_line_numbers[0]}."
        )
    return FileContent(streams, Clock.LOCAL if len(pairs_s) else Clock.UNDATED, warnings)


def _compute_device_times(packets: _Packets, is_regular: bool) -> np.ndarray:
    """Return each sample's time in seconds. A packet's timestamp is that of its last sample."""
    packet_times_s = np.array(packets.timestamps_ms) / 1000
    lengths = np.array(packets.lengths)
    times_s = np.repeat(packet_times_s, lengths)
    if not is_regular or len(lengths) < 2:
        return times_s
    period_s = np.median(np.diff(packet_times_s) / np.maximum(lengths[1:], 1))
    samples_to_packet_end = np.repeat(np.cumsum(lengths), lengths) - 1 - np.arange(len(times_s))
    return times_s - period_s * samples_to_packet_end


def _convert_to_wall_clock(device_times_s: np.ndarray, pairs_s: np.ndarray) -> np.ndarray:
    """Apply the line through the medians of each half of `pairs_s`, which has rows of (device time, wall clock)."""
    sync_times_s = pairs_s[:, 0]
    offsets_s = pairs_s[:, 1] - sync_times_s
    if np.ptp(sync_times_s) < MIN_DRIFT_SPAN_S:
        return device_times_s + np.median(offsets_s)
    is_early = sync_times_s < sync_times_s.min() + np.ptp(sync_times_s) / 2
    early_s = np.median(sync_times_s[is_early])
    early_offset_s = np.median(offsets_s[is_early])
    drift = (np.median(offsets_s[~is_early]) - early_offset_s) / (np.median(sync_times_s[~is_early]) - early_s)
    return device_times_s + early_offset_s + drift * (device_times_s - early_s)


FORMAT = FileFormat(
    "EmotiBit",
    matches_file,
    read_file,
    signature=re.compile(r"EmotiBitTimestamp|PacketNumber|DataReliability"),
    header_description=f"the columns {' and '.join(PARSED_HEADER_NAMES)} in line 1",
)
