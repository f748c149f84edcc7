"""The bracket is for the numbers that the user passed, in float32, however large or small."""

import dataclasses
import os
import subprocess
import sys

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxdidm as jd
from tests import reference
from tests.core.helpers import (
    assert_solves,
    complete,
    generic,
    gradients,
    path,
    solve_jitted,
)
from tests.reference import PlainGraph
from tests.strategies import dense, graphs, sparse

DEPTH = 8
POWERS = st.integers(-6, 9).map(lambda power: 10.0**power)
FACTORS = st.just(1.0) | POWERS


def timestamps():
    return path(3, 1.7e9 + np.array([0, 10, 20])), path(3, 1.7e9 + np.array([30, 40, 50]))


def test_timestamps_as_features():
    g, h = map(sparse, timestamps())
    assert_solves(jd.solve(g, h, solver=jd.Sinkhorn()), 448 / 9)
    matrix = jd.pairwise([g, h], solver=jd.Sinkhorn())
    assert matrix.lower[0, 1] <= 448 / 9 <= matrix.upper[0, 1] <= 1.01 * matrix.lower[0, 1]


def test_timestamps_that_a_jitted_function_closes_over(solver):
    g, h = map(sparse, timestamps())
    found = jax.jit(lambda solver: jd.solve(g, h, solver=solver))(solver)
    if found.solver == "exact":  # it has no numbers to trace
        found = jax.jit(lambda metric: jd.solve(g, h, metric=metric, solver=solver))(
            jd.DIDM(level_weights=[1, 1])
        )
    assert_solves(found, 448 / 9)


def test_timestamps_on_a_dense_pair():
    g, h = (generic(seed, 12, density=1.0) for seed in (0, 1))
    g, h = (dataclasses.replace(x, features=1.7e9 + x.features) for x in (g, h))
    assert_solves(jd.solve(dense(g), dense(h), solver=jd.Sinkhorn()), reference.didm(g, h))


def test_timestamps_that_jit_rounds_give_a_wide_bracket_and_say_so(layout):
    found = solve_jitted(*timestamps(), jd.Sinkhorn(), layout)
    assert found.lower <= 448 / 9 <= found.upper and not found.converged


def test_heavy_neighbourhoods_do_not_multiply_rounding():
    g = complete(8, np.arange(8))
    g.adjacency *= 10
    order = [3, 1, 4, 0, 5, 2, 7, 6]
    shuffled = PlainGraph(g.adjacency, g.features[order])
    metric = jd.DIDM(8, normalize=1, truncate=True)
    found = jd.solve(sparse(g), sparse(shuffled), metric=metric, solver=jd.Sinkhorn())
    assert (found.lower, found.value, found.upper, found.converged) == (0, 0, 0, True)
    assert solve_jitted(g, g, jd.Sinkhorn(), "sparse", at_depth_8(metric)).lower == 0


def test_the_exact_solver_under_jit_weighs_in_float64(layout):
    g, h = path(3, [3, 2, 2]), path(3, [2, 2, 3])
    g.node_weights[:], h.node_weights[:] = [5e5, 5e5, 2], [2, 2, 5e5]
    metric = jd.DIDM(normalize=1)
    found = gradients(g, h, jd.Exact(), layout, metric)
    assert found.solution.value == pytest.approx(2_499_982, rel=1e-6)
    with jax.enable_x64(True):
        expected = gradients(g, h, jd.Exact(), layout, metric)
    np.testing.assert_allclose(found.g.features, expected.g.features, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("budget", ["20KiB", "1GiB"])
def test_a_square_matrix_refuses_a_cost_that_is_not_symmetric(budget):
    paths = [sparse(path(7, np.arange(7) + k)) for k in range(12)]
    options = {"metric": jd.DIDM(cost=lambda x, y: jax.nn.relu(x - y).sum()), "solver": jd.Exact()}
    with pytest.raises(ValueError, match=r"symmetric.*pairwise\(graphs, graphs\)"):
        jd.pairwise(paths, memory_budget=budget, **options)
    both_ways = jd.pairwise(paths, paths, memory_budget=budget, **options).value
    assert both_ways[[11, 0], [0, 11]] == pytest.approx([15.78, 0], abs=5e-3)


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="cores cannot be chosen here")
def test_the_exact_solver_returns_on_one_core():
    script = """
import os
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
import jax, numpy as np, jaxdidm as jd
rng = np.random.default_rng(0)
g = jd.stack([jd.Graph.from_dense(rng.random((20, 20)), rng.random(20)) for _ in range(128)])
same = jax.jit(jax.vmap(lambda g: jd.distance(g, g, metric=jd.DIDM(1), solver=jd.Exact())))(g)
assert same.shape == (128,) and not same.any()
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=300)


@st.composite
def scaled_pairs(draw):
    """Two graphs on common scales, with single numbers far off them; often nearly the same."""
    g = draw(graphs(max_nodes=5))
    h = draw(st.just(g) | graphs(max_nodes=5))
    offset, scales = draw(st.just(0.0) | POWERS), [draw(FACTORS) for _ in range(3)]
    rng, noise = (
        np.random.default_rng(draw(st.integers(0, 99))),
        draw(st.sampled_from([0, 1e-8, 1e-4])),
    )
    pair = []
    for graph in (g, h):
        features = scales[0] * (graph.features + noise * rng.normal(size=graph.features.shape))
        node_weights = scales[2] * graph.node_weights * (1 + noise * rng.random(graph.size))
        features[0] *= draw(FACTORS)
        node_weights[-1] *= draw(FACTORS)
        pair.append(PlainGraph(scales[1] * graph.adjacency, offset + features, node_weights))
    return pair


def metrics(kind, depth):
    return {
        "nodes": jd.DIDM(depth),
        "degree": jd.DIDM(depth, "degree"),
        "sum": jd.DIDM(depth, 1.0),
        "truncated": jd.DIDM(depth, 1.0, truncate=True),
        "tree mover": jd.TreeMover(depth, 0.5),
        "wl": jd.WL(depth),
        "boker": jd.Boker(depth),
    }[kind]


def at_depth_8(metric):
    """The same distance, or that of depth 8, from one program for every depth."""
    if isinstance(metric, jd.DIDM):
        weights = [float(level <= metric.depth) for level in range(DEPTH + 1)]
        return dataclasses.replace(metric, depth=DEPTH, level_weights=weights)
    if isinstance(metric, jd.TreeMover):
        return jd.TreeMover(DEPTH, [0.0] * (DEPTH - metric.depth) + [0.5] * metric.depth)
    return dataclasses.replace(metric, depth=DEPTH)


def heaviest_neighbourhood(graph, metric):
    by_nodes = isinstance(metric, jd.Boker) or getattr(metric, "normalize", None) == "nodes"
    return reference.neighbourhoods(graph, "nodes" if by_nodes else 1).sum(axis=1).max()


def assert_holds(found, g, h, metric):
    """Or, if `found` is None, that the costs may indeed pass the range of float32."""
    exact = jd.pairwise([dense(g)], [dense(h)], metric=metric, solver=jd.Exact()).value[0, 0]
    if found is None:
        heaviest = max(heaviest_neighbourhood(x, metric) for x in (g, h))
        largest = max(abs(x.features).max() * x.node_weights.sum() for x in (g, h))
        assert (1 + largest) * (1 + heaviest) ** metric.depth > 1e30 or abs(g.features).max() > 1e18
    else:
        assert float(found.lower) <= exact * (1 + 1e-12) and exact <= float(found.upper) * (
            1 + 1e-12
        )
        assert 0 <= found.lower <= found.value <= found.upper


KINDS = ["nodes", "degree", "sum", "truncated", "tree mover", "wl", "boker"]


@pytest.mark.parametrize("kind", KINDS)
@given(pair=scaled_pairs(), depth=st.integers(0, DEPTH))
def test_the_bracket_of_concrete_graphs(kind, pair, depth):
    metric = metrics(kind, depth)
    try:
        found = jd.solve(*map(sparse, pair), metric=metric, solver=jd.Sinkhorn())
    except ValueError as error:
        assert "overflow float32" in str(error)
        found = None
    assert_holds(found, *pair, metric)


@pytest.mark.parametrize(
    ("kind", "layout"), [*((kind, "sparse") for kind in KINDS), ("sum", "dense")]
)
@settings(max_examples=80)
@given(pair=scaled_pairs(), depth=st.integers(0, DEPTH))
def test_the_bracket_under_jit(kind, layout, pair, depth):
    metric = at_depth_8(metrics(kind, depth))
    found = solve_jitted(*pair, jd.Sinkhorn(), layout, metric)
    assert_holds(None if np.isnan(found.value) else found, *pair, metric)


def test_the_bracket_as_users_compile(as_users_compile):
    """Optimised code fuses and reorders the arithmetic, and so rounds differently."""
    tests = [f"{__file__}::test_the_bracket_under_jit[sum-{way}]" for way in ("sparse", "dense")]
    subprocess.run([sys.executable, "-m", "pytest", "-q", *tests], check=True)
