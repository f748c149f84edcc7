"""Edge lists: a row for each edge, and optionally a column that says which graph it is in."""

import ast
import re
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np

from jaxdidm.io import _cells, _headings
from jaxdidm.io._options import Options
from jaxdidm.io._raw import Incomplete, Label, RawGraph, RawSet
from jaxdidm.io._sheet import SEPARATORS, Header, Sheet, split

_USUAL = {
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
# Not "1.000", which may be a thousand.
_FLOAT = re.compile(r"\d{1,18}(\.00?|\.0{4,}|(\.\d+)?[eE]\+\d\d?|\.\d+[eE]\d\d?)", re.ASCII)
_BARE_ENDINGS = (".edgelist", ".edges")


def score(headings: list[str], options: Options) -> int:
    """Positive for the header of an edge list, on the scale of `_smiles.score`."""
    if not _headings.assign(headings, _USUAL, options).keys() >= {"source", "target"}:
        return 0
    return 4 if _headings.found(headings, _USUAL, options) & {"source", "target"} else 2


def implied_header(path: Path, lines: list[str]) -> Header | None:
    """For a file without a header, where its name or its first row leaves no doubt."""
    rows = ((at, line) for at, line in enumerate(lines) if line.strip() and line[0] not in "#%")
    above, first = next(rows, (0, ""))
    for separator in SEPARATORS:
        cells = split(first, separator)
        if path.suffix.lower() in _BARE_ENDINGS:
            if len(cells) >= 2 and "{" not in cells[0] + cells[1] and " " not in cells[0]:
                headings = ["source", "target", "weight"]
                return Header(line=above, separator=separator, headings=headings)
        elif len(cells) == 2 and all(_whole(cell).isdecimal() for cell in cells):
            return Header(line=above, separator=separator, headings=["source", "target"])
    return None


def from_table(source: str, lines: list[str], header: Header, options: Options) -> RawSet:
    sheet = Sheet(source, lines, header, _headings.assign(header.headings, _USUAL, options))
    table = _Edges(sheet, options)
    rows_of: dict[str, list[int]] = {}
    for row, name in enumerate(sheet.column("graph")):
        if not name and "graph" in sheet.roles:
            raise ValueError(f"{sheet.place(row)}: the graph's id is missing")
        rows_of.setdefault(_whole(name), []).append(row)
    return RawSet(
        source=source,
        graphs=[table.graph(name or Path(source).stem, rows) for name, rows in rows_of.items()],
        unused=(*table.unused, *sheet.unused()),
        found=_headings.found(header.headings, _USUAL, options),
    )


class _Edges:
    """The sheet's columns, parsed. A row without a target only says that its source exists."""

    def __init__(self, sheet: Sheet, options: Options) -> None:
        self._sheet, self.unused = sheet, dict[str, None]()
        self._sources = list(map(_whole, sheet.column("source")))
        self._targets = list(map(_whole, sheet.column("target")))
        self._edge_rows = [row for row, target in enumerate(self._targets) if target]
        self._check_ends()
        self._weights = self._read_weights()
        self._types = [cell.casefold() for cell in sheet.column("type")]
        if not set(self._types) <= {"directed", "undirected", ""}:
            self._types = [""] * len(sheet)
            del sheet.roles["type"]
        self._labels = _cells.labels(sheet.column("label"), sheet.place)
        both = sheet.column("source_label") + sheet.column("target_label")
        self._end_labels = _cells.labels(both, lambda at: sheet.place(at % len(sheet)))
        self._edge_labels: list[Label | None] | None = None
        self._attributes = None
        if any(sheet.column("edge_label")):
            if options.edge_features:
                self._edge_labels = _cells.labels(sheet.column("edge_label"), sheet.place)
            else:
                self.unused["edge labels"] = None
        if "edge_attributes" in sheet.roles:
            if options.edge_features:
                columns = sheet.columns("edge_attributes")
                self._attributes = np.column_stack([self._numbers(x, "attribute") for x in columns])
            else:
                self.unused["edge attributes"] = None

    def graph(self, name: str, rows: list[int]) -> RawGraph:
        ends = (end for row in rows for end in (self._sources[row], self._targets[row]) if end)
        nodes = list(dict.fromkeys(ends))
        if all(node.isdecimal() for node in nodes):
            nodes.sort(key=lambda node: (len(node), node))
        position = {node: at for at, node in enumerate(nodes)}
        edge_rows = [row for row in rows if self._targets[row]]
        directed = self._agreed(self._types, edge_rows, "type") == "directed"
        first_listed: dict[tuple[int, int], int] = {}
        for row in edge_rows:
            x, y = position[self._sources[row]], position[self._targets[row]]
            earlier = first_listed.setdefault((x, y) if directed or x < y else (y, x), row)
            if earlier != row and self._carried(earlier) != self._carried(row):
                raise ValueError(
                    f"{self._sheet.place(row)}: this edge has another weight or label in "
                    f'{self._sheet.place(earlier)}; keep one, or add a column "type" of "directed"'
                )
        kept = list(first_listed.values())
        weights = self._weights[kept]
        return RawGraph(
            place=self._sheet.place(rows[0]),
            num_nodes=len(nodes),
            edges=np.array(list(first_listed), np.int64).reshape(-1, 2),
            edge_weights=None if (weights == 1).all() else weights,
            directed=directed,
            node_labels=self._node_labels(nodes, rows),
            edge_labels=self._labels_of_edges(kept),
            edge_attributes=None if self._attributes is None else self._attributes[kept],
            name=name,
            label=self._agreed(self._labels, rows, "label"),
        )

    def _check_ends(self) -> None:
        numbered = self._edge_rows and all(
            self._sources[row].isdecimal() and self._targets[row].isdecimal()
            for row in self._edge_rows
        )
        rows = zip(self._sources, self._targets, self._sheet.column("weight"), strict=True)
        for row, (source, target, weight) in enumerate(rows):
            if not source:
                raise ValueError(f"{self._sheet.place(row)}: the source is missing")
            # A total or a note under the table must not become a node.
            if not target and (weight or " " in source or (numbered and not source.isdecimal())):
                raise ValueError(f"{self._sheet.place(row)}: {source!r:.60} has no target")
        place, count = self._sheet.place, len(self._sheet)
        _cells.warn_of_strays(self._sources + self._targets, lambda at: place(at % count), "node")

    def _read_weights(self) -> np.ndarray:
        cells = self._sheet.column("weight")
        if not any(cells):
            return np.ones(len(cells))
        cells = [self._from_dict(x, row) if x[:1] == "{" else x for row, x in enumerate(cells)]
        weights = self._numbers(cells, "weight")
        if (weights < 0).any():
            row = int(np.argmax(weights < 0))
            raise ValueError(f"{self._sheet.place(row)}: the weight {cells[row]} is negative")
        return weights

    def _from_dict(self, cell: str, row: int) -> str:
        """The weight in what `networkx.write_edgelist` writes by default."""
        try:
            data = dict(ast.literal_eval(cell))
        except (ValueError, SyntaxError, TypeError, RecursionError):
            raise ValueError(
                f"{self._sheet.place(row)}: {cell!r:.60} is not a dictionary of plain values"
            ) from None
        self.unused.update({f'edge key "{key}"': None for key in data if key != "weight"})
        return str(data.get("weight", 1))

    def _numbers(self, cells: list[str], what: str) -> np.ndarray:
        rows, values = self._edge_rows, np.ones(len(cells))
        filled = [cells[row] for row in rows]
        values[rows] = _cells.numbers(filled, lambda at: self._sheet.place(rows[at]), what)
        return values

    def _carried(self, row: int) -> tuple[Any, ...]:
        attributes = () if self._attributes is None else self._attributes[row]
        return (self._weights[row], self._edge_labels and self._edge_labels[row], *attributes)

    def _agreed(self, column: list[Any], rows: list[int], what: str) -> Any:
        """The one value that a graph's rows have, where they have any."""
        filled = [row for row in rows if column[row] not in (None, "")]
        for row in filled:
            if column[row] != column[filled[0]]:
                raise ValueError(
                    f"{self._sheet.place(row)}: the graph's {what} is {column[row]!r} here, "
                    f"but {column[filled[0]]!r} in {self._sheet.place(filled[0])}"
                )
        return column[filled[0]] if filled else None

    def _node_labels(self, nodes: list[str], rows: list[int]) -> Any:
        labels: dict[str, Label] = {}
        for row in rows:
            for node, at in (
                (self._sources[row], row),
                (self._targets[row], row + len(self._sheet)),
            ):
                label = self._end_labels[at]
                if node and label is not None and labels.setdefault(node, label) != label:
                    return Incomplete(
                        reason=f"{self._sheet.place(row)}: node {node!r} has the label {label!r} "
                        f"here, but {labels[node]!r} above"
                    )
        if not labels:
            return None
        for row in rows:
            for node in (self._sources[row], self._targets[row]):
                if node and node not in labels:
                    return Incomplete(
                        reason=f"{self._sheet.place(row)}: node {node!r} has no label"
                    )
        return [[labels[node] for node in nodes]]

    def _labels_of_edges(self, rows: list[int]) -> Any:
        if self._edge_labels is None:
            return None
        for row in rows:
            if self._edge_labels[row] is None:
                raise ValueError(f"{self._sheet.place(row)}: the edge's label is missing")
        return [[self._edge_labels[row] for row in rows]]


def _whole(cell: str) -> str:
    """An id that pandas or NumPy wrote as a float, such as 3.0 or 3.0e+00, as its integer."""
    if _FLOAT.fullmatch(cell) and Decimal(cell) == int(Decimal(cell)):
        return str(int(Decimal(cell)))
    return cell
