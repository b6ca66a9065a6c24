"""A model is one ModelSpec, from which training, loading, sweeps and the report derive."""

import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from support.paths import REPOSITORY_ROOT
from support.plugins import add_example_plugins
from support.studies import extract_stored_study
from takeover import models, workflows
from takeover.common.errors import TakeoverError
from takeover.models.evaluation.sweeps import check_sweep
from takeover.models.inference.monitor import open_model
from takeover.models.inference.staleness import get_stale_reason
from takeover.models.registry import get_model_spec
from takeover.study.directory import Study
from takeover.study.plugins import activate_plugins
from takeover.workflows.context import open_study

EXAMPLE_PATH = REPOSITORY_ROOT / "docs" / "examples" / "pooled_mlp.py"


@pytest.mark.slow
@pytest.mark.usefixtures("no_onnx")
def test_example_models_work_from_training_to_report(tmp_path):
    """One test covers both examples, because the report takes most of its time."""
    directory = extract_stored_study(tmp_path, "study")
    shutil.rmtree(directory / "models")
    add_example_plugins(directory, EXAMPLE_PATH.name, "linear_estimator.py")

    metrics = workflows.train(directory, "linear")
    assert {"linear", "gradient_boosting", "scenario_mean"} <= set(metrics["model"])
    assert "imu" in set(pd.read_csv(directory / "models/linear/importance.csv")["input"])
    metrics = workflows.train(directory, "pooled_mlp")
    assert set(metrics["model"]) == {"pooled_mlp", "logistic_regression", "majority_or_mean"}
    sweep_table = workflows.sweep(directory, "windows", "pooled_mlp", seeds=1)
    assert set(sweep_table["variant"]) == {"5 s", "2 s"}

    activate_plugins([])  # As in a new process.
    model = models.load(directory / "models" / "pooled_mlp")
    probabilities = model.predict_run(directory / "raw/V01/run-001", [20.0, 30.0])
    assert probabilities.sum(axis=1, skipna=False).tolist() == pytest.approx([1, 1])

    (directory / "models/pooled_mlp/importance.csv").unlink()  # As an earlier release stored it.
    page = workflows.report(directory).read_text(encoding="utf-8")
    assert "Model: Pooled MLP" in page
    assert "Train pooled_mlp again to see which inputs" in page
    assert "pooled_mlp_performance" in page
    assert "Lengths of the window." in page
    assert "Linear models (hand-crafted features" in page
    assert "linear_importance" in page
    check_edited_network(directory)
    check_stored_estimator(directory)


def check_edited_network(directory):
    model_directory = directory / "models" / "pooled_mlp"
    plugin_path = directory / EXAMPLE_PATH.name
    source = plugin_path.read_text()
    labels = open_study(directory).load_cohort()

    def list_stale_reasons():
        paths = (model_directory / "settings.json", model_directory / "sweeps/windows.json")
        return [get_stale_reason(Study(directory), labels, path) for path in paths]

    plugin_path.write_text(source.replace("torch.relu", "torch.tanh"))  # The weights keep their shapes.
    with pytest.raises(TakeoverError, match="plugin that defines pooled_mlp has changed"):
        models.load(model_directory)
    for reason in list_stale_reasons():
        assert "plugin that defines pooled_mlp has changed" in reason

    plugin_path.write_text(source + "# A comment.\n", newline="\r\n")
    network = models.load(model_directory / "../pooled_mlp").network  # The edited plugin is still active here.
    assert "relu" in network.encode.__code__.co_names
    assert list_stale_reasons() == [None, None]


def check_stored_estimator(directory):
    model_directory = directory / "models" / "linear"
    assert {path.suffix for path in model_directory.iterdir()} == {".csv", ".json", ".parquet", ".safetensors"}

    activate_plugins([])  # As in a new process.
    model = models.load(model_directory)
    probabilities = model.predict_run(directory / "raw/V01/run-001", [20.0, 25.0]).filter(like="ndrt=")
    assert probabilities.sum(axis=1, skipna=False).tolist() == pytest.approx([1, 1])
    rng = np.random.default_rng(0)
    example = {name: rng.normal(size=shape) if shape else np.array(0) for name, shape in model.metadata.shapes.items()}
    expected = model.predict({name: values[None] for name, values in example.items()})
    np.testing.assert_equal(
        open_model(model_directory).predict(example), {name: expected[name][0] for name in expected}
    )

    plugin_path = directory / "linear_estimator.py"
    plugin_path.write_text(plugin_path.read_text().replace("alpha=100.0", "alpha=1.0"))
    with pytest.raises(TakeoverError, match="no longer predicts what it did in training"):
        models.load(model_directory)


@pytest.mark.slow
@pytest.mark.parametrize(("correct", "mistake"), [("torch.relu", "torch.rellu"), ("epochs=4", "epoch=4")])
def test_mistake_in_a_network_plugin_is_reported_with_its_line(tmp_path, correct, mistake):
    directory = extract_stored_study(tmp_path, "study")
    add_example_plugins(directory, EXAMPLE_PATH.name)
    source = EXAMPLE_PATH.read_text()
    (directory / EXAMPLE_PATH.name).write_text(source.replace(correct, mistake))
    line_number = source.partition(correct)[0].count("\n") + 1
    with pytest.raises(TakeoverError, match=rf"pooled_mlp\.py, line {line_number}: "):
        workflows.train(directory, "pooled_mlp")


def test_listing_models_imports_no_large_library():
    script = f"""
import sys
from pathlib import Path
from takeover.models.registry import MODELS
from takeover.study.plugins import activate_plugins

assert sys.modules.keys().isdisjoint(["numpy", "pydantic"])
activate_plugins([Path({str(EXAMPLE_PATH)!r})])
assert list(MODELS) == ["must", "cogformer", "drowsydg", "pooled_mlp"]
assert sys.modules.keys().isdisjoint(["torch", "pandas"])
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    ("name", "baselines", "message"),
    [
        ("gru", (), "'gru' is a baseline's"),
        ("forecast", (), "'forecast' is reserved"),
        ("lab_model", ("svn",), "Did you mean 'svm'"),
    ],
)
def test_invalid_plugin_spec_is_rejected(tmp_path, name, baselines, message):
    (tmp_path / "plugin.py").write_text(
        "from dataclasses import replace\n"
        "from takeover.models.registry import MUST\n"
        f"SPEC = replace(MUST, name={name!r}, baselines={baselines!r})\n"
    )
    activate_plugins([tmp_path / "plugin.py"])
    with pytest.raises(TakeoverError, match=message):
        get_model_spec(name)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("musst", "fusion", 1, "participants"), "Did you mean 'must'"),
        (("cogformer", "losses", 1, "participants"), "No sweep of cogformer is called losses"),
        (("must", "fusion", 1, "labs"), "No split of must is called labs"),
        (("must", "fusion", 0, "participants"), "seeds must be between 1 and 100, got 0"),
    ],
)
def test_sweep_arguments_are_checked_against_the_spec(arguments, message):
    with pytest.raises(TakeoverError, match=message):
        check_sweep(*arguments)
