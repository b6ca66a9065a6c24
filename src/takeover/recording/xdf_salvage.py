"""Reads the intact chunks of a damaged XDF file, and locates the damage in time."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from takeover.recording.streams import Stream, StreamSpec
from takeover.recording.xdf_format import BOUNDARY, MAGIC, Tag, parse_identity
from takeover.recording.xdf_reader import DECODING_ERRORS, XdfDecoder, count_written_bytes, iterate_chunks

CHUNK_START = re.compile(rb"(?=(?:\x01.|\x04.{4})[\x02-\x06]\x00)", re.DOTALL)  # A length, then a tag.
RESYNC_CHUNK_COUNT = 3  # The number of consecutive well-formed chunks that confirms a chunk boundary.
FOOTER_SAMPLE_COUNT = re.compile(rb"<sample_count>(\d{1,18})<")
KNOWN_TAGS = frozenset(map(int, Tag))


class Gap(NamedTuple):
    """A sequence of unreadable chunks."""

    start_byte: int
    sample_counts: dict[str, int]  # The samples read before the gap, by stream name.


class _Chunk(NamedTuple):
    start_byte: int
    end_byte: int = 0
    tag: int = 0
    content: memoryview | None = None  # None for unreadable bytes.
    precedes_damage: bool = False


@dataclass(frozen=True)
class SalvagedXdf:
    streams: dict[str, Stream]
    gaps: list[Gap]
    footer_sample_counts: dict[str, int]
    has_undeclared_samples: bool  # The header of their stream is lost.
    streams_with_hostnames: list[tuple[Stream, str]]  # Unlike `streams`, it keeps all streams that share a name.
    ends_within_chunk: bool

    def is_complete(self, name: str) -> bool:
        """Return whether the stream has all the samples that its footer counts."""
        return self.footer_sample_counts.get(name) == len(self.streams[name].times_s)

    def get_gap_bounds_s(self, gap: Gap, name: str) -> tuple[float, float]:
        """Return the times of the stream's last sample before the gap and first after it; infinite without one."""
        times_s = self.streams[name].times_s
        index = min(gap.sample_counts.get(name, 0), len(times_s))
        before_s = times_s[index - 1] if index else -math.inf
        after_s = times_s[index] if index < len(times_s) else math.inf
        return before_s, after_s


def read_identity(data: bytes) -> dict[str, str]:
    """Return the identity in the file header. It is empty if the header is damaged or has none."""
    with suppress(*DECODING_ERRORS, StopIteration):
        _, content, _ = next(iterate_chunks(data, len(MAGIC), len(data)))
        return parse_identity(bytes(content))
    return {}


def read_stream_specs(path: Path) -> list[StreamSpec]:
    """Return the intact stream headers, without decoding any samples."""
    specs: list[StreamSpec] = []

    def collect_spec(spec: StreamSpec) -> bool:
        specs.append(spec)
        return False

    salvage_xdf(path.read_bytes(), collect_spec)
    return specs


def salvage_xdf(
    data: bytes,
    predicate: Callable[[StreamSpec], bool],
    corrupt_ranges: Sequence[range] = (),
    *,
    keep_chunk_before_damage: bool = False,
) -> SalvagedXdf:
    """Decode the intact chunks of `data`. A last chunk that a crash truncated is not a gap.

    Args:
        data: The contents of an XDF file.
        predicate: Selects the streams to decode, by their header.
        corrupt_ranges: Sorted byte ranges that failed their checksum. Chunks that overlap them are skipped.
        keep_chunk_before_damage: Keep the chunk that precedes a malformed one, although the damage may begin within
            its last values.
    """
    decoder = XdfDecoder(predicate)
    gaps: list[Gap] = []
    was_decoded = True
    ends_within_chunk = False
    for chunk in _split_chunks(data, corrupt_ranges):
        is_skipped = chunk.precedes_damage and not keep_chunk_before_damage
        is_decoded = not is_skipped and _try_decode_chunk(decoder, chunk)
        if was_decoded and not is_decoded:
            gaps.append(Gap(chunk.start_byte, decoder.get_sample_counts()))
        was_decoded = is_decoded
        ends_within_chunk = chunk.content is not None and chunk.end_byte < len(data)
    count_matches = {name: FOOTER_SAMPLE_COUNT.search(footer) for name, footer in decoder.footers.items()}
    streams = decoder.build_streams()
    return SalvagedXdf(
        streams={stream.spec.name: stream for stream in streams},
        gaps=gaps,
        footer_sample_counts={name: int(match[1]) for name, match in count_matches.items() if match},
        has_undeclared_samples=decoder.has_undeclared_samples,
        streams_with_hostnames=list(zip(streams, decoder.get_hostnames(), strict=True)),
        ends_within_chunk=ends_within_chunk,
    )


def _try_decode_chunk(decoder: XdfDecoder, chunk: _Chunk) -> bool:
    if chunk.content is None:
        return False
    try:
        decoder.add_chunk(chunk.tag, chunk.content)
    except DECODING_ERRORS:
        return False
    return True


def _split_chunks(data: bytes, corrupt_ranges: Sequence[range]) -> Iterator[_Chunk]:
    start = 0
    for corrupt_range in _merge_ranges(corrupt_ranges):
        yield from _split_segment(data[: corrupt_range.start], start)
        yield _Chunk(corrupt_range.start)
        start = corrupt_range.stop
    yield from _split_segment(data, start)


def _merge_ranges(ranges: Sequence[range]) -> list[range]:
    merged: list[range] = []
    for current in ranges:
        start = merged.pop().start if merged and merged[-1].stop == current.start else current.start
        merged.append(range(start, current.stop))
    return merged


def _split_segment(data: bytes, start: int) -> list[_Chunk]:
    """Return the chunks of `data` from byte `start` on, which need not be a chunk boundary."""
    chunks: list[_Chunk] = []
    written_bytes = count_written_bytes(data)
    position = _find_chunk_start(data, start, written_bytes) if start else len(MAGIC)
    while position is not None and position < written_bytes:
        is_malformed = False
        try:
            for tag, content, end in iterate_chunks(data, position, written_bytes):
                if tag not in KNOWN_TAGS:
                    raise ValueError(f"tag {tag} is unknown")
                chunks.append(_Chunk(position, end, tag, content))
                position = end
        except DECODING_ERRORS:
            is_malformed = True
        failure_byte = position
        position = _find_chunk_start(data, failure_byte + 1, written_bytes)
        if is_malformed or position is not None:
            if chunks and chunks[-1].tag == Tag.SAMPLES:
                chunks[-1] = chunks[-1]._replace(precedes_damage=True)
            chunks.append(_Chunk(failure_byte))
    return chunks


def _find_chunk_start(data: bytes, start: int, written_bytes: int) -> int | None:
    """Return the first position from `start` on at which a boundary chunk or a sequence of valid chunks begins."""
    for match in CHUNK_START.finditer(data, start):
        with suppress(*DECODING_ERRORS, StopIteration):
            _, content, _ = next(iterate_chunks(data, match.start(), written_bytes))
            if content == BOUNDARY:
                return match.start()
            chain = list(islice(iterate_chunks(data, match.start(), written_bytes), RESYNC_CHUNK_COUNT))
            is_confirmed = len(chain) == RESYNC_CHUNK_COUNT or chain[-1][2] == len(data)
            if is_confirmed and all(tag in KNOWN_TAGS for tag, _, _ in chain):
                return match.start()
    return None
