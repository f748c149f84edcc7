"""Checks on what is to be drawn."""

from typing import Any

import numpy as np


def checked_matrix(matrix: Any) -> np.ndarray:
    values = np.asarray(matrix, np.float64)
    if values.ndim != 2 or not values.size:
        raise ValueError(f"expected a matrix of distances; got shape {values.shape}")
    if not (values.min() >= 0 and values.max() < np.inf):
        row, column = np.argwhere(~((values >= 0) & (values < np.inf)))[0]
        raise ValueError(
            f"entry ({row}, {column}) is {values[row, column]}; "
            "distances must be finite and not negative"
        )
    return values


def is_one_collection(values: np.ndarray) -> bool:
    """Whether rows and columns are the same graphs: symmetric with a zero diagonal, to rounding."""
    slack = 1e-5 * values.max()
    return bool(
        values.shape[0] == values.shape[1]
        and values.diagonal().max() <= slack
        and (values - values.T).max() <= slack
    )


def one_for_each(items: Any, count: int, name: str) -> list[Any] | None:
    if items is None:
        return None
    listed = items.tolist() if hasattr(items, "tolist") else list(items)
    if len(listed) != count:
        raise ValueError(f"the matrix has {count:,} graphs but there are {len(listed):,} {name}")
    return listed
