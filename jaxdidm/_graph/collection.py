"""Concrete graphs, checked once and packed end to end."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float64, Int

from jaxdidm import _memory
from jaxdidm._graph.graph import Graph
from jaxdidm._graph.padding import bare, reduced, with_edge_features

# Checking small graphs one at a time would take longer than searching them.
_GROUP_SIZE = 256


@dataclasses.dataclass(frozen=True)
class Collection:
    """The disjoint union of some graphs, without their padding.

    One-hot features would outweigh all the rest, so a node holds only its row's number.
    """

    features: Float64[np.ndarray, "rows columns"]  # distinct; row 0 is zeros, a blank's features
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
        tables, unions, sizes = [np.zeros((1, graphs[0].features.shape[1]))], [], []
        for start in range(0, len(graphs), _GROUP_SIZE):
            union, own_sizes = _checked_union(graphs[start : start + _GROUP_SIZE], name, start)
            rows, first_rows = distinct_rows(union.features)
            unions.append(dataclasses.replace(union, _features=rows + sum(map(len, tables))))
            tables.append(union.features[first_rows])
            sizes.append(own_sizes)
        table, union = np.concatenate(tables), _union(unions)
        rows, first_rows = distinct_rows(table)
        union = dataclasses.replace(union, _features=rows[union.features, None])
        packed = cls(table[first_rows] + 0.0, union, np.append(0, np.cumsum(np.concatenate(sizes))))
        if undirected_for is not None and (node := _directed_node(union)) is not None:
            graph = name.format(np.searchsorted(packed.offsets, node, "right") - 1)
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

    def used_features(self) -> np.ndarray:
        """`features` without the blank's row, unless a node has it."""
        return self.features[int(self.rows.min()) :]

    def graph(self, index: int) -> Graph:
        union, (first, end) = self.union, self.offsets[index : index + 2].tolist()
        edges = slice(*np.searchsorted(union._senders, np.array([first, end], np.int32)))
        return Graph(
            _features=self.features[self.rows[first:end]],
            _node_weights=union.node_weights[first:end],
            _edge_weights=union._edge_weights[edges],
            _senders=union._senders[edges] - first,
            _receivers=union._receivers[edges] - first,
            _edge_features=None if union._edge_features is None else union._edge_features[edges],
            _max_degree=union._max_degree,
        )


def distinct_rows(features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Number the distinct rows as they first appear; return the numbers and their first rows."""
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


def _directed_node(graph: Graph) -> int | None:
    """A node of the first graph in which an edge has no equal reverse."""
    ends = np.array([graph._senders, graph._receivers])
    mirror = np.lexsort(ends)
    same = (ends == ends[::-1, mirror]).all(axis=0)
    same &= np.isclose(graph._edge_weights, graph._edge_weights[mirror], rtol=1e-6, atol=0)
    return None if same.all() else int(graph._senders[same.argmin()])
