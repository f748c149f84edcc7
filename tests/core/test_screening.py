"""On a large dense pair Sinkhorn leaves most node pairs with rough bounds. Nothing may show it."""

import jax
import numpy as np
import pytest
from hypothesis import given

import jaxdidm as jd
from jaxdidm._solvers.exact.solver import solve_all
from jaxdidm._solvers.problem import Ground, Ragged
from jaxdidm._solvers.sinkhorn import screening, tuning
from jaxdidm._threads import Workers
from tests.core.helpers import assert_brackets, cosine, generic
from tests.strategies import graphs

SIZE, COLUMNS = 44, 8
rough_bounds, screened = jax.jit(screening.rough_bounds), jax.jit(screening.screened)


def large(seed, size=SIZE, columns=COLUMNS, shift=0.0):
    """Padded to one shape, with an isolated node."""
    graph, extra = generic(seed, size, density=0.4, columns=columns), SIZE - size
    graph.adjacency[0] = graph.adjacency[:, 0] = 0
    return jd.Graph.from_dense(
        np.pad(graph.adjacency, (0, extra)),
        np.pad(graph.features + shift, ((0, extra), (0, COLUMNS - columns))),
        node_weights=np.pad(graph.node_weights, (0, extra)),
    )


PAIRS = {
    "generic": (large(0), large(1)),
    "padded": (large(2, 30), large(3, 41)),
    "one column": (large(4, columns=1), large(5, columns=1)),
    "no features": (large(6, columns=0), large(7, columns=0)),
    "shifted": (large(8), large(9, shift=3.0)),
    "identical": (large(10), large(10)),
}


@jax.jit
def bracket(g, h, metric):
    found = jd.solve(g, h, metric=metric, solver=jd.Sinkhorn())
    return jax.tree.map(lambda leaf: leaf if leaf.ndim == 0 else None, found)


@pytest.mark.parametrize("metric", [jd.DIDM(), jd.TreeMover(2, 0.1)], ids=["didm", "tree mover"])
def test_the_bracket_holds_and_converges(metric):
    for name, (g, h) in PAIRS.items():
        found = bracket(g, h, metric)
        assert_brackets(found, jd.pairwise([g], [h], metric=metric, solver=jd.Exact()).value, name)
        assert found.converged, name


def test_node_distances_and_the_gradient_are_not_rough():
    def value(g, h, solver):
        found = jd.solve(g, h, solver=solver)
        return found.value, jax.lax.stop_gradient(found).node_distances

    slopes = jax.jit(jax.grad(value, has_aux=True))
    for name in ("generic", "padded", "shifted"):
        (found, close), (expected, exact) = (
            slopes(*PAIRS[name], solver) for solver in (jd.Sinkhorn(), jd.Exact())
        )
        np.testing.assert_allclose(close, exact, rtol=1e-2, err_msg=name)
        for parts in zip(*map(jax.tree.leaves, (found, expected)), strict=True):
            assert cosine(*parts) >= 0.99, name


@given(graphs(max_nodes=6, directed=True), graphs(max_nodes=6, directed=True))
def test_rough_bounds_enclose_every_problem(precision, usual_promotion, g, h):
    rng = np.random.default_rng([g.size, h.size])
    ground = Ground(3 * rng.random((6, 6)), *rng.random((2, 6)))
    masses = [np.pad(graph.adjacency, (0, 6 - graph.size)) for graph in (g, h)]
    lower, upper = rough_bounds(Ground(*(np.stack([part] * 2) for part in ground)), *masses)
    sides = [Ragged.from_widths([6] * 6, np.arange(36) % 6, own.ravel()) for own in masses]
    exact = solve_all(ground, *(side.without_zeros() for side in sides), Workers(1))
    assert np.all(lower <= exact) and np.all(exact <= upper)


def test_most_node_pairs_are_left_unless_the_bounds_are_too_rough(usual_promotion):
    kept = 1 + np.random.default_rng(0).random((50, 50), np.float32)
    unknown = np.stack([0 * kept, np.inf * kept])
    effort = screening.Effort(*tuning.ATTEMPTS[0], True, True, unknown)
    target = jd.Sinkhorn()._target(0.5, kept, 1.0)

    def solved(width):
        rough = np.stack([0 * kept, 0 * kept + width])
        return screened(target, effort, rough, kept, 1.0, (np.ones(50), np.ones(50)))[0].mean()

    assert 0.02 <= solved(0.05) < 0.2
    assert solved(0.5) > 0.95
