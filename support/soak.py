"""Records counters from six LSL streams, and counts the lost and repeated samples. Needs Linux."""

import multiprocessing
import os
import time
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pylsl

from takeover.common.message_pipe import MessagePipe
from takeover.recording.outlets import create_lsl_outlet
from takeover.recording.recorder import Recorder, StartRecording
from takeover.recording.settings import RecordingSettings
from takeover.recording.streams import StreamSpec
from takeover.recording.xdf_reader import read_xdf

STREAM_LAYOUTS = ((1000, 1), (1000, 1), (1000, 1), (100, 6), (100, 1), (30, 6))  # (rate in Hz, channel count)
STREAMS = [
    StreamSpec(f"counter-{index}", "Counter", tuple("abcdef"[:channel_count]), rate_hz)
    for index, (rate_hz, channel_count) in enumerate(STREAM_LAYOUTS)
]
PUSH_INTERVAL_S = 0.02
MAX_USAGE_INTERVAL_S = 10.0


class ResourceUsage(NamedTuple):
    time_s: float
    cpu_s: float
    resident_mb: float


class SoakResult(NamedTuple):
    stream_count: int
    shortest_stream_s: float
    sample_count: int
    lost_count: int
    repeated_count: int
    cpu_percent: float
    memory_at_start_mb: float
    memory_at_end_mb: float


def send_counters() -> None:
    """Send STREAMS until the parent process exits."""
    outlets = [create_lsl_outlet(spec) for spec in STREAMS]
    sent_counts = [0] * len(STREAMS)
    start_s = pylsl.local_clock()
    while multiprocessing.parent_process().is_alive():
        time.sleep(PUSH_INTERVAL_S)
        for index, (spec, outlet) in enumerate(zip(STREAMS, outlets, strict=True)):
            counts = np.arange(sent_counts[index], int((pylsl.local_clock() - start_s) * spec.rate_hz), dtype=float)
            if len(counts):
                values = np.repeat(counts[:, None], len(spec.channels), axis=1)
                outlet.push_chunk(values, start_s + counts[-1] / spec.rate_hz)
                sent_counts[index] += len(counts)


def record_counters(connection: Connection) -> None:
    """Record STREAMS, and report over `connection` whether all of them are ready."""
    pipe = MessagePipe(connection)
    settings = RecordingSettings(streams=[{"name": spec.name} for spec in STREAMS])
    Recorder(settings, [pipe], lambda statuses, _: pipe.send(all(status.error is None for status in statuses))).run()


def read_resource_usage(pid: int) -> ResourceUsage:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    user_ticks, system_ticks = map(int, fields[11:13])
    resident_pages = int(fields[21])
    cpu_s = (user_ticks + system_ticks) / os.sysconf("SC_CLK_TCK")
    return ResourceUsage(pylsl.local_clock(), cpu_s, resident_pages * os.sysconf("SC_PAGE_SIZE") / 1e6)


def run_soak(path: Path, duration_s: float) -> SoakResult:
    """Record to `path` for `duration_s`, with the sender and the recorder in separate processes."""
    context = multiprocessing.get_context("spawn")
    parent_connection, child_connection = context.Pipe()
    sender = context.Process(target=send_counters, daemon=True)
    recorder = context.Process(target=record_counters, args=(child_connection,), daemon=True)
    sender.start()
    recorder.start()
    pipe = MessagePipe(parent_connection)
    while not any(pipe.receive_pending(1.0)):
        assert recorder.is_alive()
    pipe.send(StartRecording(path))
    start_s = pylsl.local_clock()
    usages = []
    while pylsl.local_clock() - start_s < duration_s:
        time.sleep(min(duration_s / 10, MAX_USAGE_INTERVAL_S))
        list(pipe.receive_pending())  # Discards the status reports.
        usages.append(read_resource_usage(recorder.pid))
    pipe.close()
    recorder.join()
    sender.kill()
    return summarize_soak(path, usages[0], usages[-1])


def summarize_soak(path: Path, first: ResourceUsage, last: ResourceUsage) -> SoakResult:
    streams = read_xdf(path, lambda spec: spec.type == "Counter")
    steps = np.concatenate([np.diff(stream.values[:, 0]) for stream in streams])
    return SoakResult(
        stream_count=len(streams),
        shortest_stream_s=min(np.ptp(stream.times_s) for stream in streams),
        sample_count=len(steps) + len(streams),
        lost_count=int((steps[steps > 1] - 1).sum()),
        repeated_count=int((steps < 1).sum()),
        cpu_percent=100 * (last.cpu_s - first.cpu_s) / (last.time_s - first.time_s),
        memory_at_start_mb=first.resident_mb,
        memory_at_end_mb=last.resident_mb,
    )
