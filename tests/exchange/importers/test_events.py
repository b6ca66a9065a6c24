import pytest

from support.imported_tables import EVENTS_CSV, import_tables
from takeover.common.errors import TakeoverError

HEADER = "scenario,tor_s,takeover_s,reengage_s,collision_s,ndrt_s,valence_on"


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (",150,151,160,,,", "row 2: scenario is empty"),
        ("b,,151,160,,,", "row 2: tor_s is empty"),
        ("b,75,,,85,,", r"row 2: tor_s is 75\.0 s, before the end of the row above at 80\.0 s"),
        ("b,150,1.25,160,,,", r"row 2: takeover_s is 1\.25 s, but must be at least 145\.0 s"),
        ("b,150,,,5,,", r"row 2: collision_s is 5\.0 s, but must be at least 150\.0 s"),
        ("b,150,151,160,,-1,", "row 2: ndrt_s, .* must not be negative, got -1"),
        ("b,150,,160,,,", "row 2: reengage_s is 160.0 s, but no takeover_s precedes it"),
        ("b,150,151,,,,", "row 2: reengage_s, collision_s and cleared_s are all empty"),
        ("b,150,151,160,,,10", "row 2: valence_on must be a whole number from 1 to 9, got 10"),
    ],
)
def test_invalid_row_is_rejected_before_anything_is_written(tmp_path, row, message):
    with pytest.raises(TakeoverError, match=message):
        import_tables(tmp_path, f"{HEADER}\na,70,71.25,80,,,3\n{row}\n")
    assert not (tmp_path / "study/raw").exists()


def test_missing_column_is_named(tmp_path):
    with pytest.raises(TakeoverError, match="no column named tor_s"):
        import_tables(tmp_path, EVENTS_CSV.replace("tor_s", "alarm"))
    assert not (tmp_path / "study/raw").exists()


@pytest.mark.parametrize(
    "header",
    [
        "scenario,tor_ms,takeover_ms,reengage_ms,ndrt_ms",
        "Scenario,TOR [ms],Takeover [ms],Reengage [ms],NDRT [ms]",
        "scenario,tor_s,takeover_s,reengage_s,ndrt_s\n-,ms,ms,ms,ms",
    ],
)
def test_milliseconds_are_converted(tmp_path, header):
    event = import_tables(tmp_path, f"{header}\nworks,70500,71750,80250,30000\n").iloc[0]
    assert event[["status", "tor_time_s", "tot_s", "ndrt_s", "ndrt"]].tolist() == ["ok", 70.5, 1.25, 30, "none"]


@pytest.mark.parametrize(
    ("times", "message"),
    [
        ("70500,71750,80250,", r"events\.csv, data row 1, column takeover_s: 1250 s after the TOR .* milliseconds"),
        ("70500,,,75500", "column collision_s: 5000 s after the TOR"),
        ("1.175,1.196,1.338,", "column takeover_s: at most 0.021 s after the TOR .* minutes"),
    ],
)
def test_unstated_unit_is_rejected(tmp_path, times, message):
    with pytest.raises(TakeoverError, match=message):
        import_tables(tmp_path, f"scenario,tor_s,takeover_s,reengage_s,collision_s\nworks,{times}\n")


def test_takeover_before_the_start_of_the_task_is_premature(tmp_path):
    events = import_tables(tmp_path, "scenario,tor_s,takeover_s,cleared_s,ndrt_s\nworks,70,68,80,0\n")
    assert events["status"].tolist() == ["premature"]


def test_hazard_type_can_differ_between_trials_of_one_scenario(tmp_path):
    events_csv = "scenario,tor_s,takeover_s,cleared_s,hazard_type\nworks,70,71,80,obstacle\nworks,170,171,180,none\n"
    events = import_tables(tmp_path, events_csv)
    assert events[["hazard_type", "kind"]].to_numpy().tolist() == [["obstacle", "takeover"], ["none", "catch"]]


@pytest.mark.parametrize(
    ("baseline_s", "message"), [((20, 10), "must begin before it ends"), ((0, 69), "after the first TOR or takeover")]
)
def test_invalid_baseline_is_rejected(tmp_path, baseline_s, message):
    with pytest.raises(TakeoverError, match=message):
        import_tables(tmp_path, "scenario,tor_s,takeover_s,cleared_s\nworks,70,68,80\n", baseline_s=baseline_s)
