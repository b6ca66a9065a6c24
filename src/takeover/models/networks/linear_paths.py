"""Linear paths beside MUST's network. They are not in the paper, and the `paper` preset omits them.

A study has a few hundred takeovers by a few dozen participants. That is too few for a network to learn each scenario's
mean, or which wrist movements are specific to one person. These paths are fitted first, so it learns the residual.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from takeover.models.data.augmentation import Batch
from takeover.models.data.imu import ACCELEROMETER_CHANNEL_COUNT
from takeover.models.networks.base import INFERENCE_BATCH_SIZE, Network, apply_in_batches
from takeover.models.networks.bayesian_ridge import fit_bayesian_ridge
from takeover.models.networks.layers import Standardizer, compute_absolute_differences, create_zero_linear
from takeover.recording.phases import PHASES

INITIAL_PRIOR_SD = 0.5
INTERCEPT_PRIOR_SD = 4.0
IMU_PRIOR_SD = 0.25
# With few participants, the evidence alone can explain all their differences by their HRV and survey answers.
VECTOR_VARIANCE_PENALTY = 100.0
LOGISTIC_VARIANCE = np.pi**2 / 3  # the scale of logits, relative to standardized values
MOTION_FLOOR = 0.002  # In z-scores. Keeps the logarithm of a motionless wrist finite.


class ImuLinearEnsemble(nn.Module):
    """Two linear classifiers on IMU statistics, whose probabilities are averaged with the network's.

    The first uses the wrist's posture, and the second also its motion. Models stored before `imu_classifier` existed
    have these. `ImuKernelClassifier` is more accurate.
    """

    def __init__(self, network: Network, task_names: Sequence[str]) -> None:
        super().__init__()
        channel_count = network.schema.shapes["imu"][1]
        self._tasks = network.tasks
        self._standardize_imu = partial(network.standardize_input, "imu")
        self._posture_size = min(channel_count, ACCELEROMETER_CHANNEL_COUNT)
        self._feature_size = self._posture_size + 2 * channel_count
        self.scale = Standardizer(self._feature_size)
        self.linears = nn.ModuleDict(
            {name: nn.Linear(self._feature_size, 2 * self._tasks[name].output_size) for name in task_names}
        )

    def forward(self, imu: Tensor, task_name: str) -> Tensor:
        """(batch, samples, channels) -> the second classifier's probabilities, shape (batch, classes)."""
        return self._predict_members(imu, task_name)[:, -1]

    def combine_logits(self, network_logits: Batch, imu: Tensor) -> Batch:
        """Return the logarithm of the mean probabilities of the network and both classifiers, for their tasks."""
        logits = {}
        for name in self.linears:
            members = [network_logits[name].softmax(-1)[:, None], self._predict_members(imu, name)]
            logits[name] = torch.cat(members, 1).mean(1).log()  # (batch, 3, classes) -> (batch, classes)
        return logits

    def _predict_members(self, imu: Tensor, task_name: str) -> Tensor:
        """Return probabilities of shape (batch, 2 classifiers, classes)."""
        logits = self.linears[task_name](self.scale(self._extract_features(imu)))
        return logits.unflatten(-1, (2, -1)).softmax(-1)

    def fit(self, inputs: Batch, labels: Batch) -> None:
        features = torch.cat([self._extract_features(part) for part in inputs["imu"].split(INFERENCE_BATCH_SIZE)])
        self.scale.fit(features)
        design = np.column_stack([self.scale(features).cpu().numpy(), np.ones(len(features))])
        posture_design = design * np.r_[np.arange(self._feature_size) < self._posture_size, True]
        prior_sds = np.r_[np.full(self._feature_size, IMU_PRIOR_SD), INTERCEPT_PRIOR_SD]
        groups = np.zeros_like(prior_sds)
        for name, linear in self.linears.items():
            targets = self._tasks[name].encode_labels(labels[name].cpu().numpy())
            weights = np.vstack(
                [
                    fit_bayesian_ridge(matrix, targets, prior_sds, groups, is_classification=True)
                    for matrix in (posture_design, design)
                ]
            )
            linear.load_state_dict({"weight": torch.tensor(weights[:, :-1]), "bias": torch.tensor(weights[:, -1])})

    def _extract_features(self, imu: Tensor) -> Tensor:
        """Return posture and then motion features, shape (batch, features). They are the same on either wrist."""
        signal, valid_mask = self._standardize_imu(imu)
        counts = valid_mask.sum(1).clamp(min=1)  # (batch, 1)
        mean = signal.sum(1) / counts  # (batch, channels)
        sd = (((signal - mean[:, None]) * valid_mask).square().sum(1) / counts).sqrt()
        mean_difference = compute_absolute_differences(signal, valid_mask).sum(1) / counts
        motion = torch.log(torch.cat([sd, mean_difference], -1) + MOTION_FLOOR)  # (batch, 2 * channels)
        features = torch.cat([mean[:, :1].abs(), mean[:, 1 : self._posture_size], motion], -1)
        return torch.where(counts > 1, features, torch.nan)


class LinearSkipPath(nn.Module):
    """Adds to each head a linear function of the phase, the scenario, HRV, the survey and the NDRT at the TOR."""

    REQUIRED_INPUTS = frozenset({"scenario", "phase"})

    def __init__(self, network: Network, task_names: Sequence[str], imu_ensemble: nn.Module | None) -> None:
        super().__init__()
        shapes = network.schema.shapes
        self._tasks = network.tasks
        self._standardize_input = network.standardize_input
        self._vector_names = [name for name, shape in shapes.items() if len(shape) == 1]
        # The features form groups that share a prior: phase, scenario by phase, each vector, NDRT probabilities.
        self._group_sizes = [len(PHASES), len(PHASES) * (len(network.schema.scenarios) + 1)]
        self._group_sizes += [shapes[name][0] for name in self._vector_names]
        self._predict_ndrt: Callable[[Tensor], Tensor] | None = None
        if imu_ensemble and "ndrt" in self._tasks and "imu_at_tor" in shapes:
            self._predict_ndrt = partial(imu_ensemble, task_name="ndrt")
            self._group_sizes.append(self._tasks["ndrt"].output_size)
        self.linears = nn.ModuleDict(
            {name: create_zero_linear(sum(self._group_sizes), self._tasks[name].output_size) for name in task_names}
        )

    def forward(self, features: Tensor, task_name: str) -> Tensor:
        """(batch, features) -> (batch, task.output_size)."""
        return self.linears[task_name](features)

    def extract_features(self, inputs: Batch) -> Tensor:
        """Return features of shape (batch, features)."""
        phase = inputs["phase"][:, None]  # (batch, 1)
        scenario_phase = inputs["scenario"][:, None] * len(PHASES) + phase
        parts = [
            (phase == torch.arange(self._group_sizes[0], device=phase.device)).float(),
            (scenario_phase == torch.arange(self._group_sizes[1], device=phase.device)).float(),
            *(self._standardize_input(name, inputs[name]).values for name in self._vector_names),
        ]
        if self._predict_ndrt:
            probabilities = self._predict_ndrt(inputs["imu_at_tor"])  # (batch, NDRTs)
            parts.append(probabilities - 1 / probabilities.shape[1])
        return torch.cat(parts, -1)

    def extract_features_in_batches(self, inputs: Batch) -> Tensor:
        return apply_in_batches(lambda batch: {"features": self.extract_features(batch)}, inputs)["features"]

    def fit(self, inputs: Batch, labels: Batch) -> None:
        """Fit to `labels`, whose regression values are standardized.

        Each participant gets an intercept that is then discarded, so that no survey item can identify a participant.
        """
        participants = labels["participant"].cpu().numpy()
        intercepts = participants == np.unique(participants)  # (rows, participants)
        design = np.column_stack([self.extract_features_in_batches(inputs).cpu().numpy(), intercepts]).astype(float)
        group_count = len(self._group_sizes)
        # The phase, which is the overall intercept, and the participants' intercepts keep their priors.
        groups = np.repeat([*range(group_count), 0], [*self._group_sizes, intercepts.shape[1]])
        prior_sds = np.where(np.arange(len(groups)) < len(PHASES), INTERCEPT_PRIOR_SD, INITIAL_PRIOR_SD)
        penalties = np.zeros(group_count - 1)
        penalties[1 : 1 + len(self._vector_names)] = VECTOR_VARIANCE_PENALTY
        for name, linear in self.linears.items():
            task = self._tasks[name]
            targets = task.encode_labels(labels[name].cpu().numpy())
            weights = fit_bayesian_ridge(
                design,
                targets,
                prior_sds,
                groups,
                is_classification=bool(task.classes),
                variance_penalties=penalties / LOGISTIC_VARIANCE if task.classes else penalties,
            )
            linear.load_state_dict({"weight": torch.tensor(weights[:, : sum(self._group_sizes)])}, strict=False)
