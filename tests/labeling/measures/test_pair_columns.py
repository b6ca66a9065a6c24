"""Units in a table of pairs."""

import numpy as np
import pandas as pd
import pytest

from support.imported_tables import make_braking_pairs
from takeover.common.errors import TakeoverError
from takeover.labeling import act, act_file

SPEED_COLUMNS = ["vx_i", "vy_i", "vx_j", "vy_j"]


@pytest.mark.parametrize("header_rows", [0, [0, 1]])
def test_act_converts_a_units_row(tmp_path, header_rows):
    pairs = make_braking_pairs().head(2)
    units = pd.DataFrame([dict.fromkeys(pairs, "-") | dict.fromkeys(SPEED_COLUMNS, "km/h") | {"x_i": "m"}])
    source_path = tmp_path / "pairs.csv"
    output_path = tmp_path / "out.csv"
    pd.concat([units, pairs.assign(vx_i=50.4)]).to_csv(source_path, index=False)
    expected_s = pytest.approx([115.5 / 14, 114.1 / 14])
    assert act(pd.read_csv(source_path, header=header_rows))["act"].dropna().tolist() == expected_s
    act_file(source_path, output_path)
    result = pd.read_csv(output_path)
    assert result["act"].tolist() == expected_s
    assert result["vx_i [km/h]"].tolist() == [50.4, 50.4]
    assert act(result)["act"].tolist() == expected_s


@pytest.mark.parametrize(("header", "value"), [("yaw_rate_i (rad/s)", 0.5), ("yaw_rate_i_dps", np.degrees(0.5))])
def test_act_reads_an_optional_column_with_a_unit(tmp_path, header, value):
    pairs = make_braking_pairs().head(1).assign(**{header: value})
    pairs.to_csv(tmp_path / "pairs.csv", index=False)
    act_file(tmp_path / "pairs.csv", tmp_path / "out.csv")
    expected_s = pytest.approx(115.5 / (14 + 0.5 * 0.9))  # A corner 0.9 m off the axis swings forward.
    assert act(pairs)["act"][0] == expected_s
    assert pd.read_csv(tmp_path / "out.csv")["act"][0] == expected_s


@pytest.mark.parametrize(
    ("pairs", "message"),
    [
        (make_braking_pairs().assign(vx_j=130.0), r"column vx_j: 130 m/s is implausible.*'vx_j \[km/h\]'"),
        (make_braking_pairs().assign(width_i=180.0), "column width_i: 180 m is implausible"),
        (make_braking_pairs().assign(yaw_rate_i=12.0), "column yaw_rate_i: 12 rad/s is implausible"),
        (make_braking_pairs().rename(columns={"x_i": "x_i [px]"}), "column x_i: the unit 'px' is unknown"),
        (
            make_braking_pairs().rename(columns={"hx_i": "hx_i [deg]"}),
            "columns hx_i and hy_i: the units are 'deg' and None",
        ),
    ],
)
def test_act_rejects_an_unknown_or_implausible_unit(pairs, message):
    with pytest.raises(TakeoverError, match=message):
        act(pairs)
