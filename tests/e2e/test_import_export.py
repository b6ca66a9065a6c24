"""A session that another lab recorded, from `takeover import` to the report, a model and the BIDS export."""

import numpy as np
import pandas as pd
import pytest

from support.bids import list_bids_errors
from support.processes import run_cli
from support.studies import make_study
from support.synthetic import write_pulse_file
from takeover import workflows
from takeover.models.data.builder import DatasetRequest
from takeover.models.data.state_dataset import build_load_dataset
from takeover.models.registry import get_preset
from takeover.workflows.context import open_study

pytestmark = pytest.mark.slow

STREAM_SETTINGS = {"streams": [{"name": "wrist", "role": "ppg"}]}
EVENTS_CSV = """Study B, participant 007

Scenario;NDRT;TOR s;Takeover s;Reengage s;Collision s;Valence on
cut in;phone;70;71,25;80;;3
cut in;video;150;;;155;
fog;phone;200;198;210;;7
"""


@pytest.fixture(scope="module")
def source_directory(tmp_path_factory):
    """In the pairs, the ego closes at 10 m/s on a car 50 m ahead at the first TOR, and stops at 72 s."""
    directory = tmp_path_factory.mktemp("source")
    (directory / "events.csv").write_text(EVENTS_CSV)
    ppg = pd.read_csv(write_pulse_file(directory / "wrist.csv", 220))
    ppg.assign(time_s=ppg.index / 100).to_csv(directory / "wrist.csv", index=False)
    times_s = np.arange(60, 90, 0.1)
    box = {"x": 0, "y": 0, "vx": 0, "vy": 0, "hx": 1, "hy": 0, "length": 4, "width": 2}
    pairs = {f"{name}_{suffix}": value for suffix in "ij" for name, value in box.items()}
    pairs |= {"x_i": 10 * np.minimum(times_s, 72), "vx_i": np.where(times_s < 72.05, 10.0, 0.0), "x_j": 754}
    pd.DataFrame(pairs).assign(time_s=times_s, target="hazard").to_csv(directory / "pairs.csv", index=False)
    return directory


@pytest.fixture(scope="module")
def study_directory(source_directory, tmp_path_factory):
    directory = make_study(tmp_path_factory.mktemp("study"), recording=STREAM_SETTINGS)
    options = ["--events", source_directory / "events.csv", "--pairs", source_directory / "pairs.csv"]
    result = run_cli("import", directory, "007", source_directory / "wrist.csv", *options)
    assert result.returncode == 0, result.stderr
    return directory


def test_imported_session_is_labeled(study_directory):
    first, second, third = workflows.label(study_directory).itertuples()
    assert (first.participant, first.status, first.ndrt) == ("007", "ok", "phone")
    assert (first.tot_s, first.on_s, first.valence_on) == (1.25, 10, 3)
    assert (first.min_act_s, first.hr_bpm, first.speed_at_tor_kmh) == pytest.approx((3, 60, 36), abs=0.01)
    assert (second.status, second.tot_censored_s, second.collision) == ("no_takeover", 5, True)
    assert third.status == "premature"


def test_imported_session_is_reported(study_directory):
    assert "simulator: imported" in workflows.report(study_directory).read_text(encoding="utf-8")


def test_imported_session_is_exported_as_valid_bids(study_directory, tmp_path):
    assert list_bids_errors(workflows.export(study_directory, tmp_path / "bids")) == []


def test_model_trains_on_imported_sessions(source_directory, tmp_path, no_onnx):
    directory = make_study(tmp_path, recording=STREAM_SETTINGS)
    for participant in ("a", "b", "c"):
        workflows.import_session(
            directory, participant, source_directory / "events.csv", [source_directory / "wrist.csv"]
        )
    assert "tot_s" in set(workflows.train(directory)["task"])
    context = open_study(directory)
    hyperparameters = get_preset("cogformer", "short").model_copy(update={"window_s": 5})
    dataset = build_load_dataset(DatasetRequest(context.study, context.load_cohort(), context.models, hyperparameters))
    earliest_offsets_s = dataset.index.groupby("trial")["offset_s"].min()
    assert earliest_offsets_s[1] == -45  # Of an assumed 60 s, the first 10 s are omitted, and a window is 5 s long.
