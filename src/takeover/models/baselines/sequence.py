"""Standard time-series networks, on the concatenated channels of all signals."""

import torch
from torch import Tensor, nn

from takeover.models.data.augmentation import Batch
from takeover.models.data.dataset import DatasetSchema
from takeover.models.networks.base import SignalNetwork
from takeover.models.networks.cogformer import CogFormer
from takeover.models.networks.layers import PatchEmbedding, TemporalConvolutions
from takeover.models.presets import Hyperparameters

KERNEL_SIZE = 7
TEMPORAL_LAYER_COUNT = 3


class Gru(SignalNetwork):
    def __init__(self, hyperparameters: Hyperparameters, schema: DatasetSchema) -> None:
        super().__init__(hyperparameters, schema)
        self.embedding = PatchEmbedding(self.channel_count, self.patch_size, hyperparameters.width)
        self.gru = nn.GRU(hyperparameters.width, hyperparameters.width, batch_first=True)

    def encode(self, inputs: Batch) -> Tensor:
        tokens = self.embedding(*self.concatenate_signals(inputs))  # (batch, tokens, width)
        states, _ = self.gru(tokens)  # (batch, tokens, width)
        return states.mean(1)


class TemporalCnn(SignalNetwork):
    def __init__(self, hyperparameters: Hyperparameters, schema: DatasetSchema) -> None:
        super().__init__(hyperparameters, schema)
        self.embedding = PatchEmbedding(self.channel_count, self.patch_size, hyperparameters.width)
        self.convolutions = TemporalConvolutions(hyperparameters.width, TEMPORAL_LAYER_COUNT)

    def encode(self, inputs: Batch) -> Tensor:
        tokens = self.embedding(*self.concatenate_signals(inputs))  # (batch, tokens, width)
        return torch.relu(self.convolutions(tokens)).mean(1)


class SeparableCnn(SignalNetwork):
    def __init__(self, hyperparameters: Hyperparameters, schema: DatasetSchema) -> None:
        super().__init__(hyperparameters, schema)
        self.convolutions = _create_convolutions(self.channel_count, hyperparameters.width, is_separable=True)

    def encode(self, inputs: Batch) -> Tensor:
        signal = self.concatenate_signals(inputs).values.transpose(1, 2)  # (batch, channels, samples)
        return self.convolutions(signal).mean(2)


class CnnLstm(SignalNetwork):
    def __init__(self, hyperparameters: Hyperparameters, schema: DatasetSchema) -> None:
        super().__init__(hyperparameters, schema)
        self.convolutions = _create_convolutions(self.channel_count, hyperparameters.width, is_separable=False)
        self.lstm = nn.LSTM(hyperparameters.width, hyperparameters.width, batch_first=True)

    def encode(self, inputs: Batch) -> Tensor:
        signal = self.concatenate_signals(inputs).values.transpose(1, 2)  # (batch, channels, samples)
        tokens = self.convolutions(signal).transpose(1, 2)  # (batch, samples / 8, width)
        states, _ = self.lstm(tokens)
        return states.mean(1)


def create_transformer(hyperparameters: Hyperparameters, schema: DatasetSchema) -> CogFormer:
    return CogFormer(hyperparameters.with_overrides(multi_stream=False, aligned=False, frequency=False), schema)


def _create_convolutions(channel_count: int, width: int, *, is_separable: bool) -> nn.Sequential:
    """Return three blocks of stride 2: (batch, channels, samples) -> (batch, width, samples / 8)."""
    layers = nn.Sequential()
    padding = KERNEL_SIZE // 2
    for input_size in (channel_count, width, width):
        if is_separable:
            layers.append(nn.Conv1d(input_size, input_size, KERNEL_SIZE, stride=2, padding=padding, groups=input_size))
            layers.append(nn.Conv1d(input_size, width, kernel_size=1))
        else:
            layers.append(nn.Conv1d(input_size, width, KERNEL_SIZE, stride=2, padding=padding))
        layers.append(nn.GroupNorm(1, width))
        layers.append(nn.ReLU())
    return layers
