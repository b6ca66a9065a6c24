import numpy as np
import pytest

from support import synthetic
from takeover.signals import beat_detection


@pytest.mark.parametrize("detect_beats", [beat_detection.detect_ppg_beats, beat_detection.detect_ecg_beats])
def test_detection_in_blocks_gives_the_same_beats(monkeypatch, detect_beats):
    values = synthetic.make_synthetic_ppg(8) ** (8 if detect_beats is beat_detection.detect_ecg_beats else 1)
    values[20_000:34_000] = np.nan  # Covers one block and its overlaps.
    expected = detect_beats(values, 100)
    monkeypatch.setattr(beat_detection, "BLOCK_S", expected.times_s[50])  # The first border is on a beat.
    actual = beat_detection.detect_beats_in_blocks(detect_beats, values, 100)
    assert expected.is_clean.sum() > 350
    np.testing.assert_allclose(actual.times_s[actual.is_clean], expected.times_s[expected.is_clean], atol=1e-6)
