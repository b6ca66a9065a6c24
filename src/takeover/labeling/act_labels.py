"""ACT to the hazard as a model's label."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from takeover.labeling.measures.surrogate_safety import ACT_CAP_S

ACT_LABEL_COLUMNS = ("collision", "min_act_hazard_s", "automation_assisted", "fallback_s")  # of events.csv


def interpolate_act_s(
    event: Mapping[str, Any], frames: pd.DataFrame, times_s: np.ndarray, centred_from_s: float = math.inf
) -> np.ndarray:
    """Return the capped ACT at the simulated `times_s` from the TOR.

    It is NaN outside `frames` and once the automation has intervened. After a collision with the hazard it is 0,
    since a model would otherwise learn the later steps only from the drivers who avoided one.

    Args:
        event: The trial's row of events.csv, with ACT_LABEL_COLUMNS.
        frames: Its rows of act.parquet for the hazard.
        centred_from_s: The time from the TOR at which lane centring started, on the LSL clock.
    """
    end_s = centred_from_s
    if event["automation_assisted"] is True:  # Without a `fallback_s`, the start of the intervention is unknown.
        end_s = min(end_s, np.nan_to_num(event["fallback_s"]))
    frames = frames[frames["time_s"] < end_s]
    if frames.empty:
        return np.full(np.shape(times_s), np.nan)
    has_hit_hazard = event["collision"] is True and event["min_act_hazard_s"] == 0
    later_act_s = 0.0 if has_hit_hazard and math.isinf(end_s) else np.nan
    return np.interp(times_s, frames["simulated_s"], frames["act"].clip(upper=ACT_CAP_S), np.nan, later_act_s)
