import equinox as eqx
import jax
import jax.numpy as jnp
import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose

import jaxdidm as jd
from tests.nn.helpers import (
    COLUMNS,
    KEY,
    NODES,
    WIDTH,
    as_sparse,
    build,
    linear,
    measure_matrix,
    message_layer,
    random_graph,
    reweighted,
    seeds,
)

CASES = [("gin", "nodes"), ("conv", 3.0), ("general", "degree")]


def assert_same(actual, expected, tolerance=1e-5):
    assert np.isfinite(actual).all()
    assert_allclose(actual, expected, rtol=0, atol=tolerance * max(1, np.abs(expected).max()))


def affine(layer, rows):
    return rows @ np.asarray(layer.weight).T + (0 if layer.bias is None else np.asarray(layer.bias))


@pytest.mark.parametrize(
    ("kind", "normalize"), [("gin", "nodes"), ("conv", 3.0), ("gin", "degree")]
)
def test_architectures_match_their_definitions(kind, normalize, precision):
    rng = np.random.default_rng(0)
    model, graph = reweighted(build(kind, normalize), rng), random_graph(rng)
    states, measures = graph.features, measure_matrix(graph, normalize)
    for index, layer in enumerate(model.layers):
        if kind == "gin":
            hidden = np.maximum(affine(layer.first, 1.25 * states + measures @ states), 0)
            new = np.maximum(affine(layer.second, hidden), 0) * layer.scale + layer.shift
        else:
            new = affine(layer.own, states) + affine(layer.neighbours, measures @ states)
        states = new + states if index else new
    pooled = np.average(states, axis=0, weights=graph.node_weights)
    tolerance = 1e-5 if precision == "float32" else 1e-12
    assert model(graph).dtype == precision
    assert_same(
        model(graph), affine(model.readout, pooled) if kind == "conv" else pooled, tolerance
    )
    assert_same(model.node_states(graph), states * (graph.node_weights > 0)[:, None], tolerance)


def test_messages_match_a_sum_over_pairs_of_nodes():
    rng = np.random.default_rng(1)
    receivers, transmitters = [np.square, np.negative], [np.abs, np.square]
    layer = jd.nn.MessageLayer(
        lambda x: x[:2] - x[2:], [jnp.square, jnp.negative], [jnp.abs, jnp.square]
    )
    graph = random_graph(rng)
    states, measures = graph.features, measure_matrix(graph, "nodes")
    kernel = sum(
        r(states)[:, None] * t(states) for r, t in zip(receivers, transmitters, strict=True)
    )
    expected = states - np.einsum("xy,xyd->xd", measures, kernel)
    real = graph.node_weights > 0
    assert_same(np.asarray(jd.nn.MPNN(2, [layer]).node_states(graph))[real], expected[real])


def test_standard_form_is_the_same_function():
    rng = np.random.default_rng(2)
    layers = [message_layer(), message_layer(), linear(2 * WIDTH, WIDTH), message_layer()]
    model = reweighted(jd.nn.MPNN(COLUMNS, layers, initial=linear(COLUMNS, WIDTH)), rng)
    standard, graph = model.to_standard(), random_graph(rng)
    assert standard.depth == 4
    assert not any(isinstance(layer, jd.nn.MessageLayer) for layer in standard.layers)
    assert_same(standard.node_states(graph), model.node_states(graph))


@pytest.mark.parametrize(("kind", "normalize"), CASES)
@settings(max_examples=10)
@given(seed=seeds)
def test_outputs_ignore_order_padding_and_clones(kind, normalize, seed):
    rng = np.random.default_rng(seed)
    model, graph = reweighted(build(kind, normalize), rng), random_graph(rng)
    expected = np.asarray(model(graph))

    def on_nodes(nodes, node_weights):
        adjacency, features = graph.to_dense()[np.ix_(nodes, nodes)], graph.features[nodes]
        padding = node_weights == 0
        features[padding] = adjacency[padding] = adjacency[:, padding] = np.nan
        return model(jd.Graph.from_dense(adjacency, features, node_weights=node_weights))

    order, twice = rng.permutation(NODES), np.tile(np.arange(NODES), 2)
    assert_same(on_nodes(order, graph.node_weights[order]), expected)
    assert_same(on_nodes(twice, np.pad(graph.node_weights, (0, NODES))), expected)
    # With a fixed divisor, twice the nodes are twice the mass.
    doubled = model(graph.replace(node_weights=2 * graph.node_weights))
    assert_same(on_nodes(twice, graph.node_weights[twice]), doubled if kind == "conv" else expected)


@pytest.mark.parametrize(("kind", "normalize"), [("gin", "nodes"), ("general", "degree")])
def test_graph_step_graphon_and_colour_quotient_agree(kind, normalize):
    model = reweighted(build(kind, normalize), np.random.default_rng(3))
    # A triangle with a leaf on each corner has two colours, of three nodes each.
    colours = np.array([[1.0, -2.0], [0.5, 3.0]])
    edges = [(0, 1), (1, 2), (2, 0), (0, 3), (1, 4), (2, 5)]
    graph = jd.Graph.from_edges(edges, colours.repeat(3, axis=0))
    graphon = jd.Graph.from_dense(graph.to_dense(), graph.features, node_weights=np.full(6, 1 / 6))
    quotient = jd.Graph.from_dense([[2 / 3, 1 / 3], [1 / 3, 0]], colours, node_weights=[3, 3])
    assert jd.pairwise([graph], [graphon, quotient], metric=model.metric).value.max() < 1e-12
    assert_same(model(graphon), model(graph))
    assert_same(model(quotient), model(graph))


@pytest.mark.parametrize(("kind", "normalize"), CASES)
def test_graphs_at_distance_zero_have_equal_outputs(kind, normalize):
    model = reweighted(build(kind, normalize), np.random.default_rng(4))
    hexagon, triangles, path = (
        jd.Graph.from_dense(jd.Graph.from_edges(edges).to_dense(), np.ones((6, COLUMNS)))
        for edges in (
            [(i, (i + 1) % 6) for i in range(6)],
            [(i, i // 3 * 3 + (i + 1) % 3) for i in range(6)],
            [(0, 1), (1, 2), (4, 5)],
        )
    )
    assert jd.pairwise([hexagon], [triangles], metric=model.metric).value[0, 0] < 1e-12
    assert_same(model(triangles), model(hexagon))
    assert np.abs(model(path) - model(hexagon)).max() > 1e-3


@pytest.mark.parametrize(("kind", "normalize"), CASES)
def test_sparse_stacks_and_embed_match_dense_calls(kind, normalize):
    rng = np.random.default_rng(5)
    model = reweighted(build(kind, normalize), rng)
    graphs = [random_graph(rng, directed=False) for _ in range(5)]
    expected = np.stack([model(graph) for graph in graphs])
    sparse = [as_sparse(graph) for graph in graphs]
    assert_same(jax.vmap(model)(jd.stack(sparse)), expected)
    assert_same(jd.nn.embed(model, sparse[:2] + graphs[2:]), expected)


def test_embed_takes_huge_sparse_graphs_among_many_small_ones():
    def cycle(size, feature):
        nodes = np.arange(size)
        return jd.Graph.from_edges(np.c_[nodes, (nodes + 1) % size], np.full(size, feature))

    # Dense, the largest would take 160 GB, and padding the rest to it 500 MB a layer.
    sizes = [40, 200_000, 10_000, *range(3, 300)]
    graphs = [cycle(size, 1.0 + index) for index, size in enumerate(sizes)]
    outputs = jd.nn.embed(jd.nn.MPNN(1, [lambda joined: joined[1:]]), graphs)
    assert_allclose(outputs[:, 0], 2 * np.arange(1, len(sizes) + 1) / sizes, rtol=1e-5)


def test_gradients_match_differences_and_vanish_on_padding(float64):
    rng = np.random.default_rng(6)
    model = reweighted(build("general"), rng)
    graph = random_graph(rng).replace(node_weights=[1, 2, 1, 0.5, 1, 0])
    direction = jax.tree.map(lambda x: rng.random(x.shape) * (x != 0), graph)
    gradient = jax.grad(lambda g: model(g).sum())(graph)

    def at(step):
        return model(jax.tree.map(lambda x, d: x + step * d, graph, direction)).sum()

    slope = sum(jax.tree.leaves(jax.tree.map(np.vdot, gradient, direction)))
    assert_allclose(slope, (at(1e-6) - at(-1e-6)) / 2e-6, rtol=1e-6)
    assert not np.asarray(gradient.features)[5].any()
    assert not np.asarray(gradient.to_dense())[:, 5].any()


def test_bad_traced_numbers_spoil_only_their_graph():
    model = build("gin")

    def output(weight):
        return model(jd.Graph.from_dense(weight * jnp.ones((2, 2)), np.ones((2, COLUMNS))))

    outputs = jax.vmap(output)(jnp.array([1.0, -1.0]))
    assert np.isfinite(outputs[0]).all() and np.isnan(outputs[1]).all()


def test_random_distances_match_a_loop_over_the_networks():
    rng = np.random.default_rng(7)
    graphs = [random_graph(rng) for _ in range(4)]

    def make(key):
        return jd.nn.MPNN(COLUMNS, [eqx.nn.Linear(2 * COLUMNS, 3, key=key)])

    outputs = np.array([[make(key)(g) for g in graphs] for key in jax.random.split(KEY, 12)])
    gaps = np.linalg.norm(outputs[:, :, None] - outputs[:, None], axis=-1)
    within = jd.nn.random_distances(make, graphs, key=KEY, num_models=12)
    assert_same(within.single, gaps[0])
    assert_same(within.mean, gaps.mean(axis=0))
    assert_same(within.max, gaps.max(axis=0))
    between = jd.nn.random_distances(make, graphs[:1], graphs[1:], key=KEY, num_models=12)
    assert_same(between.mean, gaps.mean(axis=0)[:1, 1:])


EDGE = jd.Graph.from_edges([(0, 1)])


def test_models_take_the_graphs_of_other_libraries():
    model = jd.nn.MPNN(1, [lambda joined: joined[1:]])  # the mean mass of a neighbourhood
    assert_same(model(nx.path_graph(3)), [4 / 9])
    assert_same(jd.nn.embed(model, [nx.path_graph(3), EDGE]), [[4 / 9], [1 / 2]])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: build("gin")(EDGE), "takes 2 feature columns, but the graph has 1"),
        (lambda: build("gin")(jd.stack([EDGE, EDGE])), "got a stack"),
        (lambda: jd.nn.embed(build("gin"), [EDGE]), r"graphs\[0\] has 1"),
        (lambda: jd.nn.embed(build("gin"), []), "at least one graph"),
        (lambda: jd.nn.GIN(2, 0, depth=1, key=KEY), "hidden_size"),
        (lambda: jd.nn.GraphConv(2, 4, depth=0, key=KEY), "depth"),
        (lambda: build("gin", "mean"), "normalize must be"),
        (lambda: jd.nn.MPNN(2, [linear(2, 4)]), r"layers\[0\] must take one vector of length 4"),
        (lambda: jd.nn.MPNN(2, [lambda own, others: own]), "state and the aggregate joined"),
        (lambda: jd.nn.MPNN(2, [jnp.sum]), "must return a vector"),
        (lambda: jd.nn.MPNN(2, linear(4, 4)), "list of functions"),
        (lambda: jd.nn.MessageLayer(jnp.abs, [jnp.abs], []), "equally many"),
        (
            lambda: jd.nn.MPNN(2, [jd.nn.MessageLayer(jnp.abs, [jnp.abs], [linear(2, 4)])]),
            "vectors of one length",
        ),
        (lambda: jd.nn.random_distances(lambda key: key, [EDGE], key=KEY), "what build returns"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
