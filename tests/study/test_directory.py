import pytest

from takeover.common.errors import TakeoverError
from takeover.study.directory import Study


@pytest.fixture
def study(tmp_path):
    (tmp_path / "study.yaml").write_text("format_version: 1\n")
    return Study(tmp_path)


@pytest.mark.parametrize("name", ["../P01", "a/b", "", ".", "P 01", "-x", "P01\n", "x" * 40, "COM1"])
def test_invalid_participant_name_is_rejected(study, name):
    with pytest.raises(TakeoverError, match="cannot be a participant"):
        study.get_participant_directory(name)


def test_participant_name_that_differs_only_in_case_is_rejected(study):
    study.create_run("P01")
    with pytest.raises(TakeoverError, match="only in case"):
        study.get_participant_directory("p01")


def test_participant_lock_is_exclusive(study):
    with (
        study.lock_participant("P01"),
        pytest.raises(TakeoverError, match="Another run"),
        study.lock_participant("P01"),
    ):
        pass


def test_failure_to_write_checksums_is_logged(study, caplog):
    with study.lock_participant("P01"):
        study.create_run("P01").recording_path.touch()  # Without run.json, writing the checksums raises OSError.
    assert "the run of P01 has no checksums" in caplog.text
