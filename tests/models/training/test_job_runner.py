from dataclasses import replace

import numpy as np
import pytest
import torch

from takeover.models.data.splits import split_by_participant
from takeover.models.evaluation.cross_validation import build_array_dataset
from takeover.models.registry import get_preset
from takeover.models.training import job_runner
from takeover.models.training.config import TrainingConfig
from takeover.models.training.fold import FoldJob, FoldResult
from takeover.study.plugins import activate_plugins

DATASET, _ = build_array_dataset({"ecg": np.zeros((8, 10))}, np.arange(8) % 2, np.arange(8) // 2, rate_hz=10)
CONFIG = TrainingConfig(learner="majority_or_mean", hyperparameters=get_preset("must", "short"))
SPLITS = split_by_participant(DATASET, 2, seed=0)


@pytest.mark.parametrize(
    ("preset", "has_gpu", "expected_process_count"), [("default", True, 5), ("paper", True, 1), ("paper", False, 5)]
)
@pytest.mark.parametrize("model", ["must", "cogformer", "drowsydg"])
def test_jobs_run_one_at_a_time_only_on_a_gpu(model, preset, has_gpu, expected_process_count, monkeypatch):
    process_counts = []
    monkeypatch.setattr(torch.cuda, "is_available", lambda: has_gpu)
    monkeypatch.setattr(job_runner, "run_in_parallel", lambda *arguments: process_counts.append(arguments[-1]))
    config = TrainingConfig(learner=model, hyperparameters=get_preset(model, preset))
    job_runner.run_jobs(DATASET, [FoldJob(config, SPLITS[0])] * 5, "Training")
    assert process_counts == [expected_process_count]


def test_cached_result_is_reused_until_an_input_changes(tmp_path, monkeypatch):
    def count_results_after_run(dataset=DATASET, config=CONFIG, split=SPLITS[0]):
        job_runner.run_jobs(dataset, [FoldJob(config, split)], "Training", tmp_path)
        return len(list(tmp_path.glob("*.safetensors")))

    assert count_results_after_run() == 1
    assert count_results_after_run() == 1
    assert count_results_after_run(dataset=replace(DATASET, inputs={"ecg": DATASET.inputs["ecg"] + 1})) == 2
    assert count_results_after_run(config=CONFIG.model_copy(update={"seed": 1})) == 3
    assert count_results_after_run(split=SPLITS[1]) == 4

    monkeypatch.setattr(job_runner, "compute_code_key", lambda: "another release")
    assert count_results_after_run() == 5

    for expected_count, source in ((6, "WIDTH = 1"), (7, "WIDTH = 2")):
        (tmp_path / "plugin.py").write_text(source)
        activate_plugins([tmp_path / "plugin.py"])
        assert count_results_after_run() == expected_count


def test_result_survives_a_round_trip(tmp_path):
    result = FoldResult(
        predictions={"tot_s": np.array([[1.5], [np.nan]])},
        corrupted_predictions={"noise 0.1": {"tot_s": np.ones((2, 1))}},
        weights={"log_variances.tot_s": np.array(0.5, np.float32)},
        onnx_bytes=np.frombuffer(b"onnx", np.uint8),
    )
    job_runner.write_result(tmp_path / "result.safetensors", result)
    np.testing.assert_equal(vars(job_runner.read_result(tmp_path / "result.safetensors")), vars(result))
