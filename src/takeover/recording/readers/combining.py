"""Joins the streams that a device splits over several files."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from takeover.recording.readers.content import MAX_FORWARD_STEP_S, build_stream
from takeover.recording.streams import Stream
from takeover.signals.resampling import resample_to_grid
from takeover.signals.sample_clock import reconstruct_sample_clock

# The last word of each part's name -> that of the combined stream's name.
MOTION_PARTS = {("AX", "AY", "AZ", "GX", "GY", "GZ"): "IMU", ("AX", "AY", "AZ"): "ACC", ("ACC", "GYRO"): "IMU"}
MOTION_DEVICES = ("EmotiBit", "Polar")
MOTION_CHANNELS = ("ax", "ay", "az", "gx", "gy", "gz")


def concatenate_parts(streams: Sequence[Stream]) -> list[Stream]:
    """Join the streams of one name and layout that follow each other in time, as after a lost connection."""
    parts_by_layout: dict[object, list[Stream]] = {}
    for stream in streams:
        spec = stream.spec
        parts_by_layout.setdefault((spec.name, spec.channels, spec.units, spec.format), []).append(stream)
    result = []
    for parts in parts_by_layout.values():
        parts.sort(key=lambda part: part.times_s[0])
        pauses_s = [later.times_s[0] - earlier.times_s[-1] for earlier, later in pairwise(parts)]
        if pauses_s and all(0 < pause_s <= MAX_FORWARD_STEP_S for pause_s in pauses_s):
            times_s = np.concatenate([part.times_s for part in parts])
            parts = [replace(parts[0], times_s=times_s, values=np.concatenate([part.values for part in parts]))]
        result += parts
    return result


def combine_motion_streams(streams: Sequence[Stream]) -> list[Stream]:
    """Replace a device's separate accelerometer and gyroscope streams by one, on the accelerometer's timestamps."""
    result = list(streams)
    devices = [stream.spec.name.rpartition(" ")[0] for stream in streams if stream.spec.name.startswith(MOTION_DEVICES)]
    for device in dict.fromkeys(devices):
        for suffixes, combined_suffix in MOTION_PARTS.items():
            names = [f"{device} {suffix}" for suffix in suffixes]
            parts = [stream for name in names for stream in result if stream.spec.name == name]
            if [part.spec.name for part in parts] == names and all(len(part.times_s) > 1 for part in parts):
                result = [stream for stream in result if stream.spec.name not in names]
                result.append(_stack_parts(f"{device} {combined_suffix}", combined_suffix, parts))
    return result


def _stack_parts(name: str, stream_type: str, parts: list[Stream]) -> Stream:
    first = parts[0]
    if all(np.array_equal(part.times_s, first.times_s) for part in parts):
        times_s = first.times_s
        blocks = [part.values for part in parts]
    else:
        clocks = [reconstruct_sample_clock(part.times_s, part.spec.rate_hz) for part in parts]
        times_s = first.times_s[clocks[0].rows]
        blocks = [first.values[clocks[0].rows]]
        for part, clock in zip(parts[1:], clocks[1:], strict=True):
            is_held = [False] * len(part.spec.channels)
            blocks.append(resample_to_grid(clock.times_s, part.values[clock.rows], clocks[0].times_s, is_held))
    channels = dict(zip(MOTION_CHANNELS, np.hstack(blocks).T, strict=False))
    return build_stream(
        name,
        times_s,
        channels,
        [part.spec.get_unit(index) for part in parts for index in range(len(part.spec.channels))],
        stream_type=stream_type,
        rate_hz=first.spec.rate_hz,
        roles={"imu": MOTION_CHANNELS} if stream_type == "IMU" else None,
    )
