"""The graph type."""

import dataclasses
from collections.abc import Iterable
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from jaxdidm._arrays import Array, is_traced, namespace, whole_number
from jaxdidm._graph import checks
from jaxdidm._graph.codes import Codes


@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Graph:
    """An attributed graph, as a pytree. Build one with `from_dense` or `from_edges`.

    Node weights are multiplicities: a node of weight 2 counts as two copies of itself, and a node
    of weight 0 is padding, which no result depends on.
    """

    _features: Array  # or `Codes`, which JAX sees as their matrix
    _node_weights: Array
    # Dense: the adjacency matrix, and the other three are None. Sparse: one entry for each arc, so
    # two for an undirected edge, sorted by sender; those whose sender is `num_nodes` are padding.
    _edge_weights: Array
    _senders: Array = None
    _receivers: Array = None
    _edge_features: Array = None  # a row for each entry of `_edge_weights`
    _max_degree: int | None = None

    @classmethod
    def from_dense(
        cls,
        adjacency: Any,
        features: Any = None,
        *,
        node_weights: Any = None,
        edge_features: Any = None,
    ) -> "Graph":
        """A graph that keeps every entry of its adjacency matrix. All arguments may be traced.

        Args:
            adjacency: `[n, n]` weights, not negative. Row x holds x's neighbours.
            features: `[n, d]`, or `[n]` for one column. None means a constant feature.
            node_weights: `[n]` multiplicities, not negative. None means all 1.
            edge_features: `[n, n, k]`, or `[n, n]` for one column; see `DIDM(edge_features=True)`.

        Example:
            >>> import jaxdidm as jd
            >>> jd.Graph.from_dense([[0, 1], [1, 0]], features=[0.0, 3.0])
            Graph(2 nodes, 1 feature column, dense)
        """
        adjacency = checks.shaped_adjacency(adjacency)
        return cls(
            _features=checks.shaped_features(features, len(adjacency)),
            _node_weights=checks.shaped_weights(node_weights, len(adjacency), "node_weights"),
            _edge_weights=adjacency,
            _edge_features=checks.shaped_edge_features(edge_features, adjacency.shape),
        )._checked()

    @classmethod
    def from_edges(
        cls,
        edges: Any,
        features: Any = None,
        *,
        num_nodes: int | None = None,
        edge_weights: Any = None,
        node_weights: Any = None,
        edge_features: Any = None,
    ) -> "Graph":
        """An undirected graph that stores only its edges. All but `edges` may be traced.

        Args:
            edges: `[E, 2]` node numbers from 0. An edge listed twice, or in both directions, is
                one edge; two different weights for it are an error.
            features: `[n, d]`, or `[n]` for one column. None means a constant feature.
            num_nodes: by default the length of `features` or `node_weights`, and without those
                one more than the largest node number.
            edge_weights: `[E]` weights, not negative. None means all 1.
            node_weights: `[n]` multiplicities, not negative. None means all 1.
            edge_features: `[E, k]`, or `[E]` for one column; see `DIDM(edge_features=True)`.

        Example:
            >>> import jaxdidm as jd
            >>> jd.Graph.from_edges([(0, 1), (1, 2)], num_nodes=4)
            Graph(4 nodes, 1 feature column, largest degree 2)
        """
        edges = checks.shaped_edges(edges)
        num_nodes = _count_nodes(edges, num_nodes, features, node_weights)
        weights = checks.shaped_weights(edge_weights, len(edges), "edge_weights")
        senders, receivers, weights = _both_directions(edges, weights, num_nodes, "weights")
        edge_features = checks.shaped_edge_features(edge_features, (len(edges),))
        if edge_features is not None:
            edge_features = _both_directions(edges, edge_features, num_nodes, "features")[2]
        return cls(
            _features=checks.shaped_features(features, num_nodes),
            _node_weights=checks.shaped_weights(node_weights, num_nodes, "node_weights"),
            _edge_weights=weights,
            _senders=senders,
            _receivers=receivers,
            _edge_features=edge_features,
            _max_degree=int(np.bincount(senders, minlength=1).max()),
        )._checked()

    @property
    def features(self) -> Array:
        """`[n, d]` node features."""
        return np.asarray(self._features) if isinstance(self._features, Codes) else self._features

    @property
    def node_weights(self) -> Array:
        """`[n]` multiplicities; 0 marks padding."""
        return self._node_weights

    @property
    def edge_features(self) -> Array:
        """`[n, n, k]` edge features, laid out like `to_dense()`; None if the graph has none."""
        return None if self._edge_features is None else self._as_matrix(self._edge_features)

    @property
    def num_nodes(self) -> int:
        """The number of nodes, padding included."""
        return self._node_weights.shape[-1]

    def to_dense(self) -> Array:
        """The `[n, n]` adjacency matrix; for a stack, one for each graph."""
        return self._as_matrix(self._edge_weights[..., None])[..., 0]

    def _as_matrix(self, entries: Array) -> Array:
        if self._senders is None:
            return entries
        size, batch = self.num_nodes, self._senders.shape[:-1]
        places = (
            *np.indices(self._senders.shape, sparse=True)[:-1],
            self._senders,
            self._receivers,
        )
        shape = (*batch, size + 1, size, entries.shape[-1])  # the extra row takes the padding
        if namespace(entries, self._senders) is jnp:
            return jnp.zeros(shape).at[places].set(entries)[..., :size, :, :]
        matrix = np.zeros(shape)
        matrix[places] = entries
        return matrix[..., :size, :, :]

    def replace(
        self, *, features: Any = None, node_weights: Any = None, adjacency: Any = None
    ) -> "Graph":
        """A copy with the given parts replaced. A new `adjacency` makes it a dense graph."""
        require_single(self)
        if features is None:
            features = self.features
        if node_weights is None:
            node_weights = self._node_weights
        if adjacency is not None:
            return Graph.from_dense(
                adjacency, features, node_weights=node_weights, edge_features=self.edge_features
            )
        return dataclasses.replace(
            self,
            _features=checks.shaped_features(features, self.num_nodes),
            _node_weights=checks.shaped_weights(node_weights, self.num_nodes, "node_weights"),
        )._checked()

    def _checked(self) -> "Graph":
        checks.check_numbers(
            self._features, self._node_weights, self._edge_weights, self._senders, self._receivers
        )
        checks.check_edge_features(
            self._edge_features, self._node_weights, self._senders, self._receivers
        )
        return self

    def __repr__(self) -> str:
        if getattr(self._features, "ndim", 0) < 2:  # a tree of axes or shapes
            return object.__repr__(self)
        *batch, nodes, columns = self._features.shape
        parts = [f"stack of {size}" for size in batch]
        parts.append(f"{nodes} node{'s' * (nodes != 1)}")
        parts.append(f"{columns} feature column{'s' * (columns != 1)}")
        if self._edge_features is not None:
            parts.append(f"{self._edge_features.shape[-1]} on edges")
        parts.append("dense" if self._senders is None else f"largest degree {self._max_degree}")
        return f"Graph({', '.join(parts)})"


_LEAVES = [field.name for field in dataclasses.fields(Graph)][:-1]


def _flatten(graph: Graph) -> tuple[list[Any], int | None]:
    return [graph.features, *(getattr(graph, name) for name in _LEAVES[1:])], graph._max_degree


jax.tree_util.register_pytree_with_keys(
    Graph,
    lambda graph: (
        list(zip(map(jax.tree_util.GetAttrKey, _LEAVES), _flatten(graph)[0], strict=True)),
        graph._max_degree,
    ),
    lambda degree, leaves: Graph(**dict(zip(_LEAVES, leaves, strict=True)), _max_degree=degree),
    _flatten,
)


def any_traced(graphs: Iterable[Graph]) -> bool:
    """`is_traced`, without making a matrix of any graph's `Codes`."""
    return is_traced([tuple(vars(graph).values()) for graph in graphs])


# A `Graph`, or a graph of a library that is never imported here and so cannot be named.
GraphLike: TypeAlias = Graph | Any


def require_single(graph: Any) -> None:
    """Refuse anything but one `Graph`."""
    if not isinstance(graph, Graph):
        remedy = "build one with Graph.from_dense or Graph.from_edges"
        if type(graph).__module__.startswith("rdkit"):
            remedy = "convert it with jaxdidm.io.from_rdkit"
        raise TypeError(f"expected a jaxdidm.Graph, got {type(graph).__name__}; {remedy}")
    if graph.node_weights.ndim != 1:
        raise ValueError("expected one graph, got a stack of them; use jax.vmap or pairwise")


def _count_nodes(edges: np.ndarray, num_nodes: int | None, *per_node: Any) -> int:
    needed = int(edges.max(initial=-1)) + 1
    if num_nodes is None:
        lengths = [
            len(values)
            for values in per_node
            if hasattr(values, "__len__") and getattr(values, "ndim", 1) > 0
        ]
        num_nodes = lengths[0] if lengths else needed
    if num_nodes == 0:
        raise ValueError("a graph needs at least one node; without edges, give num_nodes")
    num_nodes = whole_number(num_nodes, "num_nodes", 1)
    if needed > num_nodes:
        raise ValueError(
            f"edge {edges.max(axis=1).argmax()} names node {needed - 1}, "
            f"but the graph has {num_nodes} nodes, numbered from 0"
        )
    return num_nodes


def _both_directions(
    edges: np.ndarray, values: Array, num_nodes: int, name: str
) -> tuple[np.ndarray, np.ndarray, Array]:
    """Each distinct edge once in each direction, sorted by sender, with its weight or features."""
    listed = np.concatenate([edges, edges[:, ::-1]])
    values = namespace(values).concatenate([values, values])
    keys, first, entry = np.unique(
        listed[:, 0] * num_nodes + listed[:, 1], return_index=True, return_inverse=True
    )
    kept = values[first]
    if is_traced(values):
        # The mean gives each listing the same gradient, so a descent step keeps them equal.
        agreeing = jnp.where(values == kept[entry], values, jnp.nan)
        listings = np.bincount(entry).reshape(len(keys), *[1] * (values.ndim - 1))
        kept = jax.ops.segment_sum(agreeing, entry, len(keys)) / listings.astype(float)
    else:
        clashes = (values != kept[entry]) & ~(np.isnan(values) & np.isnan(kept[entry]))
        if clashes.any():
            row = np.argwhere(clashes)[0, 0]
            raise ValueError(
                f"edge ({listed[row, 0]}, {listed[row, 1]}) is listed with two {name}, "
                f"{kept[entry[row]]} and {values[row]}"
            )
    return (keys // num_nodes).astype(np.int32), (keys % num_nodes).astype(np.int32), kept
