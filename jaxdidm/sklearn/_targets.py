"""Labels of any kind, as the products of pairs that the loss reads."""

import dataclasses
import numbers
from typing import Any

import numpy as np

TASKS = ("auto", "classes", "numbers")
# Whole numbers with more values than this are taken for counts or measurements.
_MOST_NUMBERED_CLASSES = 32
# Two to learn from and two to check on.
LEAST_LABELLED = 4


@dataclasses.dataclass(frozen=True)
class Targets:
    """Each row is one target: standardised numbers, or class numbers. NaN is a missing label."""

    values: np.ndarray
    shares: list[np.ndarray | None]  # of each class; None for numbers

    @classmethod
    def of(cls, y: Any, count: int, task: str) -> "Targets":
        if not isinstance(task, str) or task not in TASKS:
            raise ValueError(f"task must be one of {', '.join(TASKS)}; got {task!r}")
        columns = _table(y, count).T
        encoded, faults = [], []
        for at, column in enumerate(columns):
            name = "y" if len(columns) == 1 else f"column {at} of y"
            try:
                encoded.append(_encoded(column, name, task))
            except _Uninformative as fault:  # as in one fold of a table of rare outcomes
                faults.append(str(fault))
        if not encoded:
            raise ValueError(f"there is nothing to learn from: {'; '.join(faults[:3])}")
        values, shares = zip(*encoded, strict=True)
        return cls(np.array(values), list(shares))

    def labelled(self) -> np.ndarray:
        """The graphs that have any label."""
        return np.flatnonzero(~np.isnan(self.values).all(axis=0))

    def products(self, chosen: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
        """For each target, which labels are known, and their inner products; padded to `size`.

        A class counts as its one-hot vector. Each target has mean 0 and variance 1.
        """
        known = np.zeros((len(self.values), size), bool)
        products = np.zeros((*known.shape, size))
        for at, (own, shares) in enumerate(zip(self.values[:, chosen], self.shares, strict=True)):
            places = np.flatnonzero(~np.isnan(own))
            own = own[places]
            if shares is None:
                block = np.outer(own, own)
            else:
                share, chance = shares[own.astype(int)], shares @ shares
                block = ((own[:, None] == own) - share[:, None] - share + chance) / (1 - chance)
            known[at, places], products[at][np.ix_(places, places)] = True, block
        return known, products


class _Uninformative(ValueError):
    pass


def _table(y: Any, count: int) -> np.ndarray:
    if y is None:
        raise ValueError("fit needs labels, and y is None")
    table = np.asarray(y, object).copy()
    if np.ma.isMaskedArray(y):
        table[np.ma.getmaskarray(y)] = None
    if table.ndim not in (1, 2) or 0 in table.shape[1:]:
        raise ValueError(f"y needs a label or a row of labels for each graph; got {table.shape}")
    if len(table) != count:
        raise ValueError(f"y has length {len(table):,}, but there are {count:,} graphs")
    rows = [x for x in table if isinstance(x, list | tuple | np.ndarray)] * (table.ndim == 1)
    if rows:  # a graph without any label may have None in place of its row
        width = len(rows[0])
        filled = [[None] * width if _is_missing(row) else row for row in table]
        if any(np.shape(np.asarray(row, object)) != (width,) for row in filled):
            raise ValueError("the rows of y differ in length; mark a missing label with NaN")
        table = np.array(filled, object)
    return table.reshape(count, -1)


def _is_missing(label: Any) -> bool:
    if isinstance(label, str):
        return not label.strip()
    is_nan = isinstance(label, numbers.Real) and label != label
    return label is None or is_nan or type(label).__name__ == "NAType"  # pandas' own


def _encoded(column: np.ndarray, name: str, task: str) -> tuple[np.ndarray, np.ndarray | None]:
    known = np.array([not _is_missing(label) for label in column])
    labels, values = column[known], np.full(len(column), np.nan)
    if not known.any():
        raise _Uninformative(f"all labels in {name} are missing")
    is_number = np.array([isinstance(label, numbers.Real | np.bool_) for label in labels])
    if not is_number.all() and (is_number.any() or task == "numbers"):
        raise ValueError(
            f"{name} holds {labels[is_number.argmin()]!r:.40} where a number is expected; "
            "mark a missing label with NaN or None"
        )
    labels = labels.astype(float if is_number.all() else str)
    if is_number.all() and np.isinf(labels).any():
        raise ValueError(f"{name} holds an infinite label; mark a missing one with NaN or None")
    classes, codes, counts = np.unique(labels, return_inverse=True, return_counts=True)
    if len(classes) == 1:
        raise _Uninformative(f"{name} has only one class or value, {classes[0].item()!r:.40}")
    if len(labels) < LEAST_LABELLED:
        raise _Uninformative(f"{name} has {len(labels)} labels, and needs {LEAST_LABELLED}")
    if task == "auto" and is_number.all():
        few = len(classes) <= min(_MOST_NUMBERED_CLASSES, len(labels) // 2)
        task = "classes" if few and (classes % 1 == 0).all() else "numbers"
    if task == "numbers":
        labels /= abs(labels).max()  # so that no square overflows
        values[known] = (labels - labels.mean()) / labels.std()
        return values, None
    if counts.max() == 1:
        raise _Uninformative(f"no two graphs share a class in {name}, so it may hold names")
    values[known] = codes
    return values, counts / len(labels)
