import os
import shutil

import pytest

from support.processes import wait_until
from support.studies import extract_stored_study
from takeover import workflows
from takeover.review.clips import list_clips
from takeover.review.overview import build_overview
from takeover.review.overview_cache import SummaryCache
from takeover.review.overview_summary import compute_sensor_coverage
from takeover.study.event_log import append_log_entry
from takeover.workflows.context import open_study


@pytest.fixture
def context(tmp_path):
    """The stored study, reduced to V01 and V02."""
    study_directory = extract_stored_study(tmp_path, "study")
    for directory in study_directory.glob("raw/V0[3-5]"):
        shutil.rmtree(directory)
    return open_study(study_directory)


@pytest.fixture
def get_overview(context):
    cache = SummaryCache(context.study, context.labeling)
    return lambda: build_overview(context.session_config, cache)


def wait_for_labels(get_overview):
    wait_until(lambda: all(row.freshness != "updating" for row in get_overview().participants))
    return get_overview()


def list_freshness(overview):
    return [row.freshness for row in overview.participants]


def test_only_a_change_that_affects_the_summary_is_labelled_and_the_request_does_not_wait(context, get_overview):
    assert [row.progress for row in get_overview().participants] == [None, None]
    progress = wait_for_labels(get_overview).participants[0].progress
    assert progress.clip_count == len(list_clips(context.study, "V01")) == 3
    assert (progress.usable_trial_count, progress.planned_trial_count, progress.next_step) == (1, 1, None)

    raw_directory = context.study.raw_directory
    ratings_path = raw_directory / "V01/ratings.jsonl"
    ratings_path.unlink(missing_ok=True)
    for phase, scale in (("on", "valence"), ("on", "arousal"), ("after", "valence")):
        append_log_entry(ratings_path, trial=1, attempt=1, phase=phase, scale=scale, value=5)
    append_log_entry(
        raw_directory / "V02/corrections.jsonl", trial=1, attempt=1, kind="exclusion", excluded=True, reason="asleep"
    )
    overview = get_overview()
    assert list_freshness(overview) == ["current", "updating"]
    assert overview.participants[0].progress.rated_clip_count == 1
    assert overview.participants[1].progress.usable_trial_count == 1  # the previous value
    scenario_counts = [count for count in wait_for_labels(get_overview).level_counts if count.factor == "scenario"]
    assert [(count.usable_trial_count, count.planned_trial_count) for count in scenario_counts] == [(1, 2)]


def test_dropout_vacates_a_design_index_and_a_copied_run_is_a_problem(context, get_overview):
    study = context.study
    workflows.dropout(study.directory, "V01")
    shutil.copytree(study.raw_directory / "V02", study.raw_directory / "V09")
    overview = wait_for_labels(get_overview)
    dropout, _, copy = (row.progress for row in overview.participants)
    assert dropout.dropout
    assert overview.vacant_design_indices == [0]
    assert "It was recorded as V02" in copy.problems[0]
    assert copy.planned_trial_count == 0


def test_run_in_progress_is_not_labelled(context, get_overview):
    for run_directory in context.study.raw_directory.glob("*/run-001"):
        (run_directory / "checksums.json").unlink(missing_ok=True)
        os.utime(run_directory / "recording.xdf")
    assert list_freshness(get_overview()) == ["recording", "recording"]


def test_run_without_a_sensor_counts_as_not_covered():
    keys = ("run", "stream", "role", "nominal_hz", "expected_samples", "valid_samples")
    streams = [
        ("run-001", "takeover.ego", None, 30, 900, 900),
        ("run-001", "Watch", "ppg", 100, 3000, 2000),
        ("run-002", "takeover.ego", None, 30, 300, 300),
    ]
    assert compute_sensor_coverage([dict(zip(keys, row, strict=True)) for row in streams]) == {"Watch": 0.5}
