"""Withdrawal excludes concurrent work, and leaves nothing of the participant in the study."""

import shutil
import signal
import subprocess
import sys

import pytest

from support.studies import extract_stored_study, make_study
from takeover import workflows
from takeover.common.errors import TakeoverError
from takeover.study.directory import Study

pytestmark = pytest.mark.slow

KILLED_EXPORT_PROGRAM = """
import os, pathlib, signal, sys
from takeover import workflows
pathlib.Path.rename = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
workflows.export(*sys.argv[1:])
"""


@pytest.fixture(scope="module")
def exported_study(tmp_path_factory):
    directory = extract_stored_study(tmp_path_factory.mktemp("stored"), "study")
    workflows.export(directory, directory / "bids")
    (directory / "exports.jsonl").unlink()  # Release 0.1 did not write this file.
    return directory


@pytest.fixture
def study_directory(exported_study, tmp_path):
    return shutil.copytree(exported_study, tmp_path / "study")


def read_files(directory):
    return {
        path.relative_to(directory).as_posix(): path.read_bytes() for path in directory.rglob("*") if path.is_file()
    }


def list_participant_files(directory, recording):
    """Return the files that name V02 or equal their recording."""
    return [
        name
        for name, data in read_files(directory).items()
        if ".locks" not in name and ("V02" in name or data == recording or (b"V02" in data and "xdf" not in name))
    ]


@pytest.mark.parametrize(
    ("command", "arguments", "function_path"),
    [
        ("train", [], "takeover.models.training.train_study.train_study"),
        ("sweep", ["fusion"], "takeover.models.evaluation.sweeps.run_sweep"),
        ("report", [], "takeover.analysis.report.writer.write_report"),
        ("export", ["out"], "takeover.exchange.bids._write_data_set"),
        ("label", [], "takeover.labeling.cache.assign_tot_classes"),
    ],
)
def test_withdrawal_is_rejected_while_a_command_uses_the_data(
    study_directory, monkeypatch, command, arguments, function_path
):
    monkeypatch.chdir(study_directory)
    (study_directory / "derived/events.csv").unlink()
    monkeypatch.setattr(function_path, lambda *_: workflows.withdraw(study_directory, "V02"))
    with pytest.raises(TakeoverError, match=f"`takeover {command}` is running"):
        getattr(workflows, command)(study_directory, *arguments)
    assert (study_directory / "raw/V02/run-001/recording.xdf").exists()
    assert not (study_directory / "raw/withdrawals.jsonl").exists()
    # `train` stores the forecast before it trains MUST.
    models = ["cogformer", "forecast", "must"] if command == "train" else ["cogformer", "must"]
    assert workflows.withdraw(study_directory, "V02") == [f"the model {name}" for name in models]


@pytest.mark.parametrize("source", [None, "x = (", "import a_missing_package", "raise SystemExit(1)"])
def test_withdrawal_succeeds_with_a_missing_or_broken_plugin(study_directory, source):
    with (study_directory / "study.yaml").open("a", encoding="utf-8") as file:
        file.write("plugins: [lab.py]\n")
    if source:
        (study_directory / "lab.py").write_text(source)
    with pytest.raises((TakeoverError, SystemExit)):
        Study(study_directory)
    recording = (study_directory / "raw/V02/run-001/recording.xdf").read_bytes()

    workflows.withdraw(study_directory, "V02")

    assert list_participant_files(study_directory, recording) == ["raw/withdrawals.jsonl"]


def test_withdrawal_erases_every_copy_of_the_data(study_directory, tmp_path):
    raw_directory = study_directory / "raw"
    recording = (raw_directory / "V02/run-001/recording.xdf").read_bytes()
    process = subprocess.run([sys.executable, "-c", KILLED_EXPORT_PROGRAM, study_directory, tmp_path / "out"])
    assert process.returncode == -signal.SIGKILL
    assert (tmp_path / ".out.partial/sub-V02").is_dir()
    shutil.copytree(study_directory / "bids", study_directory / "tmpk3j9x1ab/bids")  # a killed export of release 0.1
    for copy in (raw_directory / "V02_backup", raw_directory / "renamed", study_directory / "backup/raw/V02"):
        shutil.copytree(raw_directory / "V02", copy)
    shutil.copytree(raw_directory / "V02/run-001", raw_directory / "V03/run-002")
    for copy in (study_directory / "look.xdf", raw_directory / "V04/run-001/recording.xdf"):
        copy.write_bytes(recording)
    for temporary_name in ("derived/.77-events.csv", "models/drowsydg/.77-predictions.parquet", "truth/.77-V02.json"):
        (study_directory / temporary_name).parent.mkdir(exist_ok=True)
        (study_directory / temporary_name).write_text("V02,1.214")
    (study_directory / "models/must/settings.json").write_text("")
    other_runs = {name: read_files(raw_directory / name / "run-001") for name in ("V01", "V03", "V05")}

    workflows.withdraw(study_directory, "V02")
    assert list_participant_files(tmp_path, recording) == ["study/raw/withdrawals.jsonl"]
    assert sorted(path.name for path in raw_directory.glob("*/")) == ["V01", "V03", "V04", "V05"]
    assert other_runs == {name: read_files(raw_directory / name / "run-001") for name in other_runs}
    assert (raw_directory / "V03/ratings.jsonl").exists()
    assert (study_directory / "bids/participants.tsv").read_text().count("sub-") == 4


def test_withdrawal_warns_of_files_that_it_cannot_erase(study_directory, tmp_path, caplog):
    workflows.export(study_directory, tmp_path / "published")
    shutil.copyfile(study_directory / "derived/events.csv", study_directory / "my_analysis.csv")
    workflows.withdraw(study_directory, "V02")
    assert ["published" in message for message in caplog.messages] == [True, False]
    assert "my_analysis.csv still mentions V02" in caplog.messages[1]


def test_withdrawal_keeps_another_participants_misplaced_files(tmp_path):
    raw_directory = make_study(tmp_path, only_scenarios=["07_accident"]) / "raw"
    workflows.simulate(tmp_path, 2)
    first_path = raw_directory / "V01/run-001/recording.xdf"
    second_path = raw_directory / "V02/run-001/recording.xdf"
    first_data = first_path.read_bytes()
    first_path.write_bytes(second_path.read_bytes())
    second_path.write_bytes(first_data)
    workflows.withdraw(tmp_path, "V02")
    assert [path.read_bytes() == first_data for path in raw_directory.rglob("*.xdf")] == [True]


def test_withdrawn_participant_restored_from_a_backup_is_not_analysed(study_directory, exported_study, caplog):
    workflows.withdraw(study_directory, "V02")
    shutil.copytree(exported_study / "raw/V02", study_directory / "raw/V02")
    assert "V02" not in set(workflows.label(study_directory)["participant"])
    assert "V02 has withdrawn" in caplog.text


@pytest.mark.parametrize("directory_name", [".", "analysis", "raw/V03"])
def test_withdrawal_keeps_the_directory_of_a_stray_run_json(study_directory, directory_name):
    directory = study_directory / directory_name
    directory.mkdir(exist_ok=True)
    (directory / "paper.R").write_text("x")
    shutil.copy(study_directory / "raw/V02/run-001/run.json", directory)
    workflows.withdraw(study_directory, "V02")
    assert (directory / "paper.R").exists()
    assert not (directory / "run.json").exists()
    assert sorted(path.parts[-3] for path in study_directory.glob("raw/*/*/*.xdf")) == ["V01", "V03", "V04", "V05"]


@pytest.mark.parametrize("moves", [[("V03", "V02/V03")], [("V02", "swap"), ("V03", "V02"), ("swap", "V03")]])
def test_withdrawal_is_rejected_if_it_would_delete_another_participants_only_run(study_directory, moves):
    raw_directory = study_directory / "raw"
    for source, destination in moves:
        (raw_directory / source).rename(raw_directory / destination)
    original_files = read_files(raw_directory)
    with pytest.raises(TakeoverError, match="was recorded as V03, so nothing was changed"):
        workflows.withdraw(study_directory, "V02")
    assert read_files(raw_directory) == original_files


def test_withdrawal_deletes_an_export_with_an_ambiguous_label(study_directory, caplog):
    for label in ("V02x001", "V02x002"):  # as for V02 and V-02
        (study_directory / "bids" / f"sub-{label}").mkdir()
    workflows.withdraw(study_directory, "V02")
    assert not (study_directory / "bids").exists()
    assert "Export again" in caplog.text
