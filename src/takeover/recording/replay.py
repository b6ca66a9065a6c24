"""Plays a recording as live streams, in place of a device."""

import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np
import pylsl

from takeover.common.progress import track_progress
from takeover.recording.outlets import Outlet, publish_stream
from takeover.recording.streams import MARKERS, Stream
from takeover.recording.xdf_salvage import read_stream_specs

PUSH_RATE_HZ = 50
FLUSH_DELAY_S = 0.5  # Closing an LSL outlet drops what it has not yet sent.


def is_participant_data(path: Path) -> bool:
    """Return whether `path` is a session's recording, or is inside a study's raw/ directory."""
    if any(parent.name == "raw" and (parent.parent / "study.yaml").exists() for parent in path.resolve().parents):
        return True
    return path.suffix.lower() == ".xdf" and any(spec.name == MARKERS.name for spec in read_stream_specs(path))


def play_streams(
    streams: Sequence[Stream], *, over_lsl: bool = False, loop: bool = False, lead_in_s: float = 0.0
) -> None:
    """Publish `streams` in real time, with timestamps on the current LSL clock.

    Args:
        streams: Each must have a sample.
        over_lsl: Publish to the network, instead of to this computer only.
        loop: Repeat until interrupted.
        lead_in_s: The delay before the first sample, during which receivers can connect.
    """
    first_s = min(stream.times_s.min() for stream in streams)
    streams = [replace(stream, times_s=stream.times_s - first_s) for stream in streams]
    duration_s = max(stream.times_s.max() + 1 / (stream.spec.rate_hz or PUSH_RATE_HZ) for stream in streams)
    with ExitStack() as stack:
        outlets = [stack.enter_context(publish_stream(stream.spec, over_lsl=over_lsl)) for stream in streams]
        start_s = pylsl.local_clock() + lead_in_s
        _push_streams(streams, outlets, start_s, duration_s)
        while loop:
            start_s += duration_s
            _push_streams(streams, outlets, start_s, duration_s)
        time.sleep(FLUSH_DELAY_S)


def _push_streams(streams: Sequence[Stream], outlets: Sequence[Outlet], start_s: float, duration_s: float) -> None:
    """Push each sample once the LSL clock reaches `start_s` plus its time."""
    send_times_s = [np.maximum.accumulate(stream.times_s) for stream in streams]
    sent_counts = [0] * len(streams)
    for push_number in track_progress(range(1, int(duration_s * PUSH_RATE_HZ) + 2), "Replaying"):
        elapsed_s = min(push_number / PUSH_RATE_HZ, duration_s)
        time.sleep(max(0.0, start_s + elapsed_s - pylsl.local_clock()))
        for index, (stream, outlet) in enumerate(zip(streams, outlets, strict=True)):
            rows = slice(sent_counts[index], int(np.searchsorted(send_times_s[index], elapsed_s, "right")))
            if rows.stop > rows.start:
                outlet.push_chunk(stream.values[rows].tolist(), (start_s + stream.times_s[rows]).tolist())
                sent_counts[index] = rows.stop
