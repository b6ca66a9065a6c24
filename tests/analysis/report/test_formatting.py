import numpy as np
import pandas as pd
import pytest

from takeover.analysis.report.formatting import (
    format_inline_title,
    format_level,
    format_mean_sd,
    format_message,
    format_number,
    format_p_value,
    format_percentage,
    format_task_label,
    format_variant,
    join_with_and,
)


@pytest.mark.parametrize(("value", "expected"), [(-1.234, "−1.23"), (-0.001, "0.00"), (np.nan, "–"), (np.inf, "–")])
def test_format_number(value, expected):
    assert format_number(value) == expected


@pytest.mark.parametrize(("p", "expected"), [(0.0009, "< .001"), (0.0123, ".012"), (1.0, "1.000"), (np.nan, "–")])
def test_format_p_value(p, expected):
    assert format_p_value(p) == expected


@pytest.mark.parametrize(("values", "expected"), [([1, 3], "2.00 ± 1.41"), ([1, np.nan], "1.00"), ([np.nan], "–")])
def test_format_mean_sd(values, expected):
    assert format_mean_sd(pd.Series(values)) == expected


@pytest.mark.parametrize(("name", "expected"), [("ndrt", "NDRT"), ("group_room_size", "room size")])
def test_format_inline_title(name, expected):
    assert format_inline_title(name) == expected


@pytest.mark.parametrize(("name", "expected"), [("tot_s", "TOT (s)"), ("min_act", "minACT (s)"), ("effort", "Effort")])
def test_only_duration_task_is_labelled_in_seconds(name, expected):
    assert format_task_label(name) == expected


@pytest.mark.parametrize(("items", "expected"), [("", ""), ("a", "a"), ("ab", "a and b"), ("abc", "a, b and c")])
def test_join_with_and(items, expected):
    assert join_with_and(list(items)) == expected


@pytest.mark.parametrize(
    ("level", "expected"), [("01_parked_door", "01 parked door"), ("2_back", "2-back"), ("HMI_A", "HMI A"), ("_", "_")]
)
def test_format_level(level, expected):
    assert format_level(level) == expected


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("sdnn_ms needs 60 s", "SDNN needs 60 s"),
        ("status is no_takeover", "status is no takeover"),
        ("confounded with ndrt, group_room_size", "confounded with NDRT, room size"),
    ],
)
def test_format_message(message, expected):
    assert format_message(message) == expected


def test_only_a_phase_named_on_is_renamed():
    assert [format_level("on", factor) for factor in ("phase", "condition")] == ["during", "on"]


def test_variant_has_the_title_of_its_learner():
    assert format_variant("majority_or_mean, noise 0.5") == "Majority or mean, noise 0.5"


@pytest.mark.parametrize(("fraction", "expected"), [(0.2, "20%"), (0.9972, "99.7%"), (0.9999, "100%"), (1.01, "100%")])
def test_format_percentage(fraction, expected):
    assert format_percentage(fraction) == expected
