import pytest

from support.imported_tables import import_tables, make_braking_pairs
from takeover.common.errors import TakeoverError


def test_stated_units_are_converted(tmp_path):
    pairs = make_braking_pairs()
    pairs["time_ms"] = 1000 * pairs.pop("time_s")
    pairs["vx_i (km/h)"] = 3.6 * pairs.pop("vx_i")
    assert import_tables(tmp_path, pairs=pairs)["min_act_s"].tolist() == pytest.approx([1.0])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"vx_i": lambda rows: 3.6 * rows["vx_i"]}, "vx_i and vy_i: the median speed is 50.4 m/s, but .* give 14 m/s"),
        ({"time_s": lambda rows: 1000 * rows["time_s"]}, "time_s give 0.014 m/s"),
        ({"hx_j": 0.0}, r"pairs\.csv, data row 1: .* heading"),
        ({"target": ""}, "data row 1: target is empty"),
    ],
)
def test_invalid_pairs_are_rejected(tmp_path, changes, message):
    with pytest.raises(TakeoverError, match=message):
        import_tables(tmp_path, pairs=make_braking_pairs().assign(**changes))


def test_pairs_without_rows_are_rejected(tmp_path):
    with pytest.raises(TakeoverError, match=r"pairs\.csv has no rows"):
        import_tables(tmp_path, pairs=make_braking_pairs().head(0))
