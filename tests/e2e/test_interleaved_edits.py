"""Ratings, survey answers and corrections in Chromium, interleaved at random with reloads and server kills.

Each page is open in two tabs, so an edit in one makes the other stale. Every edit is a double click.
"""

import os
import random
from itertools import count, cycle

import pytest
from playwright.sync_api import expect

from support.browser import LAPTOP, open_tab
from support.fake_visit import TABLET_PATH, FakeVisit
from support.servers import ThreadServer
from support.studies import extract_stored_study
from takeover.review.experimenter_routes import add_experimenter_routes
from takeover.study.json_lines import read_entries

pytestmark = pytest.mark.slow

SEED = int(os.environ.get("TAKEOVER_TEST_SEED", "0"))
PARTICIPANT = "V05"
ACTIONS_PER_PAGE = ("edit", "edit", "edit_then_kill", "edit_offline_then_reload", "drop_response")


class ScalePage:
    """A page with a 9-point scale. `values` are the edits so far, in order."""

    field = "value"

    def __init__(self):
        self.values = []
        self._next_values = cycle(range(1, 10))

    def edit(self, tab):
        options = tab.locator(f"[name={self.scale}]")
        value = next(value for value in self._next_values if not options.nth(value - 1).is_checked())
        options.nth(value - 1).dblclick()
        self.values.append(value)

    def is_blocked(self, tab):
        return False

    def wait_until_saved(self, tab):
        expect(tab.locator("#save-state")).to_contain_text("Saved")

    def assert_shows_edits(self, tab):
        expect(tab.locator(f"[name={self.scale}]").nth(self.values[-1] - 1)).to_be_checked()


class RatingPage(ScalePage):
    path = f"{TABLET_PATH}review/"
    request_pattern = "**/api/rating"
    file_name = "ratings.jsonl"
    scale = "valence"

    def prepare(self, tab):
        tab.get_by_role("button", name="Back").dblclick()  # All clips are rated, so this opens the last one.
        expect(tab.locator("#position")).to_have_attribute("value", "2")


class SurveyPage(ScalePage):
    path = TABLET_PATH
    request_pattern = "**/api/answer"
    file_name = "answers.jsonl"
    scale = "kss"

    def prepare(self, tab):
        expect(tab.get_by_role("heading", name="Sleepiness")).to_be_visible()


class CorrectionPage:
    path = f"/trial/?participant={PARTICIPANT}&trial=1"
    request_pattern = "**/corrections"
    file_name = "corrections.jsonl"
    field = "reason"

    def __init__(self):
        self.values = []
        self._numbers = count()

    def prepare(self, tab):
        expect(tab.locator("main")).to_have_attribute("data-trial", f"{PARTICIPANT}/1")

    def edit(self, tab):
        reason = f"reason {next(self._numbers)}"
        tab.get_by_label("Reason for exclusion").fill(reason)
        tab.get_by_role("button", name="Exclude", exact=True).dblclick()
        self.values.append(reason)

    def is_blocked(self, tab):
        """The form accepts one request at a time."""
        return tab.locator("#status").text_content().startswith("Saving")

    def wait_until_saved(self, tab):
        expect(tab.locator("#status")).to_contain_text("Saved")

    def assert_shows_edits(self, tab):
        tab.reload()
        expect(tab.locator("#history li span")).to_have_text([f"Excluded ({value})" for value in reversed(self.values)])


def drop_response(route):
    """The server handles the request, and the page sees a network error."""
    route.fetch()
    route.abort()


def perform_action(action, page, tab, server):
    is_blocked = page.is_blocked(tab)
    if is_blocked or action in ("drop_response", "edit_then_kill"):
        server.restart()
    if is_blocked:
        page.wait_until_saved(tab)
    if action == "edit_offline_then_reload":
        server.kill()
    elif action == "drop_response":
        tab.route(page.request_pattern, drop_response, times=1)
    page.edit(tab)
    if action == "edit_then_kill":
        server.kill()
    elif action == "edit_offline_then_reload":
        tab.goto("about:blank")  # This tab's edit is now only in the browser's storage.
        server.start()
        tab.goto(server.origin + page.path)
        page.prepare(tab)
    elif action == "drop_response":
        page.wait_until_saved(tab)


def test_files_hold_exactly_the_edits_that_pages_show_as_saved(tmp_path, browser):
    settings_path = extract_stored_study(tmp_path, "study") / "study.yaml"
    settings_path.write_text(settings_path.read_text().replace("- demographics", "- kss"))
    visit = FakeVisit(settings_path.parent, PARTICIPANT)
    visit.set_step("pre", surveys=["kss"])
    pages = [RatingPage(), SurveyPage(), CorrectionPage()]
    initial_entries = {page: read_entries(visit.directory / page.file_name) for page in pages}
    generator = random.Random(SEED)
    steps = [(action, page) for page in pages for action in ACTIONS_PER_PAGE]
    generator.shuffle(steps)
    errors = []

    def create_app():
        app = visit.create_app()
        add_experimenter_routes(app, visit.config.study)
        return app

    with ThreadServer(create_app) as server, browser.new_context(viewport=LAPTOP) as context:
        tabs = {page: [open_tab(context, server.origin + page.path, errors) for _ in range(2)] for page in pages}
        for page in pages:
            for tab in tabs[page]:
                page.prepare(tab)
        for action, page in steps:
            perform_action(action, page, generator.choice(tabs[page]), server)
        server.restart()
        for page in pages:
            for tab in tabs[page]:
                expect(tab.get_by_text("Saving…")).to_be_hidden()
                expect(tab.locator("#error")).to_be_hidden()
                page.assert_shows_edits(tab)

    for page in pages:
        entries = read_entries(visit.directory / page.file_name)
        initial_count = len(initial_entries[page])
        assert entries[:initial_count] == initial_entries[page]
        assert [(entry["run"], entry[page.field]) for entry in entries[initial_count:]] == [
            ("run-001", value) for value in page.values
        ]
    assert errors == []
