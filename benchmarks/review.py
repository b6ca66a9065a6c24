"""Times the pages of `takeover review` in Chromium, on a copy of a study.

With PARTICIPANT it measures the delay from a click to the playback of their next clip. Without, it measures the
overview and the experimenter's next trial, in a study of renamed copies of the participants.
"""

import argparse
import os
import shutil
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from playwright.sync_api import Page, sync_playwright

from benchmarks.cohort import copy_cohort
from support.browser import LAPTOP, play_clip_to_end, read_url
from support.processes import start_cli
from takeover.labeling import cache
from takeover.labeling.participant_rows import write_rows_file
from takeover.workflows.context import open_study

VIEWING_DURATION_MS = 6000  # about the minimum that a participant spends on a clip
TRIAL_VIEWING_DURATION_MS = 1000  # an experimenter who only glances at each trial
REPETITION_COUNT = 5
TIMED_CLICK_SCRIPT = """() => new Promise((resolve) => {
  const clickedMs = performance.now();
  document.addEventListener("playing", () => resolve(performance.now() - clickedMs), { capture: true, once: true });
  document.querySelector("button.main").click();
})"""
TIMED_NEXT_TRIAL_SCRIPT = """(button) => new Promise((resolve) => {
  const main = document.querySelector("main");
  const previousTrial = main.dataset.trial;
  const clickedMs = performance.now();
  const observer = new MutationObserver(() => {
    if (main.dataset.trial && main.dataset.trial !== previousTrial) {
      observer.disconnect();
      requestAnimationFrame(() => resolve([performance.now() - clickedMs, main.dataset.trial]));
    }
  });
  observer.observe(main, { attributeFilter: ["data-trial"] });
  button.click();
})"""
# Resolves to the time since the navigation began, in the first frame that has the whole table.
OVERVIEW_TIME_SCRIPT = "(count) => document.querySelectorAll('tbody > tr > th').length === count && performance.now()"

Delays = dict[str, list[float]]  # in ms, by the title of what was measured


@contextmanager
def open_review(study_directory: Path, *arguments: str) -> Iterator[tuple[Page, str]]:
    """Yield an empty page, and the first URL that `takeover review` prints, once that URL is served."""
    with sync_playwright() as playwright, start_cli("review", study_directory, *arguments) as server:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(viewport=LAPTOP)
        url = read_url(server)
        page.request.get(url)
        yield page, url


def measure_clips(study_directory: Path, participant: str, clip_count: int) -> Delays:
    """Rate the first `clip_count` unrated clips, and return each one's delay."""
    delays_ms = []
    with open_review(study_directory, participant) as (page, url):
        page.goto(url)
        for _ in range(clip_count):
            page.wait_for_timeout(VIEWING_DURATION_MS)
            delays_ms.append(page.evaluate(TIMED_CLICK_SCRIPT))
            play_clip_to_end(page)
            page.keyboard.type("55")
    return {"From the click to playing": delays_ms}


def create_large_study(source_directory: Path, directory: Path, participant_count: int) -> list[str]:
    """Create a labelled study of renamed copies of the source's participants, and return their names.

    Only the first copy of each participant is labelled. The others get its rows, which name the first copy.
    """
    originals = copy_cohort(source_directory, directory, participant_count)
    context = open_study(directory)
    study = context.study
    shared_inputs = cache._list_shared_inputs(study, context.labeling)
    rows_by_original = {}
    for participant, original in originals.items():
        if original not in rows_by_original:
            rows_by_original[original] = cache.load_participant_rows(study, participant, context.labeling)
        input_key = cache._compute_input_key(study, participant, shared_inputs)
        write_rows_file(cache._get_rows_path(study, participant), input_key, rows_by_original[original])
    return list(originals)


def open_overview(page: Page, url: str, participant_count: int) -> float:
    """Return the time in ms from the navigation until the table has every participant."""
    page.goto(url, wait_until="commit")
    return page.wait_for_function(OVERVIEW_TIME_SCRIPT, arg=participant_count).json_value()


def open_next_trial(page: Page) -> tuple[float, str]:
    """Return the time in ms from the click until the next trial is drawn, and that trial as PARTICIPANT/NUMBER."""
    page.wait_for_timeout(TRIAL_VIEWING_DURATION_MS)
    delay_ms, trial = page.get_by_role("button", name="Next trial").evaluate(TIMED_NEXT_TRIAL_SCRIPT)
    return delay_ms, trial


def measure_study(study_directory: Path, participants: list[str], trial_count: int) -> Delays:
    """Open the overview, step through `trial_count` trials, and repeat both after corrections."""
    delays_ms: Delays = defaultdict(list)
    with open_review(study_directory) as (page, url):
        for title in ["Overview, first after the start", *["Overview"] * REPETITION_COUNT]:
            delays_ms[title].append(open_overview(page, url, len(participants)))

        def open_first_trial(participant: str) -> None:
            page.goto(f"{url}trial/?participant={participant}")
            page.locator("main[data-trial]").wait_for()

        open_first_trial(participants[0])
        for _ in range(trial_count):
            previous_participant, _ = page.locator("main").get_attribute("data-trial").split("/")
            delay_ms, trial = open_next_trial(page)
            is_same_participant = trial.startswith(f"{previous_participant}/")
            delays_ms["Next trial" if is_same_participant else "Next trial, of another participant"].append(delay_ms)

        for participant in participants[:: max(len(participants) // REPETITION_COUNT, 1)]:
            open_first_trial(participant)
            page.get_by_label("Reason for exclusion").fill("benchmark")
            page.get_by_role("button", name="Exclude", exact=True).click()
            page.get_by_role("button", name="Include again").wait_for()
            delays_ms["Next trial, after a correction"].append(open_next_trial(page)[0])
            start_s = time.perf_counter()
            delays_ms["Overview, after a correction"].append(open_overview(page, url, len(participants)))
            page.locator("main[aria-busy=false]").wait_for()
            delays_ms["Overview, until it shows that correction"].append(1000 * (time.perf_counter() - start_s))
    return delays_ms


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", type=Path)
    parser.add_argument("participant", nargs="?")
    parser.add_argument("--clips", type=int, default=9)
    parser.add_argument("--participants", type=int, default=100)
    parser.add_argument("--trials", type=int, default=27)
    options = parser.parse_args()
    os.environ["BROWSER"] = "true"  # The command must not open the user's browser.
    with tempfile.TemporaryDirectory() as temporary_directory:
        study_directory = Path(temporary_directory, "study")
        if options.participant:
            shutil.copytree(options.study, study_directory, ignore=shutil.ignore_patterns("ratings.jsonl", "derived"))
            results = measure_clips(study_directory, options.participant, options.clips)
        else:
            participants = create_large_study(options.study, study_directory, options.participants)
            results = measure_study(study_directory, participants, options.trials)
    for title, delays_ms in results.items():
        print(f"{title}: median {np.median(delays_ms):.0f} ms, worst {max(delays_ms):.0f} ms (n = {len(delays_ms)})")


if __name__ == "__main__":
    main()
