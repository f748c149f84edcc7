"""Metrics, graphs and the reference, for the tests of the related distances."""

import dataclasses

import numpy as np
from hypothesis import strategies as st

import jaxdidm as jd
from tests import reference
from tests.reference import PlainGraph

WITH_SINKHORN = [jd.TreeMover(2, (0.5, 1.5)), jd.WL(2, 0.3), jd.Boker(2)]
ALL = [*WITH_SINKHORN, jd.Prokhorov(2)]
KINDS = [type(metric) for metric in ALL]

_DEFINITIONS = {
    jd.TreeMover: reference.tree_mover,
    jd.WL: reference.wl,
    jd.Boker: reference.boker,
    jd.Prokhorov: reference.prokhorov,
}


def name(metric):
    return metric.__name__ if isinstance(metric, type) else type(metric).__name__


def defined(g, h, metric, **options):
    """The distance between two `PlainGraph`s by its definition."""
    return _DEFINITIONS[type(metric)](g, h, **dataclasses.asdict(metric), **options)


def exact(g, h, metric):
    """In float64 whatever JAX's setting."""
    return jd.pairwise([g], [h], metric=metric, solver=jd.Exact(threads=1)).value[0, 0]


@st.composite
def metrics(draw, kind, min_depth=0):
    depth = draw(st.integers(min_depth, 3))
    if kind is jd.TreeMover:
        weight = st.sampled_from([1.0, 0.0, 0.1, 0.5, 3.0])
        return kind(depth, draw(weight | st.lists(weight, min_size=depth, max_size=depth)))
    if kind is jd.WL:
        return kind(depth, draw(st.sampled_from([0.6, 0.0, 0.25, 1.0])))
    return kind(depth)


def random_graph(random, size, density=0.6, columns=2):
    """Undirected, with loops; no two of its numbers are equal, so distances are smooth there."""
    present = random.random((size, size)) < density
    upper = np.triu(present * random.uniform(0.3, 1.5, (size, size)))
    features = random.uniform(-0.3, 0.3, (size, columns))  # Prokhorov sees nothing beyond 1
    return PlainGraph(upper + np.triu(upper, 1).T, features, random.uniform(0.5, 2.0, size))


def awkward_graphs():
    """A lone node, no edges, an isolated node, features equal to the blank's, and ordinary ones."""
    random = np.random.default_rng(0)
    return [
        PlainGraph([[0]], [[0.2, 0.1]]),
        PlainGraph(np.zeros((3, 3)), random.normal(size=(3, 2))),
        PlainGraph([[0, 1, 0], [1, 0, 0], [0, 0, 0]], [[0, 0.1], [0.3, 0], [5, 5]]),
        PlainGraph([[0, 1, 0], [1, 0, 1], [0, 1, 0]], np.zeros((3, 2))),
        random_graph(random, 4),
        random_graph(random, 5),
    ]


def relabelled(graph, order):
    order = np.asarray(order)
    adjacency = graph.adjacency[np.ix_(order, order)]
    return PlainGraph(adjacency, graph.features[order], graph.node_weights[order])


def assert_inside(result, expected, rounding):
    slack = rounding * np.maximum(expected, 1)
    np.testing.assert_array_less(np.asarray(result.lower) - slack, expected)
    np.testing.assert_array_less(expected, np.asarray(result.upper) + slack)
    assert np.all((result.lower <= result.value) & (result.value <= result.upper))
