"""Concrete graphs, checked once and packed end to end."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from jaxtyping import Int

from jaxdidm import _memory
from jaxdidm._graph.codes import Codes, Features, all_codes
from jaxdidm._graph.graph import Graph
from jaxdidm._graph.padding import bare, reduced, with_edge_features

# Checking small graphs one at a time would take longer than searching them; this many adjacency
# entries at once take a megabyte or two.
_GROUP_ENTRIES = 2**14


@dataclasses.dataclass(frozen=True)
class Collection:
    """The disjoint union of some graphs, without their padding.

    One-hot features would outweigh all the rest, so a node holds only its row's number.
    """

    features: Features  # distinct; row 0 is zeros, a blank's features
    union: Graph  # `bare`, with one column of row numbers for features
    offsets: Int[np.ndarray, " ends"]  # graph k is nodes `offsets[k]` to `offsets[k + 1]`

    @classmethod
    def pack(
        cls,
        graphs: Sequence[Graph],
        name: str,
        *,
        features: bool = True,
        edge_features: bool = False,
        undirected_for: str | None = None,
    ) -> "Collection":
        """Keep what is asked for. In errors, `name` names a graph, with `{}` for its position."""
        _require_room(graphs, name.removesuffix("[{}]"))
        graphs = [reduced(graph, features, edge_features) for graph in graphs]
        if edge_features:
            graphs = with_edge_features(graphs, [name.format(at) for at in range(len(graphs))])
        coded = all_codes([graph._features for graph in graphs])
        width = graphs[0]._features.shape[1]
        if coded:  # the positions stand in for the features, up to the last step
            graphs = [dataclasses.replace(g, _features=g._features.ones) for g in graphs]
        tables, unions, sizes = [np.zeros((1, graphs[0]._features.shape[1]))], [], []
        loads = [graph._edge_weights.size + graph.num_nodes for graph in graphs]
        for start, stop in runs(loads, _GROUP_ENTRIES):
            union, own_sizes = _checked_union(graphs[start:stop], name, start)
            rows, first_rows = distinct_rows(union.features)
            unions.append(dataclasses.replace(union, _features=rows + sum(map(len, tables))))
            tables.append(union.features[first_rows])
            sizes.append(own_sizes)
        table, union = np.concatenate(tables), _union(unions)
        rows, first_rows = distinct_rows(table)
        union = dataclasses.replace(union, _features=rows[union.features, None])
        distinct = table[first_rows] + 0.0
        offsets = np.append(0, np.cumsum(np.concatenate(sizes)))
        packed = cls(Codes(distinct.astype(np.int64), width) if coded else distinct, union, offsets)
        if undirected_for is not None and (edge := one_way_edge(union)) is not None:
            graph = name.format(np.searchsorted(packed.offsets, edge[0], "right") - 1)
            raise ValueError(f"{graph}: {undirected_for} needs a symmetric adjacency matrix")
        return packed

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def rows(self) -> Int[np.ndarray, " nodes"]:
        """Each node's row of `features`."""
        return self.union.features[:, 0]

    @property
    def edge_offsets(self) -> Int[np.ndarray, " ends"]:
        return np.searchsorted(self.union._senders, self.offsets)

    def used_features(self) -> Features:
        """`features` without the blank's row, unless a node has it."""
        return self.features[int(self.rows.min()) :]

    def part(self, start: int, stop: int) -> "Collection":
        """Some consecutive graphs, with only the features that they have."""
        union, first, end = self.union, int(self.offsets[start]), int(self.offsets[stop])
        edges = slice(*np.searchsorted(union._senders, np.array([first, end], np.int32)))
        used, rows = np.unique(np.append(0, self.rows[first:end]), return_inverse=True)
        own = Graph(
            _features=rows[1:, None],
            _node_weights=union.node_weights[first:end],
            _edge_weights=union._edge_weights[edges],
            _senders=union._senders[edges] - first,
            _receivers=union._receivers[edges] - first,
            _edge_features=None if union._edge_features is None else union._edge_features[edges],
            _max_degree=union._max_degree,
        )
        return Collection(self.features[used], own, self.offsets[start : stop + 1] - first)

    def graph(self, index: int) -> Graph:
        own = self.part(index, index + 1)
        return dataclasses.replace(own.union, _features=own.features[own.rows])


def runs(sizes: Any, most: float) -> Iterator[tuple[int, int]]:
    """The starts and stops of consecutive items: one, or as many as stay within `most`."""
    ends, start = np.cumsum(np.append(0, sizes)), 0
    while start < len(ends) - 1:
        stop = max(start + 1, int(np.searchsorted(ends, ends[start] + most, "right")) - 1)
        yield start, stop
        start = stop


def distinct_rows(features: Features) -> tuple[np.ndarray, np.ndarray]:
    """Number the distinct rows as they first appear; return the numbers and their first rows."""
    features = features.ones if isinstance(features, Codes) else features
    canonical = np.ascontiguousarray(features + 0.0)  # -0.0 has other bytes than 0.0
    as_bytes = canonical.view(np.dtype((np.void, canonical.shape[1] * canonical.itemsize)))[:, 0]
    seen: dict[bytes, int] = {}
    firsts = [seen.setdefault(row, at) for at, row in enumerate(as_bytes.tolist())]
    first_rows = np.fromiter(seen.values(), np.int64, len(seen))
    return np.searchsorted(first_rows, firsts), first_rows


def _require_room(graphs: Sequence[Graph], name: str) -> None:
    """Refuse graphs with too many edges, before any is copied."""
    weights = [graph._edge_weights for graph in graphs]
    if not _memory.fits_host(_memory.EDGE_BYTES * sum(own.size for own in weights)):
        entries = sum(int(np.count_nonzero(own)) for own in weights)
        job = f"{name}, with {entries:,} adjacency entries,"
        _memory.require_host(_memory.EDGE_BYTES * entries, job)


def _checked_union(graphs: Sequence[Graph], name: str, start: int) -> tuple[Graph, np.ndarray]:
    """The `bare` union, and the size of each graph in it."""
    if len(graphs) > 1 and all(graph._senders is not None for graph in graphs):
        try:
            union, starts = _union(graphs), np.cumsum([0] + [g.num_nodes for g in graphs[:-1]])
            sizes = np.add.reduceat(union.node_weights > 0, starts, dtype=int)
            if sizes.all():
                return bare(union), sizes
        except ValueError:
            pass  # one at a time, the error names its graph
    checked = []
    for at, graph in enumerate(graphs, start):
        try:
            checked.append(bare(graph))
        except ValueError as error:
            raise ValueError(f"{name.format(at)}: {error}") from None
    return _union(checked), np.array([graph.num_nodes for graph in checked])


def _union(graphs: Sequence[Graph]) -> Graph:
    if len(graphs) == 1:
        return graphs[0]
    fields = [field for field, leaf in vars(graphs[0]).items() if hasattr(leaf, "shape")]
    joined = {field: np.concatenate([vars(graph)[field] for graph in graphs]) for field in fields}
    sizes = np.array([graph.num_nodes for graph in graphs])
    entries = [len(graph._senders) for graph in graphs]
    shift = np.repeat(np.cumsum(sizes) - sizes, entries).astype(np.int32)
    is_padding = joined["_senders"] == np.repeat(sizes, entries)
    joined["_senders"] = np.where(is_padding, np.int32(sizes.sum()), joined["_senders"] + shift)
    joined["_receivers"] = joined["_receivers"] + shift
    return Graph(**joined, _max_degree=max(graph._max_degree or 0 for graph in graphs))


def one_way_edge(graph: Graph, tolerance: float = 1e-6) -> tuple[int, int] | None:
    """The first edge of a `bare` graph that has no equal reverse."""
    size, weights = graph.num_nodes, graph._edge_weights
    keys = graph._senders.astype(np.int64) * size + graph._receivers
    reversed_keys = graph._receivers.astype(np.int64) * size + graph._senders
    mirror = np.minimum(np.searchsorted(keys, reversed_keys), len(keys) - 1)
    same = (keys[mirror] == reversed_keys) & np.isclose(weights, weights[mirror], tolerance, 0)
    return None if same.all() else divmod(int(keys[same.argmin()]), size)
