"""DrowsyDG-Phys (Wang et al., section 3): CogFormer's backbone on time and frequency tokens, with three losses."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from takeover.models.data.augmentation import Batch
from takeover.models.networks.base import Stage
from takeover.models.networks.cogformer import CogFormer

CONTRASTIVE_TEMPERATURE = 0.1
MAX_SHIFT_S = 1.0
RAMP_RATE = 10
# As in Zhang and Sabuncu (2018). Earlier in training, truncation would discard the model's own mistakes.
TRUNCATION_START_PROGRESS = 0.5


class DrowsyDG(CogFormer):
    def compute_objective(self, stage: Stage, inputs: Batch, labels: Batch, progress: float) -> Tensor:
        """Equation 10: the classification loss, plus the ramped and weighted contrastive and center losses."""
        hyperparameters = self.hyperparameters
        features = self.encode(inputs)  # (batch, width)
        outputs = self.apply_heads(inputs, features)
        view_count = hyperparameters.views if hyperparameters.contrast_weight else 0
        views = [self.encode(self._shift_randomly(inputs)) for _ in range(view_count)]
        ramp = compute_ramp(progress)
        terms = []
        for name, cross_entropy in self.compute_losses(outputs, labels).items():
            finite_mask = labels[name][:, 0].isfinite()
            classes = labels[name][finite_mask, 0].long()  # (labeled,)
            logits = outputs[name][finite_mask]  # (labeled, classes)
            if hyperparameters.gce_q:
                is_truncated = progress > TRUNCATION_START_PROGRESS
                min_probability = hyperparameters.gce_least_share / logits.shape[1] if is_truncated else 0.0
                terms.append(compute_truncated_gce(logits, classes, hyperparameters.gce_q, min_probability))
            else:
                terms.append(cross_entropy)
            if views:
                loss = compute_contrastive_loss(features[finite_mask], torch.stack(views)[:, finite_mask], classes)
                terms.append(ramp * hyperparameters.contrast_weight * loss)
            if hyperparameters.centre_weight:
                terms.append(ramp * hyperparameters.centre_weight * compute_center_loss(features[finite_mask], classes))
        return torch.stack(terms).sum()

    def _shift_randomly(self, inputs: Batch) -> Batch:
        first_signal = inputs[self.schema.signals[0]]
        max_shift = min(round(MAX_SHIFT_S * self.schema.rate_hz), first_signal.shape[1] // 2)
        shifts = torch.randint(max_shift + 1, (len(first_signal),), device=first_signal.device)
        return inputs | {name: delay_signal(inputs[name], shifts) for name in self.schema.signals}


def compute_truncated_gce(logits: Tensor, classes: Tensor, q: float, min_probability: float) -> Tensor:
    """Equations 6 to 8: the mean of min(L(p) - L(min_probability), 0), where L(p) = (1 - p^q) / q.

    p is the predicted probability of the label, so a row with p below `min_probability` has no gradient.

    Args:
        logits: Shape (batch, classes).
        classes: Class indices, shape (batch,).
    """
    losses = (1 - torch.exp(q * logits.log_softmax(-1).gather(1, classes[:, None]))) / q  # (batch, 1)
    threshold = (1 - min_probability**q) / q
    return ((losses <= threshold) * (losses - threshold)).mean()


def compute_contrastive_loss(features: Tensor, views: Tensor, classes: Tensor) -> Tensor:
    """Equation 5: the mean of -log(Σ exp(cos(row, its views) / τ) / Σ exp(cos(row, rows of other classes) / τ)).

    Args:
        features: Shape (batch, width).
        views: Features of time-shifted copies, shape (views, batch, width).
        classes: Class indices, shape (batch,).
    """
    if (classes == classes[0]).all():
        return features.new_zeros(())
    normalized = functional.normalize(features, dim=-1)
    positives = (normalized * functional.normalize(views, dim=-1)).sum(-1) / CONTRASTIVE_TEMPERATURE  # (views, batch)
    similarities = normalized @ normalized.T / CONTRASTIVE_TEMPERATURE  # (batch, batch)
    negatives = similarities.masked_fill(classes[:, None] == classes, -math.inf)
    return (negatives.logsumexp(1) - positives.logsumexp(0)).mean()


def compute_center_loss(features: Tensor, classes: Tensor) -> Tensor:
    """Equations 3 and 4: the mean distance of a row from its class's center, less the mean distance between centers."""
    membership = (classes[:, None] == classes.unique()).float()  # (batch, classes)
    centers = membership.T @ features / membership.sum(0)[:, None]  # (classes, width)
    separation = functional.pdist(centers).mean() if len(centers) > 1 else 0.0
    return (features - membership @ centers).norm(dim=-1).mean() - separation


def compute_ramp(progress: float) -> float:
    """Return Equation 9's λ minus 1, which rises from 0 towards 1 as `progress` does."""
    return 2 / (1 + math.exp(-RAMP_RATE * progress)) - 1


def delay_signal(signal: Tensor, shifts: Tensor) -> Tensor:
    """Delay each window of shape (samples, channels) by its number of samples in `shifts`, and pad it with NaN."""
    source_indices = torch.arange(signal.shape[1], device=signal.device) - shifts[:, None]  # (batch, samples)
    delayed = signal.gather(1, source_indices.clamp(min=0)[..., None].expand_as(signal))
    return torch.where(source_indices[..., None] < 0, torch.nan, delayed)
