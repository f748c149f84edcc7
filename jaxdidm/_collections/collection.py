"""Many graphs, checked for a metric and packed into a few arrays."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxdidm._arrays import is_traced
from jaxdidm._distances import memory
from jaxdidm._distances.colours import Colouring, colour, prepared, without_unread
from jaxdidm._distances.metrics.base import Metric
from jaxdidm._graph.graph import Graph
from jaxdidm._graph.padding import as_list, require_same_columns, with_edge_features
from jaxdidm._transport.problem import Ragged

# Checking small graphs one at a time would take longer than searching them.
_GROUP_SIZE = 256
# Every other array of a sparse graph has a row for each edge entry.
_NODE_FIELDS = ("_features", "_node_weights")


def listed_sides(
    metric: Metric, solver: Any, **sides: Any
) -> tuple[list[Graph], list[Graph] | None]:
    """The graphs of two named arguments, of which the second may be None."""
    (first_name, first), (second_name, second) = sides.items()
    read = {"same_columns": metric._reads_features, "edge_features": metric._reads_edges()}
    first = as_list(first, first_name, **read)
    if second is not None:
        second = as_list(second, second_name, **read)
    if is_traced(first, second, metric, solver):
        raise ValueError(
            "pairwise and the searches run on the host; "
            "under jit, vmap or grad, vmap distance over a stack"
        )
    if first and second and metric._reads_features:
        require_same_columns(first[0], second[0], f"{first_name}[0]", f"{second_name}[0]")
    return first, second


@dataclasses.dataclass(frozen=True)
class Collection:
    """`prepared` graphs, end to end. One-hot features would outweigh all the rest, so each node
    holds only the number of its row in `features`."""

    features: np.ndarray  # distinct rows; row 0 is zeros, the features of a blank
    arrays: dict[str, np.ndarray]  # the leaves of a sparse `Graph`, by field
    node_offsets: np.ndarray
    entry_offsets: np.ndarray
    max_degrees: np.ndarray

    @classmethod
    def pack(cls, graphs: list[Graph], metric: Metric, name: str) -> "Collection":
        memory.require_colouring(graphs, name)
        if metric._reads_edges():
            graphs = with_edge_features(graphs, [f"{name}[{at}]" for at in range(len(graphs))])
        tables, groups, counts, rows_so_far = [], [], [], 1
        for start in range(0, len(graphs), _GROUP_SIZE):
            union, sizes = _prepared_union(graphs[start : start + _GROUP_SIZE], metric, name, start)
            table, rows = _distinct_rows(union.features)
            starts = np.cumsum(sizes) - sizes
            degrees = np.bincount(union._senders, minlength=union.num_nodes)
            entries = np.add.reduceat(degrees, starts)
            shift = np.repeat(starts, entries).astype(np.int32)
            ends = {"_senders": union._senders - shift, "_receivers": union._receivers - shift}
            groups.append(_leaves(union) | ends | {"_features": rows + rows_so_far})
            counts.append((sizes, entries, np.maximum.reduceat(degrees, starts)))
            tables.append(table)
            rows_so_far += len(table)
        features, rows = _distinct_rows(np.concatenate([np.zeros_like(tables[0][:1]), *tables]))
        arrays = {field: np.concatenate([group[field] for group in groups]) for field in groups[0]}
        arrays["_features"] = rows[arrays["_features"], None].astype(np.float64)
        sizes, entries, max_degrees = (np.concatenate(part) for part in zip(*counts, strict=True))
        return cls(features, arrays, _offsets(sizes), _offsets(entries), max_degrees)

    def __len__(self) -> int:
        return len(self.max_degrees)

    def graph(self, index: int) -> Graph:
        numbered = self._with_row_numbers(index)
        return dataclasses.replace(numbered, _features=self._looked_up(numbered.features))

    def colouring(self, metric: Metric) -> Colouring:
        numbered = colour([self._with_row_numbers(index) for index in range(len(self))], metric)
        return dataclasses.replace(numbered, features=self._looked_up(numbered.features))

    def used_features(self) -> np.ndarray:
        """`features` without the blank's row, unless a node has it."""
        return self.features[int(self.arrays["_features"].min()) :]

    def contents(self) -> list[np.ndarray]:
        """All that tells this collection from another."""
        return [self.features, self.node_offsets, self.entry_offsets, *self.arrays.values()]

    def _with_row_numbers(self, index: int) -> Graph:
        nodes = slice(*self.node_offsets[index : index + 2].tolist())
        entries = slice(*self.entry_offsets[index : index + 2].tolist())
        leaves = {
            field: array[nodes if field in _NODE_FIELDS else entries]
            for field, array in self.arrays.items()
        }
        return Graph(**leaves, _max_degree=int(self.max_degrees[index]))

    def _looked_up(self, row_numbers: np.ndarray) -> np.ndarray:
        return self.features[row_numbers[:, 0].astype(np.int64)]


def _prepared_union(
    graphs: list[Graph], metric: Metric, name: str, start: int
) -> tuple[Graph, np.ndarray]:
    """The disjoint union, `prepared`, and the size of each graph in it."""
    if all(graph._senders is not None for graph in graphs):
        try:
            union, sizes = _union([without_unread(graph, metric) for graph in graphs])
            sizes = np.add.reduceat(union.node_weights > 0, np.cumsum(sizes) - sizes, dtype=int)
            if sizes.all():
                return prepared(union, metric, name), sizes
        except ValueError:
            pass  # one at a time, the error names its graph
    return _union([prepared(g, metric, f"{name}[{at}]") for at, g in enumerate(graphs, start)])


def _union(graphs: Sequence[Graph]) -> tuple[Graph, np.ndarray]:
    leaves = [_leaves(graph) for graph in graphs]
    joined = {field: np.concatenate([own[field] for own in leaves]) for field in leaves[0]}
    sizes = np.array([graph.num_nodes for graph in graphs])
    entries = [len(graph._senders) for graph in graphs]
    shift = np.repeat(np.cumsum(sizes) - sizes, entries).astype(np.int32)
    is_padding = joined["_senders"] == np.repeat(sizes, entries)
    joined["_senders"] = np.where(is_padding, np.int32(sizes.sum()), joined["_senders"] + shift)
    joined["_receivers"] = joined["_receivers"] + shift
    return Graph(**joined, _max_degree=max(graph._max_degree or 0 for graph in graphs)), sizes


def _leaves(graph: Graph) -> dict[str, Any]:
    return {field: leaf for field, leaf in vars(graph).items() if hasattr(leaf, "shape")}


def _distinct_rows(features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows as they first appear, and each row's number among them."""
    from jaxdidm._distances.refinement import split_colours

    count, width = features.shape
    values = (features + 0.0).ravel()  # -0.0 has other bytes than 0.0
    rows = Ragged(np.arange(count + 1) * width, np.zeros(len(values), np.int64), values)
    numbers, first_rows = split_colours(np.zeros(count, np.int64), rows)
    return features[first_rows], numbers


def _offsets(widths: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(widths)])
