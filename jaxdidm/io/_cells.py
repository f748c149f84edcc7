"""Text cells as names, numbers or labels."""

import math
import re
import unicodedata
import warnings
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from jaxdidm.io._raw import Label

_NUMBER = re.compile(r"[-+\u2212]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?", re.ASCII)
_MAYBE_THOUSANDS = re.compile(r"[-+\u2212]?[1-9]\d{0,2},\d{3}")
_MISSING = {"", "-", "na", "n/a", "#n/a", "nan", "null", "none"}
# Not "1.000", which may be a thousand.
_FLOAT = re.compile(r"\d{1,18}(\.00?|\.0{4,}|(\.\d+)?[eE]\+\d\d?|\.\d+[eE]\d\d?)", re.ASCII)


def tidy(value: Any) -> Any:
    """A name or label without the differences that no one sees: spacing and composed accents."""
    if not isinstance(value, str):
        return value
    return " ".join(unicodedata.normalize("NFC", value).split())


def whole(cell: str) -> str:
    """An id that pandas or NumPy wrote as a float, such as 3.0 or 3.0e+00, as its integer."""
    if _FLOAT.fullmatch(cell) and Decimal(cell) == int(Decimal(cell)):
        return str(int(Decimal(cell)))
    return cell


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def numbers(cells: Sequence[str], place: Callable[[int], str], what: str) -> np.ndarray:
    """Finite numbers. A decimal comma is taken where the column shows that it is one."""

    def fault(row: int, problem: str) -> ValueError:
        return ValueError(f"{place(row)}: the {what} {cells[row]!r:.40} {problem}")

    commas = [row for row, cell in enumerate(cells) if "," in cell]
    values = np.empty(len(cells))
    for row, cell in enumerate(cells):
        if not cell:
            raise ValueError(f"{place(row)}: the {what} is missing")
        if not is_number(cell):
            raise fault(row, "is not a plain number, such as 1234.5")
        values[row] = value = float(cell.replace(",", ".").replace("\u2212", "-"))
        if not math.isfinite(value):
            raise fault(row, "is too large")
    if commas and any("." in cell for cell in cells):
        raise fault(commas[0], "has a comma, but others have a decimal point; write all alike")
    if commas and all(_MAYBE_THOUSANDS.fullmatch(cells[row]) for row in commas):
        raise fault(commas[0], "may be a fraction or thousands; write it without the comma")
    return values


def warn_of_strays(cells: Sequence[str], place: Callable[[int], str], what: str) -> None:
    """A little text among numbers, or one word in two cases, may be meant but is often a slip."""
    strays = [row for row, cell in enumerate(cells) if cell and not is_number(cell)]
    if 0 < 3 * len(strays) <= sum(map(bool, cells)):
        warnings.warn(
            f"{place(strays[0])}: the {what} {cells[strays[0]]!r:.40} is not a plain number, "
            f"though most are; every {what} is read as text",
            stacklevel=1,
        )
    spellings: dict[str, str] = {}
    for row in strays:
        if (first := spellings.setdefault(cells[row].casefold(), cells[row])) != cells[row]:
            warnings.warn(
                f"{place(row)}: the {what}s {cells[row]!r:.40} and {first!r:.40} differ only in "
                "letter case, and are read as two",
                stacklevel=1,
            )
            break


def labels(cells: Sequence[str], place: Callable[[int], str]) -> list[Label | None]:
    """Numbers if every cell that is filled in holds one, and otherwise text. Empty is None."""
    rows = [row for row, cell in enumerate(cells) if cell.casefold() not in _MISSING]
    if not rows or not all(is_number(cells[row]) for row in rows):
        warn_of_strays([cells[row] for row in rows], lambda at: place(rows[at]), "label")
        return [cell or None for cell in cells]
    values = numbers([cells[row] for row in rows], lambda at: place(rows[at]), "label")
    if ((values == np.rint(values)) & (np.abs(values) < 2**53)).all():
        values = values.astype(np.int64)
    by_row = dict(zip(rows, values.tolist(), strict=True))
    return [by_row.get(row) for row in range(len(cells))]


def targets(columns: Sequence[Sequence[str]], count: int, place: Callable[[int], str]) -> list[Any]:
    """Each row's label, or its list of several, in which a missing number is NaN."""
    parsed = [labels(column, place) for column in columns]
    if len(parsed) < 2:
        return parsed[0] if parsed else [None] * count
    gap = None if any(isinstance(x, str) for column in parsed for x in column) else math.nan
    return [[gap if x is None else x for x in row] for row in zip(*parsed, strict=True)]
