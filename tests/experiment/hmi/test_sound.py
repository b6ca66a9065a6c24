"""The synthesized beep."""

import numpy as np
import pygame

from takeover.experiment.hmi.sound import RATE_HZ, create_beep, open_mixer


def test_beep_has_the_requested_tone():
    open_mixer()
    try:
        samples = pygame.sndarray.array(create_beep(880, 2.0, 0.5))[:, 0]
    finally:
        pygame.mixer.quit()
    assert len(samples) == 2 * RATE_HZ
    assert np.argmax(np.abs(np.fft.rfft(samples))) / 2 == 880
