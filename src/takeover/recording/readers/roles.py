"""Infers the roles of channels that neither their file's format nor study.yaml assigns."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import batched

from takeover.recording.roles import PPG_ROLE, SENSOR_ROLES, find_role
from takeover.recording.streams import Stream, StreamSpec

# Channels such as GSR_Range or "Breathing interval" describe a signal, and are not that signal.
DERIVED_NAME = re.compile(r"(?<![a-z])(range|status|quality|rate|interval|hr|ibi|rr|peaks?)(?![a-z])|tohr")
POLAR_PPG_PATTERN = r"^channel[ _]0$"  # In a table that also has the column "ambient".

type Candidate = tuple[int, tuple[int, ...]]  # A stream's index, and the indices of its channels.


def find_role_channels(names: Sequence[str], role_name: str) -> list[int]:
    """Return the indices of the channel `names` that match the role's `name_pattern`."""
    role = SENSOR_ROLES[role_name]
    if role.name_pattern is None:
        return []
    names = [name.lower() for name in names]
    pattern = rf"(?<![a-z])({role.name_pattern})"
    if role is PPG_ROLE and "ambient" in names:
        pattern += f"|{POLAR_PPG_PATTERN}"
    return [index for index, name in enumerate(names) if re.search(pattern, name) and not DERIVED_NAME.search(name)]


def find_role_candidates(streams: Sequence[Stream], role_name: str) -> list[Candidate]:
    """Return the channels that could have the role, by the strongest evidence that any stream offers.

    That is a declared role, else the names of channels, else the type of a stream with the role's channel count.
    """
    by_declaration: list[Candidate] = []
    by_name: list[Candidate] = []
    by_type: list[Candidate] = []
    for stream_index, stream in enumerate(streams):
        spec = stream.spec
        declared_indices = dict(spec.roles).get(role_name)
        if declared_indices is not None:
            by_declaration.append((stream_index, declared_indices))
        elif spec.format != "string":
            by_name += [(stream_index, indices) for indices in _match_channel_names(spec, role_name)]
            if _has_role_type(spec, role_name):
                by_type.append((stream_index, tuple(range(len(spec.channels)))))
    return by_declaration or by_name or by_type


def _match_channel_names(spec: StreamSpec, role_name: str) -> list[tuple[int, ...]]:
    """Return the unassigned channels whose names match, in consecutive groups of the role's channel count."""
    used_indices = {index for _, indices in spec.roles for index in indices}
    matches = [index for index in find_role_channels(spec.channels, role_name) if index not in used_indices]
    channel_count = SENSOR_ROLES[role_name].channel_count
    if len(matches) % channel_count:
        return []
    return list(batched(matches, channel_count, strict=True))


def _has_role_type(spec: StreamSpec, role_name: str) -> bool:
    role = SENSOR_ROLES[role_name]
    if spec.roles or role.name_pattern is None or len(spec.channels) != role.channel_count:
        return False
    return find_role(spec.type) is role or bool(find_role_channels([spec.type], role_name))


def describe_channel(stream: Stream, channel_index: int) -> str:
    return f"{stream.spec.channels[channel_index]!r} of {stream.spec.name!r}"


def set_role(
    streams: Sequence[Stream], role_name: str, stream_index: int | None, indices: tuple[int, ...]
) -> list[Stream]:
    """Return `streams` with the role on the channels `indices` of one stream, or of none if `stream_index` is None."""
    result = []
    for index, stream in enumerate(streams):
        roles = [entry for entry in stream.spec.roles if entry[0] != role_name]
        if index == stream_index:
            roles.append((role_name, indices))
        result.append(replace(stream, spec=replace(stream.spec, roles=tuple(roles))))
    return result
