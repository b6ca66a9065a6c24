"""The console and the tablet in Chromium, on the real server, dispatcher and visit runner with a virtual clock."""

import math

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from support.browser import LAPTOP, TABLET, check_page_layout, open_page
from support.in_process_run import TOT_S, start_run
from support.studies import load_recording, make_study
from takeover import workflows
from takeover.experiment.realtime.messages import ViewChanged
from takeover.recording.markers import NdrtMarker, TaskAnswerMarker, TrialStartMarker, select_markers
from takeover.recording.video import VideoWriter, create_bgra_frame
from takeover.study.json_lines import read_entries

pytestmark = pytest.mark.slow

SCENARIOS = ["03_jaywalker", "02_red_light"]
VIDEO_NDRT = {"instruction": "Please watch", "tablet": "video", "videos": ["film.mp4"]}
FRAME_COLOUR_RGB = [0x20, 0x80, 0xC0]
READ_VIEW_COLOUR = """image => {
    const context = new OffscreenCanvas(1, 1).getContext("2d");
    return image.decode().then(() => {
        context.drawImage(image, 0, 0);
        return [...context.getImageData(0, 0, 1, 1).data.slice(0, 3)];
    });
}"""


@pytest.fixture
def open_url(browser):
    """Return a function that opens a page. The test fails if a page has an uncaught exception."""
    errors = []
    yield lambda url, viewport=LAPTOP: open_page(browser, url, viewport, errors)
    assert errors == []


def click_button(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def expect_feedback(console, text):
    expect(console.locator("#feedback")).to_contain_text(text)


def start_drive(console):
    click_button(console, "Continue")
    click_button(console, "Start the drive")
    expect(console.get_by_role("status")).to_contain_text("TOR in")


def end_session(console, *, dropout=False):
    click_button(console, "End session…")
    console.get_by_label("Reason").fill("felt sick")
    console.get_by_label("They drop out").set_checked(dropout)
    click_button(console, "End session")
    expect(console.get_by_role("heading", name="The session has ended")).to_be_visible()


def add_note(console, text):
    console.get_by_label("Note").fill(text)
    console.get_by_label("Note").press("Enter")
    expect(console.locator("#notes")).to_contain_text(text)


def read_visit_events(study_directory, event):
    entries = read_entries(study_directory / "raw/P01/visit.jsonl")
    return [(entry["trial"], entry["attempt"], entry["run"]) for entry in entries if entry["event"] == event]


def check_live_view(console, run):
    run.display_frames.get_images(2)[0][:] = int.from_bytes([0xFF, *FRAME_COLOUR_RGB])
    run.window.send(ViewChanged(2, None, "Take over!"))
    expect(console.locator("#view")).to_have_text("Take over!")
    assert console.locator("#view-image").evaluate(READ_VIEW_COLOUR) == pytest.approx(FRAME_COLOUR_RGB, abs=3)


def skip_just_after_tor(console, run):
    """The TOR is given while the confirmation of Skip is open."""

    def deliver_after_tor(route):
        run.drive_until(lambda state: state.is_past_tor and not state.automated)
        route.continue_()

    console.route("**/api/command", deliver_after_tor, times=1)
    click_button(console, "Skip")
    expect_feedback(console, "Refused: The TOR of trial 1 has already been given.")


def test_paused_trial_is_repeated_after_restart(tmp_path, open_url):
    make_study(tmp_path, only_scenarios=SCENARIOS, experiment={"protocol": [{"step": "drive"}, {"step": "debrief"}]})
    with start_run(tmp_path) as run:
        console = open_url(run.console_url)
        start_drive(console)
        skip_just_after_tor(console, run)
        check_live_view(console, run)
        console.get_by_role("button", name="Pause").dblclick()
        expect_feedback(console, "Paused. A pause between the TOR and the outcome aborts the attempt.")
        add_note(console, "sneezed")
        click_button(console, "Repeat")
        expect_feedback(console, "Trial 1 will be repeated")
        click_button(console, "Resume")
        expect_feedback(console, "Resumed.")
        run.drive_until(lambda state: state.trial.trial == 2)
        expect(console.locator("#trials tr").first).to_contain_text("Aborted by a pause")

        click_button(console, "Pause")
        expect(console.get_by_role("status")).to_contain_text("Paused")
        click_button(console, "Skip")
        expect_feedback(console, "Trial 2 is skipped when the drive resumes.")
        expect(console.locator("tr[aria-current]")).to_contain_text("will be skipped")
        check_page_layout(console, "console-drive")
        end_session(console, dropout=True)

    with start_run(tmp_path) as run:
        expect(console.get_by_text("resumes after run-001, at the step main, with trial 1")).to_be_visible()
        expect(console.get_by_text("P01 is marked as a dropout")).to_be_visible()
        check_page_layout(console, "console-resumed")
        start_drive(console)
        expect(console.locator("tr[aria-current]")).to_contain_text("1 again")
        run.drive_to_end()
        expect(console.get_by_role("heading", name="Debrief")).to_be_visible()
        expect(console.locator("#trials tr").last).to_contain_text("TOT")
        click_button(console, "Finish")
        expect(console.get_by_role("heading", name="The visit is finished")).to_be_visible()

    assert read_visit_events(tmp_path, "repeat") == [(1, 2, "run-001")]
    row, _ = workflows.label(tmp_path).itertuples()
    assert (row.attempt, row.status, row.repeated_after_tor) == (2, "ok", True)
    assert row.tot_s == pytest.approx(TOT_S, abs=0.05)
    expect(console.locator("#trials tr").last).to_contain_text(f"TOT {row.tot_s:.2f} s ({row.takeover_by})")
    attempts = pd.read_csv(tmp_path / "derived/attempts.csv").query("trial == 1")
    assert attempts[["status", "analysed", "pause_count"]].values.tolist() == [["aborted", False, 1], ["ok", True, 0]]
    pauses = pd.read_csv(tmp_path / "derived/pauses.csv")
    assert pauses.loc[0, ["trial", "attempt", "phase"]].tolist() == [1, 1, "on"]
    notes = pd.read_csv(tmp_path / "derived/notes.csv")
    assert notes[["trial", "attempt", "text"]].values.tolist() == [[1, 1, "sneezed"]]


def type_answer(console, answer):
    console.keyboard.type(f"{answer}\n")
    expect_feedback(console, f"The answer {answer} is recorded.")


def drop_response(route):
    route.fetch()
    route.abort()


def test_note_and_pause_near_a_trials_boundaries(tmp_path, open_url):
    make_study(tmp_path, only_scenarios=SCENARIOS)
    with start_run(tmp_path) as run:
        console = open_url(run.console_url)
        start_drive(console)
        run.drive_until(lambda state: (state.compute_time_to_tor_s() or math.inf) < 3)
        click_button(console, "Pause")
        expect_feedback(console, "A pause within 5 s before the TOR aborts the attempt.")
        click_button(console, "Resume")
        expect_feedback(console, "Resumed.")
        expect(console.locator("tr[aria-current]")).to_contain_text(SCENARIOS[0])
        console.get_by_label("Note").fill("the sensor")
        run.drive_until(lambda state: state.trial.trial == 2)
        expect(console.locator("tr[aria-current]")).to_contain_text(SCENARIOS[1])
        console.get_by_label("Note").press_sequentially(" slipped\n")
        expect_feedback(console, "The note is saved with trial 1.")
    [note] = read_entries(tmp_path / "raw/P01/notes.jsonl")
    assert (note["text"], note["trial"], note["attempt"]) == ("the sensor slipped", 1, 1)


def test_digit_key_starts_a_task_or_is_refused(tmp_path, open_url):
    ndrts = {"rest": "Please rest", "drink": "Please have your drink"}
    make_study(tmp_path, only_scenarios=SCENARIOS, experiment={"ndrts": ndrts, "order": "counterbalanced"})
    with start_run(tmp_path) as run:
        console = open_url(run.console_url)
        expect(console.get_by_role("button", name="Continue")).to_be_visible()
        console.keyboard.press("2")
        expect_feedback(console, "Refused: No trial is running.")
        start_drive(console)
        console.keyboard.press("3")
        expect_feedback(console, "Refused: No task has the key 3.")
        console.keyboard.press("2")
        expect_feedback(console, "The task drink starts.")


def test_spoken_answers_count_after_other_commands(tmp_path, open_url):
    ndrts = {"count": {"instruction": "Please count down", "task": {"kind": "count_down"}}}
    make_study(tmp_path, only_scenarios=SCENARIOS[:1], experiment={"ndrts": ndrts, "order": "counterbalanced"})
    with start_run(tmp_path) as run:
        console = open_url(run.console_url)
        start_drive(console)
        click_button(console, "count")
        expect_feedback(console, "The task count starts.")
        run.drive_until(lambda state: state.driven_s > 1)
        console.keyboard.press("Enter")
        type_answer(console, 2997)
        click_button(console, "Pause")
        expect_feedback(console, "Paused.")
        type_answer(console, 2994)
        click_button(console, "Resume")
        add_note(console, "coughed")
        type_answer(console, 2991)
        console.get_by_role("heading", name="Streams").click()
        console.route("**/api/command", drop_response, times=1)
        type_answer(console, 2988)
        console.keyboard.type("29x\n")
        expect_feedback(console, "Refused: “29x” is not a number")
        run.drive_until(lambda state: state.driven_s > 2)
        expect(console.locator("#score")).to_contain_text("4 item(s)  ·  100% right")
        check_page_layout(console, "console-spoken")
    markers = load_recording(tmp_path, "P01").markers
    assert [marker.answer for marker in select_markers(markers, TaskAnswerMarker)] == ["2997", "2994", "2991", "2988"]
    assert [marker.by for marker in select_markers(markers, NdrtMarker)] == ["plan", "key"]


def write_video(path):
    with path.open("wb") as file, VideoWriter(file, (64, 36)) as writer:
        for index in range(120):
            writer.write(create_bgra_frame(np.full((36, 64), index, np.uint32)), index)


def test_tablet_follows_visit_across_restart(tmp_path, open_url):
    protocol = [
        {"step": "survey", "name": "pre", "surveys": ["kss", "nasa_tlx"], "script": "Say <b>hello</b>.\nWait."},
        {"step": "drive"},
        {"step": "review"},
        {"step": "survey", "name": "post", "surveys": ["demographics"]},
    ]
    experiment = {"protocol": protocol, "ndrts": {"video": VIDEO_NDRT}, "order": "counterbalanced"}
    make_study(tmp_path, only_scenarios=SCENARIOS[:1], experiment=experiment)
    write_video(tmp_path / "film.mp4")
    with start_run(tmp_path) as run:
        console = open_url(run.console_url)
        expect(console.locator("#tablet-connection")).to_have_text("Not connected")
        tablet = open_url(run.tablet_url, TABLET)
        expect(console.locator("#tablet-connection")).to_have_text("Connected, on this computer")
        click_button(console, "Continue")
        expect(console.locator("#script li")).to_have_text(["Say <b>hello</b>.", "Wait."])
        tablet.get_by_role("radio").first.check()
        expect(console.locator("#tablet-progress li").first).to_have_text("kss1 of 1")
        check_page_layout(console, "console-survey")

    with start_run(tmp_path) as run:
        expect(console.get_by_text("resumes after run-001, at the step pre.")).to_be_visible()
        assert console.get_by_role("link").evaluate("link => link.href") == run.tablet_url
        expect(console.locator("#tablet-connection")).to_have_text("Connected, on this computer")
        click_button(console, "Continue")
        click_button(console, "Move on without the rest")
        click_button(console, "Start the drive")
        tablet.wait_for_function("() => document.querySelector('video')?.currentTime > 0")
        click_button(console, "Pause")
        tablet.wait_for_function("() => document.querySelector('video').paused")
        click_button(console, "Resume")
        tablet.wait_for_function("() => !document.querySelector('video').paused")
        run.drive_to_end()
        expect(tablet.get_by_role("button", name="Start")).to_be_visible()
        expect(console.get_by_text("Phases rated: 0")).to_be_visible()
        check_page_layout(console, "console-review")
        click_button(console, "Move on without the rest")
        expect(tablet.get_by_role("heading", name="About you")).to_be_visible()


def test_rig_check_reports_video_and_refusal_ends_plainly(tmp_path, open_url):
    protocol = [{"step": "consent"}, {"step": "drive"}]
    experiment = {"protocol": protocol, "ndrts": {"video": VIDEO_NDRT}, "order": "counterbalanced"}
    make_study(tmp_path, only_scenarios=SCENARIOS[:1], experiment=experiment)
    (tmp_path / "film.mp4").write_bytes(b"not a video")
    with start_run(tmp_path) as run:
        console = open_url(run.console_url)
        expect(console.get_by_text("The task video film.mp4 cannot be decoded")).to_be_visible()
        check_page_layout(console, "console-rig")
        console.get_by_role("button", name="Continue").dblclick()
        add_note(console, "wears a pacemaker")
        click_button(console, "Save and continue")
        run.wait_for_exit()
    expect(console.locator("#tablet-links")).to_be_empty()  # The page has noticed that the server is gone.
    expect(console.get_by_role("heading", name="The visit has ended without consent")).to_be_visible()
    expect(console.get_by_role("alert")).to_be_hidden()
    check_page_layout(console, "console-no-consent")
    assert [path.name for path in (tmp_path / "raw/P01").iterdir()] == ["visit.jsonl"]

    with start_run(tmp_path, "P02", run.port):
        expect(console.get_by_role("alert")).to_contain_text("This page belongs to P01, but the rig runs P02.")
        console.get_by_label("Note").fill("left early")
        click_button(console, "Add")
        expect_feedback(console, "Refused: This page belongs to P01")
        expect(console.get_by_label("Note")).to_have_value("left early")


def test_levels_are_shown_and_survive_a_repeat_and_a_restart(tmp_path, open_url):
    factors = {
        "budget": {"levels": {"short": {"lead_s": 4}, "long": {"lead_s": 6}}},
        "assistance": {"assign": "participant", "levels": {"partial": {"automation_level": 2}}},
    }
    protocol = [{"step": "drive", "repetitions": 2}, {"step": "debrief"}]
    make_study(tmp_path, only_scenarios=["07_accident"], experiment={"factors": factors, "protocol": protocol})
    with start_run(tmp_path) as run:
        console = open_url(run.console_url)
        expect(console.get_by_text("Level of assistance")).to_be_visible()
        start_drive(console)
        expect(console.get_by_text("While the dashboard shows ASSIST")).to_be_attached()
        expect(console.locator("#trials tr").last).to_contain_text("budget: long, assistance: partial")
        run.drive_until(lambda state: state.trial.trial == 2)
        click_button(console, "Repeat")
        expect_feedback(console, "Trial 1 will be repeated")
        check_page_layout(console, "console-factors")
        end_session(console)
    with start_run(tmp_path) as run:
        expect(console.get_by_text("resumes after run-001")).to_be_visible()
        start_drive(console)
        run.drive_to_end()
        expect(console.get_by_role("heading", name="Debrief")).to_be_visible()
    assert workflows.label(tmp_path)["budget"].tolist() == ["short", "long"]
    attempts = pd.read_csv(tmp_path / "derived/attempts.csv").dropna(subset="tor_time_s")
    assert attempts[["trial", "budget"]].to_numpy().tolist() == [[1, "short"], [2, "long"], [1, "short"]]
    resumed_starts = select_markers(load_recording(tmp_path, "P01", run=2).markers, TrialStartMarker)
    assert [start.lead_s for start in resumed_starts] == [6, 4]
