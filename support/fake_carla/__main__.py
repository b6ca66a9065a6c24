"""Runs the fake CARLA server on loopback, and prints its port."""

import argparse
import selectors
import socket
import time
from pathlib import Path

import msgpack

from support.fake_carla.protocol import RELEASES, RpcError
from support.fake_carla.server import ASYNCHRONOUS_TICK_S, Server

RECEIVE_BYTES = 1 << 20


def call_procedure(server, method, arguments):
    """Return the result in CARLA's encoding: a variant of error (0) and value (1), or an empty optional."""
    server.call_counts[method] += 1
    try:
        value = getattr(server, method)(*arguments)
    except RpcError as error:
        return [[0, [str(error)]]]
    if method == "apply_batch":
        return value
    return [[False]] if value is None else [[1, value]]


def handle_requests(server, connection, unpacker):
    data = connection.recv(RECEIVE_BYTES)
    if not data:
        raise ConnectionError("the client closed the connection")
    unpacker.feed(data)
    for _, request_id, method, (_, *arguments) in unpacker:
        connection.sendall(msgpack.packb([1, request_id, None, call_procedure(server, method, arguments)]))
        server.finish_frame()


def serve_forever(server):
    selector = selectors.DefaultSelector()
    listener = socket.create_server(("127.0.0.1", 0))
    selector.register(listener, selectors.EVENT_READ)
    print(listener.getsockname()[1], flush=True)
    last_tick_s = 0.0
    while True:
        for key, _ in selector.select(ASYNCHRONOUS_TICK_S / 2):
            if key.fileobj is listener:
                connection, _ = listener.accept()
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                selector.register(connection, selectors.EVENT_READ, msgpack.Unpacker())
                continue
            try:
                handle_requests(server, key.fileobj, key.data)
            except OSError:
                selector.unregister(key.fileobj)
                key.fileobj.close()
        if not server.is_synchronous and time.monotonic() - last_tick_s > ASYNCHRONOUS_TICK_S:
            last_tick_s = time.monotonic()
            server.tick_cue()
        server.finish_frame()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--maps", type=Path, nargs="*", default=[], help="OpenDRIVE files to offer as stock towns")
    parser.add_argument("--release", choices=RELEASES, default=RELEASES[-1], help="of the wire protocol")
    parser.add_argument("--version", help="what the server reports, if not its release: a commit hash, for example")
    parser.add_argument("--render-cost", action="store_true", help="each camera slows a frame as in CARLA's #3836")
    parser.add_argument("--shader-stall-s", type=float, default=0.0, help="at the first frame, and at each new model")
    parser.add_argument("--draw", action="store_true", help="render the cameras' images instead of a plain colour")
    serve_forever(Server(parser.parse_args()))
