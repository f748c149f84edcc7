"""A table with named columns, as spreadsheets save it and people type it."""

import contextlib
import csv
import dataclasses
import itertools
from collections.abc import Callable, Iterator, Sequence

from jaxdidm.io import _headings
from jaxdidm.io._text import tidy

# None stands for runs of spaces and tabs.
SEPARATORS = (",", ";", "\t", "|", None)
_MOST_TITLE_LINES = 50


@dataclasses.dataclass(frozen=True, kw_only=True)
class Header:
    line: int  # from 1; 0 for a table whose headings are implied
    separator: str | None
    headings: list[str]


def split(line: str, separator: str | None) -> list[str]:
    if separator is None:
        return line.split()
    with contextlib.suppress(csv.Error):
        return list(map(tidy, next(csv.reader([line], delimiter=separator, skipinitialspace=True))))
    return []


def find_header(lines: Sequence[str], score: Callable[[list[str]], int]) -> Header | None:
    """The line, and the separator, that give the headings with the best score; over 1 is sure."""
    best: Header | None = None
    best_rank: tuple[int, ...] = ()
    filled = ((number, line) for number, line in enumerate(lines, 1) if line.strip(" \t,;"))
    for number, line in itertools.islice(filled, _MOST_TITLE_LINES):
        for separator in SEPARATORS:
            if separator is None and any(mark in line for mark in ",;\t|"):
                continue
            headings = split(line.lstrip("#%") if separator is None else line, separator)
            points, cells = score(headings), sum(map(bool, headings))
            # A title may hold the right words too, but it has fewer cells, or only spaces between.
            marked = separator is not None
            rank = (marked and points > 1, marked and cells > 1, points, cells, len(headings))
            if points and rank > best_rank:
                best, best_rank = Header(line=number, separator=separator, headings=headings), rank
    return best


class Sheet:
    """The rows under a header, without blank rows, comments and repeats of the header."""

    def __init__(
        self, source: str, lines: Sequence[str], header: Header, roles: dict[str, list[int]]
    ) -> None:
        _headings.require_distinct(header.headings, roles, f"{source}, line {header.line}")
        self.source, self.headings, self.roles = source, header.headings, roles
        self._lines: list[int] = []
        self._rows: list[list[str]] = []
        width = len(self.headings)
        for number, row in self._split(lines, header):
            if not any(row) or row == self.headings:
                continue
            # Beside other cells, "#7" is a name.
            if row[0][:1] == "#" and (
                row[0][1:2] == " " or not (header.separator and any(row[1:]))
            ):
                continue
            if any(row[width:]):
                raise ValueError(
                    f"{source}, line {number}: {len(row)} cells under {width} "
                    f"heading{'s' * (width != 1)}; quote a cell that holds the separator"
                )
            self._lines.append(number)
            self._rows.append(row + [""] * (width - len(row)))

    def __len__(self) -> int:
        return len(self._rows)

    def place(self, row: int) -> str:
        return f"{self.source}, line {self._lines[row]}"

    def columns(self, role: str) -> list[list[str]]:
        return [[row[position] for row in self._rows] for position in self.roles.get(role, [])]

    def column(self, role: str) -> list[str]:
        """The cells of one role; all empty if no column has it."""
        return self.columns(role)[0] if role in self.roles else [""] * len(self)

    def unused(self) -> tuple[str, ...]:
        taken = set(itertools.chain(*self.roles.values()))
        names = [
            heading or f"number {position + 1}"
            for position, heading in enumerate(self.headings)
            if position not in taken and any(row[position] for row in self._rows)
        ]
        return (f"column{'s' * (len(names) != 1)} {_headings.listed(names)}",) if names else ()

    def _split(self, lines: Sequence[str], header: Header) -> Iterator[tuple[int, list[str]]]:
        body, number = lines[header.line :], header.line + 1
        if header.separator is None:
            # The last column takes the rest of the line, since a name may hold spaces.
            for offset, line in enumerate(body):
                cells = line.split(maxsplit=len(header.headings) - 1)
                yield number + offset, list(map(tidy, cells))
            return
        ended = (f"{line}\n" for line in [*body, ""])
        reader = csv.reader(ended, delimiter=header.separator, skipinitialspace=True)
        try:
            for row in reader:
                if row and reader.line_num > len(body):
                    raise csv.Error("a quote is never closed")
                yield number, list(map(tidy, row))
                number = header.line + reader.line_num + 1
        except csv.Error as error:
            raise ValueError(f"{self.source}, line {number}: {error}") from None
