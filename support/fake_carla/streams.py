"""CARLA's streaming protocol: tokens, framing, and the packed state of the world."""

import contextlib
import socket
import struct
import threading
import time

# Sensor types.
COLLISION_TYPE = 0
CAMERA_TYPE = 13
EPISODE_TYPE_BY_RELEASE = {"0.9.15": 16, "0.9.16": 17}

EPISODE_STREAM_ID = 1
HEADER_BYTES = 48
LIGHT_DURATIONS_S = (10, 3, 2)  # green, yellow and red


class StreamServer:
    def __init__(self):
        self.connect_delay_s = 0.05  # A client that ticks before its stream is connected then fails every time.
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._connections = {}  # by stream id
        self._lock = threading.Lock()
        threading.Thread(target=self._accept_connections, daemon=True).start()

    def encode_token(self, stream_id):
        _, port = self._listener.getsockname()
        return struct.pack("<IHBB16s", stream_id, port, 1, 1, socket.inet_aton("127.0.0.1"))

    def has_subscribers(self, stream_id):
        return bool(self._connections.get(stream_id))

    def publish(self, stream_id, sensor_type, frame, time_s, *parts):
        size = HEADER_BYTES + sum(map(len, parts))
        header = struct.pack("<IQQd6f", size, sensor_type, frame, time_s, *[0.0] * 6)
        for connection in list(self._connections.get(stream_id, ())):
            try:
                for part in (header + parts[0], *parts[1:]):
                    connection.sendall(part)
            except OSError:
                with self._lock:
                    self._connections[stream_id].remove(connection)

    def _accept_connections(self):
        while True:
            connection, _ = self._listener.accept()
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            with contextlib.suppress(OSError, struct.error):
                (stream_id,) = struct.unpack("<I", connection.recv(4, socket.MSG_WAITALL))
                time.sleep(self.connect_delay_s)
                with self._lock:
                    self._connections.setdefault(stream_id, []).append(connection)


def encode_episode_state(episode_id, dt_s, actors):
    return struct.pack("<Qdf3iI", episode_id, 0.0, dt_s, 0, 0, 0, 0) + b"".join(map(_encode_actor_state, actors))


def _encode_actor_state(actor):
    type_data = b""
    if actor.signal_id:
        type_data = struct.pack("<32s4fIBB", actor.signal_id.encode(), *LIGHT_DURATIONS_S, 0, 0, 0, actor.light_state)
    elif actor.is_vehicle:
        type_data = struct.pack("<3f3?i", *actor.control)
    motion = (*actor.velocity, 0.0, 0.0, actor.yaw_rate_degps, *actor.acceleration)
    return struct.pack("<IB15f54s", actor.id, 1, *actor.location, *actor.rotation, *motion, type_data)
