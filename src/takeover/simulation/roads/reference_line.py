"""Evaluates the curves and polynomials from which OpenDRIVE builds a road. Points are complex numbers."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element

import numpy as np
import scipy

INTEGRATION_STEP_M = 0.05
CURVE_TAGS = ("line", "arc", "spiral", "poly3", "paramPoly3")


def evaluate_piecewise_cubic(records: Sequence[Element], start_key: str, s_m: np.ndarray) -> np.ndarray:
    """Evaluate records such as <width> or <elevation> at `s_m`. Each applies from its `start_key` to the next one's."""
    if not records:
        return np.zeros_like(s_m)
    table = np.array([[float(record.attrib[key]) for key in (start_key, *"abcd")] for record in records])
    start_m, a, b, c, d = table[_find_pieces(table[:, 0], s_m)].T
    ds_m = s_m - start_m
    return np.asarray(a + ds_m * (b + ds_m * (c + ds_m * d)))


def evaluate_reference_line(geometries: Sequence[Element], s_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the points and the headings at the distances `s_m` along a road's <geometry> elements."""
    starts_m = np.array([float(geometry.attrib["s"]) for geometry in geometries])
    piece_indices = _find_pieces(starts_m, s_m)
    points = np.empty(len(s_m), complex)
    headings_rad = np.empty(len(s_m))
    for index in np.unique(piece_indices):
        geometry = geometries[index]
        mask = piece_indices == index
        x_m, y_m, heading_rad, length_m = (float(geometry.attrib[key]) for key in ("x", "y", "hdg", "length"))
        local_points, turns_rad = _evaluate_curve(geometry, max(length_m, 1e-9), s_m[mask] - starts_m[index])
        points[mask] = complex(x_m, y_m) + local_points * np.exp(1j * heading_rad)
        headings_rad[mask] = heading_rad + turns_rad
    return points, headings_rad


def _find_pieces(starts_m: np.ndarray, s_m: np.ndarray) -> np.ndarray:
    return np.maximum(np.searchsorted(starts_m, s_m, "right") - 1, 0)


def _evaluate_curve(geometry: Element, length_m: float, ds_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the points and the headings at `ds_m` from the start of `geometry`, in the frame of that start."""
    curve = next((child for child in geometry if child.tag in CURVE_TAGS), None)
    if curve is None:
        raise ValueError(f"a <geometry> has none of {', '.join(CURVE_TAGS)}")
    if curve.tag in ("line", "arc"):
        turns_rad = float(curve.get("curvature", 0)) * ds_m
        return ds_m * np.sinc(turns_rad / (2 * np.pi)) * np.exp(0.5j * turns_rad), turns_rad
    grid_m = np.linspace(0, length_m, int(length_m / INTEGRATION_STEP_M) + 2)
    if curve.tag == "spiral":
        return _evaluate_spiral(curve, length_m, grid_m, ds_m)
    return _evaluate_cubic(curve, length_m, grid_m, ds_m)


def _evaluate_spiral(
    curve: Element, length_m: float, grid_m: np.ndarray, ds_m: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    start_curvature = float(curve.attrib["curvStart"])
    end_curvature = float(curve.attrib["curvEnd"])
    turns_rad = grid_m * (start_curvature + (end_curvature - start_curvature) * grid_m / (2 * length_m))
    points = scipy.integrate.cumulative_trapezoid(np.exp(1j * turns_rad), grid_m, initial=0)
    return np.interp(ds_m, grid_m, points), np.interp(ds_m, grid_m, turns_rad)


def _evaluate_cubic(
    curve: Element, length_m: float, grid_m: np.ndarray, ds_m: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Evaluate a <poly3> or a <paramPoly3>, whose parameter is not the arc length."""
    grid = grid_m
    if curve.tag == "poly3":
        coefficients = np.array([0, 1, 0, 0]) + 1j * np.array([float(curve.attrib[key]) for key in "abcd"])
    else:
        coefficients = np.array([complex(*(float(curve.attrib[key + axis]) for axis in "UV")) for key in "abcd"])
        if curve.get("pRange") != "arcLength":
            grid = grid_m / length_m
    cubic = np.polynomial.Polynomial(coefficients)
    arc_lengths_m = scipy.integrate.cumulative_trapezoid(np.abs(cubic.deriv()(grid)), grid, initial=0)
    if curve.tag == "paramPoly3":
        arc_lengths_m = arc_lengths_m * (length_m / arc_lengths_m[-1])
    parameters = np.interp(ds_m, arc_lengths_m, grid)
    return cubic(parameters), np.angle(cubic.deriv()(parameters))
