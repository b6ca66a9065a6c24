"""Erases a withdrawn participant from a study's BIDS exports."""

import logging
import re
from pathlib import Path

from takeover.common.atomic_files import delete_path, get_staging_path, write_atomically
from takeover.exchange.bids import DESCRIPTION_FILE, EXPORTS_FILE, GENERATOR_NAME, convert_to_bids_label
from takeover.study.directory import Study
from takeover.study.json_lines import read_entries

logger = logging.getLogger(__name__)


def erase_from_exports(study: Study, participant: str) -> None:
    """Delete interrupted exports wherever they are, and remove the participant from the exports inside the study.

    A finished export outside the study is not changed. A warning names it.
    """
    subject_name = re.compile(
        rf"sub-{convert_to_bids_label(participant)}(x\d{{3}})?"
    )  # The suffix separates equal labels.
    for directory in {Path(entry["output"]) for entry in read_entries(study.directory / EXPORTS_FILE)}:
        delete_path(get_staging_path(directory))
        is_outside = not directory.resolve().is_relative_to(study.directory.resolve())
        if is_outside and any(subject_name.fullmatch(path.name) for path in directory.glob("sub-*")):
            logger.warning("Warning: the export %s holds %s. Delete it, and export again.", directory, participant)
    for description_path in list(study.directory.rglob(DESCRIPTION_FILE)):
        if not description_path.exists() or GENERATOR_NAME.encode() not in description_path.read_bytes():
            continue
        directory = description_path.parent
        match_count = sum(bool(subject_name.fullmatch(path.name)) for path in directory.glob("sub-*/"))
        if match_count > 1:
            delete_path(directory)
            logger.warning(
                "Warning: several subjects of %s match %s, so it was deleted. Export again.", directory, participant
            )
        else:
            _remove_subject(directory, subject_name)


def _remove_subject(export_directory: Path, subject_name: re.Pattern[str]) -> None:
    """Delete the subject's directories, and their rows in the tables of all subjects."""
    for path in list(export_directory.rglob("sub-*/")):
        if subject_name.fullmatch(path.name):
            delete_path(path)
    for table_path in (*export_directory.glob("participants.tsv"), *export_directory.glob("phenotype/*.tsv")):
        lines = table_path.read_text(encoding="utf-8").splitlines(keepends=True)
        remaining_lines = [line for line in lines if not subject_name.fullmatch(line.partition("\t")[0].strip())]
        with write_atomically(table_path) as temporary_path:
            temporary_path.write_text("".join(remaining_lines), encoding="utf-8", newline="\n")
