import math
from itertools import product

import numpy as np
import pytest
import torch

from support.networks import SCHEMA, make_random_batch, make_random_network
from takeover.models.networks.base import MaskedSequence
from takeover.models.networks.cogformer import AlignedAttention, CogFormer, SignalEmbedding, create_fourier_basis
from takeover.models.registry import get_preset
from takeover.models.training.loop import predict_arrays


def test_aligned_attention_equals_equation_2():
    torch.manual_seed(0)
    attention = AlignedAttention(signal_count=3, width=4, head_count=2)
    tokens = torch.randn(3, 5, 4)
    valid_masks = torch.ones(3, 5, dtype=torch.bool)
    valid_masks[1, :2] = False
    streams = [MaskedSequence(tokens[n][None], valid_masks[n][None, :, None].float()) for n in range(3)]

    projected = [np.split(attention.projections[n](tokens[n][valid_masks[n]]).detach().numpy(), 3, 1) for n in range(3)]
    expected = np.zeros(4)
    for (query, _, _), (_, key, value), head in product(projected, projected, [slice(0, 2), slice(2, 4)]):
        weights = np.exp(query[:, head] @ key[:, head].T / math.sqrt(2))
        expected[head] += (weights / weights.sum(axis=1, keepdims=True) @ value[:, head]).mean(axis=0)
    np.testing.assert_allclose(attention(streams)[0].detach(), expected, atol=1e-5)


def test_paper_preset_has_one_token_per_sample_or_frequency_bin():
    preset = get_preset("drowsydg", "paper")
    embedding = SignalEmbedding(preset, 400, 1, CogFormer(preset, SCHEMA).patch_size)
    tokens = embedding(torch.randn(1, 400, 1), torch.ones(1, 400, 1)).values
    assert preset.heads == 8
    assert tokens.shape == (1, 400 + 200, 128)


def test_fourier_basis_gives_the_power_of_the_fft():
    signal = np.random.default_rng(0).normal(size=400)
    power = np.square(create_fourier_basis(200, 400).numpy() @ signal).reshape(2, -1).sum(0)
    np.testing.assert_allclose(power, np.abs(np.fft.rfft(signal, norm="ortho"))[1:] ** 2, atol=1e-4)


@pytest.mark.parametrize("masking", [True, False])
def test_tokens_of_a_missing_sensor_are_ignored_only_with_masking(masking):
    network = make_random_network(CogFormer, masking=masking)
    batch, _ = make_random_batch()
    inputs = {"ecg": batch["ecg"].numpy(), "eda": batch["eda"].numpy() * np.nan}
    original = predict_arrays(network, inputs)["label"]
    torch.nn.init.normal_(network.embeddings[1].position_embedding)
    assert np.array_equal(predict_arrays(network, inputs)["label"], original) == masking
