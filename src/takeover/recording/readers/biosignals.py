"""Reads the files of physiological amplifiers. Each channel becomes a stream, named as in the file."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from takeover.common.errors import TakeoverError
from takeover.recording.readers.content import Clock, FileContent, FileFormat, ReadOptions
from takeover.recording.readers.text import read_head
from takeover.recording.streams import Stream, StreamSpec

ANONYMISED_EDF_DATE = date(1985, 1, 1)
BIOPAC_INTERVAL = re.compile(r"\s*(?P<value>[\d.,]+)\s*(?P<milli>m?)sec/sample", re.IGNORECASE)
MIN_SAMPLE_COUNT_RATIO = 0.99  # Between the channels of a BIOPAC text file that share one rate.


class _Channel(NamedTuple):
    name: str
    unit: str
    rate_hz: float
    values: np.ndarray


def matches_file(path: Path, head: list[str]) -> bool:
    suffix = path.suffix.lower()
    if suffix == ".txt":
        return any(map(BIOPAC_INTERVAL.match, head))
    return suffix in CHANNEL_READERS


def read_file(path: Path, head: list[str], options: ReadOptions) -> FileContent:
    """Return a stream per channel. An EDF or BDF file is dated by its header, unless that is anonymised."""
    streams = read_biosignals(path)
    suffix = path.suffix.lower()
    if suffix == ".hea":
        return FileContent(streams, companion_paths=_list_wfdb_files(path)[1:])
    start_s = _read_edf_start_time(path) if suffix in (".edf", ".bdf") else None
    if start_s is None:
        return FileContent(streams)
    return FileContent([replace(stream, times_s=stream.times_s + start_s) for stream in streams], Clock.LOCAL)


def read_biosignals(path: Path) -> list[Stream]:
    """Return a stream per channel of a file with a suffix in CHANNEL_READERS, each starting at time 0."""
    try:
        channels = [channel for channel in CHANNEL_READERS[path.suffix.lower()](path) if len(channel.values) > 1]
    except Exception as error:  # Each library has its own exception types.
        raise TakeoverError(f"{path} cannot be read ({error}). Export it again, or save it as CSV.") from None
    if not channels or not all(channel.rate_hz > 0 for channel in channels):
        raise TakeoverError(f"{path} holds no samples at a known rate. Export it again.")
    names = [channel.name.strip() or "channel" for channel in channels]
    streams = []
    for number, (name, channel) in enumerate(zip(names, channels, strict=True), 1):
        stream_name = f"{name} {number}" if names.count(name) > 1 else name
        spec = StreamSpec(stream_name, "", (name,), channel.rate_hz, units=(channel.unit,))
        times_s = np.arange(len(channel.values)) / channel.rate_hz
        streams.append(Stream(spec, times_s, np.asarray(channel.values, float)[:, None]))
    return streams


def _read_acqknowledge_channels(path: Path) -> Iterator[_Channel]:
    import bioread

    for channel in bioread.read_file(str(path)).channels:
        yield _Channel(channel.name, channel.units, channel.samples_per_second, channel.data)


def _open_edf(path: Path) -> Any:
    import edfio

    read_recording = edfio.read_bdf if path.suffix.lower() == ".bdf" else edfio.read_edf
    return read_recording(path, header_encoding="latin-1")


def _read_edf_start_time(path: Path) -> float | None:
    recording = _open_edf(path)
    with suppress(ValueError):  # The date is anonymised or malformed.
        if recording.startdate != ANONYMISED_EDF_DATE:
            return datetime.combine(recording.startdate, recording.starttime, UTC).timestamp()
    return None


def _read_edf_channels(path: Path) -> Iterator[_Channel]:
    recording = _open_edf(path)
    if not recording.is_continuous:
        raise ValueError("it has gaps, as EDF+D")
    for channel in recording.signals:
        yield _Channel(channel.label, channel.physical_dimension, channel.sampling_frequency, channel.data)


def _list_wfdb_files(path: Path) -> list[Path]:
    """Return the header `path`, and then each file that it names: its signal files, or its segments and theirs."""
    lines = [line.split() for line in path.read_text(encoding="latin-1").splitlines() if line.strip()]
    record_name, *entry_names = [line[0] for line in lines if not line[0].startswith("#")]
    is_multi_segment = "/" in record_name
    paths = [path]
    for name in dict.fromkeys(entry_names):
        segment_path = path.with_name(f"{name}.hea")
        if is_multi_segment and segment_path.is_file():
            paths += _list_wfdb_files(segment_path)
        elif path.with_name(name).is_file():
            paths.append(path.with_name(name))
    return paths


def _read_wfdb_channels(path: Path) -> Iterator[_Channel]:
    import wfdb

    record = wfdb.read_record(path.resolve(), layout="expanded")
    for signal, values in zip(record.metadata.signals, record.signals.values, strict=True):
        rate_hz = record.metadata.fs * len(values) / record.metadata.n_frames
        yield _Channel(signal.name or "", signal.units or "", rate_hz, values)


def _read_biopac_text_channels(path: Path) -> Iterator[_Channel]:
    """Read AcqKnowledge's text export. Its time column is rounded, so the row index is the clock.

    Its lines are: the sampling interval, the channel count, a name and a unit for each channel, a header with CH
    numbers, each channel's sample count, and the samples.
    """
    head = read_head(path, encoding="latin-1")
    interval_index, interval = next(
        (index, match) for index, match in enumerate(map(BIOPAC_INTERVAL.match, head)) if match
    )
    rate_hz = (1000 if interval["milli"] else 1) / float(interval["value"].replace(",", "."))
    channel_count = int(head[interval_index + 1].split()[0])
    names_index = interval_index + 2
    header_index = names_index + 2 * channel_count
    data_index = header_index + 2
    separator = "\t" if "\t" in head[header_index] else ","
    headers = head[header_index].split(separator)
    column_indices = [index for index, header in enumerate(headers) if header.strip().upper().startswith("CH")]
    sample_counts = [int(cell) for cell in head[header_index + 1].split(separator) if cell.strip()]
    if min(sample_counts) < MIN_SAMPLE_COUNT_RATIO * max(sample_counts):
        raise ValueError("its channels have different rates; give the .acq file, or resample them to one")
    has_decimal_commas = separator == "\t" and "," in "".join(head[data_index:])
    table = pd.read_csv(
        path,
        sep=separator,
        header=None,
        skiprows=data_index,
        usecols=column_indices,
        encoding="latin-1",
        decimal="," if has_decimal_commas else ".",
        dtype=float,
    )
    for channel_index, column_index in enumerate(column_indices):
        name_index = names_index + 2 * channel_index
        yield _Channel(head[name_index], head[name_index + 1], rate_hz, table[column_index].to_numpy())


CHANNEL_READERS = {
    ".acq": _read_acqknowledge_channels,
    ".bdf": _read_edf_channels,
    ".edf": _read_edf_channels,
    ".hea": _read_wfdb_channels,
    ".txt": _read_biopac_text_channels,
}
FORMAT = FileFormat("an amplifier", matches_file, read_file)
