"""The registry of measures, with the example plugin docs/examples/minimum_speed.py."""

import re
import shutil

import numpy as np
import pandas as pd
import pytest

from support.imported_tables import import_tables, make_braking_pairs
from support.maneuvers import make_attempt, make_ego
from support.paths import REPOSITORY_ROOT
from support.studies import extract_stored_study, load_recording
from takeover import workflows
from takeover.labeling.measures.definition import MeasureError
from takeover.labeling.measures.registry import MEASURES, build_event_table, compute_measures
from takeover.models.inference.staleness import get_stale_reason
from takeover.study.plugins import activate_plugins
from takeover.workflows.context import open_study

EXAMPLE_PATH = REPOSITORY_ROOT / "docs/examples/minimum_speed.py"


def install_example(study_directory):
    with (study_directory / "study.yaml").open("a", encoding="utf-8") as file:
        file.write(f"\nplugins: [{EXAMPLE_PATH.name}]\n")
    return shutil.copyfile(EXAMPLE_PATH, study_directory / EXAMPLE_PATH.name)


def activate_source(directory, source):
    (directory / "lab.py").write_text(f"from takeover.labeling import Measure\n{source}\n")
    activate_plugins([directory / "lab.py"])


@pytest.fixture
def imported_study(tmp_path):
    """A labelled study whose one driver brakes to a standstill."""
    import_tables(tmp_path, pairs=make_braking_pairs())
    return tmp_path / "study"


@pytest.fixture(scope="module")
def extended_study(tmp_path_factory):
    """The stored study with the example plugin, and its column digests without it."""
    directory = extract_stored_study(tmp_path_factory.mktemp("stored"), "study")
    digests = open_study(directory).load_cohort().column_digests
    install_example(directory)
    workflows.report(directory)
    return directory, digests


def test_docs_table_lists_each_measure_in_order():
    section = (REPOSITORY_ROOT / "docs/data.md").read_text(encoding="utf-8").partition("## events.csv")[2]
    rows = re.findall(r"^\| `([a-z0-9_]+)` \| (\w+) \| (.*) \|$", section, re.MULTILINE)
    assert rows == [(name, measure.dtype.__name__, measure.description) for name, measure in MEASURES.items()]


@pytest.mark.slow
def test_example_measure_is_a_column_of_events_csv(extended_study):
    directory, _ = extended_study
    event = pd.read_csv(directory / "derived/events.csv").iloc[0]
    tor_s = event["tor_time_s"]
    ego = load_recording(directory, "V01").ego.select_interval(tor_s + event["tot_s"], tor_s + event["on_s"])
    assert event["min_speed_kmh"] == pytest.approx(3.6 * np.hypot(ego["vx_mps"], ego["vy_mps"]).min(), abs=0.01)


@pytest.mark.slow
def test_example_measure_is_in_the_report(extended_study):
    directory, _ = extended_study
    assert pd.read_csv(directory / "report/tables/scenarios.csv")["Minimum speed (km/h)"].notna().all()
    assert "Minimum speed" in (directory / "report/index.html").read_text(encoding="utf-8")


@pytest.mark.slow
def test_example_measure_keeps_trained_models_valid(extended_study):
    directory, digests = extended_study
    context = open_study(directory)
    labels = context.load_cohort()
    assert labels.column_digests.items() > digests.items()
    for model in ("must", "cogformer"):
        assert get_stale_reason(context.study, labels, directory / "models" / model / "settings.json") is None


def test_editing_a_plugin_relabels(imported_study):
    path = install_example(imported_study)
    assert workflows.label(imported_study)["min_speed_kmh"].tolist() == [0]
    path.write_text(path.read_text().replace("speeds_mps.min()", "np.max(speeds_mps)"))
    assert workflows.label(imported_study)["min_speed_kmh"].tolist() == pytest.approx([3.6 * 14])


def test_plugin_error_names_its_line_and_is_not_taken_for_damage(imported_study):
    (imported_study / "raw/P01/run-001/checksums.json").unlink()  # Other errors now count as damaged data.
    path = install_example(imported_study)
    path.write_text(path.read_text().replace('"vy_mps"', '"vz_mps"'))
    with pytest.raises(MeasureError, match=r"P01, trial 1\. .*minimum_speed\.py, line \d+: ValueError"):
        workflows.label(imported_study)


def test_shared_computation_runs_once(tmp_path):
    source = """
calls = []
def compute(attempt):
    calls.append(attempt)
    return {"first": len(calls), "second": len(calls)}
FIRST = Measure("first", int, "", compute)
SECOND = Measure("second", int, "", compute)
"""
    activate_source(tmp_path, source)
    values = compute_measures(make_attempt(make_ego()))
    assert (values["first"], values["second"]) == (1, 1)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("A = Measure('a', float, '', lambda _: {'a': 1, 'b': 2})", r"returned \['b'\]"),
        ("A = Measure('a', float, '', lambda _: {'tot_s': 2})", r"returned \['tot_s'\]"),
        ("A = Measure('a', float, '', id)\nB = Measure('b', float, '', id)", "a, b share a `compute`"),
    ],
)
def test_result_that_does_not_match_its_measures_is_an_error(tmp_path, source, message):
    activate_source(tmp_path, source)
    with pytest.raises(MeasureError, match=message):
        compute_measures(make_attempt(make_ego()))


@pytest.fixture
def required_values():
    return {name: measure.dtype() for name, measure in MEASURES.items() if not measure.nullable}


@pytest.mark.parametrize(
    ("dtype", "value", "expected"),
    [("float", 1, "float64"), ("int", 1, "Int64"), ("bool", True, "boolean"), ("str", "x", "string")],
)
def test_dtype_comes_from_the_definition(tmp_path, required_values, dtype, value, expected):
    activate_source(tmp_path, f"A = Measure('a_s', {dtype}, '', None)")
    column = build_event_table([required_values | {"a_s": value}, required_values])["a_s"]
    assert column.dtype == expected
    assert column.isna().tolist() == [False, True]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"tot_ms": 1}, r"No measure defines the columns \['tot_ms'\]"),
        ({"tot_s": "fast"}, "tot_s has a value that is not of dtype float"),
        ({"pilot": None}, "pilot has an empty value"),
    ],
)
def test_row_that_does_not_match_the_measures_is_an_error(required_values, values, message):
    with pytest.raises(MeasureError, match=message):
        build_event_table([required_values | values])
