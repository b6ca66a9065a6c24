import pandas as pd

from takeover.labeling.labels import Labels


def test_hazard_frames_hold_each_trials_rows_of_the_hazard():
    frames = pd.DataFrame(
        {
            "participant": ["P1", "P1", "P2", "P1", "P2"],
            "trial": [1, 1, 1, 1, 2],
            "target": ["hazard", "vehicle_1", "hazard", "hazard", "vehicle_1"],
        },
        index=[9, 8, 7, 6, 5],
    )
    hazard_frames = Labels(frames, frames, frames).hazard_frames
    assert {key: list(rows.index) for key, rows in hazard_frames.items()} == {("P1", 1): [9, 6], ("P2", 1): [7]}
    assert hazard_frames.get(("P2", 2)) is None
    assert not Labels(frames, frames.head(0), frames).hazard_frames
