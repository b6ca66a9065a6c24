"""A participant's survey answers and emotion ratings. The files are append-only, and the last entry applies."""

import math
import re
import threading
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal, get_args

from pydantic import BaseModel, Field

from takeover.common.errors import TakeoverError
from takeover.study.event_log import append_log_entry
from takeover.study.json_lines import read_entries

ANSWERS_FILE = "answers.jsonl"
RATINGS_FILE = "ratings.jsonl"
IN_SITU_FILE = "in_situ.jsonl"

Scale = Literal["valence", "arousal"]
SCALES: tuple[str, ...] = get_args(Scale)

ANSWER_KEY = ("step", "survey", "item")
RATING_KEY = ("trial", "attempt", "scale", "phase")
MAX_LATENCY_S = 10.0  # a page's request timeout, and so the uncertainty of an entry's time

Ratings = dict[tuple[int, int, str, str], int]  # 1 to 9, by (trial, attempt, scale, phase)


_append_lock = threading.Lock()


class ParticipantRequest(BaseModel):
    """A request from a participant's page. The page sends it again, with the same ID, until it is answered."""

    request_id: str = Field(min_length=1, max_length=64)
    participant: str
    run: str | None = Field(pattern=r"^run-[0-9]{3}$")  # None until the visit's recording starts

    def require_participant(self, expected: str) -> None:
        if self.participant != expected:
            raise TakeoverError(f"Not saved: this page belongs to {self.participant}. Tell the experimenter.")


class EntryRequest(ParticipantRequest):
    """An answer or a rating, which the page may have queued during an outage."""

    delay_s: float = Field(default=0.0, ge=0, allow_inf_nan=False)  # from its input until this request was sent


def append_entry_once(path: Path, key_names: tuple[str, ...], request_id: str, delay_s: float, **entry: Any) -> None:
    """Append `entry` to the log at `path`, unless the log has an entry with this `request_id`.

    Raises:
        TakeoverError: An entry with the same values of `key_names` was given later, as on another device.
    """
    with _append_lock:
        stored_entries = read_entries(path)
        if any(stored.get("request_id") == request_id for stored in stored_entries):
            return
        if delay_s > MAX_LATENCY_S:
            same_key_entries = [stored for stored in stored_entries if all(stored[k] == entry[k] for k in key_names)]
            if any(_compute_age_s(stored) < delay_s - MAX_LATENCY_S for stored in same_key_entries):
                raise TakeoverError("Not saved: this question has been answered again since then.")
        append_log_entry(path, **entry, request_id=request_id, delay_s=delay_s)


def _compute_age_s(entry: dict[str, Any]) -> float:
    """Return the time since the participant gave `entry`. An entry without a time counts as the oldest."""
    if "wall_clock" not in entry:
        return math.inf
    since_stored = datetime.now(UTC) - datetime.fromisoformat(entry["wall_clock"])
    return since_stored.total_seconds() + entry.get("delay_s", 0.0)


def format_trial_step(trial_and_attempt: str) -> str:
    """Return the step name under which the surveys after a trial are stored. `trial_and_attempt` is like "3-1"."""
    return f"trial {trial_and_attempt}"


def parse_trial_step(step: str) -> tuple[int, int] | None:
    """Return the (trial, attempt) of a name from `format_trial_step`, or None for any other name."""
    match = re.fullmatch(r"trial ([0-9]{1,6})-([0-9]{1,6})", step)
    return (int(match[1]), int(match[2])) if match else None


def read_answers(participant_directory: Path) -> dict[tuple[str, str], dict[str, Any]]:
    """Return the answers by (step name, survey name), and then by item name."""
    answers: dict[tuple[str, str], dict[str, Any]] = {}
    for entry in read_entries(participant_directory / ANSWERS_FILE):
        answers.setdefault((entry["step"], entry["survey"]), {})[entry["item"]] = entry["value"]
    return answers


def read_ratings(participant_directory: Path, file_name: str = RATINGS_FILE) -> Ratings:
    """Return the review's ratings, or with IN_SITU_FILE those given during the drive."""
    return {
        (entry["trial"], entry["attempt"], entry["scale"], entry["phase"]): entry["value"]
        for entry in read_entries(participant_directory / file_name)
    }
