"""Which lines of an edge list are edges, and which of their cells mean what."""

import itertools
import re
import warnings
from collections.abc import Sequence

from jaxdidm.io import _headings, _sheet
from jaxdidm.io._cells import is_number, tidy, whole
from jaxdidm.io._options import Options, column_option, option
from jaxdidm.io._sheet import Header, Row, Sheet

ENDINGS = (".edgelist", ".edges", ".el", ".ncol")
USUAL = {
    "source": ("source", "src", "from", "sourceid", "fromnodeid", "node1", "sender", "u"),
    "target": ("target", "dst", "to", "targetid", "tonodeid", "node2", "receiver", "v"),
    "graph": ("graph", "graphid", "graphname", "network"),
    "weight": ("weight", "weights", "edgeweight"),
    "label": ("graphlabel", "class"),
    "source_label": ("sourcelabel",),
    "target_label": ("targetlabel",),
    "edge_label": ("edgelabel", "label"),
    "edge_attributes": (),
    "type": ("type",),  # Gephi's column of "Directed" and "Undirected"
}
_ENDS = ("source", "target")
_LIKE_NODES = ("u", "v", "node1", "node2", "from", "to")
_NO_WEIGHT = re.compile(r"time|date|year|day|month|id$|index|type|label|class|layer|^ts?$")
_TIMESTAMP = re.compile(r"\d{9,10}|\d{13}")  # seconds or milliseconds since 1970
_SAYS_DIRECTED = re.compile(r"(?<!not )(?<!non-)\b(directed|asym)\b", re.IGNORECASE)
_AS_EDGE = option('columns={"source": 0, "target": 1}', "--column source=0 --column target=1")
_OR_NOT = f"say that it is {column_option('weight', 2)} or is not {column_option('weight', None)}"


def score(header: Header, lines: Sequence[str], options: Options) -> int:
    """Positive for the header of an edge list, on the scale of `_smiles.score`."""
    roles = _headings.assign(header.headings, USUAL, options, table=False)
    if not roles.keys() >= {*_ENDS}:
        return 0
    comment = _sheet.is_comment(lines[header.line - 1])
    if comment or header.separator is None:
        # Prose can hold "from" and "to", but it does not line up with the rows.
        below = (line for _, line in _sheet.filled(lines, header.line))
        rows = itertools.islice(itertools.filterfalse(_sheet.is_comment, below), 20)
        width = max((len(_sheet.split(line, header.separator)) for line in rows), default=0)
        ends = roles["source"][0], roles["target"][0]
        if width < len(header.headings) and (comment or ends != (0, 1)):
            return 0
        if comment and (
            width > len(header.headings)
            or abs(ends[0] - ends[1]) > 1
            or min(ends) > len(roles.get("graph", []))
        ):
            return 0
    return 4 if _headings.chosen(header.headings, USUAL, options, table=False).keys() & _ENDS else 2


def sheet(source: str, lines: list[str], options: Options, certain: bool) -> Sheet | None:
    """None if nothing shows that these are edges, which is `certain` from a name or a format."""
    header = _sheet.find_header(lines, lambda header: score(header, lines, options))
    found = _under_header(source, lines, header, options) if header else None
    if found is None:
        found = _without_header(source, lines, options, certain or "source" in options.columns)
    if found is not None and options.directed is None and "type" not in found.roles:
        for number, line in itertools.islice(_sheet.filled(lines), _sheet.MOST_TITLE_LINES):
            if _sheet.is_comment(line) and _SAYS_DIRECTED.search(line):
                _warn(
                    f"{source}, line {number}: the comment speaks of a directed graph, but the "
                    f"edges are read as undirected; choose {option('directed=', '--[un]directed')}"
                )
                break
    return found


def _under_header(source: str, lines: list[str], header: Header, options: Options) -> Sheet | None:
    place, headings = f"{source}, line {header.line}", header.headings
    roles = _headings.assign(headings, USUAL, options, table=True)
    if not roles.keys() >= {*_ENDS}:
        return None
    _headings.require_distinct(headings, roles, options, place)
    rows: list[Row]
    if header.separator is None and any(roles[end] == [len(headings) - 1] for end in _ENDS):
        rows = [row for row in _rows(source, lines, header.line, None) if row[1] != headings]
    else:
        rows = list(_sheet.rows_under(source, lines, header))
    found = Sheet(source, headings, rows, roles)
    ends = {headings[roles[end][0]] for end in _ENDS}
    doubtful = len(roles) == 2 and all(_headings.plain(end) in _LIKE_NODES for end in ends)
    if doubtful and not ends.isdisjoint(found.column("source") + found.column("target")):
        if options.position("source") is not None:
            return None
        if "source" not in options.columns:
            raise ValueError(
                f"{place} may be a header or an edge, since nodes have these names too; say that "
                f"it is a header {column_option('source')} or an edge {_AS_EDGE}"
            )
    return found


def _without_header(source: str, lines: list[str], options: Options, certain: bool) -> Sheet | None:
    """Source, target and weight are the first three columns that the caller leaves free."""
    data = [line for _, line in _sheet.filled(lines) if not _sheet.is_comment(line)]
    separator = next(
        filter(None, (_sheet.separator_of(x.partition("{")[0]) for x in data[-2:])), None
    )
    rows = _rows(source, lines, 0, separator)
    width = max((len(cells) for _, cells in rows[len(rows) // 2 :]), default=0)
    if width < 2:
        return None
    given = _headings.chosen([""] * width, USUAL, options, table=True)
    free = (at for at in range(width) if [at] not in given.values())
    ends = [given[end][0] if end in given else next(free, 0) for end in _ENDS]

    def numbered(row: Row) -> list[bool]:
        return [whole(row[1][at]).isdecimal() for at in ends if at < len(row[1])]

    by_number = all(numbered(rows[-1])) and sum(all(numbered(x)) for x in rows) * 2 >= len(rows)
    if not certain and not by_number:
        return None
    above = _lines_above(rows, width, [not any(numbered(row)) for row in rows] * by_number)
    headings = rows[above - 1][1] if above and len(rows[above - 1][1]) == width else [""] * width
    rows = rows[above:]
    if not certain:
        _refuse_matrix(source, rows)
        if any(headings) and width > 3:
            return None
    if by_number and "source" not in options.columns:
        rows = _without_counts(source, rows)
    elif not by_number and not above and _stands_apart(rows, ends):
        _warn(
            f"{source}, line {rows[0][0]} is read as an edge, but may be a header or a title; if "
            f"so, put # before it or name its columns {column_option('source')}"
        )
    headings += [""] * (max(len(cells) for _, cells in rows) - width)
    roles = _headings.assign(headings, USUAL, options, table=True)
    roles |= {end: [at] for end, at in zip(_ENDS, ends, strict=True)}
    third = next((at for at in range(len(headings)) if [at] not in roles.values()), None)
    found = Sheet(source, headings, rows, roles)
    if third is not None and "weight" not in roles:
        if "weight" not in options.columns:
            _take_as_weight(found, third)
        elif options.columns["weight"] and found.cells[third][0].startswith("{"):
            roles["weight"] = [third]  # the caller has named a key of these dictionaries
    return found


def _rows(source: str, lines: list[str], start: int, separator: str | None) -> list[Row]:
    """Each line's cells, where networkx's dictionary is one. "#tag" is a node if a row has one."""
    rows, tagged = list[Row](), list[Row]()
    for number, line in _sheet.filled(lines, start):
        if not re.match(r"\s*(%|#(\W|$))", line):
            line, brace, rest = re.sub(r"\s#\s.*", "", line).partition("{")
            cells = list(map(tidy, _sheet.split(line, separator)))
            while cells and not cells[-1]:
                cells.pop()
            row = number, cells + [brace + rest.strip()] * len(brace)
            (tagged if line.lstrip().startswith("#") else rows).append(row)
    if any(cells[1][:1] == "#" for _, cells in rows + tagged if len(cells) > 1):
        return sorted(rows + tagged)
    nodes = {cell for _, cells in rows for cell in cells[:2] if tagged and not cell.isdecimal()}
    for number, cells in tagged:
        if rows and len(cells) == len(rows[-1][1]) > 1 and cells[1] in nodes:
            raise ValueError(
                f"{source}, line {number} may be a comment or an edge of {cells[0]!r}; put a space "
                "after the # of a comment, or save the edges as a .csv file with a header"
            )
    return [row for row in rows if row[1]]


def _lines_above(rows: list[Row], width: int, wordy: list[bool]) -> int:
    """How many rows are a title or a header: words over a column of numbers."""
    if wordy:
        return wordy.index(False) if False in wordy[: _sheet.MOST_TITLE_LINES] else 0
    for at in range(2, width):
        numbers = [at < len(cells) and is_number(cells[at]) for _, cells in rows]
        if True in numbers[1 : _sheet.MOST_TITLE_LINES]:
            first = numbers.index(True)
            if first and all(numbers[first:]) and len(rows[first - 1][1]) == width:
                return first
    return 0


def _stands_apart(rows: list[Row], ends: list[int]) -> bool:
    """Whether the first row's nodes are in no other row, though other nodes come up again."""
    first, *others = [[cells[at] for at in ends if at < len(cells)] for _, cells in rows]
    nodes = list(itertools.chain(*others))
    return len(set(nodes)) < len(nodes) and set(first).isdisjoint(nodes)


def _refuse_matrix(source: str, rows: list[Row]) -> None:
    cells = [row for _, row in rows]
    if len(cells) < 3 or any(len(row) != len(cells) for row in cells):
        return
    hollow = len({row[at] for at, row in enumerate(cells)}) == 1
    if len(cells) > 3 or hollow or cells == list(map(list, zip(*cells, strict=True))):
        raise ValueError(
            f"{source} is square, so it may be an adjacency matrix or an edge list; give the "
            f"format as adjacency or edgelist {option('format=', '--format')}"
        )


def _without_counts(source: str, rows: list[Row]) -> list[Row]:
    """Some programs first write the numbers of nodes and of edges."""
    (number, first), *others = rows
    if not others or not all(cell.isdecimal() and len(cell) < 19 for cell in first):
        return rows
    nodes = {whole(cell) for _, cells in others for cell in cells[:2]}
    counts, apart = list(map(int, first)), all(len(cells) != len(first) for _, cells in others)
    if apart and counts in ([len(nodes)] * times + [len(others)] for times in (1, 2)):
        return others
    last = max((int(node) for node in nodes if node.isdecimal() and len(node) < 19), default=0)
    fits = counts[0] in (len(nodes), last, last + 1) and counts[0] >= len(nodes)
    if fits and (
        counts[1:] in ([len(others)], [counts[0], len(others)]) or (apart and not counts[1:])
    ):
        raise ValueError(
            f"{source}, line {number} may count the nodes and edges; if so, put # before it, and "
            f"otherwise say that it is a row {_AS_EDGE}"
        )
    return rows


def _take_as_weight(found: Sheet, position: int) -> None:
    heading, cells = found.headings[position], found.cells[position]
    if all(map(_TIMESTAMP.fullmatch, cells)) and not heading:
        raise ValueError(f"{found.place(0)}: {cells[0]} may be a weight or a time; {_OR_NOT}")
    if not _NO_WEIGHT.search(_headings.plain(heading)):
        found.roles["weight"] = [position]
        if heading:
            _warn(f'{found.source}: the column "{heading}" is taken as the weight; {_OR_NOT}')


def _warn(message: str) -> None:
    warnings.warn(message, stacklevel=1)
