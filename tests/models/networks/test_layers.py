import torch

from takeover.models.networks.layers import PatchEmbedding, TemporalConvolutions


def test_token_does_not_depend_on_later_samples():
    torch.manual_seed(0)
    embedding = PatchEmbedding(channel_count=2, patch_size=10, width=8)
    convolutions = TemporalConvolutions(width=8, layer_count=3)
    signal = torch.randn(1, 300, 2)
    modified_signal = torch.cat([signal[:, :200], signal[:, 200:] + 1], 1)
    valid_mask = torch.ones(1, 300, 1)
    differences = convolutions(embedding(signal, valid_mask)) != convolutions(embedding(modified_signal, valid_mask))
    assert differences.any(-1)[0].nonzero().ravel().tolist() == list(range(20, 30))
