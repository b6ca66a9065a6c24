"""The requests of the tablet. The application is called directly, without a socket."""

import pytest
from fastapi.testclient import TestClient

from support.fake_visit import TABLET_PATH, FakeVisit
from support.studies import make_study
from takeover.experiment.realtime.commands import TabletAnswer, TabletDone
from takeover.study.json_lines import read_entries

TARGET = {"request_id": "a", "participant": "P01", "run": "run-001"}
ANSWER = TARGET | {"step": "pre", "survey": "kss", "item": "kss", "value": 3}


@pytest.fixture
def visit(tmp_path):
    """The visit is in the step `pre`, which asks for the KSS."""
    protocol = [{"step": "survey", "name": "pre", "surveys": ["kss"]}, {"step": "drive"}]
    visit = FakeVisit(make_study(tmp_path, experiment={"protocol": protocol, "trial_surveys": ["kss"]}), "P01")
    (visit.directory / "run-001").mkdir(parents=True)
    visit.set_step("pre", surveys=["kss"])
    return visit


@pytest.fixture
def client(visit):
    return TestClient(visit.create_app(), f"http://127.0.0.1{TABLET_PATH}api/")


def read_answer_entries(visit):
    return read_entries(visit.directory / "answers.jsonl")


def test_only_valid_answer_is_stored(visit, client):
    invalid_values = [{"value": 10}, {"value": 2.5}, {"value": "3"}]
    for changes in (*invalid_values, {"step": "post"}, {"item": "age"}, {"participant": "P02"}, {"run": "run-002"}):
        assert client.post("answer", json=ANSWER | changes).status_code == 409, changes
    assert read_answer_entries(visit) == []
    assert client.post("answer", json=ANSWER).status_code == 200
    [entry] = read_answer_entries(visit)
    assert (entry["value"], entry["run"], "clock_s" in entry, "late" in entry) == (3, "run-001", True, False)


def test_repeated_request_does_not_replace_later_answer(visit, client):
    for body in (ANSWER, ANSWER | {"request_id": "b", "value": 4}, ANSWER):
        assert client.post("answer", json=body).status_code == 200
    assert [entry["value"] for entry in read_answer_entries(visit)] == [3, 4]


def test_delayed_answer_does_not_replace_one_given_later(visit, client):
    bodies = (ANSWER | {"value": 5}, ANSWER | {"request_id": "b", "delay_s": 60})
    assert [client.post("answer", json=body).status_code for body in bodies] == [200, 409]
    assert [entry["value"] for entry in read_answer_entries(visit)] == [5]


def test_answers_queued_in_one_outage_are_all_stored(visit, client):
    for body in (ANSWER | {"delay_s": 90}, ANSWER | {"request_id": "b", "value": 4, "delay_s": 89.9}):
        client.post("answer", json=body).raise_for_status()
    assert [entry["value"] for entry in read_answer_entries(visit)] == [3, 4]


def test_late_answer_keeps_its_run_trial_and_attempt(visit, client):
    visit.set_step("rig", run=None)
    assert client.post("answer", json=ANSWER | {"step": "trial 3-2"}).status_code == 200
    [entry] = read_answer_entries(visit)
    assert (entry["run"], entry["trial"], entry["attempt"], entry["late"]) == ("run-001", 3, 2, True)
    assert "clock_s" not in entry


def test_done_ends_only_the_page_that_it_names(visit, client):
    visit.set_step("main", rating="2-1")
    current = {"participant": "P01", "run": "run-001", "step": "main", "in_situ": "2-1"}
    for changes in ({"in_situ": "1-1"}, {"run": "run-002"}, {"participant": "P02"}, {"step": "pre"}, {}):
        client.post("done", json=current | changes).raise_for_status()
    assert visit.commands == [TabletDone(step="main")]


def test_task_answer_is_forwarded_once_and_only_to_its_run(visit, client):
    body = TARGET | {"time_s": 1.0, "answer": "7"}
    bodies = (body, body, body | {"request_id": "b", "run": "run-002"})
    assert [client.post("task-answer", json=body).status_code for body in bodies] == [200, 200, 409]
    assert visit.commands == [TabletAnswer(time_s=1.0, answer="7")]
