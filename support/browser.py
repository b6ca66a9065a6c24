"""Operates the product's pages in a browser. If TAKEOVER_SCREENSHOTS names a directory, screenshots are saved there."""

import os
import re
from pathlib import Path

from playwright.sync_api import expect

LAPTOP = {"width": 1366, "height": 768}
TABLET = {"width": 800, "height": 1200}
TIMEOUT_MS = 90_000

expect.set_options(timeout=TIMEOUT_MS)


def read_url(process):
    """Return the next URL that `process` prints."""
    for line in process.stdout:
        if match := re.search(r"http://\S+", line):
            return match.group()
    raise AssertionError(f"{process.args} ended without printing a URL")


def open_page(browser, url, viewport, errors):
    """Open `url` in a page that accepts all dialogs, and appends its uncaught exceptions to the list `errors`."""
    return open_tab(browser.new_context(viewport=viewport, has_touch=viewport == TABLET), url, errors)


def open_tab(context, url, errors):
    """As `open_page`, in an existing browser context. Its tabs share their local storage."""
    page = context.new_page()
    page.set_default_timeout(TIMEOUT_MS)
    page.on("pageerror", lambda error: errors.append(str(error)))
    page.on("dialog", lambda dialog: dialog.accept())
    page.goto(url)
    return page


def check_page_layout(page, screenshot_name):
    """Assert that `page` has no horizontal scrolling at laptop and tablet size."""
    original_viewport = page.viewport_size
    for device, viewport in (("laptop", LAPTOP), ("tablet", TABLET)):
        page.set_viewport_size(viewport)
        assert page.evaluate("document.documentElement.scrollWidth") <= viewport["width"]
        if screenshot_directory := os.environ.get("TAKEOVER_SCREENSHOTS"):
            page.screenshot(path=Path(screenshot_directory) / f"{screenshot_name}-{device}.png")
    page.set_viewport_size(original_viewport)


def fill_survey(page, title):
    """Answer each question with its second option or with 25, and submit the survey."""
    expect(page.get_by_role("heading", name=title)).to_be_visible()
    assert page.locator("input:checked").count() == 0
    for question in page.locator("fieldset").all():
        options = question.locator("[type=radio]")
        if options.count():
            options.nth(1).check()
        else:
            question.locator("input, textarea").fill("25")
    check_page_layout(page, f"survey-{title}")
    page.get_by_role("button", name="Next").click()


def play_clip_to_end(page):
    """Wait until the review's clip plays, and skip to just before its end. Return when it can be rated."""
    page.wait_for_function(
        """() => {
            const video = document.querySelector("video");
            if (video && !video.paused && video.currentTime < video.duration - 0.3) {
                video.currentTime = video.duration - 0.1;
            }
            return document.querySelector("[type=radio]:enabled");
        }"""
    )


def rate_clip(page, index, valence, arousal):
    """Wait for the review's clip `index`, play it, rate `valence` by key and `arousal` by click, and continue."""
    expect(page.locator("#position")).to_have_attribute("value", str(index))
    assert page.locator("input:checked").count() == 0
    play_clip_to_end(page)
    page.keyboard.press(str(valence))
    page.locator(f'[name=arousal][value="{arousal}"]').check()
    page.get_by_role("button", name="Next").click()
