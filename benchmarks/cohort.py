"""Makes a study of any size from a few participants, by copying them under new names."""

import json
import shutil
from itertools import cycle, islice
from pathlib import Path

from takeover.study.checksums import CHECKSUMS_FILE, INFO_FILE, write_checksums
from takeover.study.directory import Study

PARTICIPANT_DIRECTORIES = ("raw", "truth", "derived", "models", "report", ".locks")


def copy_cohort(source_directory: Path, study_directory: Path, participant_count: int) -> dict[str, str]:
    """Create a study with the source's settings, and return the original of each of its participants, by name.

    Copies of one participant hold the same data, so the study is good for timing and for nothing else.
    """
    shutil.copytree(source_directory, study_directory, ignore=shutil.ignore_patterns(*PARTICIPANT_DIRECTORIES))
    source = Study(source_directory)
    study = Study(study_directory)
    study.truth_directory.mkdir()
    originals = {}
    for design_index, original in enumerate(islice(cycle(source.list_participants()), participant_count)):
        participant = f"V{design_index + 1:02}"
        originals[participant] = original
        directory = study.get_participant_directory(participant)
        shutil.copytree(source.get_participant_directory(original), directory, copy_function=_link_or_copy)
        if (truth_path := source.truth_directory / f"{original}.json").exists():
            shutil.copy(truth_path, study.truth_directory / f"{participant}.json")
        for run_directory in study.list_run_directories(participant):
            info = json.loads((run_directory / INFO_FILE).read_bytes())
            (run_directory / INFO_FILE).write_text(json.dumps(info | {"participant": participant, "row": design_index}))
            (run_directory / CHECKSUMS_FILE).unlink(missing_ok=True)
            write_checksums(run_directory)
    return originals


def _link_or_copy(source_name: str, destination_name: str) -> None:
    """Link a recording, which no command changes, if it is on the same file system. Copy any other file."""
    source, destination = Path(source_name), Path(destination_name)
    if source.suffix == ".xdf" and source.stat().st_dev == destination.parent.stat().st_dev:
        destination.hardlink_to(source)
    else:
        shutil.copy(source, destination)
