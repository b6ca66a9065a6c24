"""Erases a participant who has withdrawn their consent."""

import logging
from pathlib import Path

from takeover.common.atomic_files import get_staging_path
from takeover.common.errors import TakeoverError
from takeover.common.links import erase_links
from takeover.labeling.cache import CACHE_KEY_FILE, TABLE_FILES
from takeover.study.directory import Study
from takeover.study.erasure import erase_derived_data, erase_models, erase_report, find_mentions
from takeover.study.event_log import WITHDRAWALS_FILE, append_log_entry, list_withdrawn_participants
from takeover.study.locks import hold_exclusive_lock

logger = logging.getLogger(__name__)


def withdraw(study_directory: str | Path, participant: str) -> list[str]:
    """Erase a participant's recordings and everything that was derived from them. This cannot be undone.

    Only the pseudonym and the date are kept. A warning is logged for each file that may still hold their data and
    that it cannot erase safely. If it is interrupted, call it again. It runs none of the study's plugins.

    Returns:
        What was erased and can be generated again, such as ["the model must", "the report"].
    """
    from takeover.exchange.erasure import erase_from_exports
    from takeover.recording.erasure import erase_raw_data, find_run_directories, require_no_foreign_runs

    study = Study(study_directory, load_plugins=False)
    participant_directory = study.get_participant_directory(participant)
    with hold_exclusive_lock(study.directory), study.lock_participant(participant):
        require_no_foreign_runs(study, participant)
        run_directories = find_run_directories(study, participant)
        if participant not in list_withdrawn_participants(study):
            if not (
                participant_directory.exists() or get_staging_path(participant_directory).exists() or run_directories
            ):
                names = ", ".join(study.list_participants()) or "none"
                raise TakeoverError(f"{participant_directory} does not exist. The participants are: {names}.")
            append_log_entry(study.raw_directory / WITHDRAWALS_FILE, participant=participant)
        erase_links(study.directory, participant)
        erased_outputs = [f"the model {name}" for name in erase_models(study, participant)]
        if erase_report(study):
            erased_outputs.append("the report")
        erase_derived_data(study, participant, [*TABLE_FILES, CACHE_KEY_FILE])
        erase_from_exports(study, participant)
        erase_raw_data(study, participant, run_directories)
        for path in find_mentions(study, participant):
            logger.warning("Warning: %s still mentions %s. If it holds their data, delete it.", path, participant)
    return erased_outputs
