import numpy as np
import openpyxl
import pytest

from takeover.common.errors import TakeoverError
from takeover.study.table_reader import read_table


def read_csv_text(tmp_path, text, *required, **options):
    path = tmp_path / "table.csv"
    path.write_bytes(text.encode())
    return read_table(path, required, **options)


@pytest.mark.parametrize(
    "text",
    [
        "time_s,speed\n1.25,10\n",
        "Time [ms],Speed [km/h]\n1250,36\n",
        "time (ms);speed(km/h)\n1250;36,0\n",
        "time_ms,speed_km_h\n1250,36\n",
        "time,speed\nms,kph\n1250,36\n",
        "time_s,speed,note\n[ms],[km/h],free text\n1250,36,a\n",
        "Title\r\r\ntime,speed\r\r\nms,km/h\r\r\n1250,36\r\r\n",
    ],
)
def test_table_converts_stated_units(tmp_path, text):
    table = read_csv_text(tmp_path, text, "time_s", "speed")
    assert table.get_numbers("time_s").tolist() == [1.25]
    assert table.get_numbers("speed", "m/s") == pytest.approx([10])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,speed [mach]\n1,2\n", r"table\.csv, column speed \[mach\]: the unit 'mach' is unknown. Use one of m/s"),
        ("x,speed\nm,px/frame\n1,2\n", "column speed: the unit 'px/frame' is unknown"),
        ("x,speed_deg\n1,2\n", "column speed_deg: the unit 'deg' cannot be converted to m/s"),
        ("x,speed (mph)\nm,km/h\n1,2\n", r"column speed \(mph\): the units row says 'km/h'"),
        ("speed_kmh,speed_mph\n1,2\n", "both 'speed_kmh' and 'speed_mph' could be speed"),
    ],
)
def test_table_rejects_unusable_units(tmp_path, text, message):
    with pytest.raises(TakeoverError, match=message):
        read_csv_text(tmp_path, text, "speed").get_numbers("speed", "m/s")


def test_data_row_is_not_mistaken_for_units_row(tmp_path):
    table = read_csv_text(tmp_path, "id,sex,tot\nP1,m,NA\nP2,f,1.5\n")
    assert table.get_texts("sex") == ["m", "f"]
    assert "tot_s" not in table  # `tot` states no unit


@pytest.mark.parametrize(
    "text",
    ["ppg\n1\n\n\n4\n5\n\n", 'ppg\r\n1\r\n""\r\n""\r\n4\r\n5\r\n', "1\n\n\n4\n5\n", "ppg,\n1,\n,\n,\n4,\n5,\n"],
)
def test_empty_rows_of_one_column_are_lost_samples(tmp_path, text):
    table = read_csv_text(tmp_path, text)
    np.testing.assert_array_equal(table.get_numbers(table.names[0]), [1, np.nan, np.nan, 4, 5])


def test_empty_rows_of_several_columns_are_kept_only_with_keep_empty_rows(tmp_path):
    text = "ppg,ax\n1,0\n,\n\n3,0\n,\n"
    np.testing.assert_array_equal(
        read_csv_text(tmp_path, text, keep_empty_rows=True).get_numbers("ppg"), [1, np.nan, 3]
    )
    np.testing.assert_array_equal(read_csv_text(tmp_path, text).get_numbers("ppg"), [1, 3])


@pytest.mark.parametrize("header", ["ppg\r\r\n", ""])
def test_double_spaced_column_has_no_lost_samples(tmp_path, header):
    table = read_csv_text(tmp_path, f"{header}1\r\r\n2\r\r\n3\r\r\n")
    assert table.get_numbers(table.names[0]).tolist() == [1, 2, 3]


def test_long_gap_near_the_start_is_not_double_spacing(tmp_path):
    values = read_csv_text(tmp_path, "ppg\n\n1\n" + "\n" * 40 + "2\n").get_numbers("ppg")
    assert np.flatnonzero(np.isfinite(values)).tolist() == [1, 42]


def test_rate_with_an_underscore_is_not_a_time(tmp_path):
    table = read_csv_text(tmp_path, "gyro_deg_s,speed_m_s\n90,10\n")
    assert [table.get_numbers(name).tolist() for name in table.names] == [[90], [10]]


@pytest.mark.parametrize(
    ("text", "expected"),
    [("0,500\n1,501\n", [[0, 1], [500, 501]]), ("0,5;500\n1,5;501\n", [[0.5, 1.5], [500, 501]])],
)
def test_headerless_table_keeps_its_columns(tmp_path, text, expected):
    table = read_csv_text(tmp_path, text)
    assert [table.get_numbers(name).tolist() for name in table.names] == expected


@pytest.mark.parametrize("text", ["n;ppg\n0;998;\n1;777;\n", "n;ppg;\n0;998\n1;777\n", "n;ppg\n-;mV\n0;998;\n1;777;\n"])
def test_trailing_separator_in_only_header_or_rows_is_ignored(tmp_path, text):
    table = read_csv_text(tmp_path, text)
    assert table.names == ["n", "ppg"]
    assert table.get_numbers("ppg").tolist() == [998, 777]


@pytest.mark.parametrize(
    "text",
    [
        "id,tot_s\n007,1.5\n008,-2\n",
        "\ufeffID;Tot S\r\n007;1,5\r\n008;-2\r\n",
        "My study, day 1\n\nid\ttot_s\n007\t1.5\n\n\t\n008\t−2.0\n",
        'sep=,\n"id", tot_s ,\n"007", 1.5 ,\n008,-2e0,\n,,\n',
    ],
)
def test_csv_dialects_give_the_same_table(tmp_path, text):
    table = read_csv_text(tmp_path, text, "tot_s")
    assert table.names == ["id", "tot_s"]
    assert table.cells.column(0).to_pylist() == ["007", "008"]
    assert table.get_numbers("tot_s").tolist() == [1.5, -2.0]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'x,y\n1,2\n"1,234",3\n', "row 2, column x: '1,234' may hold a thousands separator"),
        (b"x;y\n998;2\n1.002;3\n", "row 2, column x: '1.002' may hold a thousands separator"),
        (b"x,y\n1,2\nfast,3\n", "row 2, column x: 'fast' is not a number"),
        (b"a,b\n1,2\n", "no column named x"),
        (b"x,X\n1,2\n", "two columns are named"),
        (b"x,y\n1,2,3\n", "Expected 2 columns"),
        ("x,y\n1,2\n".encode("utf-16"), "not UTF-8"),
        (b"", "empty"),
    ],
)
def test_invalid_table_error_names_the_cause(tmp_path, content, message):
    (tmp_path / "table.csv").write_bytes(content)
    with pytest.raises(TakeoverError, match=message):
        read_table(tmp_path / "table.csv", ["x"]).get_numbers("x")


@pytest.fixture
def workbook_path(tmp_path):
    """A sheet of notes, then a table with a title, a units row and empty rows."""
    workbook = openpyxl.Workbook()
    workbook.active.append(["Notes on the study"])
    sheet = workbook.create_sheet("Data")
    rows = [["Study 2"], [], ["ID", "Speed", "Ok"], [None, "m/s", "[-]"], ["007", 1.5, True], [], [8, " 2.5", False]]
    for row in rows:
        sheet.append(row)
    path = tmp_path / "데이터.xlsx"
    workbook.save(path)
    return path


def test_workbook_gives_the_sheet_with_the_required_columns(workbook_path):
    table = read_table(workbook_path, ("id", "speed"))
    assert table.get_texts("id") == ["007", "8"]
    assert table.get_numbers("speed").tolist() == [1.5, 2.5]
    assert table.get_texts("ok") == ["TRUE", "FALSE"]


def test_cell_error_names_the_workbook(workbook_path):
    with pytest.raises(TakeoverError, match=r"데이터\.xlsx, data row 1, column ok"):
        read_table(workbook_path, ("id", "speed")).get_numbers("ok")


def test_workbook_with_two_matching_sheets_is_rejected(workbook_path):
    workbook = openpyxl.load_workbook(workbook_path)
    workbook.copy_worksheet(workbook["Data"])
    workbook.save(workbook_path)
    with pytest.raises(TakeoverError, match=r"2 sheets could be the table \(Data, Data Copy\)"):
        read_table(workbook_path, ("id", "speed"))


def test_empty_workbook_is_rejected(tmp_path):
    openpyxl.Workbook().save(tmp_path / "table.xlsx")
    with pytest.raises(TakeoverError, match="every sheet is empty"):
        read_table(tmp_path / "table.xlsx")


def test_text_file_with_a_workbook_suffix_is_rejected(tmp_path):
    (tmp_path / "table.xlsx").write_text("id,speed")
    with pytest.raises(TakeoverError, match="cannot be read as a workbook"):
        read_table(tmp_path / "table.xlsx")
