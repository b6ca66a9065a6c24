"""Runs P01's visit in real time, while a thread injects key or wheel events and logs their times to injected.json."""

import argparse
import ctypes
import json
import random
import threading
import time
from pathlib import Path

import pygame
from pylsl import local_clock

from support.virtual_wheel import AUTOMATION_BUTTON, VirtualWheel
from takeover import workflows
from takeover.experiment.rig.joysticks import start_sdl
from takeover.experiment.rig.rig_config import update_rig

INJECTION_LOG_FILE = "injected.json"
SDL_KEYS = {"automation": pygame.K_SPACE, "brake": pygame.K_DOWN, "throttle": pygame.K_UP}
X_KEYCODES = {"automation": 65, "brake": 116, "throttle": 111}
PEDAL_POSITION = 0.8
BUTTON_PRESS_S = 0.1
START_RETRY_INTERVAL_S = 3.0  # `drive_start` is on disk by then. A second press would be a takeover.


def read_press_times_s(study_directory, control):
    """Return the LSL time of each injected press of `control`."""
    presses = json.loads((study_directory / INJECTION_LOG_FILE).read_text())
    return [time_s for name, time_s in presses if name == control]


class InputInjector:
    """`device` is wheel (a virtual SDL joystick), keys (through SDL's event queue) or xkeys (through the X server)."""

    def __init__(self, device):
        self.presses = []
        self._device = device
        if device == "wheel":
            start_sdl()
            self._wheel = VirtualWheel()
            update_rig(controls=self._wheel.get_calibration())
        elif device == "xkeys":
            self._xlib = ctypes.CDLL("libX11.so.6")
            self._xtest = ctypes.CDLL("libXtst.so.6")
            self._xlib.XInitThreads()
            self._xlib.XOpenDisplay.restype = ctypes.c_void_p
            self._display = ctypes.c_void_p(self._xlib.XOpenDisplay(None))

    def press_control(self, control, duration_s):
        self.presses.append((control, local_clock()))
        self._set_control(control, True)
        time.sleep(duration_s)
        self._set_control(control, False)

    def replug_wheel(self):
        self._wheel.unplug()
        time.sleep(2.0)
        self._wheel.plug_in()
        time.sleep(1.0)

    def _set_control(self, control, is_pressed):
        if self._device == "keys":
            event_type = pygame.KEYDOWN if is_pressed else pygame.KEYUP
            pygame.event.post(pygame.Event(event_type, key=SDL_KEYS[control], mod=0))
        elif self._device == "xkeys":
            self._xtest.XTestFakeKeyEvent(self._display, X_KEYCODES[control], is_pressed, 0)
            self._xlib.XFlush(self._display)
        elif control == "automation":
            self._wheel.set_button(AUTOMATION_BUTTON, is_pressed)
        else:
            self._wheel.press_pedal(control, PEDAL_POSITION if is_pressed else 0.0)


def inject_inputs(recording_path, injector, *, solo, unplug):
    """Brake at each TOR and hand back. In between, tap the throttle, which is recorded but does not take over."""
    while not recording_path.exists():
        time.sleep(1.0)
    while solo and b"drive_start" not in recording_path.read_bytes():
        injector.press_control("automation", BUTTON_PRESS_S)
        time.sleep(START_RETRY_INTERVAL_S)
    time.sleep(3.0)
    if unplug:
        injector.replug_wheel()
        injector.press_control("automation", BUTTON_PRESS_S)
    rng = random.Random(0)
    with recording_path.open("rb") as recording:
        while True:
            # Read only the new bytes, since this thread shares the interpreter with the window that is being timed.
            if b'"tor_due"' in recording.read():
                time.sleep(rng.uniform(0.5, 0.8))
                injector.press_control("brake", 6.0)
                time.sleep(0.2)
                injector.press_control("automation", BUTTON_PRESS_S)
            for _ in range(3):
                time.sleep(rng.uniform(0.05, 0.2))
                injector.press_control("throttle", 0.06)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study_directory", type=Path)
    parser.add_argument("device", choices=["wheel", "keys", "xkeys"])
    parser.add_argument("--console", action="store_true", help="wait for the console's commands")
    parser.add_argument("--unplug", action="store_true", help="unplug the wheel once during the drive")
    options = parser.parse_args()
    injector = InputInjector(options.device)
    solo = not options.console
    threading.Thread(
        target=inject_inputs,
        args=(options.study_directory / "raw/P01/run-001/recording.xdf", injector),
        kwargs={"solo": solo, "unplug": options.unplug},
        daemon=True,
    ).start()
    workflows.run(options.study_directory, "P01", solo=solo, on_ready=lambda url: print(url, flush=True))
    (options.study_directory / INJECTION_LOG_FILE).write_text(json.dumps(injector.presses))


if __name__ == "__main__":
    main()
