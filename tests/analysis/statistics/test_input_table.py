import numpy as np
import pandas as pd
import pytest

from takeover.analysis.statistics.input_table import read_model_table
from takeover.common.errors import TakeoverError


@pytest.fixture
def table():
    return pd.DataFrame({"y": 1.5, "task": np.tile(["a", "b"], 1050), "participant": np.repeat(["01", "02"], 1050)})


def write_and_read(table, directory, factors=("task",), random_columns=()):
    table.to_csv(directory / "table.csv", index=False)
    return read_model_table(directory / "table.csv", ["y"], factors, "participant", random_columns, interactions=True)


def test_numeric_levels_sort_as_numbers(table, tmp_path):
    result = write_and_read(table.replace({"a": "10", "b": "9"}), tmp_path)
    assert result["task"].cat.categories.tolist() == ["9", "10"]


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("participant", "1", "'01' and '1' may be the same"),
        ("y", "fast", "'fast' is not a number"),
        ("y", "inf", "data row 3, column y: the value is infinite"),
    ],
)
def test_invalid_cell_is_named(table, tmp_path, column, value, message):
    table = table.astype(str)
    table.loc[2, column] = value
    with pytest.raises(TakeoverError, match=message):
        write_and_read(table, tmp_path)


def test_column_with_two_roles_is_rejected(table, tmp_path):
    with pytest.raises(TakeoverError, match="column task is given twice"):
        write_and_read(table, tmp_path, random_columns=["task"])


def test_factor_with_one_level_is_rejected(table, tmp_path):
    with pytest.raises(TakeoverError, match="column task: a factor must have 2 to 30 levels, got 1"):
        write_and_read(table.assign(task="a"), tmp_path)


def test_too_many_coefficients_are_rejected(table, tmp_path):
    with pytest.raises(TakeoverError, match="240 coefficients; the maximum is 200"):
        write_and_read(table.assign(task=table.index % 15, cue=table.index % 16), tmp_path, factors=["task", "cue"])


@pytest.mark.parametrize(
    ("level_count", "message"), [(1001, "1001 levels are crossed"), (2100, "1050 levels are nested")]
)
def test_too_many_random_levels_are_rejected(table, tmp_path, level_count, message):
    with pytest.raises(TakeoverError, match=message):
        write_and_read(table.assign(item=table.index % level_count), tmp_path, random_columns=["item"])
