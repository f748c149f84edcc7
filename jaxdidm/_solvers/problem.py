"""What a batch of transport problems is.

Each measure of one family meets each measure of another, under one ground cost. All of the lighter
measure is shipped into the heavier one, and what is left of the heavier one pays its point's
surplus price.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Float64, Int, Int64, UInt8

from jaxdidm._arrays import Array

# A cost matrix has a leading axis of layers: one for an exact value, two for a bracket, and three
# with an entropic value between the bounds. Without that one, the lower layer is solved.
LOWER, SOLVED, UPPER = 0, -2, -1


class Ground(NamedTuple):
    """The costs that a batch shares."""

    cost: Float[Array, "*layers n m"]
    row_surplus: Float[Array, "*layers n"]
    column_surplus: Float[Array, "*layers m"]


class Measures(NamedTuple):
    """A family of measures with a fixed number of slots each, for JAX."""

    points: Int[Array, "*batch count slots"] | None  # None where slot i is point i
    masses: Float[Array, "*batch count slots"]
    widths: Int[Array, "*batch count"]  # the slots past these are padding
    # The masses as float64, for the exact solver, whatever JAX's precision.
    precise: UInt8[Array, "*batch count slots 8"] | None = None


class Slopes(NamedTuple):
    """The derivatives of a weighted sum of a batch's values."""

    ground: Ground  # in the costs, they are the weighted plans
    rows: Float[Array, "*batch rows row_slots"]
    columns: Float[Array, "*batch columns column_slots"]
    epsilon: Float[Array, "*batch"] | None = None


class Ragged(NamedTuple):
    """A family of measures on the host: measure k is entries `offsets[k]` to `offsets[k + 1]`."""

    offsets: Int64[np.ndarray, " ends"]
    points: Int64[np.ndarray, " entries"]
    masses: Float64[np.ndarray, " entries"]

    @property
    def size(self) -> int:
        return len(self.offsets) - 1

    @property
    def widths(self) -> np.ndarray:
        return np.diff(self.offsets)

    @classmethod
    def from_widths(cls, widths: Array, points: np.ndarray, masses: np.ndarray) -> "Ragged":
        offsets = np.concatenate([[0], np.cumsum(widths)]).astype(np.int64)
        return cls(offsets, np.asarray(points, np.int64), np.asarray(masses, np.float64))

    def take(self, chosen: np.ndarray) -> "Ragged":
        """The chosen measures, in that order."""
        starts = self.offsets[chosen]
        widths = self.offsets[chosen + 1] - starts
        entries = np.arange(widths.sum()) + np.repeat(starts - np.cumsum(widths) + widths, widths)
        return Ragged.from_widths(widths, self.points[entries], self.masses[entries])

    def owners(self) -> np.ndarray:
        """Each entry's measure."""
        return np.repeat(np.arange(self.size), self.widths)

    def totals(self) -> np.ndarray:
        return np.bincount(self.owners(), self.masses, self.size)

    def without_zeros(self) -> "Ragged":
        kept = self.masses > 0
        offsets = np.concatenate([[0], np.cumsum(kept)])[self.offsets]
        return Ragged(offsets, self.points[kept], self.masses[kept])


class Pending(NamedTuple):
    """The problems behind a cost matrix that so far holds only lower bounds.

    Its entry `[x, y]` is really `kept[x, y]` plus `weight` times the problem between x and y.
    """

    ground: Ground
    rows: Ragged
    columns: Ragged
    row_totals: Float64[np.ndarray, " n"]
    column_totals: Float64[np.ndarray, " m"]
    kept: Float64[np.ndarray, "n m"]
    weight: float
    has_blank: bool  # if so, the surplus prices are its row and column 0


def tie_tolerance(dtype: np.dtype) -> float:
    """Two total masses this close, relative to the larger, differ by rounding alone."""
    return 4 * float(np.finfo(dtype).eps)
