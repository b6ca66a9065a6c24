import numpy as np
import pandas as pd
import pytest
import yaml

from support.imported_tables import EVENTS_CSV
from support.studies import load_recording, make_study
from takeover import workflows


def test_added_role_does_not_convert_an_imported_channel_again(tmp_path):
    mapping = {"name": "wrist", "roles": {"eda": ["skin"]}, "units": {"skin": "kOhm"}}
    study_directory = make_study(tmp_path / "study", recording={"streams": [mapping]})
    times_s = np.arange(1000) / 10
    signals = pd.DataFrame({"time_s": times_s, "skin": 200 + 0.01 * np.sin(times_s), "belt": np.sin(times_s)})
    signals.to_csv(tmp_path / "wrist.csv", index=False)
    (tmp_path / "events.csv").write_text(EVENTS_CSV)
    workflows.import_session(study_directory, "P01", tmp_path / "events.csv", [tmp_path / "wrist.csv"])

    settings = yaml.safe_load((study_directory / "study.yaml").read_text(encoding="utf-8"))
    settings["recording"]["streams"][0]["roles"]["resp"] = ["belt"]
    (study_directory / "study.yaml").write_text(yaml.safe_dump(settings), encoding="utf-8")
    recording = load_recording(study_directory, "P01")
    assert recording.get_role_stream("resp").values[:, 0] == pytest.approx(signals["belt"].to_numpy())
    assert recording.get_role_stream("eda").values == pytest.approx(5, abs=0.001)  # 200 kOhm are 5 uS.
