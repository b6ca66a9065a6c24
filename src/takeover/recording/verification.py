"""Reads a run's recording.xdf: verifies that it belongs to the run and is intact, and salvages the rest if not."""

import json
import math
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from takeover.common.errors import TakeoverError
from takeover.recording.markers import (
    BaselineEndMarker,
    BaselineStartMarker,
    DriveEndMarker,
    DriveStartMarker,
    Marker,
    RemoveMarker,
    RouteMarker,
    SpawnMarker,
    TorDueMarker,
    TrafficLightMarker,
    TrialEndMarker,
    TrialStartMarker,
    parse_marker,
    select_markers,
)
from takeover.recording.phases import PHASE_S, split_attempts
from takeover.recording.streams import MARKERS, Stream
from takeover.recording.xdf_salvage import Gap, SalvagedXdf, read_identity, salvage_xdf
from takeover.study.checksums import RECORDING_FILE
from takeover.study.directory import Run, is_same_name
from takeover.study.event_log import list_finished_steps

Interval = tuple[float, float]

EGO_NAME = "takeover.ego"
ACTORS_NAME = "takeover.actors"
BEHAVIOUR_STREAMS = (MARKERS.name, EGO_NAME, ACTORS_NAME, "takeover.inputs")
NON_TRIAL_MARKER_CLASSES = (
    SpawnMarker,
    RemoveMarker,
    TrafficLightMarker,
    RouteMarker,
    DriveStartMarker,
    DriveEndMarker,
    BaselineStartMarker,
    BaselineEndMarker,
)
ALL_TIME = (-math.inf, math.inf)
TELEMETRY_BATCH_S = 1.0  # Upper bound on the time span of one chunk of telemetry.
MAX_MARKER_DELAY_S = 60.0  # From a marker's timestamp to its write.
MAX_START_OFFSET_M = 10.0
PLAN_FILE = "plan.json"
RESTORE_HINT = "Restore the file from a backup."


@dataclass(frozen=True)
class VerifiedRecording:
    streams: dict[str, Stream] = field(default_factory=dict)
    markers: list[Marker] = field(default_factory=list)
    error: str | None = None
    lost_intervals_s: list[Interval] = field(default_factory=list)  # Open intervals that may lack behavioural data.
    is_foreign: bool = False

    def split_markers(self) -> tuple[list[Marker], set[tuple[int, int]]]:
        """Return the markers without those of attempts that overlap a lost interval, and their (trial, attempt)."""
        if not self.lost_intervals_s:
            return self.markers, set()
        intact_markers: list[Marker] = []
        damaged_attempts: set[tuple[int, int]] = set()
        starts = [index for index, marker in enumerate(self.markers) if isinstance(marker, TrialStartMarker)]
        for start, stop in zip([0, *starts], [*starts, len(self.markers)], strict=True):
            if start == stop:
                continue
            group = self.markers[start:stop]
            first = group[0]
            # The next loss also invalidates later markers: they may belong to a trial whose start is lost.
            loss_s = min((low for low, high in self.lost_intervals_s if high > first.time_s), default=math.inf)
            is_finished = any(end.time_s <= loss_s for end in select_markers(group, TrialEndMarker))
            if isinstance(first, TrialStartMarker) and loss_s < math.inf and not is_finished:
                damaged_attempts.add((first.trial, first.attempt))
                loss_s = -math.inf
            intact_markers += [
                marker for marker in group if marker.time_s <= loss_s or isinstance(marker, NON_TRIAL_MARKER_CLASSES)
            ]
        return intact_markers, damaged_attempts


def read_verified_recording(path: Path, *, markers_only: bool = False) -> VerifiedRecording:
    """Read the XDF file at `path`, and report damage in the result's `error` instead of raising.

    The result is empty if the file is missing or belongs to another run.
    """
    run = Run(path.parent)
    info = run.optional_info if path == run.recording_path else None
    checksums = run.checksums if info else None
    try:
        data = path.read_bytes()
    except OSError as error:
        if checksums and RECORDING_FILE not in checksums.files:  # The run ended before anything was recorded.
            return VerifiedRecording()
        return VerifiedRecording(
            error=f"It cannot be read ({error.strerror}). {RESTORE_HINT}", lost_intervals_s=[ALL_TIME]
        )
    corrupt_ranges = checksums.find_corrupt_ranges(data) if checksums else []
    xdf = salvage_xdf(data, lambda spec: not markers_only or spec.name == MARKERS.name, corrupt_ranges)
    markers, lost_intervals_s = _parse_markers(xdf.streams.get(MARKERS.name))
    if info and (origin := _find_foreign_origin(run, read_identity(data), markers, xdf)):
        return VerifiedRecording(
            error=f"It is the recording of {origin}. {RESTORE_HINT}", lost_intervals_s=[ALL_TIME], is_foreign=True
        )
    gaps = xdf.gaps
    damage = None
    if info and _is_truncated(run, len(data), xdf, markers):
        damage = f"It is truncated to {len(data):,} bytes." if data else "It is empty."
        gaps = [*gaps, Gap(len(data), {name: len(stream.times_s) for name, stream in xdf.streams.items()})]
    elif gaps:
        damage = f"It is damaged in {len(gaps)} region(s), from byte {gaps[0].start_byte:,}."
    elif lost_intervals_s:
        damage = f"{len(lost_intervals_s)} of its markers are damaged."
    if damage is None:
        return VerifiedRecording(xdf.streams, markers)
    if gaps:
        lost_intervals_s += _find_lost_intervals(xdf, gaps, markers, is_imported=bool(info and "anchor" not in info))
    streams, actor_intervals_s = _remove_unknown_actors(xdf, markers)
    return VerifiedRecording(streams, markers, f"{damage} {RESTORE_HINT}", lost_intervals_s + actor_intervals_s)


def find_recording_owner(path: Path) -> str | None:
    """Return the participant named inside the XDF file at `path`, regardless of its directory."""
    data = path.read_bytes()
    if owner := read_identity(data).get("participant"):
        return owner
    streams = salvage_xdf(data, lambda spec: spec.name == MARKERS.name).streams
    markers, _ = _parse_markers(streams.get(MARKERS.name))
    return _get_marker_owner(markers)


def _get_marker_owner(markers: list[Marker]) -> str | None:
    return next((start.participant for start in select_markers(markers, TrialStartMarker) if start.participant), None)


def _parse_markers(stream: Stream | None) -> tuple[list[Marker], list[Interval]]:
    """Return the valid markers in time order, and an interval around each invalid one."""
    if stream is None:
        return [], []
    markers = []
    invalid_intervals_s = []
    for time_s, row in zip(stream.times_s.tolist(), stream.values, strict=True):
        try:
            markers.append(parse_marker(row[0], time_s))
        except ValueError:
            invalid_intervals_s.append((math.nextafter(time_s, -math.inf), math.nextafter(time_s, math.inf)))
    return sorted(markers, key=lambda marker: marker.time_s), invalid_intervals_s


def _find_foreign_origin(run: Run, identity: dict[str, str], markers: list[Marker], xdf: SalvagedXdf) -> str | None:
    """Describe where the recording comes from, or return None if nothing contradicts run.json."""
    if "run_id" in identity:
        if identity["run_id"] == run.info["run_id"]:
            return None
        return f"another run, of {identity.get('participant')}"
    owner = _get_marker_owner(markers)
    if owner and not is_same_name(owner, run.info["participant"]):
        return f"another run, of {owner}"
    planned_trials = [(trial["trial"], trial["scenario"], trial["ndrt"]) for trial in run.info["trials"]]
    for start in select_markers(markers, TrialStartMarker):
        if (start.trial, start.scenario, start.ndrt) not in planned_trials:
            return "another run: its trials differ from those in run.json"
    if "anchor" in run.info:
        if markers and markers[0].time_s < run.info["anchor"]["clock_s"] - MAX_MARKER_DELAY_S:
            return "another run: it begins before the time in run.json"
    elif _differs_from_source_table(run, markers):
        return "another run: its TORs differ from those in the imported table"
    if not xdf.gaps and _starts_off_route(run, markers, xdf):
        return "another run: its route differs from the one in plan.json"
    return None


def _differs_from_source_table(run: Run, markers: list[Marker]) -> bool:
    from takeover.study.table_reader import read_table  # Slow to import, and a real-time run never needs it.

    with suppress(TakeoverError, StopIteration):  # There is no table to compare.
        source_times_s = read_table(next(run.path.glob("source-1-*")), ("scenario", "tor_s")).get_numbers("tor_s")
        return any(tor.time_s not in source_times_s for tor in select_markers(markers, TorDueMarker))
    return False


def _starts_off_route(run: Run, markers: list[Marker], xdf: SalvagedXdf) -> bool:
    with suppress(OSError, ValueError, LookupError):  # There is no drive or no plan.json to compare.
        drive = select_markers(markers, DriveStartMarker)[0].drive
        route_start_xy_m = json.loads((run.path / PLAN_FILE).read_bytes())["drives"][drive]["route_xy_m"][0]
        ego = xdf.streams[EGO_NAME]
        distance_m = math.dist((ego["x_m"][0], ego["y_m"][0]), route_start_xy_m)
        return bool(distance_m > ego["route_m"][0] + MAX_START_OFFSET_M)
    return False


def _is_truncated(run: Run, size_bytes: int, xdf: SalvagedXdf, markers: list[Marker]) -> bool:
    """Without checksums, the visit's log of finished steps distinguishes a truncated file from a crashed run's."""
    if run.checksums and RECORDING_FILE in run.checksums.files:
        return size_bytes < run.checksums.files[RECORDING_FILE].size_bytes
    if xdf.footer_sample_counts:
        return False
    if "anchor" not in run.info or not size_bytes:  # An import is never partial.
        return True
    last_step = run.info["settings"]["experiment"]["protocol"][-1]["name"]
    ended_drives = {end.drive for end in select_markers(markers, DriveEndMarker)}
    unended_drives = {trial["drive"] for trial in run.info["trials"]} - ended_drives
    return bool(list_finished_steps(run) & {*unended_drives, last_step})


def _find_lost_intervals(
    xdf: SalvagedXdf, gaps: list[Gap], markers: list[Marker], *, is_imported: bool
) -> list[Interval]:
    present_names = [name for name in BEHAVIOUR_STREAMS if name in xdf.streams]
    may_lack_stream = xdf.has_undeclared_samples and len(present_names) < len(BEHAVIOUR_STREAMS)
    if MARKERS.name not in present_names or may_lack_stream:
        return [ALL_TIME]
    if all(map(xdf.is_complete, present_names)):
        return []  # Only sensor samples are lost, which leaves an ordinary gap in their streams.
    if is_imported:  # Its streams are stored one after another, not in time order.
        return [ALL_TIME]
    intervals_s = []
    drive_ends_s = [end.time_s for end in select_markers(markers, DriveEndMarker)]
    for gap in gaps:
        low_s, high_s = xdf.get_gap_bounds_s(gap, MARKERS.name)
        if EGO_NAME in present_names:
            # A batch's actors and inputs follow its ego samples, and all of a drive's telemetry precedes its drive_end.
            ego_low_s, ego_high_s = xdf.get_gap_bounds_s(gap, EGO_NAME)
            # The markers of a drive's last tick share a timestamp, so a drive_end at `high_s` may follow the gap.
            earlier_ends_s = [end_s for end_s in drive_ends_s if end_s <= low_s and end_s < high_s]
            complete_until_s = max([ego_low_s - TELEMETRY_BATCH_S, *earlier_ends_s])
            low_s = min(low_s, complete_until_s)
            high_s = max(high_s, ego_high_s)
        intervals_s.append((low_s, high_s))
    return intervals_s


def _remove_unknown_actors(xdf: SalvagedXdf, markers: list[Marker]) -> tuple[dict[str, Stream], list[Interval]]:
    """Return the streams without each actor whose spawn marker is lost, and the intervals that this affects."""
    actors = xdf.streams.get(ACTORS_NAME)
    if actors is None:
        return xdf.streams, []
    is_known = np.isin(actors["actor"], [spawn.actor for spawn in select_markers(markers, SpawnMarker)])
    lifetimes_s = (actors.times_s[actors["actor"] == actor] for actor in np.unique(actors["actor"][~is_known]))
    intervals_s = [_exclude_run_up(times_s.min(), times_s.max(), markers) for times_s in lifetimes_s if len(times_s)]
    return xdf.streams | {
        ACTORS_NAME: Stream(actors.spec, actors.times_s[is_known], actors.values[is_known])
    }, intervals_s


def _exclude_run_up(start_s: float, end_s: float, markers: list[Marker]) -> Interval:
    """End the interval at the start of a later trial if it does not reach that trial's phase `before`."""
    for trial_start, trial_markers in split_attempts(markers):
        tors = select_markers(trial_markers, TorDueMarker)
        if tors and start_s < trial_start.time_s < end_s < tors[0].time_s - PHASE_S:
            return start_s, trial_start.time_s
    return start_s, end_s
