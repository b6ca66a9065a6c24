"""The clock of virtual time."""


class VirtualClock:
    """An ideal `Clock` that starts at 0: every tick starts on schedule, without waiting."""

    def __init__(self, tick_s: float) -> None:
        self.scheduled_s = 0.0
        self._tick_s = tick_s
        self._tick_count = 0
        self._time_s = 0.0
        self._dropped_s = 0.0

    def tick(self) -> float:
        self._tick_count += 1
        self.scheduled_s = self._tick_count * self._tick_s + self._dropped_s
        self._time_s = self.scheduled_s
        return self._time_s

    def restart_schedule(self) -> None:
        self._dropped_s += self._time_s - self.scheduled_s
        self.scheduled_s = self._time_s

    def get_time_s(self) -> float:
        return self._time_s
