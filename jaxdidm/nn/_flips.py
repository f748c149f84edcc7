"""What a flip is, and graphs made ready for flipping."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxdidm._arrays import Array, is_traced, round_up
from jaxdidm._graph.collection import one_way_edge
from jaxdidm._graph.foreign import as_graphs, is_foreign
from jaxdidm._graph.graph import Graph
from jaxdidm._graph.padding import as_list, bare, pad_dense
from jaxdidm._memory import require_host
from jaxdidm.nn._mpnn import MPNN


def flippable(graph: Graph, directed: bool) -> Array:
    """`[n, n]`: true once for each flip, which joins two distinct nodes that are not padding."""
    real, nodes = graph.node_weights != 0, jnp.arange(graph.num_nodes)
    distinct = nodes[:, None] != nodes if directed else nodes[:, None] < nodes
    return real[:, None] & real & distinct


def flip_changes(adjacency: Array) -> Array:
    """What a flip adds to each entry: it removes an edge whole, or makes one of weight 1."""
    return (adjacency == 0) - adjacency


def flipped(graph: Graph, place: Array, directed: bool) -> Graph:
    """A dense graph after the flip at this flat index of its adjacency."""
    adjacency = graph._edge_weights
    chosen = (jnp.arange(adjacency.size) == place).reshape(adjacency.shape)
    changes = jnp.where(chosen if directed else chosen | chosen.T, flip_changes(adjacency), 0.0)
    return dataclasses.replace(graph, _edge_weights=adjacency + changes)


def one_or_many(model: MPNN, given: Any, directed: bool) -> tuple[list[Graph], bool]:
    """The graphs of one graph or of any kind of batch, checked, and whether it was a batch."""
    if directed not in (True, False):
        raise ValueError(f"directed must be True or False; got {directed!r}")
    graphs = as_graphs(given, edge_features=False)
    if graphs is not None:
        # jraph has one type for a graph and a batch. A loader's last `Batch` may hold just one.
        many = len(graphs) != 1 or not isinstance(given, tuple)
    else:
        many = given.node_weights.ndim > 1 if isinstance(given, Graph) else not is_foreign(given)
        graphs = as_list(given, "graph", edge_features=False) if many else [given]
    if not graphs:
        raise ValueError("the batch must hold at least one graph")
    for index, graph in enumerate(graphs):
        name = f"graph {index} of the batch" if many else "the graph"
        graphs[index] = graph = model._checked(graph, name)
        if not directed and not is_traced(graph) and one_way_edge(bare(graph), 0.0):
            raise ValueError(f"{name} is directed; directed=True flips one direction at a time")
    return graphs, many


def as_matrix(graph: Graph, bytes_per_pair: int) -> Graph:
    """The graph stored densely. A concrete one gets one of few sizes, for few compilations."""
    graph, size = dataclasses.replace(graph, _edge_features=None), graph.num_nodes
    if not is_traced(graph):
        graph = jax.device_get(graph)
        size = round_up(int(np.flatnonzero(graph.node_weights)[-1]) + 1)
    require_host(bytes_per_pair * size**2, f"flipping the edges of {graph.num_nodes:,} nodes")
    return pad_dense(graph, size)
