"""What a new process imports, and how the command line reports an error."""

import subprocess
import sys

import pytest

from support.processes import run_cli
from support.studies import make_study


def list_imported_modules(code):
    """Run `code` in a new process, and return the names in its sys.modules."""
    program = f"{code}\nimport sys\nprint(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", program], text=True).splitlines()[-1].split())


def test_help_imports_no_large_library():
    modules = list_imported_modules("from takeover.cli import app\napp(['sweep', '--help'], standalone_mode=False)")
    assert "takeover.models.registry" in modules
    assert not modules & {"numpy", "pandas", "torch"}


def test_opening_a_study_imports_no_large_part_of_scipy(tmp_path):
    make_study(tmp_path)
    modules = list_imported_modules(f"from takeover.workflows.context import open_study\nopen_study({str(tmp_path)!r})")
    assert "takeover.labeling.measures.registry" in modules
    assert not modules & {"scipy.ndimage", "scipy.signal", "scipy.spatial", "scipy.stats"}


def test_child_processes_of_a_run_do_not_import_pandas():
    names = ("console", "recorder", "render", "simulation", "video")
    modules = list_imported_modules(
        "\n".join(f"import takeover.experiment.realtime.processes.{name}" for name in names)
    )
    assert "takeover.recording.recorder" in modules
    assert "pandas" not in modules


@pytest.mark.slow
def test_session_without_a_model_does_not_import_torch(tmp_path):
    make_study(tmp_path, only_scenarios=["03_jaywalker"])
    code = f"""
import takeover.experiment.realtime.launcher
from takeover import workflows
workflows.simulate({str(tmp_path)!r}, 1)
workflows.report({str(tmp_path)!r})
"""
    modules = list_imported_modules(code)
    assert "takeover.analysis.report.writer" in modules
    assert "torch" not in modules


def test_user_error_exits_without_a_traceback(tmp_path):
    result = run_cli("label", tmp_path)
    assert result.returncode == 1
    assert result.stderr.startswith(f"Error: {tmp_path / 'study.yaml'} does not exist.")
    assert "Traceback" not in result.stderr
