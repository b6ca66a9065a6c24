"""Reports which of an attempt's labels the experimenter has corrected."""

from typing import Any

from takeover.labeling.attempts import Attempt


def describe_corrections(attempt: Attempt) -> dict[str, Any]:
    """Return a flag per kind of correction, the instructed task and the reason for a corrected TOT, by name."""
    corrections = attempt.corrections
    takeover = corrections.takeover if attempt.episode.status == "ok" else None
    return {
        "exclusion_corrected": corrections.is_excluded is not None,
        "ndrt_automatic": attempt.episode.ndrt,
        "ndrt_corrected": corrections.ndrt_span is not None,
        "tot_corrected": takeover is not None,
        "tot_correction_reason": takeover.reason if takeover else None,
    }
