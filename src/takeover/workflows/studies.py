"""The steps of a study that need no rig: rehearsal, simulation, labelling and the report."""

from pathlib import Path

import pandas as pd

from takeover.labeling.cache import label_study, read_cached_events
from takeover.workflows.context import open_study
from takeover.workflows.models import train
from takeover.workflows.new_study import write_study_files

DEMO_PARTICIPANT_COUNT = 8
SIMULATION_MODULES = ("takeover.experiment.virtual.cohort",)
REPORT_MODULES = ("takeover.analysis.report.writer",)


def rehearse(study_directory: str | Path, *, simulator: str | None = None) -> pd.DataFrame:
    """Drive each hazard with each combination of levels, once with no response and once with an alert driver.

    Args:
        simulator: "builtin" or "carla". Overrides `simulation.simulator` in study.yaml.

    Returns:
        The contents of derived/rehearsal.csv, a row per scenario and levels. Snapshots are in derived/rehearsal/.
    """
    from takeover.workflows.rehearsal import rehearse_study

    return rehearse_study(open_study(study_directory, simulator).session_config)


def simulate(study_directory: str | Path, participants: int = 8, seed: int = 1, *, effects: bool = True) -> list[str]:
    """Add virtual participants to the study in virtual time, and return their names.

    Args:
        participants: How many to add.
        seed: The same seed and settings give the same data.
        effects: If False, reaction times and ratings are independent of the task and the scenario.
    """
    from takeover.experiment.virtual.cohort import simulate_cohort
    from takeover.workflows.forecast import get_predictor_factory

    context = open_study(study_directory)
    return simulate_cohort(context.session_config, participants, seed, effects, get_predictor_factory(context))


def label(study_directory: str | Path) -> pd.DataFrame:
    """Update derived/ from raw/, and return the contents of derived/events.csv, a row per trial."""
    cached_events = read_cached_events(Path(study_directory))
    if cached_events is not None:
        return cached_events
    context = open_study(study_directory)
    return label_study(context.study, context.labeling).events


def report(study_directory: str | Path) -> Path:
    """Update the labels, write report/, and return the path of its index.html."""
    from takeover.study.locks import hold_shared_lock
    from takeover.study.parallel import import_in_workers, share_workers

    context = open_study(study_directory)
    with hold_shared_lock(context.study.directory, "report"), share_workers():
        labels = label_study(context.study, context.labeling)
        with import_in_workers(*REPORT_MODULES):
            from takeover.analysis.report.writer import write_report
        return write_report(context.study, labels, context.session_config.simulation.simulator)


def demo(study_directory: str | Path, seed: int = 1) -> Path:
    """Create a study of 8 virtual participants, train MUST on it, and return the path of the report's index.html.

    Called again on the same directory, it resumes.

    Args:
        seed: Seeds both the study and the participants.
    """
    from takeover.study.parallel import import_in_workers, share_workers

    directory = Path(study_directory)
    with share_workers(), import_in_workers(*SIMULATION_MODULES):
        write_study_files(
            directory, name="Demo study", seed=seed, practice_s=30, baseline_s=30, preset="short", exist_ok=True
        )
        participants = open_study(directory).study.list_participants()
    missing_count = DEMO_PARTICIPANT_COUNT - sum(name.startswith("V") for name in participants)
    if missing_count > 0:
        simulate(study_directory, missing_count, seed)
    train(study_directory)
    return report(study_directory)
