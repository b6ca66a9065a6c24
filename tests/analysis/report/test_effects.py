"""The report's tests of factorial designs, on event tables with known effects."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from support.factorial_designs import Shape, plan_shape, simulate_noise, write_study
from takeover.analysis.figures.outcomes import plot_act_trajectories
from takeover.analysis.report.builder import ReportBuilder
from takeover.analysis.report.data import ReportData
from takeover.analysis.report.outcome_models import (
    fit_no_alarm_models,
    fit_performance_models,
    list_performance_measures,
    tabulate_tests,
)
from takeover.analysis.report.run_records import RunRecords
from takeover.analysis.report.sections.effects import write_effects
from takeover.analysis.report.sections.no_alarm import compute_quartiles_s
from takeover.labeling.labels import Labels
from takeover.labeling.measures.registry import build_event_table
from takeover.study.directory import Study

SHAPE = Shape(("trial", "participant"), (2, 2), 4, participant_count=20)
INTERACTION = 1.5  # in SDs of single trials
LOG_SD = 0.3


@pytest.fixture(scope="module")
def events():
    """TOT is longer only where a is a1 and b is b1. The other outcomes have no effect."""
    planned, _ = plan_shape(SHAPE)
    rng = np.random.default_rng(0)
    is_slower = (planned["a"] == "a1") & (planned["b"] == "b1")
    rows = planned.assign(
        tot_s=np.exp(LOG_SD * (simulate_noise(planned, rng) + INTERACTION * is_slower)),
        min_ttc_s=np.where(planned.index % 9, 4 + simulate_noise(planned, rng), np.inf),
        collision=simulate_noise(planned, rng) > 0.5,
        participant=planned["participant"].map("P{:02d}".format),
        ndrt_planned=planned["ndrt"],
        status="ok",
        kind="takeover",
        excluded=False,
        response_censored=False,
    ).eval("response_time_s = tot_s")
    columns = build_event_table([]).columns
    return rows.reindex(columns=[*columns, "a", "b"])


def create_report_data(directory, events, **analysis):
    study = Study(write_study(directory, SHAPE, analysis=analysis))
    return ReportData(study, Labels(events, pd.DataFrame(), pd.DataFrame()))


def test_report_finds_the_interaction_and_corrects_for_the_family(tmp_path, events):
    builder = ReportBuilder(tmp_path / "report", is_synthetic=False)
    write_effects(builder, create_report_data(tmp_path, events, outcomes=["tot_s", "sdlp_m"]))
    text = " ".join(block.text for block in builder.blocks)
    assert "Holm's correction covers the 3 tests" in text
    assert "analysis.outcomes names sdlp_m, which has no value" in text
    assert (tmp_path / "report/figures/performance_interaction_1.pdf").exists()
    effects = pd.read_csv(tmp_path / "report/tables/performance_simple_effects.csv", index_col="at")
    assert effects.loc["b0", "ci_low"] < 0 < effects.loc["b0", "ci_high"]
    assert 0 < effects.loc["b1", "ci_low"] < LOG_SD * INTERACTION < effects.loc["b1", "ci_high"]


def test_default_family_covers_each_outcome_factor_and_interaction(tmp_path, events):
    tests = tabulate_tests(fit_performance_models(create_report_data(tmp_path, events))).dropna(subset="p_holm")
    assert tests.groupby("outcome")["term"].agg(tuple).to_dict() == dict.fromkeys(
        ["log_tot", "min_ttc_s", "collision"], ("a", "b", "a × b")
    )
    assert tests["p_holm"].min() == pytest.approx(9 * tests["p"].min())


def test_named_outcomes_and_interactions_replace_the_defaults(tmp_path, events):
    data = create_report_data(tmp_path, events.eval("max_offset_m = tot_s"), outcomes=["max_offset_m"], interactions=[])
    [model] = fit_performance_models(data)
    assert model.measure.label == "Max offset (m)"
    assert list(model.tests) == [("a",), ("b",), ("trial",)]


def test_non_responses_without_an_alarm_are_censored_and_compared_with_alarms(tmp_path, events):
    is_silent = events["a"] == "a1"
    is_censored = is_silent & (events["tot_s"] > 1.5)
    events = events.assign(
        kind=np.where(is_silent, "no_alarm", "takeover"),
        status=np.where(is_censored, "no_takeover", "ok"),
        response_time_s=events["tot_s"].mask(is_censored, 1.5),
        response_censored=is_censored,
    )
    [model] = fit_no_alarm_models(create_report_data(tmp_path, events, outcomes=["tot_s"]))
    assert len(model.analysis.table) == len(events)
    assert model.analysis.censored_mask.sum() == is_censored.sum() > 5
    effect = model.analysis.estimate_simple_contrasts("a", "b").iloc[1]
    assert 0 < effect["ci_low"] < LOG_SD * INTERACTION < effect["ci_high"]


@pytest.mark.parametrize(("before_s", "expected_outcome"), [(4.0, "log_tot"), (10.0, "tot_from_tor_s")])
def test_time_from_tor_replaces_tot_if_the_monitoring_interval_varies(tmp_path, events, before_s, expected_outcome):
    events = events.assign(request_stages="monitoring+tor", tot_from_tor_s=events["tot_s"])
    data = create_report_data(tmp_path, events)
    trials = events.assign(monitoring_before_s=np.where(events["a"] == "a0", 4.0, before_s))
    data.run_records = RunRecords(trials, pd.DataFrame())
    assert list_performance_measures(data)[0].outcome_name == expected_outcome


def test_report_counts_trials_that_the_automation_decided(tmp_path, events):
    is_assisted = (events["a"] == "a1") & (events["b"] == "b1") & ~events["collision"]
    events = events.assign(automation_assisted=is_assisted, collision_or_assisted=events["collision"] | is_assisted)
    builder = ReportBuilder(tmp_path / "report", is_synthetic=False)
    write_effects(builder, create_report_data(tmp_path, events, outcomes=["sdlp_m"]))
    text = " ".join(block.text for block in builder.blocks)
    count = is_assisted.sum()
    assert f"a1, b0: 0 of 20; a1, b1: {count} of 20; All: {count} of 80" in text
    columns = {measure.column for measure in list_performance_measures(create_report_data(tmp_path, events))}
    assert columns & {"collision", "collision_or_assisted"} == {"collision_or_assisted"}


def test_default_outcomes_are_comparable_with_lane_centring_and_mixed_stages(tmp_path, events):
    is_changed = events["a"] == "a1"
    events = events.assign(
        lane_centring_s=3.0 * is_changed, request_stages=np.where(is_changed, "monitoring+tor", "tor")
    )
    columns = {measure.column for measure in list_performance_measures(create_report_data(tmp_path, events))}
    assert {"vehicle_sdlp_m", "vehicle_peak_lateral_mps2", "tot_from_tor_s"} <= columns
    assert columns.isdisjoint({"sdlp_m", "peak_lateral_mps2", "tot_s", "hands_on_s", "eyes_on_road_s"})


@pytest.mark.parametrize("lane_centring_s", [0.0, 3.0])
def test_chosen_outcomes_get_a_warning_with_lane_centring(tmp_path, events, lane_centring_s):
    events = events.assign(lane_centring_s=lane_centring_s * (events["a"] == "a1"))
    builder = ReportBuilder(tmp_path / "report", is_synthetic=False)
    write_effects(builder, create_report_data(tmp_path, events, outcomes=["sdlp_m"]))
    assert any("omit the time under lane centring" in block.text for block in builder.blocks) == bool(lane_centring_s)


def test_act_trajectories_count_from_the_tor_after_a_monitoring_request(events):
    trials = events.iloc[:1].assign(tor_onset_s=7.0, hazard_type="vehicle")
    frames = pd.DataFrame({"simulated_s": [0.0, 12.0], "act": [6.0, 0.0]})
    figure = plot_act_trajectories(trials, {tuple(trials[["participant", "trial"]].iloc[0]): frames}, False)
    median_line = figure.axes[0].lines[0]
    assert np.interp(0, *median_line.get_data()) == pytest.approx(2.5)


def test_quartiles_count_non_responses():
    times_s = stats.uniform.ppf(np.arange(1, 101) / 100)
    quartiles_s = compute_quartiles_s(times_s.clip(max=0.6), times_s > 0.6)
    assert quartiles_s == pytest.approx({"q1_s": 0.25, "median_s": 0.5, "q3_s": np.nan}, nan_ok=True)
