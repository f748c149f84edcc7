"""Both solvers under jit and vmap, and `pairwise`, on all pairs of some awkward graphs."""

import functools

import jax
import numpy as np
import pytest

import jaxdidm as jd
from tests.metrics.helpers import (
    ALL,
    WITH_SINKHORN,
    assert_inside,
    awkward_graphs,
    defined,
    exact,
    name,
    random_graph,
)
from tests.strategies import dense, sparse

GRAPHS = awkward_graphs()
ROUNDING = {"float32": 1e-5, "float64": 1e-10}


@functools.cache
def expected(metric):
    return np.array([[defined(g, h, metric) for h in GRAPHS] for g in GRAPHS])


@jax.jit
def solve_all(graphs, metric, solver):
    solve = functools.partial(jd.solve, metric=metric, solver=solver)
    return jax.vmap(jax.vmap(solve, (None, 0)), (0, None))(graphs, graphs)


def stacked(precision):
    """Each precision takes one storage, since every combination is a compilation."""
    return jd.stack(map(sparse if precision == "float32" else dense, GRAPHS))


@pytest.mark.parametrize("metric", ALL, ids=name)
def test_exact_under_jit(metric, precision):
    result = solve_all(stacked(precision), metric, jd.Exact(threads=1))
    assert result.value.dtype == precision and result.converged.all()
    rounding = ROUNDING[precision]
    np.testing.assert_allclose(result.value, expected(metric), rtol=rounding, atol=rounding)


@pytest.mark.parametrize("metric", WITH_SINKHORN, ids=name)
def test_sinkhorn_brackets_the_definition_under_jit(metric):
    result = jax.device_get(solve_all(stacked("float32"), metric, jd.Sinkhorn(rtol=1e-2)))
    assert_inside(result, expected(metric), ROUNDING["float32"])
    assert result.converged.all()
    assert np.all(result.upper - result.lower <= 1e-2 * result.value + 1e-3)


@pytest.mark.parametrize("metric", ALL, ids=name)
@pytest.mark.parametrize("budget", ["1GiB", 4000], ids=["one tile", "small tiles"])
def test_exact_pairwise(metric, budget):
    graphs = [sparse(graph) for graph in GRAPHS]
    options = dict(metric=metric, solver=jd.Exact(), memory_budget=budget)
    square = jd.pairwise(graphs, **options).value
    np.testing.assert_allclose(square, expected(metric), rtol=1e-10, atol=1e-10)
    assert np.array_equal(square, square.T) and not square.diagonal().any()
    block = jd.pairwise(graphs[:4], graphs[2:], **options).value
    np.testing.assert_allclose(block, expected(metric)[:4, 2:], rtol=1e-10, atol=1e-10)


@pytest.mark.parametrize("metric", WITH_SINKHORN, ids=name)
def test_sinkhorn_pairwise(metric):
    result = jd.pairwise(map(sparse, GRAPHS), metric=metric, solver=jd.Sinkhorn())
    assert_inside(result, expected(metric), ROUNDING["float32"])
    assert result.converged.all() and result.solver == "sinkhorn"
    assert np.array_equal(result.value, result.value.T) and not result.value.diagonal().any()


@pytest.mark.parametrize("metric", ALL, ids=name)
def test_padding_is_not_data(metric):
    g, h = GRAPHS[4:]
    padded = jd.Graph.from_dense(
        np.pad(g.adjacency, (0, 2), constant_values=7),
        np.pad(g.features, ((0, 2), (0, 0)), constant_values=9),
        node_weights=np.pad(g.node_weights, (0, 2)),
    )
    assert exact(padded, dense(h), metric) == pytest.approx(expected(metric)[4, 5], rel=1e-10)


def test_wl_and_boker_couplings_price_the_distance(float64):
    g, h = GRAPHS[4:]
    volumes = g.node_weights * (g.adjacency @ g.node_weights)
    for metric, masses in ((jd.WL(), volumes / volumes.sum()), (jd.Boker(), g.shares)):
        solution = jd.solve(dense(g), dense(h), metric=metric, solver=jd.Exact())
        plan, costs = np.asarray(solution.coupling), np.asarray(solution.node_distances)
        np.testing.assert_allclose(plan.sum(axis=1), masses, atol=1e-12)
        assert np.sum(plan * costs) == pytest.approx(defined(g, h, metric))


def test_the_tree_movers_coupling_leaves_out_what_goes_to_blanks(float64):
    g, h = jd.Graph.from_edges([], [1.0, 5.0]), jd.Graph.from_edges([], [4.5])
    solution = jd.solve(g, h, metric=jd.TreeMover(), solver=jd.Exact())
    assert solution.value == pytest.approx(0.5 + 1.0)
    np.testing.assert_allclose(solution.coupling, [[0], [1]], atol=1e-12)
    np.testing.assert_allclose(solution.node_distances, [[3.5], [0.5]])


def test_prokhorovs_coupling_moves_little_mass_far(float64):
    random = np.random.default_rng(1)
    g, h = random_graph(random, 6), random_graph(random, 7)
    solution = jax.device_get(jd.solve(dense(g), dense(h), metric=jd.Prokhorov(1)))
    assert 0 < solution.value < 1
    np.testing.assert_allclose(solution.coupling.sum(axis=1), g.shares, atol=1e-12)
    np.testing.assert_allclose(solution.coupling.sum(axis=0), h.shares, atol=1e-12)
    far = solution.node_distances > solution.value
    assert solution.coupling[far].sum() <= solution.value + 1e-12
