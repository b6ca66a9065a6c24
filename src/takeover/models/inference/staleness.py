"""Decides whether a stored model or sweep still describes the study's labels and settings."""

import ast
import json
from pathlib import Path
from typing import Any

from takeover.common.cache_key import compute_cache_key
from takeover.labeling.labels import Labels
from takeover.models.inference.legacy_staleness import find_model_with_digest, infer_settings, matches_predictions
from takeover.models.registry import COGFORMER, COMMON_SETTING_KEYS, DROWSYDG, MODELS, MUST, ModelSpec
from takeover.models.settings import ModelSettings
from takeover.recording.settings import RecordingSettings
from takeover.study.directory import Study
from takeover.study.plugins import get_active_plugins

BUILTIN_MODEL_NAMES = (MUST.name, COGFORMER.name, DROWSYDG.name)  # A plugin may import these specs.
PROVENANCE_NOTE = (
    "An earlier release made this result from the same trials. Its scores use that release's definitions of the "
    "inputs and measures; run it again to use the current ones."
)


def get_stale_reason(study: Study, labels: Labels, path: Path) -> str | None:
    """Return why the result that `path` describes is outdated, or None if it is current.

    Only the label columns and the settings that the model reads are compared.

    Args:
        path: A model's settings.json, or a sweep's JSON file.
    """
    is_sweep = path.parent.name == "sweeps"
    directory_name = path.parents[1].name if is_sweep else path.parent.name
    event = f"sweep ({path.stem}) was run" if is_sweep else "model was trained"
    hint = f"{'Sweep' if is_sweep else 'Train'} {directory_name} again to see it here."
    try:
        metadata = json.loads(path.read_bytes())
        model = directory_name if is_sweep else metadata["model"]
        if model not in MODELS:
            return f"No plugin defines the model {model}. Add its file to `plugins` in study.yaml to see it here."
        if metadata.get("plugin_digest") not in (None, compute_plugin_digest(model)):
            return f"The plugin that defines {model} has changed since this {event}. {hint}"
        if is_sweep and "label_digests" not in metadata:
            model_path = find_model_with_digest(study, metadata["labels"])
            if model_path is None:
                return f"An earlier release ran this sweep ({path.stem}), so its labels cannot be compared. {hint}"
            path = model_path
            metadata = json.loads(model_path.read_bytes()) | metadata
        if not _has_current_labels(MODELS[model], metadata, labels, path.parent):
            return f"The study's trials or labels have changed since this {event}. {hint}"
        changed_keys = _list_changed_settings(MODELS[model], metadata, study)
    except OSError, ValueError, LookupError, TypeError, AttributeError:
        return f"The files in {path.parent.relative_to(study.directory).as_posix()} are damaged. {hint}"
    return f"The settings have changed since this {event}: {', '.join(changed_keys)}. {hint}" if changed_keys else None


def get_provenance_note(path: Path) -> str:
    """Return a caveat if the model at `path` has no label digests, and otherwise an empty string."""
    return "" if "label_digests" in json.loads(path.read_bytes()) else PROVENANCE_NOTE


def get_stream_roles(study: Study) -> dict[str, str]:
    """Return each role's stream name. Assigning a role can give a model another input without changing a label."""
    streams = study.parse_section("recording", RecordingSettings).streams
    return {role: stream.name for stream in streams for role in stream.role_names}


def compute_channel_digest(study: Study) -> str:
    """Return a digest of the channels and units of the streams that have a role."""
    streams = study.parse_section("recording", RecordingSettings).streams
    mappings = {
        stream.name: [stream.channels, stream.units, stream.roles, *([stream.gaze.model_dump()] if stream.gaze else [])]
        for stream in streams
        if stream.role_names
    }
    return compute_cache_key(json.dumps(mappings, sort_keys=True))


def compute_plugin_digest(model: str) -> str | None:
    """Return a digest of the plugin that defines `model`, without comments and layout. A built-in model has none."""
    plugins = get_active_plugins()
    for path, module in zip(plugins.paths, plugins.modules, strict=True):
        specs = [value for value in vars(module).values() if isinstance(value, ModelSpec)]
        if model not in BUILTIN_MODEL_NAMES and any(spec.name == model for spec in specs):
            return compute_cache_key(ast.unparse(ast.parse(path.read_bytes())))
    return None


def _has_current_labels(spec: ModelSpec, metadata: dict[str, Any], labels: Labels, model_directory: Path) -> bool:
    if "label_digests" not in metadata:
        return matches_predictions(metadata, labels, model_directory)
    current_digests = spec.dataset.select_labels(labels).column_digests
    return all(metadata["label_digests"].get(column, digest) == digest for column, digest in current_digests.items())


def _list_changed_settings(spec: ModelSpec, metadata: dict[str, Any], study: Study) -> list[str]:
    current = study.parse_section("models", ModelSettings)
    stored = ModelSettings(**metadata["settings"]) if "settings" in metadata else infer_settings(metadata, current)
    keys = (*COMMON_SETTING_KEYS, *spec.dataset.setting_keys)
    changed_keys = [f"models.{key}" for key in keys if getattr(stored, key) != getattr(current, key)]
    if metadata.get("stream_roles") not in (None, get_stream_roles(study)):
        changed_keys.append("the roles in recording.streams")
    elif metadata.get("channel_digest") not in (None, compute_channel_digest(study)):
        changed_keys.append("the channels or units in recording.streams")
    if metadata["seed"] != study.seed:
        changed_keys.append("seed")
    return changed_keys
