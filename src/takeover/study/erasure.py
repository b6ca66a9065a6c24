"""Erases the models, the report and the derived data that a withdrawn participant contributed to."""

import json
import re
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from takeover.common.atomic_files import TEMPORARY_FILE_NAME, delete_path
from takeover.study.directory import Study
from takeover.study.locks import LOCK_DIRECTORY

ERASURE_NOTICE = "A participant has withdrawn, so this was erased. Run `takeover {command}` to generate it again.\n"
TEXT_SUFFIXES = (".csv", ".tsv", ".json", ".jsonl", ".html", ".tex", ".txt", ".svg", ".log")


def erase_models(study: Study, participant: str) -> list[str]:
    """Erase each model that may have used the participant's data, and return the names of those models.

    The weights are erased too, since they can leak training data.
    """
    erased_names = []
    for directory in sorted(study.models_directory.glob("*/")):
        if any(_may_list_participant(path, participant) for path in _list_metadata_paths(directory)):
            _replace_with_notice(directory, "STALE.txt", f"train --model {directory.name}")
            erased_names.append(directory.name)
    for path in list(study.models_directory.rglob(".*")):
        if TEMPORARY_FILE_NAME.fullmatch(path.name):
            path.unlink()
    return erased_names


def erase_report(study: Study) -> bool:
    """Replace the report with a notice. Return False if there is no report."""
    if not study.report_directory.exists():
        return False
    _replace_with_notice(study.report_directory, "index.html", "report")
    return True


def erase_derived_data(study: Study, participant: str, file_names: Iterable[str]) -> None:
    """Delete the participant's ground truth, the caches, and `file_names` in derived/, with their temporary files.

    Every participant's cache is deleted, since one under another name may come from a copy of this one's data.
    """
    paths = [
        *(path for name in file_names for path in _list_versions(study.derived_directory / name)),
        study.truth_directory / f"{participant}.json",
        *study.truth_directory.glob(f".*-{participant}.json"),
        study.training_directory,
        study.derived_directory / "timelines",
        study.derived_directory / "participants",
    ]
    for path in paths:
        delete_path(path)


def find_mentions(study: Study, participant: str) -> Iterator[Path]:
    """Yield the files outside raw/ whose path or text names the participant, such as the user's copy of a table."""
    whole_name = re.compile(rf"(?<![^\W_]){re.escape(participant)}(?![^\W_])")
    for path in sorted(study.directory.rglob("*")):
        relative_path = path.relative_to(study.directory)
        if not path.is_file() or relative_path.parts[0] in (study.raw_directory.name, LOCK_DIRECTORY):
            continue
        text = path.read_text(encoding="utf-8", errors="replace") if path.suffix in TEXT_SUFFIXES else ""
        if whole_name.search(f"{relative_path}\n{text}"):
            yield path


def _list_versions(path: Path) -> list[Path]:
    """Return `path` and the temporary files that interrupted writes of it left."""
    return [path, *path.parent.glob(f".[0-9]*-{path.name}")]


def _list_metadata_paths(model_directory: Path) -> set[Path]:
    """Return the JSON files that list the participants of the model and its sweeps, missing ones included."""
    paths = set(model_directory.glob("sweeps/[!.]*.json"))
    paths.update(path.with_suffix(".json") for path in model_directory.glob("sweeps/[!.]*.csv"))
    settings_path = model_directory / "settings.json"
    if settings_path.exists() or any(model_directory.glob("[!.]*.parquet")):
        paths.add(settings_path)
    return paths


def _may_list_participant(metadata_path: Path, participant: str) -> bool:
    """Return True also if the file is missing or damaged, as it is after an interrupted save."""
    try:
        return participant in json.loads(metadata_path.read_bytes())["participants"]
    except OSError, ValueError, LookupError, TypeError:
        return True


def _replace_with_notice(directory: Path, file_name: str, command: str) -> None:
    shutil.rmtree(directory)
    directory.mkdir()
    (directory / file_name).write_text(ERASURE_NOTICE.format(command=command), encoding="utf-8")
