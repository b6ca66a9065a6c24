"""A lab's own measure. Copy this file into the study, and add `plugins: [minimum_speed.py]` to study.yaml."""

import numpy as np

from takeover.labeling import Attempt, Measure, Reporting

KMH_PER_MPS = 3.6


def compute_minimum_speed_kmh(attempt: Attempt) -> float | None:
    """Return the ego's lowest speed from the takeover to the end of `on`, or None without a takeover."""
    episode = attempt.episode
    if episode.status != "ok":
        return None
    ego = attempt.recording.ego.select_interval(episode.takeover_s, episode.on_end_s)
    speeds_mps = np.hypot(ego["vx_mps"], ego["vy_mps"])
    return KMH_PER_MPS * speeds_mps.min() if len(speeds_mps) else None


MINIMUM_SPEED = Measure(
    name="min_speed_kmh",
    dtype=float,
    description="The car's lowest speed from the takeover to the end of `on`",
    compute=compute_minimum_speed_kmh,
    reporting=Reporting(title="Minimum speed", unit="km/h", decimals=1, test_section="performance"),
)
