import numpy as np
import pandas as pd
import pytest

from support.studies import make_study
from takeover import workflows


@pytest.mark.parametrize(("task_s", "expected"), [(8.0, [8, 1]), (30.0, [20, 1]), (1.0, [1, np.nan])])
def test_window_starts_no_earlier_than_the_task(tmp_path, task_s, expected):
    """The gaze leaves the screen when the task starts."""
    times_s = np.arange(70 * 60) / 60
    positions = np.random.default_rng(0).normal(0.5, 1e-4, (2, len(times_s)))
    positions[1] += times_s > 60 - task_s
    pd.DataFrame({"time_s": times_s, "a": positions[0], "b": positions[1]}).to_csv(tmp_path / "eyes.csv", index=False)
    (tmp_path / "trials.csv").write_text(
        f"scenario,ndrt,ndrt_s,tor_s,takeover_s,reengage_s\nworks,phone,{task_s},60,61,65\n"
    )
    mapping = {"name": "eyes", "roles": {"gaze": ["a", "b"]}, "gaze": {"unit": "normalized"}}
    study_directory = make_study(tmp_path / "study", recording={"streams": [mapping]})
    workflows.import_session(study_directory, "P01", tmp_path / "trials.csv", [tmp_path / "eyes.csv"])
    row = workflows.label(study_directory).iloc[0]
    assert [row["gaze_window_s"], row["eyes_off_screen_share"]] == pytest.approx(expected, abs=0.02, nan_ok=True)
