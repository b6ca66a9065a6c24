"""Imports of amplifiers' files, each written by its own library or to its layout."""

import edfio
import numpy as np
import pandas as pd
import pytest
import wfdb

from support.imported_tables import BIOSIGNALS, SIGNAL_RATE_HZ, SIGNAL_TIMES_S, write_biopac_text
from support.paths import DATA_DIRECTORY
from support.studies import load_recording, make_study
from takeover import workflows
from takeover.common.errors import TakeoverError
from takeover.recording.readers.loader import load_streams


def write_wfdb(path):
    values = np.column_stack(list(BIOSIGNALS.values()))
    units = ["uS", "mV", "V"]
    wfdb.wrsamp(path.stem, SIGNAL_RATE_HZ, units, list(BIOSIGNALS), values, fmt=["16"] * 3, write_dir=str(path.parent))


def write_edf(path):
    edfio.Edf([edfio.EdfSignal(values, SIGNAL_RATE_HZ, label=name) for name, values in BIOSIGNALS.items()]).write(path)


WRITERS = {
    "a.txt": write_biopac_text,
    "comma.TXT": lambda path: write_biopac_text(path, decimal=","),
    "a.edf": write_edf,
    "a.hea": write_wfdb,
    "a.csv": lambda path: pd.DataFrame(BIOSIGNALS).to_csv(path, index=False),
}


@pytest.mark.parametrize("file_name", WRITERS)
def test_each_format_gives_the_same_role_streams(tmp_path, file_name):
    WRITERS[file_name](tmp_path / file_name)
    (tmp_path / "events.csv").write_text("scenario,tor_s,takeover_s,reengage_s,kss\nworks,90,91.5,95,8\n")
    study_directory = make_study(tmp_path / "study", protocol="drowsiness")
    options = {"lab": "other", "rate_hz": SIGNAL_RATE_HZ, "baseline_s": (0, 20)}
    workflows.import_session(study_directory, "P01", tmp_path / "events.csv", [tmp_path / file_name], **options)
    recording = load_recording(study_directory, "P01")
    for role, values in zip(("eda", "ecg", "resp"), BIOSIGNALS.values(), strict=True):
        np.testing.assert_allclose(recording.get_role_stream(role).values[:, 0], values, atol=1e-4)
        np.testing.assert_allclose(recording.get_role_stream(role).times_s, SIGNAL_TIMES_S, atol=1e-9)
    [event] = workflows.label(study_directory).itertuples()
    assert (event.kss, event.lab, event.since_previous_trial_s) == (8, "other", 70)
    assert event.hr_bpm == pytest.approx(75, abs=0.1)
    assert np.isnan(event.ndrt_s)


@pytest.mark.parametrize("file_name", ["a.acq", "a.edf", "a.hea"])
def test_damaged_file_is_named(tmp_path, file_name):
    (tmp_path / file_name).write_bytes(bytes(range(256)) * 8)
    with pytest.raises(TakeoverError, match=f"{file_name} .*Export it again"):
        load_streams(tmp_path / file_name)


@pytest.mark.slow
@pytest.mark.real_data
def test_labrecorder_file_is_imported_on_its_corrected_clock(tmp_path):
    study_directory = make_study(tmp_path / "study", recording={"streams": [{"name": "BioSemi", "role": "ecg"}]})
    signal_paths = [DATA_DIRECTORY / "xdf" / "clock_resets.xdf"]
    events_path = tmp_path / "events.csv"
    events_path.write_text("scenario,tor_s,takeover_s,reengage_s\na,20,22,30\n")
    with pytest.raises(TakeoverError, match="no tor_s lies within 'BioSemi', which runs from 810"):
        workflows.import_session(study_directory, "P01", events_path, signal_paths)
    events_path.write_text("scenario,tor_s,takeover_s,reengage_s\na,900,902,910\n")
    workflows.import_session(study_directory, "P01", events_path, signal_paths)
    assert workflows.label(study_directory)["tot_s"].tolist() == [2]
    assert load_recording(study_directory, "P01").get_role_stream("ecg").values.shape == (27815, 1)
    assert workflows.report(study_directory).exists()
