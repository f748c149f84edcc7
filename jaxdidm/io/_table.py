"""A text table of numbers that can name the line of any fault."""

import functools

import numpy as np

from jaxdidm.io._raw import Incomplete


class Table:
    """Rows of numbers with one separator: semicolons, commas, or spaces and tabs."""

    def __init__(self, text: str, place: str) -> None:
        self.place = place
        # Semicolons come first, so that a decimal comma beside them is refused and not split.
        self._separator = next((mark for mark in ";," if mark in text), None)
        self._lines = [line.rstrip(" \t,;") for line in text.split("\n")]
        self._rows = list(filter(None, self._lines))
        try:
            self.values = self._parse(self._rows) if self._rows else np.zeros((0, 0))
        except ValueError:
            raise ValueError(self._first_fault()) from None

    def is_whole(self) -> np.ndarray:
        """For each row, whether it holds only integers that a float keeps apart."""
        return ((self.values == np.rint(self.values)) & (np.abs(self.values) < 2**53)).all(axis=1)

    def whole_numbers(self, columns: int | None = None) -> np.ndarray:
        if not self._rows:
            return np.zeros((0, columns or 0), np.int64)
        if columns not in (None, self.values.shape[1]):
            raise ValueError(self._fault(0, f"expected {columns} number{'s' * (columns != 1)}"))
        self.require(self.is_whole(), "expected whole numbers")
        return self.values.astype(np.int64)

    def finite_rows(self, rows: np.ndarray) -> np.ndarray | Incomplete:
        values = self.values[rows]
        finite = np.isfinite(values).all(axis=1)
        if finite.all():
            return values
        return Incomplete(reason=self._fault(rows[np.argmin(finite)], "expected finite numbers"))

    def require(self, holds: np.ndarray, message: str) -> None:
        """Refuse the first row for which `holds` is false."""
        if not holds.all():
            raise ValueError(self._fault(int(np.argmin(holds)), message))

    def _parse(self, rows: list[str]) -> np.ndarray:
        return np.loadtxt(rows, delimiter=self._separator, comments=None, quotechar='"', ndmin=2)

    def _first_fault(self) -> str:
        # NumPy's message has no stable form, so find the row by bisection. Row 0 sets the width.
        start, stop = 0, len(self._rows)
        while stop - start > 1:
            middle = (start + stop) // 2
            try:
                self._parse([self._rows[0], *self._rows[start:middle]])
                start = middle
            except ValueError:
                stop = middle
        try:
            self._parse([self._rows[start]])
        except ValueError:
            return self._fault(start, "expected only numbers, with decimal points and no header")
        width = self._parse(self._rows[:1]).shape[1]
        return self._fault(start, f"expected as many numbers as in the first row, {width}")

    @functools.cached_property
    def _line_numbers(self) -> list[int]:
        return [number for number, line in enumerate(self._lines, 1) if line]

    def _fault(self, row: int, message: str) -> str:
        number = self._line_numbers[row]
        return f"{self.place}, line {number}: {message}; got {self._rows[row]!r:.60}"
