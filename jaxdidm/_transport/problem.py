"""What a batch of transport problems is.

Each measure of one family meets each measure of another, under one ground cost. All of the lighter
measure is shipped into the heavier one, and what is left of the heavier one pays its point's
surplus price.
"""

from typing import NamedTuple

import numpy as np

from jaxdidm._arrays import Array


class Ground(NamedTuple):
    """The costs that a batch shares. Leading axes, if any, hold the sides of a bracket."""

    cost: Array  # [..., n, m]
    row_surplus: Array  # [..., n]
    column_surplus: Array  # [..., m]


class Measures(NamedTuple):
    """A family of measures with a fixed number of slots each, for JAX."""

    points: Array  # [count, slots], or None where slot i is point i
    masses: Array  # [count, slots]; an unused slot has mass 0


class Ragged(NamedTuple):
    """A family of measures on the host: measure k is entries `offsets[k]` to `offsets[k + 1]`."""

    offsets: np.ndarray  # int64
    points: np.ndarray  # int64
    masses: np.ndarray  # float64

    @property
    def size(self) -> int:
        return len(self.offsets) - 1

    @property
    def widths(self) -> np.ndarray:
        return np.diff(self.offsets)

    @classmethod
    def from_widths(cls, widths: Array, points: np.ndarray, masses: np.ndarray) -> "Ragged":
        offsets = np.concatenate([[0], np.cumsum(widths)]).astype(np.int64)
        return cls(offsets, points.astype(np.int64), masses.astype(np.float64))

    def take(self, chosen: np.ndarray) -> "Ragged":
        """The chosen measures, in that order."""
        starts = self.offsets[chosen]
        widths = self.offsets[chosen + 1] - starts
        entries = np.arange(widths.sum()) + np.repeat(starts - np.cumsum(widths) + widths, widths)
        return Ragged.from_widths(widths, self.points[entries], self.masses[entries])


def tie_tolerance(dtype: np.dtype) -> float:
    """Two total masses this close, relative to the larger, differ by rounding alone."""
    return 4 * float(np.finfo(dtype).eps)
