"""The signals that shut a command down cleanly: Ctrl-C, `kill`, a closed terminal, and Ctrl-Break on Windows."""

import signal

STOP_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK") if hasattr(signal, name)]


def interrupt_on_stop_signals() -> None:
    """Make each of STOP_SIGNALS raise KeyboardInterrupt, except SIGHUP if it is ignored, as it is under nohup.

    An ignored SIGINT is overridden, because a shell script starts its background jobs that way.
    """
    for stop_signal in STOP_SIGNALS:
        if stop_signal.name == "SIGHUP" and signal.getsignal(stop_signal) == signal.SIG_IGN:
            continue
        signal.signal(stop_signal, signal.default_int_handler)
