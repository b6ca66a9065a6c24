from support import device_files as files
from support.device_files import make_times
from takeover.recording.readers.loader import load_streams


def test_damaged_line_is_skipped_with_a_warning(tmp_path):
    path = files.write_emotibit_raw(tmp_path)
    path.write_text(path.read_text().replace("\n", "\n5001,2,3,PG,1,100,7\n", 1))
    [stream], [warning] = load_streams(path, name="EmotiBit PG")
    assert len(stream.times_s) == len(make_times(25))
    assert "1 damaged line(s), from line 2" in warning
