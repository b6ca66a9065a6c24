"""The experimenter's trial page in Chromium, and its API."""

import base64
import io
import json
import re
import shutil
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import numpy as np
import pygame
import pytest
from playwright.sync_api import expect

from support.browser import LAPTOP, check_page_layout, open_page
from support.imported_tables import import_tables, make_braking_pairs
from support.servers import ThreadServer
from support.studies import extract_stored_study, make_study, rewrite_run
from takeover import workflows
from takeover.common.web import create_app
from takeover.labeling.cache import load_participant_rows
from takeover.labeling.settings import LabelingSettings
from takeover.review.clips import list_clips, render_frames
from takeover.review.experimenter_routes import add_experimenter_routes
from takeover.study.directory import Study
from takeover.study.event_log import NOTES_FILE, append_log_entry
from takeover.study.json_lines import read_entries

pytestmark = pytest.mark.slow

MARKUP = "<b>sneezed</b>"
ATTEMPT_PATH = "/trial/api/participants/V01/runs/run-001/trials/1/attempts/1"
FRAME_INTERVAL_S = 1 / 30


@pytest.fixture(scope="module")
def simulated_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("two-trials")
    make_study(directory, only_scenarios=["04_bus_stop", "07_accident"], scenarios={"gap_s": [40, 42]})
    workflows.simulate(directory, 1)
    return directory


@pytest.fixture
def study(simulated_directory, tmp_path):
    """V01 with two trials, and no video."""
    return Study(shutil.copytree(simulated_directory, tmp_path / "study"))


@pytest.fixture
def stored_study(tmp_path):
    """V01 to V05 with one trial each. V05 has a video."""
    return Study(extract_stored_study(tmp_path, "stored"))


@pytest.fixture
def open_trial(browser):
    errors = []

    def open_first_trial(server, participant):
        page = open_page(browser, f"{server.origin}/trial/?participant={participant}", LAPTOP, errors)
        wait_for_trial(page, participant, 1)
        return page

    yield open_first_trial
    assert errors == []


def create_server(study):
    def create_trial_app():
        app = create_app("unused")
        add_experimenter_routes(app, study)
        return app

    return ThreadServer(create_trial_app)


def request_json(url, body=None):
    """Return the status and the parsed response. `body` is posted."""
    data = None if body is None else json.dumps(body).encode()
    try:
        with urlopen(Request(url, data, {"Content-Type": "application/json"})) as response:
            return response.status, json.load(response)
    except HTTPError as error:
        with error:
            return error.code, json.load(error)


def read_corrections(study, *keys):
    entries = read_entries(study.get_participant_directory("V01") / "corrections.jsonl")
    return [tuple(entry.get(key) for key in keys) for entry in entries]


def read_first_event(study):
    return load_participant_rows(study, "V01", LabelingSettings()).events[0]


def wait_for_trial(page, participant, trial):
    expect(page.locator("main")).to_have_attribute("data-trial", f"{participant}/{trial}")


def get_button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def get_readout(page, line_name):
    return page.locator(f'#readout [data-line="{line_name}"] output')


def read_axis_range(page, title):
    label = page.locator("#timeline").get_attribute("aria-label").replace("\N{MINUS SIGN}", "-")
    return tuple(map(float, re.search(rf"{re.escape(title)}: (\S+) to ([^;]+)", label).groups()))


def read_rendered_frame(page):
    """Return the frame on the page, shape (height, width, 3), as RGB."""
    data_url = page.locator("#rendered-frame").evaluate("canvas => canvas.toDataURL()")
    surface = pygame.image.load(io.BytesIO(base64.b64decode(data_url.partition(",")[2])))
    return pygame.surfarray.array3d(surface).swapaxes(0, 1).astype(int)


def test_save_after_a_failed_click_goes_to_the_trial_on_the_page(study, open_trial):
    with create_server(study) as server:
        page = open_trial(server, "V01")
        page.get_by_label("Task", exact=True).select_option("drink")
        server.kill()
        page.get_by_role("button", name="07_accident").click()
        expect(page.get_by_role("alert")).to_contain_text("The trial was not opened")
        expect(page.locator("#trials [aria-current]")).to_contain_text("04_bus_stop")
        server.start()
        get_button(page, "Save the task").click()
        expect(page.locator("#status")).to_contain_text("Saved: V01, trial 1. Task drink")
        assert read_corrections(study, "run", "trial", "attempt", "ndrt") == [("run-001", 1, 1, "drink")]

        page.get_by_role("button", name="07_accident").click()
        wait_for_trial(page, "V01", 2)
        page.get_by_label("Reason for exclusion").fill("asleep")
        server.kill()
        get_button(page, "Exclude").click()
        expect(page.locator("#connection")).to_contain_text("Waiting for the server")
        expect(page.locator("#status")).to_have_text("Saving…")
        server.start()
        page.reload()
        wait_for_trial(page, "V01", 2)
        expect(page.locator("#history li")).to_contain_text(["Excluded (asleep)"])
    assert read_corrections(study, "trial", "kind") == [(1, "ndrt"), (2, "exclusion")]


def test_double_click_excludes_once_and_a_span_outside_the_trial_is_refused(study, open_trial):
    append_log_entry(study.get_participant_directory("V01") / NOTES_FILE, trial=1, text=MARKUP)
    with create_server(study) as server:
        page = open_trial(server, "V01")
        expect(page.locator("#flags")).to_contain_text(f"Note: {MARKUP}")
        span_start = page.get_by_label("From", exact=True)
        span_start.fill("-4197")
        page.get_by_label("Reason for exclusion").fill(MARKUP)
        get_button(page, "Exclude").dblclick(delay=100)
        expect(get_button(page, "Include again")).to_be_enabled()
        expect(page.locator("#history li")).to_contain_text([f"Excluded ({MARKUP})"])
        expect(span_start).to_have_value("-4197")

        get_button(page, "Save the task").click()
        expect(page.get_by_role("alert")).to_contain_text("From (-4197 s) is outside the trial")
        assert read_corrections(study, "kind", "excluded") == [("exclusion", True)]
        page.reload()
        expect(span_start).to_have_value("-4197")
        expect(page.locator("#task .unsaved")).to_be_visible()

        get_button(page, "Include again").dblclick(delay=100)
        expect(page.locator("#exclusion-summary")).to_contain_text("kept in the analysis")
    assert read_corrections(study, "excluded") == [(True,), (False,)]


def test_takeover_time_is_moved_or_chosen_and_undone(study, open_trial):
    with create_server(study) as server:
        page = open_trial(server, "V01")
        _, state = request_json(f"{server.origin}{ATTEMPT_PATH}/state")
        automatic = state["automatic_takeover"]
        later = state["inputs"][-1]
        assert later["time_s"] > automatic["time_s"]

        page.get_by_label("Input", exact=True).select_option(str(len(state["inputs"]) - 1))
        expect(page.locator("#time")).to_have_text(f"TOR + {later['time_s']:.3f} s")
        get_button(page, "Save the time").click()
        expect(page.get_by_role("alert")).to_contain_text("Give a reason")
        page.get_by_label("Reason for the correction").fill("knee touched the control")
        page.keyboard.press("Enter")
        expect(page.locator("#trials [aria-current]")).to_contain_text(f"TOT {later['time_s']:.2f} s (corrected)")
        check_page_layout(page, "trial")

        for key in ("r", "Shift+ArrowRight", "m", "Enter"):
            page.keyboard.press(key)
        expect(page.locator("#status")).to_contain_text("TOT 1.000 s")
        assert read_corrections(study, "takeover_by")[-1] == (later["method"],)
        page.keyboard.press("Shift+U")
        expect(page.locator("#history .undone")).to_contain_text(["TOT 1.000 s"])
        event = read_first_event(study)
        assert (event["tot_s"], event["takeover_by"]) == (pytest.approx(later["time_s"]), later["method"])
        assert event["tot_automatic_s"] == pytest.approx(automatic["time_s"])

        get_button(page, "Undo").click()
        expect(page.locator("#trials [aria-current]")).to_contain_text(f"TOT {automatic['time_s']:.2f} s,")
    assert read_corrections(study, "kind") == [("takeover",), ("takeover",), ("undo",), ("undo",)]


def test_frame_and_values_follow_the_cursor_without_video(study, open_trial):
    clip = list_clips(study, "V01")[0]
    tor_s = clip.episode.tor_s
    with create_server(study) as server:
        page = open_trial(server, "V01")
        for _ in range(30):
            page.keyboard.press("Shift+ArrowLeft")
        expect(page.locator("#time")).to_have_text("TOR \N{MINUS SIGN} 30.000 s")
        expect(page.locator("#rendered-frame")).to_have_attribute("data-seconds", "-30.000")
        frame = read_rendered_frame(page)
        offsets_s = [-30, -30 - FRAME_INTERVAL_S, -30 + FRAME_INTERVAL_S, -10]
        candidates = render_frames(clip, [tor_s + offset_s + 1e-6 for offset_s in offsets_s])
        errors = [np.abs(frame - pixels[..., None].view(np.uint8)[..., 2::-1]).mean() for pixels in candidates]
        assert errors[0] < min(errors[1:])
        ego = clip.recording.get_scene_at(tor_s - 30 + 1e-6).ego
        expect(get_readout(page, "speed")).to_have_text(f"{3.6 * np.hypot(ego.vx_mps, ego.vy_mps):.1f}")

        page.keyboard.press("w")
        whole_minimum, whole_maximum = read_axis_range(page, "Speed (km/h)")
        start_s, end_s = read_axis_range(page, "Time (s)")
        for _ in range(3):
            page.keyboard.press("+")
        assert np.ptp(read_axis_range(page, "Time (s)")) == pytest.approx((end_s - start_s) / 8, abs=0.02)
        assert np.ptp(read_axis_range(page, "Speed (km/h)")) < whole_maximum - whole_minimum

        for key in ("r", "ArrowRight", "ArrowRight", "ArrowRight"):
            page.keyboard.press(key)
        expect(page.locator("#time")).to_have_text("TOR + 0.100 s")
        page.keyboard.press("Space")
        page.wait_for_function("() => document.querySelector('#rendered-frame').dataset.seconds > 0.2")


def test_video_follows_the_cursor_and_an_empty_one_is_replaced(stored_study, open_trial):
    with create_server(stored_study) as server:
        page = open_trial(server, "V04")
        statuses = []
        page.on("response", lambda response: statuses.append(response.status))
        page.keyboard.press("n")
        wait_for_trial(page, "V05", 1)
        expect(get_button(page, "Next trial")).to_be_disabled()
        expect(page.locator("#source")).to_have_text("Recorded video")
        page.wait_for_function("() => document.querySelector('video').readyState > 1")
        check_page_layout(page, "trial-video")
        tor_position_s = page.locator("video").evaluate("video => video.currentTime")
        page.keyboard.press("Shift+ArrowLeft")
        position_s = page.locator("video").evaluate("video => video.currentTime")
        assert position_s == pytest.approx(tor_position_s - 1, abs=0.01)

        (stored_study.get_participant_directory("V05") / "run-001" / "view.mp4").write_bytes(b"")
        page.reload()
        wait_for_trial(page, "V05", 1)
        expect(page.locator("#rendered-frame")).to_have_attribute("data-seconds", "0.000")
        assert max(statuses) < 400

        (stored_study.get_participant_directory("V05") / "run-001" / "map.xodr.gz").write_bytes(b"damaged")
        page.reload()
        expect(page.locator("#frame-error")).to_contain_text("map.xodr.gz cannot be read")


def test_imported_trials_open_and_are_corrected(tmp_path, open_trial):
    """The session has no map, video or inputs. Only its first trial has vehicle samples."""
    events_csv = "scenario,tor_s,takeover_s,reengage_s,collision_s\nA,70,71.25,80,\nB,150,,,155\nC,200,198,210,\n"
    import_tables(tmp_path, events_csv, make_braking_pairs())
    study = Study(tmp_path / "study")
    with create_server(study) as server:
        page = open_trial(server, "P01")
        page.get_by_label("TOT", exact=True).fill("1.5")
        page.get_by_label("Reason for the correction").fill("from the lab's video")
        page.keyboard.press("Enter")
        expect(page.locator("#trials [aria-current]")).to_contain_text("TOT 1.50 s")
        expect(page.locator("#source")).to_have_text("No video of the driver's view")
        check_page_layout(page, "trial-imported")
        for trial in (2, 3):
            page.keyboard.press("n")
            wait_for_trial(page, "P01", trial)
            expect(page.locator("#takeover-summary")).to_contain_text("No time to correct")
        expect(page.locator("#flags")).to_contain_text("The driver had control before the TOR")
        page.keyboard.press("Shift+K")
        expect(page.locator("#exclusion-summary")).to_contain_text("kept in the analysis")


def test_detail_agrees_with_the_labels(study):
    event = read_first_event(study)
    with create_server(study) as server:
        _, detail = request_json(server.origin + ATTEMPT_PATH)
    traces = {trace["title"]: trace for trace in detail["traces"]}
    act = traces["ACT (s)"]
    course_act_s = [
        value
        for time_s, value in zip(act["lines"][0]["times_s"], act["lines"][0]["values"], strict=True)
        if 0 <= time_s <= event["on_s"] and any(first <= time_s <= last for first, last in act["course_intervals_s"])
    ]
    assert min(course_act_s) == pytest.approx(event["min_act_hazard_s"], abs=0.001)
    [takeover_trace] = [trace for trace in traces.values() if trace["takeover_method"] == event["takeover_by"]]
    assert pytest.approx(event["tot_s"], abs=1e-5) in takeover_trace["lines"][-1]["times_s"]

    ego, *actors = detail["top_view"]["tracks"]
    tor_index = np.searchsorted(ego["times_s"], 0)
    step_m = np.hypot(*(np.diff(ego[axis])[tor_index] for axis in ("x_m", "y_m")))
    assert 3.6 * step_m / FRAME_INTERVAL_S == pytest.approx(event["speed_at_tor_kmh"], abs=2)
    assert any(actor["role"] == "hazard" and actor["course_intervals_s"] for actor in actors)
    assert "lane" in {shape["kind"] for shape in detail["top_view"]["road"]}


def test_write_is_idempotent_and_names_its_recording(study):
    with create_server(study) as server:
        url = f"{server.origin}{ATTEMPT_PATH}/corrections"
        _, state = request_json(f"{server.origin}{ATTEMPT_PATH}/state")
        correction = {"kind": "exclusion", "excluded": True, "reason": "asleep"}
        body = {"request_id": "first", "run_digest": state["run_digest"], "correction": correction}
        assert request_json(url, body)[0] == 200
        server.restart()
        assert request_json(url, body)[1]["entry"]["entry_id"] == "first"

        body["request_id"] = "second"
        assert request_json(url.replace("attempts/1", "attempts/2"), body)[0] == 409
        assert request_json(url.replace("run-001", "run-002"), body)[0] == 409
        assert request_json(url.replace("trials/1", "trials/9"), body)[0] == 404
        assert request_json(url.replace("V01", "V02"), body)[0] == 404
        rewrite_run(study.get_participant_directory("V01") / "run-001", lab="another")
        status, response = request_json(url, body)
        assert status == 409
        assert "not the recording that the page shows" in response["detail"]
    assert read_corrections(study, "request_id") == [("first",)]
