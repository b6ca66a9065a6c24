"""The streams that a session records."""

import struct
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import starmap

import numpy as np

from takeover.experiment.session.control_arbiter import Input
from takeover.experiment.session.drive_state import DriveState
from takeover.recording.streams import Sink, StreamSpec
from takeover.simulation.world import DEFAULT_TICK_HZ, Body, Control, State

BOX_CHANNELS = ("length_m", "width_m")
# EGO and TIMING have a sample per tick, and a session writes them with its own tick rate as `rate_hz`.
EGO = StreamSpec(
    "takeover.ego",
    "Telemetry",
    (*State._fields, *BOX_CHANNELS, *Control._fields, "automated", "route_m", "offset_m"),
    DEFAULT_TICK_HZ,
)
ACTORS = StreamSpec(
    "takeover.actors", "Telemetry", ("actor", *State._fields, *BOX_CHANNELS)
)  # a sample per actor and tick
INPUTS = StreamSpec("takeover.inputs", "Controls", Input._fields[1:])  # a sample per change
# Only in real time.
TIMING = StreamSpec("takeover.timing", "Timing", ("simulated_s", "late_s", "work_s", "server_s"))
FLUSH_INTERVAL_TICKS = 8
STATE_STRUCT = struct.Struct(f"{len(State._fields)}d")  # converts tuples several times faster than NumPy
SIZE_STRUCT = struct.Struct(f"{len(BOX_CHANNELS)}d")


class Telemetry:
    """Buffers the samples of EGO, ACTORS and INPUTS, and writes a chunk of each every `flush_interval_ticks`."""

    def __init__(self, sink: Sink, ego_body: Body, tick_s: float, flush_interval_ticks: int) -> None:
        self._sink = sink
        self._flush_interval_ticks = flush_interval_ticks
        self._ego_stream = replace(EGO, rate_hz=1 / tick_s)
        self._ego_size_m = (ego_body.length_m, ego_body.width_m)
        # Each row is the timestamp, followed by the stream's channels.
        self._ego_rows: list[tuple[float, ...]] = []
        self._input_rows: list[tuple[float, ...]] = []
        # The actors' samples are buffered by column, since there can be a hundred in each tick.
        self._actor_counts: list[int] = []  # per tick
        self._actor_ids: list[int] = []
        self._actor_states: list[State] = []
        self._actor_bodies: dict[int, Body] = {}

    def add_tick(self, time_s: float, state: DriveState, inputs: Sequence[Input]) -> None:
        """Record the tick that started at `time_s`."""
        self._ego_rows.append(
            (time_s, *state.ego, *self._ego_size_m, *state.control, state.automated, state.s_m, state.left_m)
        )
        self._actor_counts.append(len(state.actors))
        self._actor_ids += state.actors
        self._actor_states += state.actors.values()
        self._actor_bodies |= state.actor_registry.bodies
        self._input_rows += inputs
        if len(self._ego_rows) >= self._flush_interval_ticks:
            self.flush()

    def flush(self) -> None:
        times_s = [row[0] for row in self._ego_rows]
        self._write_rows(self._ego_stream, self._ego_rows)
        self._write_actors(times_s)
        self._write_rows(INPUTS, self._input_rows)

    def _write_rows(self, stream: StreamSpec, rows: list[tuple[float, ...]]) -> None:
        if rows:
            table = np.array(rows, float)
            self._sink.write(stream, table[:, 0], table[:, 1:])
            rows.clear()

    def _write_actors(self, times_s: list[float]) -> None:
        if self._actor_ids:
            sizes = {key: SIZE_STRUCT.pack(body.length_m, body.width_m) for key, body in self._actor_bodies.items()}
            values = np.empty((len(self._actor_ids), len(ACTORS.channels)))
            values[:, 0] = self._actor_ids
            values[:, 1:-2] = _unpack_rows(starmap(STATE_STRUCT.pack, self._actor_states), len(State._fields))
            values[:, -2:] = _unpack_rows(map(sizes.__getitem__, self._actor_ids), len(BOX_CHANNELS))
            self._sink.write(ACTORS, np.repeat(times_s, self._actor_counts), values)
        for buffer in (self._actor_counts, self._actor_ids, self._actor_states, self._actor_bodies):
            buffer.clear()


def _unpack_rows(rows: Iterable[bytes], column_count: int) -> np.ndarray:
    return np.frombuffer(b"".join(rows)).reshape(-1, column_count)
