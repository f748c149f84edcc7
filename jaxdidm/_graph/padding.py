"""Adding and removing padding: stacks for vmap, and the bare graph for the host."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any

import jax
import numpy as np

from jaxdidm._arrays import Array, is_traced, namespace, whole_number
from jaxdidm._graph.foreign import as_graph, as_graphs, is_foreign
from jaxdidm._graph.graph import Graph


def stack(
    graphs: Iterable[Graph], *, num_nodes: int | None = None, max_degree: int | None = None
) -> Graph:
    """Pad graphs alike and join them along a leading axis, for `jax.vmap`.

    With both options, stacks of one length have one shape whatever their graphs, so a training
    loop compiles once. A graph that does not fit is an error.

    Args:
        graphs: the graphs. Without `max_degree`, the stack is dense if any of them is.
        num_nodes: the nodes of each padded graph. None means as many as the largest has.
        max_degree: the neighbours that each node has room for. The stack is then sparse, and a
            dense graph keeps only its edges of positive weight.

    Example:
        >>> import jaxdidm as jd
        >>> graphs = [jd.Graph.from_edges([(0, 1)]), jd.Graph.from_edges([(0, 1), (1, 2)])]
        >>> jd.stack(graphs)
        Graph(stack of 2, 3 nodes, 1 feature column, largest degree 2)
        >>> jd.stack(graphs, num_nodes=8, max_degree=4)
        Graph(stack of 2, 8 nodes, 1 feature column, largest degree 4)
    """
    graphs = as_list(graphs)
    if not graphs:
        raise ValueError("stack needs at least one graph")
    names = [f"graphs[{index}]" for index in range(len(graphs))]
    if any(graph._edge_features is not None for graph in graphs):
        graphs = with_edge_features(graphs, names)
    if num_nodes is None:
        num_nodes = max(graph.num_nodes for graph in graphs)
    num_nodes = whole_number(num_nodes, "num_nodes", 1)
    if max_degree is not None:
        max_degree = whole_number(max_degree, "max_degree", 0)
    graphs = [_fitted(*named, num_nodes, max_degree) for named in zip(graphs, names, strict=True)]
    if any(graph._senders is None for graph in graphs):
        padded = [pad_dense(graph, num_nodes) for graph in graphs]
    else:
        num_entries = num_nodes * (max_degree or 0)
        if max_degree is None:
            num_entries = max(len(graph._senders) for graph in graphs)
            max_degree = max(graph._max_degree or 0 for graph in graphs)
        padded = [pad_sparse(graph, num_nodes, num_entries, max_degree) for graph in graphs]
    return jax.tree.map(lambda *leaves: namespace(*leaves).stack(leaves), *padded)


def _fitted(graph: Graph, name: str, num_nodes: int, max_degree: int | None) -> Graph:
    """The graph as it is stored if that fits, and otherwise without its padding."""

    def misfit(graph: Graph) -> str | None:
        if graph.num_nodes > num_nodes:
            return f"has {graph.num_nodes} nodes, more than num_nodes={num_nodes}"
        if max_degree is None:
            return None
        if graph._max_degree is None:
            return "is dense and traced, so it cannot be stored with max_degree"
        if graph._max_degree > max_degree:
            return f"has a node of degree {graph._max_degree}, more than max_degree={max_degree}"
        return None

    if misfit(graph) and not is_traced(graph):
        stripped = bare(graph)
        stays_dense = graph._senders is None and max_degree is None
        graph = pad_dense(stripped, stripped.num_nodes) if stays_dense else stripped
    if problem := misfit(graph):
        raise ValueError(f"{name} {problem}")
    return graph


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
    if type(graphs).__name__ == "Dataset" and hasattr(graphs, "graphs"):
        graphs = graphs.graphs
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
    widths = first._features.shape[-1], second._features.shape[-1]
    if widths[0] != widths[1]:
        raise ValueError(
            f"feature widths differ: {first_name} has {widths[0]} and {second_name} has {widths[1]}"
        )


def with_edge_features(graphs: list[Graph], names: Sequence[str]) -> list[Graph]:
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


def reduced(graph: Graph, features: bool, edge_features: bool) -> Graph:
    """The graph without what a metric would not read."""
    if not edge_features and graph._edge_features is not None:
        graph = dataclasses.replace(graph, _edge_features=None)
    if not features:
        graph = dataclasses.replace(graph, _features=np.zeros((graph.num_nodes, 1)))
    return graph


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
    xp, array = namespace(array), array[:length]  # only padding is ever cut
    return xp.concatenate(
        [array, xp.full((length - len(array), *array.shape[1:]), fill, dtype=array.dtype)]
    )
