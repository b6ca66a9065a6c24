import math

import numpy as np
import pytest

from support.paths import DATA_DIRECTORY
from takeover.simulation.builtin.rendering.renderer import get_renderer
from takeover.simulation.cameras import create_driver_cameras
from takeover.simulation.settings import load_map
from takeover.simulation.world import BODIES, CAR, State

EGO = State(100.0, -1.75, 0.0)
AHEAD, REAR, LEFT, RIGHT = create_driver_cameras(1280, 720, math.radians(90))


@pytest.fixture(scope="module")
def renderer():
    return get_renderer(load_map("town", DATA_DIRECTORY))


def count_pixels(renderer, camera, kind, x_m, y_m, others=()):
    return renderer.count_visible_pixels(camera, EGO, (BODIES[kind], State(x_m, y_m, 0.0)), others)


def test_doubling_the_distance_quarters_the_area(renderer):
    near_count = count_pixels(renderer, AHEAD, "bin", 120, -1.4)
    far_count = count_pixels(renderer, AHEAD, "bin", 140, -1.4)
    assert near_count / far_count == pytest.approx(4.2, abs=0.6)


def test_bin_occludes_walker(renderer):
    assert count_pixels(renderer, AHEAD, "walker", 130, -1.4) > 0
    assert count_pixels(renderer, AHEAD, "walker", 130, -1.4, [(BODIES["bin"], State(128.5, -1.4, 0.0))]) == 0


def test_side_mirror_shows_only_its_own_side(renderer):
    assert count_pixels(renderer, LEFT, "car", 88, 1.75) > 0
    assert count_pixels(renderer, RIGHT, "car", 88, 1.75) == 0


def test_rear_mirror_shows_a_car_on_the_left_in_its_left_half(renderer):
    empty_image = renderer.render([REAR], EGO, [], {})[0].copy()
    [image] = renderer.render([REAR], EGO, [(CAR, State(85.0, 1.75, 0.0))], {})
    _, columns = np.nonzero(image != empty_image)
    assert columns.max() < REAR.rect[2] / 2
