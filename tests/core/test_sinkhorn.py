"""Sinkhorn's bracket holds the exact value, and closes to the tolerance asked for."""

import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given

import jaxdidm as jd
from jaxdidm._solvers.sinkhorn.tuning import is_dense
from tests import reference
from tests.core.helpers import (
    DATASET_CASES,
    NODES,
    SMALL_CASES,
    VARIANTS,
    assert_brackets,
    assert_solves,
    exact,
    generic,
    generic_pair,
    gradients,
    pair_of,
    path,
    solve_jitted,
    weighted_levels,
)
from tests.reference import PlainGraph
from tests.strategies import dense, graphs, sparse


def test_the_two_test_shapes_reach_the_two_layouts():
    assert not is_dense(*[NODES["sparse"]] * 2)
    assert is_dense(*[NODES["dense"]] * 2)


@pytest.mark.parametrize("case", SMALL_CASES, ids=lambda case: case["name"])
def test_small_cases_under_jit(case, layout):
    for depth in range(3):
        solution = solve_jitted(*pair_of(case), jd.Sinkhorn(), layout, weighted_levels(depth))
        assert solution.solver == "sinkhorn" and solution.value.dtype == np.float32
        assert_solves(solution, case["by_depth"]["didm"][depth], f"depth {depth}")


def test_small_cases_in_float64(layout, float64):
    for case in SMALL_CASES:
        solution = gradients(*pair_of(case), jd.Sinkhorn(), layout).solution
        assert solution.value.dtype == np.float64
        assert_solves(solution, case["by_depth"]["didm"][2], case["name"])


@pytest.mark.parametrize("case", SMALL_CASES, ids=lambda case: case["name"])
def test_small_cases_at_every_depth_and_variant(case):
    g, h = map(sparse, pair_of(case))
    for name in VARIANTS.keys() & case["by_depth"].keys():
        for depth, expected in enumerate(case["by_depth"][name]):
            metric = jd.DIDM(depth, **VARIANTS[name])
            result = jd.pairwise([g], [h], metric=metric, solver=jd.Sinkhorn())
            assert result.converged.all()
            assert_brackets(result, expected, f"{name}, depth {depth}")


@pytest.mark.parametrize("case", DATASET_CASES, ids="{0[dataset]}-{0[features]}-{0[i]}".format)
def test_data_set_cases(case, read):
    data = read(case["dataset"], case["features"])
    for depth, expected in enumerate(case["by_depth"]):
        pair = [data[case["i"]]], [data[case["j"]]]
        result = jd.pairwise(*pair, metric=jd.DIDM(depth), solver=jd.Sinkhorn())
        assert result.converged.all()
        assert_brackets(result, expected, f"depth {depth}")


@pytest.mark.parametrize(("rtol", "share"), [(1e-2, 1.0), (1e-3, 0.99)])
def test_all_of_mutag(read, data_folder, rtol, share, tmp_path, as_users_compile):
    data, pairs = read("MUTAG", "degree"), np.triu_indices(188, 1)
    expected = jd.pairwise(data, solver=jd.Exact()).value
    options = ["--features", "degree", "--solver", "sinkhorn", "--rtol", str(rtol)]
    command = ["-m", "jaxdidm", "pairwise", data_folder / "MUTAG", "-o", tmp_path / "bounds.npz"]
    subprocess.run([sys.executable, *command, *options], check=True)
    result = SimpleNamespace(**np.load(tmp_path / "bounds.npz"))
    assert result.value.dtype == np.float32
    assert_brackets(result, expected)
    assert result.converged[pairs].mean() >= share
    assert result.converged[expected < 1e-12].all()
    narrow = result.upper - result.lower <= rtol * result.value + 1e-4
    assert narrow[result.converged].all()


@given(graphs(max_nodes=6), graphs(max_nodes=6))
def test_against_the_reference(layout, g, h):
    assert_solves(solve_jitted(g, h, jd.Sinkhorn(), layout), reference.didm(g, h))


@given(graphs(max_nodes=6, directed=True), graphs(max_nodes=6, directed=True))
def test_directed_graphs(g, h):
    assert_solves(solve_jitted(g, h, jd.Sinkhorn(), "dense"), exact(g, h))


@given(graphs(max_nodes=6))
def test_a_graph_against_itself_converges(layout, g):
    solution = solve_jitted(g, g, jd.Sinkhorn(), layout)
    assert solution.converged and solution.lower == 0 and solution.upper < 1e-3


@pytest.mark.parametrize("rtol", [0.1, 1e-2, 1e-3])
def test_the_bracket_follows_rtol(layout, rtol):
    for seed in range(4):
        g, h = generic_pair(seed, layout)
        solution = solve_jitted(g, h, jd.Sinkhorn(rtol), layout)
        assert_brackets(solution, exact(g, h))
        assert solution.converged
        assert solution.upper - solution.lower <= rtol * solution.value + 2e-4


def test_a_tolerance_out_of_reach_ends_with_a_true_bracket(layout):
    g, h = generic_pair(0, layout)
    solution = solve_jitted(g, h, jd.Sinkhorn(rtol=0), layout)
    assert_brackets(solution, exact(g, h))
    assert solution.upper - solution.lower < 1e-3 * solution.value


@pytest.mark.parametrize("scale", [1e-6, 1e6])
@pytest.mark.parametrize("name", ["features", "adjacency", "node_weights"])
def test_extreme_scales(layout, name, scale):
    g, h = generic_pair(1, layout)
    for graph in (g, h):
        setattr(graph, name, scale * getattr(graph, name))
    assert_solves(solve_jitted(g, h, jd.Sinkhorn(), layout), exact(g, h))


def test_features_far_from_the_origin(layout):
    """A Gram matrix would lose these distances in float32."""
    g, h = (path(4, 4096 + np.arange(4) / step) for step in (8, 4))
    assert_solves(solve_jitted(g, h, jd.Sinkhorn(), layout), exact(g, h))


def test_coupling_and_node_distances(layout):
    g, h = generic_pair(2, layout)
    solution = solve_jitted(g, h, jd.Sinkhorn(), layout)
    real = np.s_[: g.size, : h.size]
    coupling, costs = solution.coupling[real], reference.didm_node_distances(g, h)
    assert coupling.min() >= 0
    np.testing.assert_allclose(coupling.sum(axis=1), g.shares, atol=1e-6)
    np.testing.assert_allclose(coupling.sum(axis=0), h.shares, atol=1e-6)
    assert (coupling * costs).sum() <= 1.01 * exact(g, h)
    np.testing.assert_allclose(solution.node_distances[real], costs, rtol=0.05)
    for matrix in (solution.coupling, solution.node_distances):
        assert not matrix[g.size :].any() and not matrix[:, h.size :].any()


def test_concrete_graphs_keep_their_own_node_numbers():
    g, h = path(5, [0, 1, 2, 3, 4]), path(3, [4, 3, 0])
    g.node_weights[1] = 0
    solution = jd.solve(dense(g), sparse(h), solver=jd.Sinkhorn())
    assert_solves(solution, reference.didm(g, h))
    np.testing.assert_allclose(solution.coupling.sum(axis=1), g.shares, atol=1e-6)
    assert solution.node_distances.shape == (5, 3) and not solution.node_distances[1].any()


@pytest.mark.parametrize("features", ["constant", "uniform", "normal", "outlier"])
def test_block_model_sized_dense_pairs(features):
    rng = np.random.default_rng(0)
    draw = {
        "constant": lambda n: np.ones((n, 8)),
        "uniform": lambda n: rng.random((n, 8)),
        "normal": lambda n: np.pad(rng.normal(size=(n, 1)), ((0, 0), (0, 7))),
        # One far node puts most of the shared kernel out of float32's range.
        "outlier": lambda n: rng.random((n, 8)) + 1000 * (np.arange(n) == 0)[:, None],
    }[features]
    g, h = (PlainGraph(generic(0, n, density=0.5).adjacency > 0, draw(n)) for n in (32, 29))
    assert_solves(jd.solve(dense(g), dense(h), solver=jd.Sinkhorn()), exact(g, h))
