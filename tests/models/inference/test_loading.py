import json

import pytest
import torch
from safetensors.torch import load_file, save_file

from support.networks import randomize_parameters
from takeover.common.errors import TakeoverError
from takeover.models import load
from takeover.models.data.dataset import Task
from takeover.models.inference.metadata import ModelMetadata
from takeover.models.inference.monitor import OnnxModel
from takeover.models.networks.drowsydg import DrowsyDG
from takeover.models.registry import get_preset

# Parts of current keys, and their spelling in release 0.3.
RELEASE_0_3_SPELLINGS = {
    "position_embedding": "places",
    "temporal_convolutions": "shapes",
    ".convolutions.": ".taps.",
    "time_projection": "time",
    "frequency_projection": "frequency",
    "hrv_projection": "heart",
    "observed_mask": "seen",
}


@pytest.fixture
def stored_network(tmp_path):
    """A model in `tmp_path`. Its task is named `seen`, as a tensor of release 0.3 was."""
    metadata = ModelMetadata(
        format_version=1,
        model="drowsydg",
        synthetic=True,
        preset=get_preset("drowsydg", "short"),
        seed=0,
        participants=[],
        folds=[],
        tasks={"seen": Task(classes=("a", "b"))},
        scenarios=(),
        shapes={"ecg": (400, 1), "hrv": (7,)},
        margins={},
        widening=1.0,
        resting_baseline=True,
    )
    network = randomize_parameters(DrowsyDG(metadata.preset, metadata.dataset_schema), sd=0.1)
    (tmp_path / "settings.json").write_text(metadata.model_dump_json())
    save_file(network.state_dict(), tmp_path / "weights.safetensors")
    return network


def test_weights_of_release_0_3_load_under_current_keys(stored_network, tmp_path):
    weights = load_file(tmp_path / "weights.safetensors")
    for current, old in RELEASE_0_3_SPELLINGS.items():
        assert any(current in key for key in weights)
        weights = {key.replace(current, old): tensor.clone() for key, tensor in weights.items()}
    save_file(weights, tmp_path / "weights.safetensors")
    torch.testing.assert_close(load(tmp_path).network.state_dict(), stored_network.state_dict(), rtol=0, atol=0)


def test_weights_of_another_architecture_ask_for_training(stored_network, tmp_path):
    save_file(stored_network.state_dict() | {"temperatures": torch.ones(7)}, tmp_path / "weights.safetensors")
    with pytest.raises(TakeoverError, match=r"weights\.safetensors does not match .* Train it again"):
        load(tmp_path)


def test_unknown_model_is_named(stored_network, tmp_path):
    path = tmp_path / "settings.json"
    path.write_text(json.dumps(json.loads(path.read_bytes()) | {"model": "lab_model"}))
    with pytest.raises(TakeoverError, match="No model is called lab_model"):
        load(tmp_path)


@pytest.mark.parametrize("content", ['{"model": "must"}', "[]", ""])
def test_invalid_metadata_is_rejected(tmp_path, content):
    (tmp_path / "settings.json").write_text(content)
    with pytest.raises(TakeoverError, match="cannot run that model"):
        load(tmp_path)


def test_empty_directory_names_the_training_command(tmp_path):
    with pytest.raises(TakeoverError, match="takeover train --model cogformer"):
        load(tmp_path / "cogformer")


@pytest.mark.usefixtures("stored_network")
@pytest.mark.parametrize("content", [None, b"", b"not a model"])
@pytest.mark.parametrize("file_name", ["weights.safetensors", "model.onnx"])
def test_missing_or_damaged_file_is_named(tmp_path, file_name, content):
    path = tmp_path / file_name
    path.unlink(missing_ok=True)
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(TakeoverError, match=f"{file_name} cannot be read"):
        OnnxModel(path) if file_name == "model.onnx" else load(tmp_path)
