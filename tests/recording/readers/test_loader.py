import pytest

from takeover.common.errors import TakeoverError
from takeover.recording.readers.loader import load_streams


def test_oversized_file_is_rejected_unread(tmp_path):
    with (tmp_path / "large.xdf").open("wb") as file:
        file.truncate(5_000_000_000)
    with pytest.raises(TakeoverError, match=r"5\.0 GB, and the limit is 2 GB"):
        load_streams(tmp_path / "large.xdf")
