"""AdVitam's directories, written to their published layout."""

import pytest

from support.imported_tables import write_biopac_text
from support.studies import make_study
from takeover import workflows

pytestmark = pytest.mark.slow

COMPARED_COLUMNS = ["scenario", "tor_time_s", "tot_s", "kss", "ndrt", "kind", "lab"]


@pytest.fixture
def study_directory(tmp_path):
    return make_study(tmp_path / "study", protocol="drowsiness")


def write_experiment(directory, participant, marker_times_s, texts_by_path):
    lines = ["Markers", "", "Marker Index:\tTime(sec.):\tLabel:"]
    for number, (label, time_s) in enumerate(marker_times_s.items(), 1):
        lines.append(f"Event {number}:\t{time_s}\t{label}, 08:30:08")
    for name, text in (texts_by_path | {f"Raw/Physio/Txt/{participant}-markers.txt": "\n".join(lines)}).items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text, encoding="utf-8-sig")
    write_biopac_text(directory / f"Raw/Physio/Txt/{participant}.txt")
    return directory


def write_experiment_2(directory, task_label="1"):
    table = f"subject_id,label_st,TrigObsDeer,RepObsDeer,TrigObsFA1,RepObsFA1\nST2,{task_label},40,43.5,10,\n"
    marker_times_s = {"Training 1 Start": 0, "Training 1 End": 15, "Driving Start": 20}
    texts_by_path = {"Preprocessed/Physio and Driving/timestamps_obstacles.csv": table}
    return write_experiment(directory, "ST02", marker_times_s, texts_by_path)


def test_experiment_2_is_imported_except_for_an_unlisted_participant(study_directory, tmp_path):
    source_directory = write_experiment_2(tmp_path / "Exp2")
    (source_directory / "Raw/Physio/Txt/NST91.txt").touch()
    participants, [error] = workflows.import_advitam(study_directory, source_directory)
    assert participants == ["ST02"]
    assert "no row for NST91" in error
    events = workflows.label(study_directory)
    assert events["on_s"].isna().all()
    assert events[COMPARED_COLUMNS].fillna(0).to_numpy().tolist() == [
        ["FA1", 30, 0, 0, "task", "catch", "advitam-2"],
        ["Deer", 60, 3.5, 0, "task", "takeover", "advitam-2"],
    ]


def test_participant_without_a_task_label_is_rejected(study_directory, tmp_path):
    participants, [error] = workflows.import_advitam(study_directory, write_experiment_2(tmp_path / "Exp2", ""))
    assert participants == []
    assert "label_st is empty" in error


def test_experiment_4_is_imported(study_directory, tmp_path):
    table = "participant_code,order_scenario,KSS_B_1,KSS_B_2\n01_AC16,2,3,8\n"
    texts_by_path = {
        "Preprocessed/Questionnaire/Exp4_Database.csv": table,
        "Raw/Driving/01_AC16_City.txt": "Time, Position X,Events\n5,0,\n25,1,TOR\n27,2,RT : 1.5\n",
        "Raw/Driving/01_AC16_Country.txt": "Time, Position X,Events\n2,0,\n27,1,TOR\n29,2,RT : 2.25\n",
    }
    marker_times_s = {"Baseline Start": 0, "Baseline End": 10, "Block1 Start": 10, "Block2 Start": 60}
    source_directory = write_experiment(tmp_path / "Exp4", "01_AC16", marker_times_s, texts_by_path)
    assert workflows.import_advitam(study_directory, source_directory) == (["01_AC16"], [])
    events = workflows.label(study_directory)
    assert events["on_s"].isna().all()
    assert events[COMPARED_COLUMNS].to_numpy().tolist() == [
        ["city", 30, 1.5, 3, "none", "takeover", "advitam-4"],
        ["country", 85, 2.25, 8, "none", "takeover", "advitam-4"],
    ]
