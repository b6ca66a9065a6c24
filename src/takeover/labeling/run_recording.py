"""Loads the streams and markers of one run."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import numpy as np

from takeover.experiment.hmi.scene import Scene, get_turn_guidance
from takeover.experiment.session.telemetry import ACTORS, EGO, INPUTS
from takeover.labeling.sensor_samples import SensorSamples, reconstruct_sensor_samples
from takeover.labeling.stream_roles import update_roles
from takeover.recording.attachments import add_attachments
from takeover.recording.markers import (
    DriveStartMarker,
    LaneCentringMarker,
    SpawnMarker,
    TrafficLightMarker,
    TrialStartMarker,
    select_markers,
)
from takeover.recording.roles import select_role_channels
from takeover.recording.streams import Stream, StreamSpec
from takeover.recording.verification import read_verified_recording
from takeover.simulation.weather_history import find_transition
from takeover.simulation.world import Body, Kind, State, TrafficLightState
from takeover.study.directory import Run

MAX_DURATION_S = 24 * 3600  # limits the memory that a corrupt timestamp can take


class RunRecording:
    """The verified contents of the recording.xdf at `path`.

    It is empty if the file belongs to another run, and omits the markers of each attempt that damage affects.

    Attributes:
        streams: Every stream by name, attached ones included.
        markers: The markers in time order.
        ego: The ego's state at each tick. It, `actors` and `inputs` are empty streams if they were not recorded.
        actors: A sample per other actor and tick.
        inputs: A sample per change of the driver's controls.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        recording = read_verified_recording(path)
        run = Run(path.parent)
        specs, _ = update_roles(run, [stream.spec for stream in recording.streams.values()])
        streams = {spec.name: replace(recording.streams[spec.name], spec=spec) for spec in specs}
        self.streams = add_attachments(run, streams)
        self.markers, _ = recording.split_markers()
        self.ego = self._get_stream_or_empty(EGO)
        self.actors = self._get_stream_or_empty(ACTORS)
        self.inputs = self._get_stream_or_empty(INPUTS)
        self._role_streams: dict[str, Stream | None] = {}
        self._sensor_samples: dict[str, SensorSamples] = {}
        self._results: dict[Callable[..., Any], Any] = {}

    @property
    def end_s(self) -> float:
        """The timestamp of the last tick, or -inf without any."""
        return float(self.ego.times_s.max(initial=-np.inf))

    @property
    def span_s(self) -> tuple[float, float]:
        """The times of the first marker, and of the last marker or tick. There must be a marker."""
        start_s = self.markers[0].time_s
        return start_s, min(max(self.markers[-1].time_s, self.end_s), start_s + MAX_DURATION_S)

    @cached_property
    def spawns(self) -> dict[int, SpawnMarker]:
        """The spawn markers by actor id."""
        return {marker.actor: marker for marker in select_markers(self.markers, SpawnMarker)}

    def compute_once[T](self, computation: Callable[[RunRecording], T]) -> T:
        """Return `computation(self)`, which is evaluated once per recording. Do not modify the result."""
        if computation not in self._results:
            self._results[computation] = computation(self)
        return self._results[computation]

    def get_role_stream(self, role: str) -> Stream | None:
        """Return the channels that have `role`, in its units and with their original timestamps, or None."""
        if role not in self._role_streams:
            candidates = (select_role_channels(stream, role) for stream in self.streams.values())
            self._role_streams[role] = next(filter(None, candidates), None)
        return self._role_streams[role]

    def get_sensor_samples(self, role: str) -> SensorSamples | None:
        """Return the channels that have `role` on their reconstructed sample clock, or None without any."""
        if role not in self._sensor_samples and (stream := self.get_role_stream(role)):
            self._sensor_samples[role] = reconstruct_sensor_samples(stream, role, self.markers)
        return self._sensor_samples.get(role)

    def get_actors_at(self, time_s: float) -> dict[int, tuple[Body, State]]:
        """Return the actors of the last tick at or before `time_s`, by actor id. Not for an imported run."""
        tick_s = self.ego.times_s[self._find_tick_index(time_s)]
        return {
            int(actor_id): (_create_body(self.spawns[int(actor_id)]), State(*values[: len(State._fields)]))
            for actor_id, *values in self.actors.select_interval(tick_s, tick_s).values.tolist()
        }

    def get_scene_at(self, time_s: float) -> Scene:
        """Return the scene that the driver saw at `time_s`, without the notices."""
        ego = dict(zip(self.ego.spec.channels, self.ego.values[self._find_tick_index(time_s)].tolist(), strict=True))
        past_markers = [marker for marker in self.markers if marker.time_s <= time_s]
        light_changes = select_markers(past_markers, TrafficLightMarker)
        drive_starts = select_markers(past_markers, DriveStartMarker)
        trial_starts = select_markers(past_markers, TrialStartMarker)
        centring_changes = select_markers(past_markers, LaneCentringMarker)
        turns = drive_starts[-1].turns if drive_starts else []
        return Scene(
            time_s,
            State(*(ego[name] for name in State._fields)),
            list(self.get_actors_at(time_s).values()),
            {marker.junction: TrafficLightState(marker.phase, marker.amber) for marker in light_changes},
            ego["steer_rad"],
            bool(ego["automated"]),
            bool(ego["reverse"]),
            *get_turn_guidance(turns, ego["route_m"]),
            atmosphere=find_transition(past_markers, time_s).get_atmosphere(time_s),
            automation_level=trial_starts[-1].automation_level if trial_starts else None,
            lane_centring=bool(centring_changes) and centring_changes[-1].active,
        )

    def _get_stream_or_empty(self, spec: StreamSpec) -> Stream:
        return self.streams.get(spec.name) or Stream(spec, np.empty(0), np.empty((0, len(spec.channels))))

    def _find_tick_index(self, time_s: float) -> int:
        return max(int(np.searchsorted(self.ego.times_s, time_s, "right")) - 1, 0)


def _create_body(spawn: SpawnMarker) -> Body:
    if spawn.length_m is None or spawn.width_m is None or spawn.height_m is None or spawn.colour is None:
        raise ValueError(f"The spawn marker of actor {spawn.actor} has no size or colour, so it cannot be rendered.")
    return Body(cast(Kind, spawn.kind), spawn.length_m, spawn.width_m, spawn.height_m, spawn.colour)
