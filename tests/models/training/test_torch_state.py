"""No public call changes its caller's process-wide state."""

import logging
import os
import warnings

import numpy as np
import pytest
import threadpoolctl
import torch

from support.studies import extract_stored_study
from takeover import models, workflows
from takeover.models.training.torch_state import CUBLAS_VARIABLE, use_deterministic_kernels


def get_process_state():
    return {
        "torch threads": torch.get_num_threads(),
        "BLAS threads": {pool["num_threads"] for pool in threadpoolctl.threadpool_info() if pool["user_api"] == "blas"},
        "torch generator": torch.get_rng_state().tolist(),
        "NumPy generator": np.random.get_state()[1].tolist(),
        "gradients": torch.is_grad_enabled(),
        "deterministic": torch.are_deterministic_algorithms_enabled(),
        "TF32": torch.backends.cudnn.allow_tf32,
        "cuBLAS": os.environ.get(CUBLAS_VARIABLE),
        "warning filters": list(warnings.filters),
        "ONNX log level": logging.getLogger("torch.onnx").level,
    }


@pytest.fixture(autouse=True)
def three_threads():
    """Training uses one thread, so the caller must have another count for a leak to show."""
    import takeover.models.inference.loading
    import takeover.models.training.learners  # noqa: F401  Importing SciPy and scikit-learn adds warning filters.

    thread_count = torch.get_num_threads()
    torch.set_num_threads(3)
    yield
    torch.set_num_threads(thread_count)


@pytest.mark.parametrize("learner", ["must", "gradient_boosting"])
def test_cross_validate_preserves_process_state(learner):
    signals = {"imu": np.random.default_rng(0).normal(size=(16, 20, 6))}
    expected = get_process_state()
    models.cross_validate(learner, signals, np.arange(16) % 2, np.arange(16) // 4, rate_hz=20, folds=2, epochs=1)
    assert get_process_state() == expected


@pytest.mark.slow
def test_train_then_load_preserves_process_state(tmp_path):
    directory = extract_stored_study(tmp_path, "study")
    workflows.label(directory)
    expected = get_process_state()
    workflows.train(directory, "cogformer")
    assert get_process_state() == expected
    models.load(directory / "models/cogformer").predict_run(directory / "raw/V01/run-001", [30.0])
    assert get_process_state() == expected


def test_gpu_settings_are_restored_after_an_error():
    expected = get_process_state()
    with pytest.raises(ZeroDivisionError), use_deterministic_kernels("cuda"):
        state = get_process_state()
        raise ZeroDivisionError
    assert (state["deterministic"], state["TF32"], bool(state["cuBLAS"])) == (True, False, True)
    assert get_process_state() == expected
