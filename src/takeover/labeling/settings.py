"""The `labeling` section of study.yaml, and the classes of TOT, ratings and sleepiness."""

import math
from typing import TYPE_CHECKING, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from takeover.study.settings import Settings, format_suggestion

if TYPE_CHECKING:
    import pandas as pd


class TotScheme(NamedTuple):
    """The cut-offs between fast, normal and slow: in seconds, or as percentiles of the study's takeover times."""

    unit: Literal["s", "percentile"]
    cutoffs: tuple[float, float]


TOT_CLASSES = ("fast", "normal", "slow")
# The schemes of the MUST paper's Appendix B, and the cut-offs of its own data.
TOT_SCHEMES = {
    "quartiles": TotScheme("percentile", (25, 75)),
    "median": TotScheme("percentile", (50, 50)),
    "absolute": TotScheme("s", (1.0, 2.0)),
    "20_40_40": TotScheme("percentile", (20, 60)),
    "paper": TotScheme("s", (0.93, 1.93)),
}
RATING_CLASSES = ("low", "neutral", "high")
RATINGS_PER_CLASS = 3
AWAKE_KSS_LIMIT = 6  # exclusive
MIN_DROWSY_KSS = 7
MIN_GAZE_WINDOW_S = 2
DEFAULT_REVIEW_TEXTS = {
    "introduction": (
        "You will see short clips of your own drive. For each, choose the figures that best show "
        "how you felt at that moment, not how you feel now."
    ),
    "in_situ": "Think of what has just happened. Choose the figures that best show how you felt at each moment.",
    "start": "Start",
    "event": "Event",
    "before": "Just before the alert",
    "on": "From the alert on",
    "after": "After the car took over again",
    "valence": "How pleasant did you feel?",
    "valence_low": "Unpleasant",
    "valence_high": "Pleasant",
    "arousal": "How stirred up did you feel?",
    "arousal_low": "Calm",
    "arousal_high": "Excited",
    "back": "Back",
    "replay": "Play again",
    "next": "Next",
    "thanks": "That was the last one. Thank you.",
    "connecting": "Waiting for the connection",
    "no_clip": "This clip cannot be played. Please tell the experimenter.",
}


class LabelingSettings(Settings):
    tot_cutoffs_s: Literal["quartiles"] | tuple[float, float] = "quartiles"
    act_threshold_s: float = Field(default=3.0, gt=0, le=60)  # for time_exposed_s and time_integrated_s2
    reversal_deg: float = Field(default=5.0, gt=0, le=90)  # of the steering wheel
    reversal_cutoff_hz: float = Field(default=0.6, ge=0.1, le=5)  # of the reversal rate's low-pass filter
    gaze_window_s: float = Field(default=20.0, ge=MIN_GAZE_WINDOW_S, le=600)  # for glances, blinks and the pupil
    review_wording: dict[str, str] = Field(default_factory=dict)  # overrides of REVIEW_WORDING

    @model_validator(mode="after")
    def _validate_tot_cutoffs(self) -> Self:
        if self.tot_cutoffs_s != "quartiles" and not 0 < self.tot_cutoffs_s[0] < self.tot_cutoffs_s[1]:
            raise ValueError(
                "tot_cutoffs_s must be `quartiles`, or [fast below, slow above] in rising order and above 0, "
                f"got {list(self.tot_cutoffs_s)}."
            )
        return self

    @model_validator(mode="after")
    def _validate_review_keys(self) -> Self:
        for key in self.review_wording:
            if key not in DEFAULT_REVIEW_TEXTS:
                raise ValueError(f"review_wording has no {key!r}. {format_suggestion(key, list(DEFAULT_REVIEW_TEXTS))}")
        return self

    def compute_cutoffs_s(self, tot_s: np.ndarray) -> tuple[float, float]:
        """Return the configured cut-offs (fast below, slow above) for the sample of takeover times `tot_s`."""
        return compute_tot_cutoffs_s("quartiles", tot_s) if self.tot_cutoffs_s == "quartiles" else self.tot_cutoffs_s


def compute_tot_cutoffs_s(scheme_name: str, tot_s: np.ndarray) -> tuple[float, float]:
    """Return (fast below, slow above) by a scheme of TOT_SCHEMES. Percentiles are NaN without a finite `tot_s`."""
    scheme = TOT_SCHEMES[scheme_name]
    if scheme.unit == "s":
        return scheme.cutoffs
    finite_tot_s = tot_s[np.isfinite(tot_s)]
    if not len(finite_tot_s):
        return math.nan, math.nan
    low_s, high_s = np.percentile(finite_tot_s, scheme.cutoffs)
    return float(low_s), float(high_s)


def classify_tot(tot_s: np.ndarray, cutoffs_s: tuple[float, float]) -> np.ndarray:
    """Return float indices into TOT_CLASSES, NaN where `tot_s` is NaN. Equal cut-offs give only fast and slow."""
    low_s, high_s = cutoffs_s
    is_fast = tot_s <= low_s if low_s == high_s else tot_s < low_s
    indices = np.select([is_fast, tot_s > high_s], [0.0, 2.0], 1.0)
    return np.where(np.isfinite(tot_s) & np.isfinite(low_s), indices, np.nan)


def assign_tot_classes(events: pd.DataFrame, settings: LabelingSettings) -> pd.DataFrame:
    """Return `events` with the TOT classes and cut-offs. Each cohort of trials that may be pooled has its own.

    TOT counts from a monitoring request, so each `planned_tor_onset_s` is a cohort.
    """
    events = events.copy()
    takeover_events = events[(events["kind"] == "takeover").fillna(False) & ~events["excluded"]]
    for _, cohort in takeover_events.groupby(["synthetic", "simulator", "pilot", "planned_tor_onset_s"], dropna=False):
        tot_s = cohort["tot_s"].to_numpy(float)
        cutoffs_by_column = {f"tot_class_{name}": compute_tot_cutoffs_s(name, tot_s) for name in TOT_SCHEMES}
        cutoffs_by_column["tot_class"] = settings.compute_cutoffs_s(tot_s)
        events.loc[cohort.index, ["tot_fast_below_s", "tot_slow_above_s"]] = cutoffs_by_column["tot_class"]
        for column, cutoffs_s in cutoffs_by_column.items():
            indices = classify_tot(tot_s, cutoffs_s)
            events.loc[cohort.index, column] = [
                None if np.isnan(index) else TOT_CLASSES[int(index)] for index in indices
            ]
    return events


def classify_rating(rating: np.ndarray | float) -> np.ndarray:
    """Return indices into RATING_CLASSES for ratings of 1-3, 4-6 and 7-9."""
    return np.asarray((rating - 1) // RATINGS_PER_CLASS)
