"""The generative model of a virtual participant: traits, takeover behaviour, affect and survey answers.

The effects of a trial's conditions are in `planted_effects`, and the sizes here are invented.
Traits are standard normal, so an effect per trait is an effect per SD.
"""

import math
import zlib
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np

from takeover.experiment.design.schedule import Trial
from takeover.experiment.session.control_arbiter import TakeoverMethod
from takeover.experiment.surveys.schema import Item, Survey
from takeover.experiment.tasks.cognitive import CognitiveTask
from takeover.experiment.virtual import planted_effects
from takeover.experiment.virtual.planted_effects import REFERENCE_CONDITIONS, TrialConditions
from takeover.simulation.geometry import clamp

TRAIT_NAMES = ("slowness", "drowsiness", "stress", "skill", "mood", "pulse", "variability", "boldness")

# Takeover time: log(TOT - MIN_TOT_S) is normal, which skews TOT to the right.
MIN_TOT_S = 0.35
LOG_TOT_BY_NDRT = {"phone": 0.35, "drink": 0.15}
LOG_TOT_PER_DROWSINESS = 0.15
LOG_TOT_PER_AROUSAL = -0.2
LOG_TOT_PER_SLOWNESS = 0.2
LOG_TOT_SD = 0.22
LOG_TOT_SD_WITHOUT_EFFECTS = 0.4
LOG_ESCALATION_RESPONSE_SD = 0.3

# The threshold at which a failure without an alarm is noticed, as a log ratio.
LOG_THRESHOLD_PER_SLOWNESS = 0.2
LOG_THRESHOLD_SD = 0.28

# The other fields of a Response.
NO_RESPONSE_PROBABILITY = 0.015
EARLY_TAKEOVER_PROBABILITY = 0.015
EARLY_TAKEOVER_RANGE_S = (0.5, 2.5)
METHOD_CONCENTRATIONS: dict[TakeoverMethod, int] = {"button": 4, "brake": 5, "steer": 2}  # of a Dirichlet distribution
MEAN_BRAKING_MPS2 = 4.2
BRAKING_PER_BOLDNESS_MPS2 = -0.6
BRAKING_SD_MPS2 = 0.7
BRAKING_RANGE_MPS2 = (2.5, 7.0)
MEAN_MAX_BRAKING_MPS2 = 7.3
MAX_BRAKING_PER_SKILL_MPS2 = 0.5
MAX_BRAKING_RANGE_MPS2 = (6.0, 8.5)
MIN_HAND_BACK_S = 1.0
EXTRA_HAND_BACK_GAMMA = (2, 1.2)  # shape, and scale in s
MEDIAN_LANE_CHANGE_S = 3.5
LOG_LANE_CHANGE_PER_BOLDNESS = -0.1
LOG_LANE_CHANGE_SD = 0.12
WOBBLE_M = 0.12
UNSTEADY_PROBABILITY = 0.15
LOG_UNSTEADINESS_PER_SKILL = -0.5  # scales WOBBLE_M and UNSTEADY_PROBABILITY

# Affect, in points of the 1 to 9 scale. Effects are keyed by NDRT, phase, hazard type or "collision".
VALENCE_EFFECTS = {"phone": -1.0, "drink": 0.7, "on": -1.3, "pedestrian": -0.8, "obstacle": 0.5, "collision": -2.0}
AROUSAL_EFFECTS = {
    "phone": 0.6,
    "drink": -0.5,
    "on": 1.6,
    "after": 0.5,
    "pedestrian": 0.9,
    "obstacle": -0.6,
    "collision": 1.5,
}
VALENCE_PER_MOOD = 0.7
AROUSAL_PER_STRESS = 0.4
AROUSAL_TRIAL_SD = 0.8
AROUSAL_OFFSET = -0.7
RATING_SD = 0.9
RATING_SD_WITHOUT_EFFECTS = 2.0
NINE_POINT_RANGE = (1, 9)  # of ratings and the KSS
NINE_POINT_MIDDLE = 5.0

# Sleepiness, on the Karolinska Sleepiness Scale.
INITIAL_KSS = 3.8
KSS_PER_DROWSINESS = 1.0
KSS_PER_HOUR = 2.6
LOG_KSS_RATE_SD = 0.3  # between participants
KSS_MEAN_WITHOUT_EFFECTS = 5.5
KSS_SD_WITHOUT_EFFECTS = 2.0

# The heart at rest.
MEAN_RESTING_BPM = 72
BPM_PER_PULSE = 7
MEDIAN_SINUS_ARRHYTHMIA = 0.035  # amplitude, as a fraction of the heart rate
LOG_SINUS_ARRHYTHMIA_PER_VARIABILITY = 0.35

# Survey answers.
LIKERT_RANGE = (1, 7)
LIKERT_MIDDLE = 4
LIKERT_POINTS_PER_TRAIT = 1.3
LIKERT_SD = 0.5
FATIGUE_PER_DROWSINESS = 0.7
MIN_AGE_YEARS = 20
EXTRA_AGE_GAMMA = (3, 2.5)  # shape, and scale in years
LICENCE_AGE_YEARS = 18
MEAN_DRIVING_FRACTION = 0.55  # of the years since LICENCE_AGE_YEARS
DRIVING_FRACTION_PER_SKILL = 0.2
RANDOM_ANSWER_BETA = (1.2, 4)  # The position in an item's range is beta-distributed.

# Cognitive load, from 0 to MAX_LOAD.
MAX_LOAD = 3.0
ZERO_BACK_LOAD = 0.6
LOAD_PER_N_BACK = 1.2
EASY_COUNT_DOWN_LOAD = 1.4  # in steps that are multiples of 5
HARD_COUNT_DOWN_LOAD = 2.6
ROUTE_LOAD = 2.0


class RandomStream(IntEnum):
    """A participant's independent random streams. The values are part of the seeds."""

    BACKGROUND = 0
    TRIAL = 1
    TAKEOVER_METHOD = 2
    RATING = 3
    WEARABLE = 4
    SURVEY = 5
    BIOSIGNALS = 6
    TASK_ANSWERS = 7
    SLEEPINESS_RATE = 8
    KSS = 9
    CLOCK = 10
    WHEEL_OFFSET = 11
    WIRELESS_LINK = 12
    CONDITIONS = 13
    EYES = 20
    EYE_TRACKER = 21
    EYES_AND_HANDS_TIMING = 22


class PhysiologicalState(NamedTuple):
    """The input of the signal generators."""

    load: float  # 0 to MAX_LOAD
    sleepiness: float  # on the KSS
    arousal: float  # rating points from the middle of the scale
    activity: str  # an NDRT, "steering" or "resting"


class Response(NamedTuple):
    """A driver's behaviour in one trial. The field names are stored in truth/."""

    tot_s: float | None  # from the TOR, or from the failure's onset without one; None if the driver never reacts
    means: TakeoverMethod = "brake"
    braking_mps2: float = 5.0  # the preferred deceleration
    hardest_mps2: float = 8.0  # the maximum deceleration
    swerves: bool = False  # passes an obstacle without stopping first
    hand_back_s: float = 2.0  # delay after passing the hazard and returning to the lane
    early_s: float = 0.0  # If nonzero, the driver takes over this long before the TOR is due.
    wobble_m: float = 0.0  # amplitude of the lateral oscillation in manual driving
    unsteady: bool = False  # pumps the brake and weaves after the takeover
    lane_change_s: float = 4.0  # the preferred duration of an evasive lane change at speed
    mirror_check_s: float = 0.0  # from the takeover to the earliest lane change


def get_task_load(task: CognitiveTask | None) -> float:
    """Return the cognitive load of `task`, from 0 to MAX_LOAD."""
    if task is None:
        return 0.0
    if task.kind == "n_back":
        return min(ZERO_BACK_LOAD + LOAD_PER_N_BACK * task.n, MAX_LOAD)
    if task.kind == "count_down":
        return HARD_COUNT_DOWN_LOAD if task.step % 5 else EASY_COUNT_DOWN_LOAD
    return ROUTE_LOAD


@dataclass(frozen=True)
class ParticipantModel:
    """Every result is a function of `seed` and the arguments, so a resumed visit has the same participant.

    If `effects` is false, takeover times and ratings are noise that depends on neither the trial nor the traits.
    """

    seed: tuple[int, ...]
    effects: bool = True

    def create_rng(self, *key: int) -> np.random.Generator:
        """Return a generator for `key`: a `RandomStream`, followed by any indices within it."""
        return np.random.default_rng([*self.seed, len(key), *key])

    @cached_property
    def traits(self) -> dict[str, float]:
        return dict(zip(TRAIT_NAMES, self.create_rng().normal(size=len(TRAIT_NAMES)).tolist(), strict=True))

    @property
    def resting_bpm(self) -> float:
        return MEAN_RESTING_BPM + BPM_PER_PULSE * self.traits["pulse"]

    @property
    def sinus_arrhythmia(self) -> float:
        """The amplitude of the heart rate's modulation by breathing at rest, as a fraction of the rate."""
        return MEDIAN_SINUS_ARRHYTHMIA * math.exp(LOG_SINUS_ARRHYTHMIA_PER_VARIABILITY * self.traits["variability"])

    def answer_survey(self, step: str, survey: Survey) -> dict[str, float | str]:
        """Return answers by item name. Items about the background follow the traits, and the others are random."""
        rng = self.create_rng(RandomStream.SURVEY, zlib.crc32(f"{step} {survey.title}".encode()))
        background = self._sample_background()
        return {
            name: _sample_answer(item, background.get(name), rng)
            for name, item in survey.items.items()
            if item.type != "text"
        }

    def compute_log_tot_distribution(self, trial: Trial) -> tuple[float, float]:
        """Return the mean and SD of log(TOT - MIN_TOT_S), under REFERENCE_CONDITIONS."""
        if not self.effects:
            return 0.0, LOG_TOT_SD_WITHOUT_EFFECTS
        arousal = self._sample_trial_arousal(trial)
        state_effect = LOG_TOT_PER_DROWSINESS * self.traits["drowsiness"] + LOG_TOT_PER_AROUSAL * arousal
        mean = LOG_TOT_BY_NDRT.get(trial.ndrt, 0.0) + state_effect + LOG_TOT_PER_SLOWNESS * self.traits["slowness"]
        return mean, LOG_TOT_SD

    def compute_sleepiness(self, hours_driven: float) -> float:
        """Return the latent KSS value, which grows linearly within one drive."""
        initial_kss = INITIAL_KSS + KSS_PER_DROWSINESS * self.traits["drowsiness"]
        return float(clamp(initial_kss + self._kss_per_hour * hours_driven, *NINE_POINT_RANGE))

    @cached_property
    def _kss_per_hour(self) -> float:
        return KSS_PER_HOUR * math.exp(LOG_KSS_RATE_SD * self.create_rng(RandomStream.SLEEPINESS_RATE).normal())

    def sample_kss(self, trial: Trial, sleepiness: float, bias: float, noise_sd: float) -> int:
        """Return the KSS rating after `trial`: `sleepiness` plus a lab's `bias` and noise."""
        noise = self.create_rng(RandomStream.KSS, trial.trial).normal()
        if self.effects:
            kss = sleepiness + bias + noise_sd * noise
        else:
            kss = KSS_MEAN_WITHOUT_EFFECTS + KSS_SD_WITHOUT_EFFECTS * noise
        return int(np.clip(round(kss), *NINE_POINT_RANGE))

    def compute_tot_ratios(self, trial: Trial, conditions: TrialConditions) -> dict[str, float]:
        """Return the ratios by which `conditions` multiply the TOT after an alarm, by effect."""
        if not self.effects or conditions.is_silent:
            return {}
        return planted_effects.compute_tot_ratios(conditions, has_task_effect=trial.ndrt in LOG_TOT_BY_NDRT)

    def sample_response(self, trial: Trial, conditions: TrialConditions = REFERENCE_CONDITIONS) -> Response:
        """Return the behaviour in `trial`. It is the same in every attempt."""
        response = self._sample_reference_response(trial)
        rng = self.create_rng(RandomStream.CONDITIONS, trial.trial)
        lane_change_s = MEDIAN_LANE_CHANGE_S * rng.lognormal(
            LOG_LANE_CHANGE_PER_BOLDNESS * self.traits["boldness"], LOG_LANE_CHANGE_SD
        )
        means = "steer" if conditions.is_steering_failure else response.means
        if not self.effects:
            return response._replace(means=means, lane_change_s=lane_change_s)
        tot_s = response.tot_s
        if conditions.is_silent:
            tot_s = self._sample_detection_time_s(conditions, rng)
        elif tot_s is not None:
            tot_s *= math.prod(self.compute_tot_ratios(trial, conditions).values())
        if conditions.escalation_s is not None:
            delay_s = planted_effects.MEDIAN_ESCALATION_RESPONSE_S * rng.lognormal(0, LOG_ESCALATION_RESPONSE_SD)
            tot_s = min(tot_s or math.inf, conditions.escalation_s + delay_s)
        return response._replace(
            tot_s=tot_s,
            means=means,
            braking_mps2=response.braking_mps2 * planted_effects.compute_braking_ratio(conditions),
            lane_change_s=lane_change_s * planted_effects.compute_lane_change_ratio(conditions),
            mirror_check_s=planted_effects.MIRROR_CHECK_S if conditions.vehicles_per_km else 0.0,
        )

    def _sample_detection_time_s(self, conditions: TrialConditions, rng: np.random.Generator) -> float | None:
        log_threshold_ratio = rng.normal(LOG_THRESHOLD_PER_SLOWNESS * self.traits["slowness"], LOG_THRESHOLD_SD)
        detection_s = planted_effects.compute_detection_time_s(conditions, log_threshold_ratio, rng.exponential())
        return None if rng.random() < planted_effects.get_miss_probability(conditions) else detection_s

    def _sample_reference_response(self, trial: Trial) -> Response:
        """Return the behaviour under REFERENCE_CONDITIONS."""
        rng = self.create_rng(RandomStream.TRIAL, trial.trial)
        skill = self.traits["skill"]
        boldness = self.traits["boldness"]
        unsteadiness = math.exp(LOG_UNSTEADINESS_PER_SKILL * skill)
        methods = list(METHOD_CONCENTRATIONS)
        method_rng = self.create_rng(RandomStream.TAKEOVER_METHOD)
        method_probabilities = method_rng.dirichlet(list(METHOD_CONCENTRATIONS.values()))
        mean_braking_mps2 = MEAN_BRAKING_MPS2 + BRAKING_PER_BOLDNESS_MPS2 * boldness
        max_braking_mps2 = MEAN_MAX_BRAKING_MPS2 + MAX_BRAKING_PER_SKILL_MPS2 * skill
        log_mean, log_sd = self.compute_log_tot_distribution(trial)
        _, tot_noise = rng.normal(size=2)  # The first draw of this stream is the trial's arousal.
        tot_s = MIN_TOT_S + math.exp(log_mean + log_sd * tot_noise)
        return Response(
            tot_s=None if rng.random() < NO_RESPONSE_PROBABILITY else tot_s,
            means=methods[rng.choice(len(methods), p=method_probabilities)],
            braking_mps2=float(np.clip(mean_braking_mps2 + rng.normal(0, BRAKING_SD_MPS2), *BRAKING_RANGE_MPS2)),
            hardest_mps2=float(np.clip(max_braking_mps2, *MAX_BRAKING_RANGE_MPS2)),
            swerves=bool(boldness + rng.normal() > 0),
            hand_back_s=MIN_HAND_BACK_S + rng.gamma(*EXTRA_HAND_BACK_GAMMA),
            early_s=rng.uniform(*EARLY_TAKEOVER_RANGE_S) if rng.random() < EARLY_TAKEOVER_PROBABILITY else 0.0,
            wobble_m=WOBBLE_M * unsteadiness,
            unsteady=bool(rng.random() < UNSTEADY_PROBABILITY * unsteadiness),
        )

    def compute_latent_affect(self, trial: Trial, hazard_type: str, phase: str, collision: bool) -> tuple[float, float]:
        """Return valence and arousal, in points from the middle of the 1 to 9 scale."""
        causes = [phase]
        if phase != "before":
            causes.append(hazard_type)
            if collision:
                causes.append("collision")
        valence_effect = sum(VALENCE_EFFECTS.get(cause, 0.0) for cause in (trial.ndrt, *causes))
        arousal_effect = sum(AROUSAL_EFFECTS.get(cause, 0.0) for cause in causes)
        valence = VALENCE_PER_MOOD * self.traits["mood"] + valence_effect
        arousal = self._sample_trial_arousal(trial) + AROUSAL_OFFSET + arousal_effect
        return valence, arousal

    def compute_expected_rating(
        self, trial: Trial, hazard_type: str, phase: str, collision: bool
    ) -> tuple[np.ndarray, float]:
        """Return the means of the valence and arousal ratings before rounding, shape (2,), and their SD."""
        if not self.effects:
            return np.full(2, NINE_POINT_MIDDLE), RATING_SD_WITHOUT_EFFECTS
        affect = self.compute_latent_affect(trial, hazard_type, phase, collision)
        return NINE_POINT_MIDDLE + np.array(affect), RATING_SD

    def sample_rating(
        self, trial: Trial, hazard_type: str, phase: str, collision: bool, occasion: int = 0
    ) -> tuple[int, int]:
        """Return the valence and arousal ratings. `occasion` is 0 for the review, and 1 for the in-situ rating."""
        means, sd = self.compute_expected_rating(trial, hazard_type, phase, collision)
        rng = self.create_rng(RandomStream.RATING, trial.trial, len(phase))  # The phases' names differ in length.
        noise = rng.normal(size=(2, 2))[occasion]
        valence, arousal = np.clip(np.round(means + sd * noise), *NINE_POINT_RANGE).astype(int).tolist()
        return valence, arousal

    def _sample_trial_arousal(self, trial: Trial) -> float:
        """Return the arousal before the TOR, which affects both the TOT and the ratings."""
        noise = self.create_rng(RandomStream.TRIAL, trial.trial).normal()
        mean = AROUSAL_EFFECTS.get(trial.ndrt, 0.0) + AROUSAL_PER_STRESS * self.traits["stress"]
        return float(mean + AROUSAL_TRIAL_SD * noise)

    def _sample_background(self) -> dict[str, int | str]:
        """Return the answers to the shipped pre-drive surveys, by item name."""
        rng = self.create_rng(RandomStream.BACKGROUND)
        traits = self.traits

        def sample_likert(trait: float) -> int:
            value = LIKERT_MIDDLE + LIKERT_POINTS_PER_TRAIT * trait + rng.normal(0, LIKERT_SD)
            return int(np.clip(round(value), *LIKERT_RANGE))

        age = int(MIN_AGE_YEARS + rng.gamma(*EXTRA_AGE_GAMMA))
        licensed_years = age - LICENCE_AGE_YEARS
        driving_fraction = MEAN_DRIVING_FRACTION + DRIVING_FRACTION_PER_SKILL * traits["skill"]
        return {
            "age": age,
            "gender": str(rng.choice(["female", "male"])),
            "driving_years": int(np.clip(round(licensed_years * driving_fraction), 1, licensed_years)),
            "simulator_experience": sample_likert(rng.normal()),
            "confidence": sample_likert(traits["skill"]),
            "stress": sample_likert(traits["stress"]),
            "fatigue": sample_likert(FATIGUE_PER_DROWSINESS * traits["drowsiness"]),
            "drowsiness": sample_likert(traits["drowsiness"]),
        }


def _sample_answer(item: Item, true_value: int | str | None, rng: np.random.Generator) -> float | str:
    """Return `true_value` if `item` can express it, or else a random answer."""
    if item.type == "choice":
        return (
            true_value if isinstance(true_value, str) and true_value in item.choices else str(rng.choice(item.choices))
        )
    # Drawn for every numeric item, so that the other items' answers do not depend on which have a true value.
    random_value = item.min + item.step * round(rng.beta(*RANDOM_ANSWER_BETA) * (item.max - item.min) / item.step)
    if isinstance(true_value, int) and (item.type == "number" or (item.min, item.max) == LIKERT_RANGE):
        return min(max(true_value, item.min), item.max)
    return random_value
