"""Statistics of a wrist IMU window that are equal on either wrist, in operations that export to ONNX."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from takeover.models.data import imu
from takeover.models.networks.layers import replace_nan

FEATURE_RATE_HZ = 20.0  # Faster signals are averaged down to about this rate, which keeps voluntary movement.
MIN_SAMPLE_COUNT = 8  # Limits that averaging in short windows.
MISSING_SORT_KEY = 1e30  # Sorts after every valid value.
FRAME_S = 0.8
FRAME_STEP_S = 0.3
FRAME_BAND_EDGES_HZ = (0.0, 1.5, 4.0, 7.0)  # Lower edges.
CORRELATION_LAG_S = 0.1
JERK_EXPONENT = 0.3  # Compresses the jerks, so that one large movement does not determine their correlations.
TILT_SEGMENT_S = 0.5
TILT_QUANTILES = (0.25, 0.5, 1.0)
TILT_FLOOR = 0.01  # In radians.
# Each group's share of a squared distance between z-scores, whatever its number of features.
GROUP_WEIGHTS = {
    "spectral_shape": 42,
    "frame_shape": 15,
    "jerk": 30,
    "correlations": 15,
    "lagged_correlations": 10,
    "posture": 45,
    "tilt": 25,
}


class ImuFeatures(nn.Module):
    """The groups of features in GROUP_WEIGHTS, concatenated.

    Attributes:
        weights: Each feature's factor in a distance between z-scores, shape (features,).
    """

    weights: Tensor
    _fourier_basis: Tensor
    _band_means: Tensor
    _frame_basis: Tensor
    _frame_band_means: Tensor
    _frame_indices: Tensor
    _mirror_signs: Tensor
    _pair_indices: Tensor
    _jerk_levels: Tensor
    _posture_levels: Tensor
    _range_levels: Tensor
    _tilt_levels: Tensor

    def __init__(self, sample_count: int, channel_count: int, rate_hz: float) -> None:
        super().__init__()
        self._block_size = max(min(round(rate_hz / FEATURE_RATE_HZ), sample_count // MIN_SAMPLE_COUNT), 1)
        block_count, self._first_sample = divmod(sample_count, self._block_size)  # The last block ends the window.
        block_hz = rate_hz / self._block_size
        self._lag = _clamp(CORRELATION_LAG_S * block_hz, 1, block_count // 4)
        self._segment_size = _clamp(TILT_SEGMENT_S * block_hz, 1, block_count // 4)
        self._frame_size = _clamp(FRAME_S * block_hz, MIN_SAMPLE_COUNT, block_count)
        frame_starts = torch.arange(
            block_count - self._frame_size, -1, -_clamp(FRAME_STEP_S * block_hz, 1, block_count)
        )
        fourier_basis, band_means = _create_band_matrices(block_count, block_hz, imu.BAND_EDGES_HZ[:-1])
        frame_basis, frame_band_means = _create_band_matrices(self._frame_size, block_hz, FRAME_BAND_EDGES_HZ)
        rows, columns = torch.triu_indices(channel_count, channel_count, 1)
        constants = {
            "_fourier_basis": fourier_basis,
            "_band_means": band_means,
            "_frame_basis": frame_basis - frame_basis.mean(0),  # Removes each frame's mean.
            "_frame_band_means": frame_band_means,
            "_frame_indices": (frame_starts[:, None] + torch.arange(self._frame_size)).flatten(),
            "_mirror_signs": torch.tensor(imu.get_mirror_signs(channel_count))[:, None],
            "_pair_indices": rows * channel_count + columns,
            "_jerk_levels": torch.tensor(imu.JERK_QUANTILES),
            "_posture_levels": torch.tensor(imu.POSTURE_QUANTILES),
            "_range_levels": torch.tensor([0, 0.5, 1]),
            "_tilt_levels": torch.tensor(TILT_QUANTILES),
        }
        for name, values in constants.items():
            self.register_buffer(name, values, persistent=False)
        self._has_known_axes = bool((self._mirror_signs < 0).any())
        groups = self.compute_groups(torch.zeros(1, sample_count, channel_count))
        weights = [torch.ones_like(group[0]) * GROUP_WEIGHTS[name] / group.numel() for name, group in groups.items()]
        self.register_buffer("weights", torch.cat(weights).sqrt(), persistent=False)

    def forward(self, windows: Tensor) -> Tensor:
        """(batch, samples, channels) -> (batch, features). A feature is NaN if its channels have no samples."""
        return torch.cat(list(self.compute_groups(windows).values()), 1)

    def compute_groups(self, windows: Tensor) -> dict[str, Tensor]:
        """(batch, samples, channels) -> (batch, features) for each key of GROUP_WEIGHTS."""
        signal = self._average_blocks(windows.transpose(1, 2))  # (batch, channels, blocks)
        mean = _compute_valid_mean(signal)
        nan_if_missing = 0 * mean
        centered = signal - mean
        frames = centered.index_select(2, self._frame_indices).unflatten(2, (-1, self._frame_size))
        frame_shapes = _compute_spectral_shape(frames, self._frame_basis, self._frame_band_means)

        jerk = signal[..., 1:] - signal[..., :-1]
        jerk = torch.where(mean[:, :1] < 0, jerk * self._mirror_signs, jerk)  # As on the wrist where mean x >= 0.
        unit_jerk = replace_nan(jerk * (jerk.abs() + imu.JERK_FLOOR) ** (JERK_EXPONENT - 1)) + nan_if_missing
        unit_jerk = unit_jerk / (unit_jerk.square().sum(-1, keepdim=True) + imu.JERK_FLOOR**2).sqrt()

        acceleration = signal[:, : imu.ACCELEROMETER_CHANNEL_COUNT]
        posture = acceleration
        if self._has_known_axes:  # The signs of x and y depend on the wrist, and on which way the watch is fastened.
            posture = torch.cat([acceleration[:, :2].abs(), acceleration[:, 2:]], 1)
        spectral_shape = _compute_spectral_shape(replace_nan(centered), self._fourier_basis, self._band_means)
        groups = {
            "spectral_shape": spectral_shape + nan_if_missing,
            "frame_shape": _compute_valid_mean(frame_shapes.transpose(2, 3)),  # Quiet frames count as much as loud.
            "jerk": torch.log(_compute_quantiles(jerk.abs(), self._jerk_levels) + imu.JERK_FLOOR),
            "correlations": (unit_jerk @ unit_jerk.transpose(1, 2)).flatten(1).index_select(1, self._pair_indices),
            "lagged_correlations": unit_jerk[..., self._lag :] @ unit_jerk[..., : -self._lag].transpose(1, 2),
            "posture": _compute_quantiles(posture, self._posture_levels),
            "tilt": self._compute_tilt(acceleration, mean),
        }
        return {name: group.flatten(1) for name, group in groups.items()}

    def _compute_tilt(self, acceleration: Tensor, mean: Tensor) -> Tensor:
        """Return the logarithms of the range of gravity's direction on each axis, and of its deviations' quantiles."""
        segments = functional.avg_pool1d(acceleration, self._segment_size)
        directions = segments / (segments.square().sum(1, keepdim=True) + imu.POWER_FLOOR).sqrt()
        if self._has_known_axes:  # The median of an even count is not symmetric.
            signs = self._mirror_signs[: imu.ACCELEROMETER_CHANNEL_COUNT]
            directions = torch.where(mean[:, :1] < 0, directions * signs, directions)
        minimum, median, maximum = _compute_quantiles(directions, self._range_levels).split(1, -1)
        deviations = (directions - median).square().sum(1).sqrt()  # (batch, segments)
        spreads = [(maximum - minimum).flatten(1), _compute_quantiles(deviations, self._tilt_levels)]
        return torch.log(torch.cat(spreads, 1) + TILT_FLOOR)

    def _average_blocks(self, signal: Tensor) -> Tensor:
        """(batch, channels, samples) -> (batch, channels, blocks). A block with a missing sample is missing."""
        return functional.avg_pool1d(signal[..., self._first_sample :], self._block_size)


def _clamp(value: float, minimum: int, maximum: int) -> int:
    return min(max(round(value), minimum), maximum)


def _compute_spectral_shape(signal: Tensor, fourier_basis: Tensor, band_means: Tensor) -> Tensor:
    """Replace the last axis by the log power in each band, less the mean over the bands."""
    log_power = torch.log((signal @ fourier_basis).square() @ band_means + imu.POWER_FLOOR)
    return log_power - log_power.mean(-1, keepdim=True)


def _create_band_matrices(sample_count: int, rate_hz: float, lower_edges_hz: Sequence[float]) -> tuple[Tensor, Tensor]:
    """Return F and B such that (x F)² B is the mean Hann-windowed power of x in each band that has a frequency."""
    spectra = torch.fft.rfft(torch.diag(torch.hann_window(sample_count, periodic=False)))[:, 1:]
    frequencies_hz = torch.arange(1, spectra.shape[1] + 1) * rate_hz / sample_count
    bands = torch.bucketize(frequencies_hz, torch.tensor(lower_edges_hz))
    band_masks = (bands[:, None] == bands.unique()).float()  # (frequencies, bands)
    band_means = band_masks / band_masks.sum(0) / sample_count
    return torch.cat([spectra.real, spectra.imag], 1), torch.cat([band_means, band_means])


def _count_valid(values: Tensor) -> Tensor:
    """Return the number of values along the last axis that are not NaN, and keep that axis."""
    return (1 - values.isnan().float()).sum(-1, keepdim=True)


def _compute_valid_mean(values: Tensor) -> Tensor:
    """Return the mean along the last axis of the values that are not NaN, and keep that axis."""
    return replace_nan(values).sum(-1, keepdim=True) / _count_valid(values)


def _compute_quantiles(values: Tensor, levels: Tensor) -> Tensor:
    """Replace the last axis by the nearest-rank quantiles of its valid values, or by NaN if it has none."""
    last_indices = _count_valid(values) - 1
    sorted_values = torch.where(values.isnan(), MISSING_SORT_KEY, values).sort(-1).values
    quantiles = sorted_values.gather(-1, (last_indices.clamp(min=0) * levels).round().long())
    return torch.where(last_indices < 0, torch.nan, quantiles)
