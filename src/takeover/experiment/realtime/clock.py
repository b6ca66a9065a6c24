"""The clock of real time."""

import logging
import math
import time
from collections import deque
from collections.abc import Callable
from dataclasses import replace

from pylsl import local_clock

from takeover.experiment.session.telemetry import TIMING
from takeover.recording.markers import OverrunMarker, write_marker
from takeover.recording.streams import Sink

MAX_TICK_LAG_S = 0.25  # Above this lag, reset the tick schedule and write an "overrun" marker.
OVERRUN_WARNING_S = 5.0
WORK_HISTORY_TICKS = 3

logger = logging.getLogger(__name__)


class RealTimeClock:
    """A `Clock` on the LSL clock.

    Args:
        poll: Is called at the start of each tick with a timeout in s. It handles the pending messages, and returns
            whether the drive is paused. The tick does not start until it returns False.
    """

    def __init__(self, tick_s: float, sink: Sink, poll: Callable[[float], bool]) -> None:
        self._tick_s = tick_s
        self._sink = sink
        self._poll = poll
        self._timing_stream = replace(TIMING, rate_hz=1 / tick_s)
        self._scheduled_s: float = local_clock()
        self._tick_start_s = self._scheduled_s
        self._tick_count = 0
        self._lag_s = 0.0
        self._overrun_s = -math.inf
        self._recent_work_s = deque([0.0], WORK_HISTORY_TICKS)

    @property
    def scheduled_s(self) -> float:
        return self._scheduled_s

    @property
    def tick_start_s(self) -> float:
        return self._tick_start_s

    @property
    def has_recent_overrun(self) -> bool:
        return self.get_time_s() - self._overrun_s < OVERRUN_WARNING_S

    @property
    def is_catching_up(self) -> bool:
        """Whether this tick is overdue after a stall, and ticks are fast enough to get back on schedule."""
        return self._lag_s > self._tick_s / 2 > min(self._recent_work_s)

    def get_time_s(self) -> float:
        return float(local_clock())

    def start_schedule(self) -> None:
        """Schedule the following ticks from the current time."""
        self._scheduled_s = local_clock()

    def restart_schedule(self) -> None:
        self._scheduled_s = self._tick_start_s

    def tick(self) -> float:
        self._tick_count += 1
        self._recent_work_s.append(local_clock() - self._tick_start_s)
        self._scheduled_s += self._tick_s
        time.sleep(max(self._scheduled_s - local_clock(), 0.0))
        self._tick_start_s = local_clock()
        is_paused = self._poll(0.0)
        while is_paused:
            is_paused = self._poll(self._tick_s)
            self._tick_start_s = local_clock()
            self.restart_schedule()
        self._lag_s = self._tick_start_s - self._scheduled_s
        if self._lag_s > MAX_TICK_LAG_S:
            logger.info("A tick started %.3f s late.", self._lag_s)
            write_marker(self._sink, self._tick_start_s, OverrunMarker(lost_s=self._lag_s))
            self._overrun_s = self._tick_start_s
            self.restart_schedule()
        return self._tick_start_s

    def write_timing_sample(self, server_wait_s: float) -> None:
        """Call at the end of a tick, which waited `server_wait_s` for the simulator's server."""
        work_s = local_clock() - self._tick_start_s - server_wait_s
        sample = [self._tick_count * self._tick_s, self._lag_s, work_s, server_wait_s]
        self._sink.write(self._timing_stream, [self._tick_start_s], [sample])
