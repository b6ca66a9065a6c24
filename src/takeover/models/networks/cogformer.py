"""CogFormer (Wang et al.): self-attention within each signal, then aligned attention between signals."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from takeover.models.data.augmentation import Batch
from takeover.models.data.dataset import DatasetSchema
from takeover.models.networks.base import MaskedSequence, SignalNetwork
from takeover.models.networks.layers import Attention, PatchEmbedding, TemporalConvolutions, compute_attention
from takeover.models.presets import Hyperparameters

DEVIATION_GAIN = 10.0  # A skin response is far smaller than the differences between participants' levels.
MIN_VALID_FRACTION = 0.1  # Power is divided by the fraction of valid samples, but by no less than this.
MASK_BIAS = 1e4  # Finite, so that an entirely missing signal gives no NaN.
POSITION_BASE = 1e4
POSITION_AMPLITUDE = 0.1


class SignalEmbedding(nn.Module):
    """Converts one signal to time tokens and, with `frequency`, to spectrum tokens after them.

    In the papers (`layers` = 0) each sample is a token. Otherwise patches of samples pass through convolutions.
    """

    fourier_basis: Tensor  # (2 * bins, samples)

    def __init__(
        self, hyperparameters: Hyperparameters, sample_count: int, channel_count: int, patch_size: int
    ) -> None:
        super().__init__()
        width = hyperparameters.width
        self._patch_size = patch_size
        self._has_convolutions = hyperparameters.layers > 0
        self._bin_count = sample_count // 2 // patch_size * patch_size if hyperparameters.frequency else 0
        if self._has_convolutions:
            self.time_projection: nn.Module = PatchEmbedding(2 * channel_count, patch_size, width)
        else:
            self.time_projection = nn.Linear(channel_count, width)
        self.temporal_convolutions = TemporalConvolutions(width, hyperparameters.layers)
        if self._bin_count:
            basis = create_fourier_basis(self._bin_count, sample_count)
            self.register_buffer("fourier_basis", basis, persistent=False)
            self.frequency_projection = nn.Linear(patch_size * channel_count, width)
        token_count = sample_count // patch_size + self._bin_count // patch_size
        self.position_embedding = nn.Parameter(create_sinusoidal_positions(token_count, width))

    def forward(self, signal: Tensor, valid_mask: Tensor) -> MaskedSequence:
        """(batch, samples, channels), (batch, samples, 1) -> (batch, tokens, width), (batch, tokens, 1)."""
        centered = (signal - compute_masked_mean(signal, valid_mask)[:, None]) * valid_mask
        if self._has_convolutions:
            channels = torch.cat([signal, torch.asinh(DEVIATION_GAIN * centered)], -1)  # (batch, samples, 2 * channels)
            tokens = self.temporal_convolutions(self.time_projection(channels, valid_mask))
        else:
            tokens = self.time_projection(signal)
        patch_masks = valid_mask[:, valid_mask.shape[1] % self._patch_size :].unflatten(1, (-1, self._patch_size))
        token_mask = patch_masks.amax(2)  # (batch, time tokens, 1)
        if self._bin_count:
            spectrum_tokens = self._embed_spectrum(centered, valid_mask)
            spectrum_mask = token_mask.amax(1, keepdim=True).expand(-1, spectrum_tokens.shape[1], -1)
            tokens = torch.cat([tokens, spectrum_tokens], 1)
            token_mask = torch.cat([token_mask, spectrum_mask], 1)
        return MaskedSequence(tokens + self.position_embedding, token_mask)

    def _embed_spectrum(self, centered: Tensor, valid_mask: Tensor) -> Tensor:
        """(batch, samples, channels) -> (batch, bins / patch_size, width)."""
        coefficients = functional.linear(centered.transpose(1, 2).contiguous(), self.fourier_basis).transpose(1, 2)
        power = coefficients.square().unflatten(1, (2, -1)).sum(1)  # (batch, bins, channels)
        power = power / valid_mask.mean(1, keepdim=True).clamp(min=MIN_VALID_FRACTION)
        patches = torch.log1p(power).reshape(len(power), self._bin_count // self._patch_size, -1)
        return self.frequency_projection(patches)


class SelfAttentionEncoder(nn.Module):
    """Equation 1, as one transformer layer."""

    def __init__(self, hyperparameters: Hyperparameters) -> None:
        super().__init__()
        width = hyperparameters.width
        self._masking = hyperparameters.masking
        self.attention = Attention(width, hyperparameters.heads)
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(2))
        self.feed_forward = nn.Sequential(
            nn.Linear(width, 2 * width),
            nn.ReLU(),
            nn.Linear(2 * width, width),
        )

    def forward(self, tokens: Tensor, valid_mask: Tensor) -> Tensor:
        """(batch, tokens, width), (batch, tokens, 1) -> (batch, tokens, width)."""
        bias = compute_key_bias(valid_mask) if self._masking else None
        tokens = self.norms[0](tokens + self.attention(tokens, tokens, bias))
        return self.norms[1](tokens + self.feed_forward(tokens))


class AlignedAttention(nn.Module):
    """Equation 2: each signal attends to every signal, and the results are averaged over time and summed."""

    def __init__(self, signal_count: int, width: int, head_count: int, masking: bool = True) -> None:
        super().__init__()
        self._masking = masking
        self._head_count = head_count
        self.projections = nn.ModuleList(nn.Linear(width, 3 * width) for _ in range(signal_count))

    def forward(self, streams: Sequence[MaskedSequence]) -> Tensor:
        """One (batch, tokens, width) per signal -> (batch, width)."""
        projected = [
            projection(stream.values).chunk(3, -1) for projection, stream in zip(self.projections, streams, strict=True)
        ]
        queries = torch.cat([query for query, _, _ in projected], 1)  # (batch, signals * tokens, width)
        attended = []
        for (_, key, value), stream in zip(projected, streams, strict=True):  # Each softmax covers one signal's keys.
            bias = compute_key_bias(stream.valid_mask) if self._masking else None
            has_signal = stream.valid_mask.amax(1, keepdim=True)  # (batch, 1, 1)
            attended.append(compute_attention(queries, key, value, self._head_count, bias) * has_signal)
        summed = torch.stack(attended).sum(0).chunk(len(streams), 1)  # One (batch, tokens, width) per querying signal.
        pooled = [
            compute_masked_mean(tokens, stream.valid_mask) for tokens, stream in zip(summed, streams, strict=True)
        ]
        return torch.stack(pooled).sum(0)


class CogFormer(SignalNetwork):
    """The paper's two ablations turn off `aligned`, and then `multi_stream`, which leaves a plain transformer."""

    def __init__(self, hyperparameters: Hyperparameters, schema: DatasetSchema) -> None:
        super().__init__(hyperparameters, schema)
        sample_count = schema.shapes[schema.signals[0]][0]
        if hyperparameters.multi_stream:
            channel_counts = [schema.shapes[name][1] for name in schema.signals]
        else:
            channel_counts = [self.channel_count]
        self.embeddings = nn.ModuleList(
            SignalEmbedding(hyperparameters, sample_count, count, self.patch_size) for count in channel_counts
        )
        self.encoders = nn.ModuleList(SelfAttentionEncoder(hyperparameters) for _ in channel_counts)
        self.aligned: AlignedAttention | None = None
        if hyperparameters.aligned:
            self.aligned = AlignedAttention(
                len(channel_counts), hyperparameters.width, hyperparameters.heads, hyperparameters.masking
            )

    def encode(self, inputs: Batch, transform_tokens: Callable[[Tensor], Tensor] = lambda tokens: tokens) -> Tensor:
        """Return features of shape (batch, width). `transform_tokens` runs between each embedding and its encoder."""
        if self.hyperparameters.multi_stream:
            signals = [self.get_signal(inputs, name) for name in self.schema.signals]
        else:
            signals = [self.concatenate_signals(inputs)]
        streams = []
        for embedding, encoder, signal in zip(self.embeddings, self.encoders, signals, strict=True):
            tokens, valid_mask = embedding(*signal)  # (batch, tokens, width), (batch, tokens, 1)
            streams.append(MaskedSequence(encoder(transform_tokens(tokens), valid_mask), valid_mask))
        features = torch.stack([compute_masked_mean(*stream) for stream in streams]).sum(0)  # (batch, width)
        if self.aligned:
            features = features + self.aligned(streams)
        return features / len(streams) ** 0.5


def compute_masked_mean(values: Tensor, valid_mask: Tensor) -> Tensor:
    """(batch, steps, channels) -> (batch, channels). The mean is 0 if no step is valid."""
    return (values * valid_mask).sum(1) / valid_mask.sum(1).clamp(min=1)


def compute_key_bias(valid_mask: Tensor) -> Tensor:
    """Return the attention bias that hides missing tokens: (batch, tokens, 1) -> (batch, 1, 1, tokens)."""
    return (valid_mask.transpose(1, 2)[:, None] - 1) * MASK_BIAS


def create_fourier_basis(bin_count: int, sample_count: int) -> Tensor:
    """Return the cosine rows and then the sine rows of the orthonormal DFT for bins 1 to `bin_count`."""
    products = torch.outer(torch.arange(1, bin_count + 1), torch.arange(sample_count)).double()
    angles = 2 * math.pi * products / sample_count
    return (torch.cat([angles.cos(), angles.sin()]) / sample_count**0.5).float()


def create_sinusoidal_positions(token_count: int, width: int) -> Tensor:
    """Return the initial position embedding, shape (tokens, width)."""
    angles = torch.outer(torch.arange(token_count), POSITION_BASE ** -torch.linspace(0, 1, width // 2))
    return POSITION_AMPLITUDE * torch.cat([angles.sin(), angles.cos()], -1)
