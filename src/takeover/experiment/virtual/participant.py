"""A complete virtual participant, who drives, wears sensors, and answers tasks, surveys and ratings."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from takeover.common.atomic_files import write_atomically
from takeover.experiment.config.session_config import SessionConfig
from takeover.experiment.design.schedule import Trial
from takeover.experiment.session.drive_state import DriveState
from takeover.experiment.surveys.answers import ANSWERS_FILE, IN_SITU_FILE, RATINGS_FILE, SCALES, format_trial_step
from takeover.experiment.virtual.biosignal_generator import LABS, BiosignalGenerator, Lab, create_biosignal_specs
from takeover.experiment.virtual.driver_interface import VirtualDriverInterface
from takeover.experiment.virtual.eyes_and_hands import EyesAndHands, list_virtual_roles
from takeover.experiment.virtual.participant_model import (
    ParticipantModel,
    PhysiologicalState,
    RandomStream,
    Response,
    get_task_load,
)
from takeover.experiment.virtual.rig import draw_wheel_offset_rad
from takeover.experiment.virtual.task_responder import TaskResponder
from takeover.experiment.virtual.trial_conditions import describe_conditions
from takeover.experiment.virtual.wearable_generator import IMU, PPG, WearableGenerator
from takeover.experiment.virtual.wireless_link import WirelessLink
from takeover.experiment.visit.visit import PlannedDrive, Visit
from takeover.recording.markers import TOR_STAGE
from takeover.recording.phases import PHASES, Phase
from takeover.recording.streams import Sink, StreamSpec
from takeover.study.json_lines import append_entries

SENSOR_UPDATE_INTERVAL_S = 0.5
RESTING_AROUSAL = -1.0


def get_virtual_lab(config: SessionConfig, design_index: int) -> Lab | None:
    """Return the lab of a virtual participant, or None if the study has no `virtual_labs`.

    Each block of design indices has every lab once, shuffled so that no lab is confounded with an order or a group.
    """
    lab_count = config.experiment.virtual_labs
    if not lab_count:
        return None
    block, position = divmod(design_index, lab_count)
    return LABS[int(np.random.default_rng([config.study.seed, block, 1]).permutation(lab_count)[position])]


def list_virtual_streams(config: SessionConfig, design_index: int) -> list[StreamSpec]:
    """Return the sensor streams that a virtual participant can generate."""
    lab = get_virtual_lab(config, design_index)
    return list(create_biosignal_specs(lab).values()) if lab else [PPG, IMU]


@dataclass
class _TrialProgress:
    phase: Phase = "before"  # the latest that was reached
    has_collision: bool = False
    sleepiness: float = 5.0  # just before the TOR


class VirtualParticipant(VirtualDriverInterface):
    """As a context manager, it stores the ground truth on entry, and the ratings and trial surveys on exit.

    Args:
        measured_roles: The roles that real devices deliver, and which are therefore not generated.
        planned_drives: Their hazards determine when a failure without an alarm can first be perceived.
        ideal_rig: The wheel rests at 0, and the sensors deliver every sample with its exact time.
        max_sensor_delay_s: How long the watch's samples may be deferred, which only virtual time allows.
    """

    def __init__(
        self,
        config: SessionConfig,
        visit: Visit,
        model: ParticipantModel,
        sink: Sink,
        measured_roles: Collection[str] = (),
        *,
        planned_drives: Sequence[PlannedDrive] = (),
        ideal_rig: bool = False,
        max_sensor_delay_s: float = 0.0,
    ) -> None:
        wheel_offset_rad = 0.0 if ideal_rig else draw_wheel_offset_rad(model)
        super().__init__(self._sample_response, config.experiment, sink, wheel_offset_rad)
        self._config = config
        self._visit = visit
        self._model = model
        timings = {
            trial.trial: placed.timing
            for drive, course in planned_drives
            for trial, placed in zip(drive.trials, course.placed, strict=True)
        }
        self._conditions = {
            trial.trial: describe_conditions(config, trial, timings.get(trial.trial)) for trial in visit.trials
        }
        self._directory = config.study.get_participant_directory(visit.participant)
        self._lab = get_virtual_lab(config, visit.design_index)
        self._task_responder = TaskResponder(model, sink)
        streams = list_virtual_streams(config, visit.design_index)
        roles = {role for spec in streams for role, _ in spec.roles} - set(measured_roles)
        self._link = None if ideal_rig else WirelessLink(sink, model.create_rng(RandomStream.WIRELESS_LINK))
        sensor_sink = self._link or sink
        self._sensors = (
            BiosignalGenerator(model, self._lab, sensor_sink, roles)
            if self._lab
            else WearableGenerator(model, sensor_sink, roles, max_sensor_delay_s)
        )
        virtual_roles = list_virtual_roles(config, measured_roles)
        self._eyes_and_hands = None
        if virtual_roles:
            self._eyes_and_hands = EyesAndHands(config, model, sink, virtual_roles, ideal_rig=ideal_rig)
        self._trial: Trial | None = None
        self._progress_by_trial: dict[Trial, _TrialProgress] = {}
        self._arousal = 0.0
        self._arousal_inputs: tuple[Trial, Phase, bool] | None = None
        self._last_sensor_update_s = 0.0

    def __enter__(self) -> Self:
        self._write_ground_truth()
        return self

    def __exit__(self, *exception_info: object) -> None:
        if isinstance(self._sensors, WearableGenerator):
            self._sensors.flush()
        if self._eyes_and_hands:
            self._write_ground_truth()
        settings = self._settings
        reached_tor = {
            trial: progress for trial, progress in self._progress_by_trial.items() if progress.phase != "before"
        }
        if settings.trial_surveys:
            self._answer_trial_surveys(reached_tor)
        has_review = any(step.tablet_page == "review" for step in settings.protocol)
        if has_review or settings.in_situ_ratings or self._lab is None:
            self._write_ratings(reached_tor, RATINGS_FILE, occasion=0)
        if settings.in_situ_ratings:
            self._write_ratings(reached_tor, IN_SITU_FILE, occasion=1)

    def handle_cue_onset(self, onset_s: float, stage: str = TOR_STAGE) -> None:
        super().handle_cue_onset(onset_s, stage)
        if self._eyes_and_hands and (trial := self._trial):
            tot_s = self._sample_response(trial).tot_s
            self._eyes_and_hands.handle_cue(
                trial, stage, onset_s, tot_s, is_silent=self._conditions[trial.trial].is_silent
            )

    def look_at(self, position: tuple[float, float] | None, time_s: float) -> None:
        """Fixate `position`, in fractions of the window, from about 0.25 s after `time_s`. None releases the eyes."""
        if self._eyes_and_hands:
            self._eyes_and_hands.eyes.look_at(position, time_s)

    def present_state(self, state: DriveState) -> None:
        self._trial = state.trial
        if self._eyes_and_hands:
            self._eyes_and_hands.update(state, self._conditions[state.trial.trial] if state.trial else None)
        self._task_responder.update(state)
        if state.now_s - self._last_sensor_update_s < SENSOR_UPDATE_INTERVAL_S:
            return
        sleepiness = self._model.compute_sleepiness(state.driven_s / 3600)
        if state.trial is not None:
            self._update_progress(state.trial, state, sleepiness)
        activity = (state.ndrt or "resting") if state.automated else "steering"
        physiological_state = PhysiologicalState(get_task_load(state.task), sleepiness, self._arousal, activity)
        self._advance_sensors(state.now_s, physiological_state)

    def rest_until(self, time_s: float) -> None:
        """Generate the sensor samples of sitting still, outside a drive."""
        if time_s - self._last_sensor_update_s >= SENSOR_UPDATE_INTERVAL_S:
            sleepiness = self._model.compute_sleepiness(0.0)
            self._advance_sensors(time_s, PhysiologicalState(0.0, sleepiness, RESTING_AROUSAL, "resting"))

    def answer_surveys(self, step_name: str, survey_names: Sequence[str], kss: int | None = None) -> None:
        """Store an answer to every item. `kss` overrides the answer to an item of that name."""
        entries = []
        for name in survey_names:
            for item, sampled_value in self._model.answer_survey(step_name, self._config.surveys[name]).items():
                value = kss if item == "kss" and kss else sampled_value
                entries.append({"step": step_name, "survey": name, "item": item, "value": value, "synthetic": True})
        append_entries(self._directory / ANSWERS_FILE, entries)

    def _write_ground_truth(self) -> None:
        model = self._model
        ground_truth = {
            "synthetic": True,
            "seed": model.seed,
            "effects": model.effects,
            "traits": model.traits,
            "trials": [
                {
                    "trial": trial.trial,
                    **self._sample_response(trial)._asdict(),
                    "conditions": self._conditions[trial.trial]._asdict(),
                    "tot_ratios": model.compute_tot_ratios(trial, self._conditions[trial.trial]),
                }
                for trial in self._visit.trials
            ],
        }
        if self._eyes_and_hands:
            self._eyes_and_hands.add_ground_truth(ground_truth)
        with write_atomically(self._config.study.truth_directory / f"{self._visit.participant}.json") as path:
            path.write_text(json.dumps(ground_truth, indent=1), encoding="utf-8")

    def _sample_response(self, trial: Trial) -> Response:
        return self._model.sample_response(trial, self._conditions[trial.trial])

    def _update_progress(self, trial: Trial, state: DriveState, sleepiness: float) -> None:
        progress = self._progress_by_trial.setdefault(trial, _TrialProgress())
        progress.has_collision |= state.notice == "collision"
        if state.hazard and state.hazard.committed:
            has_handed_back = state.automated and not state.alerting and not progress.has_collision
            progress.phase = "after" if has_handed_back else "on"
        else:
            progress.sleepiness = sleepiness
        arousal_inputs = (trial, progress.phase, progress.has_collision)
        if arousal_inputs != self._arousal_inputs:
            self._arousal_inputs = arousal_inputs
            _, self._arousal = self._model.compute_latent_affect(
                trial, self._get_hazard_type(trial), progress.phase, progress.has_collision
            )

    def _advance_sensors(self, time_s: float, state: PhysiologicalState) -> None:
        self._last_sensor_update_s = time_s
        if self._eyes_and_hands:
            self._eyes_and_hands.write_samples(time_s, state)
        self._sensors.write_samples(self._link.convert_to_device_time(time_s) if self._link else time_s, state)

    def _answer_trial_surveys(self, progress_by_trial: dict[Trial, _TrialProgress]) -> None:
        lab = self._lab or LABS[0]
        for trial, progress in progress_by_trial.items():
            kss = self._model.sample_kss(trial, progress.sleepiness, lab.kss_bias, lab.kss_noise_sd)
            self.answer_surveys(format_trial_step(f"{trial.trial}-{trial.attempt}"), self._settings.trial_surveys, kss)

    def _write_ratings(self, progress_by_trial: dict[Trial, _TrialProgress], file_name: str, occasion: int) -> None:
        """Rate each phase that a trial reached. Each `occasion` has its own rating noise."""
        entries = []
        for trial, progress in progress_by_trial.items():
            hazard_type = self._get_hazard_type(trial)
            for phase in PHASES[: PHASES.index(progress.phase) + 1]:
                values = self._model.sample_rating(trial, hazard_type, phase, progress.has_collision, occasion)
                for scale, value in zip(SCALES, values, strict=True):
                    entries.append({**trial.key, "phase": phase, "scale": scale, "value": value, "synthetic": True})
        append_entries(self._directory / file_name, entries)

    def _get_hazard_type(self, trial: Trial) -> str:
        return self._config.scenarios[trial.scenario].hazard.hazard_type
