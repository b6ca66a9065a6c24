"""Keeps each participant's summary up to date on a background thread, so that no request waits for labelling."""

import logging
import threading
import time
from pathlib import Path
from typing import Literal, NamedTuple

from takeover.common.cache_key import list_file_signatures
from takeover.common.errors import TakeoverError
from takeover.experiment.surveys.answers import RATINGS_FILE
from takeover.labeling.cache import load_participant_rows, read_cached_rows
from takeover.labeling.participant_rows import ParticipantRows
from takeover.labeling.settings import LabelingSettings
from takeover.review.overview_summary import ParticipantSummary, summarize_participant
from takeover.study.checksums import CHECKSUMS_FILE, RECORDING_FILE
from takeover.study.directory import Study

MAX_RECORDING_IDLE_S = 30.0  # A run without checksums whose recording is older than this was killed.

Freshness = Literal["current", "updating", "recording"]

logger = logging.getLogger(__name__)


class CachedSummary(NamedTuple):
    summary: ParticipantSummary | None  # the latest one, which is out of date unless `freshness` is current
    freshness: Freshness


class _Entry(NamedTuple):
    signatures: list[str]  # of the files from which `summary` was computed
    summary: ParticipantSummary


class SummaryCache:
    """The latest summary of each participant. It is safe between threads."""

    def __init__(self, study: Study, settings: LabelingSettings) -> None:
        self._study = study
        self._settings = settings
        self._entries: dict[str, _Entry] = {}
        self._pending_signatures: dict[str, list[str]] = {}  # by participant, in the order of their update
        self._is_updating = False
        self._lock = threading.Lock()

    def get_summary(self, participant: str) -> CachedSummary:
        """Return without labelling. If the participant's labels are out of date, queue them for `start_updates`."""
        directory = self._study.raw_directory / participant
        if _is_being_recorded(directory):  # Labelling it after each change would compete with the drive for the CPU.
            return CachedSummary(None, "recording")
        with self._lock:
            entry = self._entries.get(participant)
            # The ratings affect a summary only if their file is damaged, so a rating needs no labelling.
            ignored_name = None if entry and entry.summary.problems else RATINGS_FILE
            signatures = list_file_signatures(path for path in directory.rglob("*") if path.name != ignored_name)
            if entry and entry.signatures == signatures:
                return CachedSummary(entry.summary, "current")
            if participant not in self._pending_signatures:
                if summary := self._create_summary(participant, may_label=False):
                    self._entries[participant] = _Entry(signatures, summary)
                    return CachedSummary(summary, "current")
                self._pending_signatures[participant] = signatures
        return CachedSummary(entry.summary if entry else None, "updating")

    def load_stored_labels(self) -> None:
        """Summarize each participant whose labels are up to date, to speed up the first request. Call it first."""
        for directory in self._study.raw_directory.glob("[!.]*/"):
            self.get_summary(directory.name)
        with self._lock:
            self._pending_signatures.clear()  # `takeover label` may update these before the first request.

    def start_updates(self) -> None:
        """Label the queued participants on a thread. Call it after a request's reads, which that thread would slow."""
        with self._lock:
            if self._pending_signatures and not self._is_updating:
                self._is_updating = True
                threading.Thread(target=self._update_pending, name="overview", daemon=True).start()

    def _update_pending(self) -> None:
        """Return when `_pending_signatures` is empty. A participant stays in it during their update."""
        while True:
            with self._lock:
                participant, signatures = next(iter(self._pending_signatures.items()))
            summary = self._create_summary(participant, may_label=True)
            assert summary is not None
            with self._lock:
                self._entries[participant] = _Entry(signatures, summary)
                del self._pending_signatures[participant]
                if not self._pending_signatures:
                    self._is_updating = False
                    return

    def _create_summary(self, participant: str, *, may_label: bool) -> ParticipantSummary | None:
        """Return None only if the labels are out of date and `may_label` is False. An error becomes a problem."""
        study = self._study
        try:
            rows = read_cached_rows(study, participant, self._settings)
            if rows is None:
                if not may_label:
                    return None
                has_runs = bool(study.list_runs(participant))
                rows = load_participant_rows(study, participant, self._settings) if has_runs else ParticipantRows()
            return summarize_participant(study, participant, rows)
        except Exception as error:  # One participant's failure must not hide the others.
            if not isinstance(error, TakeoverError | OSError):
                logger.exception("%s cannot be labelled.", participant)
            return ParticipantSummary(problems=[f"Cannot be labelled: {error}"])


def _is_being_recorded(participant_directory: Path) -> bool:
    return any(
        not path.with_name(CHECKSUMS_FILE).exists() and abs(time.time() - path.stat().st_mtime) < MAX_RECORDING_IDLE_S
        for path in participant_directory.glob(f"*/{RECORDING_FILE}")
    )
