"""Pilots, changed settings, withdrawals and replacements in a simulated cohort."""

import shutil

import pandas as pd
import pytest

from support.processes import run_cli, start_cli, wait_until
from support.studies import make_study, rewrite_run
from takeover import workflows
from takeover.common.errors import TakeoverError
from takeover.experiment.visit.enrollment import find_free_indices, is_dropout
from takeover.experiment.visit.visit import list_changed_settings, open_visit
from takeover.study.directory import Study
from takeover.workflows.context import open_study


@pytest.fixture(scope="module")
def simulated_study(tmp_path_factory):
    directory = tmp_path_factory.mktemp("cohort")
    make_study(directory, only_scenarios=["03_jaywalker", "07_accident"], models={"preset": "short", "folds": 2})
    workflows.simulate(directory, 4)
    return directory


@pytest.fixture
def study_directory(simulated_study, tmp_path):
    return shutil.copytree(simulated_study, tmp_path / "study")


@pytest.mark.slow
def test_pilot_is_not_counted(study_directory):
    rewrite_run(study_directory / "raw/V02/run-001", pilot=True)
    report = workflows.report(study_directory).read_text(encoding="utf-8")
    assert "2 trials of virtual participants, of pilots" in report
    assert pd.read_csv(study_directory / "report/tables/trials.csv")["Participants"].item() == 3
    assert find_free_indices(Study(study_directory), synthetic=True, count=2) == [1, 4]


@pytest.mark.slow
def test_changed_setting_is_reported(study_directory):
    assert list_changed_settings(open_study(study_directory).session_config, True) == []
    path = study_directory / "study.yaml"
    path.write_text(path.read_text().replace("brake: 0.1", "brake: 0.3"))
    [message] = list_changed_settings(open_study(study_directory).session_config, True)
    assert message.startswith("experiment.takeover.brake has changed")
    assert message.endswith("from 0.1 to 0.3.")
    workflows.simulate(study_directory, 1)
    workflows.report(study_directory)
    [row] = pd.read_csv(study_directory / "report/tables/changed_settings.csv").to_numpy().tolist()
    assert row[:4] == ["experiment.takeover.brake", 0.1, 0.3, "V05, run-001"]


@pytest.mark.slow
def test_withdrawal_leaves_only_the_pseudonym(study_directory, no_onnx):
    workflows.train(study_directory)
    workflows.report(study_directory)
    assert run_cli("withdraw", study_directory, "V02").returncode == 1  # not confirmed
    assert (study_directory / "raw/V02").exists()
    assert (
        "the model forecast, the model must, the report" in run_cli("withdraw", study_directory, "V02", "--yes").stdout
    )
    files = [path.relative_to(study_directory) for path in study_directory.rglob("*") if path.is_file()]
    pooled_results = {
        str(path) for path in files if path.parts[0] in ("derived", "models", "report") and path.parent.name[0] != "V"
    }
    assert pooled_results == {"models/forecast/STALE.txt", "models/must/STALE.txt", "report/index.html"}
    mentions = [
        str(path)
        for path in files
        if path.parent.name != ".locks"
        and ("V02" in str(path) or (".json" in path.name and b"V02" in (study_directory / path).read_bytes()))
    ]
    assert mentions == ["raw/withdrawals.jsonl"]
    assert "1 participant withdrew" in workflows.report(study_directory).read_text(encoding="utf-8")
    assert find_free_indices(Study(study_directory), synthetic=True) == [1]
    with pytest.raises(TakeoverError, match="has withdrawn"):
        open_visit(open_study(study_directory).session_config, "V02", True)


@pytest.mark.real_time
def test_replacement_inherits_the_dropouts_index(study_directory):
    study = Study(study_directory)
    with start_cli("run", study_directory, "R01", "--virtual", "--replaces", "V03"):  # killed on exit
        wait_until(lambda: is_dropout(study, "V03"))
    assert study.list_runs("R01")[0].info["trials"] == study.list_runs("V03")[0].info["trials"]
    assert study.list_runs("R01")[0].info["row"] == 2
    assert find_free_indices(study, synthetic=True) == [4]
    assert workflows.label(study_directory).query("dropout")["participant"].unique().tolist() == ["V03"]
