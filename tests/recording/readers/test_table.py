from support.device_files import write_rows
from takeover.recording.readers.loader import load_streams


def test_headerless_commas_separate_columns(tmp_path):
    [stream], _ = load_streams(write_rows(tmp_path / "table.csv", [], [[0, 1], [500, 501]]), rate_hz=1)
    assert stream.values.tolist() == [[0, 500], [1, 501]]
