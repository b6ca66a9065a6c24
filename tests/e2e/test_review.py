"""`takeover review` in Chromium: the participant's page and the experimenter's."""

import json
import shutil
import signal
import subprocess
import sys
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from support.browser import LAPTOP, TABLET, check_page_layout, open_page, rate_clip, read_url
from support.processes import start_cli
from support.studies import extract_stored_study, make_study
from support.tablet_network import AROUSAL, VALENCE
from support.two_rigs import RIG_ADDRESS
from takeover import workflows
from takeover.common.errors import TakeoverError
from takeover.common.web import INVALID_LINK_MESSAGE
from takeover.experiment.surveys.answers import read_ratings
from takeover.recording.phases import PHASES
from takeover.study.json_lines import read_entries

pytestmark = pytest.mark.slow

CLIP_COUNT = 13 * len(PHASES)
NEW_NAMESPACES = ["unshare", "--user", "--map-root-user", "--net"]
MARKUP_REASON = "<b>sneezed</b>"


def test_ratings_survive_a_server_kill(tmp_path, browser):
    workflows.simulate(make_study(tmp_path, experiment={"protocol": [{"step": "drive"}]}), 1)
    ratings_path = tmp_path / "raw/V01/ratings.jsonl"
    ratings_path.unlink()
    map_path = tmp_path / "raw/V01/run-001/map.xodr.gz"
    moved_map_path = map_path.rename(tmp_path / map_path.name)  # With it, every clip would be rendered first.
    valences = [1 + index % 9 for index in range(CLIP_COUNT)]
    arousals = [9 - index % 7 for index in range(CLIP_COUNT)]
    errors = []

    def rate_clips(server, indices):
        page = open_page(browser, read_url(server), TABLET, errors)
        page.get_by_role("button", name="Start").tap()
        for index in indices:
            rate_clip(page, index, valences[index], arousals[index])
        return page

    with start_cli("review", tmp_path, "V01") as server:  # killed on exit
        page = rate_clips(server, range(20))
        expect(page.locator("#position")).to_have_attribute("value", "20")
        page.get_by_role("button", name="Back").tap()
        expect(page.locator(f'[name=valence][value="{valences[19]}"]')).to_be_checked()
    with start_cli("review", tmp_path, "V01") as server:
        page = rate_clips(server, range(20, CLIP_COUNT))
        expect(page.get_by_text("Thank you")).to_be_visible()

    moved_map_path.rename(map_path)
    events = workflows.label(tmp_path)
    assert events[[f"valence_{phase}" for phase in PHASES]].to_numpy().ravel().tolist() == valences
    assert events[[f"arousal_{phase}" for phase in PHASES]].to_numpy().ravel().tolist() == arousals
    assert all("wall_clock" in entry for entry in read_entries(ratings_path))
    assert errors == []


def correct_task(page):
    expect(page.locator("#instructions")).to_contain_text("phone at −")
    page.get_by_label("Task", exact=True).select_option("drink")
    page.get_by_label("From", exact=True).fill("-8")
    page.get_by_role("button", name="Save the task").click()
    expect(page.locator("#trials [aria-current]")).to_contain_text("drink")


def exclude_trial(page, scenario):
    page.get_by_role("button", name=scenario).click()
    expect(page.locator("#trials [aria-current]")).to_contain_text(scenario)
    page.get_by_role("button", name="Exclude", exact=True).click()
    expect(page.get_by_role("alert")).to_contain_text("Give a reason")
    page.get_by_label("Reason for exclusion").fill(MARKUP_REASON)
    page.get_by_role("button", name="Exclude", exact=True).click()
    expect(page.get_by_role("button", name="Include again")).to_be_visible()


def interrupt_while_rendering(server, page, rating_url):
    with page.expect_request(lambda request: "/clip/" in request.url):
        page.goto(rating_url)
        page.get_by_role("button", name="Start").click()
    page.request.get(f"{rating_url}api/clips")  # By its response the server has the earlier request too.
    server.send_signal(signal.SIGINT)
    _, stderr = server.communicate(timeout=60)
    assert stderr.strip() == ""
    assert server.returncode == 128 + signal.SIGINT


def test_experimenter_corrections_reach_the_report(tmp_path, browser):
    workflows.simulate(make_study(tmp_path, only_scenarios=["04_bus_stop", "07_accident"]), 1)
    (tmp_path / "raw/V01/ratings.jsonl").unlink(missing_ok=True)
    errors = []
    with start_cli("review", tmp_path, "V01") as server:
        rating_url = read_url(server)
        page = open_page(browser, read_url(server), LAPTOP, errors)
        correct_task(page)
        check_page_layout(page, "experimenter")
        exclude_trial(page, "07_accident")
        interrupt_while_rendering(server, page, rating_url)

    first, second = workflows.label(tmp_path).itertuples()
    assert (first.ndrt, first.ndrt_s, first.ndrt_planned, first.excluded) == ("drink", 8, "phone", False)
    assert (second.excluded, second.exclusion_reason) == (True, MARKUP_REASON)
    report = workflows.report(tmp_path).read_text(encoding="utf-8")
    assert "&lt;b&gt;sneezed" in report
    assert ">All</td><td>1</td>" in report
    assert errors == []


def test_tab_that_outlives_its_server_writes_to_its_own_participant(tmp_path, browser):
    study_directory = extract_stored_study(tmp_path, "study")
    errors = []
    with start_cli("review", study_directory, "V01") as server:
        first_rating_url = read_url(server)
        page = open_page(browser, read_url(server), LAPTOP, errors)
        expect(page.locator("main")).to_have_attribute("data-trial", "V01/1")
    with start_cli("review", study_directory, "V02") as server:
        second_rating_url = read_url(server)
        assert urlsplit(second_rating_url).port == urlsplit(first_rating_url).port
        assert second_rating_url != first_rating_url
        page.get_by_label("Reason for exclusion").fill("asleep")
        page.get_by_role("button", name="Exclude", exact=True).click()
        expect(page.get_by_role("button", name="Include again")).to_be_visible()
        assert page.goto(first_rating_url).ok
        with pytest.raises(TakeoverError, match="`takeover review` is running"):
            workflows.withdraw(study_directory, "V01")

    (correction,) = read_entries(study_directory / "raw/V01/corrections.jsonl")
    assert (correction["trial"], correction["excluded"], correction["reason"]) == (1, True, "asleep")
    assert read_entries(study_directory / "raw/V02/corrections.jsonl") == []
    assert errors == []


def test_tablet_on_the_network_reaches_only_the_rating_page(tmp_path):
    probe = [*NEW_NAMESPACES, "ip", "link", "add", "rig0", "type", "veth"]
    if not all(map(shutil.which, ("unshare", "chromium"))) or subprocess.run(probe, capture_output=True).returncode:
        pytest.skip("needs Chromium, and network namespaces with a veth link")
    study_directory = extract_stored_study(tmp_path, "study")
    (study_directory / "raw/V01/ratings.jsonl").unlink()

    command = [*NEW_NAMESPACES, sys.executable, "-m", "support.tablet_network", "tablet", study_directory]
    result = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True, timeout=300).stdout)
    assert urlsplit(result["rating_url"]).hostname == RIG_ADDRESS
    assert read_ratings(study_directory / "raw/V01") == {
        (1, 1, "valence", "before"): VALENCE,
        (1, 1, "arousal", "before"): AROUSAL,
    }
    assert result["refusals"] == [
        [403, "This page opens only on the rig's own computer."],
        [403, "This page opens only on the rig's own computer."],
        [403, INVALID_LINK_MESSAGE],
    ]
    assert result["errors"] == []
