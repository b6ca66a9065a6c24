"""A non-blocking message pipe between the processes of a real-time run."""

import logging
import queue
import threading
from collections.abc import Iterator
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

CLOSE_TIMEOUT_S = 10.0

logger = logging.getLogger(__name__)


class MessagePipe:
    """One end of a duplex pipe. Two threads do the blocking calls, so a stalled peer never blocks this process.

    A message is any picklable object except None, which marks the end.
    """

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._outbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._receiver_ended = threading.Event()
        self._closed_cleanly = False
        self._sender = threading.Thread(target=self._send_messages, name="pipe sender", daemon=True)
        self._sender.start()
        threading.Thread(target=self._receive_messages, name="pipe receiver", daemon=True).start()

    @property
    def closed(self) -> bool:
        """Whether no more messages can arrive, and all that arrived have been received."""
        return self._receiver_ended.is_set() and self._inbox.empty()

    @property
    def closed_cleanly(self) -> bool:
        """Whether the peer called `close`, as opposed to dying."""
        return self._closed_cleanly

    def send(self, message: Any) -> None:
        """Queue `message`. It is discarded if this end is closed or the peer has exited."""
        if self._sender.is_alive():
            self._outbox.put(message)

    def receive_pending(self, timeout_s: float = 0.0) -> Iterator[Any]:
        """Yield the messages that have arrived, after waiting up to `timeout_s` for the first."""
        with suppress(queue.Empty):
            yield self._inbox.get(timeout=timeout_s)
            while True:
                yield self._inbox.get_nowait()

    def close(self, timeout_s: float = CLOSE_TIMEOUT_S) -> None:
        """Deliver the queued messages and then the end mark, waiting up to `timeout_s`."""
        self._outbox.put(None)
        self._sender.join(timeout_s)

    def _send_messages(self) -> None:
        with suppress(OSError):  # The peer has exited, which `closed` reports.
            while (message := self._outbox.get()) is not None:
                try:
                    self._connection.send(message)
                except OSError:
                    raise
                except Exception:
                    logger.exception("A message of type %s cannot be pickled, and is dropped.", type(message).__name__)
            self._connection.send(None)

    def _receive_messages(self) -> None:
        try:
            while (message := self._connection.recv()) is not None:
                self._inbox.put(message)
            self._closed_cleanly = True
        except EOFError, OSError:
            pass  # The peer has died, which `closed` and `closed_cleanly` report.
        except Exception:
            logger.exception("A message cannot be unpickled. The pipe is treated as broken.")
        finally:
            self._receiver_ended.set()
