"""`with_structure` against paths and walks that are listed one by one."""

import itertools

import jax
import networkx as nx
import numpy as np
import pytest
from hypothesis import given

import jaxdidm as jd
from jaxdidm._graph import structure
from jaxdidm.refinement import with_structure
from tests import strategies

WIDTH = len(structure.COLUMNS)


def added(graph):
    return with_structure(graph).features[:, -WIDTH:]


def by_listing(adjacency):
    size = len(adjacency)
    columns = np.zeros((size, WIDTH))
    for node in range(size):
        others = [other for other in range(size) if other != node]
        for column, length in enumerate((2, 3)):
            paths = [(node, *rest) for rest in itertools.permutations(others, length)]
            weights = [adjacency[path[:-1], path[1:]].prod() for path in paths]
            closing = [adjacency[path[-1], node] for path in paths]
            if np.dot(weights, closing):
                mean = np.average(closing, weights=weights)
                columns[node, column] = mean / adjacency[others, node].max()
    degrees = adjacency.sum(axis=1, keepdims=True)
    walk = adjacency / np.where(degrees > 0, degrees, 1)
    for steps in range(2, 7):
        columns[:, steps] = np.sqrt(np.linalg.matrix_power(walk, steps).diagonal())
    return columns


@pytest.fixture(params=["dense", "sparse"])
def products(request, monkeypatch):
    if request.param == "sparse":
        monkeypatch.setattr(structure, "_MOST_DENSE_NODES", 0)
        monkeypatch.setattr(structure, "_LEAST_DENSE_SHARE", 2)
        monkeypatch.setattr(structure, "_BLOCK_ENTRIES", 16)


@given(strategies.graphs(max_nodes=6, directed=True))
def test_weighted_directed_graphs_with_loops(products, plain):
    graph = jd.Graph.from_dense(plain.adjacency, plain.features)
    np.testing.assert_allclose(added(graph), by_listing(plain.adjacency), atol=1e-7)
    np.testing.assert_array_equal(with_structure(graph).features[:, :2], plain.features)


@given(strategies.graphs(max_nodes=4, directed=True))
def test_node_weights_are_copies_and_padding_is_nothing(products, plain):
    adjacency = plain.adjacency * (1 - np.eye(len(plain.adjacency)))
    copies = np.array([2, 1, 0, 3])[: len(adjacency)]
    nodes = np.repeat(np.arange(len(copies)), copies)
    found = added(jd.Graph.from_dense(adjacency, node_weights=copies))
    np.testing.assert_allclose(found[nodes], by_listing(adjacency[np.ix_(nodes, nodes)]), atol=1e-7)
    assert not found[copies == 0].any()


@given(strategies.graphs(max_nodes=6))
def test_node_order_and_the_unit_of_weights_change_no_bit(plain):
    order = np.random.default_rng(0).permutation(len(plain.adjacency))
    found = added(jd.Graph.from_dense(plain.adjacency, node_weights=plain.node_weights))
    moved = jd.Graph.from_dense(
        1e200 * plain.adjacency[np.ix_(order, order)], node_weights=plain.node_weights[order]
    )
    np.testing.assert_array_equal(added(moved), found[order])
    np.testing.assert_array_equal(found.astype(np.float32), found)
    assert found.min() >= 0 and found.max() <= 1


def test_what_it_sees_and_what_it_does_not():
    def apart(first, second):
        return jd.pairwise([with_structure(first)], [with_structure(second)]).value.item() > 1e-12

    for size in range(3, 8):
        two = nx.disjoint_union(nx.cycle_graph(size), nx.cycle_graph(size))
        assert apart(two, nx.cycle_graph(2 * size)) == (size <= 6)
    rook = nx.cartesian_product(nx.complete_graph(4), nx.complete_graph(4))
    shrikhande = nx.grid_2d_graph(4, 4, periodic=True)
    shrikhande.add_edges_from(((x, y), ((x + 1) % 4, (y + 1) % 4)) for x, y in np.ndindex(4, 4))
    assert not nx.is_isomorphic(rook, shrikhande) and not apart(rook, shrikhande)


def test_a_large_sparse_graph_needs_no_matrix():
    nodes = np.arange(200_000)
    ring = jd.Graph.from_edges(np.column_stack([nodes, np.roll(nodes, 1)]))
    expected = np.sqrt([0, 0, 1 / 2, 0, 6 / 16, 0, 20 / 64])
    np.testing.assert_allclose(added(ring), np.tile(expected, (len(nodes), 1)), atol=1e-7)


def test_all_else_is_kept():
    graph = jd.Graph.from_edges([(0, 1)], edge_weights=[3], edge_features=[5], node_weights=[1, 2])
    richer = with_structure(graph)
    np.testing.assert_array_equal(richer.to_dense(), graph.to_dense())
    np.testing.assert_array_equal(richer.edge_features, graph.edge_features)
    np.testing.assert_array_equal(richer.node_weights, graph.node_weights)


def test_refusals():
    graph = jd.Graph.from_edges([(0, 1), (1, 2), (2, 0)])
    with pytest.raises(ValueError, match="outside jit"):
        jax.jit(with_structure)(graph)
    with pytest.raises(ValueError, match="got a stack"):
        with_structure(jd.stack([graph, graph]))
    with pytest.raises(ValueError, match="node weights are too large"):
        with_structure(graph.replace(node_weights=[1e200] * 3))
