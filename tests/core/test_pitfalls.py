"""Faults that users of similar libraries met. Those about derivatives are with the gradients."""

import jax
import numpy as np
import pytest

import jaxdidm as jd
from tests.core.helpers import (
    assert_brackets,
    assert_solves,
    complete,
    edgeless,
    exact,
    generic,
    generic_pair,
    path,
    solve_jitted,
    weighted_levels,
)
from tests.reference import PlainGraph
from tests.strategies import dense, sparse

WITH_ISOLATED_NODE = PlainGraph(np.pad(path(3).adjacency, (0, 1)))
KNOWN = {
    "a cost scale of 0": (path(3), complete(3), {0: 0, 1: 2 / 9, 2: 14 / 27}),
    "zero mass": (complete(2), edgeless(2), {0: 0, 1: 1 / 2, 2: 1}),
    "no mass on either side": (edgeless(3, [0, 0, 3]), edgeless(1, [0]), {2: 1}),
    "masses that round": (complete(7), complete(3), {1: 4 / 21}),
    "huge costs": (complete(2, [0, 0]), complete(2, [1e6, 1e6]), {1: 1.5e6}),
    "wide costs": (complete(2, [0, 800]), path(3, [-500, 1, 790]), {2: 10676.5 / 18}),
    "an isolated node is no padding": (path(3), WITH_ISOLATED_NODE, {1: 7 / 36}),
}


@pytest.mark.parametrize("kind", KNOWN)
def test_known_values_in_float32_and_padded(kind, solver, layout):
    g, h, by_depth = KNOWN[kind]
    for depth, expected in by_depth.items():
        assert_solves(solve_jitted(g, h, solver, layout, weighted_levels(depth)), expected)


def test_the_flag_is_false_after_one_step_and_true_after_plenty(layout):
    g, h = generic_pair(0, layout)
    hurried = solve_jitted(g, h, jd.Sinkhorn(max_steps=1), layout)
    assert not hurried.converged
    assert_brackets(hurried, exact(g, h))
    assert solve_jitted(g, h, jd.Sinkhorn(), layout).converged


@pytest.mark.parametrize("epsilon", [None, 0.01])
def test_the_flag_covers_the_inner_problems(epsilon):
    """All mass but a trace is on one node, so that the last problem is solved at once."""
    g, h = generic(0, 5, density=1), generic(1, 5, density=1)
    for graph in (g, h):
        graph.node_weights[1:] = 1e-9
        graph.adjacency[0] *= 1e9
    pair = [dense(g)], [dense(h)]
    solver = jd.Sinkhorn(rtol=1e-3, epsilon=epsilon, max_steps=1)
    with pytest.warns(RuntimeWarning, match="1 pair did not converge"):
        result = jd.pairwise(*pair, metric=jd.DIDM(1), solver=solver)
    assert not result.converged.any()
    assert_brackets(result, exact(g, h, jd.DIDM(1)))


@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint8])
@pytest.mark.parametrize("jitted", [False, True])
def test_integers_and_booleans_are_numbers(dtype, jitted):
    low, high = (False, True) if dtype is bool else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    arrays = [
        [high * path(3).adjacency, [low, high, low], [high, high, high]],
        [high * complete(2).adjacency, [high, high], [high, 1]],
    ]
    expected = exact(*(PlainGraph(*parts) for parts in arrays), jd.DIDM(1))

    def value(*parts):
        g, h = (jd.Graph.from_dense(a, f, node_weights=r) for a, f, r in parts)
        return jd.distance(g, h, metric=jd.DIDM(1), solver=jd.Exact())

    typed = [[np.asarray(array).astype(dtype) for array in parts] for parts in arrays]
    assert float((jax.jit(value) if jitted else value)(*typed)) == pytest.approx(expected, rel=1e-6)


def test_junk_in_the_padding_is_not_data(solver):
    rng = np.random.default_rng(0)
    junk = [np.nan, np.inf, -1.0, 1e30, 0.5]

    def buried(size, columns):
        real = rng.permutation(size)[:3]
        adjacency, features = rng.choice(junk, (size, size)), rng.choice(junk, (size, columns))
        adjacency[np.ix_(real, real)], features[real] = path(3).adjacency, 1.0
        return jd.Graph.from_dense(adjacency, features, node_weights=np.isin(range(size), real))

    assert_solves(jd.solve(buried(64, 1), sparse(path(3)), solver=solver), 0)
    assert_solves(solve_jitted(buried(12, 3), path(3, np.ones((3, 3))), solver, "dense"), 0)


def test_a_nearly_equal_graph_is_not_at_a_negative_distance(solver, layout):
    g = generic(0, 7)
    noise = 1e-4 * np.random.default_rng(0).normal(size=g.features.shape)
    h = PlainGraph(g.adjacency, g.features + noise, g.node_weights)
    solution = solve_jitted(g, h, solver, layout)
    assert solution.lower >= 0
    assert_solves(solution, exact(g, h))


def test_feature_widths_do_not_broadcast(solver):
    g, h = dense(path(3)), dense(path(3, np.ones((3, 3))))

    def value(g, h):
        return jd.distance(g, h, solver=solver)

    for function in (value, jax.jit(value)):
        with pytest.raises(ValueError, match="first graph has 1 and the second has 3"):
            function(g, h)


def test_an_overflow_is_never_a_number(solver, layout):
    g, h = complete(2, [0, 0]), complete(2, [3e38, 3e38])
    with pytest.raises(ValueError, match="overflow"):
        jd.distance(sparse(g), sparse(h), solver=solver)
    solution = solve_jitted(g, h, solver, layout)
    assert np.isnan(solution.value) and not solution.converged


def test_concrete_graphs_of_any_size_compile_nothing_for_the_exact_solver(caplog):
    jd.distance(sparse(path(2)), sparse(path(3)), solver=jd.Exact())
    with jax.log_compiles():
        for size in range(5, 61, 5):
            jd.distance(sparse(path(size)), sparse(path(size + 1)), solver=jd.Exact())
    assert "Compiling" not in caplog.text


def test_concrete_graphs_of_near_sizes_share_a_sinkhorn_program(caplog):
    jd.distance(sparse(path(2)), sparse(path(3)), solver=jd.Sinkhorn())
    with jax.log_compiles():
        for size in range(3, 8):
            jd.distance(sparse(path(size)), dense(path(size + 1)), solver=jd.Sinkhorn(0.1 / size))
    assert "Compiling" not in caplog.text


def test_a_square_matrix_suits_scipy(solver):
    from scipy.spatial.distance import squareform

    plain = [generic(seed, 4) for seed in range(4)]
    condensed = squareform(np.asarray(jd.pairwise(map(sparse, plain), solver=solver)))
    assert condensed[0] == pytest.approx(exact(plain[0], plain[1]), rel=1e-2)
