"""Starts the bridge process and calls it. A failure of that process or of the server becomes a TakeoverError."""

import logging
import math
import pickle
import secrets
import subprocess
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Client
from pathlib import Path
from typing import Any, Self

from takeover.common.errors import TakeoverError

logger = logging.getLogger(__name__)

SCRIPT = Path(__file__).with_name("bridge_process.py")
ADDRESS_PREFIX = "listening at "
OUTPUT_LINE_COUNT = 5  # The error for an unexpected exit quotes this many.
SERVER_CALLS_PER_REQUEST = 3  # the maximum that one request waits for, each up to the timeout
EXIT_TIMEOUT_S = 15.0
WATCHDOG_INTERVAL_S = 0.5


class Bridge:
    """A connection to `bridge_process.ClientCalls` under the interpreter `python`.

    The process is detached from the terminal, so it restores the server even if this process is killed.
    `event_handlers` maps "image" and "collision" to functions, which are called on another thread.
    """

    def __init__(self, python: Path, server_address: str) -> None:
        self._python = python
        self._server_address = server_address
        self._timeout_s = EXIT_TIMEOUT_S
        self._deadline_s = math.inf
        self._output: deque[str] = deque(maxlen=OUTPUT_LINE_COUNT)
        self._event_error: Exception | None = None
        self.event_handlers: dict[str, Callable[..., None]] = {}

    def __enter__(self) -> Self:
        self._process = subprocess.Popen(
            [self._python, SCRIPT],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
        try:
            self._connect()
        except BaseException:
            self._process.kill()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        self._requests.close()
        self._deadline_s = time.monotonic() + EXIT_TIMEOUT_S
        self._process.wait()
        self._event_thread.join()

    def set_timeout(self, timeout_s: float) -> None:
        """Set how long the server may take over one call."""
        self.call("set_timeout", timeout_s)
        self._timeout_s = timeout_s

    def call(self, method: str, *arguments: Any) -> Any:
        """Return the result of `ClientCalls.method(*arguments)`."""
        if self._event_error:
            raise self._event_error
        try:
            self._requests.send_bytes(pickle.dumps((method, arguments)))  # faster than send()
            self._deadline_s = time.monotonic() + SERVER_CALLS_PER_REQUEST * self._timeout_s
            status, result = self._requests.recv()
            self._deadline_s = math.inf
        except EOFError, OSError:
            raise TakeoverError(
                f"The CARLA client for {self._server_address} {self._describe_exit()}\n"
                "The server itself may be fine: the next command resets it."
            ) from None
        if status == "bridge_error":
            raise RuntimeError(f"The CARLA bridge failed in {method}:\n{result}")
        if status != "ok":
            failure = "stopped answering" if status == "timeout" else f"failed in {method} ({result})"
            raise TakeoverError(f"The CARLA server at {self._server_address} {failure}. Restart it.")
        return result

    def _connect(self) -> None:
        assert self._process.stdin
        assert self._process.stdout
        key = secrets.token_hex()
        with suppress(BrokenPipeError), self._process.stdin as key_pipe:
            key_pipe.write(key)
        self._output_thread = threading.Thread(target=self._read_output, name="carla-output", daemon=True)
        address = None
        for line in self._process.stdout:  # the client library also prints there
            if line.startswith(ADDRESS_PREFIX):
                address = line.removeprefix(ADDRESS_PREFIX).strip()
                break
            self._record_output(line)
        self._output_thread.start()
        if address is None:
            raise TakeoverError(
                f"The CARLA client under {self._python} {self._describe_exit()}\n"
                "Set simulation.carla.python in study.yaml to a Python that can `import carla`."
            )
        self._requests = Client(address, authkey=key.encode())
        self._events = Client(address, authkey=key.encode())
        self._event_thread = threading.Thread(target=self._dispatch_events, name="carla-events", daemon=True)
        self._event_thread.start()
        threading.Thread(target=self._kill_at_deadline, name="carla-watchdog", daemon=True).start()

    def _read_output(self) -> None:
        assert self._process.stdout
        for line in self._process.stdout:
            self._record_output(line)

    def _record_output(self, line: str) -> None:
        self._output.append(line)
        if line.strip():
            logger.info("CARLA bridge: %s", line.rstrip())

    def _kill_at_deadline(self) -> None:
        """Kill a client that hangs. A timeout on each read would add to every tick."""
        while self._process.poll() is None:
            time.sleep(WATCHDOG_INTERVAL_S)
            if time.monotonic() > self._deadline_s and self._process.poll() is None:
                logger.error("The CARLA bridge missed its deadline, and is killed")
                self._process.kill()

    def _dispatch_events(self) -> None:
        with self._events:
            while True:
                try:
                    kind, *arguments = self._events.recv()
                except EOFError, OSError:
                    return
                try:
                    self.event_handlers[kind](*arguments)
                except Exception as error:
                    logger.exception("The handler of a CARLA %s event failed", kind)
                    self._event_error = error  # The next `call` raises it.

    def _describe_exit(self) -> str:
        exit_code = self._process.wait()
        self._output_thread.join()
        return f"ended unexpectedly, with exit code {exit_code}.\n{''.join(self._output)}".strip()
