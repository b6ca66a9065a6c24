"""The sentences of the methods section on a request's stages and direction, and on the automation."""

from collections import Counter
from collections.abc import Iterator, Sequence

from takeover.analysis.report.formatting import format_count, join_with_and
from takeover.experiment.config.cue import Cue
from takeover.experiment.config.lane_centring import LaneCentring
from takeover.experiment.config.thresholds import Thresholds
from takeover.experiment.hmi.cues import describe_cue
from takeover.experiment.session.fallback import MINIMAL_RISK_BRAKING_MPS2, get_transition_s
from takeover.recording.markers import MONITORING_STAGE, TOR_STAGE

DIRECTION_PHRASES = {"hazard": "towards the hazard", "free": "towards the free side"}


def list_request_clauses(cue: Cue, automation_level: int | None, thresholds: Thresholds) -> tuple[str, ...]:
    """Return what one trial adds to a single TOR, as clauses that start in lower case."""
    clauses = list(_describe_stages(cue))
    if automation := "; ".join(_describe_automation(cue, automation_level, thresholds)):
        clauses.append(automation)
    if thresholds.throttle_takes_over:
        clauses.append(f"pressing the accelerator by {thresholds.throttle:.0%} also took over")
    return tuple(dict.fromkeys(clauses))


def describe_lane_centring(settings: LaneCentring) -> str:
    """Return a clause that starts in lower case."""
    span = f"for {settings.duration_s:g} s after the takeover"
    if settings.when == "unstable":
        span = (
            f"within {settings.duration_s:g} s of the takeover, while the forecast probability of an unstable "
            f"recovery exceeded {settings.above:g} or was missing"
        )
    return (
        f"lane centring stayed on {span}; it had {settings.strength:.0%} of the steering once the driver moved the "
        "wheel, and yielded to an evasion or an override"
    )


def describe_requests(clauses_by_trial: Sequence[tuple[str, ...]]) -> list[str]:
    """Return a sentence for each distinct clause, with its number of trials unless all have it."""
    sentences = []
    for clause, count in Counter(clause for clauses in clauses_by_trial for clause in clauses).items():
        sentence = clause if count == len(clauses_by_trial) else f"in {format_count(count, 'trial')}, {clause}"
        sentences.append(f"{sentence[0].upper()}{sentence[1:]}.")
    return sentences


def _describe_stages(cue: Cue) -> Iterator[str]:
    for stage in cue.list_stages():
        presentation = join_with_and(describe_cue(stage))
        name = {MONITORING_STAGE: "monitoring request", TOR_STAGE: "TOR"}.get(stage.stage, "escalation")
        if stage.stage == MONITORING_STAGE:
            anchor = "the TOR" if cue.modalities else "a TOR would have been due, and none followed"
            yield (
                f"a monitoring request ({presentation}) was set to come {-stage.offset_s:g} s before {anchor}; "
                "takeover time counts from the monitoring request"
            )
        elif stage.stage != TOR_STAGE:
            yield f"a TOR that was unanswered for {stage.offset_s:g} s escalated to {presentation}"
        if stage.modalities and stage.side:
            yield f"the {name} pointed to the {stage.side}"
        elif stage.modalities and stage.direction:
            yield f"the {name} pointed {DIRECTION_PHRASES[stage.direction]}, if that lay to one side"


def _describe_automation(cue: Cue, automation_level: int | None, thresholds: Thresholds) -> Iterator[str]:
    if automation_level == 2:
        yield "the automation was SAE Level 2, and drivers were told to hold the wheel and watch the road"
        if thresholds.hands_off_s:
            yield f"a hands-on reminder followed {thresholds.hands_off_s:g} s without a movement of the wheel"
    elif automation_level == 3:
        yield "the automation was SAE Level 3, and drivers were told that they could look away"
    if automation_level == 3 and cue.modalities:
        yield (
            f"it braked at {MINIMAL_RISK_BRAKING_MPS2:g} m/s² once a TOR had been unanswered for "
            f"{get_transition_s(cue):g} s, and fully once a collision was imminent"
        )
    elif cue.stop_after_s is not None:
        yield f"the automation stopped the car after {cue.stop_after_s:g} s without a response"
