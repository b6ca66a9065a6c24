"""A virtual participant's rig: its sensor streams, a clock that stalls, and a wheel that rests off centre."""

import math

import numpy as np

from takeover.experiment.session.virtual_clock import VirtualClock
from takeover.experiment.virtual.participant_model import ParticipantModel, RandomStream
from takeover.recording.roles import SensorRole
from takeover.recording.streams import StreamSpec

MEAN_STALL_INTERVAL_S = 3.0
MIN_STALL_S = 0.03
MAX_STALL_S = 0.2
BURST_TICK_INTERVAL_S = 0.002
MAX_WHEEL_OFFSET_DEG = 3.0


class StallingClock(VirtualClock):
    """Stalls at random, and then runs the overdue ticks in a burst, as the real-time clock does."""

    def __init__(self, tick_s: float, rng: np.random.Generator) -> None:
        super().__init__(tick_s)
        self._rng = rng
        self._next_stall_s = rng.exponential(MEAN_STALL_INTERVAL_S)

    def tick(self) -> float:
        earliest_s = self._time_s + BURST_TICK_INTERVAL_S
        self._time_s = max(super().tick(), earliest_s)
        if self._time_s >= self._next_stall_s:
            self._time_s += math.exp(self._rng.uniform(math.log(MIN_STALL_S), math.log(MAX_STALL_S)))
            self._next_stall_s = self._time_s + self._rng.exponential(MEAN_STALL_INTERVAL_S)
        return self._time_s


def create_stalling_clock(model: ParticipantModel, tick_s: float) -> StallingClock:
    """Return a clock whose stalls are seeded by `model`."""
    return StallingClock(tick_s, model.create_rng(RandomStream.CLOCK))


def draw_wheel_offset_rad(model: ParticipantModel) -> float:
    """Return the angle that the released wheel reports."""
    rng = model.create_rng(RandomStream.WHEEL_OFFSET)
    return math.radians(rng.uniform(-MAX_WHEEL_OFFSET_DEG, MAX_WHEEL_OFFSET_DEG))


def create_virtual_stream_spec(role: SensorRole, rate_hz: int) -> StreamSpec:
    """Return the stream of a virtual sensor that delivers the channels of `role`."""
    roles = ((role.name, tuple(range(role.channel_count))),)
    return StreamSpec(f"takeover.{role.name}", role.name.upper(), role.channels, rate_hz, "float32", roles)
