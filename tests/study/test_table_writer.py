import pandas as pd
import pytest

from takeover.common.errors import TakeoverError
from takeover.study.table_writer import write_table


def test_csv_escapes_formulas_but_not_numbers(tmp_path):
    write_table(pd.DataFrame({"note": ["=1+1", "@cmd", "-2+A1", "-1.5e-3", "a=b"]}), tmp_path / "table.csv")
    assert pd.read_csv(tmp_path / "table.csv")["note"].tolist() == ["'=1+1", "'@cmd", "'-2+A1", "-1.5e-3", "a=b"]


def test_workbook_output_is_rejected(tmp_path):
    with pytest.raises(TakeoverError, match=r"End the name in \.csv"):
        write_table(pd.DataFrame({"a": [1]}), tmp_path / "table.xlsx")
