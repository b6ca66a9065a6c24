"""Records counters from six LSL streams for a long time, and counts the lost and repeated samples. Needs Linux."""

import argparse
import tempfile
import uuid
from pathlib import Path

from support.lsl import confine_lsl
from support.soak import run_soak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=90)
    duration_s = 60 * parser.parse_args().minutes
    with tempfile.TemporaryDirectory() as directory:
        confine_lsl(Path(directory), f"takeover-soak-{uuid.uuid4().hex}")
        result = run_soak(Path(directory, "soak.xdf"), duration_s)
    for name, value in result._asdict().items():
        print(f"{name}: {value:.10g}")


if __name__ == "__main__":
    main()
