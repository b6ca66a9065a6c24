"""OpenSignals (BITalino, biosignalsplux): comment lines with a JSON object per device, then rows of ADC counts."""

import json
import re
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from takeover.recording.readers.content import Clock, FileContent, FileFormat, ReadOptions, build_stream
from takeover.recording.readers.text import detect_separator, parse_numbers, read_rows
from takeover.recording.streams import Stream

type _Device = dict[str, Any]  # One device's JSON object. Its keys vary with the model and the software version.


class _Transfer(NamedTuple):
    """PLUX's transfer function of a sensor: span * (count / 2**bits - zero_fraction), in `unit`."""

    unit: str
    bitalino_span: float
    biosignalsplux_span: float
    zero_fraction: float = 0.0


DIGITAL_COLUMN = re.compile(r"DI|[IO]\d")
ROLES_BY_SENSOR_PREFIX = {
    "ECG": "ecg",
    "EDA": "eda",
    "BVP": "ppg",
    "PPG": "ppg",
    "RESP": "resp",
    "PZT": "resp",
    "RIP": "resp",
}
TRANSFERS_BY_ROLE = {
    "ecg": _Transfer("mV", 3.3 / 1.1, 3.0 / 1.019, zero_fraction=0.5),
    "eda": _Transfer("uS", 3.3 / 0.132, 3.0 / 0.12),
}
RAW_UNIT = "counts"


def matches_file(path: Path, head: list[str]) -> bool:
    return any(map(_is_metadata_line, head))


def read_file(path: Path, head: list[str], options: ReadOptions) -> FileContent:
    """Return a stream per device: "OpenSignals", "OpenSignals 2" and so on. A constant digital line is left out."""
    metadata_index = next(index for index, line in enumerate(head) if _is_metadata_line(line))
    data_indices = (index for index in range(metadata_index, len(head)) if not head[index].startswith("#"))
    metadata = json.loads(head[metadata_index].lstrip("# "))
    devices = sorted(metadata.values(), key=lambda device: device.get("position", 0))
    keys = [f"{name} of device {number}" for number, device in enumerate(devices, 1) for name in device["column"]]
    rows = read_rows(path, detect_separator(head[-1]), next(data_indices, len(head)), keys)
    start_s = _parse_start_time(devices[0])
    streams = []
    for number, device in enumerate(devices, 1):
        columns = {name: parse_numbers(rows[f"{name} of device {number}"], path) for name in device["column"]}
        stream_name = f"OpenSignals {number}" if number > 1 else "OpenSignals"
        streams.append(_build_device_stream(stream_name, device, columns, start_s or 0.0))
    return FileContent(streams, Clock.UNDATED if start_s is None else Clock.LOCAL)


def _is_metadata_line(line: str) -> bool:
    return line.startswith("#") and '"sampling rate"' in line


def _parse_start_time(device: _Device) -> float | None:
    if not (device.get("date") and device.get("time")):
        return None
    midnight = datetime.strptime(device["date"], "%Y-%m-%d").replace(tzinfo=UTC)
    hours, minutes, seconds = map(float, device["time"].split(":"))
    return midnight.timestamp() + 3600 * hours + 60 * minutes + seconds


def _build_device_stream(name: str, device: _Device, columns: dict[str, np.ndarray], start_s: float) -> Stream:
    counter_name, *other_names = columns
    analog_names = [column for column in other_names if not DIGITAL_COLUMN.fullmatch(column)]
    sensors = device.get("sensor", [""] * len(analog_names))
    labels = device.get("label", analog_names)
    if len(set(labels)) != len(analog_names):
        labels = analog_names
    channels = {}
    units = []
    roles: dict[str, list[str]] = {}
    for index, (column, label, sensor) in enumerate(zip(analog_names, labels, sensors, strict=True)):
        role = next((role for prefix, role in ROLES_BY_SENSOR_PREFIX.items() if sensor.upper().startswith(prefix)), "")
        transfer = TRANSFERS_BY_ROLE.get(role)
        channels[label] = columns[column]
        if transfer is None:
            units.append("" if device.get("convertedValues") else RAW_UNIT)
        else:
            units.append(transfer.unit)
            if not device.get("convertedValues"):
                # BITalino lists a resolution for every column, and biosignalsplux only for the analog ones.
                bit_count = device["resolution"][index - len(analog_names)]
                channels[label] = _convert_counts(columns[column] / 2**bit_count, role, device["device"], sensor)
        if role:
            roles.setdefault(role, [label])
    for column in other_names:
        if column not in analog_names and (columns[column] != columns[column][:1]).any():
            channels[column] = columns[column]
            units.append("")
    rate_hz = float(device["sampling rate"])
    times_s = start_s + _unwrap_counter(columns[counter_name]) / rate_hz
    return build_stream(name, times_s, channels, units, rate_hz=rate_hz, roles=roles)


def _convert_counts(fractions: np.ndarray, role: str, model: str, sensor: str) -> np.ndarray:
    """Convert `fractions` of the ADC's full scale to the unit of TRANSFERS_BY_ROLE[role]."""
    if role == "eda" and model == "bitalino" and not sensor.upper().endswith("REV"):
        return 1 / (1 - fractions)  # The first BITalino's sensor measures resistance, up to 1 MOhm.
    transfer = TRANSFERS_BY_ROLE[role]
    span = transfer.bitalino_span if model.startswith("bitalino") else transfer.biosignalsplux_span
    return span * (fractions - transfer.zero_fraction)


def _unwrap_counter(counter: np.ndarray) -> np.ndarray:
    """Return each row's sample index. The counter wraps at a power of two, and skips the samples that were lost."""
    modulus = 2 ** int(np.nanmax(counter, initial=1)).bit_length()
    steps = np.fmax(np.diff(counter, prepend=counter[:1]) % modulus, 1)
    return np.cumsum(steps) - 1


FORMAT = FileFormat(
    "OpenSignals",
    matches_file,
    read_file,
    signature=re.compile(r"opensignals|EndOfHeader", re.IGNORECASE),
    header_description='a line that starts with # and holds the JSON with "sampling rate"',
)
