"""A short real-time visit of the cognitive load and of the drowsiness protocol, led from the console in Chromium."""

import numpy as np
import pytest
from playwright.sync_api import expect

from support.browser import LAPTOP, TABLET, check_page_layout, fill_survey, open_page, read_url
from support.processes import start_cli
from support.studies import SMALL_DISPLAY, load_recording, make_study
from takeover import workflows
from takeover.recording.markers import TaskAnswerMarker, TaskItemMarker, select_markers

pytestmark = pytest.mark.real_time


@pytest.fixture(autouse=True)
def stated_audio_lag(isolated_rig):
    workflows.state_audio_lag(20)


def open_pages(browser, process, page_errors):
    console = open_page(browser, read_url(process), LAPTOP, page_errors)
    tablet_path = console.get_by_role("link", name="Open the participant's page").get_attribute("href")
    return console, open_page(browser, console.url.rstrip("/") + tablet_path, TABLET, page_errors)


def wait_for_next_digit(console):
    """Return the next digit that the console lists as spoken."""
    match = console.wait_for_function(
        """previous => {
            const spoken = document.querySelector("#score").innerText.split("·")[0];
            return spoken !== previous && spoken.match(/(\\d)\\s*$/);
        }""",
        arg=console.locator("#score").inner_text().split("·")[0],
        polling=50,
    )
    return match.json_value()[1]


def test_spoken_task_is_answered_from_console_or_tablet(tmp_path, browser):
    ndrt = {
        "instruction": "Please repeat each digit as you hear it",
        "task": {"kind": "n_back", "n": 0},
        "tablet": "answers",
    }
    experiment = {
        "ndrts": {"0_back": ndrt},
        "display": SMALL_DISPLAY,
        "protocol": [{"step": "drive", "each_ndrt": True}],
    }
    make_study(
        tmp_path,
        protocol="cogload",
        only_scenarios=["accident"],
        experiment=experiment,
        scenarios={"first_tor_s": 18},
        models={"targets": {}},
    )
    page_errors = []
    with start_cli("run", tmp_path, "P01") as process:
        console, tablet = open_pages(browser, process, page_errors)
        console.get_by_role("button", name="Continue").click()
        console.get_by_role("button", name="Start the drive").click()
        console.keyboard.press(wait_for_next_digit(console))
        tablet.get_by_role("button", name=wait_for_next_digit(console), exact=True).click()
        expect(console.locator("#score")).to_contain_text("% right")
        check_page_layout(console, "console-task")
        check_page_layout(tablet, "tablet-keypad")
        assert process.wait(120) == 0, process.stderr.read()
    assert page_errors == []

    recording = load_recording(tmp_path, "P01")
    assert [answer.by for answer in select_markers(recording.markers, TaskAnswerMarker)] == ["console", "tablet"]
    # Items are scheduled on simulated time, so their spacing in ticks does not depend on the computer's load.
    item_times_s = [item.time_s for item in select_markers(recording.markers, TaskItemMarker)]
    item_ticks = np.searchsorted(recording.ego.times_s, item_times_s)
    assert np.median(np.diff(item_ticks)) == pytest.approx(2.25 * recording.ego.spec.rate_hz, abs=1)
    [row] = workflows.label(tmp_path).itertuples()
    assert row.task_accuracy * row.task_items == pytest.approx(2)


def test_trial_survey_gives_kss_of_trial(tmp_path, browser):
    make_study(
        tmp_path,
        protocol="drowsiness",
        only_scenarios=["accident"],
        scenarios={"first_tor_s": 14},
        experiment={"display": SMALL_DISPLAY},
    )
    page_errors = []
    with start_cli("run", tmp_path, "P01") as process:
        console, tablet = open_pages(browser, process, page_errors)
        expect(console.get_by_text("Set the temperature to")).to_be_visible()
        rig_summary = console.locator("dl").inner_text()
        check_page_layout(console, "console-groups")
        console.get_by_role("button", name="Continue").click()
        console.get_by_role("button", name="Start the drive").click()
        expect(tablet.get_by_text("Please watch the documentary")).to_be_visible()
        expect(console.get_by_role("heading", name="Questions on this takeover")).to_be_visible()
        fill_survey(tablet, "Sleepiness before the alert")
        assert process.wait(60) == 0, process.stderr.read()
    [row] = workflows.label(tmp_path).itertuples()
    assert (row.kss, row.status, page_errors) == (2, "no_takeover", [])
    assert row.group_temperature in rig_summary
