"""Adding and removing padding: stacks for vmap, and the bare graph for the host."""

import dataclasses
from collections.abc import Iterable
from typing import Any

import jax
import numpy as np

from jaxdidm._arrays import Array, is_traced, namespace
from jaxdidm._graph.foreign import as_graph, as_graphs, is_foreign
from jaxdidm._graph.graph import Graph


def stack(graphs: Iterable[Graph]) -> Graph:
    """Pad graphs alike and join them along a leading axis, for `jax.vmap`.

    The stack is dense if any of the graphs is.

    Example:
        >>> import jaxdidm as jd
        >>> jd.stack([jd.Graph.from_edges([(0, 1)]), jd.Graph.from_edges([(0, 1), (1, 2)])])
        Graph(stack of 2, 3 nodes, 1 feature column, largest degree 2)
    """
    graphs = as_list(graphs)
    if not graphs:
        raise ValueError("stack needs at least one graph")
    if any(graph._edge_features is not None for graph in graphs):
        graphs = with_edge_features(graphs, [f"graphs[{index}]" for index in range(len(graphs))])
    num_nodes = max(graph.num_nodes for graph in graphs)
    if any(graph._senders is None for graph in graphs):
        padded = [pad_dense(graph, num_nodes) for graph in graphs]
    else:
        num_entries = max(len(graph._senders) for graph in graphs)
        max_degree = max(graph._max_degree or 0 for graph in graphs)
        padded = [pad_sparse(graph, num_nodes, num_entries, max_degree) for graph in graphs]
    return jax.tree.map(lambda *leaves: namespace(*leaves).stack(leaves), *padded)


def as_list(
    graphs: Any, name: str = "graphs", *, same_columns: bool = True, edge_features: bool = True
) -> list[Graph]:
    """The graphs of a stack, another library's batch or an iterable, converted and checked."""
    batch = as_graphs(graphs, edge_features=edge_features)
    if batch is not None:
        return batch
    if is_foreign(graphs):
        raise ValueError(f"{name} must be a list or a batch of graphs; wrap one graph in a list")
    if isinstance(graphs, Graph):
        if graphs.node_weights.ndim != 2:
            raise ValueError(
                f"{name} must be a list or a stack of graphs; wrap one graph in a list"
            )
        leaves, structure = jax.tree.flatten(
            graphs if is_traced(graphs) else jax.device_get(graphs)
        )
        return [jax.tree.unflatten(structure, parts) for parts in zip(*leaves, strict=True)]
    graphs = list(graphs)
    for index, graph in enumerate(graphs):
        try:
            graphs[index] = graph = as_graph(graph, edge_features=edge_features)
        except (TypeError, ValueError) as error:
            raise type(error)(f"{name}[{index}]: {error}") from None
        if same_columns:
            require_same_columns(graphs[0], graph, f"{name}[0]", f"{name}[{index}]")
    return graphs


def require_same_columns(first: Graph, second: Graph, first_name: str, second_name: str) -> None:
    widths = first.features.shape[-1], second.features.shape[-1]
    if widths[0] != widths[1]:
        raise ValueError(
            f"feature widths differ: {first_name} has {widths[0]} and {second_name} has {widths[1]}"
        )


def with_edge_features(graphs: list[Graph], names: list[str]) -> list[Graph]:
    """The graphs, checked to have edge features of one width. One without edges takes any."""
    width, first = 1, None
    for graph, name in zip(graphs, names, strict=True):
        if graph._edge_weights.size == 0:
            continue
        if graph._edge_features is None:
            raise ValueError(f"{name} has no edge features; build or read it with edge_features")
        if first is None:
            width, first = graph._edge_features.shape[-1], name
        elif graph._edge_features.shape[-1] != width:
            raise ValueError(
                f"edge feature widths differ: {first} has {width} "
                f"and {name} has {graph._edge_features.shape[-1]}"
            )
    none = np.zeros((0, width))
    return [
        graph if graph._edge_weights.size else dataclasses.replace(graph, _edge_features=none)
        for graph in graphs
    ]


def pad_dense(graph: Graph, num_nodes: int) -> Graph:
    def square(matrix: Array) -> Array:
        return _extend(_extend(matrix, num_nodes).swapaxes(0, 1), num_nodes).swapaxes(0, 1)

    return Graph(
        _features=_extend(graph.features, num_nodes),
        _node_weights=_extend(graph.node_weights, num_nodes),
        _edge_weights=square(graph.to_dense()),
        _edge_features=jax.tree.map(square, graph.edge_features),
    )


def pad_sparse(graph: Graph, num_nodes: int, num_entries: int, max_degree: int) -> Graph:
    senders = graph._senders
    senders = namespace(senders).where(senders == graph.num_nodes, num_nodes, senders)
    return Graph(
        _features=_extend(graph.features, num_nodes),
        _node_weights=_extend(graph.node_weights, num_nodes),
        _edge_weights=_extend(graph._edge_weights, num_entries),
        _senders=_extend(senders, num_entries, fill=num_nodes),
        _receivers=_extend(graph._receivers, num_entries),
        _edge_features=jax.tree.map(lambda rows: _extend(rows, num_entries), graph._edge_features),
        _max_degree=max_degree,
    )


def bare(graph: Graph) -> Graph:
    """A concrete graph, checked, as a sparse NumPy one without padding or edges of weight 0."""
    graph = jax.tree.map(np.asarray, graph)._checked()
    real = graph.node_weights > 0
    entries: Any = slice(None)
    senders, receivers = graph._senders, graph._receivers
    if senders is None:
        entries = senders, receivers = np.nonzero(graph._edge_weights)
    weights, edge_features = graph._edge_weights[entries], graph._edge_features
    kept = np.append(real, False)[senders] & real[receivers] & (weights > 0)
    new_number = np.cumsum(real, dtype=np.int32) - 1
    senders = new_number[senders[kept]]
    if edge_features is not None:
        edge_features = edge_features[entries][kept].astype(np.float64, copy=False)
    return Graph(
        _features=graph.features[real].astype(np.float64, copy=False),
        _node_weights=graph.node_weights[real].astype(np.float64, copy=False),
        _edge_weights=weights[kept].astype(np.float64, copy=False),
        _senders=senders,
        _receivers=new_number[receivers[kept]],
        _edge_features=edge_features,
        _max_degree=int(np.bincount(senders, minlength=1).max()),
    )


def _extend(array: Array, length: int, fill: int = 0) -> Array:
    xp = namespace(array)
    return xp.concatenate(
        [array, xp.full((length - len(array), *array.shape[1:]), fill, dtype=array.dtype)]
    )
