"""Runs the default study's main drive in real time on the fake CARLA server, at a real camera's cost. Use Xvfb."""

import argparse
import tempfile
import uuid
from pathlib import Path

import numpy as np

from support.fake_carla import start_fake_carla
from support.lsl import confine_lsl
from support.studies import load_recording, make_study
from takeover import workflows

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("map_path", type=Path, help="Town04.xodr")
    map_path = parser.parse_args().map_path.resolve()
    with (
        start_fake_carla("--maps", map_path, "--render-cost") as server,
        tempfile.TemporaryDirectory() as temporary_directory,
    ):
        confine_lsl(Path(temporary_directory), f"takeover-carla-{uuid.uuid4().hex}")
        simulation = server.get_settings(map_path.stem, timeout_s=3)
        study_directory = make_study(
            Path(temporary_directory, "study"), simulation=simulation, experiment={"protocol": [{"step": "drive"}]}
        )
        workflows.run(study_directory, "T01", virtual=True)
        events = workflows.label(study_directory)
        timing = load_recording(study_directory, "T01").streams["takeover.timing"]
    print(events[["scenario", "status", "excluded", "timing_disturbed", "real_time_ratio", "cue_delay_s"]].to_string())
    print(f"{np.ptp(timing['simulated_s']):.1f} s simulated in {np.ptp(timing.times_s):.1f} s")
    for channel in ("work_s", "server_s"):
        print(channel, "median, 99th percentile and maximum:", np.percentile(timing[channel], [50, 99, 100]).round(4))
