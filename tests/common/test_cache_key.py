import numpy as np

from takeover.common.cache_key import compute_cache_key, compute_code_key, list_file_signatures


def test_key_depends_on_order_and_boundaries_of_parts():
    keys = {compute_cache_key(*parts) for parts in (["ab", "c"], ["a", "bc"], ["c", "ab"], ["abc"])}
    assert len(keys) == 4


def test_array_has_the_key_of_its_bytes():
    values = np.arange(6.0).reshape(2, 3)
    assert compute_cache_key(values.data) == compute_cache_key(values.tobytes())


def test_signature_changes_with_the_file(tmp_path):
    path = tmp_path / "events.csv"
    path.write_text("a")
    signatures = list_file_signatures([path, tmp_path, tmp_path / "missing.csv"])
    path.write_text("ab")
    assert len(signatures) == 1
    assert list_file_signatures([path]) != signatures


def test_code_key_depends_on_contents_of_nested_modules_only(tmp_path):
    for name, source in {"original": "LIMIT = 1", "copy": "LIMIT = 1", "edited": "LIMIT = 2"}.items():
        (tmp_path / name / "labeling").mkdir(parents=True)
        (tmp_path / name / "labeling" / "settings.py").write_text(source)
    assert compute_code_key(tmp_path / "original") == compute_code_key(tmp_path / "copy")
    assert compute_code_key(tmp_path / "original") != compute_code_key(tmp_path / "edited")
