import tracemalloc

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxdidm as jd
from tests import strategies
from tests.collections.helpers import METRICS, molecule


def whole(g, h, metric):
    return np.asarray(jd.solve(g, h, metric=metric, solver=jd.Exact()).node_distances)


@pytest.mark.parametrize("metric", METRICS, ids=repr)
@pytest.mark.parametrize("budget", ["1GiB", "12kB"])
def test_rows_and_columns_are_those_of_the_whole_matrix(metric, budget, float64):
    rng = np.random.default_rng(0)
    g, h, rows, mask = (
        molecule(rng, 24, True),
        molecule(rng, 17, True),
        [5, -1, 5, 0],
        rng.random(17),
    )
    options = {"metric": metric, "memory_budget": budget}
    found = jd.node_distances(g, h, rows=rows, columns=mask < 0.7, **options)
    np.testing.assert_allclose(found, whole(g, h, metric)[rows][:, mask < 0.7], atol=1e-12)
    found = jd.node_distances(g, rows=slice(2, 4), **options)
    np.testing.assert_allclose(found, whole(g, g, metric)[2:4], atol=1e-12)


@given(
    st.lists(strategies.graphs(directed=True), min_size=2, max_size=2), strategies.didm_options()
)
def test_on_arbitrary_graphs(float64, plain, options):
    g, h = map(strategies.dense, plain)
    found = jd.node_distances(g, h, metric=jd.DIDM(**options), memory_budget="5kB")
    np.testing.assert_allclose(found, whole(g, h, jd.DIDM(**options)), rtol=1e-12, atol=1e-12)


def test_a_network_with_hubs_keeps_to_the_budget():
    features = np.random.default_rng(0).normal(size=(1500, 4))
    graph = jd.Graph.from_edges(list(nx.barabasi_albert_graph(1500, 2, seed=0).edges), features)
    options = {"rows": [0, 700], "metric": jd.DIDM(normalize=1)}
    expected = jd.node_distances(graph, **options)
    tracemalloc.start()
    try:
        found = jd.node_distances(graph, memory_budget="8MB", **options)
        assert tracemalloc.get_traced_memory()[1] < 8e6  # one whole matrix has 18 MB
    finally:
        tracemalloc.stop()
    np.testing.assert_allclose(found, expected, rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rows": [3]}, "rows holds 3, but the graph has 3 nodes"),
        ({"columns": ["a"]}, "columns must be positions"),
        ({"rows": [True, False]}, "a mask of 3"),
        ({"memory_budget": 10}, "memory budget"),
    ],
)
def test_mistakes(options, message):
    with pytest.raises(ValueError, match=message):
        jd.node_distances(nx.path_graph(3), **options)
    assert jd.node_distances(nx.path_graph(3), rows=[]).shape == (0, 3)
