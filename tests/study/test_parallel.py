import os

from takeover.study.locks import hold_exclusive_lock, hold_shared_lock
from takeover.study.parallel import import_in_workers, run_in_parallel, share_workers


def count_shared_locks(study_directory):
    return len(list(study_directory.glob(".locks/train.*.shared")))


def test_workers_follow_the_working_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "2")
    for name in ("first", "second"):
        (tmp_path / name).mkdir()
        monkeypatch.chdir(tmp_path / name)
        assert run_in_parallel(os.path.realpath, [("study",)] * 2, "") == [os.path.realpath("study")] * 2


def test_worker_holds_a_separate_shared_lock(tmp_path):
    """It then still blocks a withdrawal if its parent is killed."""
    with hold_shared_lock(tmp_path, "train"):
        assert run_in_parallel(count_shared_locks, [(tmp_path,)], "") == [2]
    with hold_exclusive_lock(tmp_path):
        assert count_shared_locks(tmp_path) == 0


def test_small_jobs_use_workers_only_if_these_are_shared(monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "2")
    jobs = [()] * 2
    assert run_in_parallel(os.getpid, jobs, "", max_new_workers=1) == [os.getpid()] * 2
    with share_workers():
        assert os.getpid() not in run_in_parallel(os.getpid, jobs, "", max_new_workers=1)
        assert run_in_parallel(os.getpid, jobs, "", max_workers=1) == [os.getpid()] * 2


def test_short_jobs_run_here_while_the_workers_import(monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "2")
    jobs = [()] * 2
    with share_workers():
        with import_in_workers("colorsys", "no_such_module"):
            assert run_in_parallel(os.getpid, jobs, "", max_new_workers=1) == [os.getpid()] * 2
        assert os.getpid() not in run_in_parallel(os.getpid, jobs, "", max_new_workers=1)
