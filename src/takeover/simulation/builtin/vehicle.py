"""The built-in car: a bicycle model with understeer, limited grip, and first-order lag in the pedals and the yaw."""

import math
from dataclasses import dataclass

from takeover.simulation.geometry import clamp
from takeover.simulation.world import Control, State

MAX_STEER_RAD = 0.6
MIN_LATERAL_GRIP_MPS2 = 3.0  # that anti-lock brakes leave for steering


@dataclass(frozen=True)
class VehicleSpec:
    wheelbase_m: float = 2.8
    max_steer_rad: float = MAX_STEER_RAD
    engine_mps2: float = 3.6
    power_w_per_kg: float = 70.0
    brakes_mps2: float = 8.5
    grip_mps2: float = 8.8
    understeer_s2_per_m: float = 0.002
    rolling_mps2: float = 0.15
    drag_per_m: float = 0.0004
    reverse_limit_mps: float = 5.0
    pedal_lag_s: float = 0.12
    yaw_lag_s: float = 0.08


class Vehicle:
    def __init__(self, state: State, spec: VehicleSpec) -> None:
        self.state = state
        self._spec = spec
        self._speed_mps = state.speed_mps  # of the rear axle
        self._drive_mps2 = 0.0
        self._braking_mps2 = 0.0
        self._curvature = 0.0

    def step(self, control: Control, dt_s: float) -> State:
        """Advance by `dt_s`, and return the new state."""
        initial_speed_mps = self._speed_mps
        self._update_speed(control, dt_s)
        accel_mps2 = (self._speed_mps - initial_speed_mps) / dt_s
        mean_speed_mps = (self._speed_mps + initial_speed_mps) / 2
        self._update_curvature(control.steer_rad, mean_speed_mps, accel_mps2, dt_s)
        self._update_state(mean_speed_mps, accel_mps2, dt_s)
        return self.state

    def _update_speed(self, control: Control, dt_s: float) -> None:
        spec = self._spec
        speed_mps = self._speed_mps
        drive_mps2 = control.throttle * min(spec.engine_mps2, spec.power_w_per_kg / max(abs(speed_mps), 1.0))
        if control.reverse:  # The drive fades out over the last 1 m/s before the limit.
            drive_mps2 *= -clamp(spec.reverse_limit_mps + speed_mps, 0.0, 1.0)
        lag_gain = 1 - math.exp(-dt_s / spec.pedal_lag_s)
        self._drive_mps2 += lag_gain * (drive_mps2 - self._drive_mps2)
        self._braking_mps2 += lag_gain * (control.brake * spec.brakes_mps2 - self._braking_mps2)
        # Brakes and friction can stop the car, but cannot reverse it.
        driven_speed_mps = speed_mps + self._drive_mps2 * dt_s
        loss_mps = (self._braking_mps2 + spec.rolling_mps2 + spec.drag_per_m * speed_mps**2) * dt_s
        self._speed_mps = math.copysign(max(abs(driven_speed_mps) - loss_mps, 0.0), driven_speed_mps)

    def _update_curvature(self, steer_rad: float, speed_mps: float, accel_mps2: float, dt_s: float) -> None:
        spec = self._spec
        steer_rad = clamp(steer_rad, -spec.max_steer_rad, spec.max_steer_rad)
        curvature = math.tan(steer_rad) / (spec.wheelbase_m + spec.understeer_s2_per_m * speed_mps**2)
        # The friction circle: longitudinal acceleration reduces the lateral grip.
        lateral_grip_mps2 = math.sqrt(max(spec.grip_mps2**2 - accel_mps2**2, MIN_LATERAL_GRIP_MPS2**2))
        max_curvature = lateral_grip_mps2 / max(speed_mps**2, 1e-6)
        lag_gain = 1 - math.exp(-dt_s / spec.yaw_lag_s)
        self._curvature += lag_gain * (clamp(curvature, -max_curvature, max_curvature) - self._curvature)

    def _update_state(self, mean_speed_mps: float, accel_mps2: float, dt_s: float) -> None:
        x_m, y_m, heading_rad = self.state[:3]
        slip_rad = math.atan(self._curvature * self._spec.wheelbase_m / 2)  # of the centre, ahead of the rear axle
        turn_rad = self._curvature * mean_speed_mps * dt_s
        course_rad = heading_rad + turn_rad + slip_rad
        distance_m = mean_speed_mps * dt_s / math.cos(slip_rad)
        centre_speed_mps = self._speed_mps / math.cos(slip_rad)
        self.state = State(
            x_m + distance_m * math.cos(course_rad - turn_rad / 2),
            y_m + distance_m * math.sin(course_rad - turn_rad / 2),
            heading_rad + turn_rad,
            centre_speed_mps * math.cos(course_rad),
            centre_speed_mps * math.sin(course_rad),
            accel_mps2,
            self._curvature * self._speed_mps,
        )
