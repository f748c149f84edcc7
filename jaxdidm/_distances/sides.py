"""One graph's measures under a metric, inside a JAX computation."""

from typing import NamedTuple

import jax.numpy as jnp

from jaxdidm._arrays import Array
from jaxdidm._distances.metrics.base import Metric
from jaxdidm._graph import device
from jaxdidm._graph.graph import Graph
from jaxdidm._transport.problem import Measures


class Side(NamedTuple):
    neighbourhoods: Measures  # one for each node
    nodes: Measures  # one, over all nodes
    active: Array  # False on padding, whose problems need no solving
    valid: Array
    # If edge features count, the neighbourhoods' points are edges, with these ends and features.
    edge_ends: Array = None
    edge_features: Array = None


def features_and_side(graph: Graph, metric: Metric) -> tuple[Array, Side]:
    graph = device.masked(graph)
    if not metric._reads_features:
        graph = graph.replace(features=jnp.zeros(graph.num_nodes))
    points, weights = device.neighbour_table(graph)
    valid = device.is_valid(graph)
    if metric._needs_undirected and points is None:
        valid &= jnp.allclose(weights, weights.T, rtol=1e-6, atol=0)

    node_weights = jnp.asarray(graph.node_weights, weights.dtype)
    active, own = node_weights != 0, jnp.arange(graph.num_nodes, dtype=jnp.int32)
    masses = weights * (node_weights if points is None else node_weights[points])
    scale, nodes, stay = metric._weigh(node_weights, masses.sum(axis=1))
    masses = scale[:, None] * masses
    if stay is not None and points is None:
        masses += jnp.diag(stay * active)
    elif stay is not None:
        points = jnp.column_stack([points, own])
        masses = jnp.column_stack([masses, stay * active])
    valid &= jnp.isfinite(masses).all()

    # Padding borrows a real node's features: zeros may lie outside the domain of a user's cost.
    features = jnp.asarray(graph.features, weights.dtype)
    features = jnp.where(active[:, None], features, features[jnp.argmax(active)])
    if metric._needs_blank:
        features = jnp.pad(features, ((1, 0), (0, 0)))
        masses = jnp.pad(masses, ((1, 0), (int(points is None), 0)))
        points = None if points is None else jnp.pad(points + 1, ((1, 0), (0, 0)))
        nodes, active = jnp.pad(nodes, (1, 0)), jnp.pad(active, (1, 0), constant_values=True)
    edges: list[Array] = []
    if metric._reads_edges():
        points, *edges = device.edge_table(graph)
        valid &= jnp.isfinite(edges[1]).all()
    measures = Measures(points, masses), Measures(None, nodes[None])
    return features, Side(*measures, active, valid, *edges)
