import pytest

from support.maps import make_street, plan_hazards


@pytest.mark.parametrize(
    ("street", "hazard", "reason"),
    [
        ({"lanes": (("driving", 3.5), ("sidewalk", 1.5))}, "jaywalker", "sidewalk width: 1.9 m needed, 1.5 m found"),
        ({"lanes": (("driving", 3.5),)}, "jaywalker", "sidewalk width: 1.9 m needed, none found"),
        (
            {"lanes": (("driving", 3.0), ("parking", 4.5), ("sidewalk", 2.0))},
            "behind_bin",
            "to the kerb: at most 5 m needed, 6 m found",
        ),
        ({"lanes": (("driving", 3.0), ("sidewalk", 1.0))}, "door_opens", "3.4 m needed, 2.5 m found"),
        ({"median_m": 3.0}, "construction", "lane on the left: at most 0.8 m needed, 3 m found"),
        ({"lanes": (("driving", 2.2),)}, "accident", "width of the lane on the left: 2.5 m needed, 2.2 m found"),
        ({"lanes": (("driving", 3.0),) * 2}, "oncoming_swerves", "traffic lanes: at most 2 needed, 4 found"),
        ({"length_m": 50}, "accident", "enough road beyond it (60 m needed, 46 m found)"),
        ({"length_m": 180}, "accident", "a run-up at 50 km/h (90 m needed for lead_s 5, 74 m found"),
        ({"length_m": 260}, "accident", "the driver sees 200 m ahead"),
        ({}, "red_light_runner", "searched 2 lanes and 0 junctions"),
    ],
)
def test_unplaced_hazard_reports_the_nearest_miss(street, hazard, reason):
    assert reason in plan_hazards(make_street(**({"length_m": 400} | street)), hazard).unplaced["s0"]
