"""The study-wide application: which URL reaches what, and its pages in Chromium."""

import shutil
from functools import partial

import pytest
from fastapi.testclient import TestClient
from playwright.sync_api import expect

from support.browser import LAPTOP, check_page_layout, open_page
from support.servers import ThreadServer
from support.studies import extract_stored_study
from takeover import workflows
from takeover.review.app import ReviewLinks, create_review_app
from takeover.study.event_log import append_log_entry
from takeover.study.json_lines import read_entries
from takeover.workflows.context import open_study

LOCAL_ORIGIN = "http://127.0.0.1:8000"
NETWORK_ORIGIN = "http://192.0.2.1:8000"  # No socket is opened at either origin.
MARKUP_NOTE = "<b>sneezed</b> at the alert"


@pytest.fixture
def study_directory(tmp_path):
    """The stored study, reduced to V01 and V02."""
    study_directory = extract_stored_study(tmp_path, "study")
    for directory in study_directory.glob("raw/V0[3-5]"):
        shutil.rmtree(directory)
    return study_directory


def create_app(study_directory):
    config = open_study(study_directory).session_config
    return create_review_app(config, ReviewLinks(config.study, [LOCAL_ORIGIN, NETWORK_ORIGIN]))


def get_rating_url(study_directory, participant):
    return ReviewLinks(open_study(study_directory).study, [NETWORK_ORIGIN]).list_rating_urls(participant)[0]


def test_rating_link_reaches_only_its_participant_until_they_withdraw(study_directory):
    urls = {participant: get_rating_url(study_directory, participant) for participant in ("V01", "V02")}
    overview_path = ReviewLinks(open_study(study_directory).study, []).experimenter_path
    tablet = TestClient(create_app(study_directory), NETWORK_ORIGIN, client=("192.0.2.2", 1))
    for participant, url in urls.items():
        assert tablet.get(f"{url}api/clips").json()["participant"] == participant
    for path in ("/", f"{overview_path}/api/overview", f"{overview_path}/trial/", "/t/wrong/review/"):
        assert tablet.get(path).status_code == 403
    assert tablet.get(urls["V01"].replace("/review/", "/api/overview")).status_code == 404

    workflows.withdraw(study_directory, "V02")
    tablet = TestClient(create_app(study_directory), NETWORK_ORIGIN, client=("192.0.2.2", 1))
    assert [tablet.get(url).status_code for url in urls.values()] == [200, 403]
    assert not list(study_directory.glob(".links/*/V02*"))


def test_overview_leads_to_a_flagged_trial_and_to_a_rating_page(study_directory, browser):
    append_log_entry(study_directory / "raw/V02/notes.jsonl", text=MARKUP_NOTE, run="run-001", trial=1, attempt=1)
    (study_directory / "raw/V01/ratings.jsonl").unlink()
    errors = []
    with ThreadServer(partial(create_app, study_directory)) as server:
        page = open_page(browser, server.origin, LAPTOP, errors)
        expect(page.locator("main")).to_have_attribute("aria-busy", "false")
        expect(page.locator("[data-participant=V01]")).to_contain_text("0 of 3")
        expect(page.locator("[data-participant=V02]")).to_contain_text("3 of 3")
        expect(page.locator("#queue")).to_contain_text(MARKUP_NOTE)
        check_page_layout(page, "overview")
        page.get_by_label("Find a participant").fill("v01")
        expect(page.locator("#participants tbody")).to_have_count(1)

        page.get_by_role("button", name="Hand over to V01").click()
        expect(page.get_by_role("dialog")).to_contain_text(get_rating_url(study_directory, "V01"))
        page.wait_for_function("() => document.querySelector('dialog img').naturalWidth > 0")
        check_page_layout(page, "handover")
        page.get_by_role("button", name="Close").click()

        page.get_by_role("link", name="V02, trial 1").click()
        page.get_by_role("button", name="Keep").click()
        expect(page.locator("#status")).to_contain_text("Saved")
        page.goto(server.origin)
        expect(page.locator("#queue")).not_to_contain_text(MARKUP_NOTE)
        page.get_by_label("Show decided").check()
        expect(page.locator("#queue li", has_text=MARKUP_NOTE)).to_contain_text("Kept")

        page.goto(f"{server.origin}/t/wrong/review/")
        expect(page.get_by_role("heading")).to_have_text("This page cannot be opened")
        check_page_layout(page, "invalid-link")
    assert errors == []


def test_page_of_another_study_on_the_same_port_cannot_write(study_directory, tmp_path):
    old_path = ReviewLinks(open_study(study_directory).study, []).experimenter_path
    other_directory = shutil.copytree(study_directory, tmp_path / "other")
    client = TestClient(create_app(other_directory), LOCAL_ORIGIN, client=("127.0.0.1", 1))
    response = client.post(f"{old_path}/trial/api/participants/V01/runs/run-001/trials/1/attempts/1", json={})
    assert "belongs to another study" in response.json()["detail"]
    assert read_entries(other_directory / "raw/V01/corrections.jsonl") == []
