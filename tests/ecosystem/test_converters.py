import jax
import networkx as nx
import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import jaxdidm as jd

EXACT = jd.Exact()


@pytest.fixture(scope="module")
def jraph():
    return pytest.importorskip("jraph")


def graphs_tuple(jraph, adjacency, nodes=None, edges=None):
    senders, receivers = np.nonzero(adjacency)
    counts = np.array([len(adjacency)]), np.array([len(senders)])
    return jraph.GraphsTuple(nodes, edges, receivers, senders, None, *counts)


@given(seed=st.integers(0, 999), size=st.integers(1, 7), directed=st.booleans())
def test_every_library_gives_the_graph_it_was_given(jraph, seed, size, directed):
    random = np.random.default_rng(seed)
    adjacency = random.random((size, size)) * (random.random((size, size)) < 0.4)
    adjacency = adjacency if directed else adjacency + adjacency.T
    features = random.normal(size=(size, 2))
    network = nx.from_numpy_array(adjacency, create_using=nx.DiGraph if directed else nx.Graph)
    nx.set_node_attributes(network, dict(enumerate(features)), "attributes")
    in_jraph = graphs_tuple(jraph, adjacency, features, {"weight": adjacency[adjacency > 0]})
    for graph in (
        jd.io.from_networkx(network),
        jd.io.from_jraph(in_jraph),
        jd.io.from_scipy(scipy.sparse.csc_array(adjacency), scipy.sparse.csr_array(features)),
    ):
        np.testing.assert_array_equal(graph.to_dense(), adjacency)
        np.testing.assert_array_equal(graph.features, features)
        assert "dense" not in repr(graph)


def test_the_verbs_take_them_directly(jraph, precision):
    path, triangle = nx.path_graph(3), nx.complete_graph(3)
    sparse, in_jraph = nx.to_scipy_sparse_array, lambda g: graphs_tuple(jraph, nx.to_numpy_array(g))
    for convert in (nx.Graph, sparse, lambda g: scipy.sparse.lil_matrix(sparse(g)), in_jraph):
        g, h = convert(path), convert(triangle)
        assert jd.distance(g, h, solver=EXACT) == pytest.approx(14 / 27)
        assert jd.pairwise([g, h], solver=EXACT).value[0, 1] == pytest.approx(14 / 27)
        assert jd.nearest([h], [g, h], k=2).indices.tolist() == [[1, 0]]
    batch = jraph.batch_np([in_jraph(path), in_jraph(triangle)])
    assert jd.pairwise(batch, solver=EXACT).value[0, 1] == pytest.approx(14 / 27)


def test_the_order_of_insertion_plays_no_part():
    def built(order):
        graph = nx.Graph()
        graph.add_nodes_from((node, {"x": float(node)}) for node in order)
        graph.add_weighted_edges_from([(0, 1, 2.0), (1, 2, 0.5), (2, 3, 1.0)])
        return graph

    assert jd.distance(built([0, 1, 2, 3]), built([2, 0, 3, 1]), solver=EXACT) < 1e-12
    assert jd.io.from_networkx(built([2, 0, 3, 1])).features[:, 0].tolist() == [2, 0, 3, 1]


def test_parallel_edges_add_up_and_a_missing_weight_is_one():
    graph = nx.MultiGraph([("a", "b", {"weight": 0.5}), ("b", "a", {}), ("b", "b", {})])
    graph.nodes["b"]["node_weight"] = 3
    converted = jd.io.from_networkx(graph)
    assert converted.to_dense().tolist() == [[0, 1.5], [1.5, 1]]
    assert converted.node_weights.tolist() == [1, 3]
    assert jd.io.from_networkx(graph, edge_weights=False).to_dense()[0, 1] == 2


def test_sparse_matrices_keep_their_meaning_and_are_not_changed():
    matrix = scipy.sparse.coo_array(([1, 2, 0], ([0, 0, 1], [1, 1, 1])), shape=(3, 3))
    assert jd.io.from_scipy(matrix).to_dense().tolist() == matrix.toarray().tolist()
    assert jd.io.from_scipy(matrix, undirected=True).to_dense()[1, 0] == 3
    assert matrix.nnz == 3
    path = scipy.sparse.eye_array(9, k=1)
    assert "largest degree 2" in repr(jd.io.from_scipy(path, undirected=True))


def test_other_data_is_never_dropped_silently(recwarn):
    graph = nx.Graph([(0, 1, {"bond": "double"})])
    with pytest.raises(ValueError, match=r"edge data 'bond'.*jaxdidm\.io\.from_networkx"):
        jd.distance(graph, graph)
    nx.set_node_attributes(graph, {0: "O", 1: "C"}, "element")
    with pytest.raises(ValueError, match=r"graphs\[0\]: the node data 'element'"):
        jd.pairwise([graph])
    categories = {"element": ["C", "N", "O"], "bond": ["single", "double"]}
    jd.io.from_networkx(graph, False, edge_features=False)
    full = jd.io.from_networkx(graph, "element", edge_features="bond", categories=categories)
    assert full.features.tolist() == [[0, 0, 1], [1, 0, 0]]
    assert full.edge_features[1, 0].tolist() == [0, 1]
    assert not recwarn
    with pytest.warns(UserWarning, match="'bond' would be unused"):
        jd.io.from_networkx(graph, "element", categories=categories)


def test_edge_features_are_used_or_said_to_be_unused(jraph):
    edge = np.array([[0, 1], [1, 0]])
    g, h = (graphs_tuple(jraph, edge, edges=np.eye(2)[[kind, kind]]) for kind in (0, 1))
    metric = jd.DIDM(depth=1, edge_features=True)
    assert jd.distance(g, h, metric=metric, solver=EXACT) == pytest.approx(2**0.5 / 2)
    with pytest.warns(UserWarning, match="'edges' is unused"):
        assert jd.distance(g, h, solver=EXACT) == 0
    with pytest.warns(UserWarning, match="'edges' is unused"):
        jd.pairwise([g, h], solver=EXACT)
    with pytest.raises(ValueError, match="from_jraph"):  # a weight or a feature?
        jd.distance(g, graphs_tuple(jraph, edge, edges=np.ones((2, 1))), metric=metric)


def test_an_edgeless_graph_fits_any_edge_features():
    edge = nx.Graph([(0, 1, {"length": [1.0, 2.0]})])
    graphs = [jd.io.from_networkx(x, edge_features="length") for x in (edge, nx.empty_graph(2))]
    metric = jd.DIDM(edge_features=True)
    assert jd.pairwise(graphs, metric=metric, solver=EXACT).value[0, 1] == pytest.approx(1)


def test_jraph_nodes_may_be_traced(jraph):
    def total(nodes):
        tree = {"b": nodes, "a": {"c": 2 * nodes}}
        return jd.io.from_jraph(graphs_tuple(jraph, np.eye(2), tree)).features[:, 0].sum()

    assert jax.grad(total)(np.ones(2)).tolist() == [2, 2]


def test_faults_are_named(jraph):
    text, partial = nx.path_graph(2), nx.path_graph("ab")
    nx.set_node_attributes(text, "C", "element")
    partial.nodes["a"]["x"] = 1.0
    edge = graphs_tuple(jraph, np.array([[0, 1], [1, 0]]))
    for call, message in (
        (lambda: jd.io.from_networkx(nx.Graph([(0, 1, {"weight": -1})])), "not negative"),
        (lambda: jd.io.from_networkx(nx.Graph()), "at least one node"),
        (lambda: jd.io.from_networkx(text, "element"), "is text.*categories="),
        (lambda: jd.io.from_networkx(text, "elemnt"), "no node has 'elemnt'; there is 'element'"),
        (lambda: jd.io.from_networkx(text, "element", categories={"element": ["N"]}), "not among"),
        (lambda: jd.io.from_networkx(text, False, edge_weights="w"), "no edge has 'w'"),
        (lambda: jd.io.from_networkx(partial), "node 'b' has no 'x'"),
        (lambda: jd.io.from_scipy(scipy.sparse.csr_array((2, 3))), "square"),
        (lambda: jd.io.from_jraph(jraph.batch_np([edge, edge])), "batch of 2"),
        (lambda: jd.io.from_jraph(edge._replace(nodes=np.ones(3))), "has 2 nodes"),
        (lambda: jd.io.from_jraph(edge._replace(n_node=np.array([1]))), "leaves that graph"),
        (lambda: jd.pairwise(jraph.pad_with_graphs(edge, 4, 4, 3)), "unpad_with_graphs"),
        (lambda: jd.pairwise(text), "wrap one graph in a list"),
    ):
        with pytest.raises(ValueError, match=message):
            call()
    with pytest.raises(TypeError, match="from_scipy takes a SciPy sparse matrix; got Graph"):
        jd.io.from_scipy(text)
    with pytest.raises(TypeError, match=r"expected a jaxdidm\.Graph"):
        jd.distance("CCO", text)


def test_an_integer_is_a_key_like_any_other():
    network = nx.path_graph(2)
    for node in network:
        network.nodes[node][7] = node + 0.5
    assert jd.io.from_networkx(network, 7).features.tolist() == [[0.5], [1.5]]


def test_a_directed_graph_is_stored_in_proportion_to_its_arcs():
    nodes = np.arange(3000)
    cycle = scipy.sparse.coo_array((np.ones(3000), (nodes, np.roll(nodes, 1))))
    graph = jd.io.from_scipy(cycle)
    assert sum(leaf.size for leaf in jax.tree.leaves(graph)) < 10 * 3000
    assert (scipy.sparse.coo_array(graph.to_dense()) != cycle).nnz == 0
