"""Removes dates and clock channels from the streams of an export."""

import re
from dataclasses import replace

import numpy as np

from takeover.recording.streams import Stream

CLOCK_CHANNEL_PATTERN = re.compile(r"stamp|unix|(?<![a-z])(utc|date|datetime|year|month|day)(?![a-z])", re.IGNORECASE)
MIN_CLOCK_VALUE = 1e7  # below a date as YYYYMMDD, and below Unix time in any unit
CLOCK_SAMPLE_COUNT = 100  # Jitter can step a clock back, so only this many evenly spaced values must not decrease.
DATE_PATTERN = re.compile(
    r"((19|20)\d\d[-_. ]?\d\d?[-_. ]?\d\d?|\d\d?[-_. ]\d\d?[-_. ](19|20)?\d\d)([-_.T: ]?\d\d){0,3}\d*|\d{6,}"
)


def remove_dates(name: str) -> str:
    """Return `name` without dates and Unix times. An imported stream has its file's name, which often holds one."""
    return DATE_PATTERN.sub("", name)


def remove_clock_channels(stream: Stream) -> Stream:
    """Return `stream` without the channels that have no role, and the name or the values of a clock."""
    spec = stream.spec
    role_indices = {index for _, indices in spec.roles for index in indices}
    indices = [
        index
        for index, name in enumerate(spec.channels)
        if index in role_indices
        or not (CLOCK_CHANNEL_PATTERN.search(name) or _has_clock_values(stream.values[:, index]))
    ]
    channels = tuple(spec.channels[index] for index in indices)
    units = tuple(spec.units[index] for index in indices) if spec.units else ()
    return Stream(replace(spec, channels=channels, units=units, roles=()), stream.times_s, stream.values[:, indices])


def _has_clock_values(values: np.ndarray) -> bool:
    """Return whether most of `values` are at least MIN_CLOCK_VALUE, and those do not decrease."""
    large_values = values[values >= MIN_CLOCK_VALUE]
    step = len(large_values) // CLOCK_SAMPLE_COUNT + 1
    return bool(len(large_values) > np.isfinite(values).sum() / 2 and (np.diff(large_values[::step]) >= 0).all())
