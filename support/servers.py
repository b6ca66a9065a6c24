"""Serves an application on loopback, in a thread of the test process."""

import threading

from support.processes import wait_until
from takeover.common.web import create_listener, create_web_server, list_origins

START_TIMEOUT_S = 30


class ThreadServer:
    """A context manager that serves `create_app()`, and can be killed and started again on the same port.

    Each start calls `create_app` again, so that no state of the application survives in memory.
    """

    def __init__(self, create_app):
        self._create_app = create_app
        self._server = None
        self._thread = None
        self.port = 0
        self.origin = None  # http://127.0.0.1:PORT

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self, create_app=None):
        """Start serving. `create_app` replaces the function that was given before."""
        self._create_app = create_app or self._create_app
        self._server = create_web_server(self._create_app())
        listener = create_listener(self.port, tablet=False)
        self.port = listener.getsockname()[1]
        self.origin = list_origins(listener)[0]
        self._thread = threading.Thread(target=self._server.run, args=([listener],), daemon=True)
        self._thread.start()
        wait_until(lambda: self._server.started, START_TIMEOUT_S)

    def kill(self):
        """Close the port, and reset each connection without finishing its response. Does nothing if not serving."""
        if self._server is None:
            return
        server = self._server

        def abort_connections():
            for listener in server.servers:
                listener.close()
            for connection in list(server.server_state.connections):
                connection.transport.abort()
            server.should_exit = server.force_exit = True

        server.servers[0].get_loop().call_soon_threadsafe(abort_connections)
        self._thread.join()
        self._server = None

    def restart(self, create_app=None):
        self.kill()
        self.start(create_app)
