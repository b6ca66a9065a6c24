import numpy as np

from takeover.analysis.figures.svg_path import TARGET_POINT_COUNT, format_svg_path


def test_missing_value_starts_new_segment():
    assert format_svg_path(np.arange(4.0), np.array([1, 2, np.nan, 3])) == "M0,1.0 1,2.0M3,3.0"


def test_horizontal_line_keeps_only_its_ends():
    assert format_svg_path(np.arange(1000.0), np.zeros(1000)) == "M0,0.0 999,0.0"


def test_decimation_keeps_single_sample_peak():
    y_px = np.random.default_rng(0).random(6000)
    y_px[3333] = 50
    points = format_svg_path(np.arange(6000.0), y_px).split()
    assert "3333,50.0" in points
    assert len(points) <= TARGET_POINT_COUNT + 2
