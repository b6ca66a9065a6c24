"""The guided calibration, with a scripted user at SDL's virtual joystick."""

import math
import struct

import pygame
import pytest

from support.virtual_wheel import AUTOMATION_BUTTON, REVERSE_BUTTON, open_virtual_wheel
from takeover.experiment.rig.calibration import Calibrator
from takeover.experiment.rig.controls import JoystickControls


def list_user_actions(quarter_turn=-0.2, released=1, pressed=-1):
    """Return, for each prompt, the axis readings that the user sets and the button that they then press."""
    return [
        ({}, AUTOMATION_BUTTON),
        ({}, REVERSE_BUTTON),
        ({"throttle": pressed}, AUTOMATION_BUTTON),
        ({"throttle": released}, AUTOMATION_BUTTON),
        ({"brake": pressed}, AUTOMATION_BUTTON),
        ({"brake": released}, AUTOMATION_BUTTON),
        ({"steer": quarter_turn}, AUTOMATION_BUTTON),
        ({"steer": 0}, AUTOMATION_BUTTON),
    ]


def calibrate_wheel(wheel, actions):
    """Run the calibration, and assert that it shows exactly one prompt per action."""
    remaining_actions = list(actions)

    def answer_prompt(_):
        readings, button = remaining_actions.pop(0)
        for axis, reading in readings.items():
            wheel.set_axis(axis, reading)
        for is_pressed in (True, False):
            wheel.set_button(button, is_pressed)
            pygame.event.pump()

    calibration = Calibrator(answer_prompt).calibrate_controls()
    assert remaining_actions == []
    return calibration


@pytest.mark.parametrize(
    ("layout", "quarter_turn", "released", "pressed", "is_stick"),
    [((0, 2, 3), -0.2, 1, -1, False), ((3, 1, 0), 0.5, -1, 1, False), ((0, 2, 3), -1, -1, 1, True)],
)
def test_calibration_identifies_any_layout(layout, quarter_turn, released, pressed, is_stick):
    steer, throttle, brake = layout
    with open_virtual_wheel(steer=steer, throttle=throttle, brake=brake) as wheel:
        calibration = calibrate_wheel(wheel, list_user_actions(quarter_turn, released, pressed))
        controls = JoystickControls(calibration)
        wheel.set_axis("brake", (released + 3 * pressed) / 4)
        wheel.set_axis("steer", quarter_turn / 2)
        sample = controls.read_input(pygame.event.get(), 0.0, 14.0)
    assert (calibration.steer.index, calibration.throttle.index, calibration.brake.index) == layout
    assert (calibration.automation.index, calibration.reverse.index) == (AUTOMATION_BUTTON, REVERSE_BUTTON)
    assert calibration.stick == is_stick
    assert (sample.brake, sample.throttle) == pytest.approx((0.75, 0), abs=0.01)
    if is_stick:
        assert 0.1 < sample.wheel_rad < 0.6
    else:
        assert sample.wheel_rad == pytest.approx(math.pi / 4, abs=0.01)


def test_calibration_asks_again_after_the_wrong_pedal():
    actions = list_user_actions()
    throttle_actions = actions[2:4]
    with open_virtual_wheel() as wheel:
        calibration = calibrate_wheel(
            wheel, [*actions[:4], *throttle_actions, *actions[4:6], *throttle_actions, *actions[6:]]
        )
    assert (calibration.steer.index, calibration.throttle.index, calibration.brake.index) == (0, 2, 3)


class FakeHaptics:
    """SDL's haptic functions, for a wheel with force feedback. SDL's virtual joystick has none."""

    def __init__(self):
        self.effects = []
        self.SDL_InitSubSystem = lambda flags: 0
        self.SDL_JoystickFromInstanceID = lambda instance_id: 1
        self.SDL_HapticOpenFromJoystick = lambda joystick: 1
        self.SDL_HapticRunEffect = lambda haptic, effect_id, iterations: 0

    def SDL_HapticNewEffect(self, haptic, effect):  # noqa: N802
        self.effects.append(bytes(effect.contents))
        return 0


@pytest.mark.parametrize("is_confirmed", [True, False])
def test_spring_is_used_only_if_the_user_confirms_it(monkeypatch, is_confirmed):
    haptics = FakeHaptics()
    monkeypatch.setattr("takeover.experiment.rig.spring.load_sdl", lambda: haptics)
    with open_virtual_wheel() as wheel:
        calibration = calibrate_wheel(
            wheel, [*list_user_actions(), ({}, AUTOMATION_BUTTON if is_confirmed else REVERSE_BUTTON)]
        )
        assert calibration.spring == JoystickControls(calibration).is_self_centring == is_confirmed
    # SDL_HapticEffect, by SDL_haptic.h: an infinite spring on the steering axis, saturated, at 30%.
    effect = struct.pack("<H2xB15xI6xH4xH4xh4xh4x18x", 1 << 7, 3, 2**32 - 1, 0xFFFF, 0xFFFF, 9830, 9830)
    assert haptics.effects == [effect] * (2 if is_confirmed else 1)
