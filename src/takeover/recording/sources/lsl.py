"""Receives one stream, from a loopback outlet or over LSL."""

import socket
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from multiprocessing.connection import Connection
from xml.etree.ElementTree import ParseError

import numpy as np
import pylsl

from takeover.common.errors import TakeoverError
from takeover.recording.loopback import CONNECTION_ERRORS, connect_to_outlet, list_registrations
from takeover.recording.settings import RESERVED_STREAM_PREFIX
from takeover.recording.sources.base import CLOCK_OFFSET_INTERVAL_S, STALL_TIMEOUT_S, ClockOffset, Source
from takeover.recording.streams import StreamSpec
from takeover.recording.xdf_format import parse_stream_header

MAX_CHUNK_SAMPLE_COUNT = 1024
RESOLVE_TIMEOUT_S = 0.7  # Most outlets answer a query within half a second.
OPEN_TIMEOUT_S = 3.0
TIME_CORRECTION_TIMEOUT_S = 0.1
MAX_LOCAL_OFFSET_S = 0.5  # Programs on one computer share the LSL clock.
MAX_FIRST_SAMPLE_AGE_S = 400.0  # More than an outlet can have buffered.


class LslSource(Source):
    def _receive(self) -> None:
        connection = connect_to_outlet(self.settings.name) if self.settings.hostname is None else None
        if connection is None:
            self._receive_over_lsl()
        else:
            with connection, suppress(*CONNECTION_ERRORS):
                self._receive_over_loopback(connection)

    def _receive_over_loopback(self, connection: Connection) -> None:
        """Return when the outlet closes. Its timestamps are on this computer's clock, so the offset is 0."""
        spec = self._handle_connection(self.settings.apply_to_spec(connection.recv()))
        self._on_message(ClockOffset(spec, pylsl.local_clock(), 0.0))
        while not self._stop_event.is_set():
            if connection.poll(self._poll_interval_s):
                chunk = connection.recv()
                if chunk is None:
                    return
                self._handle_samples(spec, *chunk)

    def _receive_over_lsl(self) -> None:
        name = self.settings.name
        sender = self._resolve_sender()
        inlet = pylsl.StreamInlet(sender)
        try:
            xml = inlet.info(OPEN_TIMEOUT_S).as_xml()  # Before any pull, which would wait for it without a timeout.
            inlet.open_stream(OPEN_TIMEOUT_S)
            offset_s = inlet.time_correction(OPEN_TIMEOUT_S)
        except RuntimeError:
            raise TakeoverError(
                f"LSL stream {name!r} was found, but cannot be read. "
                "Check that no firewall blocks TCP and UDP ports 16571 to 16604."
            ) from None
        if self.settings.hostname is None and abs(offset_s) > MAX_LOCAL_OFFSET_S:
            raise TakeoverError(
                f"LSL stream {name!r} has this computer's host name but another clock, so it comes from another "
                "computer. Rename that computer, or, if it belongs to this rig, set the stream's `hostname`."
            )
        try:
            sender_spec = parse_stream_header(xml)
        except (ValueError, ParseError) as error:
            raise TakeoverError(f"LSL stream {name!r} has an invalid description: {error}. Fix its sender.") from None
        spec = self._handle_connection(replace(self.settings.apply_to_spec(sender_spec), source_xml=xml))
        with ThreadPoolExecutor(1) as resolver, suppress(pylsl.util.LostError):
            self._poll_inlet(inlet, sender, spec, offset_s, resolver)

    def _poll_inlet(
        self, inlet: pylsl.StreamInlet, sender: pylsl.StreamInfo, spec: StreamSpec, offset_s: float, resolver: Executor
    ) -> None:
        """Return when the source is stopped or `sender` is replaced.

        A silent sender is resolved again on `resolver`, so that the search does not delay its next sample.
        """
        next_search_s = pylsl.local_clock() + STALL_TIMEOUT_S
        search: Future[pylsl.StreamInfo] | None = None
        is_stopping = False
        while not is_stopping:
            is_stopping = self._stop_event.wait(self._poll_interval_s)
            with suppress(pylsl.util.TimeoutError):  # The offset is measured again after its interval.
                if self._pull_samples(inlet, spec, offset_s):
                    next_search_s = pylsl.local_clock() + STALL_TIMEOUT_S
                    search = None
                    self._error = None
                elif search is None and pylsl.local_clock() > next_search_s:
                    search = resolver.submit(self._resolve_sender)
                elif search is not None and search.done():
                    if self._is_sender_replaced(sender, search) and not inlet.samples_available():
                        return
                    next_search_s = pylsl.local_clock() + STALL_TIMEOUT_S
                    if not spec.rate_hz:  # Silence is normal in an irregular stream, so search less often.
                        next_search_s += CLOCK_OFFSET_INTERVAL_S
                    search = None
                if self.settings.own_clock:
                    continue
                if is_stopping or inlet.was_clock_reset() or pylsl.local_clock() >= self._next_offset_s:
                    offset_s = self._measure_offset_s(inlet, spec)

    def _measure_offset_s(self, inlet: pylsl.StreamInlet, spec: StreamSpec) -> float:
        self._next_offset_s = pylsl.local_clock() + CLOCK_OFFSET_INTERVAL_S
        offset_s: float = inlet.time_correction(TIME_CORRECTION_TIMEOUT_S)
        self._on_message(ClockOffset(spec, pylsl.local_clock() - offset_s, offset_s))
        return offset_s

    def _is_sender_replaced(self, sender: pylsl.StreamInfo, search: Future[pylsl.StreamInfo]) -> bool:
        """liblsl reconnects only to the same source id. Until another sender exists, a backlog may still arrive."""
        try:
            current_sender = search.result()
        except TakeoverError as error:
            self._error = str(error)
            return self.settings.hostname is None and bool(list_registrations(self.settings.name))
        self._error = None
        return bool(current_sender.uid() != sender.uid())

    def _resolve_sender(self) -> pylsl.StreamInfo:
        name = self.settings.name
        hostname = self.settings.hostname
        streams = pylsl.resolve_streams(RESOLVE_TIMEOUT_S)
        named_streams = [stream for stream in streams if stream.name() == name]
        matches = [stream for stream in named_streams if stream.hostname() == (hostname or socket.gethostname())]
        if not matches and self.spec is not None:  # The settings are correct, since they have matched a sender.
            raise TakeoverError(f"{name!r} has disconnected. Check the device, its battery and its program.")
        if not named_streams:
            names = {stream.name() for stream in streams if not stream.name().startswith(RESERVED_STREAM_PREFIX)}
            raise TakeoverError(
                f"No LSL stream is named {name!r} (found: {', '.join(sorted(names)) or 'none'}). Start the device, "
                "or correct recording.streams in study.yaml."
            )
        if not matches:
            hosts = ", ".join(sorted({stream.hostname() for stream in named_streams}))
            raise TakeoverError(
                f"No LSL stream is named {name!r} on {hostname or 'this computer'}, only on {hosts}. Start the device, "
                "or, if that computer belongs to this rig, set the stream's `hostname` in study.yaml."
            )
        if len(matches) > 1:
            raise TakeoverError(
                f"{len(matches)} LSL streams are named {name!r} on {matches[0].hostname()}. Close all but one."
            )
        return matches[0]

    def _pull_samples(self, inlet: pylsl.StreamInlet, spec: StreamSpec, offset_s: float) -> bool:
        """Pass on all available samples, and return whether there were any."""
        is_text = spec.format == "string"
        has_received = False
        while inlet.samples_available():
            values, timestamps_s = inlet.pull_chunk(0.0, MAX_CHUNK_SAMPLE_COUNT, as_numpy=not is_text)
            if not len(timestamps_s):
                break
            age_s = pylsl.local_clock() - (timestamps_s[-1] + offset_s)
            if self.settings.own_clock:
                self._estimate_offset_from_arrival(spec, timestamps_s[-1], pylsl.local_clock())
            elif abs(age_s) > MAX_FIRST_SAMPLE_AGE_S and not self._arrivals:
                raise TakeoverError(
                    f"The timestamps of LSL stream {spec.name!r} are not on the LSL clock, so it cannot be aligned. "
                    "Set its `own_clock: true`."
                )
            self._handle_samples(spec, np.array(timestamps_s), np.array(values, object if is_text else None))
            has_received = True
        return has_received
