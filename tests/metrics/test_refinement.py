"""The 1-WL test against networkx's hashes and against counting by hand."""

import itertools
from collections import defaultdict

import jax
import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxdidm as jd
from jaxdidm.refinement import distinguishes, groups, rounds_until_stable
from tests import strategies
from tests.metrics.helpers import exact, relabelled
from tests.strategies import dense

EDGE = jd.Graph.from_edges([(0, 1)])


def converted(graph, features=None):
    return jd.Graph.from_dense(nx.to_numpy_array(graph), features)


def labelled(graph):
    result = nx.from_numpy_array(graph.to_dense())
    # Of one length and closed, since networkx joins labels without a separator.
    labels = (f"({row.argmax():02})" for row in graph.features)
    nx.set_node_attributes(result, dict(enumerate(labels)), "label")
    return result


def networkx_groups(graphs, depth):
    members = defaultdict(list)
    for index, graph in enumerate(map(labelled, graphs)):
        digest = nx.weisfeiler_lehman_graph_hash(graph, node_attr="label", iterations=depth)
        members[digest].append(index)
    return list(members.values())


def networkx_rounds(graphs):
    union = nx.disjoint_union_all(map(labelled, graphs))
    hashes = nx.weisfeiler_lehman_subgraph_hashes(
        union, node_attr="label", iterations=len(union), include_initial_labels=True
    )
    counts = [len(set(level)) for level in zip(*hashes.values(), strict=True)]
    return counts.index(counts[-1])


@pytest.fixture(scope="module")
def atlas():
    """Every graph with 1 to 6 nodes."""
    return [converted(graph) for graph in nx.graph_atlas_g()[1:209]]


@pytest.mark.parametrize("depth", [1, 2, 3, None])
def test_groups_of_all_small_graphs(atlas, depth):
    found = groups(atlas, depth=depth)
    assert found == networkx_groups(atlas, depth or 12)
    assert len(found) < len(atlas)


def test_rounds_of_small_graphs_alone_and_together(atlas):
    assert [rounds_until_stable(g) for g in atlas] == [networkx_rounds([g]) for g in atlas]
    for pair in itertools.pairwise(atlas[100:]):
        assert rounds_until_stable(pair) == networkx_rounds(pair)


@pytest.mark.parametrize("features", ["labels", "constant"])
def test_groups_of_molecules(data_folder, features):
    graphs = jd.io.read(data_folder / "MUTAG", features).graphs
    for depth in (1, 3):
        assert groups(graphs, depth=depth) == networkx_groups(graphs, depth)


@pytest.mark.parametrize("depth", range(4))
def test_tree_movers_distance_is_zero_within_groups_alone(atlas, depth):
    same = np.zeros((len(atlas), len(atlas)), bool)
    for group in groups(atlas, depth=depth):
        same[np.ix_(group, group)] = True
    distances = jd.pairwise(atlas, metric=jd.TreeMover(depth), solver=jd.Exact()).value
    np.testing.assert_array_equal(distances < 1e-9, same)


def test_it_tells_apart_what_didm_does_not():
    square, triangle, hexagon = (converted(nx.cycle_graph(size)) for size in (4, 3, 6))
    assert exact(EDGE, square, jd.DIDM(3)) == 0 and distinguishes(EDGE, square)
    assert distinguishes(jd.Graph.from_edges([(0, 1), (2, 3)]), square, depth=1)
    assert exact(triangle, hexagon, jd.DIDM(3, 1)) == 0
    assert distinguishes(triangle, hexagon, depth=0)


def test_the_first_depth_that_tells_two_graphs_apart():
    path = converted(nx.path_graph(40))
    split = converted(nx.disjoint_union(nx.path_graph(20), nx.cycle_graph(20)))
    # Round k marks the nodes k - 1 steps from an end; in round 10 the short path's last two meet,
    # and round 11 finds that they have no unmarked neighbour.
    assert networkx_groups([path, split], 10) == [[0, 1]] != networkx_groups([path, split], 11)
    assert not distinguishes(path, split, depth=10)
    assert distinguishes(path, split, depth=11) and distinguishes(path, split)
    assert rounds_until_stable(path) == 19


def test_a_huge_depth_stops_at_the_stable_colouring():
    assert not distinguishes(EDGE, EDGE, depth=10**18)


@given(data=st.data(), graph=strategies.graphs(directed=True))
def test_a_relabelled_copy_is_never_told_apart(data, graph):
    copy = relabelled(graph, data.draw(st.permutations(range(graph.size))))
    assert not distinguishes(dense(graph), dense(copy))


def test_weights_are_multiplicities():
    star = jd.Graph.from_edges([(0, 1), (0, 2), (0, 3)])
    assert not distinguishes(star, EDGE.replace(node_weights=[1, 3]))
    assert distinguishes(EDGE, jd.Graph.from_edges([(0, 1)], edge_weights=[2]))
    assert not distinguishes(EDGE, jd.Graph.from_edges([(0, 1), (1, 2)], node_weights=[1, 1, 0]))


def test_features_are_compared_exactly():
    assert not distinguishes(EDGE.replace(features=[0.0, 1]), EDGE.replace(features=[1, -0.0]))
    assert distinguishes(EDGE, EDGE.replace(features=[1, 1 + 1e-15]), depth=0)


def test_collections_of_every_kind():
    graphs = [EDGE, jd.Graph.from_edges([], num_nodes=3), EDGE]
    foreign = [nx.path_graph(2), nx.empty_graph(3), nx.path_graph(2)]
    for collection in (graphs, jd.stack(graphs), foreign):
        assert groups(collection) == [[0, 2], [1]] and rounds_until_stable(collection) == 1
    assert groups(iter(graphs)) == [[0, 2], [1]]
    assert groups([]) == [] and rounds_until_stable([]) == 0
    assert rounds_until_stable(nx.path_graph(5)) == 2 and distinguishes(*foreign[:2])


def test_bad_input():
    wide = EDGE.replace(features=np.eye(2))
    for depth in (-1, 1.0, "2"):
        with pytest.raises(ValueError, match="depth must be a whole number"):
            distinguishes(EDGE, EDGE, depth=depth)
    with pytest.raises(ValueError, match="the first graph has 1 and the second has 2"):
        distinguishes(EDGE, wide)
    with pytest.raises(ValueError, match=r"graphs\[1\] has 2"):
        groups([EDGE, wide])
    with pytest.raises(ValueError, match="wrap one graph in a list"):
        groups(EDGE)
    with pytest.raises(TypeError, match=r"graphs\[1\]"):
        rounds_until_stable([EDGE, "CCO"])
    with pytest.raises(ValueError, match="outside jit"):
        jax.jit(distinguishes)(EDGE, EDGE)
