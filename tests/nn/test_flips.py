"""Certificates and attacks in whole edges, against trying every flip."""

import equinox as eqx
import jax
import jax.numpy as jnp
import networkx as nx
import numpy as np
import optax
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose

import jaxdidm as jd
from jaxdidm.nn import _propagation
from jaxdidm.nn._architectures import LeakyReLU
from jaxdidm.nn._slopes import ACTIVATIONS, chain
from tests.nn.every_flip import after_each_flip, check_certificates, least_margins, plain_graph
from tests.nn.helpers import (
    COLUMNS,
    KEY,
    NODES,
    WIDTH,
    build,
    linear,
    mlp,
    random_graph,
    reweighted,
    seeds,
)

RADII = (0.0, 0.0, 0.02, 0.5)
GIN = jd.nn.GIN(COLUMNS, WIDTH, depth=2, out_size=2, normalize=1, pooling="sum", key=KEY)
# Its outputs are the mean feature, which is 1, and the mean degree.
DEGREE = jd.nn.MPNN(1, [jax.nn.identity], normalize=1)
PATH = jd.Graph.from_edges([(node, node + 1) for node in range(7)])


def readout_bias(model):
    return getattr(model.readout, "layers", [model.readout])[-1].bias


@pytest.mark.parametrize(
    ("model", "directed", "x64"),
    [
        (GIN, False, False),
        (
            jd.nn.MPNN(
                COLUMNS, [mlp(2 * COLUMNS, WIDTH, jax.nn.relu)], readout=linear(WIDTH, 3),
                normalize="degree",
            ),
            True,
            False,
        ),
        (
            jd.nn.MPNN(COLUMNS, [linear(2 * COLUMNS, WIDTH)], readout=mlp(WIDTH, 3, jax.nn.gelu)),
            False,
            True,
        ),
    ],
    ids=["sum", "directed mean", "smooth readout in float64"],
)  # fmt: skip
def test_no_flips_and_no_features_change_a_certified_class(model, directed, x64):
    certified = []

    @settings(max_examples=100)
    @given(seeds)
    def check(seed):
        rng = np.random.default_rng(seed)
        graph = (random_graph if rng.random() < 0.5 else plain_graph)(rng, directed=directed)
        drawn = reweighted(model, rng)
        if x64:
            drawn = jax.tree.map(lambda x: x.astype(float) if eqx.is_array(x) else x, drawn)
        radius = rng.choice(RADII)
        certified.append(check_certificates(drawn, readout_bias, graph, radius, directed, rng))

    with jax.enable_x64(x64):
        check()
    assert sum(most >= 2 for most in certified) >= 10


def test_an_exhaustive_proof_is_sound_and_decides_one_flip():
    rng, gained = np.random.default_rng(0), np.zeros(2, int)
    for count in range(100):
        model, graph = reweighted(GIN, rng), random_graph(rng, directed=False)
        check_certificates(
            model, readout_bias, graph, rng.choice(RADII), False, rng, exhaustive=True
        )
        if np.count_nonzero(graph.node_weights) < 2:
            assert jd.nn.certify(model, graph, edge_flips=1, exhaustive=True).certified
            continue
        # Leave a lead that only just survives one flip, or two.
        flips, (label, leads) = 1 + count % 2, least_margins(model, graph, 0.0, False, rng)
        lead, left = leads[[0, flips], 1 - label]
        readout_bias(model)[1 - label] += left - 0.1 * (lead - left)
        plain, most = (
            int(jd.nn.certify(model, graph, exhaustive=exhaustive).max_edge_flips)
            for exhaustive in (False, True)
        )
        cases = jd.nn.certify(model, after_each_flip(graph))
        rest = np.where(np.asarray(cases.predicted) == label, cases.max_edge_flips, -1).min()
        assert most == (plain if plain < 0 else max(plain, 1 + rest))
        assert most >= 1 or plain < 0 or lead - left < 0.1
        gained[flips - 1] += plain < flips <= most
    assert gained.all()


def test_training_on_the_margins_certifies_more_and_stays_sound(usual_promotion):
    rng = np.random.default_rng(0)
    graphs = [plain_graph(rng) for _ in range(16)]
    classes = np.array([graph.features.sum() > 0 for graph in graphs], int)
    batch, optimizer = jd.stack(graphs), optax.adam(0.02)

    def loss(model):
        margins = jd.nn.certified_margins(model, batch, classes, edge_flips=1)
        return optax.softmax_cross_entropy_with_integer_labels(-margins, classes).mean()

    @eqx.filter_jit
    def step(model, state):
        updates, state = optimizer.update(eqx.filter_grad(loss)(model), state)
        return eqx.apply_updates(model, updates), state

    def right_and_certified(model):
        proof = jd.nn.certify(model, graphs, edge_flips=1)
        return np.sum((proof.predicted == classes) & proof.certified)

    model, state = reweighted(GIN, rng), optimizer.init(eqx.filter(GIN, eqx.is_array))
    before = right_and_certified(model)
    for count in range(150):
        model, state = step(model, state)
        graph = graphs[count % len(graphs)]
        check_certificates(model, readout_bias, graph, rng.choice(RADII), False, rng)
    assert before <= 8 and right_and_certified(model) >= 14


def test_the_attack_is_real_finds_most_and_never_breaks_a_certificate():
    rng, breakable, found = np.random.default_rng(0), 0, 0
    for _ in range(150):
        model, graph = reweighted(GIN, rng), random_graph(rng, directed=False)
        label, leads = least_margins(model, graph, 0.0, False, rng)
        # Bring the classes near a tie, so that about half can be broken.
        bias, (lead, after_one, _) = readout_bias(model), leads[:, 1 - label]
        if lead - after_one > 1e-3:
            bias[1 - label] += lead - rng.uniform(0.1, 2) * (lead - after_one)
        label, leads = least_margins(model, graph, 0.0, False, rng)
        attack = jd.nn.attack_edges(model, graph, edge_flips=2, candidates=4)

        adjacency = np.array(graph.to_dense())
        for x, y in attack.flips:
            adjacency[x, y] = adjacency[y, x] = adjacency[x, y] == 0
        np.testing.assert_array_equal(attack.graph.to_dense(), adjacency)
        assert len({frozenset(flip) for flip in attack.flips}) == len(attack.flips) <= 2
        assert attack.success == (np.argmax(model(attack.graph)) != label)
        if attack.success:
            assert jd.nn.certify(model, graph).max_edge_flips < len(attack.flips)
        breakable += leads[1].min() < 0
        found += attack.success and len(attack.flips) == 1
    assert breakable >= found >= 0.9 * breakable >= 30


@pytest.mark.parametrize(
    "function", [*(known.function for known in ACTIVATIONS), LeakyReLU(2.5), LeakyReLU(-0.3)]
)
def test_an_activation_stays_inside_its_relaxation(function, float64):
    rng, (step,) = np.random.default_rng(0), chain(function, "it").steps
    value, slope = rng.normal(size=(2, 1, 500)) * 2
    down, up, slack = rng.exponential(size=(3, 1, 500)) * (rng.random((3, 1, 500)) < 0.8)
    outputs, pullback = _propagation._activation(step, _propagation._Range(value, down, up))
    bound = pullback(_propagation._Bound(slope, slack, 0.0, None))
    moves = np.linspace(-down[0], up[0], 101)
    changes = np.asarray(function(value + moves) - function(value))
    assert (-outputs.down <= changes).all() and (changes <= outputs.up).all()
    fall = slack * np.abs(changes) - slope * changes
    assert (fall <= bound.slack * np.abs(moves) - bound.slope * moves + 1e-9).all()


def test_a_linear_network_is_certified_exactly():
    # The mean degree, 14/8, falls by 1/4 with each edge, so the third ties it with the feature.
    for flips, radius, certified, most in [
        (2, 0.0, True, 2),
        (3, 0.0, False, 2),
        (10**30, 0.0, False, 2),
        (1, 0.2, True, 1),
        (0, 2.0, False, -1),
    ]:
        proof = jd.nn.certify(DEGREE, PATH, edge_flips=flips, feature_radius=radius)
        assert (proof.certified, proof.max_edge_flips, proof.predicted) == (certified, most, 1)
    attack = jd.nn.attack_edges(DEGREE, PATH, edge_flips=5)
    assert attack.success and len(attack.flips) == 3
    assert not jd.nn.attack_edges(DEGREE, PATH, edge_flips=0).success


def test_a_lead_that_rounding_could_undo_is_not_certified():
    def most(lead):
        weights = np.array([[1e4, 0.0], [1e4, 0.0]], np.float32), np.array([lead, 0], np.float32)
        layer = eqx.tree_at(lambda layer: (layer.weight, layer.bias), linear(2, 2), weights)
        return jd.nn.certify(jd.nn.MPNN(1, [layer]), PATH).max_edge_flips

    assert most(1e-3) == -1
    assert most(10.0) == 28


def test_batches_padding_storage_and_jit_change_nothing():
    graphs = [jd.Graph.from_edges([(x, x + 1) for x in range(n)]) for n in (1, 4, 7)]
    expected = [-1, 1, 2]

    def flips(graph):
        return jd.nn.certify(DEGREE, graph).max_edge_flips

    stack = jd.stack([graph.replace(adjacency=graph.to_dense()) for graph in graphs])
    assert [flips(graph) for graph in graphs] == expected
    for batch in (graphs, jd.stack(graphs, num_nodes=20), [nx.path_graph(n) for n in (2, 5, 8)]):
        assert flips(batch).tolist() == expected
    broken = jax.tree.map(np.array, stack)
    broken.features[1, 0] = np.nan
    compiled = jax.jit(flips)
    assert compiled(stack).tolist() == expected
    assert compiled(broken).tolist() == [-1, -1, 2]


def test_the_margins_have_the_gradient_of_finite_differences(float64):
    rng = np.random.default_rng(0)
    layer = eqx.nn.Sequential([linear(2 * COLUMNS, 2), eqx.nn.Lambda(jax.nn.relu)])
    model = reweighted(jd.nn.MPNN(COLUMNS, [layer], normalize="degree"), rng)
    weights, rest = eqx.partition(model, eqx.is_array)
    direction = reweighted(weights, rng)
    adjacency = np.diag(np.arange(NODES - 1) > 0, 1)  # a path, and an isolated node
    graph = jd.Graph.from_dense(adjacency + adjacency.T, rng.normal(size=(NODES, COLUMNS)))

    @jax.jit
    @jax.value_and_grad
    def margin(step):
        moved = eqx.combine(jax.tree.map(lambda w, d: w + step * d, weights, direction), rest)
        return jd.nn.certified_margins(moved, graph, 0, edge_flips=2, feature_radius=0.1)[1]

    slope = (margin(1e-6)[0] - margin(-1e-6)[0]) / 2e-6
    assert slope != 0
    assert_allclose(margin(0.0)[1], slope, rtol=1e-5)


def test_sum_pooling_and_its_bound():
    rng = np.random.default_rng(0)
    model = reweighted(GIN, rng)
    graphs = [plain_graph(rng) for _ in range(4)]
    outputs = np.array([model(graph) for graph in graphs])
    sums = [model.readout(model.node_states(graph).sum(axis=0)) for graph in graphs]
    assert_allclose(outputs, sums, rtol=1e-5)
    assert_allclose(jd.nn.embed(model, graphs), outputs, rtol=1e-5)

    # Moving every feature alike attains the bound of a model that sums them.
    total = jd.nn.MPNN(1, [], pooling="sum")
    moved = PATH.replace(features=PATH.features / 2)
    distance = 0.5
    assert jd.nn.lipschitz_bound(total, 1.0, size=8) * distance == pytest.approx(4)
    assert total(PATH) - total(moved) == pytest.approx(4)
    # With a second output of 0, the lead of 8 is gone once every feature has moved by 1.
    readout = eqx.tree_at(
        lambda layer: (layer.weight, layer.bias), linear(1, 2), (np.eye(2, 1), np.zeros(2))
    )
    classifier = jd.nn.MPNN(1, [], readout=readout, pooling="sum")
    assert jd.nn.certified_radius(classifier, PATH, 1.0) == pytest.approx(1)
    with pytest.raises(ValueError, match="give size="):
        jd.nn.lipschitz_bound(total, 1.0)


def test_the_plot_counts_right_answers_that_are_proved_or_unbroken():
    pytest.importorskip("matplotlib")
    # Proved to 2 and broken by 3; the same but wrong; a node alone, which no flip can touch.
    graphs, labels = [PATH, PATH, jd.Graph.from_dense([[0]])], [1, 0, 0]
    proof, attacks = jd.nn.certify(DEGREE, graphs), jd.nn.attack_edges(DEGREE, graphs, edge_flips=4)
    loose = jd.nn.certify(DEGREE, graphs, feature_radius=0.2)
    for certificate, expected in ((proof, [2, 2, 2, 1, 1]), (loose, [2, 2, 1, 1, 1])):
        attacked, certified = jd.plot.robustness(certificate, attacks, labels).axes[0].lines
        assert_allclose(attacked.get_ydata() * 3 / 100, [2, 2, 2, 1, 1])
        assert_allclose(certified.get_ydata() * 3 / 100, expected)
    for arguments, message in [
        ((proof, attacks[:2], labels), "2 attacks"),
        ((proof, attacks, [1, -1, 1]), "class numbers"),
        ((jd.nn.certify(DEGREE, PATH), attacks, labels), "list or batch"),
    ]:
        with pytest.raises(ValueError, match=message):
            jd.plot.robustness(*arguments)


ARC = jd.Graph.from_dense([[0, 1], [0, 0]])
VERBS = [jd.nn.certify, jd.nn.attack_edges]


@pytest.mark.parametrize("verb", VERBS)
@pytest.mark.parametrize(
    ("model", "graph", "flips", "message"),
    [
        (DEGREE, PATH, -1, "edge_flips"),
        (DEGREE, PATH, 1.5, "edge_flips"),
        (DEGREE, ARC, 1, "directed=True"),
        (DEGREE, [PATH, ARC], 1, "graph 1 of the batch is directed"),
        (DEGREE, [], 1, "at least one graph"),
        (GIN, PATH, 1, "takes 2 feature columns"),
        (jd.nn.MPNN(1, []), PATH, 1, "one output for each class"),
        (jnp.sum, PATH, 1, "MPNN"),
        (DEGREE, jd.Graph.from_edges([(0, 999_999)]), 1, "1,000,000 nodes"),
    ],
)
def test_bad_input_is_named(verb, model, graph, flips, message):
    with pytest.raises((ValueError, MemoryError), match=message):
        verb(model, graph, edge_flips=flips)


def test_what_the_proof_does_not_cover_is_named():
    graph = plain_graph(np.random.default_rng(0))
    with pytest.raises(ValueError, match=r"layers\[0\].*MessageLayer"):
        jd.nn.certify(build("messages"), graph)
    with pytest.raises(ValueError, match=r"layers\[0\] \(sin\)"):
        jd.nn.certify(jd.nn.MPNN(COLUMNS, [jnp.sin]), graph)
    for radius in (-1.0, np.nan):
        with pytest.raises(ValueError, match="feature_radius"):
            jd.nn.certify(DEGREE, PATH, feature_radius=radius)
    with pytest.raises(ValueError, match="exhaustive must be"):
        jd.nn.certify(DEGREE, PATH, exhaustive="no")
    for label in (2, -1, 0.5, [0]):
        with pytest.raises(ValueError, match="label must be"):
            jd.nn.certified_margins(DEGREE, PATH, label)
    with pytest.raises(ValueError, match="outside jit"):
        jax.jit(lambda graph: jd.nn.attack_edges(DEGREE, graph, edge_flips=1))(PATH)
