"""The exact solver on the host, on drawn graphs with loops, weights and isolated nodes."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxdidm as jd
from tests import strategies
from tests.metrics.helpers import KINDS, defined, exact, metrics, name, relabelled
from tests.reference import PlainGraph
from tests.strategies import dense

each_kind = pytest.mark.parametrize("kind", KINDS, ids=name)


def draw_graphs(data, kind, count=2):
    directed = kind is not jd.WL and data.draw(st.booleans())
    graphs = [data.draw(strategies.graphs(max_nodes=4, directed=directed)) for _ in range(count)]
    if kind is jd.Prokhorov:  # features far apart would make nearly every distance 1
        return [PlainGraph(g.adjacency, g.features / 20, g.node_weights) for g in graphs]
    return graphs


@each_kind
@given(data=st.data())
def test_it_is_the_definition_in_both_directions(kind, data):
    (g, h), metric = draw_graphs(data, kind), data.draw(metrics(kind))
    expected = pytest.approx(defined(g, h, metric), rel=1e-10, abs=1e-10)
    assert exact(dense(g), dense(h), metric) == expected
    assert exact(dense(h), dense(g), metric) == expected


@pytest.mark.parametrize("kind", [jd.DIDM, *KINDS], ids=name)
@given(data=st.data())
def test_a_relabelled_copy_is_at_zero(kind, data):
    (g,), metric = draw_graphs(data, kind, 1), data.draw(metrics(kind))
    copy = relabelled(g, data.draw(st.permutations(range(g.size))))
    assert 0 <= exact(dense(g), dense(copy), metric) < 1e-10


@each_kind
@given(data=st.data())
def test_the_bound_for_searches_never_exceeds_the_distance(kind, data):
    (g, h), metric = map(dense, draw_graphs(data, kind)), data.draw(metrics(kind, min_depth=1))
    distance = exact(g, h, metric)
    for depth in range(metric.depth):
        bound = metric.shallower(depth)
        assert bound.depth == depth
        assert exact(g, h, bound) <= distance + 1e-10 * max(distance, 1)


def test_the_tree_movers_bound_takes_the_last_weights():
    edge, node = jd.Graph.from_edges([(0, 1)]), jd.Graph.from_edges([], num_nodes=1)
    metric = jd.TreeMover(2, (3.0, 0.1))
    assert exact(edge, node, metric) == pytest.approx(1 + 2 * 0.1 * (1 + 3))
    assert exact(edge, node, metric.shallower(1)) == pytest.approx(1 + 2 * 0.1)
    assert exact(edge, node, jd.TreeMover(1, 3.0)) == pytest.approx(1 + 2 * 3)


def worst_shortcut(graphs, metric):
    """The most by which a distance exceeds the way through a third graph."""
    d = jd.pairwise(graphs, graphs, metric=metric, solver=jd.Exact(threads=1)).value
    np.testing.assert_allclose(d, d.T, rtol=1e-12, atol=1e-12)
    return (d[:, None, :] - d[:, :, None] - d[None, :, :]).max()


@given(data=st.data(), options=strategies.didm_options())
def test_truncated_didm_obeys_the_triangle_inequality(data, options):
    graphs = [dense(g) for g in draw_graphs(data, jd.DIDM, 3)]
    graphs.append(graphs[0].replace(adjacency=0 * graphs[0].to_dense()))
    assert worst_shortcut(graphs, jd.DIDM(**options | {"truncate": True})) < 1e-9


def test_didm_as_published_does_not():
    graphs = [
        jd.Graph.from_edges([(0, 1)], [0, 0]),
        jd.Graph.from_edges([], [0, 0]),
        jd.Graph.from_edges([(0, 1)], [10, 10]),
    ]
    assert worst_shortcut(graphs, jd.DIDM(1)) == pytest.approx(15 - 0.5 - 10.5)
    assert worst_shortcut(graphs, jd.DIDM(1, truncate=True)) < 1e-12


@each_kind
@given(data=st.data())
def test_the_related_distances_obey_the_triangle_inequality(kind, data):
    graphs, metric = draw_graphs(data, kind, 3), data.draw(metrics(kind))
    if kind is jd.Boker:  # its costs stay under 2 only while weights are at most 1
        graphs = [PlainGraph(g.adjacency / 2, None, g.node_weights) for g in graphs]
    assert worst_shortcut([dense(g) for g in graphs], metric) < 1e-9
