"""Models and graphs for the tests. Few shapes keep the compilations few."""

import equinox as eqx
import jax
import numpy as np
from hypothesis import strategies as st

import jaxdidm as jd

KEY = jax.random.key(0)
NODES, COLUMNS, WIDTH = 6, 2, 4
seeds = st.integers(0, 2**32 - 1)


def linear(in_size, out_size):
    return eqx.nn.Linear(in_size, out_size, key=KEY)


def mlp(in_size, out_size, activation=jax.nn.tanh):
    return eqx.nn.MLP(in_size, out_size, WIDTH, 1, activation, key=KEY)


def message_layer():
    terms = [mlp(WIDTH, WIDTH), linear(WIDTH, WIDTH)]
    return jd.nn.MessageLayer(mlp(2 * WIDTH, WIDTH), terms, terms[::-1])


def build(kind, normalize="nodes"):
    """Two layers and four outputs."""
    if kind == "gin":
        return jd.nn.GIN(COLUMNS, WIDTH, depth=2, key=KEY, normalize=normalize, epsilon=0.25)
    if kind == "conv":
        return jd.nn.GraphConv(COLUMNS, WIDTH, depth=2, key=KEY, normalize=normalize, out_size=4)
    return jd.nn.MPNN(
        COLUMNS,
        [message_layer(), mlp(2 * WIDTH, WIDTH, jax.nn.gelu)],
        initial=linear(COLUMNS, WIDTH),
        readout=mlp(WIDTH, WIDTH),
        normalize=normalize,
    )


def reweighted(model, rng, scale=0.6):
    """The model with every array drawn again, factors and biases included."""
    return jax.tree.map(
        lambda x: (scale * rng.normal(size=x.shape)).astype(x.dtype) if eqx.is_array(x) else x,
        model,
    )


def random_graph(rng, *, directed=True, heaviest=3.0):
    """Weighted, with self-loops, missing edges and unequal node weights, some of them 0."""
    weights = rng.uniform(0, heaviest, (NODES, NODES)) * (rng.random((NODES, NODES)) < rng.random())
    node_weights = rng.uniform(0.2, 2, NODES) * (rng.random(NODES) < 0.8)
    node_weights[rng.integers(NODES)] = 1.0
    return jd.Graph.from_dense(
        weights if directed else np.triu(weights) + np.triu(weights, 1).T,
        rng.normal(size=(NODES, COLUMNS)) * rng.choice([0.1, 1.0, 5.0]),
        node_weights=node_weights,
    )


def as_sparse(graph):
    adjacency = graph.to_dense()
    edges = np.argwhere(adjacency)
    return jd.Graph.from_edges(
        edges,
        graph.features,
        edge_weights=adjacency[tuple(edges.T)],
        node_weights=graph.node_weights,
    )


def measure_matrix(graph, normalize):
    """Row x is x's neighbourhood measure, from the definition."""
    masses = graph.to_dense() * graph.node_weights
    if normalize == "degree":
        totals = masses.sum(axis=1, keepdims=True)
        return masses / np.where(totals > 0, totals, 1)
    return masses / (graph.node_weights.sum() if normalize == "nodes" else normalize)
