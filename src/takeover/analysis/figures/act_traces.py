"""The ACT curves on a takeover's page, split into the frames that count towards minACT and the others."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from takeover.labeling.measures.exposure import get_course_act_s
from takeover.labeling.measures.surrogate_safety import ACT_CAP_S


class ActCurve(NamedTuple):
    times_s: np.ndarray  # from the TOR
    act_s: np.ndarray  # capped at ACT_CAP_S, and NaN in a gap


class ActMinimum(NamedTuple):
    time_s: float  # from the TOR
    act_s: float
    is_hazard: bool  # False for another vehicle


class ActCurves(NamedTuple):
    hazard: ActCurve  # in every frame
    counted_hazard: ActCurve  # in the frames of `on` that are on a collision course
    counted_vehicles: ActCurve  # likewise, the minimum over the other vehicles
    minimum: ActMinimum | None  # None if minACT is missing or over ACT_CAP_S


def compute_act_curves(event: Mapping[str, Any], frames: pd.DataFrame) -> ActCurves:
    """`frames` are the rows of `Labels.frames` of `event`. Of other vehicles, only those of `on` are used."""
    counted_act_s = get_course_act_s(frames).where(frames["phase"] == "on", np.inf)
    frames = frames.assign(counted_act_s=counted_act_s)
    is_hazard = frames["target"] == "hazard"
    times_s = np.unique(frames["time_s"])
    return ActCurves(
        hazard=ActCurve(
            frames["time_s"][is_hazard].to_numpy(), np.minimum(frames["act"][is_hazard].to_numpy(), ACT_CAP_S)
        ),
        counted_hazard=_compute_counted_curve(frames[is_hazard], times_s),
        counted_vehicles=_compute_counted_curve(frames[~is_hazard], times_s),
        minimum=_find_minimum(event, frames),
    )


def _compute_counted_curve(frames: pd.DataFrame, times_s: np.ndarray) -> ActCurve:
    act_s = frames.groupby("time_s")["counted_act_s"].min().reindex(times_s).to_numpy()
    return ActCurve(times_s, np.where(np.isfinite(act_s), np.minimum(act_s, ACT_CAP_S), np.nan))


def _find_minimum(event: Mapping[str, Any], frames: pd.DataFrame) -> ActMinimum | None:
    min_act_s = event["min_act_s"]
    if not min_act_s <= ACT_CAP_S or frames.empty:
        return None
    is_hazard = bool(event["min_act_hazard_s"] == min_act_s)
    if min_act_s == 0 and event["collision"] is True:  # A simulator's bodies can collide before their boxes touch.
        return ActMinimum(event["on_s"], 0.0, is_hazard)
    return ActMinimum(frames["time_s"].iloc[frames["counted_act_s"].argmin()], min_act_s, is_hazard)
