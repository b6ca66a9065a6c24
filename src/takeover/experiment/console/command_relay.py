"""Sends the console's commands to the simulation process, and waits for their results."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path

from takeover.experiment.realtime.commands import Command, CommandRequest, CommandResult
from takeover.study.event_log import append_log_entry

RESULT_TIMEOUT_S = 5.0


class CommandRelay:
    """Sends each `request_id` once, so that a page can retry a request whose response was lost."""

    def __init__(self, send_command: Callable[[Command], None], visit_log_path: Path) -> None:
        self.send_command = send_command
        self._visit_log_path = visit_log_path
        self._results: dict[str, Future[CommandResult]] = {}
        self._lock = threading.Lock()

    def submit_request(self, request: CommandRequest) -> CommandResult | None:
        """Return the result, or None if the simulation has not handled `request` within RESULT_TIMEOUT_S."""
        with self._lock:
            if request.request_id not in self._results:
                self._results[request.request_id] = Future()
                self.send_command(request)
        try:
            return self._results[request.request_id].result(RESULT_TIMEOUT_S)
        except TimeoutError:
            return None

    def resolve_request(self, result: CommandResult) -> None:
        """Store `result.log_entry`, and then release the response. This process writes it, as no tick may fsync."""
        if result.log_entry:
            try:
                append_log_entry(self._visit_log_path, **result.log_entry)
            except OSError as error:
                warning = f"It is not saved ({error.strerror}), so a resumed visit would omit it."
                result = result._replace(message=f"{result.message} {warning}")
        self._results[result.request_id].set_result(result)
