"""Measures the wall time, the CPU time and the memory of functions and commands."""

import os
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple, Self

import numpy as np
import psutil

# A command is polled less often as it runs longer, so that polling adds little to any duration.
MIN_POLL_INTERVAL_S = 0.005
MAX_POLL_INTERVAL_S = 0.5
POLL_INTERVAL_FRACTION = 0.02
MIN_PRINTED_SILENCE_S = 10.0
TERMINAL_VARIABLES = {"TTY_COMPATIBLE": "1", "TTY_INTERACTIVE": "1", "TERM": "xterm"}  # Progress bars are then drawn.


class Measurement(NamedTuple):
    """The cost of one call or command. What was not measured is None.

    Attributes:
        duration_s: The wall time.
        cpu_s: The CPU time. For a command, that of all its processes.
        peak_mb: For a function, what it allocates. For a command, the resident memory (RSS) summed over its processes.
        peak_pss_mb: As `peak_mb`, but a page that processes share counts once.
        silence_s: The longest wall time in which a command printed nothing, not even a progress bar.
    """

    duration_s: float
    cpu_s: float | None = None
    peak_mb: float | None = None
    peak_pss_mb: float | None = None
    silence_s: float | None = None

    def __str__(self) -> str:
        parts = [f"{self.duration_s:.3g} s"]
        if self.cpu_s is not None:
            parts.append(f"CPU {self.cpu_s:.3g} s")
        if self.peak_mb is not None:
            parts.append(f"{self.peak_mb:.0f} MB")
        if self.peak_pss_mb is not None:
            parts.append(f"PSS {self.peak_pss_mb:.0f} MB")
        if self.silence_s is not None and self.silence_s >= MIN_PRINTED_SILENCE_S:
            parts.append(f"silent for {self.silence_s:.0f} s")
        return ", ".join(parts)


class CpuTimer:
    """A context manager that sets `duration_s` to the CPU time of its block, by default that of all threads."""

    def __init__(self, clock: Callable[[], float] = time.process_time) -> None:
        self._clock = clock
        self.duration_s = float("nan")

    def __enter__(self) -> Self:
        self._start_s = self._clock()
        return self

    def __exit__(self, *_: object) -> None:
        self.duration_s = self._clock() - self._start_s


def measure_calls(function: Callable[[], object], repeat_count: int = 3) -> Measurement:
    """Return the median wall time and the median CPU time of `repeat_count` calls."""
    durations_s = []
    for _ in range(repeat_count):
        start_s = time.perf_counter()
        with CpuTimer() as timer:
            function()
        durations_s.append((time.perf_counter() - start_s, timer.duration_s))
    return Measurement(*np.median(durations_s, axis=0).tolist())


def measure_median_s(function: Callable[[], object], repeat_count: int = 3) -> float:
    """Return the median wall time of `repeat_count` calls, in seconds."""
    return measure_calls(function, repeat_count).duration_s


def measure_function(function: Callable[[], object], repeat_count: int = 3) -> Measurement:
    """Return the median times after a warm-up call, and the peak of the memory that one call allocates."""
    function()
    measurement = measure_calls(function, repeat_count)
    tracemalloc.start()
    function()
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return measurement._replace(peak_mb=peak_bytes / 1e6)


class ProcessTreeUsage:
    """The CPU time and the peak memory of a process with its descendants, as of the last call of `poll`."""

    def __init__(self, root: psutil.Process, reads_pss: bool = False) -> None:
        self._root = root
        self._reads_pss = reads_pss and psutil.LINUX
        self._cpu_s: dict[psutil.Process, float] = {}  # Processes that have exited keep their entries.
        self.peak_mb = 0.0
        self.peak_pss_mb = 0.0 if self._reads_pss else None

    @property
    def cpu_s(self) -> float:
        return sum(self._cpu_s.values())

    def poll(self) -> None:
        with suppress(psutil.Error):  # A process exited meanwhile.
            processes = [self._root, *self._root.children(recursive=True)]
            self._cpu_s |= {process: sum(process.cpu_times()[:2]) for process in processes}
            self.peak_mb = max(self.peak_mb, sum(process.memory_info().rss for process in processes) / 1e6)
            if self.peak_pss_mb is not None:
                pss_mb = sum(process.memory_full_info().pss for process in processes) / 1e6
                self.peak_pss_mb = max(self.peak_pss_mb, pss_mb)


def measure_command(*arguments: object, reads_pss: bool = False) -> Measurement:
    """Run `takeover` with `arguments`, as in a terminal.

    Args:
        reads_pss: Also measure `peak_pss_mb`. It needs Linux, and each poll then takes milliseconds.
    """
    command = [sys.executable, "-m", "takeover", *map(str, arguments)]
    with tempfile.TemporaryFile() as output:
        start_s = last_output_s = time.perf_counter()
        process = psutil.Popen(command, stdout=output, stderr=output, env=os.environ | TERMINAL_VARIABLES)
        usage = ProcessTreeUsage(process, reads_pss)
        output_bytes = 0
        silence_s = 0.0
        while True:
            usage.poll()
            now_s = time.perf_counter()
            silence_s = max(silence_s, now_s - last_output_s)
            if (size_bytes := os.fstat(output.fileno()).st_size) > output_bytes:
                output_bytes, last_output_s = size_bytes, now_s
            with suppress(psutil.TimeoutExpired):
                interval_s = min(MAX_POLL_INTERVAL_S, MIN_POLL_INTERVAL_S + POLL_INTERVAL_FRACTION * (now_s - start_s))
                exit_code = process.wait(interval_s)
                break
        duration_s = time.perf_counter() - start_s
        if exit_code:
            output.seek(0)
            raise RuntimeError(f"{command} exited with {exit_code}: {output.read()[-2000:].decode(errors='replace')}")
    return Measurement(duration_s, usage.cpu_s, usage.peak_mb, usage.peak_pss_mb, silence_s)
