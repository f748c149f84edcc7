"""The exact solver's values: stored cases, the reference, and what the definition implies."""

import dataclasses
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxdidm as jd
from tests import reference
from tests.core.helpers import (
    DATASET_CASES,
    SMALL_CASES,
    VARIANTS,
    assert_solves,
    build,
    complete,
    edgeless,
    exact,
    generic,
    pair_of,
    solve_jitted,
    weighted_levels,
)
from tests.reference import PlainGraph
from tests.strategies import dense, didm_options, graphs, sparse


def close_to(expected):
    return pytest.approx(expected, rel=1e-9, abs=1e-9)


@pytest.mark.parametrize("case", SMALL_CASES, ids=lambda case: case["name"])
def test_small_cases(case, layout, precision):
    g, h = (build(graph, layout) for graph in pair_of(case))
    for name in VARIANTS.keys() & case["by_depth"].keys():
        for depth, expected in enumerate(case["by_depth"][name]):
            solution = jd.solve(g, h, metric=jd.DIDM(depth, **VARIANTS[name]), solver=jd.Exact())
            assert solution.value.dtype == precision
            assert solution.lower == solution.value == solution.upper
            assert_solves(solution, expected, f"{name}, depth {depth}")


@pytest.mark.parametrize("name", VARIANTS)
def test_small_cases_under_jit(name, layout, float64):
    metric = jd.DIDM(3, **VARIANTS[name])
    for case in SMALL_CASES:
        if name in case["by_depth"]:
            solution = solve_jitted(*pair_of(case), jd.Exact(), layout, metric)
            assert_solves(solution, case["by_depth"][name][3], case["name"])


def test_small_cases_under_jit_in_float32(layout):
    for case in SMALL_CASES:
        for depth in range(3):
            solution = solve_jitted(*pair_of(case), jd.Exact(), layout, weighted_levels(depth))
            assert solution.value.dtype == np.float32
            assert_solves(solution, case["by_depth"]["didm"][depth], case["name"])


@pytest.mark.parametrize("case", DATASET_CASES, ids="{0[dataset]}-{0[features]}-{0[i]}".format)
def test_data_set_cases(case, read, float64):
    data = read(case["dataset"], case["features"])
    for depth, expected in enumerate(case["by_depth"]):
        value = jd.distance(
            data[case["i"]], data[case["j"]], metric=jd.DIDM(depth), solver=jd.Exact()
        )
        assert float(value) == pytest.approx(expected, rel=0, abs=1e-9)


@pytest.mark.parametrize(
    ("features", "depth", "total", "largest", "at_zero"),
    [
        ("degree", 2, 4870.192874473, 0.704620129045, 94),
        ("degree", 3, 6088.935453627, 0.857636241276, 86),
        ("labels", 2, 5797.975672887, 0.827206584695, 29),
        ("labels", 3, 6988.150472647, 0.928575198818, 22),
    ],
)
def test_all_of_mutag(read, features, depth, total, largest, at_zero):
    matrix = jd.pairwise(read("MUTAG", features), metric=jd.DIDM(depth), solver=jd.Exact()).value
    pairs = matrix[np.triu_indices(188, 1)]
    assert pairs.sum() == pytest.approx(total, rel=0, abs=1e-8)
    assert pairs.max() == pytest.approx(largest, rel=0, abs=1e-11)
    assert np.count_nonzero(pairs < 1e-12) == at_zero


@given(graphs(directed=True), graphs(directed=True), didm_options())
def test_directed_graphs_against_the_reference(g, h, options):
    assert exact(g, h, jd.DIDM(**options)) == close_to(reference.didm(g, h, **options))


@given(st.lists(graphs(max_nodes=4), min_size=3, max_size=3), didm_options(max_depth=2))
def test_shared_colours_against_the_reference(plain, options):
    matrix = jd.pairwise(map(sparse, plain), metric=jd.DIDM(**options), solver=jd.Exact()).value
    for i, j in [(0, 1), (0, 2), (2, 1)]:
        assert matrix[i, j] == close_to(reference.didm(plain[i], plain[j], **options))


@given(graphs(directed=True), graphs(directed=True))
def test_jitted_solution_against_the_reference(float64, g, h):
    solution = solve_jitted(g, h, jd.Exact(), "dense")
    assert_solves(solution, reference.didm(g, h))
    np.testing.assert_allclose(
        solution.node_distances[: g.size, : h.size], reference.didm_node_distances(g, h), atol=1e-9
    )


@pytest.mark.parametrize("ties", [False, True])
def test_large_blocks_against_the_reference(ties):
    g, h = generic(0, 30), generic(0, 26)
    if ties:
        g, h = (PlainGraph(x.adjacency > 0, x.features[:, 0] > 0) for x in (g, h))
    assert exact(g, h) == close_to(reference.didm(g, h))


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_extreme_scales_against_the_reference(scale):
    g, h = generic(1, 7), generic(1, 6)
    for name in ("features", "adjacency", "node_weights"):
        first, second = (dataclasses.replace(x, **{name: scale * getattr(x, name)}) for x in (g, h))
        for depth in (0, 2):
            expected = reference.didm(first, second, depth)
            assert exact(first, second, jd.DIDM(depth)) == pytest.approx(expected, rel=1e-9, abs=0)


@pytest.mark.parametrize("jitted", [False, True])
def test_a_cost_of_ones_own(jitted, layout, float64):
    def cost(u, v):  # not symmetric, and not 0 between equal features
        return abs(u - 2 * v).sum() + 0.1

    def value(g, h):
        return jd.distance(g, h, metric=jd.DIDM(cost=cost), solver=jd.Exact())

    g, h = generic(2, 5), generic(2, 4)
    result = (jax.jit(value) if jitted else value)(build(g, layout), build(h, layout))
    assert float(result) == close_to(reference.didm(g, h, cost=cost))


def test_a_cost_of_ones_own_in_pairwise():
    def cost(u, v):
        return ((u - v) ** 2).sum()

    plain = [generic(3, size) for size in (3, 4, 5)]
    matrix = jd.pairwise(map(sparse, plain), metric=jd.DIDM(cost=cost), solver=jd.Exact()).value
    expected = [[reference.didm(g, h, cost=cost) for h in plain] for g in plain]
    np.testing.assert_allclose(matrix, expected, atol=1e-9)


@pytest.mark.parametrize("jitted", [False, True])
def test_coupling_and_node_distances(jitted, layout, float64):
    g, h = generic(4, 6), generic(4, 5)
    g.node_weights[2] = 0
    if jitted:
        solution = solve_jitted(g, h, jd.Exact(), layout)
    else:
        solution = jd.solve(build(g, layout), build(h, layout), solver=jd.Exact())
    coupling, costs = (np.asarray(x)[:6, :5] for x in (solution.coupling, solution.node_distances))
    expected = reference.didm_node_distances(g, h)
    expected[2] = 0
    np.testing.assert_allclose(costs, expected, atol=1e-12)
    assert coupling.min() >= 0
    np.testing.assert_allclose(coupling.sum(axis=1), g.shares, atol=1e-12)
    np.testing.assert_allclose(coupling.sum(axis=0), h.shares, atol=1e-12)
    assert (coupling * costs).sum() == close_to(float(solution.value))


@given(graphs(directed=True), graphs(directed=True), didm_options(), st.data())
def test_order_of_nodes_and_of_arguments(g, h, options, data):
    order = data.draw(st.permutations(range(g.size)))
    shuffled = PlainGraph(
        g.adjacency[np.ix_(order, order)], g.features[order], g.node_weights[order]
    )
    metric = jd.DIDM(**options)
    assert exact(h, shuffled, metric) == close_to(exact(g, h, metric))
    assert exact(g, shuffled, metric) == close_to(0)


@given(graphs(), graphs(), didm_options())
def test_a_node_weight_is_a_multiplicity(g, h, options):
    order = [0, *range(g.size)]
    cloned = PlainGraph(g.adjacency[np.ix_(order, order)], g.features[order], g.node_weights[order])
    g.node_weights[0] *= 2
    assert exact(cloned, h, jd.DIDM(**options)) == close_to(exact(g, h, jd.DIDM(**options)))


@given(graphs(), graphs(), st.sampled_from(list(VARIANTS.values())))
def test_depth_never_lowers_the_distance(g, h, options):
    values = [exact(g, h, jd.DIDM(depth, **options)) for depth in range(4)]
    assert np.diff(values).min() >= -1e-12


@given(graphs(), graphs(), graphs(), didm_options())
def test_truncation_gives_the_triangle_inequality(g, h, between, options):
    metric = jd.DIDM(**options | {"truncate": True})
    assert exact(g, h, metric) <= exact(g, between, metric) + exact(between, h, metric) + 1e-9


def test_the_published_formula_breaks_the_triangle_inequality():
    g, h, between = complete(2, [0, 0]), complete(2, [10, 10]), edgeless(2, [0, 0])
    values = [exact(*pair, jd.DIDM(1)) for pair in [(g, h), (g, between), (between, h)]]
    assert values == [15, 0.5, 10.5]


def test_threads_change_nothing(float64):
    g, h = dense(generic(5, 40)), dense(generic(5, 37))

    def value(threads):
        with jax.enable_x64(True):
            return float(jd.distance(g, h, solver=jd.Exact(threads=threads)))

    with ThreadPoolExecutor(3) as callers:
        assert set(callers.map(value, [1, 2, 5])) == {value(1)}


def test_the_default_solver_follows_the_backend():
    g = dense(complete(2))
    expected = "exact" if jax.default_backend() == "cpu" else "sinkhorn"
    assert jd.solve(g, g).solver == expected
    value = jd.distance(g, g)
    assert isinstance(value, jax.Array) and value.shape == () and value.dtype == jnp.float32
