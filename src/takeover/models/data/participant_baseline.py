"""Reads a participant's baseline. It uses nothing from the first trial or later, which could leak a label."""

import numpy as np

from takeover.labeling.run_recording import RunRecording
from takeover.labeling.surveys import read_pre_drive_answers
from takeover.models.data.preprocessing import (
    HRV_ROLES,
    SURVEY_ITEMS,
    ParticipantBaseline,
    compute_hrv,
    compute_rms,
    get_filtered_window,
    read_recorded_signals,
)
from takeover.recording.markers import BaselineEndMarker, TrialStartMarker
from takeover.recording.roles import SENSOR_ROLES
from takeover.signals.variability import HRV_WINDOW_S
from takeover.study.directory import Study


def read_participant_baseline(study: Study, participant: str) -> ParticipantBaseline:
    """Return the pre-drive survey answers, and the measurements of a resting baseline that precedes every trial."""
    runs = study.list_runs(participant)
    if not runs:
        return ParticipantBaseline()
    answers = read_pre_drive_answers(study, participant)
    survey = tuple(value if isinstance(value, int | float) else np.nan for value in map(answers.get, SURVEY_ITEMS))
    for run in runs:
        recording = RunRecording(run.recording_path)
        for marker in recording.markers:
            if isinstance(marker, TrialStartMarker):
                return ParticipantBaseline(survey)
            if isinstance(marker, BaselineEndMarker):
                return _measure_baseline(survey, recording, marker.time_s)
    return ParticipantBaseline(survey)


def _measure_baseline(survey: tuple[float, ...], recording: RunRecording, end_s: float) -> ParticipantBaseline:
    signals = read_recorded_signals(recording)
    scaled_roles = signals.keys() & {"eda", *(name for name, role in SENSOR_ROLES.items() if role.has_arbitrary_units)}
    return ParticipantBaseline(
        survey,
        resting_hrv={role: compute_hrv(role, signals, end_s, [HRV_WINDOW_S])[0] for role in HRV_ROLES},
        resting_rms={
            name: compute_rms(get_filtered_window(name, signals, end_s, HRV_WINDOW_S)) for name in scaled_roles
        },
    )
