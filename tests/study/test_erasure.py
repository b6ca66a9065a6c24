from support.studies import make_study
from takeover.study.directory import Study
from takeover.study.erasure import erase_derived_data


def test_erasing_derived_tables_keeps_the_labs_files(tmp_path):
    study = Study(make_study(tmp_path))
    study.derived_directory.mkdir()
    for name in ("notes.csv", ".4711-notes.csv", "lab_notes.csv"):
        (study.derived_directory / name).touch()
    erase_derived_data(study, "P01", ["notes.csv"])
    assert [path.name for path in study.derived_directory.iterdir()] == ["lab_notes.csv"]
