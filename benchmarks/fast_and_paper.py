"""Compares the default preset with the papers' size and training, on a virtual cohort."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import yaml
from sklearn.metrics import balanced_accuracy_score

from benchmarks.timers import CpuTimer
from takeover import workflows
from takeover.models.data.corruption import Corruption
from takeover.models.data.dataset import Dataset
from takeover.models.data.splits import split_by_participant
from takeover.models.presets import PUBLISHED_TRAINING, Hyperparameters
from takeover.models.registry import get_preset
from takeover.models.training.config import TrainingConfig
from takeover.models.training.context import TrainingContext
from takeover.models.training.fold import FoldJob, run_fold
from takeover.study.parallel import run_in_parallel
from takeover.workflows.context import open_study

PARTICIPANT_COUNT = 36
FOLD_COUNT = 3
DEFAULT_SIZE_SEED_COUNT = 6
PAPER_SIZE_SEED_COUNT = 4
CORRUPTION = Corruption("missing", 0.25)


def build_cohort_dataset(study_directory: Path, window_s: float, seed: int) -> Dataset:
    """Simulate the cogload protocol, reduced to two drives of two minutes: one without a task and one with 2-back."""
    if not (study_directory / "raw").exists():
        path = workflows.init(study_directory, protocol="cogload")
        settings = yaml.safe_load(path.read_text(encoding="utf-8"))
        experiment = settings["experiment"]
        experiment["ndrts"] = {name: experiment["ndrts"][name] for name in ("none", "2_back")}
        experiment["protocol"] = [{"step": "baseline", "duration_s": 60}, {"step": "drive", "each_ndrt": True}]
        settings["scenarios"] |= {"gap_s": [120, 125], "traffic_per_min": 0}
        settings["models"]["targets"] = {}
        path.write_text(yaml.safe_dump(settings, sort_keys=False), encoding="utf-8")
        workflows.simulate(study_directory, PARTICIPANT_COUNT, seed)
    context = open_study(study_directory)
    return TrainingContext(
        context.study, context.load_cohort(), "cogformer", context.models, context.labeling, window_s=window_s
    ).dataset


def measure_fold(dataset: Dataset, config: TrainingConfig) -> tuple[float, float, float]:
    """Return one fold's CPU time in seconds, and its balanced accuracy on clean and on corrupted windows."""
    split = split_by_participant(dataset, FOLD_COUNT, seed=0)[config.seed % FOLD_COUNT]
    with CpuTimer() as timer:
        result = run_fold(dataset, FoldJob(config, split))
    labels = result.labels["ndrt"][:, 0]
    clean_score = balanced_accuracy_score(labels, result.predictions["ndrt"].argmax(1))
    corrupted_score = balanced_accuracy_score(labels, result.corrupted_predictions[CORRUPTION.name]["ndrt"].argmax(1))
    return timer.duration_s, clean_score, corrupted_score


def print_variant(dataset: Dataset, model: str, name: str, hyperparameters: Hyperparameters, seed_count: int) -> None:
    jobs = [
        (dataset, TrainingConfig(learner=model, hyperparameters=hyperparameters, seed=seed, corruptions=(CORRUPTION,)))
        for seed in range(seed_count)
    ]
    durations_s, clean_scores, corrupted_scores = np.array(run_in_parallel(measure_fold, jobs, name)).T
    print(
        f"{model}, {name}: {durations_s.mean():.1f} s, {clean_scores.mean():.3f} ± {clean_scores.std(ddof=1):.3f} "
        f"{clean_scores[:FOLD_COUNT].round(3)}; {CORRUPTION.amount:.0%} missing {corrupted_scores.mean():.3f}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--window", type=float, default=2.0, help="in seconds; the papers' size is quadratic in it")
    parser.add_argument("--models", nargs="*", default=["cogformer", "drowsydg"])
    parser.add_argument("--seed", type=int, default=1, help="of the cohort")
    parser.add_argument("--paper-epochs", type=int, default=6)
    parser.add_argument("--paper-size", nargs="*", default=["cogformer"], help="drowsydg adds about an hour")
    parser.add_argument("--directory", type=Path, help="stores the cohort for another run")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        study_directory = arguments.directory or Path(temporary_directory)
        dataset = build_cohort_dataset(study_directory, arguments.window, arguments.seed)
    for model in arguments.models:
        default = get_preset(model, "default")
        print_variant(dataset, model, "default", default, DEFAULT_SIZE_SEED_COUNT)
        published = default.with_overrides(**PUBLISHED_TRAINING)
        print_variant(dataset, model, "default, trained as published", published, DEFAULT_SIZE_SEED_COUNT)
        if model in arguments.paper_size:  # Its 100 epochs would take a day, so it gets fewer at a higher rate.
            paper = get_preset(model, "paper").with_overrides(
                epochs=arguments.paper_epochs, learning_rate=1e-3, gpu=False
            )
            print_variant(dataset, model, "the papers' size", paper, PAPER_SIZE_SEED_COUNT)


if __name__ == "__main__":
    main()
