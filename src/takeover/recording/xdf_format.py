"""The parts of XDF 1.0 that its writer and its reader share. All numbers are little-endian."""

from collections.abc import Mapping
from enum import IntEnum
from xml.etree import ElementTree

import numpy as np

from takeover.recording.streams import StreamSpec

MAGIC = b"XDF:"
BOUNDARY = bytes.fromhex("43A546DCCBF5410FB30ED5467383CBE4")
IDENTITY_PREFIX = "takeover_"
MAX_CHANNEL_COUNT = 100_000
TIMESTAMP_BYTES = 8
NUMBER_TYPES = {"int8": "i1", "int16": "<i2", "int32": "<i4", "int64": "<i8", "float32": "<f4", "double64": "<f8"}


class Tag(IntEnum):
    FILE_HEADER = 1
    STREAM_HEADER = 2
    SAMPLES = 3
    CLOCK_OFFSET = 4
    BOUNDARY = 5
    STREAM_FOOTER = 6


def create_sample_dtype(spec: StreamSpec) -> np.dtype | None:
    """Return the binary layout of a sample that has a timestamp, or None for a string stream."""
    if spec.format == "string":
        return None
    values_field = ("values", NUMBER_TYPES[spec.format], (len(spec.channels),))
    return np.dtype([("timestamp_bytes", "u1"), ("time_s", "<f8"), values_field])


def format_file_header(identity: Mapping[str, str]) -> bytes:
    info = ElementTree.Element("info")
    ElementTree.SubElement(info, "version").text = "1.0"
    for key, value in identity.items():
        ElementTree.SubElement(info, IDENTITY_PREFIX + key).text = value
    return b'<?xml version="1.0"?>' + bytes(ElementTree.tostring(info))


def parse_identity(file_header: bytes) -> dict[str, str]:
    elements = (element for element in ElementTree.fromstring(file_header) if element.tag.startswith(IDENTITY_PREFIX))
    return {element.tag.removeprefix(IDENTITY_PREFIX): element.text or "" for element in elements}


def format_stream_header(spec: StreamSpec) -> bytes:
    info = ElementTree.Element("info")
    fields = {
        "name": spec.name,
        "type": spec.type,
        "channel_count": len(spec.channels),
        "nominal_srate": spec.rate_hz,
        "channel_format": spec.format,
    }
    for tag, value in fields.items():
        ElementTree.SubElement(info, tag).text = str(value)
    description = ElementTree.SubElement(info, "desc")
    channels = ElementTree.SubElement(description, "channels")
    for index, label in enumerate(spec.channels):
        channel = ElementTree.SubElement(channels, "channel")
        ElementTree.SubElement(channel, "label").text = label
        if unit := spec.get_unit(index):
            ElementTree.SubElement(channel, "unit").text = unit
    # Without this flag, pyxdf fits one line across a gap, which moves samples by up to half the gap's length.
    synchronization = ElementTree.SubElement(description, "synchronization")
    ElementTree.SubElement(synchronization, "can_drop_samples").text = "true"
    roles = ElementTree.SubElement(description, "takeover_roles")
    for role, indices in spec.roles:
        ElementTree.SubElement(roles, role).text = " ".join(map(str, indices))
    ElementTree.SubElement(description, "synthetic").text = str(spec.synthetic).lower()
    if spec.source_xml:
        ElementTree.SubElement(description, "source").append(ElementTree.fromstring(spec.source_xml))
    return bytes(ElementTree.tostring(info, encoding="utf-8"))


def parse_stream_header(xml: bytes | str) -> StreamSpec:
    """Parse an XDF stream header, or LSL's description of a live stream, which is the same XML.

    Raises:
        ValueError, ElementTree.ParseError: The header is invalid.
    """
    info = ElementTree.fromstring(xml)
    channel_count = int(info.findtext("channel_count", ""))
    if not 0 < channel_count <= MAX_CHANNEL_COUNT:
        raise ValueError(f"channel_count must be between 1 and {MAX_CHANNEL_COUNT}, got {channel_count}")
    rate_hz = float(info.findtext("nominal_srate", "0"))
    if not 0 <= rate_hz < np.inf:
        raise ValueError(f"nominal_srate must be finite and not negative, got {rate_hz}")
    channel_format = info.findtext("channel_format", "")
    if channel_format not in (*NUMBER_TYPES, "string"):
        raise ValueError(f"channel_format {channel_format!r} is unknown")
    roles = tuple(
        (role.tag, tuple(map(int, (role.text or "").split()))) for role in info.findall("desc/takeover_roles/*")
    )
    if not all(0 <= index < channel_count for _, indices in roles for index in indices):
        raise ValueError(f"takeover_roles {roles} refers to a channel outside channel_count={channel_count}")
    channels = info.findall("desc/channels/channel")
    labels = tuple(channel.findtext("label", "") for channel in channels)
    if len(labels) != channel_count or not all(labels):
        labels = tuple(f"ch{index + 1}" for index in range(channel_count))
    units = tuple(channel.findtext("unit", "") for channel in channels)
    if len(units) != channel_count or not any(units):
        units = ()
    return StreamSpec(
        name=info.findtext("name", ""),
        type=info.findtext("type", ""),
        channels=labels,
        rate_hz=rate_hz,
        format=channel_format,
        roles=roles,
        units=units,
        synthetic=info.findtext("desc/synthetic") == "true",
    )
