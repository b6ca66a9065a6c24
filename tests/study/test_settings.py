import pickle

import pytest

from takeover.study.settings import Settings, SettingsFile


class ExampleSettings(Settings):
    levels: dict[str, float]
    order: list[str]


@pytest.fixture
def settings_file(tmp_path):
    path = tmp_path / "example.yaml"
    path.write_text("levels: {1.1: 1, 1.10: 2.50, 010: 3, 8: 4, on: 5, <<: {yes: 6}}\norder: [1.10, 010, 8]")
    return SettingsFile(path)


def test_numeric_names_keep_their_source_text(settings_file):
    settings = settings_file.parse(ExampleSettings, settings_file.values)
    assert settings.levels == {"1.1": 1, "1.10": 2.5, "010": 3, "8": 4, "on": 5, "yes": 6}
    assert settings.order == ["1.10", "010", "8"]


def test_values_can_be_pickled_for_worker_processes(settings_file):
    assert pickle.loads(pickle.dumps(settings_file.values)) == settings_file.values
