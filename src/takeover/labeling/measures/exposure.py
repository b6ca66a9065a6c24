"""Computes the surrogate safety measures in each frame of an episode, and their summaries over `on`."""

from pathlib import Path

import numpy as np
import pandas as pd
import scipy

from takeover.labeling.episodes import Episode
from takeover.labeling.measures.frenet import Boxes, load_reference_line
from takeover.labeling.measures.pair_columns import PAIR_CHANNELS
from takeover.labeling.measures.steering import LANE_CHANGE_OFFSET_M
from takeover.labeling.measures.surrogate_safety import ACT_CAP_S, PAIR_MEASURES, compute_pair_measures
from takeover.labeling.measures.trajectory import Trajectory, extract_trajectory
from takeover.labeling.run_recording import RunRecording
from takeover.recording.phases import PHASE_S
from takeover.recording.streams import Stream
from takeover.simulation.world import VEHICLE_KINDS

VEHICLE_TARGETS = ("vehicle_1", "vehicle_2")  # the nearest other vehicles, in order
TARGETS = ("hazard", *VEHICLE_TARGETS)  # Each has at most one row per frame, and its own measures.
OTHER_TARGET = "vehicle_other"  # each further vehicle in or beside the ego's lane with a TTC under ACT_CAP_S
MAX_ADJACENT_OFFSET_M = 5.5  # between the centres of vehicles in adjacent lanes
MAX_ONCOMING_HEADING_COSINE = -0.9
FRAME_COLUMNS = ("time_s", "phase", "target", "actor", *PAIR_MEASURES, "simulated_s")
MAX_HEIGHT_DIFFERENCE_M = 4.0  # A vehicle further above or below the ego is on another road.
MEDIAN_FILTER_FRAMES = 5


def create_empty_frames() -> pd.DataFrame:
    return pd.DataFrame(
        {name: pd.Series(dtype=str if name in ("phase", "target") else float) for name in FRAME_COLUMNS}
    )


def compute_safety_frames(
    recording: RunRecording, episode: Episode, run_directory: Path, trajectory: Trajectory | None = None
) -> pd.DataFrame:
    """Return FRAME_COLUMNS for each frame and target. `time_s` (LSL clock) and `simulated_s` count from the TOR.

    `trajectory` replaces the recorded one.
    """
    trajectory = trajectory or extract_trajectory(recording.ego, episode)
    if trajectory is None:
        return create_empty_frames()
    ego = trajectory.ego
    simulated = trajectory.episode
    timestamps_s = trajectory.ticks.timestamps_s
    end_s = np.nanmax([simulated.tor_s, simulated.on_end_s, simulated.after_end_s])
    episode_timestamps_s = timestamps_s[trajectory.get_interval_mask(simulated.tor_s - PHASE_S, end_s)]
    actors = recording.actors.select_interval(episode_timestamps_s[0], episode_timestamps_s[-1])
    if not len(actors.times_s):
        return create_empty_frames()

    frame_indices = np.searchsorted(timestamps_s, actors.times_s)  # the ego sample of each actor sample
    simulated_s = ego.times_s[frame_indices]
    actor_boxes = extract_boxes(actors, slice(None))
    ego_boxes = extract_boxes(ego, frame_indices)
    # CARLA's acceleration is a raw difference between ticks, with spikes.
    accelerations_mps2 = scipy.ndimage.median_filter(ego["accel_mps2"], MEDIAN_FILTER_FRAMES, mode="nearest")
    ego_boxes["acc"] = accelerations_mps2[frame_indices]
    pairs = _measure_pairs(ego_boxes, actor_boxes, time_since_takeover=np.fmax(simulated_s - simulated.takeover_s, 0.0))
    pairs = pairs.assign(
        frame=frame_indices,
        actor=actors["actor"].astype(int),
        time_s=actors.times_s - episode.tor_s,
        simulated_s=simulated_s - simulated.tor_s,
        phase=np.select([simulated_s < simulated.tor_s, simulated_s > simulated.on_end_s], ["before", "after"], "on"),
        is_other_level=np.abs(actors["z_m"] - ego["z_m"][frame_indices]) >= MAX_HEIGHT_DIFFERENCE_M,
        relative_speed_mps=np.hypot(actor_boxes["vx"] - ego_boxes["vx"], actor_boxes["vy"] - ego_boxes["vy"]),
        is_adjacent=False,
    )
    # An earlier trial's target may still be in the traffic. An import spawns all its actors in the first trial.
    first_spawn_s = -np.inf if trajectory.is_imported else episode.start.time_s
    pairs = _select_candidates(pairs, recording, episode.start.scenario, first_spawn_s)
    if not trajectory.is_imported:  # An imported run has no road, and stays Cartesian.
        if line := load_reference_line(recording, episode, ego, run_directory):
            rows = pairs.index.to_numpy()
            route_m = ego["route_m"][frame_indices[rows]]
            ego_boxes, actor_boxes = (
                line.transform_boxes({name: values[rows] for name, values in boxes.items()}, route_m)
                for boxes in (ego_boxes, actor_boxes)
            )
            pairs = _align_with_road(pairs, ego_boxes, actor_boxes)
        else:
            pairs["ttc"] = np.nan
    return _select_targets(pairs)


def get_course_act_s(frames: pd.DataFrame) -> pd.Series:
    """Return `act` in the frames on a collision course, and infinity in the others."""
    return frames["act"].where(np.isfinite(frames["ttc"]), np.inf)


def compute_exposure(frames: pd.DataFrame, episode: Episode, threshold_s: float) -> dict[str, float]:
    """Return minACT over all targets and for each, minimum TTC, and the exposure to ACT under `threshold_s`.

    They cover `on`. With ACT(t) the minimum over the targets on a collision course,
    time_exposed_s = ∫ [ACT(t) < threshold_s] dt and time_integrated_s2 = ∫ max(threshold_s - ACT(t), 0) dt.
    """
    on = frames[frames["phase"] == "on"]
    collision = episode.collision
    hit_actor = collision.actor if collision and collision.time_s <= episode.on_end_s else None
    frames_by_suffix = {"": on} | {f"_{target}": on[on["target"] == target] for target in TARGETS}
    values: dict[str, float] = {}
    for suffix, target_frames in frames_by_suffix.items():
        # A simulator's bodies can collide before their boxes touch.
        nearest_frames = target_frames[target_frames["target"] != OTHER_TARGET]
        was_hit = hit_actor in nearest_frames["actor"].to_numpy()[-len(TARGETS) :]
        values[f"min_act{suffix}_s"] = 0.0 if was_hit else get_course_act_s(target_frames).min()
        values[f"min_act_paper{suffix}_s"] = 0.0 if was_hit else nearest_frames["act_must"].min()
    if len(on):
        act_s = get_course_act_s(frames).groupby(frames["simulated_s"]).min()
        end_s = np.interp(episode.on_end_s - episode.tor_s, frames["time_s"], frames["simulated_s"])
        values["time_exposed_s"], values["time_integrated_s2"] = _integrate_shortfall(
            act_s.index.to_numpy(float), threshold_s - act_s.to_numpy(), end_s
        )
        values["min_ttc_s"] = 0.0 if values["min_act_s"] == 0 else on["ttc"].min()
        values["min_ttc_hazard_s"] = (
            0.0 if values["min_act_hazard_s"] == 0 else frames_by_suffix["_hazard"]["ttc"].min()
        )
    return values


def _integrate_shortfall(times_s: np.ndarray, shortfalls_s: np.ndarray, end_s: float) -> tuple[float, float]:
    """Return the time from 0 to `end_s` in which `shortfalls_s` is positive, and its integral over that time.

    It is linear between two finite samples. Beside one that is not, a sample holds for half of the interval.
    """
    is_step = ~np.isfinite(shortfalls_s[:-1] + shortfalls_s[1:])
    finite_s = np.where(np.isfinite(shortfalls_s), shortfalls_s, 0.0)
    intervals_s = np.diff(times_s)
    slopes = np.where(is_step, 0.0, np.diff(finite_s) / intervals_s)
    middles_s = times_s[:-1] + intervals_s / 2
    duration_s = 0.0
    integral_s2 = 0.0
    for rows in (slice(-1), slice(1, None)):  # the first half of each interval, and then the second
        bounds_s = np.sort([times_s[rows], middles_s], axis=0).clip(0, end_s)
        low_s, high_s = np.sort(finite_s[rows] + slopes * (bounds_s - times_s[rows]), axis=0)
        is_crossing = (low_s < 0) & (high_s > 0)
        fractions = np.divide(high_s, high_s - low_s, out=(high_s > 0).astype(float), where=is_crossing)
        durations_s = fractions * (bounds_s[1] - bounds_s[0])
        duration_s += durations_s.sum()
        integral_s2 += durations_s @ (np.maximum(low_s, 0) + high_s) / 2
    return duration_s, integral_s2


def extract_boxes(stream: Stream, rows: np.ndarray | slice) -> Boxes:
    heading_rad = stream["heading_rad"][rows]
    boxes = {name: stream[channel][rows] for name, channel in PAIR_CHANNELS.items()}
    return boxes | {"hx": np.cos(heading_rad), "hy": np.sin(heading_rad)}


def measure_pair_columns(ego_boxes: Boxes, actor_boxes: Boxes, **columns: np.ndarray) -> np.ndarray:
    """Return PAIR_MEASURES, shape (4, rows)."""
    columns |= {f"{name}_i": values for name, values in ego_boxes.items()}
    columns |= {f"{name}_j": values for name, values in actor_boxes.items()}
    return compute_pair_measures(columns, "The recording")


def _measure_pairs(ego_boxes: Boxes, actor_boxes: Boxes, **columns: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(measure_pair_columns(ego_boxes, actor_boxes, **columns).T, columns=list(PAIR_MEASURES))


def _select_candidates(
    pairs: pd.DataFrame, recording: RunRecording, scenario: str, first_spawn_s: float
) -> pd.DataFrame:
    """Return the rows of `pairs` that can be a target, with the column `target`. They keep their index."""
    spawns = recording.spawns.values()
    hazard_ids = {
        spawn.actor
        for spawn in spawns
        if spawn.role == "target" and spawn.scenario == scenario and spawn.time_s >= first_spawn_s
    }
    vehicle_ids = {
        spawn.actor for spawn in spawns if spawn.kind in VEHICLE_KINDS and spawn.role != "roadside"
    } - hazard_ids
    vehicles = pairs[pairs["actor"].isin(vehicle_ids) & ~pairs["is_other_level"]].sort_values(["frame", "distance"])
    ranks = np.minimum(vehicles.groupby("frame").cumcount().to_numpy(int), len(VEHICLE_TARGETS))
    is_candidate = (ranks < len(VEHICLE_TARGETS)) | (vehicles["distance"] < ACT_CAP_S * vehicles["relative_speed_mps"])
    targets = np.array([*VEHICLE_TARGETS, OTHER_TARGET])[ranks[is_candidate]]
    hazard = pairs[pairs["actor"].isin(hazard_ids)]
    return pd.concat([hazard.assign(target="hazard"), vehicles[is_candidate].assign(target=targets)])


def _align_with_road(pairs: pd.DataFrame, ego_boxes: Boxes, actor_boxes: Boxes) -> pd.DataFrame:
    """Return `pairs` with the `ttc` and `is_adjacent` of the boxes, which are in road-aligned coordinates."""
    ttc_s = _measure_pairs(ego_boxes, actor_boxes)["ttc"].to_numpy()
    # The transform distorts boxes slightly, so the Cartesian `pairs` decide on contact.
    ttc_s = np.where((ttc_s > 0) & (pairs["distance"] > 0), ttc_s, pairs["ttc"])
    is_adjacent = np.abs(actor_boxes["y"] - ego_boxes["y"]) < MAX_ADJACENT_OFFSET_M
    # At constant velocity, every lane change would continue across the median.
    is_other_carriageway = ~is_adjacent & (actor_boxes["hx"] < MAX_ONCOMING_HEADING_COSINE)
    # How closely a simulated car follows a braking ego says nothing about the driver.
    is_following = (actor_boxes["x"] < ego_boxes["x"]) & (np.abs(actor_boxes["y"]) < LANE_CHANGE_OFFSET_M)
    is_ignored = (is_other_carriageway | is_following) & (pairs["target"] != "hazard")
    return pairs.assign(ttc=np.where(is_ignored, np.inf, ttc_s), is_adjacent=is_adjacent)


def _select_targets(candidates: pd.DataFrame) -> pd.DataFrame:
    # Of a hazard's several boxes, the target is the most urgent of those on a collision course.
    hazard = candidates[candidates["target"] == "hazard"]
    hazard = hazard.assign(is_off_course=np.isinf(hazard["ttc"]))
    hazard = hazard.sort_values(["frame", "is_off_course", "act", "distance"]).drop_duplicates("frame")
    is_urgent = (candidates["target"] == OTHER_TARGET) & candidates["is_adjacent"] & (candidates["ttc"] < ACT_CAP_S)
    vehicles = candidates[candidates["target"].isin(VEHICLE_TARGETS) | is_urgent]
    return pd.concat([hazard, vehicles]).sort_values(["frame", "target"])[list(FRAME_COLUMNS)].reset_index(drop=True)
