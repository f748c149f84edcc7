"""Building, checking and stacking graphs."""

import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxdidm as jd
from tests.core.helpers import build, generic, path, unstack
from tests.strategies import dense, graphs, sparse

EDGE = [[0, 1], [1, 0]]
from_dense, from_edges = jd.Graph.from_dense, jd.Graph.from_edges


@given(graphs())
def test_a_graph_gives_back_its_arrays_in_float64(layout, plain):
    graph = build(plain, layout)
    assert graph.num_nodes == plain.size
    for found, expected in [
        (graph.to_dense(), plain.adjacency),
        (graph.features, plain.features),
        (graph.node_weights, plain.node_weights),
    ]:
        assert isinstance(found, np.ndarray)
        np.testing.assert_array_equal(found, expected, strict=True)


def test_defaults():
    graph = from_edges([(0, 2)])
    np.testing.assert_array_equal(graph.features, np.ones((3, 1)), strict=True)
    np.testing.assert_array_equal(graph.node_weights, np.ones(3), strict=True)
    assert from_dense(EDGE, [3, 4]).features.tolist() == [[3], [4]]


def test_row_x_holds_the_neighbours_of_x():
    out_star, no_edges = from_dense([[0, 1, 1], [0, 0, 0], [0, 0, 0]]), from_dense([[0]])
    costs = jd.solve(out_star, no_edges, metric=jd.DIDM(1, 1), solver=jd.Exact()).node_distances
    assert costs.ravel().tolist() == [2, 0, 0]


def test_repeated_edges_and_loops_have_weight_1():
    graph = from_edges([(0, 1), (1, 0), (0, 1), (1, 1), (1, 1)])
    assert graph.to_dense().tolist() == [[0, 1], [1, 1]]


@pytest.mark.parametrize(
    "options", [{"num_nodes": 4}, {"features": np.zeros(4)}, {"node_weights": [1, 1, 1, 1]}]
)
def test_trailing_isolated_nodes_are_kept(options):
    assert from_edges([(0, 1)], **options).num_nodes == 4
    assert from_edges([], **options).num_nodes == 4


@pytest.mark.parametrize(
    "edges",
    [{(0, 1)}, iter([(0, 1)]), np.array([[0.0, 1.0]]), np.array([[0, 1]], np.uint8), [[1, 0]]],
    ids=["set", "iterator", "floats", "uint8", "reversed"],
)
def test_edges_as_people_hold_them(edges):
    assert from_edges(edges).to_dense().tolist() == EDGE


def test_small_integer_node_numbers_do_not_wrap():
    adjacency = from_edges(np.array([[200, 255]], np.uint8)).to_dense()
    assert np.argwhere(adjacency).tolist() == [[200, 255], [255, 200]]


def test_later_changes_to_the_input_do_not_reach_the_graph():
    adjacency, features = np.array(EDGE, float), np.zeros(2)
    graph = from_dense(adjacency, features)
    adjacency[:], features[:] = -1, np.nan
    assert graph.to_dense().tolist() == EDGE and not graph.features.any()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: from_dense(np.ones((2, 3))), "square matrix"),
        (lambda: from_dense(np.ones((2, 2, 2))), "square matrix"),
        (lambda: from_dense(np.ones((0, 0))), "at least one node"),
        (lambda: from_dense([[0, 1], [1]]), "adjacency must be a rectangular array"),
        (lambda: from_dense([[0, -1], [1, 0]]), r"edge \(0, 1\) has weight -1"),
        (lambda: from_dense([[0, 1], [np.nan, 0]]), r"edge \(1, 0\) has weight nan"),
        (lambda: from_dense([[np.inf]]), "has weight inf"),
        (lambda: from_dense([[1j]]), "real numbers"),
        (lambda: from_dense(np.eye(3), np.ones((4, 1))), "3 nodes but 4 rows of features"),
        (lambda: from_dense(EDGE, np.ones((2, 0))), "features must have shape"),
        (lambda: from_dense(EDGE, np.ones((2, 2, 2))), "features must have shape"),
        (lambda: from_dense(EDGE, 1.0), "features must have shape"),
        (lambda: from_dense(EDGE, ["C", "N"]), "features must be .* real numbers"),
        (lambda: from_dense(EDGE, [0, np.inf]), "features of node 1 are not finite"),
        (lambda: from_dense(EDGE, [0, None]), "features"),
        (lambda: from_dense(EDGE, node_weights=[1]), r"node_weights must have shape \(2,\)"),
        (lambda: from_dense(EDGE, node_weights=[1, -2]), "node 1 has weight -2"),
        (lambda: from_dense(EDGE, node_weights=[np.nan, 1]), "node 0 has weight nan"),
        (lambda: from_dense(EDGE, node_weights=[0, 0]), "node of positive weight"),
        (lambda: from_edges([]), "give num_nodes"),
        (lambda: from_edges([0, 1]), r"shape \[E, 2\]"),
        (lambda: from_edges([[0, 1, 2], [1, 2, 0]]), "transpose it"),
        (lambda: from_edges([(0, 1), (1, -1)]), "edge 1 names node -1"),
        (lambda: from_edges([(0, 1.5)]), "edge 0 names node 1.5"),
        (lambda: from_edges([("a", "b")]), "edges must be"),
        (lambda: from_edges([(0, 1), (0, 3)], num_nodes=3), "edge 1 names node 3"),
        (lambda: from_edges([(0, 2)], [1, 1]), "names node 2, but the graph has 2 nodes"),
        (lambda: from_edges([(0, 1)], [1, 1], num_nodes=3), "3 nodes but 2 rows"),
        (lambda: from_edges([(0, 1)], num_nodes=2.5), "num_nodes must be a whole number"),
        (lambda: from_edges([(0, 1)], edge_weights=[1, 1]), r"edge_weights must have shape \(1,\)"),
        (lambda: from_edges([(0, 1)], edge_weights=[-1]), r"edge \(0, 1\) has weight -1"),
        (lambda: from_edges([(0, 1), (1, 0)], edge_weights=[1, 2]), "two weights"),
        (lambda: jax.jit(from_edges)(np.array([[0, 1]])), "needs concrete edges"),
        (lambda: jax.jit(from_dense)(np.eye(3), np.ones(4)), "3 nodes but 4 rows"),
        (lambda: from_dense(EDGE).replace(features=[1, 2, 3]), "2 nodes but 3 rows"),
        (lambda: from_edges([(0, 1)]).replace(node_weights=[1, -1]), "node 1 has weight -1"),
        (lambda: jd.stack([]), "at least one graph"),
        (lambda: jd.stack([from_dense(EDGE), from_dense(EDGE, EDGE)]), r"graphs\[1\] has 2"),
        (lambda: jd.stack(from_dense(EDGE)), "wrap one graph in a list"),
        (lambda: jd.distance(jd.stack([from_dense(EDGE)]), from_dense(EDGE)), "use jax.vmap"),
    ],
)
def test_mistakes_name_their_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_what_is_no_graph_is_refused():
    with pytest.raises(TypeError, match="from_dense"):
        jd.distance(np.eye(2), from_dense(EDGE))
    with pytest.raises(TypeError, match=r"graphs\[1\]"):
        jd.stack([from_dense(EDGE), "graph"])


def test_numbers_spoiled_by_a_tree_map_are_refused(solver):
    good = from_dense(EDGE)
    bad = jax.tree.map(lambda leaf: leaf - 0.5, good)
    with pytest.raises(ValueError, match=r"the second graph.*weight -0.5"):
        jd.distance(good, bad, solver=solver)


def test_replace(layout):
    plain = generic(0, 4)
    graph = build(plain, layout)
    changed = graph.replace(features=np.arange(4), node_weights=[1, 0, 2, 1])
    assert changed.features.tolist() == [[0], [1], [2], [3]]
    assert changed.node_weights.tolist() == [1, 0, 2, 1]
    np.testing.assert_array_equal(changed.to_dense(), plain.adjacency)
    np.testing.assert_array_equal(graph.features, plain.features)
    rewired = graph.replace(adjacency=np.eye(4))
    np.testing.assert_array_equal(rewired.to_dense(), np.eye(4))
    np.testing.assert_array_equal(rewired.node_weights, plain.node_weights)


@given(st.lists(st.tuples(graphs(), st.sampled_from([dense, sparse])), min_size=1, max_size=4))
def test_a_stack_holds_each_graph_and_padding(members):
    batch = jd.stack(make(plain) for plain, make in members)
    size = max(plain.size for plain, _ in members)
    for index, (plain, _) in enumerate(members):
        extra = (0, size - plain.size)
        np.testing.assert_array_equal(batch.to_dense()[index], np.pad(plain.adjacency, extra))
        np.testing.assert_array_equal(batch.node_weights[index], np.pad(plain.node_weights, extra))
        np.testing.assert_array_equal(batch.features[index, : plain.size], plain.features)


def test_a_member_of_a_stack_can_be_stacked_again():
    member = unstack(jd.stack([sparse(path(2)), sparse(path(3))]), 0)
    again = jd.stack([member, sparse(path(5))])
    np.testing.assert_array_equal(again.to_dense()[0], np.pad(path(2).adjacency, (0, 3)))


def test_graphs_are_built_and_stacked_under_jit():
    @jax.jit
    def adjacencies(weights):
        pair = [from_edges([(0, 1), (2, 1)], edge_weights=weights), from_edges([(0, 1)])]
        return jd.stack(pair).to_dense()

    expected = [[[0, 2, 0], [2, 0, 3], [0, 3, 0]], [[0, 1, 0], [1, 0, 0], [0, 0, 0]]]
    assert adjacencies(jnp.array([2, 3])).tolist() == expected


def test_a_dense_graph_has_only_float_leaves_and_a_sparse_one_grows_with_its_edges():
    assert {leaf.dtype.name for leaf in jax.tree.leaves(from_dense(EDGE))} == {"float64"}
    nodes = np.arange(100_000)
    star = from_edges(np.column_stack([0 * nodes, nodes + 1]))
    assert sum(leaf.nbytes for leaf in jax.tree.leaves(star)) < 100 * len(nodes)


def test_a_graph_can_be_sent_to_another_process(layout):
    graph = build(generic(0, 4), layout)
    copy = pickle.loads(pickle.dumps(graph))
    assert repr(copy) == repr(graph)
    np.testing.assert_array_equal(copy.to_dense(), graph.to_dense())
