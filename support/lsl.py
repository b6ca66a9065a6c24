"""Confines LSL to the loopback interface."""

import os

FIRST_PORT = 16572
PORTS_PER_WORKER = 100
LOOPBACK_CONFIG = """
[ports]
IPv6 = disable
BasePort = {base_port}
PortRange = 96
[multicast]
ResolveScope = machine
ListenAddress = 127.0.0.1
MachineAddresses = {{127.0.0.1}}
Interfaces = {{127.0.0.1}}
[lab]
KnownPeers = {{127.0.0.1}}
SessionID = {session_id}
[log]
level = -2
"""


def confine_lsl(config_directory, session_id):
    """Configure this process and its children. Call it before LSL is first used."""
    # Without multicast, only an outlet inside the port range is found, so each test worker needs its own range.
    worker_index = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
    base_port = FIRST_PORT + PORTS_PER_WORKER * worker_index
    config_path = config_directory / "lsl_api.cfg"
    config_path.write_text(LOOPBACK_CONFIG.format(session_id=session_id, base_port=base_port))
    os.environ["LSLAPICFG"] = str(config_path)
    os.environ["TAKEOVER_STREAM_REGISTRY"] = str(config_directory / "streams")
