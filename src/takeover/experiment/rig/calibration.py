"""The guided calibration of a wheel or gamepad, which identifies each axis and button from the user's input."""

import time
from collections.abc import Callable, Collection

import pygame

from takeover.common.errors import TakeoverError
from takeover.experiment.rig.joysticks import list_joysticks
from takeover.experiment.rig.rig_config import Axis, Button, Calibration
from takeover.experiment.rig.spring import start_centring_spring

POLL_INTERVAL_S = 0.005
# In SDL's axis units, which range from -1 to 1.
MIN_PEDAL_TRAVEL = 0.6
MIN_STEERING_TRAVEL = 0.08
MIN_STICK_TRAVEL = 0.85  # A wheel's quarter turn is less than this.

AxisKey = tuple[str, int]  # device name and axis index
Readings = dict[AxisKey, float]


class Calibrator:
    """Calls `show_prompt` with each instruction, and then waits for a button press."""

    def __init__(self, show_prompt: Callable[[str], None]) -> None:
        self._show_prompt = show_prompt
        self._devices = list_joysticks()
        if not self._devices:
            raise TakeoverError("No wheel or gamepad is plugged in. Plug it in, and run the calibration again.")

    def calibrate_controls(self) -> Calibration:
        """Ask for both buttons, both pedals and the steering, and for a wheel whether it centres itself."""
        automation = self._wait_for_button("Press the button that is to switch the automation (R2 on a G29)")
        reverse = self._wait_for_button("Press the button that is to select reverse", excluded=automation)
        throttle = self._calibrate_pedal("throttle")
        brake = self._calibrate_pedal("brake", other_pedal=throttle)
        steer = self._calibrate_steering([(pedal.device, pedal.index) for pedal in (throttle, brake)])
        is_stick = steer.travel > MIN_STICK_TRAVEL
        return Calibration(
            steer=steer,
            throttle=throttle,
            brake=brake,
            automation=automation,
            reverse=reverse,
            stick=is_stick,
            spring=not is_stick and self._test_spring(steer.device, automation),
        )

    def _test_spring(self, device_name: str, automation: Button) -> bool:
        if not start_centring_spring(self._devices[device_name]):
            return False
        # A device driver can accept the effect without playing it.
        prompt = "Turn the wheel, and let go. If it returns to the centre, press the automation button; if not, reverse"
        return self._wait_for_button(prompt) == automation

    def _wait_for_button(self, prompt: str, excluded: Button | None = None) -> Button:
        self._show_prompt(prompt)
        device_names = {device.get_instance_id(): name for name, device in self._devices.items()}
        while True:
            events = pygame.event.get()
            if any(event.type in (pygame.QUIT, pygame.JOYDEVICEREMOVED) for event in events):
                raise TakeoverError("The calibration was interrupted, and nothing was saved. Run it again.")
            for event in events:
                if event.type == pygame.JOYBUTTONDOWN:
                    button = Button(device=device_names[event.instance_id], index=event.button)
                    if button != excluded:
                        return button
            time.sleep(POLL_INTERVAL_S)

    def _read_axes(self, prompt: str) -> Readings:
        """Return the readings of all axes once the user has confirmed `prompt` with a button."""
        self._wait_for_button(prompt)
        return {
            (name, index): device.get_axis(index)
            for name, device in self._devices.items()
            for index in range(device.get_numaxes())
        }

    def _calibrate_pedal(self, name: str, other_pedal: Axis | None = None) -> Axis:
        """Read the released position last, because a pedal can read half pressed until it first moves."""
        while True:
            pressed = self._read_axes(f"Press the {name} all the way. Hold it, and press the automation button")
            released = self._read_axes(f"Let the {name} go, and press the automation button")
            axis = _find_moved_axis(released, pressed, MIN_PEDAL_TRAVEL)
            if axis and not (other_pedal and _is_same_pedal(axis, other_pedal)):
                return axis

    def _calibrate_steering(self, pedal_keys: Collection[AxisKey]) -> Axis:
        while True:
            left = self._read_axes(
                "Turn the wheel a quarter turn left, or push the stick fully left. Hold it, "
                "and press the automation button"
            )
            centred = self._read_axes("Centre it, and press the automation button")
            candidates = {key: reading for key, reading in centred.items() if key not in pedal_keys}
            if axis := _find_moved_axis(candidates, left, MIN_STEERING_TRAVEL):
                return axis


def _find_moved_axis(rest: Readings, full: Readings, min_travel: float) -> Axis | None:
    """Return the axis of `rest` with the longest travel, or None if none exceeds `min_travel`."""
    axes = [
        Axis(device=device, index=index, rest=reading, full=full[device, index])
        for (device, index), reading in rest.items()
    ]
    return max((axis for axis in axes if axis.travel > min_travel), key=lambda axis: axis.travel, default=None)


def _is_same_pedal(first: Axis, second: Axis) -> bool:
    """Combined pedals share an axis, and move it in opposite directions."""
    return (first.device, first.index, round(first.full)) == (second.device, second.index, round(second.full))
