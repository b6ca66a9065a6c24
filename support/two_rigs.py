"""Two computers on one network, as a pair of network namespaces with liblsl's default configuration.

test_network_privacy.py starts `rig DIRECTORY` in namespaces of its own, which have no route to anywhere else.
That starts `neighbour` in a second pair, joins the two by a veth link, and prints what each could receive as JSON.
"""

import json
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from multiprocessing import Pipe
from pathlib import Path

import pylsl

RIG_ADDRESS = "192.0.2.1"
NEIGHBOUR_ADDRESS = "192.0.2.2"
RESOLVE_TIMEOUT_S = 3.0
TCP_LISTEN_STATE = "0A"


def configure_interface(name, address):
    commands = (
        "link set lo up",
        f"addr add {address}/24 dev {name}",
        f"link set {name} up",
        f"route add default dev {name}",
    )
    for command in commands:
        subprocess.run(["ip", *command.split()], check=True)


def is_port_reachable(port):
    with suppress(OSError), socket.create_connection((RIG_ADDRESS, port), 1):
        return True
    return False


def run_neighbour():
    """Send two streams, one under the rig's own host name, and report what is reachable for each line of input."""
    print("ready", flush=True)
    input()
    configure_interface("neighbour0", NEIGHBOUR_ADDRESS)
    outlets = {}
    for name, hostname in (("Watch", "neighbour"), ("Clone", "rig")):
        socket.sethostname(hostname)
        outlets[name] = pylsl.StreamOutlet(pylsl.StreamInfo(name, "PPG", 1, 20, "float32", name))

    def push_samples():
        while True:
            for outlet in outlets.values():
                outlet.push_sample([time.monotonic() % 1])
            time.sleep(0.05)

    threading.Thread(target=push_samples, daemon=True).start()
    for line in sys.stdin:
        names = {stream.name() for stream in pylsl.resolve_streams(RESOLVE_TIMEOUT_S)} - outlets.keys()
        ports = list(filter(is_port_reachable, json.loads(line)))
        print(json.dumps({"streams": sorted(names), "ports": ports}), flush=True)


def probe_from_neighbour(neighbour):
    rows = [line.split() for path in Path("/proc/net").glob("tcp*") for line in path.read_text().splitlines()[1:]]
    ports = [int(row[1].rpartition(":")[2], 16) for row in rows if row[3] == TCP_LISTEN_STATE]
    print(json.dumps(ports), file=neighbour.stdin, flush=True)
    return json.loads(neighbour.stdout.readline()) | {"listening_port_count": len(ports)}


def run_default_session(neighbour, study_directory):
    """A whole real-time run with a local monitor, stopped once the monitor has predicted from its signals."""
    import numpy as np

    from support.processes import start_cli, wait_until
    from support.studies import load_recording
    from takeover.recording.predictions import PREDICTION_STREAM_NAME

    def has_prediction():
        stream = load_recording(study_directory, "T01").streams.get(PREDICTION_STREAM_NAME)
        return stream is not None and np.isfinite(stream.values).any()

    with start_cli("monitor", study_directory), start_cli("run", study_directory, "T01", "--virtual") as session:
        wait_until(has_prediction, 120)
        result = probe_from_neighbour(neighbour)
        session.send_signal(signal.SIGINT)
        session.wait(60)
    return result | {"recorded": list(load_recording(study_directory, "T01").streams)}


def run_open_recorder(neighbour):
    """The control: a recorder that publishes its markers over LSL, and names the neighbour's host.

    Any attempt to connect may time out and be retried, so the result has every error of each stream, None included.
    """
    from support.processes import wait_until
    from takeover.common.message_pipe import MessagePipe
    from takeover.recording.recorder import Recorder
    from takeover.recording.settings import RecordingSettings
    from takeover.recording.streams import MARKERS

    streams = [{"name": "Watch", "hostname": "neighbour"}, {"name": "Clone"}]
    writer, reader = map(MessagePipe, Pipe())
    errors = {"Watch": [], "Clone": []}

    def record_errors(statuses, _):
        for status in statuses:
            errors[status.name].append(status.error)

    recorder = Recorder(
        RecordingSettings(streams=streams, offer_over_lsl=True),
        [reader],
        record_errors,
        published_streams=[MARKERS],
    )
    threading.Thread(target=recorder.run, daemon=True).start()

    def has_opened_both_streams():
        return None in errors["Watch"] and any(error is None or "clock" in error for error in errors["Clone"])

    wait_until(has_opened_both_streams, 60)
    result = probe_from_neighbour(neighbour) | {"errors": {name: values.copy() for name, values in errors.items()}}
    writer.close()
    return result


def run_rig(study_directory):
    socket.sethostname("rig")
    namespaces = ["unshare", "--net", "--uts", "--time", "--monotonic=1000"]
    command = [*namespaces, sys.executable, "-m", "support.two_rigs", "neighbour"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as neighbour:
        neighbour.stdout.readline()
        subprocess.run(f"ip link add rig0 type veth peer name neighbour0 netns {neighbour.pid}".split(), check=True)
        configure_interface("rig0", RIG_ADDRESS)
        print(file=neighbour.stdin, flush=True)
        default = run_default_session(neighbour, study_directory)
        print(json.dumps({"default": default, "control": run_open_recorder(neighbour)}))


if __name__ == "__main__":
    if sys.argv[1] == "rig":
        run_rig(Path(sys.argv[2]))
    else:
        run_neighbour()
