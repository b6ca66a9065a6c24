import pytest

from takeover import workflows
from takeover.common.errors import TakeoverError
from takeover.workflows.context import open_study


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("lead_s: 5 ", "leed_s: 5 ", "scenarios.leed_s: unknown key. Did you mean 'lead_s'?"),
        ("speed_kmh: 50", "speed_kmh: fast", "scenarios.speed_kmh: Input should be a valid number"),
        ("door_opens-v1", "door_open-v1", "Did you mean 'door_opens-v1'?"),
        ("{speed_mps: 1.4}", "{speed_mps: 40}", "03_jaywalker.parameters.speed_mps: Input should be less than"),
        ("duration_s: 300", "duration: 300", "protocol.4.duration: unknown key. Did you mean 'duration_s'?"),
        ("folds: 5", "folds: 1", "models.folds"),
        ("  folds: 5", "  preset: short", "'preset' is set twice"),
        ("  folds: 5", "\tfolds: 5", "Indent with spaces"),
        ("folds: 5", "folds: {{n}}", "unhashable key"),
        ("name: main}", "name: main, scenarios: [01_door]}", "no scenario is called 01_door"),
        ("format_version: 1", "format_version: 2", "format_version"),
    ],
)
def test_invalid_setting_error_names_its_line(tmp_path, old, new, message):
    path = workflows.init(tmp_path)
    text = path.read_text()
    path.write_text(text.replace(old, new))
    line_number = text[: text.index(old)].count("\n") + 1
    with pytest.raises(TakeoverError) as error:
        open_study(tmp_path)
    assert f"{path}, line {line_number}" in str(error.value)
    assert message in str(error.value)
