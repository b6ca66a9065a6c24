"""What the console shows of the tablet: its connection, and the participant's progress."""

import ipaddress
import time
from collections.abc import Sequence
from typing import Literal, TypedDict

from takeover.experiment.config.session_config import SessionConfig
from takeover.experiment.console.state import ConsoleState
from takeover.experiment.surveys.answers import (
    IN_SITU_FILE,
    RATINGS_FILE,
    SCALES,
    format_trial_step,
    read_answers,
    read_ratings,
)

CONNECTION_TIMEOUT_S = 3.0  # The participant's pages poll at least once a second.

# With "local", the page is open only on the rig's computer. With "none", it has not been opened during this run.
Connection = Literal["network", "local", "lost", "none"]


class SurveyProgress(TypedDict):
    step: str
    survey: str
    answered_count: int
    item_count: int
    is_open: bool


class TabletStatus(TypedDict):
    connection: Connection
    surveys: list[SurveyProgress]
    rated_count: int | None  # of the phases with both ratings; None unless ratings are being collected


class TabletMonitor:
    def __init__(self, config: SessionConfig, participant: str) -> None:
        self._config = config
        self._directory = config.study.get_participant_directory(participant)
        self._surveys_by_step = {step.name: step.survey_names for step in config.experiment.steps}
        self._last_request_s: dict[Connection, float] = {}

    def record_request(self, client_address: str) -> None:
        """Record an authorized request for one of the participant's pages."""
        is_local = ipaddress.ip_address(client_address).is_loopback
        self._last_request_s["local" if is_local else "network"] = time.monotonic()

    def get_status(self, state: ConsoleState) -> TabletStatus:
        return TabletStatus(
            connection=self._get_connection(),
            surveys=self._list_survey_progress(state),
            rated_count=self._count_rated_phases(state),
        )

    def _get_connection(self) -> Connection:
        """A page on this computer does not hide the loss of a tablet on the network."""
        connection: Connection = "network" if "network" in self._last_request_s else "local"
        if connection not in self._last_request_s:
            return "none"
        return connection if time.monotonic() - self._last_request_s[connection] < CONNECTION_TIMEOUT_S else "lost"

    def _list_survey_progress(self, state: ConsoleState) -> list[SurveyProgress]:
        open_step = state["step"]["name"]
        surveys_by_step: dict[str, Sequence[str]] = dict(self._surveys_by_step)
        if state["rating"]:
            open_step = format_trial_step(state["rating"])
            surveys_by_step[open_step] = state["trial_surveys"]
        answers = read_answers(self._directory)
        return [
            SurveyProgress(
                step=step,
                survey=name,
                answered_count=sum(value is not None for value in answers.get((step, name), {}).values()),
                item_count=len(self._config.surveys[name].items),
                is_open=step == open_step and not state["finished"],
            )
            for step, names in surveys_by_step.items()
            for name in names
        ]

    def _count_rated_phases(self, state: ConsoleState) -> int | None:
        is_in_situ = bool(state["rating"]) and not state["trial_surveys"]
        if not (is_in_situ or state["tablet_page"] == "review"):
            return None
        ratings = read_ratings(self._directory, IN_SITU_FILE if is_in_situ else RATINGS_FILE)
        rated_phases = {
            (trial, attempt, phase)
            for trial, attempt, _, phase in ratings
            if all((trial, attempt, scale, phase) in ratings for scale in SCALES)
            and (not is_in_situ or f"{trial}-{attempt}" == state["rating"])
        }
        return len(rated_phases)
