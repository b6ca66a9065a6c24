"""The console's generic panel in Chromium, served by a stub whose state the test controls."""

import threading
from importlib.resources import files

import pytest
from fastapi.staticfiles import StaticFiles
from playwright.sync_api import expect

from support.browser import LAPTOP, check_page_layout, open_page
from support.processes import wait_until
from takeover.common.web import create_app, create_listener, create_web_server, list_origins

pytestmark = pytest.mark.slow


@pytest.fixture
def state():
    return {
        "participant": "P01",
        "steps": ["rig check", "vision"],
        "step": {"step": "vision_test", "name": "vision"},
        "panel": {"title": "Vision test", "text": "Ask the participant to read the chart."},
        "predictions": {},
        "maps": 0,
        "process_id": "process",
        "run": "run-001",
        "tablet": {"connection": "none", "surveys": [], "rated_count": None},
        "tablet_page": "wait",
        **dict.fromkeys(("script", "finished_steps", "skips", "outcomes"), ()),
        **dict.fromkeys(("badges", "blockers", "warnings", "streams", "trials", "repeats"), ()),
        **dict.fromkeys(("needs_streams", "running", "finished", "paused"), False),
        **dict.fromkeys(("remaining_s", "rating", "drive")),
    }


@pytest.fixture
def commands():
    return []


@pytest.fixture
def console_url(state, commands):
    def store_command(request: dict):
        commands.append(request["command"])

    app = create_app("token")
    app.get("/api/setup")(lambda: {"study": "study", "participant": "P01", "ndrts": [], "codes": []})
    app.get("/api/state")(lambda: state)
    app.get("/api/notes")(lambda: ())
    app.get("/api/map")(lambda: {"route": None})
    app.post("/api/command")(store_command)
    app.mount("/", StaticFiles(directory=files("takeover.experiment.console") / "static" / "console", html=True))
    server = create_web_server(app)
    with create_listener(0, tablet=False) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        url = list_origins(listener)[0]
        thread.start()
        yield url
        server.should_exit = True
        thread.join()


def test_step_without_a_panel_gets_the_generic_one(console_url, state, commands, browser):
    errors = []
    page = open_page(browser, console_url, LAPTOP, errors)
    expect(page.get_by_role("heading", name="Vision test")).to_be_visible()
    expect(page.get_by_text("read the chart")).to_be_visible()
    page.get_by_role("button", name="Continue").click()

    state.update(needs_streams=True, blockers=["The watch delivers no data."])
    expect(page.get_by_role("button", name="Start")).to_be_disabled()
    check_page_layout(page, "generic")
    state.update(blockers=[])
    page.get_by_role("button", name="Start").click()

    state.update(needs_streams=False, running=True)
    with page.expect_response("**/api/command"):
        page.get_by_role("button", name="End early").click()
    wait_until(lambda: len(commands) == 3)
    assert commands == [{"kind": kind, "step": "vision"} for kind in ("go", "go", "end")]
    assert errors == []
