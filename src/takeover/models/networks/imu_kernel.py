"""A kernel classifier on IMU statistics, beside MUST's network. It is not in the paper, and `paper` omits it.

With about ten participants, a network learns individual habits, and a linear classifier cannot express that a class
has several postures. Kernel ridge regression is more accurate than both, and its inner cross-validation is cheap.
Its probabilities are averaged with those of a normal distribution per class, which assigns an unusual window to the
class that varies most.
"""

from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor, nn

from takeover.models.data.augmentation import Batch
from takeover.models.networks.base import INFERENCE_BATCH_SIZE, Network
from takeover.models.networks.class_gaussians import ClassGaussians
from takeover.models.networks.imu_features import ImuFeatures
from takeover.models.networks.layers import Standardizer, create_zero_linear

LANDMARK_COUNT = 384  # Of the Nyström approximation, which keeps the fit linear in the row count.
KERNEL_GAMMA = 0.5  # The kernel is exp(-KERNEL_GAMMA * mean squared difference of the weighted z-scores).
RIDGE_PENALTY = 1.0
DIAGONAL_JITTER = 1e-3  # Keeps the system regular if landmarks repeat.
INNER_FOLD_COUNT = 5
DEFAULT_GAIN = 4.0  # From a classifier's outputs to logits, if there is only one participant.
GAIN_GRID = tuple(DEFAULT_GAIN * 2 ** (step / 4) for step in range(-16, 7))
GAUSSIAN_WEIGHT = 0.3
NETWORK_WEIGHT_GRID = tuple(step / 20 for step in range(21))
DEFAULT_NETWORK_WEIGHT = 0.25
NETWORK_WEIGHT_PENALTY = 1.0  # The validation participants are few, so only a large gain moves the weight.


class ImuKernelClassifier(nn.Module):
    """Its probabilities are averaged with the network's, with a weight that the validation participants determine."""

    landmarks: Tensor  # (LANDMARK_COUNT, features): scaled features of training windows.
    gaussian_gains: Tensor  # (tasks,)
    network_weights: Tensor  # (tasks,)

    def __init__(self, network: Network, task_names: Sequence[str]) -> None:
        super().__init__()
        sample_count, channel_count = network.schema.shapes["imu"]
        # The NDRT is defined only until the TOR, where the two inputs are equal. The skip path reads the second, so
        # the exported graph then computes the features once.
        reads_imu_at_tor = list(task_names) == ["ndrt"] and "imu_at_tor" in network.schema.shapes
        self._input_name = "imu_at_tor" if reads_imu_at_tor else "imu"
        self._tasks = network.tasks
        self.features = ImuFeatures(sample_count, channel_count, network.schema.rate_hz)
        self.scale = Standardizer(len(self.features.weights))
        self.linears = nn.ModuleDict(
            {name: create_zero_linear(LANDMARK_COUNT, network.tasks[name].output_size) for name in task_names}
        )
        self.gaussians = nn.ModuleDict(
            {name: ClassGaussians(len(self.features.weights), network.tasks[name].output_size) for name in task_names}
        )
        self.register_buffer("gaussian_gains", torch.zeros(len(task_names)))
        self.register_buffer("landmarks", torch.zeros(LANDMARK_COUNT, len(self.features.weights)))
        self.register_buffer("network_weights", torch.full((len(task_names),), DEFAULT_NETWORK_WEIGHT))

    def forward(self, imu: Tensor, task_name: str) -> Tensor:
        """(batch, samples, channels) -> probabilities of shape (batch, classes). Without samples, the class prior."""
        features = self.features(imu)
        linear = cast(nn.Linear, self.linears[task_name])
        has_samples = (1 - features.isnan().float()).sum(1, keepdim=True).clamp(max=1)  # (batch, 1): 0 or 1.
        z_scores = self.scale(features)
        gain = self.gaussian_gains[list(self.linears).index(task_name)] * has_samples
        gaussian_logits = linear.bias + gain * self.gaussians[task_name](z_scores)
        kernel_logits = linear(self._compute_kernel(z_scores) * has_samples)
        return GAUSSIAN_WEIGHT * gaussian_logits.softmax(-1) + (1 - GAUSSIAN_WEIGHT) * kernel_logits.softmax(-1)

    def combine_probabilities(self, network_probabilities: Batch, inputs: Batch) -> Batch:
        """Return the weighted mean of the network's probabilities and this classifier's, for the latter's tasks."""
        imu = inputs[self._input_name]
        probabilities = {}
        for index, name in enumerate(self.linears):
            weight = self.network_weights[index]
            probabilities[name] = weight * network_probabilities[name] + (1 - weight) * self(imu, name)
        return probabilities

    def fit(self, inputs: Batch, labels: Batch) -> None:
        if not self.linears:
            return
        labeled_mask = torch.cat([labels[name] for name in self.linears], 1).isfinite().any(1)
        indices = labeled_mask.nonzero()[:, 0]
        features = torch.cat(
            [self.features(inputs[self._input_name][part]) for part in indices.split(INFERENCE_BATCH_SIZE)]
        )
        has_samples = features.isfinite().any(1)
        if not has_samples.any():
            return
        indices = indices[has_samples]
        features = features[has_samples]
        self.scale.fit(features)
        z_scores = self.scale(features)
        landmark_z_scores = z_scores[torch.linspace(0, len(features) - 1, LANDMARK_COUNT).round().long()]
        self.landmarks = self._apply_weights(landmark_z_scores)
        kernel = self._compute_kernel(z_scores).double().cpu()
        penalty = RIDGE_PENALTY * self._compute_kernel(landmark_z_scores).double().cpu()
        penalty += DIAGONAL_JITTER * torch.eye(LANDMARK_COUNT)
        participants = labels["participant"][indices, 0].cpu()
        for name in self.linears:
            classes = labels[name][indices, 0].cpu()
            rows = classes.isfinite()
            folds = participants[rows].unique(return_inverse=True)[1] % INNER_FOLD_COUNT
            self._fit_task(name, kernel[rows], penalty, z_scores.cpu()[rows], classes[rows].long(), folds)

    def _fit_task(
        self, name: str, kernel: Tensor, penalty: Tensor, z_scores: Tensor, classes: Tensor, folds: Tensor
    ) -> None:
        """The kernel regression's targets are the one-hot classes, less their prior."""
        class_count = self._tasks[name].output_size
        one_hot = (classes[:, None] == torch.arange(class_count)).double()
        prior = (one_hot.sum(0) + 1) / (len(classes) + class_count)
        weight, outputs = _fit_kernel_ridge(kernel, penalty, one_hot - prior, folds)
        gain = _select_gain(outputs, classes, folds, prior)
        self.linears[name].load_state_dict({"weight": gain * weight, "bias": prior.log()})
        gaussians, outputs = _fit_gaussians(z_scores, classes, folds, class_count)
        self.gaussians[name].load_state_dict(gaussians.state_dict())
        self.gaussian_gains[list(self.linears).index(name)] = _select_gain(outputs, classes, folds, prior)

    def fit_network_weights(self, network_probabilities: Batch, inputs: Batch, labels: Batch) -> None:
        """Set each task's weight w of the network to minimize the mean log loss + λ (w - DEFAULT_NETWORK_WEIGHT)²."""
        imu = inputs[self._input_name]
        weights = self.network_weights.new_tensor(NETWORK_WEIGHT_GRID)
        penalties = NETWORK_WEIGHT_PENALTY * (weights - DEFAULT_NETWORK_WEIGHT).square()
        for index, name in enumerate(self.linears):
            rows = labels[name][:, 0].isfinite()
            if rows.any():
                classes = labels[name][rows].long()  # (rows, 1)
                kernel_probabilities = self(imu[rows], name).gather(1, classes)
                pooled = kernel_probabilities.lerp(network_probabilities[name][rows].gather(1, classes), weights)
                self.network_weights[index] = weights[(penalties - pooled.log().mean(0)).argmin()]

    def _apply_weights(self, z_scores: Tensor) -> Tensor:
        weights = self.features.weights
        return z_scores * (weights * (KERNEL_GAMMA / weights.square().sum()).sqrt())

    def _compute_kernel(self, z_scores: Tensor) -> Tensor:
        """(batch, features) -> (batch, LANDMARK_COUNT)."""
        points = self._apply_weights(z_scores)
        exponents = 2 * points @ self.landmarks.T - points.square().sum(1, keepdim=True)
        return torch.exp(exponents - self.landmarks.square().sum(1))


def _fit_kernel_ridge(kernel: Tensor, penalty: Tensor, targets: Tensor, folds: Tensor) -> tuple[Tensor, Tensor]:
    """Return the weight that maps rows of `kernel` to `targets`, and each row's output if its fold is left out."""
    gram = kernel.T @ kernel + penalty
    moments = kernel.T @ targets
    outputs = torch.empty_like(targets)
    for fold in folds.unique():
        part = kernel[folds == fold]
        outputs[folds == fold] = part @ torch.linalg.solve(
            gram - part.T @ part, moments - part.T @ targets[folds == fold]
        )
    return torch.linalg.solve(gram, moments).T, outputs


def _fit_gaussians(z_scores: Tensor, classes: Tensor, folds: Tensor, class_count: int) -> tuple[ClassGaussians, Tensor]:
    """Return the distributions of all rows, and each row's output if its fold is left out."""
    gaussians = ClassGaussians(z_scores.shape[1], class_count)
    outputs = torch.empty(len(classes), class_count)
    for fold in folds.unique():
        gaussians.fit(z_scores[folds != fold], classes[folds != fold])
        outputs[folds == fold] = gaussians(z_scores[folds == fold])
    gaussians.fit(z_scores, classes)
    return gaussians, outputs


def _select_gain(left_out_outputs: Tensor, classes: Tensor, folds: Tensor, prior: Tensor) -> float:
    """Return the gain with which the logits log(prior) + gain * output have the lowest log loss."""
    if not folds.any():
        return DEFAULT_GAIN
    return min(GAIN_GRID, key=lambda gain: nn.functional.cross_entropy(prior.log() + gain * left_out_outputs, classes))
