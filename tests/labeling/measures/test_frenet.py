"""TTC in road-aligned coordinates."""

import numpy as np
import pandas as pd
import pytest

from support.scripted_session import run_session
from support.studies import load_recording, make_study
from takeover import workflows
from takeover.experiment.session.loop import Session
from takeover.experiment.session.telemetry import EGO
from takeover.experiment.virtual.participant_model import Response
from takeover.labeling import act
from takeover.labeling.measures.frenet import POINT_SPACING_M, ReferenceLine
from takeover.labeling.measures.registry import MEASURES
from takeover.recording.markers import RouteMarker
from takeover.recording.streams import Stream

STATIONS_M = np.arange(300) * POINT_SPACING_M


def make_boxes(position_m, velocity_mps, heading):
    parts = {"": position_m, "v": velocity_mps, "h": heading}
    boxes = {f"{prefix}x": np.real(values) for prefix, values in parts.items()}
    boxes |= {f"{prefix}y": np.imag(values) for prefix, values in parts.items()}
    return {name: np.atleast_1d(values) for name, values in boxes.items()} | {"length": 4.6, "width": 1.9}


def compute_ttc_s(ego, other, route_m=None):
    """Return TTC along the complex points `route_m`, or the Cartesian TTC without them."""
    if route_m is not None:
        route_xy_m = np.column_stack([route_m.real, route_m.imag]).tolist()
        line = ReferenceLine(route_xy_m, Stream(EGO, np.zeros(1), np.zeros((1, len(EGO.channels)))))
        ego, other = (line.transform_boxes(boxes, np.full(len(boxes["x"]), 100.0)) for boxes in (ego, other))
    pairs = {f"{name}_{side}": values for side, boxes in (("i", ego), ("j", other)) for name, values in boxes.items()}
    return act(pd.DataFrame(pairs))["ttc"].to_numpy()


def test_ttc_on_a_straight_road_equals_the_cartesian_ttc():
    rng = np.random.default_rng(0)
    direction = np.exp(0.7j)

    def draw_boxes(station_m, speed_mps):
        headings = direction * np.exp(1j * rng.normal(0, 0.1, 500))
        positions_m = direction * (station_m + rng.uniform(-20, 20, 500) + 1j * rng.normal(0, 2, 500))
        return make_boxes(positions_m, rng.uniform(0, speed_mps, 500) * headings, headings)

    ego = draw_boxes(100, 30)
    other = draw_boxes(150, 10)
    expected_s = compute_ttc_s(ego, other)
    assert np.isfinite(expected_s).sum() > 50
    np.testing.assert_allclose(compute_ttc_s(ego, other, direction * STATIONS_M), expected_s, rtol=1e-6)


@pytest.mark.parametrize("radius_m", [60, 700, -200])
@pytest.mark.parametrize(
    ("offset_m", "speed_mps", "expected_s"),
    [(0, 0, 95.4 / 20), (0, 10, 95.4 / 10), (0, -20, 95.4 / 40), (3.5, -20, np.inf), (-3.5, 0, np.inf)],
)
def test_ttc_on_a_bend_is_the_gap_over_the_closing_speed(radius_m, offset_m, speed_mps, expected_s):
    def get_pose(station_m, offset_m):
        tangent = np.exp(1j * station_m / radius_m)
        return -1j * (radius_m - offset_m) * tangent, tangent

    ego_m, ego_tangent = get_pose(100, 0)
    other_m, other_tangent = get_pose(200, offset_m)
    ego = make_boxes(ego_m, 20 * ego_tangent, ego_tangent)
    other = make_boxes(other_m, speed_mps * other_tangent, other_tangent)
    assert compute_ttc_s(ego, other, get_pose(STATIONS_M, 0)[0].round(2)) == pytest.approx(expected_s, rel=0.002)


@pytest.fixture
def no_route_markers(monkeypatch):
    """Records runs without route markers, as earlier releases did."""
    write_marker = Session.write_marker

    def write_unless_route(session, marker):
        if not isinstance(marker, RouteMarker):
            write_marker(session, marker)

    monkeypatch.setattr(Session, "write_marker", write_unless_route)


@pytest.mark.slow
@pytest.mark.parametrize("route_source", ["marker", "plan.json"])
def test_ttc_at_the_tor_is_the_lead_on_the_highway(tmp_path, request, route_source):
    if route_source == "plan.json":
        request.getfixturevalue("no_route_markers")
    hazards = {name: {"hazard": "accident-v1"} for name in "abcd"}
    make_study(
        tmp_path,
        simulation={"map": "highway"},
        scenarios={"speed_kmh": 120, "hazards": hazards, "gap_s": [40, 45], "traffic_per_min": 0},
        experiment={"conditions": {"short": {"lead_s": 5}, "long": {"lead_s": 7}}, "protocol": [{"step": "drive"}]},
    )
    rows = run_session(tmp_path)
    ego = load_recording(tmp_path, "P01").ego
    frames = pd.read_parquet(tmp_path / "derived" / "act.parquet").query("target == 'hazard' and simulated_s == 0")
    assert frames["ttc"].tolist() == pytest.approx([5 if row.condition == "short" else 7 for row in rows], abs=0.05)
    turns_rad = [np.ptp(ego.select_interval(row.tor_time_s, row.tor_time_s + row.on_s)["heading_rad"]) for row in rows]
    assert max(turns_rad) > 0.3
    assert all(1 < row.min_act_s < 6 and not row.collision for row in rows)


def test_attempt_without_its_route_has_no_ttc(tmp_path, no_route_markers):
    run_session(make_study(tmp_path, only_scenarios=["07_accident"]), repeat_first_trial=True)
    first, repeat = pd.read_csv(tmp_path / "derived" / "attempts.csv").itertuples()
    assert np.isfinite([first.min_ttc_s, repeat.peak_braking_mps2]).all()
    assert np.isnan([repeat.min_ttc_s, repeat.min_act_s, repeat.time_exposed_s]).all()
    assert "does not hold this attempt's route" in repeat.driving_missing_reason


@pytest.mark.slow
def test_papers_formula_is_not_presented_as_comparable_with_the_paper(tmp_path):
    [row] = run_session(make_study(tmp_path, only_scenarios=["07_accident"]), Response(1.0))
    assert row.min_act_paper_s < 0.73 < row.min_act_s  # the lowest mean in the paper's Table 6
    assert "Not comparable with the paper" in MEASURES["min_act_paper_s"].description
    report_directory = workflows.report(tmp_path).parent
    assert not any("min_act_paper" in path.read_text(encoding="utf-8") for path in report_directory.glob("*.*"))
