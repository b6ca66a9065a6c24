"""Visits in real time, led from the console in Chromium, with the tablet's page beside it."""

import json
import shutil
import uuid
from contextlib import ExitStack

import av
import httpx2
import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright

from support.browser import LAPTOP, TABLET, check_page_layout, fill_survey, open_page, rate_clip, read_url
from support.injected_run import read_press_times_s
from support.plugins import add_example_plugins
from support.processes import start_cli, wait_until
from support.studies import load_recording, make_study
from support.synthetic import write_pulse_file
from takeover import workflows
from takeover.experiment.visit.enrollment import find_free_indices
from takeover.recording.markers import (
    BaselineEndMarker,
    BaselineStartMarker,
    CueMarker,
    CustomMarker,
    NdrtMarker,
    PauseMarker,
    StreamBackMarker,
    TabletMarker,
    select_markers,
)
from takeover.recording.video import VideoWriter, create_bgra_frame
from takeover.study.directory import Study
from takeover.study.json_lines import read_entries

NOTE = '<img src=x onerror="alert(1)"> sneezed'
BASELINE_S = 3
PROTOCOL = [
    {"step": "consent", "eligibility": ["Holds a driving licence"]},
    {"step": "survey", "name": "pre", "surveys": ["demographics", "kss", "sickness"]},
    {"step": "baseline", "duration_s": BASELINE_S},
    {"step": "eyes_closed"},
    {"step": "practice"},
    {"step": "drive"},
    {"step": "survey", "name": "post", "surveys": ["nasa_tlx"]},
    {"step": "review"},
    {"step": "debrief", "checklist": ["Say how to withdraw"]},
]
NDRTS = {
    "phone": {"instruction": "Please use your phone", "tablet": "typing", "texts": ["see you at six", "on my way"]},
    "drink": "Please have your drink",
    "video": {"instruction": "Please watch the video", "tablet": "video", "videos": ["film.mp4"]},
    "read": {"instruction": "Please read", "tablet": "reading", "texts": ["The tide was out.", "Then it came in."]},
}

pytestmark = pytest.mark.real_time


def make_visit_study(directory):
    workflows.state_audio_lag(20)
    make_study(
        directory,
        only_scenarios=["03_jaywalker", "02_red_light"],
        experiment={
            "protocol": PROTOCOL,
            "ndrts": NDRTS,
            "cue": {"modalities": ["beep", "text", "border"]},
            "in_situ_ratings": True,
            "display": {"width_px": 640, "height_px": 360, "max_fps": 15},
        },
        recording={
            "streams": [{"name": "Watch", "role": "ppg"}],
            "webcam": {"format": "lavfi", "device": "testsrc=size=160x120:rate=15,realtime"},
        },
        scenarios={"gap_s": [34, 35], "first_tor_s": 24},
    )
    add_example_plugins(directory, "eyes_closed_step.py", "border_cue.py")
    with (directory / "film.mp4").open("wb") as file, VideoWriter(file, (320, 180)) as writer:
        for index in range(90):
            writer.write(create_bgra_frame(np.full((180, 320), 0x204000 + 2 * index, np.uint32)), index / 30)


def click_button(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def create_request(run, **fields):
    return {"request_id": uuid.uuid4().hex, "participant": "P01", "run": run, **fields}


def give_consent(console, study_directory):
    for label in ("informed consent", "webcam", "driving licence"):
        console.get_by_label(label).check()
    check_page_layout(console, "consent")
    assert not list(study_directory.glob("raw/*/run-*"))
    click_button(console, "Save and continue")


def fill_first_surveys(console, tablet):
    fill_survey(tablet, "About you")
    check_page_layout(console, "survey")
    expect(tablet.get_by_role("heading", name="Sleepiness")).to_be_visible()
    tablet.reload()
    fill_survey(tablet, "Sleepiness")
    fill_survey(tablet, "Symptoms")


def run_resting_steps(console, console_url):
    click_button(console, "Start the baseline")
    expect(console.locator("#feedback")).to_have_text("Started: baseline.")
    second_click = create_request("run-001", command={"kind": "go", "step": "baseline"})
    assert console.request.post(f"{console_url}/api/command", data=second_click).status == 409
    expect(console.get_by_role("heading", name="Rest with closed eyes")).to_be_visible()
    check_page_layout(console, "generic-step")
    click_button(console, "Start")
    click_button(console, "End early")


def pause_practice(console):
    click_button(console, "Pause")
    expect(console.get_by_role("status")).to_contain_text("Paused")
    expect(console.locator("#view")).to_contain_text("Paused")
    check_page_layout(console, "practice")
    click_button(console, "Resume")


def perform_ndrts(console, tablet):
    tablet.get_by_role("textbox").press_sequentially("see you at six")
    expect(tablet.get_by_text("on my way")).to_be_visible()
    check_page_layout(tablet, "typing")
    expect(console.get_by_role("status")).to_contain_text("task: phone")  # The two pages poll independently.
    console.keyboard.press("3")
    tablet.wait_for_function("() => document.querySelector('video')?.currentTime > 0.3")
    check_page_layout(tablet, "video")
    console.keyboard.press("4")
    click_button(tablet, "Next")
    check_page_layout(tablet, "reading")


def add_note(console, text):
    console.get_by_label("Note").fill(text)
    click_button(console, "Add")
    expect(console.locator("#notes")).to_contain_text(text)


def rate_in_situ(console, tablet):
    click_button(tablet, "Start")
    expect(console.get_by_text("In-situ rating")).to_be_visible()
    check_page_layout(tablet, "in-situ")
    for index in range(3):
        rate_clip(tablet, index, 3, 8 - index)
    click_button(tablet, "Finish")


def skip_remaining_trials(console):
    """Skip the second trial, and then a repeat of the first."""
    expect(console.get_by_role("button", name="Pause")).to_be_visible()
    expect(console.locator("tr[aria-current]")).to_contain_text("02_red_light")
    expect(console.locator("#trials tr").first).to_contain_text("s (brake)")
    console.get_by_role("button", name="Repeat").click()
    expect(console.get_by_text("will repeat")).to_be_visible()
    click_button(console, "Skip")
    expect(console.locator("tr[aria-current]")).to_contain_text("1 again")
    click_button(console, "Skip")


def rate_in_review(tablet):
    expect(tablet.get_by_role("button", name="Start")).to_be_visible()
    check_page_layout(tablet, "review-start")
    click_button(tablet, "Start")
    for index in range(3):
        expect(tablet.locator("#position")).to_have_attribute("value", str(index))
        tablet.wait_for_function(
            "() => [...document.querySelectorAll('video')].filter(video => video.currentTime > 0.9).length === 2"
        )
        check_page_layout(tablet, f"review-{index}")
        rate_clip(tablet, index, 2 + index, 8 - index)
    click_button(tablet, "Finish")


def lead_visit(study_directory, browser):
    """The watch is absent at first, and drops out once during the practice."""
    ppg_path = write_pulse_file(study_directory / "ppg.csv")
    watch_arguments = ("replay", ppg_path, "--rate", 100, "--name", "Watch", "--loop")
    page_errors = []
    with ExitStack() as stack:
        process = stack.enter_context(
            start_cli(study_directory, "keys", "--console", program=["-m", "support.injected_run"])
        )
        console_url = read_url(process)
        console = open_page(browser, console_url, LAPTOP, page_errors)
        expect(console.get_by_role("alert")).to_contain_text("No LSL stream is named 'Watch'")
        check_page_layout(console, "rig")
        tablet_path = console.get_by_role("link").get_attribute("href")
        tablet = open_page(browser, console_url + tablet_path, TABLET, page_errors)
        expect(tablet.get_by_text("Please wait")).to_be_visible()
        click_button(console, "Continue")
        give_consent(console, study_directory)
        fill_first_surveys(console, tablet)

        expect(console.get_by_role("button", name="Start the baseline")).to_be_disabled()
        check_page_layout(console, "blocked")
        with start_cli(*watch_arguments):
            run_resting_steps(console, console_url)
            click_button(console, "Start the practice")
            expect(console.get_by_role("status")).to_contain_text("km/h")
            expect(console.get_by_alt_text("The driver's display")).to_be_visible()
        expect(console.get_by_role("alert")).to_contain_text("'Watch' has disconnected")
        stack.enter_context(start_cli(*watch_arguments))
        expect(console.get_by_role("alert")).to_be_hidden()
        pause_practice(console)
        click_button(console, "End early")

        click_button(console, "Start the drive")
        perform_ndrts(console, tablet)
        add_note(console, NOTE)
        check_page_layout(console, "drive")
        console.close()
        console = open_page(browser, console_url, LAPTOP, page_errors)
        rate_in_situ(console, tablet)
        skip_remaining_trials(console)

        fill_survey(tablet, "The drive")
        rate_in_review(tablet)
        expect(console.get_by_text("Say how to withdraw")).to_be_visible()
        check_page_layout(console, "debrief")
        click_button(console, "Finish")
        expect(console.get_by_text("The visit is finished")).to_be_visible()
        assert process.wait(60) == 0, process.stderr.read()
    assert page_errors == []


@pytest.fixture(scope="module")
def study_directory(tmp_path_factory):
    """A study in which P01 has completed a visit."""
    chromium_path = shutil.which("chromium")
    if not chromium_path:
        pytest.skip("needs Chromium on PATH")
    directory = tmp_path_factory.mktemp("visit")
    with pytest.MonkeyPatch.context() as monkeypatch, sync_playwright() as playwright:
        monkeypatch.setenv("TAKEOVER_RIG", str(directory / "rig.json"))
        make_visit_study(directory)
        lead_visit(directory, playwright.chromium.launch(executable_path=chromium_path, args=["--disable-gpu"]))
    return directory


@pytest.fixture(scope="module")
def trials(study_directory):
    return list(workflows.label(study_directory).itertuples())


@pytest.fixture(scope="module")
def recording(study_directory):
    return load_recording(study_directory, "P01")


def test_trials_reflect_console_commands(trials):
    first, second = trials
    assert (first.status, first.attempt, first.ndrt, first.ndrt_planned) == ("ok", 1, "read", "phone")
    assert second.status == "skipped"


def test_takeover_time_matches_injected_brake(study_directory, trials):
    press_s = read_press_times_s(study_directory, "brake")[0]
    assert trials[0].takeover_by == "brake"
    assert trials[0].tor_time_s + trials[0].tot_s == pytest.approx(press_s, abs=0.2)


def test_ratings_reach_events(trials):
    first, _ = trials
    assert (first.valence_before, first.valence_after, first.arousal_on) == (2, 4, 7)
    assert (first.valence_before_in_situ, first.arousal_on_in_situ) == (3, 7)


@pytest.mark.usefixtures("trials")
def test_survey_answers_are_scored(study_directory):
    numbers = pd.read_csv(study_directory / "derived" / "answers.csv").set_index(["step", "item"])["number"]
    expected = {("pre", "age"): 25, ("pre", "kss"): 2, ("pre", "ssq_total"): 78.54, ("post", "raw_tlx"): 5}
    assert {key: numbers.to_dict()[key] for key in expected} == expected


def test_ndrt_markers_name_their_source(recording):
    instructions = [(marker.ndrt, marker.by) for marker in select_markers(recording.markers, NdrtMarker)]
    assert instructions[:3] == [("phone", "plan"), ("video", "key"), ("read", "key")]


def test_tablet_activity_is_recorded(recording, trials):
    markers = [
        marker for marker in select_markers(recording.markers, TabletMarker) if marker.time_s < trials[0].tor_time_s
    ]
    assert [marker.value for marker in markers if marker.action == "key"] == [1] * len("see you at six")
    assert {"sentence", "play", "page"} <= {marker.action for marker in markers}
    assert markers[0].time_s > select_markers(recording.markers, NdrtMarker)[0].time_s


def test_interruptions_are_marked(recording):
    assert [marker.reason for marker in select_markers(recording.markers, PauseMarker)] == ["paused", "wait"]
    assert select_markers(recording.markers, StreamBackMarker)


def test_baseline_lasts_its_duration(recording):
    [start] = select_markers(recording.markers, BaselineStartMarker)
    [end] = select_markers(recording.markers, BaselineEndMarker)
    assert end.time_s - start.time_s >= BASELINE_S


def test_plugin_step_can_be_ended_early(recording):
    closed, opened = select_markers(recording.markers, CustomMarker)
    assert 0 < opened.time_s - closed.time_s < closed.details["planned_s"]


def test_plugin_cue_starts_with_text(recording):
    onsets_s = {marker.modality: marker.time_s for marker in select_markers(recording.markers, CueMarker)}
    assert onsets_s["beep"] <= onsets_s["border"] == onsets_s["text"]


def test_note_is_stored_only_in_notes_file(study_directory):
    directory = study_directory / "raw/P01"
    assert [(note["text"], note["trial"]) for note in read_entries(directory / "notes.jsonl")] == [(NOTE, 1)]
    paths = [path for path in directory.rglob("*") if path.is_file() and b"sneezed" in path.read_bytes()]
    assert paths == [directory / "notes.jsonl"]


def test_every_process_writes_to_run_log(study_directory):
    [run] = Study(study_directory).list_runs("P01")
    log = (run.path / "run.log").read_bytes()
    process_names = {line.split()[1] for line in log.decode().splitlines()}
    assert process_names == {"window", "simulation", "recorder", "render", "video", "console"}
    assert run.checksums.files["run.log"].size_bytes == len(log)


@pytest.mark.parametrize("camera", ["view", "webcam"])
def test_video_frames_match_their_stream(study_directory, recording, camera):
    with av.open(study_directory / f"raw/P01/run-001/{camera}.mp4") as video:
        positions_s = [frame.time for frame in video.decode(video=0)]
    np.testing.assert_allclose(positions_s, recording.streams[f"takeover.video.{camera}"]["position_s"], atol=1e-3)


def submit_consent(browser, process, *, consents):
    """Add a note before the consent, which does not cover the webcam. Return the console's page."""
    console = open_page(browser, read_url(process), LAPTOP, [])
    add_note(console, "wears a pacemaker")
    click_button(console, "Continue")
    console.get_by_label("driving licence").check()
    console.get_by_label("informed consent").set_checked(consents)
    click_button(console, "Save and continue")
    return console


@pytest.mark.usefixtures("isolated_rig")
def test_visit_without_consent_stores_only_decision(tmp_path, browser):
    make_visit_study(tmp_path)
    with start_cli("run", tmp_path, "P01") as process:
        console = submit_consent(browser, process, consents=False)
        expect(console.get_by_role("heading", name="The visit has ended without consent")).to_be_visible()
        assert "Nothing was recorded" in process.communicate(timeout=60)[1]
    [path] = (tmp_path / "raw/P01").iterdir()
    assert [(entry["event"], entry["given"]) for entry in read_entries(path)] == [("consent", False)]
    assert find_free_indices(Study(tmp_path), synthetic=False) == [0]


@pytest.mark.usefixtures("isolated_rig")
def test_dropout_frees_design_index(tmp_path, browser):
    make_visit_study(tmp_path)
    with start_cli("run", tmp_path, "P01") as process:
        console = submit_consent(browser, process, consents=True)
        expect(console.get_by_text("Hand over the tablet")).to_be_visible()
        click_button(console, "End session…")
        console.get_by_label("Reason").fill("felt sick")
        console.get_by_label("They drop out").check()
        check_page_layout(console, "abort")
        click_button(console, "End session")
        assert "experimenter ended the session" in process.communicate(timeout=60)[1]
    directory = tmp_path / "raw/P01"
    assert json.loads((directory / "run-001/run.json").read_text())["row"] == 0
    assert find_free_indices(Study(tmp_path), synthetic=False) == [0]
    assert workflows.label(tmp_path)["dropout"].all()
    assert [note["text"] for note in read_entries(directory / "notes.jsonl")] == ["wears a pacemaker"]
    assert "felt sick" in (directory / "visit.jsonl").read_text()
    assert "felt sick" not in (directory / "run-001/run.log").read_text()
    assert not (directory / "run-001/webcam.mp4").exists()


@pytest.mark.usefixtures("isolated_rig")
def test_abort_before_consent_stores_nothing(tmp_path):
    make_visit_study(tmp_path)
    with start_cli("run", tmp_path, "P01") as process, httpx2.Client(base_url=read_url(process)) as console:
        wait_until(lambda: console.get("/api/state", timeout=60).json())
        console.post("/api/notes", json=create_request(None, text="wears a pacemaker")).raise_for_status()
        abort = {"kind": "abort", "reason": "is pregnant", "dropout": True}
        console.post("/api/command", json=create_request(None, command=abort)).raise_for_status()
        assert "Nothing was recorded" in process.communicate(timeout=60)[1]
    assert not (tmp_path / "raw" / "P01").exists()
