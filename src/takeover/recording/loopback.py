"""Streams between programs of one user on one computer.

liblsl binds every outlet to all network interfaces and serves any client, whatever its configuration. These streams
use a Unix socket or a named pipe instead, with a key that only the user can read.
"""

import hashlib
import json
import logging
import os
import secrets
import socket
import threading
import time
import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from multiprocessing import AuthenticationError
from multiprocessing.connection import Client, Connection, Listener
from pathlib import Path
from typing import Any

import numpy as np
from platformdirs import user_cache_path

from takeover.common.atomic_files import write_atomically
from takeover.common.errors import TakeoverError
from takeover.common.message_pipe import MessagePipe
from takeover.recording.streams import StreamSpec
from takeover.recording.xdf_format import NUMBER_TYPES

CONNECTION_ERRORS = (OSError, EOFError, AuthenticationError)
MAX_PENDING_CONNECTIONS = 16
CLOSE_TIMEOUT_S = 1.0
ACCEPT_RETRY_INTERVAL_S = 0.3

logger = logging.getLogger(__name__)


class LoopbackOutlet:
    """Sends each subscriber the spec, then a (timestamps, values) pair per chunk. A slow subscriber never blocks it."""

    def __init__(self, spec: StreamSpec) -> None:
        self._spec = replace(spec, roles=(), source_xml="<loopback/>")
        key = secrets.token_bytes()
        self._listener = Listener(backlog=MAX_PENDING_CONNECTIONS, authkey=key)
        self._subscribers: list[MessagePipe] = []
        self._is_closed = False
        threading.Thread(target=self._accept_subscribers, name=f"outlet {spec.name}", daemon=True).start()
        self._registration = _get_registry_directory() / f"{_hash_name(spec.name)}.{uuid.uuid4().hex}.json"
        with write_atomically(self._registration) as path:
            path.write_text(json.dumps({"address": self._listener.address, "key": key.hex()}), encoding="utf-8")

    def push_chunk(self, values: Sequence[Sequence[Any]], timestamps_s: Sequence[float]) -> None:
        chunk = np.array(timestamps_s, float), np.array(values, NUMBER_TYPES.get(self._spec.format, object))
        for subscriber in list(self._subscribers):
            if subscriber.closed:
                self._subscribers.remove(subscriber)
                subscriber.close(0.0)
            else:
                subscriber.send(chunk)

    def close(self) -> None:
        self._registration.unlink(missing_ok=True)
        self._is_closed = True
        with suppress(*CONNECTION_ERRORS):
            Client(self._listener.address).close()  # Unblocks accept().
        self._listener.close()
        for subscriber in list(self._subscribers):
            subscriber.close(CLOSE_TIMEOUT_S)

    def _accept_subscribers(self) -> None:
        has_logged_failure = False
        while not self._is_closed:
            try:
                subscriber = MessagePipe(self._listener.accept())
            except EOFError, ConnectionError, AuthenticationError:
                continue  # The client disconnected during the handshake, or has a wrong key.
            except Exception:
                if not (self._is_closed or has_logged_failure):
                    logger.exception("The outlet of %r cannot accept a subscriber. Retrying.", self._spec.name)
                    has_logged_failure = True
                time.sleep(ACCEPT_RETRY_INTERVAL_S)
                continue
            subscriber.send(self._spec)
            self._subscribers.append(subscriber)
            if self._is_closed:  # `close` ran during the handshake, and has missed this subscriber.
                subscriber.close(CLOSE_TIMEOUT_S)


def list_registrations(name: str) -> list[Path]:
    """Return the file with the address and key of each LoopbackOutlet called `name`, including stale ones."""
    return list(_get_registry_directory().glob(f"{_hash_name(name)}.*.json"))


def connect_to_outlet(name: str) -> Connection | None:
    """Return a connection to the LoopbackOutlet called `name`, or None if there is none."""
    connections = []
    for path in list_registrations(name):
        try:
            registration = json.loads(path.read_bytes())
            connections.append(Client(registration["address"], authkey=bytes.fromhex(registration["key"])))
        except FileNotFoundError, ConnectionRefusedError, ValueError, KeyError, TypeError:
            path.unlink(missing_ok=True)  # Its process was killed, or the file is damaged.
        except CONNECTION_ERRORS:
            continue
    if len(connections) > 1:
        for connection in connections:
            connection.close()
        raise TakeoverError(f"{len(connections)} programs on this computer send {name!r}. Close all but one.")
    return connections[0] if connections else None


def _get_registry_directory() -> Path:
    directory = Path(
        os.environ.get("TAKEOVER_STREAM_REGISTRY") or user_cache_path("takeover-lab", appauthor=False) / "streams"
    )
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    return directory


def _hash_name(name: str) -> str:
    """Hash `name` with the host name, because computers can share a home directory."""
    return hashlib.sha256(f"{socket.gethostname()}/{name}".encode()).hexdigest()[:16]
