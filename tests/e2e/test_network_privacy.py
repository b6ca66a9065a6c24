"""With defaults, another computer can read nothing of a participant, and none of its streams is recorded."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from support.studies import extract_stored_study
from support.synthetic import write_pulse_file
from takeover import workflows

NEW_NAMESPACES = ["unshare", "--user", "--map-root-user", "--net", "--uts"]


@pytest.mark.real_time
def test_default_session_with_monitor_is_isolated_from_a_neighbouring_computer(tmp_path):
    probe = [*NEW_NAMESPACES, "--time", "ip", "link", "add", "rig0", "type", "veth"]
    if not shutil.which("unshare") or subprocess.run(probe, capture_output=True).returncode:
        pytest.skip("cannot create network namespaces with a veth link")
    study_directory = extract_stored_study(tmp_path, "study")
    shutil.copytree(tmp_path / "must", study_directory / "models/must", dirs_exist_ok=True)
    settings = study_directory / "study.yaml"
    streams = "streams: [{name: Watch, required: false}, {name: Clone, required: false}]"
    settings.write_text(settings.read_text().replace("streams: []", streams).replace("video: true", "video: false"))

    command = [*NEW_NAMESPACES, sys.executable, "-m", "support.two_rigs", "rig", study_directory]
    environment = {name: value for name, value in os.environ.items() if name != "LSLAPICFG"}
    output = subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True, timeout=300).stdout
    default, control = json.loads(output).values()
    assert (default["streams"], default["ports"]) == ([], [])
    assert default["listening_port_count"] > 0  # the console, on loopback
    assert "takeover.predictions" in default["recorded"]
    assert not {"Watch", "Clone"} & set(default["recorded"])
    assert control["streams"] == ["takeover.markers"]
    assert control["ports"]
    assert control["errors"]["Watch"][-1] is None
    assert None not in control["errors"]["Clone"]
    assert any("has this computer's host name but another clock" in error for error in control["errors"]["Clone"])


def test_replay_of_participant_data_uses_lsl_only_on_request(tmp_path, monkeypatch):
    calls = []
    monkeypatch.setattr("takeover.recording.replay.play_streams", lambda _, over_lsl, **options: calls.append(over_lsl))
    run_directory = extract_stored_study(tmp_path, "study") / "raw/V01/run-001"
    workflows.replay(shutil.copy(run_directory / "recording.xdf", tmp_path), name="takeover.ppg")
    workflows.replay(write_pulse_file(run_directory / "source-2-wrist.csv"), rate_hz=100)
    workflows.replay(run_directory / "recording.xdf", lsl=True)
    workflows.replay(write_pulse_file(tmp_path / "device.csv"), rate_hz=100)
    assert calls == [False, False, True, True]
