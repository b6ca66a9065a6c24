from takeover.study.json_lines import append_entries, parse_log


def test_truncated_line_is_invalid_without_affecting_later_entries(tmp_path):
    path = tmp_path / "log.jsonl"
    path.write_text('{"n": 1}\n{"n": ')
    assert parse_log(path) == {1: {"n": 1}, 2: None}
    append_entries(path, [{"n": 3}])
    assert parse_log(path) == {1: {"n": 1}, 2: None, 3: {"n": 3}}
