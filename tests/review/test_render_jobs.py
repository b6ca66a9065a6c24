import threading

import pytest

from takeover.common.errors import TakeoverError
from takeover.review.render_jobs import RenderCache

TIMEOUT_S = 60


def test_requests_share_one_job_and_get_its_progress():
    has_started = threading.Event()
    may_finish = threading.Event()

    def render(report_progress):
        assert not has_started.is_set()
        report_progress(0.25)
        has_started.set()
        may_finish.wait(TIMEOUT_S)
        return b"video"

    cache = RenderCache(1)
    cache.poll_video("key", render, 0)
    assert has_started.wait(TIMEOUT_S)
    assert cache.poll_video("key", render, 0) == 0.25
    may_finish.set()
    assert cache.poll_video("key", render, TIMEOUT_S) == b"video"


def test_failed_job_is_started_again():
    def raise_error(_):
        raise TakeoverError("no map")

    cache = RenderCache(1)
    with pytest.raises(TakeoverError, match="no map"):
        cache.poll_video("key", raise_error, TIMEOUT_S)
    assert cache.poll_video("key", lambda _: b"video", TIMEOUT_S) == b"video"


def test_clear_stops_running_job():
    has_stopped = threading.Event()

    def render_forever(report_progress):
        try:
            while True:
                report_progress(0.0)
        finally:
            has_stopped.set()

    cache = RenderCache(1)
    cache.poll_video("key", render_forever, 0)
    cache.clear()
    assert has_stopped.is_set()
