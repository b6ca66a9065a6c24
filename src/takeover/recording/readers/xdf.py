"""XDF from any recorder. A damaged file gives its intact chunks."""

from dataclasses import replace
from pathlib import Path

from takeover.common.errors import TakeoverError
from takeover.recording.readers.content import FileContent, FileFormat, ReadOptions
from takeover.recording.streams import Stream
from takeover.recording.xdf_format import MAGIC
from takeover.recording.xdf_salvage import SalvagedXdf, salvage_xdf


def matches_file(path: Path, head: list[str]) -> bool:
    return path.suffix.lower() == ".xdf"


def read_file(path: Path, head: list[str], options: ReadOptions) -> FileContent:
    """Return the streams that have samples, on the recorder's clock.

    A stream is renamed to NAME@HOST if `options.hostnames` expects it from another host, or if it expects none and
    several hosts sent that name.
    """
    data = path.read_bytes()
    if not data.startswith(MAGIC):
        raise TakeoverError(f"{path}: not an XDF file. Check the path.")
    xdf = salvage_xdf(data, lambda spec: options.stream_name in (None, spec.name), keep_chunk_before_damage=True)
    entries = [(stream, hostname) for stream, hostname in xdf.streams_with_hostnames if len(stream.times_s)]
    if not entries:
        raise TakeoverError(
            f"{path}: no stream {options.stream_name or 'in it'} has samples. Check the file and --name."
        )
    streams = []
    for stream, hostname in entries:
        name = stream.spec.name
        if name in options.hostnames:
            keeps_name = hostname.casefold() in ("", options.hostnames[name].casefold())
        else:
            keeps_name = all(other_host == hostname for other, other_host in entries if other.spec.name == name)
        streams.append(stream if keeps_name else replace(stream, spec=replace(stream.spec, name=f"{name}@{hostname}")))
    return FileContent(streams, warnings=_describe_damage(path, xdf, streams))


def _describe_damage(path: Path, xdf: SalvagedXdf, streams: list[Stream]) -> list[str]:
    """Return one warning about the damage and the recovered `streams`, or none if the file is intact."""
    damage = []
    if xdf.gaps:
        damage.append(f"is damaged in {len(xdf.gaps)} region(s), from byte {xdf.gaps[0].start_byte:,}")
    if xdf.has_undeclared_samples:
        damage.append("has lost the header of a stream")
    if xdf.ends_within_chunk:
        damage.append("ends in the middle of a chunk")
    if not damage:
        return []
    sample_counts = ", ".join(f"{len(stream.times_s):,} samples of {stream.spec.name!r}" for stream in streams)
    return [f"{path} {', and '.join(damage)}. Recovered {sample_counts}."]


FORMAT = FileFormat("an XDF recorder", matches_file, read_file)
