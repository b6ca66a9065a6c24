"""Fills the numba and bytecode caches, so that the test workers do not each compile the same code."""

import tempfile
from pathlib import Path

import pytest

from support.studies import make_study
from support.synthetic import make_random_pairs
from takeover import workflows
from takeover.labeling import act

if __name__ == "__main__":
    act(make_random_pairs(1))
    with tempfile.TemporaryDirectory() as directory:
        workflows.rehearse(make_study(Path(directory), only_scenarios=["03_jaywalker"]))
    pytest.main(["--collect-only", "-qq", "-n0"])
