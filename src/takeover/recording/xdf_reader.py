"""Reads XDF chunk by chunk, and ignores a last chunk that a crash truncated."""

import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree.ElementTree import ParseError, fromstring

import numpy as np

from takeover.common.errors import TakeoverError
from takeover.recording.clock_sync import convert_to_recorder_clock
from takeover.recording.streams import Stream, StreamSpec
from takeover.recording.xdf_format import (
    MAGIC,
    NUMBER_TYPES,
    TIMESTAMP_BYTES,
    Tag,
    create_sample_dtype,
    parse_stream_header,
)

MAX_TIMESTAMP_S = 1e19  # Even a clock in nanoseconds since 1970 is below this.
SAMPLES_TAG = int(Tag.SAMPLES)  # A plain int is faster to look up, once per chunk.
DECODING_ERRORS = (ValueError, LookupError, OverflowError, ParseError, struct.error)


@dataclass
class _StreamBuilder:
    """Accumulates the samples and clock offsets of one stream."""

    spec: StreamSpec
    sample_dtype: np.dtype | None
    hostname: str
    offsets: list[tuple[float, float]] = field(default_factory=list)  # (sender's time, offset)
    sample_count: int = 0
    _timestamp_blocks_s: list[np.ndarray] = field(default_factory=list)
    _value_blocks: list[np.ndarray] = field(default_factory=list)
    _pending_chunks: list[memoryview] = field(default_factory=list)  # Decoding them together is faster.

    def add_samples(self, body: memoryview) -> None:
        count, position = _decode_length(body, 0)
        if count == 0:
            return
        dtype = self.sample_dtype
        if dtype is not None and len(body) - position == count * dtype.itemsize:  # Every sample has a timestamp.
            if bytes(body[position :: dtype.itemsize]).count(TIMESTAMP_BYTES) != count:
                raise ValueError(f"a timestamp is not {TIMESTAMP_BYTES} bytes wide")
            self._pending_chunks.append(body[position:])
        else:
            self._decode_pending_chunks()
            self._decode_variable_samples(body, position, count)
        self.sample_count += count

    def build_stream(self) -> Stream:
        """Return the stream on the recorder's clock, without the samples whose timestamps are impossible."""
        self._decode_pending_chunks()
        if not self._timestamp_blocks_s:
            return Stream(self.spec, np.empty(0), np.empty((0, len(self.spec.channels))))
        timestamps_s = np.concatenate(self._timestamp_blocks_s)
        values = np.concatenate(self._value_blocks)
        is_valid = np.abs(timestamps_s) < MAX_TIMESTAMP_S
        if not is_valid.all():
            timestamps_s = timestamps_s[is_valid]
            values = values[is_valid]
        offsets = np.reshape(self.offsets, (-1, 2))
        offsets = offsets[(np.abs(offsets) < MAX_TIMESTAMP_S).all(axis=1)]
        return Stream(self.spec, convert_to_recorder_clock(timestamps_s, offsets), values)

    def _decode_pending_chunks(self) -> None:
        if self._pending_chunks:
            samples = np.frombuffer(b"".join(self._pending_chunks), self.sample_dtype)
            self._timestamp_blocks_s.append(samples["time_s"])
            self._value_blocks.append(samples["values"])
            self._pending_chunks.clear()

    def _decode_variable_samples(self, body: memoryview, position: int, count: int) -> None:
        """Decode strings, or samples of which some omit their timestamp and follow at the nominal rate."""
        interval_s = 1 / self.spec.rate_hz if self.spec.rate_hz else 0.0
        timestamp_s = float(self._timestamp_blocks_s[-1][-1]) if self._timestamp_blocks_s else 0.0
        timestamps_s = []
        rows = []
        for _ in range(count):
            has_timestamp = body[position]
            position += 1
            if has_timestamp:
                (timestamp_s,) = struct.unpack_from("<d", body, position)
                position += TIMESTAMP_BYTES
            else:
                timestamp_s += interval_s
            row, position = _decode_row(self.spec, body, position)
            timestamps_s.append(timestamp_s)
            rows.append(row)
        if position != len(body):
            raise ValueError("the samples do not fill their chunk")
        self._timestamp_blocks_s.append(np.array(timestamps_s))
        self._value_blocks.append(np.array(rows))


class XdfDecoder:
    """Accumulates the chunks of the streams that satisfy `predicate`."""

    def __init__(self, predicate: Callable[[StreamSpec], bool]) -> None:
        self._predicate = predicate
        self._builders: dict[bytes, _StreamBuilder] = {}
        self._skipped_ids: set[bytes] = set()
        self.footers: dict[str, bytes] = {}  # XML by stream name
        self.has_undeclared_samples = False

    def add_chunk(self, tag: int, content: memoryview) -> None:
        """If `content` is malformed, raise one of DECODING_ERRORS and keep nothing of it."""
        stream_id = bytes(content[:4])
        body = content[4:]
        builder = self._builders.get(stream_id)
        if tag == SAMPLES_TAG:
            if builder:
                builder.add_samples(body)
            elif stream_id not in self._skipped_ids:
                self.has_undeclared_samples = True
        elif tag == Tag.STREAM_HEADER:
            self._add_stream_header(stream_id, body)
        elif tag == Tag.CLOCK_OFFSET and builder:
            builder.offsets.append(struct.unpack("<dd", body))
        elif tag == Tag.STREAM_FOOTER and builder:
            self.footers[builder.spec.name] = bytes(body)

    def get_sample_counts(self) -> dict[str, int]:
        return {builder.spec.name: builder.sample_count for builder in self._builders.values()}

    def get_hostnames(self) -> list[str]:
        """Return the sender of each stream of `build_streams`, or "" if its header names none."""
        return [builder.hostname for builder in self._builders.values()]

    def build_streams(self) -> list[Stream]:
        return [builder.build_stream() for builder in self._builders.values()]

    def _add_stream_header(self, stream_id: bytes, body: memoryview) -> None:
        xml = str(body, "utf-8", "replace")  # Some senders write their units in Latin-1.
        spec = parse_stream_header(xml)
        if stream_id in self._builders:  # Replacing the builder would discard the samples read so far.
            raise ValueError(f"stream {spec.name!r} reuses the id of an earlier header")
        if self._predicate(spec):
            hostname = fromstring(xml).findtext(".//hostname", "")
            self._builders[stream_id] = _StreamBuilder(spec, create_sample_dtype(spec), hostname)
        else:
            self._skipped_ids.add(stream_id)


def read_xdf(path: Path, predicate: Callable[[StreamSpec], bool] = lambda _: True) -> list[Stream]:
    """Read the streams of an XDF file, in the order of their headers.

    Clock offsets are applied. Timestamps are not dejittered, so gaps are preserved.

    Args:
        path: The file. A last chunk that a crash truncated is ignored.
        predicate: Selects the streams to decode, by their header.

    Raises:
        TakeoverError: The file is not XDF, or is damaged before its last chunk.
    """
    data = path.read_bytes()
    if not MAGIC.startswith(data[: len(MAGIC)]):
        raise TakeoverError(f"{path}: not an XDF file. Check the path.")
    decoder = XdfDecoder(predicate)
    position = len(MAGIC)
    try:
        for tag, content, end in iterate_chunks(data, position, count_written_bytes(data)):
            decoder.add_chunk(tag, content)
            position = end
    except DECODING_ERRORS:
        raise TakeoverError(f"{path}: damaged at byte {position:,}. Restore it from a backup.") from None
    return decoder.build_streams()


def count_written_bytes(data: bytes) -> int:
    """Return the length of `data` without trailing zeros, which a power failure can leave."""
    return len(data.rstrip(b"\0"))


def iterate_chunks(data: bytes, position: int, written_bytes: int) -> Iterator[tuple[int, memoryview, int]]:
    """Yield (tag, content, end position) from `position` on. `data` holds only zeros after `written_bytes`."""
    view = memoryview(data)
    while position < written_bytes:
        length, start = _decode_length(view, position)
        position = start + length
        if position > len(data) or written_bytes < position < len(data):  # Truncated, or ending among the zeros.
            return
        yield data[start] | data[start + 1] << 8, view[start + 2 : position], position


def _decode_length(data: memoryview, position: int) -> tuple[int, int]:
    """Return the variable-length integer at `position`, and the position after it."""
    width = data[position]
    if width not in (1, 4, 8):
        raise ValueError(f"the width of a length must be 1, 4 or 8 bytes, got {width}")
    if width == 1 and position + 1 < len(data):
        return data[position + 1], position + 2
    end = position + 1 + width
    return int.from_bytes(data[position + 1 : end], "little"), end


def _decode_row(spec: StreamSpec, body: memoryview, position: int) -> tuple[np.ndarray, int]:
    """Return the values of the sample at `position`, and the position after them."""
    if spec.format != "string":
        numbers = np.frombuffer(body, NUMBER_TYPES[spec.format], len(spec.channels), position)
        return numbers, position + numbers.nbytes
    texts = []
    for _ in spec.channels:
        size_bytes, start = _decode_length(body, position)
        position = start + size_bytes
        texts.append(str(body[start:position], "utf-8", "replace"))
    return np.array(texts, object), position
