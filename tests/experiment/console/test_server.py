"""The routes of the console and of the tablet. The application is called directly, without a socket."""

import math
from typing import NamedTuple

import pytest
from fastapi.testclient import TestClient

from support.studies import make_study
from takeover.experiment.config.steps import SurveyStep
from takeover.experiment.console import command_relay, tablet_status
from takeover.experiment.console.command_relay import CommandRelay
from takeover.experiment.console.notes import NoteLog
from takeover.experiment.console.server import create_console_app
from takeover.experiment.console.state import ConsoleStateBuilder
from takeover.experiment.console.state_cache import StateCache
from takeover.experiment.realtime.commands import Abort, CommandResult, Proceed, SkipTrial
from takeover.experiment.realtime.run_config import RunConfig
from takeover.experiment.realtime.visit_status import VisitStatus
from takeover.experiment.visit.visit import open_visit
from takeover.review.participant_routes import add_participant_routes
from takeover.workflows.context import open_study

LOOPBACK_ORIGIN = "http://127.0.0.1:8000"
NETWORK_ORIGIN = "http://192.0.2.1:8000"
TARGET = {"request_id": "1", "participant": "P01", "run": "run-001"}
PROCEED = TARGET | {"command": {"kind": "go", "step": "pre"}}


class Clients(NamedTuple):
    console: TestClient
    tablet: TestClient
    sent_commands: list
    relay: CommandRelay


@pytest.fixture
def clients(tmp_path, monkeypatch):
    """The visit is in the step `pre`, which asks for the KSS. The simulation answers no command by itself."""
    config = open_study(
        make_study(tmp_path, only_scenarios=["07_accident"], experiment={"trial_surveys": ["kss"]})
    ).session_config
    rig = {"controls": "keyboard", "sound": False}
    builder = ConsoleStateBuilder(config, open_visit(config, "P01", False), [], rig)
    status = VisitStatus([], may_store=True, step=SurveyStep(name="pre", surveys=["kss"]), run_name="run-001")
    sent_commands = []
    relay = CommandRelay(sent_commands.append, tmp_path / "visit.jsonl")
    monkeypatch.setattr(command_relay, "RESULT_TIMEOUT_S", 0)
    app = create_console_app(
        config,
        RunConfig(tmp_path, "builtin", "P01", 0, virtual=False, font=None, pilot=False, solo=False, token="secret"),
        StateCache(builder.build_state(status, None, has_recent_overrun=False)),
        NoteLog(tmp_path / "notes.jsonl"),
        relay,
        None,
        [LOOPBACK_ORIGIN, NETWORK_ORIGIN],
        add_participant_routes,
    )
    return Clients(
        TestClient(app, LOOPBACK_ORIGIN, client=("127.0.0.1", 1)),
        TestClient(app, NETWORK_ORIGIN, client=("192.0.2.2", 1)),
        sent_commands,
        relay,
    )


def test_setup_has_qr_code_of_tablet_url(clients):
    [code] = clients.console.get("/api/setup").json()["codes"]
    assert code["link"] == f"{NETWORK_ORIGIN}/t/secret/"
    assert code["image"].startswith("data:image/svg+xml")


def test_tablet_reaches_its_own_page(clients):
    for path in ("/t/secret/", "/t/secret/api/surveys?step=pre", "/shared/page.js"):
        assert clients.tablet.get(path).status_code == 200, path
    page = clients.tablet.get("/t/secret/api/state").json()
    assert (page["show"], page["name"]) == ("survey", "pre")
    assert page.keys() == {"show", "name", "in_situ", "run", "paused", "server_id", "now_s"}


def test_tablet_cannot_reach_console(clients):
    paths = ("/", "/api/state", "/api/setup", "/api/notes", "/api/view", "/t/guess/", "/t")
    for path in (*paths, "/t/secret/%2e%2e/%2e%2e/api/state", "/shared/%2e%2e/web.py"):
        assert clients.tablet.get(path, headers={"host": "127.0.0.1:8000"}).status_code in (403, 404), path
    assert clients.tablet.post("/api/command", json=PROCEED).status_code == 403
    assert clients.sent_commands == []


def test_other_sites_cannot_send_commands(clients):
    console = clients.console
    assert console.post("/api/command", json=PROCEED, headers={"origin": "http://other.example"}).status_code == 403
    assert console.post("/api/command", json=PROCEED, headers={"content-type": "text/plain"}).status_code == 403
    assert console.get("/api/setup", headers={"host": "other.example:8000"}).status_code == 403
    assert "frame-ancestors 'none'" in console.get("/").headers["content-security-policy"]
    assert clients.sent_commands == []


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (PROCEED["command"], Proceed(step="pre")),
        ({"kind": "skip", "step": "main", "trial": 3, "attempt": 2}, SkipTrial(step="main", trial=3, attempt=2)),
        ({"kind": "abort", "step": "pre", "reason": "felt sick"}, Abort(reason="felt sick")),
    ],
)
def test_request_becomes_typed_command(clients, body, expected):
    response = clients.console.post(
        "/api/command", json=TARGET | {"command": body}, headers={"origin": LOOPBACK_ORIGIN}
    )
    assert response.status_code == 200
    assert [request.command for request in clients.sent_commands] == [expected]


@pytest.mark.parametrize(
    ("body", "expected_status"),
    [
        ({"kind": "abort", "reason": " "}, 409),
        ({"kind": "ndrt", "step": "main", "trial": 1, "attempt": 1, "ndrt": "juggling"}, 409),
        ({"kind": "skip", "step": "main"}, 422),
        ({"kind": "answer", "step": "main", "trial": 1, "attempt": 1, "answer": "up"}, 422),
        ({"kind": "reboot", "step": "main"}, 422),
    ],
)
def test_invalid_command_is_rejected(clients, body, expected_status):
    assert clients.console.post("/api/command", json=TARGET | {"command": body}).status_code == expected_status
    assert clients.sent_commands == []


def test_command_for_another_participant_is_refused(clients):
    assert clients.console.post("/api/command", json=PROCEED | {"participant": "P02"}).status_code == 409
    assert clients.sent_commands == []


@pytest.mark.parametrize(
    ("is_accepted", "expected"), [(True, {"is_pending": False, "message": "Text."}), (False, {"detail": "Text."})]
)
def test_retried_command_is_sent_once_and_gets_its_result(clients, is_accepted, expected):
    assert clients.console.post("/api/command", json=PROCEED).json()["is_pending"]
    clients.relay.resolve_request(CommandResult("1", is_accepted, "Text."))
    assert clients.console.post("/api/command", json=PROCEED).json() == expected
    assert len(clients.sent_commands) == 1


def test_note_is_added_once_and_only_to_its_run(clients):
    note = TARGET | {"text": "sneezed"}
    notes = (note, note, note | {"request_id": "2", "run": "run-000"}, note | {"request_id": "3", "participant": "P02"})
    assert [clients.console.post("/api/notes", json=body).status_code for body in notes] == [200, 200, 409, 409]
    assert [entry["text"] for entry in clients.console.get("/api/notes").json()] == ["sneezed"]


def test_only_authorized_recent_request_counts_as_connection(clients, monkeypatch):
    def get_connection():
        return clients.console.get("/api/state").json()["tablet"]["connection"]

    clients.tablet.get("/t/guess/api/state")
    assert get_connection() == "none"
    monkeypatch.setattr(tablet_status, "CONNECTION_TIMEOUT_S", math.inf)
    clients.tablet.get("/t/secret/api/state")
    assert get_connection() == "network"
    monkeypatch.setattr(tablet_status, "CONNECTION_TIMEOUT_S", 0)
    assert get_connection() == "lost"
