"""Edge features add to the ground cost inside each neighbourhood problem."""

import dataclasses

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxdidm as jd
from tests import reference
from tests.core.helpers import (
    assert_brackets,
    assert_solves,
    build,
    cosine,
    differences,
    exact,
    generic,
    gradients,
    moved,
    padded,
)
from tests.reference import PlainGraph
from tests.strategies import dense, didm_options, graphs, sparse

OPTIONS = {"normalize": 3.0, "truncate": True, "edge_features": True}
METRIC = jd.DIDM(2, **OPTIONS)


def bond(kind, features=(0, 0)):
    return jd.Graph.from_edges([(0, 1)], features, edge_features=[kind])


def pair(seed):
    """Features small enough that costs fall on both sides of the cap, above which slopes are 0."""
    both = generic(seed, 5, edge_columns=2), generic(seed, 4, edge_columns=2)
    return [dataclasses.replace(graph, features=graph.features / 3) for graph in both]


@pytest.mark.parametrize(("truncate", "expected"), [(False, 1 + 6 / 2), (True, 1 + 2 / 2)])
def test_they_are_added_before_truncation(truncate, expected):
    metric = jd.DIDM(1, truncate=truncate, edge_features=True)
    assert (
        jd.distance(bond([0, 0]), bond([3, 4], (1, 1)), metric=metric, solver=jd.Exact())
        == expected
    )


def test_they_count_only_when_asked_for_and_only_past_depth_0():
    for metric in (jd.DIDM(2), jd.DIDM(0, edge_features=True)):
        assert jd.distance(bond(0), bond(1), metric=metric, solver=jd.Exact()) == 0
        assert jd.pairwise([bond(0), bond(1)], metric=metric, solver=jd.Exact()).value[0, 1] == 0


@given(graphs(directed=True, edge_columns=2), graphs(directed=True, edge_columns=2), didm_options())
def test_exact_against_the_reference(g, h, options):
    options |= {"edge_features": True}
    expected = reference.didm(g, h, **options)
    assert exact(g, h, jd.DIDM(**options)) == pytest.approx(expected, rel=1e-9, abs=1e-9)


@settings(max_examples=15)
@given(g=graphs(edge_columns=2), h=graphs(edge_columns=2))
def test_jitted_against_the_reference(solver, layout, float64, g, h):
    found = gradients(g, h, solver, layout, METRIC)
    assert_solves(found.solution, reference.didm(g, h, **OPTIONS))
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves((found.g, found.h)))
    assert not found.g.edge_features[g.size :].any()


def test_concrete_solutions_in_float32(solver, layout):
    g, h = pair(0)
    solution = jd.solve(build(g, layout), sparse(h), metric=METRIC, solver=solver)
    assert_solves(solution, reference.didm(g, h, **OPTIONS))
    expected = reference.didm_node_distances(g, h, **OPTIONS)
    np.testing.assert_allclose(solution.node_distances, expected, rtol=2e-2)


@settings(max_examples=25)
@given(st.lists(graphs(max_nodes=4, edge_columns=1), min_size=3, max_size=3), didm_options(2))
def test_pairwise_against_the_reference(solver, plain, options):
    options |= {"edge_features": True}
    given_graphs = [sparse(plain[0]), dense(plain[1]), sparse(plain[2])]
    expected = np.array([[reference.didm(g, h, **options) for h in plain] for g in plain])
    for others in (None, given_graphs):
        result = jd.pairwise(given_graphs, others, metric=jd.DIDM(**options), solver=solver)
        assert result.converged.all()
        assert_brackets(result, expected)


def test_colours_tell_apart_graphs_that_differ_only_on_edges(solver):
    """Hexagons with three double bonds: alternating, shifted by one, and in a row."""
    edges = [(x, (x + 1) % 6) for x in range(6)]
    orders = [[1, 2, 1, 2, 1, 2], [2, 1, 2, 1, 2, 1], [1, 1, 1, 2, 2, 2]]
    rings = [jd.Graph.from_edges(edges, edge_features=order) for order in orders]
    plain = [PlainGraph(ring.to_dense(), edge_features=ring.edge_features) for ring in rings]
    apart = reference.didm(plain[0], plain[2], **OPTIONS)
    assert apart > 0.1
    expected = apart * np.array([[0, 0, 1], [0, 0, 1], [1, 1, 0]])
    assert_brackets(jd.pairwise(rings, metric=METRIC, solver=solver), expected)


def test_exact_gradients_against_central_differences(layout, float64):
    g, h = pair(1)
    slopes = gradients(g, h, jd.Exact(), layout, METRIC).g
    found = {
        "edge_features": slopes.edge_features[:5, :5],
        "adjacency": slopes.to_dense()[:5, :5] * (g.adjacency > 0),
        "features": slopes.features[:5],
        "node_weights": slopes.node_weights[:5],
    }
    for name, part in found.items():
        expected = differences(lambda g: exact(g, h, METRIC), g, name)
        assert expected.any()
        np.testing.assert_allclose(part, expected, rtol=0, atol=1e-6, err_msg=name)


def test_the_slope_at_an_absent_edge_reads_that_edges_features(float64):
    g, h = pair(2)
    slopes = gradients(g, h, jd.Exact(), "dense", METRIC).g.to_dense()
    for x, y in np.argwhere(g.adjacency == 0):
        step = np.zeros((5, 5))
        step[x, y] = 1e-7
        expected = (exact(moved(g, "adjacency", step), h, METRIC) - exact(g, h, METRIC)) / 1e-7
        assert slopes[x, y] == pytest.approx(expected, abs=1e-6)


def test_sinkhorn_points_the_way_of_the_exact_gradient(layout, float64):
    for seed in range(4):
        found, expected = (
            gradients(*pair(seed), s, layout, METRIC) for s in (jd.Sinkhorn(), jd.Exact())
        )
        assert cosine(found.g.edge_features, expected.g.edge_features) >= 0.99
        assert cosine(*(np.concatenate(x.parts(), axis=None) for x in (found, expected))) >= 0.99


def test_entropic_value_and_gradient_through_from_edges(float64):
    g, h = pair(3)
    ends = np.nonzero(np.triu(g.adjacency))

    def value(on_edges):
        first = jd.Graph.from_edges(
            np.transpose(ends),
            g.features,
            edge_weights=g.adjacency[ends],
            node_weights=g.node_weights,
            edge_features=on_edges,
        )
        return jd.distance(first, dense(h), metric=METRIC, solver=jd.Sinkhorn(epsilon=0.3))

    direction = pair(4)[0].edge_features
    with_slope = jax.jit(lambda x, dx: jax.jvp(value, [x], [dx]))
    found = with_slope(g.edge_features[ends], direction[ends])
    here, ahead, behind = (
        reference.didm(moved(g, "edge_features", step * direction), h, epsilon=0.3, **OPTIONS)
        for step in (0, 1e-5, -1e-5)
    )
    np.testing.assert_allclose(found, [here, (ahead - behind) / 2e-5], rtol=0, atol=1e-6)


def test_junk_on_padding_is_ignored_and_nan_on_an_edge_is_not(float64):
    g, h = pair(5)
    clean = padded(g, "dense")

    def with_nan(place):
        on_edges = clean.edge_features.copy()
        on_edges[place] = np.nan
        dirty = jax.tree.map(lambda leaf: on_edges if leaf.ndim == 3 else leaf, clean)
        return gradients(dirty, h, jd.Exact(), "dense", METRIC)

    found = with_nan(np.s_[:, 5:])
    assert_solves(found.solution, reference.didm(g, h, **OPTIONS))
    assert np.isfinite(found.g.edge_features).all()
    assert np.isnan(with_nan(np.s_[0, 1]).solution.value)


def test_a_graph_without_edges_needs_none(solver):
    lonely = jd.Graph.from_edges([], [0, 0])
    metric = jd.DIDM(1, edge_features=True)
    assert_brackets(jd.pairwise([lonely], [bond([1, 2])], metric=metric, solver=solver), 0.5)
    assert jd.distance(lonely, bond([1, 2]), metric=metric, solver=jd.Exact()) == 0.5
    assert jd.stack([lonely, bond([1, 2])]).edge_features.shape == (2, 2, 2, 2)


def test_they_survive_stack_and_replace():
    g, h = pair(6)
    expected = g.edge_features * (g.adjacency > 0)[..., None]
    for graph in (sparse(g).replace(features=np.ones(5)), sparse(g).replace(adjacency=g.adjacency)):
        np.testing.assert_array_equal(graph.edge_features, expected)
    for other in (sparse(h), dense(h)):
        np.testing.assert_array_equal(jd.stack([other, sparse(g)]).edge_features[1], expected)
    assert sparse(dataclasses.replace(g, edge_features=None)).edge_features is None


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bond(np.nan), r"features of edge \(0, 1\) are not finite"),
        (lambda: bond("single"), "edge_features must be a rectangular array of real numbers"),
        (lambda: jd.Graph.from_edges([(0, 1)], edge_features=[1, 2]), r"shape \[1, columns\]"),
        (lambda: jd.Graph.from_dense(np.eye(2), edge_features=[1, 2]), r"shape \[2, 2, columns\]"),
        (
            lambda: jd.Graph.from_edges([(0, 1), (1, 0)], edge_features=[[1, 2], [1, 3]]),
            "listed with two features",
        ),
        (lambda: jd.distance(bond(1), bond([1, 2]), metric=METRIC), "edge feature widths differ"),
        (
            lambda: jd.pairwise([bond(1)], [bond([1, 2])], metric=METRIC),
            "edge feature widths differ",
        ),
        (lambda: jd.stack([bond(1), bond([1, 2])]), "edge feature widths differ"),
        (
            lambda: jd.distance(bond(1), jd.Graph.from_edges([(0, 1)]), metric=METRIC),
            "the second graph has no edge features",
        ),
        (
            lambda: jd.pairwise([bond(1), jd.Graph.from_edges([(0, 1)])], metric=METRIC),
            r"graphs\[1\] has no edge features",
        ),
    ],
)
def test_mistakes_name_their_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()
