"""One-hot features, kept as the positions of their ones until a matrix is asked for."""

import dataclasses
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from jaxtyping import Int

from jaxdidm._memory import require_host


@dataclasses.dataclass(frozen=True, eq=False)
class Codes:
    """Rows of a matrix of zeros and ones."""

    ones: Int[np.ndarray, "rows slots"]  # columns counted from 1; a blank's row holds 0
    width: int
    ndim = 2

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.ones), self.width

    def __len__(self) -> int:
        return len(self.ones)

    def __getitem__(self, rows: Any) -> "Codes":
        return Codes(self.ones[rows], self.width)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        require_host(8 * len(self) * self.width, f"a matrix of {self.width:,} feature columns")
        matrix = np.zeros(self.shape, dtype)
        rows, slots = np.nonzero(self.ones)
        matrix[rows, self.ones[rows, slots] - 1] = 1
        return matrix

    def distances(self, others: "Codes") -> np.ndarray:
        """The Euclidean ones, bit for bit as from the matrices."""
        counts = [np.count_nonzero(side.ones, axis=1).astype(float) for side in (self, others)]
        squares = np.add.outer(*counts)
        for own in np.where(self.ones, self.ones, -1).T:
            for other in others.ones.T:
                squares[own[:, None] == other] -= 2
        return np.sqrt(squares, out=squares)


Features: TypeAlias = np.ndarray | Codes


def all_codes(tables: Sequence[Any]) -> bool:
    """Whether they are all `Codes`, with equally many slots."""
    if not all(isinstance(table, Codes) for table in tables):
        return False
    return len({table.ones.shape[1] for table in tables}) == 1


def joined(tables: Sequence[Features]) -> Features:
    if not all_codes(tables):
        return np.concatenate(tables)
    return Codes(np.concatenate([vars(table)["ones"] for table in tables]), tables[0].shape[1])


def moved(table: Features, columns: np.ndarray, width: int) -> Features:
    """The table with its column k at `columns[k]`, among zeros."""
    if isinstance(table, Codes):
        return Codes(np.append(0, columns + 1)[table.ones], width)
    wider = np.zeros((len(table), width))
    wider[:, columns] = table
    return wider
