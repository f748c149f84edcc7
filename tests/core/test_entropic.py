"""`Sinkhorn(epsilon=...)`: the relaxation's value, and its gradient as that value's derivative."""

import dataclasses

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from jax.test_util import check_grads, check_jvp, check_vjp

import jaxdidm as jd
from tests import reference
from tests.core.helpers import (
    assert_brackets,
    exact,
    generic,
    generic_pair,
    gradients,
    moved,
    weighted_levels,
)
from tests.reference import PlainGraph
from tests.strategies import dense, graphs, sparse


def relaxed(g, h, epsilon, layout):
    return gradients(g, h, jd.Sinkhorn(epsilon=epsilon), layout)


@pytest.mark.parametrize("epsilon", [0.1, 3.0])
def test_value_against_the_reference(epsilon, layout, precision):
    g, h = generic(0, 6), generic(0, 5)
    solution = relaxed(g, h, epsilon, layout).solution
    assert solution.converged
    expected = reference.didm(g, h, epsilon=epsilon)
    assert solution.value == pytest.approx(expected, rel=1e-8 if precision == "float64" else 1e-5)
    assert_brackets(solution, exact(g, h))


@settings(max_examples=15)
@given(graphs(max_nodes=4), graphs(max_nodes=4))
def test_any_graphs_against_the_reference(layout, g, h):
    solution = relaxed(g, h, 1.0, layout).solution
    assert solution.converged
    assert solution.value == pytest.approx(reference.didm(g, h, epsilon=1.0), rel=1e-5, abs=1e-5)


def test_pairwise_against_the_reference():
    plain = [generic(1, size) for size in (3, 4, 5)]
    options = {"normalize": 2.0, "truncate": True}
    solver = jd.Sinkhorn(epsilon=0.3)
    result = jd.pairwise(map(sparse, plain), metric=jd.DIDM(**options), solver=solver)
    for i, j in [(0, 1), (0, 2), (2, 1)]:
        expected = reference.didm(plain[i], plain[j], epsilon=0.3, **options)
        assert result.value[i, j] == pytest.approx(expected, rel=1e-5)


def test_the_value_falls_to_the_exact_one_with_epsilon(layout):
    g, h = generic_pair(1, layout)
    solutions = [relaxed(g, h, epsilon, layout).solution for epsilon in (1.0, 0.1, 0.01, 0.001)]
    values = [solution.value for solution in solutions]
    assert values == sorted(values, reverse=True)
    assert values[-1] == pytest.approx(exact(g, h), rel=2e-3)
    for solution in solutions:
        assert_brackets(solution, exact(g, h))
    assert all(solution.converged for solution in solutions[:3])


def test_cloning_a_node_changes_nothing(layout):
    g, h = generic(2, 5), generic(2, 6)
    order = [0, *range(5)]
    cloned = PlainGraph(g.adjacency[np.ix_(order, order)], g.features[order], g.node_weights[order])
    cloned.node_weights[:2] *= [0.3, 0.7]
    first, second = (relaxed(x, h, 0.3, layout).solution.value for x in (g, cloned))
    assert first == pytest.approx(second, rel=1e-5)


@pytest.mark.parametrize("name", ["features", "adjacency", "node_weights"])
def test_gradient_against_differences_of_the_reference(name, layout, float64):
    g, h = generic(3, 5), generic(3, 4)
    found = relaxed(g, h, 0.3, layout)
    parts = dict(zip(["features", "adjacency", "node_weights"], found.parts()[:3], strict=True))
    array = getattr(g, name)
    direction = np.random.default_rng(0).normal(size=array.shape) * (array != 0)
    ahead, behind = (
        reference.didm(moved(g, name, step * direction), h, epsilon=0.3) for step in (1e-5, -1e-5)
    )
    slope = np.sum(parts[name][tuple(map(slice, array.shape))] * direction)
    assert slope == pytest.approx((ahead - behind) / 2e-5, abs=1e-6)


def test_slope_at_an_absent_edge_is_one_sided(float64):
    g, h = generic(4, 5, density=0.2), generic(4, 4)
    g.adjacency[0] = g.adjacency[:, 0] = 0
    direction = np.random.default_rng(0).random((5, 5)) * (g.adjacency == 0)
    # From an isolated node the slope is not additive over directions, so it gains one edge.
    direction[0, [0, 1, 3, 4]] = 0
    slopes = relaxed(g, h, 0.3, "dense").g.to_dense()[:5, :5]
    ahead = reference.didm(moved(g, "adjacency", 1e-6 * direction), h, epsilon=0.3)
    expected = (ahead - reference.didm(g, h, epsilon=0.3)) / 1e-6
    assert np.sum(slopes * direction) == pytest.approx(expected, abs=1e-5)


def test_slopes_in_epsilon_and_the_level_weights(layout, float64):
    g, h = generic(5, 5), generic(5, 4)
    found = relaxed(g, h, 0.3, layout)

    def value(epsilon, *weights):
        return reference.didm(g, h, epsilon=epsilon, level_weights=weights)

    here = np.array([0.3, 1, 1, 1])
    expected = [(value(*here + step) - value(*here - step)) / 2e-5 for step in 1e-5 * np.eye(4)]
    slopes = [found.solver.epsilon, *found.metric.level_weights]
    np.testing.assert_allclose(slopes, expected, rtol=0, atol=1e-6)


def test_float32_gradient_is_the_float64_one(layout):
    g, h = generic_pair(6, layout)
    single = relaxed(g, h, 0.1, layout).parts()
    with jax.enable_x64(True):
        double = relaxed(g, h, 0.1, layout).parts()
    for found, expected in zip(single, double, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-3 * abs(expected).max())


def test_a_weight_of_zero_drops_a_level(layout):
    g, h = generic(7, 5), generic(7, 4)
    solution = gradients(g, h, jd.Sinkhorn(epsilon=0.3), layout, weighted_levels(1)).solution
    assert solution.value == pytest.approx(reference.didm(g, h, 1, epsilon=0.3), rel=1e-5)


class ScaledCost(eqx.Module):
    scales: jax.Array

    def __call__(self, u, v):
        return jnp.sum((self.scales * (u - v)) ** 2)


@pytest.mark.parametrize(
    ("sizes", "metric"),
    [((5, 4), jd.DIDM(1, "degree")), ((11, 10), jd.DIDM(1, 4.0, truncate=True))],
    ids=["blocks, degree", "shared kernel, truncated"],
)
def test_both_modes_with_a_learned_cost_and_annealing(sizes, metric, float64):
    g, h = (generic(8, size, density=1.0) for size in sizes)
    g.adjacency += 0.1
    scales, traces = np.array([0.3, 0.5, 0.7]), []

    def value(log_weights, features, node_weights, scales, epsilon):
        traces.append(epsilon)
        first = jd.Graph.from_dense(jnp.exp(log_weights), features, node_weights=node_weights)
        learned = dataclasses.replace(metric, cost=ScaledCost(scales))
        return jd.distance(first, dense(h), metric=learned, solver=jd.Sinkhorn(epsilon=epsilon))

    @jax.jit
    def both_modes(point, tangent):
        result, forward = jax.linearize(value, *point)
        return result, forward(*tangent), jax.linear_transpose(forward, *point)(1.0)

    def cost(u, v):
        return np.sum((scales * (u - v)) ** 2)

    for epsilon in (1.0, 0.5):
        point = np.log(g.adjacency), g.features, g.node_weights, scales, np.float64(epsilon)
        expected = reference.didm(
            g, h, 1, metric.normalize, metric.truncate, cost=cost, epsilon=epsilon
        )
        assert float(both_modes(point, point)[0]) == pytest.approx(expected, rel=1e-8)

    # `check_jvp` and `check_vjp` are the two halves of `check_grads`; here they share one program.
    def primal(*point):
        return both_modes(point, point)[0]

    def vjp(*point):
        result, _, slopes = both_modes(point, point)
        return result, lambda weight: jax.tree.map(lambda slope: weight * slope, slopes)

    check_jvp(primal, lambda point, tangent: both_modes(point, tangent)[:2], point)
    check_vjp(primal, vjp, point)
    assert len(traces) == 1


def test_check_grads_in_both_modes(float64):
    g, h = generic(9, 4), generic(9, 3)
    ends = np.nonzero(np.triu(g.adjacency))

    def value(features, edge_weights, node_weights):
        first = jd.Graph.from_edges(
            np.transpose(ends), features, edge_weights=edge_weights, node_weights=node_weights
        )
        return jd.distance(first, sparse(h), metric=jd.DIDM(1), solver=jd.Sinkhorn(epsilon=0.3))

    check_grads(jax.jit(value), (g.features, g.adjacency[ends], g.node_weights), order=1)
