"""Sets stored as one table of numbers for each kind of data.

These are the formats of Morris et al., *TUDataset*, and of Hu et al., *Open Graph Benchmark*.
"""

import csv
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from jaxdidm._graph.foreign import grouped
from jaxdidm.io import _cells
from jaxdidm.io._files import File
from jaxdidm.io._options import Options
from jaxdidm.io._raw import RawGraph, RawSet, refuse_or_skip, require_nodes
from jaxdidm.io._table import Table

_EDGES = "_a.txt"
_MOST_NAMED = 12


def is_edge_file(file: File) -> bool:
    return file.path.name.lower().endswith(_EDGES)


def is_ogb_sizes(file: File) -> bool:
    return file.path.name.lower() == "num-node-list.csv"


def refuse_without_edges(source: str, files: list[File]) -> None:
    for file in files:
        if file.path.name.lower().endswith("_graph_indicator.txt"):
            raise ValueError(f"{source} holds {file.path.name}, but no file NAME_A.txt of edges")


def read(source: str, edge_file: File, beside: list[File], options: Options) -> RawSet:
    prefix = edge_file.path.name[: -len(_EDGES)] + "_"
    files = _by_kind(edge_file, beside, prefix)
    if "graph_indicator" not in files:
        raise ValueError(f"{source}: {prefix}graph_indicator.txt is missing")
    indicator = _table(files["graph_indicator"])
    owners = indicator.whole_numbers(columns=1)[:, 0] - 1
    if not len(owners):
        raise ValueError(f"{indicator.place} is empty")
    indicator.require(owners >= 0, "graph ids start at 1")
    table = _table(edge_file)
    edges = table.whole_numbers(columns=2) - 1
    known = ((edges >= 0) & (edges < len(owners))).all(axis=1)
    table.require(known, f"node ids run from 1 to {len(owners)}, the rows of the graph indicator")
    # Empty graphs are allowed, but a mistyped id must not ask for billions of them.
    kind = "graph_labels" if "graph_labels" in files else "graph_attributes"
    labels, count = _table(files.pop(kind)) if kind in files else None, owners.max() + 1
    most = 2 * len(owners) + (len(labels.values) if labels else 0)
    indicator.require(owners < most, "most graph ids below this one have no nodes")
    table.require(owners[edges[:, 0]] == owners[edges[:, 1]], "the edge joins two graphs")
    targets = [None] * count
    if labels:
        _require_rows(labels.place, len(labels.values), max(count, len(labels.values)), "graphs")
        classes = kind == "graph_labels" and labels.is_whole().all()
        values = labels.whole_numbers() if classes else labels.values
        targets = (values[:, 0] if values.shape[1] == 1 else values).tolist()
    return _cut_apart(source, files, owners, edges, targets, options)


def read_ogb(source: str, size_file: File, beside: list[File], options: Options) -> RawSet:
    files = _by_kind(size_file, beside, "")
    for kind in ("edge", "num-edge-list"):
        if kind not in files:
            raise ValueError(f"{source}: {kind}.csv.gz is missing")
    sizes, counts = (_counts(files[kind]) for kind in ("num-node-list", "num-edge-list"))
    require_nodes(sum(sizes.tolist()), size_file.place)
    table = _table(files["edge"])
    edges = table.whole_numbers(columns=2)
    _require_rows(files["num-edge-list"].place, len(counts), len(sizes), "graphs")
    _require_rows(table.place, len(edges), sum(counts.tolist()), "edges")
    within = (edges >= 0) & (edges < np.repeat(sizes, counts)[:, None])
    table.require(within[:, 0] & within[:, 1], "the edge names a node that its graph lacks")
    targets = [None] * len(sizes)
    if "graph-label" in files:
        labels = files["graph-label"]
        rows = list(csv.reader(labels.text().removesuffix("\n").split("\n")))  # empty means missing
        _require_rows(labels.place, len(rows), len(sizes), "graphs")
        columns = list(map(list, itertools.zip_longest(*rows, fillvalue="")))
        targets = _cells.targets(columns, len(rows), lambda row: f"{labels.place}, line {row + 1}")
    for part in ("node", "edge"):
        if file := files.get(f"{part}-feat"):
            categories = b"." not in file.data()  # as OGB's own reader decides
            files[f"{part}_{'labels' if categories else 'attributes'}"] = file
    edges += np.repeat(np.cumsum(sizes) - sizes, counts)[:, None]
    owners = np.repeat(np.arange(len(sizes)), sizes)
    return _cut_apart(source, files, owners, edges, targets, options)


def _by_kind(known: File, beside: list[File], prefix: str) -> dict[str, File]:
    return {
        file.path.stem[len(prefix) :].lower(): file
        for file in beside
        if file.path.parent == known.path.parent
        and file.path.name.lower().startswith(prefix.lower())
        and file.ending == known.ending
    }


def _table(file: File) -> Table:
    return Table(file.text(), file.place)


def _counts(file: File) -> np.ndarray:
    table = _table(file)
    counts = table.whole_numbers(columns=1)[:, 0]
    table.require(counts >= 0, "a count is not negative")
    return counts


def _require_rows(place: str, rows: int, count: int, unit: str) -> None:
    if rows != count:
        raise ValueError(f"{place} has {rows:,} rows, but the set has {count:,} {unit}")


def _cut_apart(
    source: str,
    files: dict[str, File],
    owners: np.ndarray,
    edges: np.ndarray,
    targets: list[Any],
    options: Options,
) -> RawSet:
    """The graphs, from each node's graph and the edges of their union."""
    nodes_of, position = grouped(owners, len(targets))
    edges_of = grouped(owners[edges[:, 0]], len(targets))[0]

    def reader(kind: str) -> Callable[[np.ndarray], Any]:
        on_nodes = kind.startswith("node")
        if kind not in files or not (on_nodes or options.edge_features):
            return lambda _: None
        table = _table(files.pop(kind))
        count, unit = (len(owners), "nodes") if on_nodes else (len(edges), "rows of edges")
        _require_rows(table.place, len(table.values), count, unit)
        if kind.endswith("attributes"):
            return table.finite_rows
        labels = table.whole_numbers()
        return lambda rows: labels[rows].T.tolist()

    kinds = ("node_labels", "node_attributes", "edge_labels", "edge_attributes")
    readers = {kind: reader(kind) for kind in kinds}
    empty = [index + 1 for index, nodes in enumerate(nodes_of) if not len(nodes)]
    if empty:
        named = ", ".join(map(str, empty[:_MOST_NAMED])) + ", ..." * (len(empty) > _MOST_NAMED)
        refuse_or_skip(
            f"{source} has {len(targets):,} graph ids or rows of labels, of which {len(empty):,} "
            f"without nodes: id {named}",
            "graphs",
            options,
        )
    graphs = [
        RawGraph(
            place=f"{source}, graph id {index + 1}",
            num_nodes=len(nodes),
            edges=position[edges[listed]],
            directed=bool(options.directed),
            name=str(index),
            label=targets[index],
            **{kind: readers[kind](nodes if "node" in kind else listed) for kind in kinds},
        )
        for index, (nodes, listed) in enumerate(zip(nodes_of, edges_of, strict=True))
        if len(nodes)
    ]
    unused = {"edge_labels", "edge_attributes", "graph_attributes", "node-label"} & files.keys()
    return RawSet(
        source=source,
        graphs=graphs,
        unused=tuple(sorted(kind.replace("_", " ") for kind in unused)),
        skipped=tuple(f"{source}, graph id {at}: the graph has no nodes" for at in empty),
    )
