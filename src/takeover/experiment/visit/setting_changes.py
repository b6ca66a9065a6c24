"""Compares the settings that two runs stored."""

from contextlib import suppress
from typing import Any

from pydantic import ValidationError

from takeover.experiment.config.settings import ExperimentSettings
from takeover.experiment.surveys.schema import Survey
from takeover.recording.settings import RecordingSettings
from takeover.scenarios.settings import ScenarioSettings
from takeover.simulation.settings import SimulationSettings
from takeover.study.event_log import iter_setting_differences
from takeover.study.settings import Settings

SECTION_MODELS: dict[str, type[Settings]] = {
    "simulation": SimulationSettings,
    "scenarios": ScenarioSettings,
    "experiment": ExperimentSettings,
    "recording": RecordingSettings,
}
IGNORED_KEY_PATHS = ("recording.offer_over_lsl",)  # affects neither the participant nor the recording


def list_setting_changes(old: dict[str, Any], new: dict[str, Any]) -> list[tuple[str, str, str]]:
    """Return (key path, old value, new value) per changed setting. A key that a run lacks has its default value."""
    changes = iter_setting_differences(_fill_defaults(old), _fill_defaults(new))
    return [change for change in changes if change[0] not in IGNORED_KEY_PATHS]


def _fill_defaults(settings: dict[str, Any]) -> dict[str, Any]:
    sections = {name: _fill_model_defaults(model, settings[name]) for name, model in SECTION_MODELS.items()}
    surveys = {name: _fill_model_defaults(Survey, survey) for name, survey in settings["surveys"].items()}
    return settings | sections | {"surveys": surveys}


def _fill_model_defaults(model: type[Settings], values: dict[str, Any]) -> dict[str, Any]:
    """Return `values` with the defaults of `model`, or unchanged if `model` rejects them."""
    with suppress(ValidationError):
        return model.model_validate(values).model_dump(mode="json")
    return values
