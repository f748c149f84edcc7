import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxdidm as jd
from tests.nn.helpers import COLUMNS, KEY, NODES, as_sparse, build, random_graph, reweighted
from tests.nn.test_certificate import loop, with_weights


def attack_affine_model(key, level_weights):
    # The output is 2 * x + 3 * mass * (x + 4): steepest in the mass, at x = 1.
    model = jd.nn.MPNN(1, [with_weights([[2, 3]])], initial=with_weights([[1]], [4]))
    metric = jax.tree.map(np.asarray, jd.DIDM(1, level_weights=level_weights))  # one compilation
    return jd.nn.attack(model, loop(0.5, 0.0), 1.0, key=key, metric=metric)


def test_it_finds_the_known_constant(float64):
    keys = jax.random.split(KEY, 3)  # the search is local
    slopes = [attack_affine_model(key, [1, 1]).slope for key in keys]
    assert 0.99 * 15 < max(slopes) <= 15 * (1 + 1e-9)


def test_a_gap_that_the_metric_cannot_see_is_a_huge_slope(float64):
    found = attack_affine_model(KEY, [0, 0])
    assert found.distance == 0 and found.slope > 1e6


@pytest.mark.parametrize(
    ("kind", "normalize", "layout"),
    [("gin", "nodes", "sparse"), ("conv", 3.0, "undirected"), ("gin", "degree", "directed")],
)
def test_it_stays_within_the_limits_and_under_the_certificate(kind, normalize, layout):
    for seed in range(1 if layout == "sparse" else 3):
        rng = np.random.default_rng(seed)
        model = reweighted(build(kind, normalize), rng)
        graph = random_graph(rng, directed=layout == "directed")
        if layout == "sparse":  # padded, as a row of a stack is
            larger = jd.Graph.from_edges(np.argwhere(np.ones((7, 7))), np.ones((7, 2)))
            graph = jax.tree.map(lambda x: x[0], jd.stack([as_sparse(graph), larger]))
        radius, mass = vars(jd.nn.limits([graph], normalize=normalize)).values()
        anchored = layout == "undirected"
        found = jd.nn.attack(
            model, graph, radius, max_mass=mass, key=KEY, steps=60, anchored=anchored
        )
        pair = [found.first, found.second]
        reached = jd.nn.limits(pair, normalize=normalize)
        assert reached.radius <= radius * (1 + 1e-12) and reached.max_mass <= mass * (1 + 1e-12)
        assert 0 < found.slope <= jd.nn.lipschitz_bound(model, radius, max_mass=mass)
        assert_allclose(found.gap, np.linalg.norm(model(pair[0]) - model(pair[1])), rtol=1e-3)
        assert_allclose(found.gap / found.slope, jd.pairwise(pair, metric=model.metric).value[0, 1])
        adjacency = found.second.to_dense()
        assert (found.first is graph) == anchored
        assert np.array_equal(adjacency, adjacency.T) == (layout != "directed")
        if layout == "sparse":
            assert not adjacency[graph.to_dense() == 0].any()


def test_under_mean_aggregation_a_mass_below_1_allows_no_edge():
    graph = jd.Graph.from_dense(np.zeros((NODES, NODES)), np.eye(NODES, COLUMNS))
    found = jd.nn.attack(build("gin", "degree"), graph, 1.0, max_mass=0.5, key=KEY, steps=60)
    assert not found.first.to_dense().any() and not found.second.to_dense().any()


def test_bad_input_is_named():
    model = jd.nn.MPNN(1, [])
    with pytest.raises(ValueError, match="over radius=1"):
        jd.nn.attack(model, loop(0, 2), 1.0, key=KEY)
    with pytest.raises(ValueError, match="steps"):
        jd.nn.attack(model, loop(0, 1), 1.0, key=KEY, steps=0)
    with pytest.raises(ValueError, match="outside jit"):
        jax.jit(lambda graph: jd.nn.attack(model, graph, 1.0, key=KEY))(loop(0, 1))
