import dataclasses

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

import jaxdidm as jd
from jaxdidm.nn._slopes import ACTIVATIONS
from tests.nn.helpers import (
    COLUMNS,
    KEY,
    WIDTH,
    build,
    linear,
    measure_matrix,
    mlp,
    random_graph,
    reweighted,
    seeds,
)

bound = jd.nn.lipschitz_bound
compiled_bound = eqx.filter_jit(bound)


def with_weights(weight, bias=None):
    weight = jnp.array(weight, float)
    layer = eqx.nn.Linear(weight.shape[1], len(weight), use_bias=bias is not None, key=KEY)
    layer = eqx.tree_at(lambda x: x.weight, layer, weight)
    return layer if bias is None else eqx.tree_at(lambda x: x.bias, layer, jnp.array(bias, float))


def with_edge_features(graph, rng):
    adjacency = graph.to_dense()
    on_edges = 0.1 * rng.normal(size=adjacency.shape)
    return jd.Graph.from_dense(
        adjacency, graph.features, node_weights=graph.node_weights, edge_features=on_edges
    )


def loop(weight, feature):
    return jd.Graph.from_dense([[weight]], [feature])


@pytest.mark.parametrize(
    ("kind", "normalize"), [("gin", "nodes"), ("conv", 3.0), ("general", "degree")]
)
@settings(max_examples=25)
@given(seed=seeds)
def test_no_violation_on_weighted_graphs(kind, normalize, seed):
    rng = np.random.default_rng(seed)
    model, g = reweighted(build(kind, normalize), rng), with_edge_features(random_graph(rng), rng)
    # Near pairs are the steep ones.
    others = [
        with_edge_features(random_graph(rng), rng),
        g.replace(features=g.features + 0.1 * rng.normal(size=COLUMNS)),
        g.replace(adjacency=0.8 * g.to_dense()),
    ]
    limits = jd.nn.limits([g, *others], normalize=normalize)
    depth = int(rng.integers(2, 4))
    weights = rng.uniform(0.05, 2, depth + 1) if rng.random() < 0.5 else None
    truncate, on_edges = rng.random(2) < 0.5
    metric = jd.DIDM(depth, normalize, truncate, level_weights=weights, edge_features=on_edges)
    options = {"max_mass": limits.max_mass, "metric": metric}
    constant = float(bound(model, limits.radius, **options))
    node_constant = float(bound(model, limits.radius, level="node", **options))
    for h in others:
        solution = jd.solve(g, h, metric=metric, solver=jd.Exact())
        assert np.linalg.norm(model(g) - model(h)) <= constant * float(solution.value) + 1e-5
        gaps = cdist(model.node_states(g), model.node_states(h))
        real = np.outer(g.node_weights, h.node_weights) > 0
        assert (gaps <= node_constant * np.asarray(solution.node_distances) + 1e-5)[real].all()


@pytest.mark.parametrize(
    ("g", "h", "options", "expected"),
    [
        # The output is 2 * x + 3 * mass * (x + 4), plus a constant.
        (loop(1, 1), loop(0.5, 1), {}, 15),
        (loop(1, 1), loop(0.5, 1), {"truncate": True}, 15),
        (loop(1, 1), loop(0.5, 1), {"level_weights": [0.5]}, 30),
        (loop(0, 1), loop(0, -1), {"level_weights": [0.01, 100]}, 200),
    ],
)
def test_the_bound_is_attained(g, h, options, expected):
    model = jd.nn.MPNN(1, [with_weights([[2, 3]])], initial=with_weights([[1]], [4]))
    metric = jd.DIDM(1, **options)
    slope = abs(model(g) - model(h))[0] / jd.distance(g, h, metric=metric, solver=jd.Exact())
    assert_allclose([slope, bound(model, 1.0, metric=metric)], expected, rtol=1e-5)


def test_heavy_neighbourhoods_raise_the_bound_as_they_do_the_slope():
    model = jd.nn.MPNN(1, [with_weights([[0, 1]])] * 2)  # the output is mass^2 * x
    g, h = loop(10, 1), loop(9.9, 1)
    slope = abs(model(g) - model(h))[0] / jd.distance(g, h, solver=jd.Exact())
    assert bound(model, 1.0) < slope <= bound(model, 1.0, max_mass=10) == 10


def test_the_receivers_slope_is_counted():
    # The output is mass * x, since every node transmits 1.
    layer = jd.nn.MessageLayer(
        with_weights([[0, 1]]), [eqx.nn.Identity()], [with_weights([[0]], [1])]
    )
    model, metric = jd.nn.MPNN(1, [layer]), jd.DIDM(1, level_weights=[1e-3, 1e-3])
    g, h = loop(5, 0.1), loop(5, -0.1)
    slope = abs(model(g) - model(h))[0] / jd.distance(g, h, metric=metric, solver=jd.Exact())
    assert 800 < slope <= bound(model, 0.1, max_mass=5, metric=metric) <= 5001


def test_gin_constants_match_the_recursions_in_numpy(precision):
    model = reweighted(build("gin"), np.random.default_rng(0))
    tight, paper, largest = 1.0, 1.0, 2.0
    for skip, layer in enumerate(model.layers):
        matrices = layer.first.weight, layer.scale[:, None] * layer.second.weight
        slope = np.prod([np.linalg.norm(matrix, 2) for matrix in matrices])
        own = 1.25 * slope + skip
        tight = max(own * tight, slope * max(tight, largest))
        paper = 2 * np.hypot(own, slope) * (largest + paper)
        hidden = layer.second.weight @ np.maximum(layer.first.bias, 0) + layer.second.bias
        at_zero = np.linalg.norm(layer.scale * np.maximum(hidden, 0) + layer.shift)
        largest = at_zero + (own + 3 * slope) * largest
    rtol = 1e-5 if precision == "float32" else 1e-12
    assert_allclose(bound(model, 2.0, max_mass=3), tight, rtol)
    assert_allclose(bound(model, 2.0, max_mass=3, method="paper", level="node"), paper, rtol)
    assert_allclose(bound(model, 2.0, max_mass=3, method="paper"), paper + largest, rtol)


def test_ten_times_tighter_than_the_paper_on_random_gins():
    def ratio(key):
        model = jd.nn.GIN(7, 16, depth=2, key=key)
        return bound(model, 1.0, method="paper") / bound(model, 1.0)

    assert jax.jit(jax.vmap(ratio))(jax.random.split(KEY, 100)).min() >= 10


def test_activation_slopes_are_upper_bounds(float64):
    points = np.linspace(-10, 10, 20_001)
    for activation, slope, *_ in ACTIVATIONS:
        steepest = np.abs(np.diff(jax.jit(activation)(points)) / np.diff(points)).max()
        assert 0.99 * slope < steepest <= slope + 1e-9


def test_the_gradient_matches_differences_and_is_finite_at_zero(float64):
    rng = np.random.default_rng(1)
    model, direction = (reweighted(build("gin"), rng) for _ in range(2))
    value_and_gradient = jax.jit(jax.value_and_grad(lambda m: bound(m, 1.0)))

    def at(step):
        return value_and_gradient(jax.tree.map(lambda x, d: x + step * d, model, direction))

    slope = sum(jax.tree.leaves(jax.tree.map(np.vdot, at(0.0)[1], direction)))
    assert_allclose(slope, (at(1e-6)[0] - at(-1e-6)[0]) / 2e-6, rtol=1e-6)
    _, at_zero = value_and_gradient(jax.tree.map(np.zeros_like, model))
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(at_zero))


def test_no_violation_on_mutag_before_and_after_training(usual_promotion, data_folder):
    data = jd.io.read(data_folder / "MUTAG", features="labels")
    classes = np.unique(data.labels, return_inverse=True)[1]
    distances = jd.pairwise(data.graphs, solver=jd.Exact()).value
    limits, optimizer = jd.nn.limits(data.graphs), optax.adam(0.01)
    untrained = jd.nn.GIN(7, 16, depth=2, out_size=2, key=KEY)

    def loss(model):
        scores = jd.nn.embed(model, data.graphs)
        return optax.softmax_cross_entropy_with_integer_labels(scores, classes).mean()

    def step(carry, _):
        value, gradient = jax.value_and_grad(loss)(carry[0])
        updates, state = optimizer.update(gradient, carry[1])
        return (optax.apply_updates(carry[0], updates), state), value

    (trained, _), losses = jax.lax.scan(step, (untrained, optimizer.init(untrained)), length=200)
    assert losses[-1] < 0.8 * losses[0]
    for model in (untrained, trained):
        scores = np.asarray(jd.nn.embed(model, data.graphs))
        constant = float(compiled_bound(model, limits.radius, max_mass=limits.max_mass))
        assert (cdist(scores, scores) <= constant * distances + 1e-5 * np.abs(scores).max()).all()

    def radius_of(graph):
        return jd.nn.certified_radius(trained, graph, limits.radius, max_mass=limits.max_mass)

    radii, predicted = jax.jit(jax.vmap(radius_of))(jd.stack(data.graphs)), scores.argmax(axis=1)
    nearest_other = np.where(predicted[:, None] != predicted, distances, np.inf).min(axis=1)
    assert np.isfinite(nearest_other).all()
    assert (radii > 0).all() and (radii <= nearest_other).all()


def test_the_certified_radius_is_attained():
    # The scores are 3x, 1 - x and x - 5: from x = 1, the class changes at x = 1/4.
    readout = with_weights([[3], [-1], [1]], [0, 1, -5])
    model = jd.nn.MPNN(1, [], readout=readout)
    assert_allclose(jd.nn.certified_radius(model, loop(0, 1), 1.0), 0.75, rtol=1e-6)
    # Without a readout, two scores can close in on each other at the rate sqrt(2).
    radius = jd.nn.certified_radius(jd.nn.MPNN(2, []), loop(0, [1, 0]), 1.0)
    assert_allclose(radius, np.hypot(0.5, 0.5), rtol=1e-6)


def test_a_graph_outside_the_limits_gets_no_radius():
    model = jd.nn.MPNN(2, [])
    with pytest.raises(ValueError, match="features of norm 5, over radius=1"):
        jd.nn.certified_radius(model, loop(0, [3, 4]), 1.0)
    with pytest.raises(ValueError, match="mass 2, over max_mass=1"):
        jd.nn.certified_radius(model, loop(2, [1, 0]), 1.0)
    batch = jd.stack([loop(1, [1, 0]), loop(0, [3, 4]), loop(2, [1, 0])])
    radii = jax.jit(jax.vmap(lambda graph: jd.nn.certified_radius(model, graph, 1.0)))(batch)
    assert np.isnan(radii).tolist() == [False, True, True]


@pytest.mark.parametrize("normalize", ["nodes", "degree", 3.0])
@given(seed=seeds)
def test_limits_match_the_definition(normalize, seed):
    graph = random_graph(np.random.default_rng(seed))
    found, real = jd.nn.limits([graph], normalize=normalize), graph.node_weights > 0
    assert_allclose(found.radius, np.linalg.norm(graph.features[real], axis=1).max())
    assert_allclose(found.max_mass, measure_matrix(graph, normalize)[real].sum(axis=1).max())


@dataclasses.dataclass(frozen=True)
class OtherMetric(jd.DIDM):
    pass


class OtherModel(jd.nn.MPNN):
    pass


class OtherLinear(eqx.nn.Linear):
    pass


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": OtherMetric()}, "against OtherMetric"),
        ({"metric": jd.TreeMover()}, "against TreeMover"),
        ({"metric": jd.WL()}, "against WL"),
        ({"metric": jd.Boker()}, "against Boker"),
        ({"metric": jd.Prokhorov()}, "against Prokhorov"),
        ({"metric": jd.DIDM(depth=1)}, "its depth, 1, is less than the model's, 2"),
        ({"metric": jd.DIDM(normalize="degree")}, "normalize='degree', and the model 'nodes'"),
        ({"metric": jd.DIDM(cost=jnp.dot)}, "custom cost"),
        ({"metric": jd.DIDM(level_weights=[1, 0])}, "hides level 2"),
        ({"metric": jd.DIDM(level_weights=[1, 2]), "method": "paper"}, "no level_weights"),
        ({"max_mass": -1}, "max_mass must be"),
        ({"level": "edge"}, "level must be"),
        ({"method": "best"}, "method must be"),
    ],
)
def test_metrics_and_options_are_refused_by_name(options, message):
    with pytest.raises(ValueError, match=message):
        bound(build("gin"), 1.0, **options)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: jd.nn.MPNN(2, [jnp.square]), r"layers\[0\] \(square\)"),
        (lambda: jd.nn.MPNN(2, [mlp(4, WIDTH, jnp.exp)]), r"layers\[0\].activation \(exp\)"),
        (lambda: jd.nn.MPNN(2, [], readout=eqx.nn.LayerNorm(2)), r"readout \(LayerNorm\)"),
        (lambda: jd.nn.MPNN(2, [], initial=OtherLinear(2, 4, key=KEY)), "OtherLinear"),
        (lambda: OtherModel(2, [linear(4, 4)]), "OtherModel"),
        (lambda: build("general").to_standard(), "WithTransmissions"),
        (lambda: jax.tree.map(lambda x: np.stack([x, x]), build("gin")), "filter_vmap"),
    ],
)
def test_models_are_refused_by_name(make, message):
    with pytest.raises(ValueError, match=message):
        bound(make(), 1.0)


def test_a_classifier_needs_two_outputs():
    with pytest.raises(ValueError, match="one output for each class"):
        jd.nn.certified_radius(jd.nn.MPNN(1, []), loop(0, 1), 1.0)
