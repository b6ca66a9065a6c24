import numpy as np

from takeover.models.training.calibration import compute_conformal_half_widths


def test_half_width_is_the_conformal_quantile_of_absolute_errors():
    assert compute_conformal_half_widths(-np.arange(19.0)[:, None]).tolist() == [17]


def test_half_width_is_nan_with_too_few_errors():
    errors = np.column_stack([[1] * 9 + [np.nan] * 10, [1] * 8 + [np.nan] * 11])
    np.testing.assert_array_equal(compute_conformal_half_widths(errors), [1, np.nan])
