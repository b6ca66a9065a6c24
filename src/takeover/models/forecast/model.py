"""Gradient-boosted trees for ACT and for the recovery, with conformal intervals. Each is stored as text."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import lightgbm
import numpy as np

from takeover.labeling.measures.surrogate_safety import ACT_CAP_S
from takeover.models.data.dataset import INTERVAL_LEVEL
from takeover.models.forecast.features import CONSTANT_VELOCITY_FEATURE, HORIZONS_S, Features
from takeover.study.settings import Settings

CHUNK_PAIR_COUNT = 50_000  # Of a row and a horizon. Bounds the memory of the trees' input.
UNAVOIDABLE_TTC_S = 0.75  # Moving sideways by a car's width takes about this long, at 8 m/s².
RECOVERY_FEATURES = (
    *("since_tor_s", "manual_s", "speed_mps", "accel_mps2", "act_s", "min_act_s", "required_braking_mps2"),
    *("max_braking_mps2", "max_offset_m", "brake_release", "act_dip_count", "takeover_count", "min_speed_mps"),
    *("brake_press_count", "hazard_left_m", "hazard_forward_mps"),
)


class Forecast(NamedTuple):
    """A row per time. ACT and the bounds of its interval have a column per horizon."""

    act_s: np.ndarray
    low_s: np.ndarray
    high_s: np.ndarray
    p_unstable: np.ndarray


class IntervalTable(Settings):
    """The bounds of one horizon's error, for each range of the predicted ACT. An unknown bound is None."""

    edges_s: list[float]
    low_s: list[float | None]
    high_s: list[float | None]


class ForecastModel(Settings):
    """The field names are the keys of model.json. Trees are in LightGBM's text format, or None without labels."""

    feature_names: list[str]
    scenarios: list[str]
    act_trees: str | None = None
    recovery_trees: str | None = None
    intervals: tuple[IntervalTable, ...] = ()  # by horizon

    @cached_property
    def _boosters(self) -> list[lightgbm.Booster | None]:
        return [lightgbm.Booster(model_str=text) if text else None for text in (self.act_trees, self.recovery_trees)]

    def load_trees(self) -> None:
        """Parse the trees now, rather than at the first forecast. Raises ValueError if they are damaged."""
        try:
            _ = self._boosters
        except lightgbm.basic.LightGBMError as error:
            raise ValueError(str(error)) from None

    def predict(self, features: Features, scenarios: Sequence[str]) -> Forecast:
        """Return the forecast of each row. ACT is NaN in a row without the hazard."""
        act_booster, recovery_booster = self._boosters
        act_s, low_s, high_s = np.full((3, len(scenarios), len(HORIZONS_S)), np.nan)
        rows, steps = np.nonzero(np.isfinite(features["act_s"])[:, None] & np.isfinite(HORIZONS_S))
        if act_booster and len(rows):
            chunks = (slice(start, start + CHUNK_PAIR_COUNT) for start in range(0, len(rows), CHUNK_PAIR_COUNT))
            matrices = (self.create_act_matrix(features, scenarios, rows[chunk], steps[chunk]) for chunk in chunks)
            corrections_s = np.concatenate([_apply_trees(act_booster, matrix) for matrix in matrices])
            act_s[rows, steps] = np.clip(extrapolate_act_s(features)[rows, steps] + corrections_s, 0, ACT_CAP_S)
            act_s = apply_imminent_contact(act_s, features)
        for step, table in enumerate(self.intervals):
            bins = np.searchsorted(table.edges_s, act_s[:, step])
            low_s[:, step] = np.clip(act_s[:, step] + np.array(table.low_s, float)[bins], 0, ACT_CAP_S)
            high_s[:, step] = np.clip(act_s[:, step] + np.array(table.high_s, float)[bins], 0, ACT_CAP_S)
        p_unstable = np.full(len(scenarios), np.nan)
        if recovery_booster:
            p_unstable = _apply_trees(recovery_booster, create_recovery_matrix(features))
        return Forecast(act_s, low_s, high_s, p_unstable)

    def create_act_matrix(
        self, features: Features, scenarios: Sequence[str], rows: np.ndarray, steps: np.ndarray
    ) -> np.ndarray:
        """Return a row of inputs for each pair of `rows` and `steps`. The first is the scenario, or NaN if unknown."""
        codes = {name: code for code, name in enumerate(self.scenarios)}
        columns = [np.array([codes.get(name, np.nan) for name in scenarios])[rows]]
        for name in self.feature_names:
            columns.append(features[name][rows] if features[name].ndim == 1 else features[name][rows, steps])
        return np.column_stack(columns)


def extrapolate_act_s(features: Features) -> np.ndarray:
    """Return ACT at constant velocity, shape (rows, steps). The trees predict its error."""
    return np.asarray(np.minimum(features[CONSTANT_VELOCITY_FEATURE], ACT_CAP_S))


def apply_imminent_contact(act_s: np.ndarray, features: Features) -> np.ndarray:
    """Return `act_s` with 0 from an unavoidable contact on.

    Constant velocity moves the ego through the hazard, to a safe ACT. Few studies have enough collisions to correct it.
    """
    ttc_s = features["ttc_s"][:, None]
    return np.where(ttc_s <= np.minimum(HORIZONS_S, UNAVOIDABLE_TTC_S), 0.0, act_s)


def create_recovery_matrix(features: Features) -> np.ndarray:
    return np.column_stack([features[name] for name in RECOVERY_FEATURES])


def fit_interval_table(predicted_s: np.ndarray, actual_s: np.ndarray, bin_size: int) -> IntervalTable:
    """Return equal-tailed split-conformal bounds for bins of `predicted_s` with about `bin_size` labels each."""
    is_known = np.isfinite(predicted_s + actual_s)
    predicted_s = predicted_s[is_known]
    errors_s = actual_s[is_known] - predicted_s
    ordered_s = np.sort(predicted_s)
    edges_s = np.unique(ordered_s[bin_size : max(len(ordered_s) - bin_size + 1, 0) : bin_size])
    edges_s = edges_s[edges_s < ordered_s.max(initial=0.0)]
    bins = np.searchsorted(edges_s, predicted_s)
    bounds_s: list[tuple[Any, Any]] = []
    for index in range(len(edges_s) + 1):
        ordered_errors_s = np.sort(errors_s[bins == index]).tolist()
        rank = math.floor((1 - INTERVAL_LEVEL) / 2 * (len(ordered_errors_s) + 1) + 1e-9)
        bounds_s.append((ordered_errors_s[rank - 1], ordered_errors_s[-rank]) if rank else (None, None))
    low_s, high_s = map(list, zip(*bounds_s, strict=True))
    return IntervalTable(edges_s=edges_s.tolist(), low_s=low_s, high_s=high_s)


def _apply_trees(booster: lightgbm.Booster, matrix: np.ndarray) -> np.ndarray:
    return np.asarray(booster.predict(matrix, num_threads=1))
