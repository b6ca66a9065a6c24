"""Initializes SDL, and lists its joysticks: wheels, pedals and gamepads."""

import ctypes
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache

import pygame

SDL_INIT_HINTS = {
    "SDL_JOYSTICK_ALLOW_BACKGROUND_EVENTS": "1",  # The driving window loses the focus to the console.
    "SDL_NO_SIGNAL_HANDLERS": "1",
    "SDL_WINDOWS_DPI_AWARENESS": "permonitorv2",  # Otherwise Windows scales and blurs the window.
}


@contextmanager
def apply_sdl_hints(hints: Mapping[str, str]) -> Iterator[None]:
    """Set the environment variables `hints` within the block, except those that the user has set."""
    added = {name: value for name, value in hints.items() if name not in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            del os.environ[name]


def start_sdl() -> None:
    """Initialize SDL's video and joystick subsystems."""
    with apply_sdl_hints(SDL_INIT_HINTS):
        pygame.display.init()
        pygame.joystick.init()


def list_joysticks() -> dict[str, pygame.joystick.JoystickType]:
    """Open all joysticks, and return them by "NAME [GUID]", which identifies a device in rig.json."""
    devices = [pygame.joystick.Joystick(index) for index in range(pygame.joystick.get_count())]
    return {f"{device.get_name()} [{device.get_guid()}]": device for device in devices}


@cache
def load_sdl() -> ctypes.CDLL:
    """Return the SDL library that pygame has loaded, for functions that pygame does not wrap."""
    library = ctypes.CDLL("SDL2.dll" if sys.platform == "win32" else pygame.base.__file__)
    library.SDL_JoystickFromInstanceID.restype = ctypes.c_void_p
    library.SDL_HapticOpenFromJoystick.restype = ctypes.c_void_p
    return library
