"""A model plugin: a perceptron on each signal's mean and SD, which learns cognitive load.

List this file under `plugins` in study.yaml, and run `takeover train DIR --model pooled_mlp`.
"""

from typing import TYPE_CHECKING

from takeover.models.presets import Hyperparameters
from takeover.models.registry import LOAD_DATASET, ModelSpec, define_state_sweeps

if TYPE_CHECKING:
    from takeover.models.data.dataset import DatasetSchema
    from takeover.models.networks.base import Network


def create_network(hyperparameters: Hyperparameters, schema: DatasetSchema) -> Network:
    # Every command loads a study's plugins, so import torch only when a network is needed.
    import torch
    from torch import Tensor, nn

    from takeover.models.networks.base import SignalNetwork

    class PooledMlp(SignalNetwork):
        def __init__(self) -> None:
            super().__init__(hyperparameters, schema)
            self.hidden = nn.Linear(2 * self.channel_count, hyperparameters.width)

        def encode(self, inputs: dict[str, Tensor]) -> Tensor:
            signal = self.concatenate_signals(inputs).values  # (batch, samples, channels)
            statistics = torch.cat([signal.mean(1), signal.std(1)], -1)  # (batch, 2 * channels)
            return torch.relu(self.hidden(statistics))  # (batch, width)

    return PooledMlp()


def create_presets() -> dict[str, Hyperparameters]:
    default = Hyperparameters(width=32, epochs=20)
    return {"default": default, "short": default.with_overrides(epochs=4, windows_per_trial=8)}


POOLED_MLP = ModelSpec(
    name="pooled_mlp",
    title="Pooled MLP",
    create_network=create_network,
    dataset=LOAD_DATASET,
    create_presets=create_presets,
    baselines=("logistic_regression", "majority_or_mean"),
    sweeps=define_state_sweeps(window_lengths_s=(5.0, 2.0)),
)
