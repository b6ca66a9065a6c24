"""Runs the command line in subprocesses, and polls for their effects."""

import os
import re
import shlex
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

POLL_INTERVAL_S = 0.2


def list_documented_commands(page):
    """Return the arguments of each `takeover` line in a page's shell blocks."""
    blocks = re.findall(r"```sh\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)
    lines = [shlex.split(line, comments=True) for block in blocks for line in block.splitlines()]
    return [words[1:] for words in lines if words and words[0].endswith("takeover")]


def run_cli(*arguments):
    """Run `takeover` to completion, and return the CompletedProcess with its output as text."""
    return subprocess.run([sys.executable, "-m", "takeover", *map(str, arguments)], capture_output=True, text=True)


@contextmanager
def start_cli(*arguments, program=("-m", "takeover")):
    """Yield a running `takeover` process in a new process group, as in a terminal. On exit, kill that group."""
    command = [sys.executable, *program, *map(str, arguments)]
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, stdout=subprocess.PIPE, text=True, start_new_session=True
    ) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            if not process.stderr.closed:
                print(process.stderr.read(), end="", file=sys.stderr)  # pytest shows it if the test fails


def wait_until(condition, timeout_s=180):
    """Poll `condition` until it returns a true value, and return that value."""
    deadline_s = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline_s, f"{condition} was still false after {timeout_s} s"
        time.sleep(POLL_INTERVAL_S)
    return result
