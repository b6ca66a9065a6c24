"""Kills a real-time run's processes at random times, resumes it each time, and prints the data loss. Linux only."""

import argparse
import os
import tempfile
import uuid
from pathlib import Path

from support.crashes import run_crashes
from support.lsl import confine_lsl

MAX_DELAY_S = 45.0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    options = parser.parse_args()
    os.environ.update(SDL_VIDEODRIVER="dummy", SDL_AUDIODRIVER="dummy")
    with tempfile.TemporaryDirectory() as directory:
        confine_lsl(Path(directory), f"takeover-crashes-{uuid.uuid4().hex}")
        for result in run_crashes(Path(directory, "study"), options.kills, MAX_DELAY_S):
            print(
                f"Killed {result.target}: lost {result.streams_lost_s:.2f} s of a stream and "
                f"{result.video_lost_s:.2f} s of video. The run began at trial {result.first_trial} "
                f"(expected {result.expected_first_trial}).",
                flush=True,
            )


if __name__ == "__main__":
    main()
