"""Four domain generalization methods on CogFormer. A domain is a lab if training has several, else a participant."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from takeover.models.data.augmentation import Batch
from takeover.models.data.dataset import DatasetSchema, select_rows
from takeover.models.networks.base import Network, Stage
from takeover.models.networks.cogformer import CogFormer
from takeover.models.networks.drowsydg import compute_ramp
from takeover.models.presets import Hyperparameters

ADVERSARY_WEIGHT = 0.3
RISK_VARIANCE_WEIGHT = 3.0
DRO_STEP_SIZE = 0.01
MIXSTYLE_PROBABILITY = 0.5
MIXSTYLE_CONCENTRATION = 0.1
MIXSTYLE_EPSILON = 1e-5


class Adversarial(CogFormer):
    """Ganin and Lempitsky (2015): a second head predicts the domain, and the backbone gets its gradient reversed."""

    def __init__(self, hyperparameters: Hyperparameters, schema: DatasetSchema) -> None:
        super().__init__(hyperparameters, schema)
        self.adversary = nn.Sequential(
            nn.Linear(hyperparameters.width, hyperparameters.width),
            nn.ReLU(),
            nn.Linear(hyperparameters.width, schema.domain_count),
        )

    def compute_objective(self, stage: Stage, inputs: Batch, labels: Batch, progress: float) -> Tensor:
        features = self.encode(inputs)  # (batch, width)
        strength = ADVERSARY_WEIGHT * compute_ramp(progress)
        reversed_features = (1 + strength) * features.detach() - strength * features  # Same value, gradient * -strength
        task_losses = self.compute_losses(self.apply_heads(inputs, features), labels)
        task_loss = torch.stack(list(task_losses.values())).sum()
        return task_loss + functional.cross_entropy(self.adversary(reversed_features), labels["domain"][:, 0])


class VRex(CogFormer):
    """Krueger et al. (2021): minimizes the mean of the domains' risks plus a multiple of their variance."""

    def compute_objective(self, stage: Stage, inputs: Batch, labels: Batch, progress: float) -> Tensor:
        _, risks = _compute_domain_risks(self, inputs, labels)
        return risks.mean() + RISK_VARIANCE_WEIGHT * compute_ramp(progress) * risks.var(correction=0)


class GroupDro(CogFormer):
    """Sagawa et al. (2020): minimizes a weighted mean of the risks. A domain's weight grows while its risk is high."""

    log_weights: Tensor  # (domains,)

    def __init__(self, hyperparameters: Hyperparameters, schema: DatasetSchema) -> None:
        super().__init__(hyperparameters, schema)
        self.register_buffer("log_weights", torch.zeros(schema.domain_count))

    def compute_objective(self, stage: Stage, inputs: Batch, labels: Batch, progress: float) -> Tensor:
        domains, risks = _compute_domain_risks(self, inputs, labels)
        self.log_weights[domains] += DRO_STEP_SIZE * (risks - risks.mean()).detach()
        return self.log_weights[domains].softmax(0) @ risks


class MixStyle(CogFormer):
    """Zhou et al. (2021): in training, interpolates the mean and SD of each window's tokens with another window's."""

    def forward(self, inputs: Batch) -> Batch:
        if not self.training or torch.rand(()) < 1 - MIXSTYLE_PROBABILITY:
            return super().forward(inputs)
        first_signal = inputs[self.schema.signals[0]]
        partners = torch.randperm(len(first_signal), device=first_signal.device)  # (batch,)
        distribution = torch.distributions.Beta(MIXSTYLE_CONCENTRATION, MIXSTYLE_CONCENTRATION)
        weights = distribution.sample((len(first_signal), 1, 1)).to(first_signal.device)

        def mix_statistics(tokens: Tensor) -> Tensor:
            sd, mean = torch.std_mean(tokens.detach(), 1, keepdim=True)  # (batch, 1, width)
            normalized = (tokens - mean) / (sd + MIXSTYLE_EPSILON)
            return normalized * sd.lerp(sd[partners], weights) + mean.lerp(mean[partners], weights)

        return self.apply_heads(inputs, self.encode(inputs, mix_statistics))


def _compute_domain_risks(network: Network, inputs: Batch, labels: Batch) -> tuple[Tensor, Tensor]:
    """Return the indices of the domains in the batch and each one's mean loss, both of shape (domains,)."""
    outputs = network(inputs)
    row_domains = labels["domain"][:, 0]
    domains = row_domains.unique()
    risks = []
    for domain in domains:
        mask = row_domains == domain
        losses = network.compute_losses(select_rows(outputs, mask), select_rows(labels, mask))
        risks.append(torch.stack(list(losses.values())).mean())
    return domains, torch.stack(risks)
