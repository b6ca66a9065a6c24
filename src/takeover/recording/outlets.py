"""Publishes a stream: to this computer only, or over LSL to the whole network."""

import socket
from collections.abc import Iterator
from contextlib import closing, contextmanager

import pylsl

from takeover.recording.loopback import LoopbackOutlet
from takeover.recording.streams import StreamSpec

type Outlet = LoopbackOutlet | pylsl.StreamOutlet


@contextmanager
def publish_stream(spec: StreamSpec, *, over_lsl: bool) -> Iterator[Outlet]:
    if over_lsl:
        yield create_lsl_outlet(spec)
    else:
        with closing(LoopbackOutlet(spec)) as outlet:
            yield outlet


def create_lsl_outlet(spec: StreamSpec) -> pylsl.StreamOutlet:
    # A constant source id lets a recorder reconnect after the sender restarts.
    source_id = f"takeover-{socket.gethostname()}-{spec.name}"
    info = pylsl.StreamInfo(spec.name, spec.type, len(spec.channels), spec.rate_hz, spec.format, source_id)
    info.set_channel_labels(list(spec.channels))
    if spec.units:
        info.set_channel_units(list(spec.units))
    return pylsl.StreamOutlet(info)
