import tracemalloc

import jax.numpy as jnp
import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxdidm as jd
from jaxdidm._collections.ladder import Climb
from tests import strategies
from tests.collections.helpers import METRICS, molecule, molecules, points

pytestmark = pytest.mark.usefixtures("each_way")


def assert_as_the_matrix(queries, graphs, k, metric, **options):
    matrix = jd.pairwise(queries, graphs, metric=metric, solver=jd.Exact()).value.copy()
    if graphs is None:
        np.fill_diagonal(matrix, np.inf)
    order = np.argsort(matrix.round(10), axis=1, kind="stable")
    ranked = np.take_along_axis(matrix, order, axis=1)
    found = jd.nearest(queries, graphs, k=k, metric=metric, **options)
    np.testing.assert_array_equal(found.indices, order[:, :k], strict=True)
    np.testing.assert_allclose(found.distances, ranked[:, :k], atol=1e-12, strict=True)

    radius = ranked[0, k - 1]
    inside = ranked <= radius + 1e-11
    matches = jd.within(queries, graphs, radius=radius, metric=metric, **options)
    np.testing.assert_array_equal(matches.queries, np.nonzero(inside)[0], strict=True)
    np.testing.assert_array_equal(matches.indices, order[inside], strict=True)
    np.testing.assert_allclose(matches.distances, ranked[inside], atol=1e-12)


@pytest.mark.parametrize("metric", METRICS, ids=repr)
def test_searches_give_what_the_full_matrix_would(metric):
    graphs = molecules(60, bonds=True)
    assert_as_the_matrix(molecules(5, seed=1, bonds=True) + graphs[:2], graphs, 4, metric)
    assert_as_the_matrix(graphs[:16], None, 2, metric, memory_budget="40kB")


@given(
    st.lists(strategies.graphs(max_nodes=4, directed=True), min_size=3, max_size=8),
    strategies.didm_options(),
    st.integers(1, 2),
)
def test_on_arbitrary_graphs(plain, options, k):
    assert_as_the_matrix(list(map(strategies.dense, plain)), None, k, jd.DIDM(**options))


def test_with_a_cost_that_is_not_symmetric(precision):
    metric = jd.DIDM(1, cost=lambda x, y: jnp.sum(jnp.maximum(x - y, 0) * jnp.arange(3.0)))
    assert_as_the_matrix(molecules(2, seed=1), molecules(12), 3, metric)


def test_the_triangle_inequality_is_not_assumed():
    low, high = (jd.Graph.from_edges([(0, 1)], features=[x, x]) for x in (0, 10))
    edgeless = jd.Graph.from_edges([], features=[0, 0])
    found = jd.nearest([edgeless, high], [low, high, edgeless], k=3, metric=jd.DIDM(1))
    assert found.distances.tolist() == [[0, 0.5, 10.5], [0, 10.5, 15]]


@pytest.mark.parametrize("scale", [1.0, 1e9])
def test_rounding_errors_are_ties_and_go_by_index(scale):
    graphs = points(*scale * np.array([1 + 1e-8, 1 + 3e-14, 1, 1 + 1e-14, 0.5]))
    assert jd.nearest(points(0), graphs, k=2).indices.tolist() == [[4, 1]]
    assert jd.nearest(points(0), graphs, k=5).indices.tolist() == [[4, 1, 2, 3, 0]]
    assert jd.within(points(0), graphs, radius=scale).indices.tolist() == [4, 1, 2, 3]


def test_a_radius_of_0_finds_renumbered_copies():
    graphs = [g for g in molecules(12) if g.num_nodes > 6]
    copies = [jd.Graph.from_dense(g.to_dense()[::-1, ::-1], g.features[::-1]) for g in graphs]
    found = jd.within(graphs + copies, radius=0)
    assert found.queries.tolist() == list(range(2 * len(graphs)))
    assert found.indices.tolist() == np.roll(found.queries, len(graphs)).tolist()


@pytest.mark.parametrize("each_way", ["chosen"], indirect=True)
def test_nci1_is_searched_with_few_full_solves(data_folder, monkeypatch):
    graphs, climbs, run = jd.io.read(data_folder / "NCI1").graphs, [], Climb.run
    assert_as_the_matrix(graphs[::1500], graphs, 10, jd.DIDM())
    monkeypatch.setattr(Climb, "run", lambda climb: climbs.append(climb) or run(climb))
    jd.nearest(graphs[::200], graphs, k=10)
    assert len(climbs) == len(graphs[::200])
    assert 0 < np.mean([climb.effort for climb in climbs]) < 0.02 * len(graphs)


@pytest.mark.parametrize("metric", [x for x in METRICS if x.rule().features], ids=repr)
def test_with_continuous_features(metric):
    rng = np.random.default_rng(0)
    graphs = [molecule(rng, size, bonds=True) for size in rng.integers(6, 12, 24).tolist()]
    graphs = [g.replace(features=rng.random((g.num_nodes, 2))) for g in graphs]
    assert_as_the_matrix(graphs[:3], graphs, 3, metric)


def test_memory_does_not_grow_with_queries_times_graphs():
    graphs, options = points(*range(5000)), {"solver": jd.Exact(threads=1), "memory_budget": "1MB"}
    jd.nearest(graphs[:1], graphs[:2], k=1)
    peaks = []
    for count in (2, 150):
        tracemalloc.start()
        try:
            found = jd.nearest(graphs[:count], graphs, k=1, metric=jd.DIDM(0), **options)
            peaks.append(tracemalloc.get_traced_memory()[1])
        finally:
            tracemalloc.stop()
    assert found.indices[:, 0].tolist() == list(range(150))
    assert peaks[1] - peaks[0] < 150 * 5000  # not one byte for each pair


def test_networkx_graphs_and_progress(capsys):
    paths = [nx.path_graph(size) for size in (2, 5, 9)]
    assert jd.nearest([nx.path_graph(8)], paths, k=2, progress=True).indices.tolist() == [[2, 1]]
    assert "query" in capsys.readouterr().err


def test_nothing_to_search():
    assert jd.nearest([], points(0), k=1).indices.shape == (0, 1)
    for sides in ([[], points(0)], [points(0), []], [points(0)], [points(0, 5)]):
        found = jd.within(*sides, radius=1)
        assert found.queries.shape == found.indices.shape == found.distances.shape == (0,)


@pytest.mark.parametrize(
    ("search", "message"),
    [
        (lambda g: jd.nearest(g, g, k=0), "k must be a whole number"),
        (lambda g: jd.nearest(g, g, k=1.5), "k must be a whole number"),
        (lambda g: jd.nearest(g, g, k=3), "k is 3, but each query has 2 graphs"),
        (lambda g: jd.nearest(g, k=2), "has 1 other graph to"),
        (lambda g: jd.nearest(g[0], g, k=1), "queries must be a list"),
        (lambda g: jd.nearest(g, molecules(1), k=1), r"queries\[0\] has 1 and graphs\[0\] has 3"),
        (lambda g: jd.nearest(g, k=1, solver=jd.Sinkhorn()), "use the exact solver"),
        (lambda g: jd.nearest(g, k=1, memory_budget=10), "raise the budget"),
        (lambda g: jd.within(g, radius=-1), "radius must be"),
        (lambda g: jd.within(g, radius=np.nan), "radius must be"),
    ],
)
def test_mistakes(search, message):
    with pytest.raises(ValueError, match=message):
        search(points(0, 1))
