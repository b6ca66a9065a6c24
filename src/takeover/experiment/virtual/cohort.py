"""Simulates virtual participants in virtual time."""

import logging
from functools import partial
from itertools import count, islice
from pathlib import Path

from takeover.common.errors import TakeoverError
from takeover.common.run_log import RunLog, capture_log
from takeover.experiment.config.session_config import SessionConfig, load_session_config
from takeover.experiment.design.visibility import describe_sight_confounds
from takeover.experiment.session.interfaces import PredictorFactory
from takeover.experiment.session.virtual_clock import VirtualClock
from takeover.experiment.virtual.participant import VirtualParticipant
from takeover.experiment.virtual.participant_model import ParticipantModel
from takeover.experiment.virtual.rig import create_stalling_clock
from takeover.experiment.virtual.visit_runner import VirtualVisitRunner
from takeover.experiment.visit.enrollment import reserve_free_indices
from takeover.experiment.visit.visit import open_visit, plan_drives, require_placed
from takeover.simulation.backends import open_world
from takeover.study.directory import Study
from takeover.study.event_log import list_withdrawn_participants
from takeover.study.parallel import run_in_parallel

MAX_PARTICIPANT_COUNT = 1000
MAX_SENSOR_DELAY_S = 5.0

logger = logging.getLogger(__name__)


def simulate_cohort(
    config: SessionConfig,
    participant_count: int,
    seed: int,
    effects: bool,
    create_predictor: PredictorFactory | None = None,
) -> list[str]:
    """Add virtual participants under the first unused names from V01 on, and return their names.

    Without `effects`, their responses do not depend on the study's factors.
    """
    if not 1 <= participant_count <= MAX_PARTICIPANT_COUNT:
        raise TakeoverError(f"participants must be between 1 and {MAX_PARTICIPANT_COUNT}, got {participant_count}.")
    if seed < 0:
        raise TakeoverError(f"seed must be 0 or greater, got {seed}.")
    study = config.study
    existing_names = [path.name for path in study.raw_directory.glob("*/")]
    used_names = {name.upper() for name in (*existing_names, *list_withdrawn_participants(study))}
    numbers = islice((number for number in count(1) if f"V{number:02d}" not in used_names), participant_count)
    max_workers = participant_count if config.simulation.simulator == "builtin" else 1  # A server has one ego.
    with reserve_free_indices(study, True, participant_count) as design_indices:
        jobs = [
            (
                study.directory,
                f"V{number:02d}",
                design_index,
                ParticipantModel((seed, number), effects),
                create_predictor,
            )
            for number, design_index in zip(numbers, design_indices, strict=True)
        ]
        return run_in_parallel(_run_job, jobs, "Driving virtual participants", max_workers)


def simulate_participant(
    config: SessionConfig,
    participant: str,
    design_index: int,
    model: ParticipantModel,
    *,
    ideal_rig: bool = False,
    create_predictor: PredictorFactory | None = None,
) -> None:
    """With `ideal_rig`, no tick stalls, the wheel rests at 0, and sensors deliver every sample with its exact time."""
    study = config.study
    tick_s = 1 / config.simulation.tick_hz
    clock = VirtualClock(tick_s) if ideal_rig else create_stalling_clock(model, tick_s)
    with (
        study.lock_participant(participant),
        RunLog() as run_log,
        capture_log("simulation", run_log.append, clock.get_time_s),
        open_world(config.simulation, study.directory) as world,
    ):
        visit = open_visit(config, participant, True, design_index)
        planned_drives = plan_drives(config, visit.drives, world, visit.design_index)
        require_placed(config, planned_drives)
        if visit.design_index == 0:  # once per study
            for warning in describe_sight_confounds(config, (course for _, course in planned_drives)):
                logger.warning(warning)
        open_participant = partial(
            VirtualParticipant,
            config,
            visit,
            model,
            planned_drives=planned_drives,
            ideal_rig=ideal_rig,
            max_sensor_delay_s=MAX_SENSOR_DELAY_S,
        )
        VirtualVisitRunner(
            config, visit, world, planned_drives, clock, open_participant, run_log, create_predictor
        ).run_visit()


def _run_job(
    study_directory: Path,
    participant: str,
    design_index: int,
    model: ParticipantModel,
    create_predictor: PredictorFactory | None,
) -> str:
    config = load_session_config(Study(study_directory))  # A lab's hazards cannot be pickled.
    simulate_participant(config, participant, design_index, model, create_predictor=create_predictor)
    return participant
