"""Creates a run's directory, with everything that is needed to redraw and interpret its recording."""

import gzip
import json
import platform
import shutil
from collections.abc import Sequence
from dataclasses import asdict
from datetime import datetime
from importlib.metadata import version
from typing import Any

from takeover.experiment.config.session_config import SessionConfig
from takeover.experiment.visit.enrollment import set_dropout
from takeover.experiment.visit.visit import PlannedDrive, Visit
from takeover.study.directory import Run

VERSIONED_PACKAGES = ("takeover-lab", "numpy", "scipy", "pygame-ce", "pylsl")
MAP_COMPRESSION_LEVEL = 6


def start_run(
    config: SessionConfig, visit: Visit, planned_drives: Sequence[PlannedDrive], clock_s: float, **extra_info: Any
) -> Run:
    """Create the run. `clock_s` is the current time on the run's clock, and `extra_info` is added to run.json."""
    study = config.study
    wall_clock = datetime.now().astimezone()
    run = study.create_run(visit.participant)
    _copy_study_files(config, run)
    _write_plan(visit, planned_drives, run)
    versions = {name: version(name) for name in VERSIONED_PACKAGES} | {"python": platform.python_version()}
    run.write_info(
        {
            "participant": visit.participant,
            "synthetic": visit.synthetic,
            "row": visit.design_index,
            "anchor": {"wall_clock": wall_clock.isoformat(), "clock_s": clock_s},
            "pilot": visit.pilot,
            "groups": visit.groups,
            "trials": [asdict(trial) for trial in visit.trials],
            "hazards": {
                name: [scenario.hazard.id, scenario.hazard.hazard_type] for name, scenario in config.scenarios.items()
            },
            "settings": config.to_dict(),
            "versions": versions,
            **extra_info,
        }
    )
    set_dropout(study, visit.participant, False)  # A dropout who returns is no longer one.
    if visit.replaces is not None:
        set_dropout(study, visit.replaces, True)
    return run


def _copy_study_files(config: SessionConfig, run: Run) -> None:
    study = config.study
    shutil.copyfile(study.settings_file.path, run.path / "study.yaml")
    for number, name in enumerate(config.scenario_settings.hazard_files, 1):
        shutil.copyfile(study.directory / name, run.path / f"hazard-{number}.py")
    for number, path in enumerate(study.plugins.paths, 1):
        shutil.copyfile(path, run.path / f"plugin-{number}.py")


def _write_plan(visit: Visit, planned_drives: Sequence[PlannedDrive], run: Run) -> None:
    if planned_drives:
        _, course = planned_drives[0]
        (run.path / "map.xodr.gz").write_bytes(gzip.compress(course.network.opendrive, MAP_COMPRESSION_LEVEL))
    plan = {"synthetic": visit.synthetic, "drives": {drive.name: course.to_dict() for drive, course in planned_drives}}
    (run.path / "plan.json").write_text(json.dumps(plan), encoding="utf-8")
