"""One pool for a whole batch: it agrees with ott, and no pair depends on its neighbours."""

import warnings

import jax
import numpy as np
import pytest

import jaxdidm as jd
from jaxdidm._cascade import feature_cost
from jaxdidm._solvers.problem import Ground, Measures
from jaxdidm._solvers.sinkhorn import pool, tuning
from jaxdidm._solvers.sinkhorn.driver import Target
from tests.collections.helpers import molecules
from tests.core.helpers import assert_brackets


@pytest.mark.parametrize("shared", [False, True], ids=["blocks", "shared kernel"])
def test_entropic_plans_are_those_of_otts_solver(shared, float64, usual_promotion):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        from ott.geometry.geometry import Geometry
        from ott.solvers.linear import solve

    rng, epsilon = np.random.default_rng(0), 0.05
    cost, weights = rng.random((5, 7)), rng.random((3, 2))
    a, b = rng.dirichlet(np.ones(5), 3), rng.dirichlet(np.ones(7), 2)

    @jax.jit
    def pooled(cost):
        ground = Ground(jax.numpy.stack([cost] * 3), np.ones((3, 5)), np.ones((3, 7)))
        sides = Measures(None, a, np.full(3, 5)), Measures(None, b, np.full(2, 7))
        target, todo = Target(0.0, 0.0, 0.0, epsilon), np.ones((3, 2), bool)
        finish = np.ones((3, 2)) if shared else None
        return pool.solve(
            ground, *sides, todo, target, weights, finish, max_steps=5000, usual_width=4
        )

    @jax.jit
    def reference(a, b):
        return solve(Geometry(cost, epsilon=epsilon), a, b, threshold=1e-11).matrix

    (solved, slopes), plans = pooled(cost), np.array([[reference(x, y) for y in b] for x in a])
    entropy = np.sum(plans * np.log(plans / a[:, None, :, None] / b[:, None]), axis=(2, 3))
    np.testing.assert_allclose(solved.value, np.sum(plans * cost, (2, 3)) + epsilon * entropy, 1e-8)
    np.testing.assert_allclose(slopes.ground.cost, np.tensordot(weights, plans), atol=1e-7)


def test_a_hub_does_not_widen_the_other_blocks():
    shapes = pool._block_shapes(4, 600, 600, 600**2)
    assert shapes[0] == (4, 4) and (600, 4) in shapes and shapes[-1] == (600, 600)
    assert pool._block_shapes(4, 4, 4, 10**6) == [(4, 4)]


def test_a_batch_with_a_hub_through_queues_of_several_shapes(monkeypatch):
    """Values and gradients, with few lanes, so that each is refilled many times."""
    monkeypatch.setattr(tuning, "ENTRIES_FOR_SHAPES", 0)
    monkeypatch.setattr(tuning, "entries_in_hand", lambda _: 2**9)
    rng = np.random.default_rng(0)
    star = jd.Graph.from_edges([(0, leaf) for leaf in range(1, 11)], np.zeros((11, 3)))
    graphs = [g.replace(features=rng.random(g.features.shape)) for g in (*molecules(11), star)]
    firsts, seconds = jd.stack(graphs), jd.stack(graphs[::-1])

    def batch(solver):
        def one(features, g, h):
            found = jd.solve(g.replace(features=features), h, solver=solver)
            return found.value, jax.lax.stop_gradient(found)

        return jax.jit(jax.vmap(jax.grad(one, has_aux=True)))(firsts.features, firsts, seconds)

    (slopes, found), (expected, _) = batch(jd.Sinkhorn()), batch(jd.Exact())
    assert_brackets(found, jd.pairwise(graphs, graphs[::-1], solver=jd.Exact()).value.diagonal())
    assert found.converged.all()
    assert np.linalg.norm(slopes - expected) <= 0.1 * np.linalg.norm(expected)


def test_an_empty_batch(solver):
    none = jax.tree.map(lambda leaf: leaf[:0], jd.stack(molecules(2)))
    assert jax.jit(jax.vmap(lambda g: jd.distance(g, g, solver=solver)))(none).shape == (0,)


def test_no_tracer_leaks(solver):
    g = jd.Graph.from_dense(np.ones((10, 10)), np.arange(10))
    with jax.checking_leaks():
        slopes = jax.eval_shape(jax.grad(lambda x: jd.distance(x, g, solver=solver)), g)
    assert slopes.features.shape == (10, 1)


def test_the_tests_check_shapes():
    with pytest.raises(TypeError, match=r"columns is float64\(2, 4\)"):
        feature_cost.on_device(None, np.ones((2, 3)), np.ones((2, 4)))
