"""Training on a GPU is as reproducible as on the CPU."""

import numpy as np
import pytest
import torch

from takeover.models.data.splits import NO_INDICES, Split, split_by_participant
from takeover.models.evaluation.cross_validation import build_array_dataset
from takeover.models.networks.drowsydg import DrowsyDG
from takeover.models.registry import BASELINES, MODELS, get_preset
from takeover.models.training import loop
from takeover.models.training.config import TrainingConfig
from takeover.models.training.fold import FoldJob, run_fold
from takeover.models.training.learners import fit_learner
from takeover.models.training.torch_state import isolate_torch_state

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

NETWORKS = [*MODELS, *(name for name, spec in BASELINES.items() if spec.kind in ("network", "feature_network"))]


@pytest.fixture(scope="module")
def dataset():
    rng = np.random.default_rng(0)
    classes = np.arange(240) % 3
    signals = {name: rng.normal(0.2 * classes[:, None, None], 1, (240, 500, 3)) for name in ("imu", "ppg")}
    signals["ppg"][::7, 100:300] = np.nan
    return build_array_dataset(signals, classes, np.arange(240) // 20, rate_hz=100)[0]


@pytest.mark.parametrize("preset", ["default", "paper"])
@pytest.mark.parametrize("learner", NETWORKS)
def test_seeded_gpu_training_repeats_with_predictions_equal_to_the_cpu(dataset, learner, preset, monkeypatch):
    overrides = {"epochs": 3, "earliest_epoch": 3, "warmup_epochs": 1, "joint_epochs": 1, "gpu": True}
    config = TrainingConfig(learner=learner, hyperparameters=get_preset(learner, preset).with_overrides(**overrides))
    split = Split(np.arange(240), NO_INDICES, validation_indices=np.arange(200, 240))
    with isolate_torch_state("cuda"):
        first = fit_learner(config, dataset, split)
        second = fit_learner(config, dataset, split)
    assert next(first.network.parameters()).is_cuda
    torch.testing.assert_close(first.network.state_dict(), second.network.state_dict(), rtol=0, atol=0)
    gpu_predictions = first.predict(dataset.inputs)["label"]
    monkeypatch.setattr(loop, "select_device", lambda hyperparameters: "cpu")
    np.testing.assert_allclose(first.predict(dataset.inputs)["label"], gpu_predictions, rtol=0, atol=1e-5)


def test_interrupted_training_resumes_to_the_same_result(dataset, tmp_path, monkeypatch):
    config = TrainingConfig(
        learner="drowsydg", hyperparameters=get_preset("drowsydg", "paper").with_overrides(epochs=3)
    )
    job = FoldJob(config, split_by_participant(dataset, 3, seed=0)[0])
    expected = run_fold(dataset, job)
    compute_objective = DrowsyDG.compute_objective
    progress_values = []

    def interrupt_once_in_last_epoch(network, stage, inputs, labels, progress):
        is_first_step_of_last_epoch = progress > 2 / 3 and max(progress_values) < 2 / 3
        progress_values.append(progress)
        if is_first_step_of_last_epoch:
            raise KeyboardInterrupt
        return compute_objective(network, stage, inputs, labels, progress)

    monkeypatch.setattr(loop, "CHECKPOINT_INTERVAL_S", 0)
    monkeypatch.setattr(DrowsyDG, "compute_objective", interrupt_once_in_last_epoch)
    with pytest.raises(KeyboardInterrupt):
        run_fold(dataset, job, tmp_path / "checkpoint")
    np.testing.assert_equal(vars(run_fold(dataset, job, tmp_path / "checkpoint")), vars(expected))
    assert progress_values == sorted(progress_values)  # No completed epoch ran again.
