import logging
import threading
from contextlib import nullcontext
from pathlib import Path

import pytest

from takeover.common.errors import TakeoverError
from takeover.common.run_log import RunLog, capture_log

ANSWER = "wears a pacemaker"
TIMEOUT_S = 30

logger = logging.getLogger("takeover.test")


def capture_entries(entries, **options):
    return capture_log("window", entries.append, lambda: 12.5, **options)


def test_entry_has_run_clock_process_and_level():
    entries = []
    with capture_entries(entries):
        logger.info("Step %s starts.", "main")
        logger.debug("Too detailed.")
    assert entries == ["12.500 window INFO takeover.test: Step main starts."]


def test_capture_log_restores_logging_state():
    def get_state():
        return list(logging.getLogger().handlers), logging.getLogger("takeover").level, threading.excepthook

    expected = get_state()
    with pytest.raises(KeyError), capture_entries([]):
        raise KeyError
    assert get_state() == expected


def test_warning_still_reaches_stderr_without_other_handlers(monkeypatch, capsys):
    monkeypatch.setattr(logging.getLogger(), "handlers", [])
    with capture_entries([]):
        logger.info("Routine.")
        logger.warning("The disk is slow.")
    assert capsys.readouterr().err == "The disk is slow.\n"


def test_uncaught_exception_is_logged_with_traceback():
    entries = []
    with pytest.raises(ZeroDivisionError), capture_entries(entries):
        divmod(1, 0)
    [entry] = entries
    assert "divmod(1, 0)" in entry
    assert "ZeroDivisionError" in entry


def test_takeover_error_is_logged_without_traceback():
    entries = []
    with pytest.raises(TakeoverError), capture_entries(entries):
        raise TakeoverError("The disk is full.")
    assert entries == ["12.500 window ERROR The disk is full."]


def test_uncaught_thread_exception_reaches_log_and_previous_hook(monkeypatch):
    entries = []
    hook_calls = []
    monkeypatch.setattr(threading, "excepthook", hook_calls.append)
    with capture_entries(entries):
        thread = threading.Thread(target=divmod, args=(1, 0), name="serial reader")
        thread.start()
        thread.join()
    [entry] = entries
    assert "thread serial reader" in entry
    assert "ZeroDivisionError" in entry
    assert len(hook_calls) == 1


@pytest.mark.parametrize("omit", [False, True])
def test_exception_message_can_be_omitted(omit):
    entries = []
    with capture_entries(entries, omit_exception_messages=omit):
        try:
            int(ANSWER)
        except ValueError:
            logger.exception("A route failed.")
    [entry] = entries
    assert "ValueError" in entry
    assert (ANSWER in entry) != omit


def test_earlier_entries_are_stored_once_run_exists(tmp_path):
    with RunLog() as run_log:
        run_log.append("first")
        run_log.start_storing(tmp_path)
        run_log.append("second")
    assert (tmp_path / "run.log").read_text(encoding="utf-8") == "first\nsecond\n"


def test_append_does_not_wait_for_disk(tmp_path, monkeypatch):
    disk_ready = threading.Event()
    written = []

    class SlowFile:
        def write(self, text):
            written.append((text, disk_ready.wait(TIMEOUT_S)))

        def flush(self):
            pass

    monkeypatch.setattr(Path, "open", lambda *args, **kwargs: nullcontext(SlowFile()))
    with RunLog() as run_log:
        run_log.start_storing(tmp_path)
        run_log.append("entry")
        assert not written
        disk_ready.set()
    assert written[0] == ("entry", True)


def test_unwritable_log_only_warns(tmp_path, caplog):
    with RunLog() as run_log:
        run_log.start_storing(tmp_path / "missing")
    assert "run.log cannot be written" in caplog.text
