"""A graph inside a JAX computation: masked padding, and sums over neighbours."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np

from jaxdidm._arrays import Array, divide_or_zero, working_dtype
from jaxdidm._graph.checks import usable_weight
from jaxdidm._graph.graph import Graph

# Up to here, comparing every edge with every node compiles to less than a bisection.
_MOST_COMPARISONS = 2**16
# Above the rounding of a long sum in float32.
MOST_ASYMMETRY = 1e-5


def masked(graph: Graph, present: Array = None) -> Graph:
    """The graph in JAX's precision, with zeros for whatever its padding held.

    Selecting, not multiplying, keeps junk out of values and makes gradients there exactly 0.
    Nodes of weight 0 that are `present` keep their features and their edges to weighted nodes.
    """
    dtype = working_dtype()
    node_weights = jnp.asarray(graph.node_weights, dtype)
    weighted = node_weights != 0
    real = weighted if present is None else present

    def joins(senders: Array, receivers: Array) -> Array:
        if graph._senders is None:
            return senders[:, None] & receivers[None, :]
        return jnp.append(senders, False)[graph._senders] & receivers[graph._receivers]

    real_edge = joins(real, weighted)
    if present is not None:
        real_edge |= joins(weighted, real)
    edge_features = graph._edge_features
    if edge_features is not None:
        edge_features = jnp.where(real_edge[..., None], jnp.asarray(edge_features, dtype), 0.0)
    return dataclasses.replace(
        graph,
        _edge_features=edge_features,
        _features=jnp.where(real[:, None], jnp.asarray(graph.features, dtype), 0.0),
        _node_weights=jnp.where(real, node_weights, 0.0),
        _edge_weights=jnp.where(real_edge, jnp.asarray(graph._edge_weights, dtype), 0.0),
    )


def is_valid(graph: Graph) -> Array:
    """Whether a `masked` graph's numbers would pass the checks on concrete input."""
    return (
        jnp.isfinite(graph.features).all()
        & usable_weight(graph._edge_weights).all()
        & usable_weight(graph.node_weights).all()
        & (graph.node_weights > 0).any()
    )


def neighbour_sum(graph: Graph, values: Array) -> Array:
    """`sum_y a[x, y] * values[y]` for `[n, d]` values, in time proportional to the stored edges."""
    if graph._senders is None:
        return jnp.matmul(graph._edge_weights, values, precision="highest")
    terms = graph._edge_weights[:, None] * values[graph._receivers]
    return jax.ops.segment_sum(terms, graph._senders, graph.num_nodes, indices_are_sorted=True)


def asymmetry(graph: Graph) -> Array:
    """For each node of a sparse graph, the relative gap between its row and its column.

    As in Freivalds' test, both meet one random vector, which needs no search for reverse edges.
    """
    probe = jnp.asarray(np.random.default_rng(0).uniform(1, 2, graph.num_nodes), working_dtype())
    rows = neighbour_sum(graph, probe[:, None])[:, 0]
    terms = graph._edge_weights * jnp.append(probe, 0.0)[graph._senders]
    columns = jax.ops.segment_sum(terms, graph._receivers, graph.num_nodes)
    return divide_or_zero(abs(rows - columns), rows + columns)


def neighbour_table(graph: Graph) -> tuple[Array, Array, Array]:
    """Neighbours and edge weights, one row a node, and how many each row holds.

    A dense graph's neighbours are None: all nodes.
    """
    if graph._senders is None:
        return None, graph._edge_weights, jnp.full(graph.num_nodes, graph.num_nodes, jnp.int32)
    tables = (_by_sender(graph, entries) for entries in (graph._receivers, graph._edge_weights))
    return *tables, jnp.diff(_starts(graph))  # type: ignore[return-value]


def edge_table(graph: Graph) -> tuple[Array, Array, Array]:
    """Each stored edge's number, laid out as in `neighbour_table`; its receiver; its features."""
    size, features = graph.num_nodes, graph._edge_features
    if graph._senders is None:
        numbers = jnp.arange(size * size, dtype=jnp.int32)
        return numbers.reshape(size, size), numbers % size, features.reshape(size * size, -1)
    numbers = _by_sender(graph, jnp.arange(len(features), dtype=jnp.int32))
    # One more edge, so that a graph without any has something for its empty slots to name.
    return numbers, jnp.pad(graph._receivers, (0, 1)), jnp.pad(features, ((0, 1), (0, 0)))


def _starts(graph: Graph) -> Array:
    """Each node's first stored edge, then their number."""
    nodes = jnp.arange(graph.num_nodes + 1, dtype=jnp.int32)
    few = len(nodes) * len(graph._senders) <= _MOST_COMPARISONS
    return jnp.searchsorted(graph._senders, nodes, method="compare_all" if few else "scan")


def _by_sender(graph: Graph, entries: Array) -> Array:
    starts = _starts(graph)[:, None]
    places = starts[:-1] + jnp.arange(max(1, graph._max_degree or 0), dtype=jnp.int32)
    return jnp.pad(entries, (0, 1))[jnp.where(places < starts[1:], places, len(entries))]
