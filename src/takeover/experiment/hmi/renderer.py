"""Draws the driver's display: the camera images, the dashboard, notices and the TOR.

Positions and sizes are in layout units of 1/36 of the display's height. The origin is the middle of the top edge, x
points right and y points down.
"""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pygame

from takeover.experiment.config.cue import Cue
from takeover.experiment.config.settings import Display, ExperimentSettings
from takeover.experiment.hmi.apriltags import lay_out_tags, render_tag
from takeover.experiment.hmi.cues import CUE_PRESENTERS, select_modalities
from takeover.experiment.hmi.fonts import render_text
from takeover.experiment.hmi.scene import Scene
from takeover.experiment.session.control_arbiter import STEERING_RATIO
from takeover.simulation.cameras import (
    Camera,
    compute_dashboard_outline_px,
    compute_instrument_rect_px,
    create_driver_cameras,
)
from takeover.simulation.world import Colour

if TYPE_CHECKING:
    from takeover.simulation.builtin.rendering.renderer import Renderer

TRIM_COLOUR = (30, 32, 36)
PANEL_COLOUR = (12, 13, 16)
WHITE = (240, 240, 240)
GREY = (150, 155, 162)
BLUE = (70, 175, 255)
GREEN = (80, 210, 120)
AMBER = (255, 185, 50)
RED = (205, 25, 25)
BLACK = (0, 0, 0)
TARGET_BACKGROUND = (120, 120, 120)  # near the road scene's brightness, since the pupil's size shifts the measured gaze

HEIGHT_UNITS = 36
STRAIGHT_ARROW = ((-0.25, 1.2), (-0.25, -0.2), (-0.8, -0.2), (0, -1.3), (0.8, -0.2), (0.25, -0.2), (0.25, 1.2))
RIGHT_TURN_ARROW = (
    (-0.9, 1.2),
    (-0.9, -0.7),
    (0.2, -0.7),
    (0.2, -1.25),
    (1.2, -0.45),
    (0.2, 0.35),
    (0.2, -0.2),
    (-0.4, -0.2),
    (-0.4, 1.2),
)


def create_surface(pixels: np.ndarray) -> pygame.Surface:
    """Return a surface that shares memory with `pixels`: packed BGRA values, shape (height, width)."""
    surface = pygame.image.frombuffer(pixels.data, pixels.shape[::-1], "BGRA")
    surface.set_alpha(None)
    return surface


def get_display_cameras(display: Display, offside_sign: int = 1) -> list[Camera]:
    fov_rad = math.radians(display.fov_deg)
    return create_driver_cameras(display.width_px, display.height_px, fov_rad, display.monitors, offside_sign)


def render_scene(
    renderer: Renderer, cameras: Sequence[Camera], scene: Scene, server_images: Sequence[np.ndarray] = ()
) -> list[np.ndarray]:
    """Return `Renderer.render`'s images of `scene`."""
    return renderer.render(
        cameras, scene.ego, scene.actors, scene.traffic_lights, server_images, scene.atmosphere, scene.time_s
    )


class HmiRenderer:
    """`font` is the path of a font file, or None for pygame's default font. `offside_sign` is the network's."""

    def __init__(self, settings: ExperimentSettings, font: str | None, offside_sign: int = 1) -> None:
        display = settings.display
        self.size = (display.width_px, display.height_px)
        self.cameras = get_display_cameras(display, offside_sign)
        self._settings = settings
        self._font = font
        self._unit_px = display.height_px / HEIGHT_UNITS
        tag_rects = lay_out_tags(display, self.cameras)
        self._tags = [(render_tag(tag_id, rect.width), rect) for tag_id, rect in tag_rects.items()]

    def draw_frame(self, screen: pygame.Surface, scene: Scene, images: Sequence[np.ndarray]) -> None:
        """Draw a frame without the TOR. `images` holds one image for each of `cameras`."""
        if scene.blackout:
            screen.fill(PANEL_COLOUR)
            screen.blits(self._tags)
            return
        for camera, image in zip(self.cameras, images, strict=True):
            if camera.mirror:
                border = pygame.Rect(camera.rect).inflate(self._unit_px / 2, self._unit_px / 2)
                pygame.draw.rect(screen, TRIM_COLOUR, border, border_radius=int(self._unit_px / 2))
            screen.blit(create_surface(image), camera.rect)
        self._draw_dashboard(screen)
        screen.blits(self._tags)
        self._draw_speed(screen, scene)
        self._draw_driving_mode(screen, scene)
        self._draw_turn_guidance(screen, scene)
        if scene.notice:
            self._draw_banner(screen, scene.notice, y=7.5, size=1.5, colour=PANEL_COLOUR)

    def draw_message(self, screen: pygame.Surface, text: str) -> None:
        """Fill the screen with a message."""
        screen.fill(PANEL_COLOUR)
        screen.blits(self._tags)
        self._draw_banner(screen, text, y=18, size=2.2, colour=PANEL_COLOUR)

    def draw_gaze_target(self, screen: pygame.Surface, position: tuple[float, float]) -> None:
        """Fill the screen with a fixation target at `position`, in fractions of the window."""
        screen.fill(TARGET_BACKGROUND)
        screen.blits(self._tags)
        centre = (position[0] * self.size[0], position[1] * self.size[1])
        for radius, colour in ((0.6, BLACK), (0.35, WHITE), (0.12, BLACK)):
            pygame.draw.aacircle(screen, colour, centre, radius * self._unit_px)

    def draw_cue(self, screen: pygame.Surface, cue: Cue) -> None:
        """Draw each on-screen modality of `cue` over a finished frame."""
        for modality in select_modalities(cue.modalities, "screen"):
            CUE_PRESENTERS[modality].draw(self, screen, cue)

    def draw_alert(self, screen: pygame.Surface, text: str, colour: Colour = RED, text_colour: Colour = WHITE) -> None:
        """Draw a banner at the bottom of a finished frame."""
        self._draw_banner(screen, text, y=33.8, size=2.8, colour=colour, text_colour=text_colour)

    def _convert_to_pixels(self, x: float, y: float) -> tuple[float, float]:
        return self.size[0] / 2 + x * self._unit_px, y * self._unit_px

    def _draw_dashboard(self, screen: pygame.Surface) -> None:
        pygame.draw.polygon(screen, TRIM_COLOUR, compute_dashboard_outline_px(*self.size))
        pygame.draw.rect(screen, PANEL_COLOUR, compute_instrument_rect_px(*self.size), border_radius=int(self._unit_px))

    def _draw_speed(self, screen: pygame.Surface, scene: Scene) -> None:
        self._draw_text(screen, f"{abs(scene.ego.speed_mps) * 3.6:.0f}", x=-0.6, y=30.6, size=3.6, colour=WHITE)
        self._draw_text(screen, "km/h", x=2.6, y=31.1, size=1.1, colour=GREY)
        gear = "R" if scene.reverse else "D"
        self._draw_text(screen, gear, x=2.6, y=29.9, size=1.3, colour=AMBER if scene.reverse else GREY)

    def _draw_driving_mode(self, screen: pygame.Surface, scene: Scene) -> None:
        """Draw the mode's name, and a steering wheel icon that turns with the road wheels."""
        if not scene.automated:
            colour, mode = AMBER, self._settings.get_text("manual")
        elif scene.automation_level == 2:
            colour, mode = GREEN, self._settings.get_text("assisted")
        else:
            colour, mode = BLUE, self._settings.get_text("automated")
        self._draw_text(screen, mode, x=-6.9, y=30.0 if scene.lane_centring else 30.6, size=1.7, colour=colour)
        hub = pygame.Vector2(self._convert_to_pixels(-11.8, 30.5))
        wheel_rad = -scene.steer_rad * STEERING_RATIO
        line_width_px = max(int(self._unit_px / 4), 1)
        pygame.draw.aacircle(screen, colour, hub, 1.2 * self._unit_px, line_width_px)
        for spoke_rad in (0, math.pi / 2, math.pi):
            tip = hub + pygame.Vector2(1.1 * self._unit_px, 0).rotate_rad(wheel_rad + spoke_rad)
            pygame.draw.line(screen, colour, hub, tip, line_width_px)
        if scene.lane_centring:
            for side in (-1, 1):
                top, bottom = (self._convert_to_pixels(-11.8 + side * x, y) for x, y in ((1.35, 29.3), (1.65, 31.7)))
                pygame.draw.line(screen, GREEN, top, bottom, line_width_px)
            self._draw_text(screen, self._settings.get_text("lane_centring"), x=-6.9, y=31.4, size=1.1, colour=GREEN)

    def _draw_turn_guidance(self, screen: pygame.Surface, scene: Scene) -> None:
        arrow = [(-scene.turn * x, y) for x, y in RIGHT_TURN_ARROW] if scene.turn else STRAIGHT_ARROW
        pygame.draw.polygon(screen, WHITE, [self._convert_to_pixels(6.6 + x, 30.5 + y) for x, y in arrow])
        if scene.turn:
            self._draw_text(screen, f"{10 * round(scene.turn_in_m / 10)} m", x=10.6, y=30.6, size=1.7, colour=WHITE)

    def _draw_banner(
        self, screen: pygame.Surface, text: str, *, y: float, size: float, colour: Colour, text_colour: Colour = WHITE
    ) -> None:
        label = render_text(text, self._font, int(size * self._unit_px), text_colour, self.size[0] * 9 // 10)
        box = label.get_rect(center=self._convert_to_pixels(0, y))
        background = box.inflate(2 * self._unit_px, 0.8 * self._unit_px)
        pygame.draw.rect(screen, colour, background, border_radius=int(self._unit_px / 2))
        screen.blit(label, box)

    def _draw_text(self, screen: pygame.Surface, text: str, *, x: float, y: float, size: float, colour: Colour) -> None:
        label = render_text(text, self._font, int(size * self._unit_px), colour, self.size[0])
        screen.blit(label, label.get_rect(center=self._convert_to_pixels(x, y)))
