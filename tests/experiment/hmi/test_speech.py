"""The choice between bundled prompts and a study's recordings."""

import pytest

from support.studies import make_study
from takeover.experiment.hmi.speech import find_prompt_files
from takeover.workflows.context import open_study


def test_bundled_prompt_is_used_only_for_its_own_text(tmp_path):
    ndrts = {"phone": "Please use your phone", "drink": "Bitte trinken", "video": "Bitte zusehen"}
    make_study(tmp_path, experiment={"ndrts": ndrts})
    recording_path = tmp_path / "prompts" / "Video.WAV"
    recording_path.parent.mkdir()
    recording_path.touch()
    paths = find_prompt_files(open_study(tmp_path).session_config)
    assert paths["drink"] is None
    assert paths["video"] == recording_path
    assert all(paths[name].stat().st_size > 3000 for name in ("phone", "calibrate", "baseline"))


@pytest.mark.parametrize("protocol", ["cogload", "drowsiness"])
def test_every_prompt_of_a_protocol_is_bundled(tmp_path, protocol):
    config = open_study(make_study(tmp_path, protocol=protocol)).session_config
    assert all(path.is_file() for path in find_prompt_files(config).values())
