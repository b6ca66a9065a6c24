"""Personalization in the monitor and offline, over a visit that is interrupted and resumed."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

from support.monitor_feed import feed_monitor
from support.studies import extract_stored_study, find_markers, load_recording, make_study
from takeover import models
from takeover.experiment.session.interfaces import SessionStoppedError
from takeover.experiment.session.loop import Session
from takeover.experiment.virtual.cohort import simulate_participant
from takeover.experiment.virtual.participant_model import ParticipantModel
from takeover.models.inference.monitor import Monitor
from takeover.recording.markers import TrialStartMarker
from takeover.workflows.context import open_study

pytest.importorskip("onnxruntime")


def simulate_resumed_visit(config):
    """Trial 1 is in the first run, and trials 2 and 3 in the second."""
    write_marker = Session.write_marker

    def stop_at_second_trial(session, marker):
        if isinstance(marker, TrialStartMarker) and marker.trial == 2:
            raise SessionStoppedError("stopped")
        write_marker(session, marker)

    with pytest.MonkeyPatch.context() as monkeypatch, pytest.raises(SessionStoppedError):
        monkeypatch.setattr(Session, "write_marker", stop_at_second_trial)
        simulate_participant(config, "V01", 0, ParticipantModel((1, 1), True))
    simulate_participant(config, "V01", 0, ParticipantModel((1, 1), True))


def test_offsets_come_from_earlier_takeovers_live_and_offline(tmp_path):
    scenarios = ["03_jaywalker", "04_bus_stop", "09_trash_bin"]
    directory = make_study(tmp_path / "study", only_scenarios=scenarios, scenarios={"first_tor_s": 18})
    shutil.copytree(extract_stored_study(tmp_path, "stored").parent / "must", directory / "models/must")
    context = open_study(directory)
    simulate_resumed_visit(context.session_config)
    model = models.load(directory / "models/must")

    errors_s = []
    for run in (1, 2):
        recording = load_recording(directory, "V01", run)
        run_directory = directory / f"raw/V01/run-{run:03d}"
        tor_times_s = sorted({marker.time_s for marker in find_markers(recording, "cue")})
        plain = model.predict_run(run_directory, tor_times_s, personalise=False)
        adapted = model.predict_run(run_directory, tor_times_s)
        for tor_s, takeover in zip(tor_times_s, find_markers(recording, "takeover"), strict=True):
            offset_s = sum(errors_s) / (len(errors_s) + 3)
            assert adapted["tot_s"][tor_s] == pytest.approx(plain["tot_s"][tor_s] + offset_s, abs=1e-5)
            errors_s.append(takeover.time_s - tor_s - plain["tot_s"][tor_s])
    assert len(errors_s) == 3
    assert not np.allclose(adapted.filter(like="tot="), plain.filter(like="tot="), atol=1e-3)

    # As if it had learned from trials with a monitoring request:
    other = replace(model, metadata=model.metadata.model_copy(update={"planned_tor_onset_s": 7.0}))
    assert other.predict_run(run_directory, tor_times_s).filter(regex="^(tot|act_)").isna().all(axis=None)

    times_s = np.arange(2.0, recording.end_s, 4.0)
    rows = feed_monitor(Monitor(context.study, "must"), recording, times_s)
    np.testing.assert_allclose(rows, model.predict_run(run_directory, times_s), atol=1e-5)
