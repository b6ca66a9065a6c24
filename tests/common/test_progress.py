import pytest

from takeover.common.progress import show_elapsed_time, track_progress

DESCRIPTION = "Reading [red] [/b]"


def test_description_is_not_parsed_as_markup(capsys):
    assert list(track_progress("ab", DESCRIPTION)) == ["a", "b"]
    assert DESCRIPTION in capsys.readouterr().err


@pytest.mark.parametrize("is_terminal", [True, False])
def test_elapsed_time_is_shown_only_in_a_terminal(capsys, monkeypatch, is_terminal):
    monkeypatch.setenv("TTY_COMPATIBLE", str(int(is_terminal)))
    monkeypatch.setenv("TERM", "xterm")
    with show_elapsed_time(DESCRIPTION):
        pass
    output = capsys.readouterr()
    assert (DESCRIPTION in output.err, bool(output.err), output.out) == (is_terminal, is_terminal, "")
