"""Measures how exactly controlled traffic meets its settings, and what it costs in time and disk space."""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.timers import CpuTimer
from support.studies import make_study
from support.traffic import create_traffic_study, drive_trials, find_overlaps, find_visible_changes
from takeover import workflows
from takeover.experiment.virtual.cohort import simulate_participant
from takeover.experiment.virtual.participant_model import ParticipantModel, Response
from takeover.labeling.run_recording import RunRecording
from takeover.scenarios.traffic_settings import LaneGap
from takeover.workflows.context import open_study

HAZARDS = ("accident", "revealed_vehicle", "cut_in", "nothing")
SETTINGS = [(0, None), (10, None), (20, None), (5, "blocked"), (18, "blocked"), (10, "free")]
SETTINGS += [(15, {"gap_m": 200}), (18, {"gap_m": 40})]
RESPONSES = (
    Response(None),
    Response(1.2, swerves=True),
    Response(3.5, hardest_mps2=9.0),
    Response(1.5, hand_back_s=25.0, wobble_m=0.3),
)
TRIALS_PER_DRIVE = 6
FIRST_SEED = 200
NDRT_FACTOR = {"assign": "participant", "levels": ["none", "2_back"]}


def measure_accuracy(directory: Path, drive_count: int, **settings: object) -> None:
    """Drive random sequences of settings, hazards and responses, at the shortest gaps that the planner allows."""
    config = create_traffic_study(directory, **settings)
    density_errors, gap_errors_m, lead_errors_s, failures = [], [], [], []
    for seed in range(FIRST_SEED, FIRST_SEED + drive_count):
        rng = np.random.default_rng(seed)
        trials = [
            {"scenario": str(rng.choice(list(config.scenarios))), "vehicles_per_km": density, "next_lane": next_lane}
            for density, next_lane in (SETTINGS[index] for index in rng.integers(len(SETTINGS), size=TRIALS_PER_DRIVE))
        ]
        for trial in trials:  # These hazards need parts of the next lane.
            if trial["scenario"] == "revealed_vehicle" and isinstance(trial["next_lane"], dict):
                trial["next_lane"] = "blocked"
            if trial["scenario"] == "cut_in" and config.scenario_settings.lane == 1:
                trial["next_lane"] = None
        responses = [RESPONSES[index] for index in rng.integers(len(RESPONSES), size=TRIALS_PER_DRIVE)]
        drive = drive_trials(config, trials, responses, seed)
        failures += drive.list_failures()
        failures += [f"actors {pair} overlap" for pair in find_overlaps(drive.recording)]
        visible_ids = find_visible_changes(drive.recording, drive.course.network.sight)
        failures += [f"actor {actor_id} appears or vanishes in view" for actor_id in visible_ids]
        for placed, episode, values in zip(drive.course.placed, drive.episodes, drive.values, strict=True):
            scenario = placed.scenario
            if density := scenario.traffic.vehicles_per_km:
                density_errors.append(abs(values["vehicles_per_km_at_tor"] / density - 1))
            if isinstance(gap := scenario.traffic.next_lane, LaneGap):
                gap_errors_m.append(abs(values["next_lane_gap_m"] - gap.compute_length_m(scenario.speed_mps)))
            if episode.status == "no_takeover" and episode.collision:
                lead_errors_s.append(abs(episode.collision.time_s - episode.due_s - scenario.lead_s))
    print(
        f"{config.simulation.map}, {drive_count * TRIALS_PER_DRIVE} TORs, largest errors: "
        f"density {max(density_errors, default=np.nan):.0%}, gap {max(gap_errors_m, default=np.nan):.2f} m, "
        f"lead {max(lead_errors_s, default=np.nan):.2f} s; {len(failures)} failures",
        *failures,
        sep="\n  ",
    )


def measure_cost(directory: Path, density: float) -> None:
    """Simulate the traffic-density template with `density` in every trial. Times are CPU times."""
    levels = {name: {"vehicles_per_km": density, "lead_s": lead_s} for name, lead_s in (("a", 6), ("b", 7), ("c", 8))}
    factors = {"density": {"assign": "trial", "levels": levels}, "ndrt": NDRT_FACTOR}
    make_study(
        directory, protocol="traffic-density", scenarios={"vehicles_per_km": density}, experiment={"factors": factors}
    )
    config = open_study(directory).session_config
    simulate_participant(config, "V0", 0, ParticipantModel((1, 0)))  # loads the kernels and finds the sites
    workflows.label(directory)
    with CpuTimer() as simulation:
        simulate_participant(config, "V1", 1, ParticipantModel((1, 1)))
    with CpuTimer() as labeling:
        events = workflows.label(directory)
    path = config.study.list_runs("V1")[0].recording_path
    recording = RunRecording(path)
    driven_s = len(recording.ego.times_s) / recording.ego.spec.rate_hz
    print(
        f"{density:g} vehicles per km and lane ({events['vehicles_per_km_at_tor'].mean():.1f} at the TORs, "
        f"{len(recording.actors.times_s) / len(recording.ego.times_s):.0f} actors): "
        f"{driven_s / simulation.duration_s:.0f} times real time with planning and recording, "
        f"{path.stat().st_size / 1e6 / (driven_s / 60):.1f} MB a minute, labelled in {labeling.duration_s:.1f} s"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--map", type=Path, help="an OpenDRIVE file with a motorway, to drive at 80 km/h as well")
    parser.add_argument("--drives", type=int, default=5, help=f"per map, each of {TRIALS_PER_DRIVE} trials")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        for density in (0, 20):
            measure_cost(Path(directory, f"cost-{density}"), density)
        if not arguments.drives:
            return
        for map_name, lane in (("motorway", 2), ("motorway-left", 1)):
            measure_accuracy(Path(directory, map_name), arguments.drives, map_name=map_name, lane=lane, hazards=HAZARDS)
        if arguments.map:
            measure_accuracy(Path(directory, "map"), arguments.drives, map_file=arguments.map, speed_kmh=80, lead_s=5)


if __name__ == "__main__":
    main()
