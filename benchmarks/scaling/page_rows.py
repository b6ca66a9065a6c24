"""Rows of pages: the wall time until Chromium shows each one's content. There are none without Chromium."""

import shutil
import time
from functools import partial

from playwright.sync_api import Page, sync_playwright

from benchmarks.review import open_overview, open_review
from benchmarks.scaling.workspace import Row, Workspace
from benchmarks.timers import Measurement, measure_command, measure_median_s


def measure_page(page: Page, url: str, content_selector: str) -> Measurement:
    def open_page() -> None:
        page.goto(url)
        page.locator(content_selector).first.wait_for()

    return Measurement(measure_median_s(open_page, 1))


def measure_review_start(workspace: Workspace) -> Measurement:
    """The time includes the start of Chromium."""
    study_directory = workspace.labelled_directory
    start_s = time.perf_counter()
    with open_review(study_directory) as (page, url):
        open_overview(page, url, workspace.participant_count)
        return Measurement(time.perf_counter() - start_s)


def measure_overview(workspace: Workspace) -> Measurement:
    with open_review(workspace.labelled_directory) as (page, url):
        return Measurement(measure_median_s(partial(open_overview, page, url, workspace.participant_count)))


def measure_trial_page(workspace: Workspace) -> Measurement:
    with open_review(workspace.labelled_directory) as (page, url):
        return measure_page(page, f"{url}trial/?participant=V01", "main[data-trial]")


def measure_rating_page(workspace: Workspace) -> Measurement:
    with open_review(workspace.labelled_directory, "V01") as (page, url):
        return measure_page(page, url, "body *:visible")


def measure_report_page(workspace: Workspace) -> Measurement:
    path = workspace.trained_directory / "report/index.html"
    if not path.exists():
        measure_command("report", workspace.trained_directory)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        return measure_page(page, path.as_uri(), "#sheet svg")


ROWS: dict[str, Row] = {
    "takeover review, until the overview shows": measure_review_start,
    "page: the review's overview": measure_overview,
    "page: the review of a trial": measure_trial_page,
    "page: the participant's ratings": measure_rating_page,
    "page: the report": measure_report_page,
}
if not shutil.which("chromium"):
    ROWS.clear()
