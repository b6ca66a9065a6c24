import pickle
import subprocess
import sys
from fractions import Fraction

import pytest

from takeover.common.errors import TakeoverError
from takeover.study.directory import Study
from takeover.study.plugins import Registry


def open_study_with_plugin(directory, source):
    directory.mkdir(exist_ok=True)
    (directory / "study.yaml").write_text("format_version: 1\nplugins: [lab.py]\n")
    (directory / "lab.py").write_text(f"from fractions import Fraction\n{source}\n")
    return Study(directory)


@pytest.fixture
def registry():
    return Registry("fraction", [Fraction(1, 2)], lambda value: isinstance(value, Fraction), str)


def test_registry_lists_builtins_then_plugins_of_the_last_opened_study(tmp_path, registry):
    open_study_with_plugin(tmp_path / "first", "THIRD = Fraction(1, 3)")
    assert list(registry) == ["1/2", "1/3"]
    open_study_with_plugin(tmp_path / "second", "QUARTER = Fraction(1, 4)")
    assert list(registry) == ["1/2", "1/4"]


def test_edited_plugin_is_loaded_again(tmp_path, registry):
    open_study_with_plugin(tmp_path, "VALUE = Fraction(1, 3)")
    assert "1/3" in registry
    open_study_with_plugin(tmp_path, "VALUE = Fraction(1, 5)")
    assert list(registry) == ["1/2", "1/5"]


def test_plugin_cannot_replace_a_builtin(tmp_path, registry):
    open_study_with_plugin(tmp_path, "HALF = Fraction(1, 2)")
    with pytest.raises(TakeoverError, match=r"lab\.py: a fraction named '1/2' exists"):
        list(registry)


@pytest.mark.parametrize(("source", "expected"), [("x = (", "SyntaxError"), ("Fraction(1, 0)", "ZeroDivisionError")])
def test_plugin_error_names_the_line(tmp_path, source, expected):
    with pytest.raises(TakeoverError, match=rf"lab\.py, line 2: {expected}"):
        open_study_with_plugin(tmp_path, source)


def test_missing_plugin_names_the_setting(tmp_path):
    (tmp_path / "study.yaml").write_text("format_version: 1\nplugins: [lab.py]\n")
    with pytest.raises(TakeoverError, match=r"line 2, plugins\.1: .*lab\.py does not exist"):
        Study(tmp_path)


def test_instance_of_a_plugin_class_reaches_another_process(tmp_path):
    plugins = open_study_with_plugin(tmp_path, "class Step:\n    title = 'from the lab'").plugins
    payload = pickle.dumps((plugins, plugins.modules[0].Step()))
    program = "import pickle, sys; print(pickle.load(sys.stdin.buffer)[1].title)"
    assert subprocess.check_output([sys.executable, "-c", program], input=payload).strip() == b"from the lab"
