import shutil

import pytest

from takeover.common.errors import TakeoverError
from takeover.common.links import LINK_DIRECTORY, LinkStore, erase_links


def get_next_port(study_directory, port=0):
    with LinkStore(study_directory, "run").create_listener("P01", port, tablet=False) as listener:
        return listener.getsockname()[1]


def test_token_is_stable_and_specific_to_role_and_participant(tmp_path):
    keys = [(role, participant) for role in ("run", "review") for participant in ("P01", "P02", None)]
    tokens = [LinkStore(tmp_path, role).get_token(participant) for role, participant in keys]
    assert len(set(tokens)) == len(keys)
    assert [LinkStore(tmp_path, role).get_token(participant) for role, participant in keys] == tokens
    assert [LinkStore(tmp_path, "run").find_participant(token) for token in tokens] == ["P01", "P02", *[None] * 4]


def test_copy_of_a_study_rejects_the_tokens_of_the_original(tmp_path):
    original_directory = tmp_path / "original"
    original_directory.mkdir()
    token = LinkStore(original_directory, "review").get_token("P01")
    copied_links = LinkStore(shutil.copytree(original_directory, tmp_path / "copy"), "review")
    assert copied_links.find_participant(token) is None
    assert copied_links.get_token("P01") != token


def test_damaged_link_is_replaced(tmp_path):
    links = LinkStore(tmp_path, "review")
    links.get_token("P01")
    (tmp_path / LINK_DIRECTORY / "review" / "P01.json").write_text("{")
    assert links.find_participant(links.get_token("P01")) == "P01"


def test_erasure_revokes_only_that_participant(tmp_path):
    links = LinkStore(tmp_path, "review")
    tokens = [links.get_token(participant) for participant in ("P01", "P02")]
    erase_links(tmp_path, "P01")
    assert [links.find_participant(token) for token in tokens] == [None, "P02"]


def test_previous_port_is_reused(tmp_path):
    assert get_next_port(tmp_path) == get_next_port(tmp_path)


def test_port_in_use_is_replaced_with_a_warning_unless_requested(tmp_path, caplog):
    with LinkStore(tmp_path, "run").create_listener("P01", 0, tablet=False) as listener:
        busy_port = listener.getsockname()[1]
        assert get_next_port(tmp_path) != busy_port
        assert f"port {busy_port} is in use" in caplog.text
        with pytest.raises(TakeoverError, match=f"Port {busy_port} cannot be used"):
            get_next_port(tmp_path, busy_port)
