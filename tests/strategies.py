"""Hypothesis strategies for small weighted graphs, and ways to hand them to jaxdidm."""

import numpy as np
from hypothesis import strategies as st

import jaxdidm as jd
from tests.reference import PlainGraph


def _numbers(draw, shape, round_values, low, high):
    """Either a few round values, which make ties and shared colours, or arbitrary ones."""
    arbitrary = st.integers(int(low * 1000), int(high * 1000)).map(lambda count: count / 1000)
    element = draw(st.sampled_from([st.sampled_from(round_values), arbitrary]))
    count = int(np.prod(shape))
    return np.reshape(draw(st.lists(element, min_size=count, max_size=count)), shape).astype(float)


@st.composite
def graphs(draw, *, max_nodes=5, columns=2, directed=False, weighted=True, edge_columns=0):
    """A `PlainGraph`, with loops, isolated nodes and, if `weighted`, edge and node weights."""
    size = draw(st.integers(1, max_nodes))
    present = draw(st.lists(st.booleans(), min_size=size**2, max_size=size**2))
    adjacency = np.reshape(present, (size, size)).astype(float)
    node_weights = edge_features = None
    if weighted:
        adjacency *= _numbers(draw, (size, size), [1.0, 0.5], 0.05, 2.0)
        node_weights = _numbers(draw, (size,), [1.0, 2.0], 0.1, 3.0)
    if edge_columns:
        edge_features = _numbers(draw, (size, size, edge_columns), [0.0, 1.0], -2.0, 2.0)
    if not directed:
        lower = np.tril_indices(size, -1)
        adjacency[lower] = adjacency.T[lower]
        if edge_columns:
            edge_features[lower] = edge_features.swapaxes(0, 1)[lower]
    features = _numbers(draw, (size, columns), [0.0, 1.0], -3.0, 3.0)
    return PlainGraph(adjacency, features, node_weights, edge_features)


def didm_options(max_depth=3):
    """Keyword arguments that `jd.DIDM` and `reference.didm` both take."""

    def at_depth(depth):
        weights = st.lists(
            st.sampled_from([0.0, 0.3, 1.0, 2.5]), min_size=depth, max_size=depth + 1
        )
        return st.fixed_dictionaries(
            {
                "depth": st.just(depth),
                "normalize": st.sampled_from(["nodes", "degree", 1.0, 3.5]),
                "truncate": st.booleans(),
                "level_weights": st.none() | weights,
            }
        )

    return st.integers(0, max_depth).flatmap(at_depth)


def dense(graph):
    """A `PlainGraph` through `Graph.from_dense`."""
    extra = {} if graph.edge_features is None else {"edge_features": graph.edge_features}
    return jd.Graph.from_dense(
        graph.adjacency, graph.features, node_weights=graph.node_weights, **extra
    )


def sparse(graph):
    """An undirected `PlainGraph` through `Graph.from_edges`."""
    assert np.array_equal(graph.adjacency, graph.adjacency.T)
    ends = np.nonzero(np.triu(graph.adjacency))
    extra = {} if graph.edge_features is None else {"edge_features": graph.edge_features[ends]}
    return jd.Graph.from_edges(
        np.transpose(ends),
        graph.features,
        edge_weights=graph.adjacency[ends],
        node_weights=graph.node_weights,
        **extra,
    )
