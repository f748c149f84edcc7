"""Gradients against differences, and their conventions at ties, zero weights and padding."""

import dataclasses

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxdidm as jd
from tests import reference
from tests.core.helpers import (
    DEPTH_2,
    SMALL_CASES,
    complete,
    cosine,
    differences,
    edgeless,
    exact,
    generic,
    generic_pair,
    gradients,
    moved,
    padded,
    pair_of,
    path,
    weighted_levels,
)
from tests.reference import PlainGraph
from tests.strategies import graphs

METRICS = {
    "nodes": DEPTH_2,
    "degree": jd.DIDM(2, "degree"),
    "sum, truncated": jd.DIDM(3, 1.5, truncate=True, level_weights=[0.5, 2.0, 1.0, 0.3]),
}


@pytest.fixture(
    params=[jd.Exact(), jd.Sinkhorn(), jd.Sinkhorn(epsilon=0.2)], ids=["exact", "rtol", "epsilon"]
)
def any_solver(request):
    return request.param


def real_parts(slopes, graph):
    """Slopes in the features, the present edges and the node weights, without the padding."""
    size = graph.size
    return {
        "features": slopes.features[:size],
        "adjacency": slopes.to_dense()[:size, :size] * (graph.adjacency > 0),
        "node_weights": slopes.node_weights[:size],
    }


@pytest.mark.parametrize("metric", METRICS.values(), ids=METRICS)
def test_exact_against_central_differences(metric, layout, float64):
    g, h = generic(0, 6), generic(0, 5)
    found = gradients(g, h, jd.Exact(), layout, metric)
    for graph, slopes, function in [
        (g, found.g, lambda g: exact(g, h, metric)),
        (h, found.h, lambda h: exact(g, h, metric)),
    ]:
        for name, part in real_parts(slopes, graph).items():
            expected = differences(function, graph, name)
            np.testing.assert_allclose(part, expected, rtol=0, atol=1e-6, err_msg=name)


def test_exact_slopes_in_the_metrics_numbers(float64):
    g, h = generic(1, 6), generic(1, 5)
    metric = METRICS["sum, truncated"]
    numbers, structure = jax.tree.flatten(metric)
    expected = [
        (
            exact(g, h, structure.unflatten(numbers + step))
            - exact(g, h, structure.unflatten(numbers - step))
        )
        / 2e-6
        for step in 1e-6 * np.eye(len(numbers))
    ]
    found = gradients(g, h, jd.Exact(), "dense", metric).metric
    assert len(expected) == 5
    np.testing.assert_allclose(jax.tree.leaves(found), expected, rtol=0, atol=1e-6)


@pytest.mark.parametrize("metric", METRICS.values(), ids=METRICS)
def test_exact_slope_at_an_absent_edge_is_one_sided(metric, float64):
    g, h = generic(2, 6, density=0.3), generic(2, 5, density=0.3)
    if metric.normalize != "degree":  # which jumps at an isolated node
        g.adjacency[0] = g.adjacency[:, 0] = 0
    slopes, here = gradients(g, h, jd.Exact(), "dense", metric).g.to_dense(), exact(g, h, metric)
    for x, y in np.argwhere(g.adjacency == 0):
        step = np.zeros((6, 6))
        step[x, y] = 1e-7
        expected = (exact(moved(g, "adjacency", step), h, metric) - here) / 1e-7
        assert slopes[x, y] == pytest.approx(expected, abs=1e-6), (x, y)


def test_exact_in_float32(layout):
    g, h = generic_pair(3, layout)
    single = gradients(g, h, jd.Exact(), layout).parts()
    with jax.enable_x64(True):
        double = gradients(g, h, jd.Exact(), layout).parts()
    for found, expected in zip(single, double, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-5)


def looked_up(table):
    return jd.DIDM(cost=lambda x, y: table[x[0].astype(int), y[0].astype(int)])


@jax.jit
def slopes_in_the_costs(table, g, h):
    return jax.value_and_grad(
        lambda t: jd.distance(g, h, metric=looked_up(t), solver=jd.Sinkhorn())
    )(table)


@given(g=graphs(max_nodes=6), h=graphs(max_nodes=6), seed=st.integers(0, 999), ties=st.booleans())
def test_sinkhorns_gradient_is_a_supergradient_within_the_bracket(layout, g, h, seed, ties):
    """The distance is concave in the feature costs, so it lies under its tangent, ties or not."""
    rng = np.random.default_rng(seed)
    g, h = (dataclasses.replace(x, features=np.arange(x.size)) for x in (g, h))
    table = rng.integers(3, size=(6, 6)) / 2 if ties else rng.random((6, 6))
    value, slopes = jax.device_get(slopes_in_the_costs(table, padded(g, layout), padded(h, layout)))
    assert slopes.min() >= 0
    # At 0 a plan must be cheap, and where it is absent it must be missed by no cheaper one.
    for other in (0 * table, 2 * table, rng.random((6, 6)), 1.0 * (slopes < 0.01)):
        there = reference.didm(g, h, cost=lambda x, y, other=other: other[int(x[0]), int(y[0])])
        slack = 1e-2 * (value + there) + 1e-4
        assert there <= value + np.sum(slopes * (other - table)) + slack


def test_sinkhorns_slopes_in_the_masses_come_from_potentials_within_the_bracket(layout):
    """The last step is convex in its masses, so its tangent lies under the cost of any one move."""
    for seed in range(300):
        g, h = generic_pair(seed, layout)
        found = gradients(g, h, jd.Sinkhorn(), layout, jd.DIDM(level_weights=[0.0, 0.0]))
        rows, columns = (
            x.node_weights.sum() * np.asarray(slopes.node_weights)[: x.size]
            for x, slopes in ((g, found.g), (h, found.h))
        )
        costs = reference.feature_costs(g.features, h.features)
        tangent = 0.99 * float(found.solution.value) + rows[:, None] + columns
        assert (tangent <= costs).all(), seed


def test_sinkhorn_points_the_way_of_the_exact_gradient_as_a_rule(layout):
    """Near a tie the exact gradient jumps, so this is a claim about the median."""
    cosines, lengths = [], []
    for seed in range(100):
        g, h = generic_pair(seed, layout)
        parts = [gradients(g, h, solver, layout).parts() for solver in (jd.Sinkhorn(), jd.Exact())]
        found, expected = (np.concatenate(part, axis=None) for part in parts)
        cosines.append(list(map(cosine, *parts)))
        lengths.append(np.linalg.norm(found) / np.linalg.norm(expected))
    assert np.median(cosines, axis=0).min() >= 0.99
    np.testing.assert_allclose(lengths, 1, atol=0.05)


def assert_finite_and_zero_on_padding(found, g, h):
    for slopes, size in [(found.g, g.size), (found.h, h.size)]:
        edges = slopes.to_dense()
        assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(slopes))
        for part in (slopes.features, slopes.node_weights, edges, edges.T):
            assert not part[size:].any()
    assert np.isfinite(jax.tree.leaves((found.metric, found.solver))).all()


def test_finite_on_the_stored_cases(any_solver, layout):
    """They hold ties, isolated nodes, edgeless graphs and distances of 0."""
    for case in SMALL_CASES:
        g, h = pair_of(case)
        for pair in [(g, h), (g, g)]:
            assert_finite_and_zero_on_padding(gradients(*pair, any_solver, layout), *pair)


@settings(max_examples=15)
@given(g=graphs(), h=graphs())
def test_finite_on_any_graphs(any_solver, layout, g, h):
    assert_finite_and_zero_on_padding(gradients(g, h, any_solver, layout), g, h)


def test_finite_between_identical_graphs_with_one_hot_labels(any_solver, layout):
    g = path(5, np.eye(3)[[0, 1, 1, 2, 0]])
    assert_finite_and_zero_on_padding(gradients(g, g, any_solver, layout), g, g)


def test_finite_at_an_isolated_node_under_mean_aggregation(layout, float64):
    g, h = edgeless(3, [0, 1, 2]), path(4, [0, 1, 2, 3])
    assert_finite_and_zero_on_padding(gradients(g, h, jd.Exact(), layout, METRICS["degree"]), g, h)


def test_junk_in_the_padding_changes_no_gradient(any_solver):
    g, h = generic(4, 5), generic(4, 6)
    clean = padded(g, "dense")
    adjacency, features = clean.to_dense().copy(), clean.features.copy()
    adjacency[5:], adjacency[:, 5:], features[5:] = np.nan, -np.inf, np.nan
    dirty = jd.Graph.from_dense(adjacency, features, node_weights=clean.node_weights)
    found, expected = (gradients(x, h, any_solver, "dense").parts() for x in (dirty, clean))
    for part, clean_part in zip(found, expected, strict=True):
        np.testing.assert_array_equal(part, clean_part)


@pytest.mark.parametrize("weight", [0.0, 0.3])
def test_no_silent_zero_at_weight_zero(solver, weight):
    g = PlainGraph([[0, weight], [weight, 0]])
    found = gradients(g, complete(2), solver, "dense", weighted_levels(1))
    assert found.solution.value == pytest.approx((1 - weight) / 2, rel=1e-2)
    assert found.g.to_dense()[0, 1] + found.g.to_dense()[1, 0] == pytest.approx(-0.5, rel=1e-2)


def test_a_node_of_weight_zero_can_grow_back(solver, layout):
    h = path(3, [0, 1, 5])
    g = PlainGraph(h.adjacency, h.features, [1, 1, 0])
    found = gradients(g, h, solver, layout)
    one_sided = (exact(PlainGraph(h.adjacency, h.features, [1, 1, 1e-7]), h) - exact(g, h)) / 1e-7
    assert one_sided == pytest.approx(-3.92, abs=0.005)
    assert found.g.node_weights[2] == pytest.approx(one_sided, rel=1e-2)
    swapped = gradients(h, g, solver, layout).h.node_weights[2]
    assert swapped == pytest.approx(one_sided, rel=1e-2)
    assert not found.solution.node_distances[2].any()
    assert_finite_and_zero_on_padding(found, g, h)


def test_where_two_masses_tie_the_slope_is_the_mean_of_both_sides(solver, layout):
    """Each node has one neighbour at cost 1/2: lighter, the slope is 1/2 - 1; heavier, it is 1."""
    g, h = PlainGraph([[1]], [0]), PlainGraph([[1]], [0.5])
    found = gradients(g, h, solver, layout, weighted_levels(1))
    assert found.g.to_dense()[0, 0] == pytest.approx((-0.5 + 1) / 2, rel=1e-2)


def test_an_edge_between_two_isolated_nodes_costs_its_mass(any_solver):
    found = gradients(edgeless(2), edgeless(3), any_solver, "dense", weighted_levels(1))
    np.testing.assert_allclose(found.g.to_dense()[:2, :2], 1 / 4, rtol=1e-2)


def test_invariances_show_in_the_gradient(any_solver, layout):
    """Shifting all features, or scaling one graph's node weights, changes nothing."""
    g, h = generic_pair(5, layout)
    found = gradients(g, h, any_solver, layout)
    np.testing.assert_allclose(found.g.features.sum(0), -found.h.features.sum(0), atol=1e-5)
    assert found.g.node_weights[: g.size] @ g.node_weights == pytest.approx(0, abs=1e-4)


def test_a_step_against_the_gradient_lowers_the_distance(solver, layout):
    g, h = generic_pair(6, layout)
    parts = real_parts(gradients(g, h, solver, layout).g, g)
    for name, part in parts.items():
        stepped = dataclasses.replace(g, **{name: getattr(g, name) - 1e-3 * part})
        gain = reference.didm(g, h) - reference.didm(stepped, h)
        assert gain == pytest.approx(1e-3 * (part**2).sum(), rel=0.15), name


def test_an_edge_listed_twice_shares_its_slope(float64):
    h = jd.Graph.from_edges([(0, 1)])

    def value(weights):
        g = jd.Graph.from_edges([(0, 1), (1, 0)], edge_weights=weights)
        return jd.distance(g, h, metric=jd.DIDM(1), solver=jd.Exact())

    both = jax.jit(jax.value_and_grad(value))
    np.testing.assert_allclose(both(np.array([0.4, 0.4]))[1], [-0.25, -0.25])
    assert np.isnan(both(np.array([0.4, 0.5]))[0])
