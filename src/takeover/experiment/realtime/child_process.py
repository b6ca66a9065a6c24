"""The entry point of a run's child processes, and their start-up helpers."""

import gc
import logging
import signal
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from multiprocessing import current_process
from multiprocessing.connection import Connection

import psutil
from pylsl import local_clock

from takeover.common.errors import TakeoverError
from takeover.common.message_pipe import MessagePipe
from takeover.common.run_log import capture_log
from takeover.common.stop_signals import STOP_SIGNALS
from takeover.experiment.realtime.messages import LogEntry, ProcessFailed, RunStopped
from takeover.experiment.session.interfaces import SessionStoppedError
from takeover.study.plugins import PluginSet

BACKGROUND_PRIORITY = getattr(psutil, "BELOW_NORMAL_PRIORITY_CLASS", 10)  # a Windows class, or else a nice value
POLL_TIMEOUT_S = 0.05

logger = logging.getLogger(__name__)


def run_child_process(
    _plugins: PluginSet, main: Callable[..., None], connections: Sequence[Connection], *arguments: object
) -> None:
    """Call `main` with a MessagePipe for each of `connections`, followed by `arguments`.

    The first connection leads to the window, which receives the log entries and any failure. Unpickling `_plugins`
    activates them, before any argument whose class a plugin defines.
    """
    for stop_signal in STOP_SIGNALS:
        signal.signal(stop_signal, signal.SIG_IGN)  # The window shuts the processes down in order.
    pipes = [MessagePipe(connection) for connection in connections]
    window = pipes[0]
    name = current_process().name
    try:
        with capture_log(
            name, lambda text: window.send(LogEntry(text)), local_clock, omit_exception_messages=name == "console"
        ):
            try:
                logger.info("The process has started.")
                main(*pipes, *arguments)
            except SessionStoppedError as reason:
                window.send(RunStopped(str(reason)))
    except (TakeoverError, OSError) as error:
        window.send(ProcessFailed(str(error), is_fatal=isinstance(error, OSError)))
    except Exception:
        window.send(ProcessFailed(traceback.format_exc()))
    finally:
        for pipe in reversed(pipes):
            pipe.close()
        gc.freeze()  # Otherwise the exit collects the objects of imported modules, while the window waits.


def wait_for_message[M](pipe: MessagePipe, message_class: type[M]) -> M:
    """Return the next message of `message_class`, and discard those before it."""
    while not pipe.closed:
        for message in pipe.receive_pending(POLL_TIMEOUT_S):
            if isinstance(message, message_class):
                return message
    raise SessionStoppedError("the run ended before it began")


def lower_priority() -> None:
    """Let the window and the simulation go first: a late frame matters less than a late input."""
    with suppress(psutil.AccessDenied):  # The priority is already lower.
        psutil.Process().nice(BACKGROUND_PRIORITY)


def freeze_gc() -> None:
    """Exclude the objects from start-up from garbage collection, whose pauses would delay ticks and frames."""
    gc.collect()
    gc.freeze()
