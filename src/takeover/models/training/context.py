"""Binds a model to a study: its dataset, hyperparameters, splits and job cache."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from takeover.common.errors import TakeoverError
from takeover.common.memory import release_free_memory
from takeover.labeling.labels import Labels
from takeover.labeling.settings import LabelingSettings
from takeover.models.data.builder import DatasetRequest
from takeover.models.data.dataset import Dataset
from takeover.models.data.splits import Split, split_by_lab, split_by_participant, split_by_time
from takeover.models.evaluation.results import CrossValidationResult
from takeover.models.inference.staleness import compute_plugin_digest
from takeover.models.presets import Hyperparameters
from takeover.models.registry import ModelSpec, get_model_spec, get_preset
from takeover.models.settings import ModelSettings
from takeover.models.training.config import TrainingConfig
from takeover.models.training.fold import FoldJob
from takeover.models.training.job_runner import run_jobs
from takeover.signals.variability import HRV_WINDOW_S
from takeover.study.directory import Study

MIN_PARTICIPANT_COUNT = 3
WITHIN_SPLIT_GAP_S = 10.0  # Between the samples of a test window and those of any training window.


@dataclass
class TrainingContext:
    """Constructing it builds the dataset."""

    study: Study
    labels: Labels  # Reduced to the columns of events.csv that the model reads.
    model: str
    settings: ModelSettings
    labeling: LabelingSettings
    cluster: str | None = None  # The address of a Dask scheduler.
    split: str = "participants"
    window_s: float | None = None  # Overrides `models.window_s` and the preset.
    spacing_s: float | None = None  # Between windows' ends, so that windows of several lengths can share them.
    spec: ModelSpec = field(init=False)
    plugin_digest: str | None = field(init=False)  # Computed first, since the file may be edited during training.
    dataset: Dataset = field(init=False)

    def __post_init__(self) -> None:
        self.spec = get_model_spec(self.model)
        self.plugin_digest = compute_plugin_digest(self.model)
        self.labels = self.spec.dataset.select_labels(self.labels)
        request = DatasetRequest(self.study, self.labels, self.settings, self.hyperparameters, self.spacing_s)
        self.dataset = self.spec.dataset.build(request)
        if len(self.participants) < MIN_PARTICIPANT_COUNT:
            raise TakeoverError(
                f"{self.study.raw_directory} has usable trials of {len(self.participants)} participant(s). "
                f"Scoring on unseen participants takes {MIN_PARTICIPANT_COUNT} or more: record more first."
            )

    @cached_property
    def hyperparameters(self) -> Hyperparameters:
        preset = get_preset(self.model, self.settings.preset)
        return preset.with_overrides(window_s=self.window_s or self.settings.window_s or preset.window_s)

    @cached_property
    def splits(self) -> list[Split]:
        if self.split == "labs":
            return split_by_lab(self.dataset)
        if self.split == "within":
            history_s = self.spacing_s or self.hyperparameters.window_s
            if "hrv" in self.dataset.inputs:
                history_s = HRV_WINDOW_S
            return split_by_time(self.dataset, self.settings.folds, history_s + WITHIN_SPLIT_GAP_S)
        return split_by_participant(self.dataset, self.settings.folds, self.study.seed)

    @property
    def participants(self) -> list[str]:
        return sorted(set(self.dataset.index["participant"]))

    @property
    def is_synthetic(self) -> bool:
        return bool(self.labels.events["synthetic"].all())

    @property
    def model_directory(self) -> Path:
        return self.study.models_directory / self.model

    def release_frames(self) -> None:
        """Free `labels.frames`, about 2 MB per participant, which only building a dataset reads."""
        self.labels = replace(self.labels, frames=self.labels.frames.iloc[[]])
        release_free_memory()

    def create_config(self, learner: str | None = None, /, **overrides: Any) -> TrainingConfig:
        """Return the config of `learner`, by default the model, with the model's hyperparameters and `overrides`."""
        return TrainingConfig(
            learner=learner or self.model,
            hyperparameters=self.hyperparameters.with_overrides(**overrides),
            seed=self.study.seed,
            cutoff_rule=self.labeling.tot_cutoffs_s,
        )

    def run_plans(
        self, plans: Mapping[Any, tuple[TrainingConfig, Sequence[Split]]], description: str
    ) -> dict[Any, CrossValidationResult]:
        """Run each plan's config on its splits, all in one pool of jobs, and return the results under the same keys."""
        jobs = [FoldJob(config, split) for config, splits in plans.values() for split in splits]
        cache_directory = self.study.training_directory / self.model
        results = iter(run_jobs(self.dataset, jobs, description, cache_directory, self.cluster))
        return {
            key: CrossValidationResult(splits, [next(results) for _ in splits]) for key, (_, splits) in plans.items()
        }
