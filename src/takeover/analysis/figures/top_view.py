"""The top view on a takeover's page: the tracks of the ego and the hazard, to scale."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd

from takeover.analysis.figures.style import BLUE, VERMILION
from takeover.analysis.figures.svg_path import format_svg_path
from takeover.recording.streams import Stream

# How long each track is shown after the closest approach.
EGO_TRAIL_S = 3.0
HAZARD_TRAIL_S = 1.0
# Added to the extent of the tracks.
HORIZONTAL_MARGIN_M = 16
VERTICAL_MARGIN_M = 10
MIN_BOX_SIZE_PX = 3.0
TOR_OPACITY = 0.3
CLOSEST_OPACITY = 0.9


class Box(NamedTuple):
    x_px: float
    y_px: float
    angle_deg: float
    length_px: float
    width_px: float
    colour: str
    opacity: float


class TopView(NamedTuple):
    paths: list[tuple[str, str]]  # (SVG path data, colour)
    boxes: list[Box]
    px_per_m: float


def build_top_view(
    ego: Stream,
    actors: Stream,
    hazard_frames: pd.DataFrame | None,
    tor_s: float,
    tot_s: float,
    size_px: tuple[int, int],
) -> TopView:
    """Lay out the tracks so that the ego heads to the right at the TOR.

    Each actor gets a box at the TOR and one at the closest approach, or at the takeover without `hazard_frames`.

    Args:
        ego: The ego's states over the page's time span.
        actors: The states of the run's other actors.
        hazard_frames: The trial's rows of `Labels.frames` for the hazard.
        tor_s: The time of the TOR, on the streams' clock.
        tot_s: The takeover time.
        size_px: The view's width and height.
    """
    closest_s = tor_s + tot_s
    hazard_tracks = []
    if hazard_frames is not None:
        closest_index = hazard_frames["distance"].to_numpy().argmin()
        closest_s = tor_s + float(hazard_frames["time_s"].iloc[closest_index])
        actors = actors.select_interval(tor_s, closest_s + HAZARD_TRAIL_S)
        hazard_tracks = _split_tracks(actors, np.unique(hazard_frames["actor"]))

    tor_index = _find_nearest_index(ego, tor_s)
    heading_rad = ego["heading_rad"][tor_index]
    ego_end_index = _find_nearest_index(ego, closest_s + EGO_TRAIL_S)
    visible_m = _rotate_positions(ego, heading_rad)[tor_index : ego_end_index + 1]
    if hazard_tracks:
        visible_m = np.append(visible_m, _rotate_positions(hazard_tracks[0], heading_rad)[-1])
    centre_m, px_per_m = _fit_view(visible_m, size_px)

    paths = []
    boxes = []
    for track in [ego, *hazard_tracks]:
        colour = BLUE if track is ego else VERMILION
        positions_px = (_rotate_positions(track, heading_rad) - centre_m) * px_per_m + complex(*size_px) / 2
        paths.append((format_svg_path(positions_px.real, positions_px.imag), colour))
        for time_s, opacity in ((tor_s, TOR_OPACITY), (closest_s, CLOSEST_OPACITY)):
            index = _find_nearest_index(track, time_s)
            geometry = [
                positions_px[index].real,
                positions_px[index].imag,
                math.degrees(heading_rad - track["heading_rad"][index]),
                max(px_per_m * track["length_m"][index], MIN_BOX_SIZE_PX),
                max(px_per_m * track["width_m"][index], MIN_BOX_SIZE_PX),
            ]
            boxes.append(Box._make([*np.round(geometry, 1), colour, opacity]))
    return TopView(paths, boxes, px_per_m)


def _split_tracks(actors: Stream, actor_ids: np.ndarray) -> list[Stream]:
    masks = (actors["actor"] == actor_id for actor_id in actor_ids)
    return [Stream(actors.spec, actors.times_s[mask], actors.values[mask]) for mask in masks if mask.any()]


def _find_nearest_index(track: Stream, time_s: float) -> int:
    return int(np.abs(track.times_s - time_s).argmin())


def _rotate_positions(track: Stream, heading_rad: float) -> np.ndarray:
    """Return the positions as complex numbers, with x along `heading_rad` and y to its right, which is down in SVG."""
    return np.asarray(((track["x_m"] + 1j * track["y_m"]) * np.exp(-1j * heading_rad)).conj())


def _fit_view(positions_m: np.ndarray, size_px: tuple[int, int]) -> tuple[complex, float]:
    """Return the centre of the complex `positions_m`, and the largest scale in px/m at which they all fit."""
    low_m = complex(positions_m.real.min(), positions_m.imag.min())
    high_m = complex(positions_m.real.max(), positions_m.imag.max())
    extent_m = high_m - low_m + complex(HORIZONTAL_MARGIN_M, VERTICAL_MARGIN_M)
    width_px, height_px = size_px
    return (low_m + high_m) / 2, min(width_px / extent_m.real, height_px / extent_m.imag)
