import multiprocessing

from support.processes import wait_until
from takeover.common.message_pipe import MessagePipe
from takeover.experiment.realtime.child_process import run_child_process
from takeover.experiment.realtime.messages import LogEntry, ProcessFailed
from takeover.study.plugins import PluginSet


def test_uncaught_exception_is_logged_before_failure_is_reported():
    """The process's main function is `len`, which raises TypeError for a MessagePipe."""
    connection, child_connection = multiprocessing.Pipe()
    process = multiprocessing.get_context("spawn").Process(
        target=run_child_process, name="render", args=(PluginSet(), len, [child_connection])
    )
    process.start()
    child_connection.close()
    pipe = MessagePipe(connection)
    messages = []
    wait_until(lambda: messages.extend(pipe.receive_pending()) or pipe.closed)
    process.join()
    *_, entry, failure = messages
    assert isinstance(entry, LogEntry)
    assert " render ERROR Uncaught exception." in entry.text
    assert "TypeError" in entry.text
    assert isinstance(failure, ProcessFailed)
    assert pipe.closed_cleanly
