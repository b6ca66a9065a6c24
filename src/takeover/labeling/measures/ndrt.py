"""Measures the non-driving-related task (NDRT) before the TOR."""

import math
from typing import Any

from takeover.experiment.tasks.cognitive import score_task
from takeover.labeling.attempts import Attempt
from takeover.labeling.corrections import NdrtSpan
from takeover.labeling.imported import is_advitam, is_imported, read_source_ndrt_s
from takeover.labeling.measures.response import measure_response


def measure_ndrt(attempt: Attempt) -> dict[str, Any]:
    """Return `ndrt`, the task at the TOR, and `ndrt_s`, the time since its start. Both follow a correction."""
    episode = attempt.episode
    if span := attempt.corrections.ndrt_span:
        if span.from_s <= 0 <= span.to_s:
            return {"ndrt": span.ndrt, "ndrt_s": -span.from_s}
        return {"ndrt": "none", "ndrt_s": math.nan}
    if is_imported(attempt.run) and not is_advitam(attempt.run):  # The marker's time may be the importer's default.
        return {"ndrt": episode.ndrt, "ndrt_s": read_source_ndrt_s(attempt.run, episode.trial)}
    return {"ndrt": episode.ndrt, "ndrt_s": episode.tor_s - episode.ndrt_start_s}


def get_ndrt_span(attempt: Attempt) -> NdrtSpan:
    """Return the corrected span, or else the one from the instruction to the takeover or the end of `on`."""
    if span := attempt.corrections.ndrt_span:
        return span
    ndrt = attempt.compute_once(measure_ndrt)
    response = attempt.compute_once(measure_response)
    from_s = -ndrt["ndrt_s"] if math.isfinite(ndrt["ndrt_s"]) else 0.0
    to_s = next(filter(math.isfinite, [response.get("tot_s", math.nan), response["on_s"]]), 0.0)
    return NdrtSpan(ndrt["ndrt"], from_s, to_s)


def score_cognitive_task(attempt: Attempt) -> dict[str, float]:
    """Return task_items, task_accuracy and task_response_s up to the TOR. They are NaN without a cognitive task."""
    episode = attempt.episode
    markers = [marker for marker in attempt.recording.markers if marker.time_s >= episode.start.time_s]
    return score_task(markers, episode.tor_s)._asdict()
