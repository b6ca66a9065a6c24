from takeover.study.json_lines import append_entries, read_entries


def test_truncated_entry_does_not_corrupt_the_next(tmp_path):
    path = tmp_path / "log.jsonl"
    append_entries(path, [{"n": 1}, {"n": 2}])
    path.write_bytes(path.read_bytes()[:-4])
    append_entries(path, [{"n": 3}])
    assert read_entries(path) == [{"n": 1}, {"n": 3}]
