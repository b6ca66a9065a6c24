"""A study stored in format version 1 opens completely, models included. Never regenerate format-1.tar.xz."""

import numpy as np
import pandas as pd
import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient

from support.studies import extract_stored_study
from takeover import models, workflows
from takeover.review.experimenter_routes import add_experimenter_routes
from takeover.study.directory import Study

pytestmark = pytest.mark.slow

# Each value of events.csv that differs from the one stored beside the study. V05 is its only real-time run.
CHANGED_VALUES = {
    # Interpolated between the frames:
    "time_exposed_s": {"V01": 1.789696, "V04": 1.785038, "V05": 1.505704},
    "time_integrated_s2": {"V01": 1.033001, "V04": 0.953295, "V05": 0.416894},
    # Differentiated on simulated time:
    "peak_braking_mps2": {"V05": 3.715532},
    "peak_lateral_mps2": {"V05": 5.10823},
    "peak_accel_mps2": {"V05": 5.528834},
    "peak_jerk_mps3": {"V05": 16.931726},
    # Without the automation's driving:
    "sd_offset_m": {"V01": 1.326207, "V02": 1.465524, "V03": 1.311045, "V04": 1.398275, "V05": 1.295872},
    "steering_reversals": {"V02": 10, "V05": 8},
    "stabilise_s": {"V02": np.nan},
    # Over the 22 to 28 s since the task began:
    "hr_bpm": {"V01": 73.509469, "V02": 67.828793, "V03": 85.085659, "V04": 79.308311, "V05": 62.552081},
    "pulse_quality": {"V01": 0.999628, "V02": 0.96879, "V03": 0.977216, "V04": 0.998757, "V05": 0.982117},
    "rmssd_ms": dict.fromkeys(("V02", "V04", "V05"), np.nan),
    "sdnn_ms": dict.fromkeys(("V02", "V04", "V05"), np.nan),
    # Measured in virtual time too:
    "real_time_ratio": dict.fromkeys(("V01", "V02", "V03", "V04"), 1.0),
}


@pytest.fixture
def study_directory(tmp_path):
    """The stored study, moved to a directory with spaces and Korean in its name."""
    return extract_stored_study(tmp_path, "옮긴 연구 (2027)")


def test_only_the_listed_labels_differ_from_the_stored_ones(study_directory):
    workflows.label(study_directory)
    expected = pd.read_csv(study_directory.parent / "expected" / "events.csv", index_col="participant")
    events = pd.read_csv(study_directory / "derived" / "events.csv", index_col="participant")
    for name, values in CHANGED_VALUES.items():
        participants = list(values)
        assert not np.isclose(expected.loc[participants, name], list(values.values()), atol=1e-5, equal_nan=True).any()
        expected[name] = pd.Series(expected[name].to_dict() | values)
    pd.testing.assert_frame_equal(events[list(expected)], expected, atol=1e-5)


def test_answers_equal_the_stored_ones(study_directory):
    workflows.label(study_directory)
    expected = pd.read_csv(study_directory.parent / "expected" / "answers.csv")
    pd.testing.assert_frame_equal(
        pd.read_csv(study_directory / "derived" / "answers.csv")[list(expected)], expected, atol=1e-5
    )


def test_models_give_the_stored_predictions(study_directory):
    for model_directory in (study_directory.parent / "must", study_directory / "models" / "cogformer"):
        expected = pd.read_csv(study_directory.parent / "expected" / f"{model_directory.name}.csv", index_col=0)
        predictions = models.load(model_directory).predict_run(
            study_directory / "raw/V01/run-001", expected.index.tolist()
        )
        pd.testing.assert_frame_equal(predictions, expected, atol=1e-4, check_dtype=False)


def test_review_serves_a_stored_video(study_directory):
    app = FastAPI()
    add_experimenter_routes(app, Study(study_directory))
    path = "/trial/api/participants/V05/runs/run-001/trials/1/attempts/1/videos/view"
    assert TestClient(app).get(path).headers["content-type"] == "video/mp4"


def test_report_includes_the_stored_results(study_directory):
    html = workflows.report(study_directory).read_text(encoding="utf-8")
    assert "To store a correction" in html
    assert "must_performance" in html
    assert "cogformer_performance" in html


def test_study_continues_without_a_reported_change_of_settings(study_directory):
    assert workflows.simulate(study_directory, 1) == ["V06"]
    assert "Settings that changed" not in workflows.report(study_directory).read_text(encoding="utf-8")
