import numpy as np

from takeover.signals.resampling import compute_euler_angles, remove_aliases, resample_to_grid


def test_yaw_is_unwrapped():
    yaw = np.linspace(0, 9, 50)
    angles = compute_euler_angles(np.column_stack([np.cos(yaw / 2), 0 * yaw, 0 * yaw, np.sin(yaw / 2)]))
    np.testing.assert_allclose(angles, np.column_stack([0 * yaw, 0 * yaw, yaw]), atol=1e-9)


def test_only_a_zero_quaternion_gives_nan():
    angles = compute_euler_angles(np.array([[np.cos(0.2), np.sin(0.2), 0, 0], [0, 0, 0, 0]]))
    np.testing.assert_allclose(angles, [[0.4, 0, 0], [np.nan] * 3], atol=1e-9)


def test_remove_aliases_accepts_a_stream_that_is_fast_only_on_average():
    times_s = np.append(np.arange(1100) / 80, 13.75 + np.arange(1000) / 1000)
    values = np.sin(times_s)[:, None]
    np.testing.assert_array_equal(remove_aliases(times_s, values), values)


def test_resample_leaves_gaps_empty():
    times_s = np.array([0, 0.1, 0.2, 0.3, 2.0, 2.1])
    grid_s = np.array([-1, 0.15, 0.3, 1, 2.05, 2.1, 3])
    interpolated, held = resample_to_grid(times_s, np.column_stack([times_s, times_s]), grid_s, is_held=[False, True]).T
    np.testing.assert_allclose(interpolated, [np.nan, 0.15, 0.3, np.nan, 2.05, 2.1, np.nan])
    np.testing.assert_allclose(held, [np.nan, 0.1, 0.3, np.nan, 2, 2.1, np.nan])
