import io

import networkx as nx
import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist

import jaxdidm as jd

pytest.importorskip("matplotlib")

LINE = np.array([[0.0], [10], [1], [11], [2.5]])
AWKWARD = [r"$\frac$", "_hidden", "a\nb", "x" * 500, "50% $ off $"]


def rendered(figure):
    figure.savefig(io.BytesIO(), format="png", dpi=20)
    return figure


def test_the_heat_map_keeps_clusters_together_and_names_with_their_rows():
    distances = cdist(LINE, LINE)
    axes = jd.plot.heatmap(distances, names="01234", labels=list("ababa")).axes[0]
    order = [int(tick.get_text()) for tick in axes.get_yticklabels()]
    assert abs(order.index(1) - order.index(3)) == abs(order.index(0) - order.index(2)) == 1
    np.testing.assert_array_equal(axes.images[0].get_array(), distances[np.ix_(order, order)])
    strip = axes.child_axes[0].images[0].get_array()[:, 0]
    assert [(x == strip[order.index(0)]).all() for x in strip] == [at % 2 == 0 for at in order]


def test_a_block_between_two_collections():
    block = cdist(LINE, LINE[:2])
    axes = rendered(jd.plot.heatmap(block, names=range(5))).axes[0]
    order = [int(tick.get_text()) for tick in axes.get_yticklabels()]
    np.testing.assert_array_equal(np.sort(axes.images[0].get_array()), np.sort(block[order]))
    with pytest.raises(ValueError, match="within one collection"):
        jd.plot.embedding(block)


@pytest.mark.parametrize("count", [3, 400])
def test_the_map_recovers_points_of_the_plane(count):
    points = np.random.default_rng(0).normal(size=(count, 2))
    figure = jd.plot.embedding(cdist(points, points), labels=points[:, 0])
    drawn = figure.axes[0].collections[0].get_offsets()
    np.testing.assert_allclose(pdist(drawn), pdist(points), atol=1e-9)
    assert bool(figure.legends) == (count == 3)  # many numbers get a scale


@pytest.mark.parametrize("name", ["heatmap", "embedding"])
def test_users_text_stays_text_and_small_cases_draw(name):
    draw = getattr(jd.plot, name)
    figure = rendered(
        draw(cdist(LINE, LINE), names=AWKWARD, labels=[*AWKWARD[:2], None, 1, np.nan])
    )
    legend = [text.get_text() for text in figure.legends[0].get_texts()]
    assert legend == ["1", r"$\frac$", "_hidden", "no label"]
    rendered(draw(np.zeros((1, 1)), names=["one"]))
    with pytest.raises(ValueError, match="5 graphs but there are 2 names"):
        draw(cdist(LINE, LINE), names=["a", "b"])
    with pytest.raises(ValueError, match=r"entry \(0, 1\) is nan"):
        draw([[0, np.nan], [np.nan, 0]])


def test_nodes_are_shaded_by_their_share_and_padding_is_left_out():
    g = jd.Graph.from_edges([(0, 2)], [0, 99, 1], node_weights=[1, 0, 1])
    h = jd.Graph.from_edges([(0, 1)], [4, -1])
    solution = jd.solve(g, h, metric=jd.DIDM(depth=0), solver=jd.Exact())
    axes = rendered(jd.plot.pair(g, h, solution)).axes[0]
    lines, _, left, _, right = axes.collections
    np.testing.assert_allclose([left.get_array(), right.get_array()], [[0.25, 0.75], [0.75, 0.25]])
    assert [text.get_text() for text in axes.texts] == ["0", "2", "0", "1"]
    expected = np.stack([left.get_offsets(), right.get_offsets()[::-1]], axis=1)
    assert sorted(x.tolist() for x in lines.get_segments()) == sorted(expected.tolist())
    with pytest.raises(ValueError, match="couples 3 x 2 nodes"):
        jd.plot.pair(h, g, solution)


def test_a_pair_at_distance_zero_with_isolated_nodes():
    g, h = nx.empty_graph(1), nx.empty_graph(3)
    axes = rendered(jd.plot.pair(g, h, jd.solve(g, h, solver=jd.Exact()))).axes[0]
    assert axes.get_title() == "distance 0"
    assert pdist(axes.collections[-1].get_offsets()).min() > 0.5


def test_the_blanks_have_the_rest_of_a_tree_movers_distance():
    g, h = nx.path_graph(3), nx.path_graph(5)
    solution = jd.solve(g, h, metric=jd.TreeMover(), solver=jd.Exact())
    axes = rendered(jd.plot.pair(g, h, solution)).axes[0]
    blanks, left, right = (x.get_array() for x in axes.collections if x.get_array() is not None)
    assert solution.value == 14
    np.testing.assert_allclose([left.sum(), right.sum(), blanks[0]], [1 / 14, 1 / 14, 13 / 14])
