"""Other libraries' graphs as `Graph`s, with a choice of what their data mean."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from jaxdidm._graph import foreign
from jaxdidm._graph.foreign import Keys
from jaxdidm._graph.graph import Graph


def from_networkx(
    graph: Any,
    features: Keys = None,
    *,
    categories: Mapping[str, Sequence[Any]] | None = None,
    edge_features: Keys = None,
    edge_weights: str | bool | None = None,
    node_weights: str | bool | None = None,
    undirected: bool = False,
) -> Graph:
    """A networkx graph as a `Graph`, with its nodes in the order of `list(graph)`.

    In a directed graph a node's neighbours are the targets of its edges. The weights of a
    multigraph's parallel edges add up. It warns of data that an option left at None passes over.

    Args:
        graph: a `Graph`, `DiGraph`, `MultiGraph` or `MultiDiGraph`.
        features: the key of the node data to use, or several, whose columns are joined. None takes
            the first there is of `"attributes"`, `"features"` and `"x"`; False takes nothing.
        categories: for each key to encode one-hot, all its possible values. Text needs this. Give
            the same lists for all the graphs that you compare.
        edge_features: the keys of the edge data for `DIDM(edge_features=True)`. True takes the
            first there is of `"attributes"`, `"features"` and `"edge_attr"`.
        edge_weights: the key of the edges' weights; None is `"weight"`, and False makes all 1.
        node_weights: the key of the nodes' multiplicities; None is `"node_weight"`.
        undirected: whether to take each edge in both directions.

    Example:
        >>> import jaxdidm as jd, networkx as nx
        >>> clubs = {"club": ["Mr. Hi", "Officer"]}
        >>> jd.io.from_networkx(nx.karate_club_graph(), "club", categories=clubs)
        Graph(34 nodes, 2 feature columns, largest degree 17)
    """
    return foreign.convert(
        _described(graph, "from_networkx", "a networkx graph"),
        _warn,
        features=features,
        categories=categories,
        edge_features=edge_features,
        edge_weights=edge_weights,
        node_weights=node_weights,
        undirected=undirected,
    )


def from_pyg(
    data: Any,
    features: Keys = None,
    *,
    categories: Mapping[str, Sequence[Any]] | None = None,
    edge_features: Keys = None,
    edge_weights: str | bool | None = None,
    node_weights: str | bool | None = None,
    undirected: bool = False,
) -> Graph:
    """A PyTorch Geometric `Data` as a `Graph`. Tensors are copied, and no gradient reaches them.

    The graph is directed unless each edge has an equal reverse. A repeated edge is one edge.

    Args:
        data: one graph. Split a `Batch` with its `to_data_list`.
        features: the names of the node data to use, such as `["x", "pos"]`. None takes `x`.
        edge_features: the names of the edge data to use. True takes `edge_attr`.
        edge_weights: the name of the edges' weights. None takes `edge_weight`, or else `weight`.
        categories, node_weights, undirected: as for `from_networkx`.

    Example:
        >>> import jaxdidm as jd
        >>> def with_positions(data_set):
        ...     return [jd.io.from_pyg(data, ["x", "pos"]) for data in data_set]
    """
    return foreign.convert(
        _described(data, "from_pyg", "a PyTorch Geometric Data"),
        _warn,
        features=features,
        categories=categories,
        edge_features=edge_features,
        edge_weights=edge_weights,
        node_weights=node_weights,
        undirected=undirected,
    )


def from_jraph(
    graph: Any,
    features: Keys = None,
    *,
    categories: Mapping[str, Sequence[Any]] | None = None,
    edge_features: Keys = None,
    edge_weights: str | bool | None = None,
    node_weights: str | bool | None = None,
    undirected: bool = False,
) -> Graph:
    """A jraph `GraphsTuple` as a `Graph`. Its `nodes` may be traced.

    The graph is directed unless each edge has an equal reverse. A repeated edge is one edge. Where
    `nodes` or `edges` is one array, its key is `"nodes"` or `"edges"`.

    Args:
        graph: one graph. Split a batch with `jraph.unbatch`.
        features: keys into `nodes`, nested ones joined by dots. None takes all of it.
        edge_features: keys into `edges`. True takes all of it.
        categories, edge_weights, node_weights, undirected: as for `from_networkx`.

    Example:
        >>> import jaxdidm as jd, jraph, numpy as np
        >>> edge = jraph.GraphsTuple(
        ...     nodes=np.eye(2), edges=np.array([0.5]), senders=np.array([0]),
        ...     receivers=np.array([1]), globals=None, n_node=np.array([2]), n_edge=np.array([1]),
        ... )
        >>> jd.io.from_jraph(edge, edge_weights="edges", undirected=True).to_dense()
        array([[0. , 0.5],
               [0.5, 0. ]])
    """
    return foreign.convert(
        _described(graph, "from_jraph", "a jraph GraphsTuple"),
        _warn,
        features=features,
        categories=categories,
        edge_features=edge_features,
        edge_weights=edge_weights,
        node_weights=node_weights,
        undirected=undirected,
    )


def from_scipy(
    adjacency: Any, features: Any = None, *, node_weights: Any = None, undirected: bool = False
) -> Graph:
    """A SciPy sparse matrix as a `Graph`. A symmetric one stays sparse; any other is directed.

    Args:
        adjacency: `[n, n]` weights in any sparse format. Row x holds x's neighbours.
        features, node_weights: arrays, as for `Graph.from_dense`. Features may be sparse.
        undirected: whether to take each entry in both directions, as for a triangular matrix.

    Example:
        >>> import jaxdidm as jd, scipy.sparse
        >>> jd.io.from_scipy(scipy.sparse.csr_array([[0, 2], [2, 0]]), features=[0.0, 1.0])
        Graph(2 nodes, 1 feature column, largest degree 1)
    """
    described = _described(adjacency, "from_scipy", "a SciPy sparse matrix")
    graph = foreign.convert(described, _warn, undirected=undirected)
    dense_features = features.toarray() if hasattr(features, "toarray") else features
    return graph.replace(features=dense_features, node_weights=node_weights)


def _described(given: Any, converter: str, wanted: str) -> foreign.Foreign:
    described = foreign.describe(given)
    if described is None or described.converter != converter:
        raise TypeError(f"{converter} takes {wanted}; got {type(given).__name__}")
    return described


def _warn(message: str) -> None:
    warnings.warn(message, stacklevel=4)
