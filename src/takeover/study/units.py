"""Parses the units in column headers, and converts between units."""

import math
import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from takeover.common.errors import TakeoverError

STANDARD_GRAVITY_MPS2 = 9.80665
FOOT_M = 0.3048
DEGREE_RAD = math.pi / 180
# SI unit -> the spellings of each unit of that dimension -> its value in the SI unit. The first spelling is canonical.
SPELLINGS: dict[str, dict[str, float]] = {
    "s": {
        "s sec secs second seconds": 1,
        "ms msec msecs millis millisecond milliseconds": 1e-3,
        "us usec microsecond microseconds": 1e-6,
        "ns nsec nanosecond nanoseconds": 1e-9,
        "min mins minute minutes": 60,
        "h hour hours": 3600,
    },
    "m": {
        "m meter meters metre metres": 1,
        "mm": 1e-3,
        "cm": 1e-2,
        "km": 1e3,
        "ft foot feet": FOOT_M,
        "in inch inches": FOOT_M / 12,
        "mi mile miles": 5280 * FOOT_M,
    },
    "m/s": {
        "m/s mps m/sec ms-1": 1,
        "km/h kmh kph kmph km/hr kmh-1": 1 / 3.6,
        "mph mi/h": 5280 * FOOT_M / 3600,
        "ft/s ftps ft/sec": FOOT_M,
        "cm/s": 1e-2,
        "mm/s": 1e-3,
        "kn knots": 1852 / 3600,
    },
    "m/s2": {
        "m/s2 mps2 m/s/s m/sec2 ms-2 ms2": 1,
        "g": STANDARD_GRAVITY_MPS2,
        "mg": STANDARD_GRAVITY_MPS2 / 1000,
        "ft/s2 ftps2 ft/s/s": FOOT_M,
        "cm/s2": 1e-2,
    },
    "rad": {"rad radian radians": 1, "deg ° degree degrees": DEGREE_RAD},
    "rad/s": {
        "rad/s radps rad/sec radians/s rads-1": 1,
        "deg/s °/s dps degps deg/sec °/sec degree/s degrees/s degrees/second": DEGREE_RAD,
        "rpm": math.tau / 60,
    },
    "Hz": {"Hz": 1, "kHz": 1e3, "bpm": 1 / 60},
    "V": {"V volt volts": 1, "mV millivolts": 1e-3, "uV microvolts": 1e-6},
    "S": {"S siemens": 1, "mS millisiemens": 1e-3, "uS microsiemens umho": 1e-6, "nS nanosiemens": 1e-9},
}
UNIT_PLACEHOLDERS = frozenset({"", "-", "–", "—", "1", "none", "no_units", "unitless"})
BRACKETED_UNIT = re.compile(r"(?P<name>.*?)[\s_]*(?:\[(?P<square>[^\[\]]*)\]|\((?P<round>.*)\))")


class Unit(NamedTuple):
    symbol: str  # the canonical spelling
    si_unit: str
    si_factor: float  # the value of one unit in si_unit


UNITS_BY_SPELLING = [
    (spelling.lower(), Unit(spellings.split()[0], si_unit, si_factor))
    for si_unit, factors in SPELLINGS.items()
    for spellings, si_factor in factors.items()
    for spelling in spellings.split()
]


@lru_cache(maxsize=1024)
def find_unit(text: str, si_unit: str | None = None) -> Unit | None:
    """Return the unit that `text` spells, or None. With `si_unit`, only a unit of that dimension matches.

    Letter case only decides between two matches, such as ms and mS. `km_h` and `km_per_h` spell km/h.
    """
    text = unicodedata.normalize("NFKC", text).strip().replace("μ", "u").replace("−", "-")
    text = re.sub(r"[\s_]per[\s_]|_", "/", text)
    text = re.sub(r"[\s^*·.()]", "", text)
    matches = [
        unit for spelling, unit in UNITS_BY_SPELLING if spelling == text.lower() and si_unit in (None, unit.si_unit)
    ]
    return max(matches, key=lambda unit: unit.symbol == text, default=None)


def split_header(header: str) -> tuple[str, str | None]:
    """Split `speed [km/h]` or `speed (km/h)` into ("speed", "km/h"). The unit is not validated.

    The unit is None if `header` has no brackets at its end, or if they hold a placeholder such as `-`.
    """
    match = BRACKETED_UNIT.fullmatch(header.strip())
    if not match:
        return header.strip(), None
    return match["name"], parse_unit_cell(match["square"] or match["round"] or "")


def split_suffix(name: str) -> tuple[str, str | None]:
    """Split `time_ms` into ("time", "ms"). The unit is None unless `name` ends in a valid unit."""
    for separator in re.finditer(r"(?<=.)[_\s]", name):
        suffix = name[separator.end() :]
        if find_unit(suffix):
            return name[: separator.start()], suffix
    return name, None


def parse_unit_cell(cell: str) -> str | None:
    """Return the unit in a cell of a units row, without brackets, or None for a placeholder such as `-`."""
    text = cell.strip()
    if text[:1] + text[-1:] in ("[]", "()"):
        text = text[1:-1].strip()
    return None if text.lower() in UNIT_PLACEHOLDERS else text


def convert_values(values: np.ndarray, unit: str | None, target_unit: str, location: str) -> np.ndarray:
    """Convert `values` from `unit` to `target_unit`. If `unit` is None, they are taken to be in `target_unit`.

    Raises a TakeoverError that starts with `location` (the file and column) if `unit` is unknown or has another
    dimension.
    """
    target = find_unit(target_unit)
    if target is None:
        raise ValueError(f"target_unit {target_unit!r} is unknown.")
    source = target if unit is None else find_unit(unit, target.si_unit)
    if source is None:
        symbols = ", ".join(spellings.split()[0] for spellings in SPELLINGS[target.si_unit])
        reason = f"cannot be converted to {target_unit}" if find_unit(unit or "") else "is unknown"
        raise TakeoverError(f"{location}: the unit {unit!r} {reason}. Use one of {symbols}.")
    factor = source.si_factor / target.si_factor
    if factor == 1:
        return values
    divisor = round(1 / factor)
    # Dividing by 1000 is correctly rounded, whereas multiplying by 0.001 is not.
    return values / divisor if math.isclose(divisor * factor, 1) else values * factor
