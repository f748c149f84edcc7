"""The learned family against its definition, on every way to a distance."""

import dataclasses

import jax
import numpy as np
import pytest

import jaxdidm as jd
from jaxdidm._metrics.learned_cost import LearnedCost
from jaxdidm._metrics.learned_didm import LearnedDIDM
from tests import reference
from tests.core.helpers import assert_solves
from tests.metrics.helpers import awkward_graphs, random_graph
from tests.strategies import dense, sparse

SHARES = LearnedDIDM(2, 2, True, cost=LearnedCost([3, 0.5]), level_weights=[2, 1, 3], knee=0.4)
COUNTS = dataclasses.replace(SHARES, counts=True)
both = pytest.mark.parametrize("metric", [SHARES, COUNTS], ids=["shares", "counts"])
GRAPHS = awkward_graphs()
G, H = GRAPHS[-2:]


def between_nodes(g, h, metric):
    """With `counts`, the blank is the last row and column."""
    blank = (0, int(metric.counts)), (0, 0)
    solve = reference.filled_up if metric.counts else reference.unbalanced
    features = (np.pad(x.features * metric.cost.weights, blank) for x in (g, h))
    sides = [np.pad(reference.neighbourhoods(x, metric.normalize), blank) for x in (g, h)]
    cost = metric.level_weights[0] * reference.feature_costs(*features)
    for weight in metric.level_weights[1:]:
        cost = cost + weight * reference.all_pairs(solve, np.minimum(cost, 2), *sides)
    return metric.knee * np.log(1 + cost / metric.knee)


def defined(g, h, metric):
    if metric.counts:
        return reference.filled_up(between_nodes(g, h, metric), g.node_weights, h.node_weights)
    return reference.balanced(between_nodes(g, h, metric), g.shares, h.shares)


@both
def test_matrices_and_node_distances(metric):
    matrix = jd.pairwise(list(map(sparse, GRAPHS)), metric=metric, solver=jd.Exact()).value
    expected = [[defined(g, h, metric) for h in GRAPHS] for g in GRAPHS]
    np.testing.assert_allclose(matrix, expected, atol=1e-9)
    assert (matrix[:, None] <= matrix[:, :, None] + matrix + 1e-9).all()
    found = jd.node_distances(sparse(G), sparse(H), metric=metric)
    np.testing.assert_allclose(found, between_nodes(G, H, metric)[: G.size, : H.size])


def test_both_solvers_concrete_and_traced(solver):
    def solve(g):
        return jd.solve(g, sparse(H), metric=COUNTS, solver=solver)

    for found in (solve(sparse(G)), jax.jit(solve)(sparse(G))):
        assert_solves(found, defined(G, H, COUNTS))


def test_the_gradient_of_a_traced_pair(float64):
    def value(knee):
        metric = dataclasses.replace(SHARES, knee=knee)
        return jd.distance(dense(G), dense(H), metric=metric, solver=jd.Exact())

    ahead, behind = (
        defined(G, H, dataclasses.replace(SHARES, knee=0.4 + x)) for x in (1e-6, -1e-6)
    )
    assert jax.jit(jax.grad(value))(0.4) == pytest.approx((ahead - behind) / 2e-6, rel=1e-6)


@both
@pytest.mark.parametrize("shared", [True, False], ids=["labels", "continuous"])
def test_searches_and_large_graphs_that_would_be_solved_lazily(metric, shared):
    random = np.random.default_rng(0)
    plain = [random_graph(random, size, density=0.2) for size in random.integers(7, 12, 60)]
    graphs = list(map(sparse, plain))
    if shared:
        edges = [np.argwhere(np.triu(g.adjacency)) for g in plain]
        graphs = [jd.Graph.from_edges(e, g.features > 0) for e, g in zip(edges, plain, strict=True)]
    matrix = jd.pairwise(graphs[:4], graphs[4:], metric=metric, solver=jd.Exact()).value
    assert shared or matrix[0, 0] == pytest.approx(defined(plain[0], plain[4], metric))
    found = jd.Index(graphs[4:], metric=metric).nearest(graphs[:4], k=3)
    np.testing.assert_allclose(found.distances, np.sort(matrix)[:, :3])


@pytest.mark.parametrize("change", [{"knee": 0}, {"counts": 2}, {"edge_features": True}], ids=str)
def test_bad_fields(change):
    with pytest.raises(ValueError, match=next(iter(change))):
        dataclasses.replace(COUNTS, **change)
