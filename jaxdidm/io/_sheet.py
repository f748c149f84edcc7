"""A table, as spreadsheets save it and people type it."""

import contextlib
import csv
import dataclasses
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence

from jaxdidm.io import _headings
from jaxdidm.io._cells import is_number, tidy

# None stands for runs of spaces and tabs.
SEPARATORS = (",", ";", "\t", "|", None)
MOST_TITLE_LINES = 50
# The extension of a CXSMILES, between bars, belongs to the cell before it.
_SPACES = re.compile(r"\s+(?![\s]|\|[^|]*\|(?:\s|$))")
Row = tuple[int, list[str]]  # its line, from 1, and its cells


@dataclasses.dataclass(frozen=True, kw_only=True)
class Header:
    line: int  # from 1; for a table without one, the line above its first row
    separator: str | None
    headings: list[str]


def split(line: str, separator: str | None) -> list[str]:
    if separator is None:
        return _SPACES.split(line.strip()) if "|" in line else line.split()
    with contextlib.suppress(csv.Error):
        return list(map(tidy, next(csv.reader([line], delimiter=separator, skipinitialspace=True))))
    return []


def filled(lines: Sequence[str], start: int = 0) -> Iterator[tuple[int, str]]:
    """The lines that hold anything, with their numbers."""
    numbered = enumerate(itertools.islice(lines, start, None), start + 1)
    return ((number, line) for number, line in numbered if line.strip(" \t,;"))


def is_comment(line: str) -> bool:
    return line.lstrip()[:1] in ("#", "%")


def separator_of(line: str) -> str | None:
    """That of a row of data. The rarer marks go first, since names and numbers hold the others."""
    words = line.split()
    numbers = [is_number(word) and not word.endswith(",") for word in words]
    if len(words) > 1 and (all(numbers) or (len(words) == 3 and numbers[2] and "," in words[2])):
        return "\t" if line.strip().count("\t") == len(words) - 1 else None
    bare = re.sub(r'"[^"]*"| \|[^|]*\|(?=\s|[,;]|$)', "x", line.strip())
    return next((mark for mark in "\t;|," if mark in bare), None)


def find_header(lines: Sequence[str], score: Callable[[Header], int]) -> Header | None:
    """The line, and the separator, that give the headings with the best score; over 1 is sure."""
    best: Header | None = None
    best_rank: tuple[int, ...] = ()
    for number, line in itertools.islice(filled(lines), MOST_TITLE_LINES):
        for separator in SEPARATORS:
            if separator is None and any(mark in line for mark in ",;\t|"):
                continue
            headings = split(line.lstrip("#%") if separator is None else line, separator)
            header = Header(line=number, separator=separator, headings=headings)
            points, cells = score(header), sum(map(bool, headings))
            # A title may hold the right words too, but it has fewer cells, or only spaces between.
            marked = separator is not None
            rank = (marked and points > 1, marked and cells > 1, points, cells, len(headings))
            if points and rank > best_rank:
                best, best_rank = header, rank
    return best


def rows_under(source: str, lines: Sequence[str], header: Header) -> Iterator[Row]:
    """Without blank rows, comments and repeats of the header."""
    for number, row in _split(source, lines, header):
        # Beside other cells, "#7" is a name.
        comment = row[:1] and row[0][:1] == "#"
        comment = comment and (row[0][1:2] == " " or not (header.separator and any(row[1:])))
        if any(row) and row != header.headings and not comment:
            yield number, row


def _split(source: str, lines: Sequence[str], header: Header) -> Iterator[Row]:
    body, number = lines[header.line :], header.line + 1
    if header.separator is None:
        # The last column takes the rest of the line, since a name may hold spaces.
        last = len(header.headings) - 1
        for offset, line in enumerate(body):
            cells = split(line, None)
            yield number + offset, list(map(tidy, [*cells[:last], " ".join(cells[last:])]))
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
        raise ValueError(f"{source}, line {number}: {error}") from None


class Sheet:
    """Rows whose columns have roles."""

    def __init__(
        self, source: str, headings: list[str], rows: Iterable[Row], roles: _headings.Roles
    ) -> None:
        self.source, self.headings, self.roles = source, headings, roles
        self._lines: list[int] = []
        self.cells: list[list[str]] = [[] for _ in headings]
        width = len(headings)
        for number, row in rows:
            if any(row[width:]):
                raise ValueError(
                    f"{source}, line {number}: {len(row)} cells under {width} "
                    f"heading{'s' * (width != 1)}; add a heading, or quote a cell that holds "
                    "the separator"
                )
            self._lines.append(number)
            for column, cell in itertools.zip_longest(self.cells, row[:width], fillvalue=""):
                column.append(cell)  # type: ignore[union-attr]

    def __len__(self) -> int:
        return len(self._lines)

    def place(self, row: int) -> str:
        return f"{self.source}, line {self._lines[row]}"

    def columns(self, role: str) -> list[list[str]]:
        return [self.cells[position] for position in self.roles.get(role, [])]

    def column(self, role: str) -> list[str]:
        """The cells of one role; all empty if no column has it."""
        return self.columns(role)[0] if role in self.roles else [""] * len(self)

    def unused(self) -> tuple[str, ...]:
        taken = set(itertools.chain(*self.roles.values()))
        names = [
            heading or position
            for position, heading in enumerate(self.headings)
            if position not in taken and any(self.cells[position])
        ]
        return (f"column{'s' * (len(names) != 1)} {_headings.listed(names)}",) if names else ()
