"""Edge lists: a row for each edge, and optionally a column that says which graph it is in."""

import ast
import re
from typing import Any

import numpy as np

from jaxdidm.io import _cells, _headings
from jaxdidm.io._cells import whole
from jaxdidm.io._edge_layout import USUAL
from jaxdidm.io._options import Options, column_option, option
from jaxdidm.io._raw import Incomplete, Label, RawGraph, RawSet
from jaxdidm.io._sheet import Sheet

_NUMPY_SCALAR = re.compile(r"\bnp\.\w+(?=\()")


def from_sheet(sheet: Sheet, stem: str, options: Options) -> RawSet:
    table = _Edges(sheet, options)
    rows_of: dict[str, list[int]] = {}
    for row, name in enumerate(sheet.column("graph")):
        if not name and "graph" in sheet.roles:
            raise ValueError(f"{sheet.place(row)}: the graph's id is missing")
        rows_of.setdefault(whole(name), []).append(row)
    return RawSet(
        source=sheet.source,
        graphs=[table.graph(name or stem, rows) for name, rows in rows_of.items()],
        unused=(*table.unused, *sheet.unused()),
        found=frozenset(_headings.chosen(sheet.headings, USUAL, options, table=True)) | table.found,
    )


class _Edges:
    """The sheet's columns, parsed. A row without a target only says that its source exists."""

    def __init__(self, sheet: Sheet, options: Options) -> None:
        self._sheet, self._options = sheet, options
        self.unused, self.found = dict[str, None](), set[str]()
        self._sources = list(map(whole, sheet.column("source")))
        self._targets = list(map(whole, sheet.column("target")))
        self._edge_rows = [row for row, target in enumerate(self._targets) if target]
        self._check_ends()
        self._weights = self._read_weights()
        self._types = [cell.casefold() for cell in sheet.column("type")]
        if not set(self._types) <= {"directed", "undirected", ""}:
            self._types = [""] * len(sheet)
            del sheet.roles["type"]
        self._labels = _cells.targets(sheet.columns("label"), len(sheet), sheet.place)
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
        directed = self._options.directed
        if directed is None:
            directed = self._agreed(self._types, edge_rows, "type") == "directed"
        first_listed: dict[tuple[int, int], int] = {}
        for row in edge_rows:
            x, y = position[self._sources[row]], position[self._targets[row]]
            earlier = first_listed.setdefault((x, y) if directed or x < y else (y, x), row)
            if earlier != row and self._carried(earlier) != self._carried(row):
                raise ValueError(
                    f"{self._sheet.place(row)}: this edge has another weight or label in "
                    f"{self._sheet.place(earlier)}; keep one, read them as arcs "
                    f"{option('directed=True', '--directed')}, or leave out the weights "
                    + column_option("weight", None)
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
            if target:
                continue
            is_name = source.isdecimal() if numbered else any(map(str.isalnum, source))
            if weight or " " in source or not is_name:
                raise ValueError(f"{self._sheet.place(row)}: {source!r:.60} has no target")
        place, count = self._sheet.place, len(self._sheet)
        _cells.warn_of_strays(self._sources + self._targets, lambda at: place(at % count), "node")

    def _read_weights(self) -> np.ndarray:
        cells = self._sheet.column("weight")
        if not any(cells):
            return np.ones(len(cells))
        cells = [self._from_dict(x, row) if x[:1] == "{" else x for row, x in enumerate(cells)]
        remedy = f"to read without weights, say so {column_option('weight', None)}"
        try:
            weights = self._numbers(cells, "weight")
        except ValueError as error:
            raise ValueError(f"{error}; {remedy}") from None
        if (weights < 0).any():
            row = int(np.argmax(weights < 0))
            place = self._sheet.place(row)
            raise ValueError(f"{place}: the weight {cells[row]} is negative; {remedy}")
        return weights

    def _from_dict(self, cell: str, row: int) -> str:
        """The weight in what `networkx.write_edgelist` writes by default."""
        try:
            data = dict(ast.literal_eval(_NUMPY_SCALAR.sub("", cell)))
        except (ValueError, SyntaxError, TypeError, RecursionError):
            raise ValueError(
                f"{self._sheet.place(row)}: {cell!r:.60} is not a dictionary of plain values"
            ) from None
        keys = list(map(str, data))
        usual = {"weight": ("weight",)}
        self.found.update(_headings.chosen(keys, usual, self._options, table=False))
        roles = _headings.assign(keys, usual, self._options, table=False)
        self.unused.update({f'edge key "{key}"': None for key in _headings.others(keys, roles)})
        return str(list(data.values())[roles["weight"][-1]] if roles else 1)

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
            if repr(column[row]) != repr(column[filled[0]]):  # NaN equals NaN here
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
