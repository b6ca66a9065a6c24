"""An append-only XDF writer. Everything that was flushed before a crash can be read."""

import os
import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from takeover.recording.streams import StreamSpec, Values
from takeover.recording.xdf_format import (
    BOUNDARY,
    MAGIC,
    TIMESTAMP_BYTES,
    Tag,
    create_sample_dtype,
    format_file_header,
    format_stream_header,
)


@dataclass
class _StreamState:
    stream_id: bytes  # Starts each of the stream's chunks.
    sample_dtype: np.dtype | None
    first_s: float = 0.0
    last_s: float = 0.0
    sample_count: int = 0


class XdfWriter:
    """A Sink that writes to a new file.

    Args:
        path: Must not exist.
        synthetic: Marks every stream as synthetic in its header.
        identity: Is stored in the file header. See `Run.identity`.
    """

    def __init__(self, path: Path, *, synthetic: bool = False, identity: Mapping[str, str] | None = None) -> None:
        self._file = path.open("xb")
        self._is_synthetic = synthetic
        self._states: dict[str, _StreamState] = {}
        self._file.write(MAGIC)
        self._write_chunk(Tag.FILE_HEADER, format_file_header(identity or {}))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, error: BaseException | None, traceback: object) -> None:
        with self._file:
            if isinstance(error, OSError):
                return  # The last chunk may be truncated, and a footer after it would hide that.
            for state in self._states.values():
                footer = (
                    f"<info><first_timestamp>{state.first_s}</first_timestamp>"
                    f"<last_timestamp>{state.last_s}</last_timestamp>"
                    f"<sample_count>{state.sample_count}</sample_count></info>"
                )
                self._write_chunk(Tag.STREAM_FOOTER, state.stream_id + footer.encode())
            self.sync()

    def write(self, stream: StreamSpec, times_s: Sequence[float] | np.ndarray, values: Values) -> None:
        if not len(times_s):
            return
        state = self._states.get(stream.name) or self._add_stream(stream, float(times_s[0]))
        body = _encode_samples(state.sample_dtype, times_s, values)
        self._write_chunk(Tag.SAMPLES, state.stream_id + _encode_length(len(times_s)) + body)
        if not state.sample_count:
            state.first_s = float(times_s[0])
        state.last_s = float(times_s[-1])
        state.sample_count += len(times_s)

    def write_clock_offset(self, stream: StreamSpec, sender_time_s: float, offset_s: float) -> None:
        """Record that adding `offset_s` to the sender's timestamps puts them on the recorder's clock."""
        state = self._states.get(stream.name) or self._add_stream(stream, sender_time_s)
        self._write_chunk(Tag.CLOCK_OFFSET, state.stream_id + struct.pack("<dd", sender_time_s, offset_s))

    def sync(self) -> None:
        """Flush everything written so far to the disk."""
        self._write_chunk(Tag.BOUNDARY, BOUNDARY)
        self._file.flush()
        os.fsync(self._file.fileno())

    def _add_stream(self, spec: StreamSpec, time_s: float) -> _StreamState:
        state = _StreamState(struct.pack("<I", len(self._states) + 1), create_sample_dtype(spec))
        self._states[spec.name] = state
        header = format_stream_header(replace(spec, synthetic=self._is_synthetic))
        self._write_chunk(Tag.STREAM_HEADER, state.stream_id + header)
        if not spec.source_xml:  # The session's own streams are on the recorder's clock.
            self.write_clock_offset(spec, time_s, 0.0)
        return state

    def _write_chunk(self, tag: Tag, content: bytes) -> None:
        encoded_tag = struct.pack("<H", tag)
        self._file.write(_encode_length(len(encoded_tag) + len(content)) + encoded_tag + content)


def _encode_samples(sample_dtype: np.dtype | None, times_s: Sequence[float] | np.ndarray, values: Values) -> bytes:
    if sample_dtype is None:
        parts = []
        for time_s, row in zip(times_s, values, strict=True):
            parts.append(struct.pack("<Bd", TIMESTAMP_BYTES, time_s))
            parts += [_encode_length(len(text)) + text for text in map(str.encode, row)]
        return b"".join(parts)
    samples = np.empty(len(times_s), sample_dtype)
    samples["timestamp_bytes"] = TIMESTAMP_BYTES
    samples["time_s"] = times_s
    samples["values"] = values
    return samples.tobytes()


def _encode_length(value: int) -> bytes:
    """Encode XDF's variable-length integer: its width in bytes, then its value."""
    return struct.pack("<BB", 1, value) if value < 256 else struct.pack("<BI", 4, value)
