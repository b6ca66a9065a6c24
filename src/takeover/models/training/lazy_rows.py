"""Rows of a dataset's signal that are copied only a batch at a time, so that no fold holds a copy of the dataset."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from takeover.models.data.shared_arrays import read_rows


@dataclass(frozen=True)
class LazyRows:
    """Stands in for the CPU tensor `values[indices]` where it is only indexed along its first axis, or split."""

    values: np.ndarray
    indices: np.ndarray

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, rows: Any) -> Tensor:
        return torch.from_numpy(read_rows(self.values, self.select_rows(rows).indices))

    def select_rows(self, rows: Tensor | np.ndarray | slice) -> LazyRows:
        return LazyRows(self.values, self.indices[rows.numpy() if isinstance(rows, Tensor) else rows])

    def split(self, row_count: int) -> Iterator[Tensor]:
        return (self[start : start + row_count] for start in range(0, len(self), row_count))
