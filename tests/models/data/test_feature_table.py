import pandas as pd

from takeover.models.data.feature_table import encode_feature_table


def test_categories_ignore_case_and_surrounding_spaces():
    table = pd.DataFrame({"task": ["Phone", "video", " phone", "VIDEO"]})
    assert encode_feature_table(table).tolist() == [[1, 0], [0, 1], [1, 0], [0, 1]]
