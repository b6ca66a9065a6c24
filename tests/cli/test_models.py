import re

import pytest
from typer.testing import CliRunner

from takeover.cli import app
from takeover.models.registry import MODELS, SPLIT_DESCRIPTIONS


def list_help_words(command):
    help_text = CliRunner().invoke(app, [command, "--help"], terminal_width=1000).output
    return set(re.findall(r"[\w-]+", help_text))


@pytest.mark.parametrize("command", ["train", "sweep", "monitor"])
def test_help_lists_every_model(command):
    assert set(MODELS) <= list_help_words(command)


def test_sweep_help_lists_every_sweep():
    sweeps = {kind for spec in MODELS.values() for kind in spec.sweeps}
    assert sweeps <= list_help_words("sweep")


def test_sweep_help_lists_every_split():
    assert set(SPLIT_DESCRIPTIONS) <= list_help_words("sweep")
