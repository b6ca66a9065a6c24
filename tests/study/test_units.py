import math

import numpy as np
import pytest

from takeover.study.units import convert_values


@pytest.mark.parametrize(
    ("value", "unit", "target_unit", "expected"),
    [
        (1250, "ms", "s", 1.25),
        (1250, "MS", "s", 1.25),
        (2e6, "µs", "s", 2),
        (36, "Km/H", "m/s", 10),
        (36, "km_per_h", "m/s", 10),
        (100, "mph", "m/s", 44.704),
        (10, "ft", "m", 3.048),
        (180, "°", "rad", math.pi),
        (90, "deg/s", "rad/s", math.pi / 2),
        (2, "g", "m/s2", 19.6133),
        (2, "m/s²", "m/s2", 2),
        (2, "m/(s^2)", "m/s2", 2),
        (2, "mS", "uS", 2000),
        (2, None, "m", 2),
    ],
)
def test_convert_values(value, unit, target_unit, expected):
    assert convert_values(np.array([value]), unit, target_unit, "")[0] == pytest.approx(expected, rel=1e-12)
