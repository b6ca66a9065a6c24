import math
from xml.etree import ElementTree

import numpy as np
import pytest
from scipy.special import fresnel

from takeover.simulation.roads.reference_line import evaluate_reference_line

FRESNEL_SINE, FRESNEL_COSINE = fresnel(1.0)
PARABOLA_LENGTH_M = 5 * (2**0.5 + math.asinh(1))  # of y = x^2 / 20, up to x = 10


@pytest.mark.parametrize(
    ("curve", "length_m", "expected_pose", "tolerance"),
    [
        (
            f'<spiral curvStart="0" curvEnd="{math.pi / 50}"/>',
            50,
            (50 * FRESNEL_COSINE, 50 * FRESNEL_SINE, math.pi / 2),
            1e-3,
        ),
        ('<arc curvature="-0.1"/>', 5 * math.pi, (10, -10, -math.pi / 2), 1e-6),
        ('<poly3 a="0" b="0" c="0.05" d="0"/>', PARABOLA_LENGTH_M, (10, 5, math.pi / 4), 1e-3),
        (
            '<paramPoly3 aU="0" bU="10" cU="0" dU="0" aV="0" bV="0" cV="5" dV="0" pRange="normalized"/>',
            PARABOLA_LENGTH_M,
            (10, 5, math.pi / 4),
            1e-3,
        ),
    ],
    ids=["spiral", "arc", "poly3", "paramPoly3"],
)
def test_curve_ends_at_its_closed_form_pose(curve, length_m, expected_pose, tolerance):
    geometry = ElementTree.fromstring(f'<geometry s="0" x="0" y="0" hdg="0" length="{length_m}">{curve}</geometry>')
    [point], [heading_rad] = evaluate_reference_line([geometry], np.array([length_m]))
    assert (point.real, point.imag, heading_rad) == pytest.approx(expected_pose, abs=tolerance)
