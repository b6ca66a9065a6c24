"""Incomplete rows and cells in an imported table of pairs."""

import numpy as np
import pandas as pd
import pytest

from support.imported_tables import import_tables, make_braking_pairs

SAFETY_COLUMNS = ["min_act_s", "min_act_paper_s", "min_act_hazard_s", "min_ttc_s", "time_exposed_s"]


def add_vehicle(pairs, **changes):
    return pd.concat([pairs, pairs.assign(target="van", **({"y_j": 3.5} | changes))], ignore_index=True)


def clear_cells(pairs, column, start_s, end_s):
    return pairs.assign(**{column: pairs[column].mask(pairs["time_s"].between(start_s, end_s))})


def drop_rows(pairs, start_s, end_s, target="hazard"):
    return pairs[~(pairs["time_s"].between(start_s, end_s) & (pairs["target"] == target))]


@pytest.mark.parametrize(
    "pairs",
    [
        make_braking_pairs(),
        drop_rows(make_braking_pairs(), 71.0, 71.0),
        clear_cells(make_braking_pairs(), "x_j", 66, 69),
        drop_rows(add_vehicle(make_braking_pairs()), 72, 90, "van"),
    ],
    ids=["intact", "one_lost_row", "gap_before_tor", "vehicle_leaves"],
)
def test_complete_pairs_give_min_act(tmp_path, pairs):
    assert import_tables(tmp_path, pairs=pairs).iloc[0]["min_act_s"] == pytest.approx(1.0)


@pytest.mark.parametrize(
    ("pairs", "reason"),
    [
        (make_braking_pairs().assign(vy_j=np.nan), "vy_j is empty in 98 rows of the pairs, from 0.0 to 9.7 s"),
        (clear_cells(make_braking_pairs(), "x_j", 71, 74), "x_j is empty in 31 rows of the pairs, from 0.5 to 3.5 s"),
        (clear_cells(make_braking_pairs(), "hx_i", 73, 73), "hx_i or hy_i is empty in 1 rows"),
        (drop_rows(make_braking_pairs(), 70.9, 90), "no rows from 0.3 to 9.8 s after the TOR"),
        (drop_rows(make_braking_pairs(), 71, 74), "no rows from 0.4 to 3.6 s"),
        (drop_rows(add_vehicle(make_braking_pairs()), 71, 74), "no hazard rows from 0.4 to 3.6 s"),
        (drop_rows(add_vehicle(make_braking_pairs()), 60, 74), "no hazard rows from 0.0 to 3.6 s"),
    ],
    ids=["empty_column", "empty_cells", "empty_ego_cell", "short", "lost_rows", "lost_hazard", "late_hazard"],
)
def test_incomplete_pairs_give_no_safety_measure(tmp_path, pairs, reason):
    row = import_tables(tmp_path, pairs=pairs).iloc[0]
    assert row[SAFETY_COLUMNS].isna().all()
    assert reason in row["driving_missing_reason"]
    assert row["tot_s"] == 1.25


@pytest.mark.parametrize(
    ("pairs", "empty_columns", "reason"),
    [
        (
            add_vehicle(make_braking_pairs(), x_j=np.nan),
            ["min_act_s", "min_act_paper_s", "min_ttc_s", "time_exposed_s"],
            "x_j",
        ),
        (
            drop_rows(add_vehicle(make_braking_pairs(), x_j=118.0, y_j=0.0), 71, 90, "van"),
            ["min_act_s", "min_act_paper_s", "min_ttc_s", "time_exposed_s"],
            "stop on a collision course, 0.4 s after",
        ),
        (make_braking_pairs().assign(acc_j=np.nan), ["min_act_paper_s"], "acc_j is empty"),
    ],
    ids=["empty_vehicle_cells", "lost_vehicle", "empty_acceleration"],
)
def test_measures_with_complete_input_are_computed(tmp_path, pairs, empty_columns, reason):
    row = import_tables(tmp_path, pairs=pairs).iloc[0]
    assert [name for name in SAFETY_COLUMNS if pd.isna(row[name])] == empty_columns
    assert row["min_act_hazard_s"] == pytest.approx(1.0)
    assert reason in row["driving_missing_reason"]
