import os

# Before NumPy loads: its threads would spin against each other across the test workers.
os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
os.environ["LOKY_MAX_CPU_COUNT"] = "1"  # likewise for processes, which also take seconds to start

import gc
import shutil
import uuid

import pytest
from playwright.sync_api import sync_playwright

from support.lsl import confine_lsl
from support.paths import DATA_DIRECTORY
from takeover.study.plugins import activate_plugins

GC_THRESHOLD = 50_000  # With the default, garbage collection takes 3% of the tests' CPU time.


@pytest.fixture(scope="session", autouse=True)
def lsl_session(tmp_path_factory):
    """Confine LSL to loopback and to this test run, and give SDL dummy video and audio drivers."""
    session_id = f"takeover-test-{uuid.uuid4().hex}"
    directory = tmp_path_factory.mktemp("lsl")
    confine_lsl(directory, session_id)
    os.environ.update(SDL_VIDEODRIVER="dummy", SDL_AUDIODRIVER="dummy", BROWSER="true")
    os.environ["TAKEOVER_RIG"] = str(directory / "no-rig.json")
    return session_id


@pytest.fixture(autouse=True)
def reset_plugins():
    yield
    activate_plugins([])


@pytest.fixture
def isolated_rig(tmp_path, monkeypatch):
    monkeypatch.setenv("TAKEOVER_RIG", str(tmp_path / "rig.json"))


@pytest.fixture
def no_onnx(monkeypatch):
    """Skip the ONNX export, which takes seconds and is tested separately."""
    monkeypatch.setattr("takeover.models.inference.onnx_export.export_onnx", lambda network: b"left out")


@pytest.fixture
def browser():
    chromium = shutil.which("chromium")
    if chromium is None:
        pytest.skip("needs Chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])


def pytest_collection_modifyitems(items):
    """Give one worker all `real_time` tests, so that no two overlap, and distribute the other tests by file.

    The `real_time` tests and the files with slow tests start first, so that the workers finish together on short ones.
    """
    slow_paths = {item.path for item in items if item.get_closest_marker("slow")}
    items.sort(key=lambda item: (not item.get_closest_marker("real_time"), item.path not in slow_paths))
    for item in items:
        group_name = "real_time" if item.get_closest_marker("real_time") else item.nodeid.partition("::")[0]
        item.add_marker(pytest.mark.xdist_group(group_name))


def pytest_collection_finish():
    gc.freeze()  # Otherwise each garbage collection traverses the objects of torch and pandas.
    gc.set_threshold(GC_THRESHOLD)


def pytest_addoption(parser):
    parser.addoption("--require-carla", action="store_true", help="fail a test marked `carla` instead of skipping it")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.get_closest_marker("carla") and item.config.getoption("--require-carla"):
        report.outcome = "failed"
        report.longrepr = f"A CARLA test was skipped under --require-carla. {report.longrepr[2]}"
    return report


def pytest_runtest_setup(item):
    if item.get_closest_marker("real_data") and not DATA_DIRECTORY.is_dir():
        pytest.skip(f"{DATA_DIRECTORY} is missing")
