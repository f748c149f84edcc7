"""What `pairwise` returns."""

import dataclasses
from typing import Any

import numpy as np


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class DistanceMatrix:
    """Distances between graphs, as NumPy arrays. `np.asarray` gives `value`.

    Attributes:
        value: the distances, between `lower` and `upper`.
        lower, upper: bounds on the exact distances. From `Exact` they are read-only views of
            `value`, which saves two copies of a large matrix.
        converged: for each pair, whether the solver met its tolerance. From `Exact` it is a
            read-only view of one True.
        solver: `"exact"` or `"sinkhorn"`.
    """

    value: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    converged: np.ndarray
    solver: str

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.value, dtype=dtype, copy=copy)
