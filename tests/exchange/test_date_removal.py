import pytest

from takeover.exchange.date_removal import remove_dates


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("Polar_H10_20240301_080000_ECG", "Polar_H10__ECG"),
        ("BVP 01.03.2024", "BVP "),
        ("1709280000_A03F", "_A03F"),
        ("ECG100C", "ECG100C"),
    ],
)
def test_dates_are_removed_from_stream_names(name, expected):
    assert remove_dates(name) == expected
