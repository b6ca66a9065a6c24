"""Keeps derived/ up to date. A participant is relabelled only if their files, the settings or the code changed.

The imports inside functions keep `takeover label` fast when the cache is valid.
"""

import json
import logging
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from takeover.common.cache_key import compute_cache_key, compute_code_key, list_file_signatures
from takeover.common.errors import TakeoverError
from takeover.common.memory import release_free_memory
from takeover.labeling.labels import CSV_DECIMALS, Labels
from takeover.labeling.participant_rows import ParticipantRows, read_rows_file, write_rows_file
from takeover.labeling.settings import LabelingSettings, assign_tot_classes
from takeover.labeling.stored_tables import concatenate_tables, read_parquet_files
from takeover.study.table_writer import write_table

if TYPE_CHECKING:
    from takeover.study.directory import Study

CACHE_KEY_FILE = "labelled.txt"
DAMAGE_FILE = "damage.csv"
TABLE_FILES = (
    "events.parquet",
    "events.csv",
    "act.parquet",
    "streams.csv",
    "answers.csv",
    "attempts.csv",
    "pauses.csv",
    "notes.csv",
    "gaze_validations.csv",
    DAMAGE_FILE,
)
STREAM_DECIMALS = 4
PARTICIPANTS_PER_EXTRA_WORKER = 6  # Starting a worker takes longer than labelling fewer participants.
MALFORMED_DATA_ERRORS = (LookupError, TypeError, ValueError, TakeoverError)

logger = logging.getLogger(__name__)


def read_cached_events(study_directory: Path) -> pd.DataFrame | None:
    """Return the table of events.csv without opening the study, or None if derived/ is out of date."""
    if not _are_study_tables_valid(study_directory):
        return None
    derived_directory = study_directory / "derived"
    _log_damage(pd.read_csv(derived_directory / DAMAGE_FILE, dtype=str))
    return pd.read_parquet(derived_directory / "events.parquet")


def label_study(study: Study, settings: LabelingSettings) -> Labels:
    """Relabel each participant whose cache is out of date, write the tables of derived/, and return the labels."""
    from takeover.labeling.damage import build_damage_table, find_unused_data
    from takeover.study.event_log import list_withdrawn_participants
    from takeover.study.locks import hold_shared_lock

    with hold_shared_lock(study.directory, "label"):
        initial_signatures = _list_input_signatures(study)
        participants = sorted(set(study.list_participants()) - set(list_withdrawn_participants(study)))
        has_relabelled = _update_participant_caches(study, participants, settings)
        study_damage = build_damage_table(study, list(find_unused_data(study)))
        damage = concatenate_tables([study_damage, *_read_cached_tables(study, participants, "damage")])
        _log_damage(damage)
        event_tables = _read_cached_tables(study, participants, "events")
        if not event_tables:
            raise TakeoverError(
                f"{study.raw_directory} holds no session. Record one with `takeover run`, or `takeover simulate`."
            )
        labels = Labels(
            events=assign_tot_classes(concatenate_tables(event_tables), settings),
            frames=concatenate_tables(_read_cached_tables(study, participants, "frames")),
            streams=concatenate_tables(_read_cached_tables(study, participants, "streams")),
            attempts=concatenate_tables(_read_cached_tables(study, participants, "attempts")),
            damage=damage,
            pauses=concatenate_tables(_read_cached_tables(study, participants, "pauses")),
            notes=concatenate_tables(_read_cached_tables(study, participants, "notes")),
            gaze_validations=concatenate_tables(_read_cached_tables(study, participants, "gaze_validations")),
        )
        release_free_memory()
        if not has_relabelled and _are_study_tables_valid(study.directory):
            return labels
        _write_study_tables(study, labels, concatenate_tables(_read_cached_tables(study, participants, "answers")))
        if _list_input_signatures(study) == initial_signatures:  # They differ while a session is being recorded.
            _write_study_key(study)
    return labels


def read_cached_rows(study: Study, participant: str, settings: LabelingSettings) -> ParticipantRows | None:
    """Return the participant's rows without reading a recording, or None if they are out of date."""
    input_key = _compute_input_key(study, participant, _list_shared_inputs(study, settings))
    return read_rows_file(_get_rows_path(study, participant), input_key)


def load_participant_rows(study: Study, participant: str, settings: LabelingSettings) -> ParticipantRows:
    """Return the participant's up-to-date rows. If they are not cached, label that participant, without timelines.

    The study's tables are not written. It is safe between threads and processes.

    Raises:
        TakeoverError: The participant has no usable run, or has withdrawn.
    """
    from takeover.study.event_log import list_withdrawn_participants
    from takeover.study.locks import hold_shared_lock

    input_key = _compute_input_key(study, participant, _list_shared_inputs(study, settings))
    if rows := read_rows_file(_get_rows_path(study, participant), input_key):
        return rows
    with hold_shared_lock(study.directory, "review") as is_writable:
        if not study.list_runs(participant) or participant in list_withdrawn_participants(study):
            raise TakeoverError(f"{study.raw_directory} holds no run of {participant} that can be analysed.")
        rows = ParticipantRows.from_tables(_build_participant_tables(study, participant, settings, None))
        if is_writable:
            write_rows_file(_get_rows_path(study, participant), input_key, rows)
    return rows


def _compute_key(paths: Iterable[Path], *parts: str) -> str:
    return compute_cache_key(compute_code_key(), *list_file_signatures(paths), *parts)


def _list_input_signatures(study: Study) -> list[str]:
    return list_file_signatures([*study.raw_directory.rglob("*"), *study.plugins.paths])


def _compute_study_key(study_directory: Path, plugin_names: Iterable[str]) -> str:
    """Return a key that covers the outputs too, so that an output that was edited or deleted is rebuilt."""
    derived_directory = study_directory / "derived"
    return _compute_key(
        [
            study_directory / "study.yaml",
            *(study_directory / name for name in plugin_names),
            *(study_directory / "raw").rglob("*"),
            *(derived_directory / name for name in TABLE_FILES),
            *(derived_directory / "timelines").rglob("*"),
        ]
    )


def _are_study_tables_valid(study_directory: Path) -> bool:
    try:
        key, plugin_names = json.loads((study_directory / "derived" / CACHE_KEY_FILE).read_bytes())
        return bool(key == _compute_study_key(study_directory, plugin_names))
    except OSError, ValueError, TypeError:
        return False


def _write_study_key(study: Study) -> None:
    """Store the key with the paths of the plugins, which `read_cached_events` needs without parsing study.yaml."""
    plugin_names = study.settings_file.values.get("plugins", [])
    text = json.dumps([_compute_study_key(study.directory, plugin_names), plugin_names])
    (study.derived_directory / CACHE_KEY_FILE).write_text(text, encoding="utf-8")


def _write_study_tables(study: Study, labels: Labels, answers: pd.DataFrame) -> None:
    tables = (
        labels.events,
        labels.events.round(CSV_DECIMALS),
        labels.frames,
        labels.streams.round(STREAM_DECIMALS),
        answers,
        labels.attempts.round(CSV_DECIMALS),
        labels.pauses.round(CSV_DECIMALS),
        labels.notes.round(CSV_DECIMALS),
        labels.gaze_validations.round(CSV_DECIMALS),
        labels.damage,
    )
    for name, table in zip(TABLE_FILES, tables, strict=True):
        write_table(table, study.derived_directory / name)


def _log_damage(damage: pd.DataFrame) -> None:
    for row in damage.itertuples():
        logger.warning("Warning: %s: %s", row.file, row.problem)


def _get_cache_directory(study: Study, participant: str) -> Path:
    return study.derived_directory / "participants" / participant


def _get_rows_path(study: Study, participant: str) -> Path:
    """Return a path beside the participant's cache directory, which `label_study` may delete at any time."""
    return _get_cache_directory(study, "") / f"{participant}.json"


def get_timeline_directory(study: Study, participant: str) -> Path:
    return study.derived_directory / "timelines" / participant


def _read_cached_tables(study: Study, participants: list[str], table_name: str) -> list[pd.DataFrame]:
    paths = (_get_cache_directory(study, participant) / f"{table_name}.parquet" for participant in participants)
    return read_parquet_files(filter(Path.exists, paths))


def _compute_participant_key(study: Study, participant: str, input_key: str) -> str:
    """Return a key that covers the participant's outputs as well as `input_key`."""
    directories = (_get_cache_directory(study, participant), get_timeline_directory(study, participant))
    return _compute_key((path for directory in directories for path in directory.glob("*.parquet")), input_key)


def _is_cache_valid(study: Study, participant: str, input_key: str) -> bool:
    path = _get_cache_directory(study, participant) / CACHE_KEY_FILE
    return path.is_file() and path.read_bytes() == _compute_participant_key(study, participant, input_key).encode()


def _list_shared_inputs(study: Study, settings: LabelingSettings) -> list[str]:
    """Return what the labels of every participant depend on, besides the code."""
    from takeover.labeling.gaze_track import read_screen_size
    from takeover.recording.settings import RecordingSettings

    stream_settings = study.parse_section("recording", RecordingSettings).model_dump_json(include={"streams"})
    # A plugin's module name includes a digest of the source that was executed, which its file may no longer hold.
    module_names = [module.__name__ for module in study.plugins.modules]
    return [settings.model_dump_json(), stream_settings, str(read_screen_size(study)), *module_names]


def _compute_input_key(study: Study, participant: str, shared_inputs: list[str]) -> str:
    return _compute_key(study.get_participant_directory(participant).rglob("*"), *shared_inputs)


def _update_participant_caches(study: Study, participants: list[str], settings: LabelingSettings) -> bool:
    """Return whether any participant was relabelled."""
    from takeover.study.parallel import run_in_parallel

    for parent in (_get_cache_directory(study, ""), get_timeline_directory(study, "")):
        for orphan in [path for path in parent.glob("*/") if path.name not in participants]:
            shutil.rmtree(orphan)
    for path in list(_get_cache_directory(study, "").glob("[!.]*.json")):
        if path.stem not in participants:
            path.unlink()
    shared_inputs = _list_shared_inputs(study, settings)
    jobs = []
    for participant in participants:
        input_key = _compute_input_key(study, participant, shared_inputs)
        if not _is_cache_valid(study, participant, input_key):
            jobs.append((study, participant, settings, input_key))
    if jobs:
        worker_count = 1 + len(jobs) // PARTICIPANTS_PER_EXTRA_WORKER
        run_in_parallel(_rebuild_participant_cache, jobs, "Labelling", max_new_workers=worker_count)
    return bool(jobs)


def _rebuild_participant_cache(study: Study, participant: str, settings: LabelingSettings, input_key: str) -> None:
    cache_directory = _get_cache_directory(study, participant)
    for directory in (cache_directory, get_timeline_directory(study, participant)):
        if directory.exists():
            shutil.rmtree(directory)
    tables = _build_participant_tables(study, participant, settings, get_timeline_directory(study, participant))
    for name, table in tables.items():
        write_table(table, cache_directory / f"{name}.parquet")
    write_rows_file(_get_rows_path(study, participant), input_key, ParticipantRows.from_tables(tables))
    key = _compute_participant_key(study, participant, input_key)
    (cache_directory / CACHE_KEY_FILE).write_text(key, encoding="utf-8")


def _build_participant_tables(
    study: Study, participant: str, settings: LabelingSettings, timeline_directory: Path | None
) -> dict[str, pd.DataFrame]:
    """Return the participant's tables by name. If their files cannot be interpreted, only `damage` is returned."""
    from takeover.labeling.damage import Damage, ParticipantDamage, build_damage_table, inspect_participant
    from takeover.labeling.events import label_participant
    from takeover.labeling.measures.definition import MeasureError
    from takeover.labeling.surveys import build_survey_table

    tables = {}
    damage = ParticipantDamage()
    try:
        damage = inspect_participant(study, participant)
        labels = label_participant(study, participant, settings, timeline_directory)
        tables = {
            "events": damage.flag_affected_trials(labels.events),
            "attempts": damage.flag_affected_trials(labels.attempts),
            "frames": labels.frames,
            "streams": labels.streams,
            "pauses": labels.pauses,
            "notes": labels.notes,
            "gaze_validations": labels.gaze_validations,
            "answers": build_survey_table(study, [participant]),
        }
    except MALFORMED_DATA_ERRORS as error:
        if damage.is_verified or isinstance(error, MeasureError):
            raise  # The fault is in the code, and not in the files.
        problem = f"Not analysed. Its files cannot be interpreted ({error!r}). Restore them from a backup."
        damage.findings.append(Damage(participant, study.get_participant_directory(participant), problem))
    return tables | {"damage": build_damage_table(study, damage.findings)}
