import numpy as np
import pandas as pd

from takeover.models.data.dataset import Dataset
from takeover.models.data.splits import split_by_scenario, split_by_time


def assert_each_row_is_tested_once(splits, row_count):
    assert sorted(np.concatenate([split.test_indices for split in splits])) == list(range(row_count))


def test_time_split_leaves_a_gap_around_the_test_block():
    offsets_s = np.tile(np.arange(-95, 1, 5), 2)
    index = pd.DataFrame({"participant": "a", "trial": np.repeat([1, 2], 20), "offset_s": offsets_s})
    splits = split_by_time(Dataset(index, {}, {}, {}), 4, gap_s=12)
    assert_each_row_is_tested_once(splits, 40)
    assert splits[1].test_indices.tolist() == [5, 6, 7, 8, 9, 25, 26, 27, 28, 29]
    assert [row for row in splits[1].train_indices if row < 20] == [0, 1, 2, *range(12, 20)]


def test_scenario_split_keeps_scenarios_of_one_script_together():
    rows = np.arange(48)
    index = pd.DataFrame({"participant": rows // 8, "scenario": rows % 8, "script": rows % 4})
    splits = split_by_scenario(Dataset(index, {}, {}, {}), 4, seed=1)
    assert_each_row_is_tested_once(splits, 48)
    for split in splits:
        assert set(index["script"][split.train_indices]).isdisjoint(index["script"][split.test_indices])
