"""A wheel's centring spring, through SDL's haptics API, which pygame does not wrap.

It uses a spring effect, because SDL_HapticSetAutocenter ignores its strength on Windows.
"""

import ctypes
from ctypes import c_int16, c_int32, c_uint8, c_uint16, c_uint32, c_void_p

import pygame

from takeover.experiment.rig.joysticks import load_sdl

SPRING_STRENGTH = 0.3  # as a fraction of the maximum

# From SDL_haptic.h.
INIT_HAPTIC = 0x1000
HAPTIC_SPRING = 1 << 7
HAPTIC_STEERING_AXIS = 3
HAPTIC_INFINITY = 0xFFFFFFFF
MAX_SATURATION = 0xFFFF
MAX_COEFFICIENT = 0x7FFF


class HapticDirection(ctypes.Structure):
    _fields_ = (("type", c_uint8), ("dir", c_int32 * 3))


class HapticCondition(ctypes.Structure):
    """SDL_HapticCondition, padded to the 72 bytes of the union SDL_HapticEffect."""

    _fields_ = (
        ("type", c_uint16),
        ("direction", HapticDirection),
        ("length", c_uint32),
        ("delay", c_uint16),
        ("button", c_uint16),
        ("interval", c_uint16),
        ("right_sat", c_uint16 * 3),
        ("left_sat", c_uint16 * 3),
        ("right_coeff", c_int16 * 3),
        ("left_coeff", c_int16 * 3),
        ("deadband", c_uint16 * 3),
        ("center", c_int16 * 3),
        ("padding", c_uint32),
    )


def start_centring_spring(device: pygame.joystick.JoystickType) -> bool:
    """Start the effect on `device`, and return whether its driver accepted it."""
    library = load_sdl()
    library.SDL_InitSubSystem(INIT_HAPTIC)
    joystick = c_void_p(library.SDL_JoystickFromInstanceID(device.get_instance_id()))
    haptic = c_void_p(library.SDL_HapticOpenFromJoystick(joystick))
    if not haptic:
        return False
    effect = HapticCondition(HAPTIC_SPRING, HapticDirection(HAPTIC_STEERING_AXIS), HAPTIC_INFINITY)
    coefficient = round(SPRING_STRENGTH * MAX_COEFFICIENT)
    effect.right_sat[0] = MAX_SATURATION
    effect.left_sat[0] = MAX_SATURATION
    effect.right_coeff[0] = coefficient
    effect.left_coeff[0] = coefficient
    effect_id = library.SDL_HapticNewEffect(haptic, ctypes.pointer(effect))
    return bool(effect_id >= 0 and library.SDL_HapticRunEffect(haptic, effect_id, 1) == 0)
