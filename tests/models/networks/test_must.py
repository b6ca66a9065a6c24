import torch

from takeover.models.networks.must import Fusion, create_delayed_mask
from takeover.models.registry import get_preset


def test_mask_allows_only_the_delayed_window():
    mask = create_delayed_mask(50, delay_tokens=5, window_tokens=20)[:, 1:]
    assert mask[40].nonzero().ravel().tolist() == list(range(16, 36))
    assert not mask[:5].any()


def test_behavior_affects_emotion_for_2_s_after_a_delay_of_half_a_second():
    torch.manual_seed(0)
    hyperparameters = get_preset("must", "short")
    fusion = Fusion(hyperparameters, token_hz=10)
    behavior, emotion = torch.randn(2, 1, 50, hyperparameters.width)
    modified_behavior = behavior + (torch.arange(50) == 20)[:, None]
    differences = fusion(behavior, emotion)[1] - fusion(modified_behavior, emotion)[1]
    assert (differences.abs().amax(-1)[0] > 1e-6).nonzero().ravel().tolist() == list(range(25, 45))
